"""Estimators that search among terms or columns."""
