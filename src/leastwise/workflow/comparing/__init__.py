"""Nested cross-validation of many methods, and its verdict."""
