"""Nested cross-validation of many methods, and the recommendation."""
