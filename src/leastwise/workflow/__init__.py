"""Whole analyses, built from the estimators."""
