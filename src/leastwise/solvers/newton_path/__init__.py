"""Penalised paths by proximal Newton steps: the logistic lasso, and the group lasso."""
