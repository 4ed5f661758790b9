"""Maximum likelihood, for classes and for the generalised linear models."""
