"""Quantile regression: a linear program, solved on the few rows that lie near the fit."""
