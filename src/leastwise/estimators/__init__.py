"""The scikit-learn estimators. They check input, call a solver and store its answer."""
