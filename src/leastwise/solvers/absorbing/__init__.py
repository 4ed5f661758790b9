"""Least squares and Poisson regression beside factors whose levels are too many for columns."""
