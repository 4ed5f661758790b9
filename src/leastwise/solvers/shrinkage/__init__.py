"""Blocks of coefficients, each shrunk by a variance that the marginal likelihood gives it."""
