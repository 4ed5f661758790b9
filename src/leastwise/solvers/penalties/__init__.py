"""Penalties, as a path and its inner solvers see them."""
