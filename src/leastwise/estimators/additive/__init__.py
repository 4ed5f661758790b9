"""Additive models: curves and pairs, found by cross-validation and fitted by the lasso."""
