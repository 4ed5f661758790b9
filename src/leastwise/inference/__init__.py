"""Covariances, tests, intervals and diagnostics of unpenalised fits."""
