"""Ridge, the lasso, and their relatives."""
