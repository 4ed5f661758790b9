"""The search for the curves and pairs of an additive model."""
