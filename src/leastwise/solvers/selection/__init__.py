"""Searches over subsets of terms, and paths that move one column at a time."""
