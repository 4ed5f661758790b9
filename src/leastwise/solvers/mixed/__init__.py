"""Mixed models: blocks of coefficients, each with a covariance of its own."""
