"""Folds, held-out scores and the choice of one model on a path."""
