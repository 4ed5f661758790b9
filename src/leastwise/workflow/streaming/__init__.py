"""The same estimators, on data that is never in memory all at once."""
