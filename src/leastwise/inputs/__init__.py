"""The input step: from what a user passes to a checked problem."""
