"""The multinomial likelihood, and its maximum."""
