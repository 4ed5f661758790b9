"""Least squares, logistic regression and LDA."""
