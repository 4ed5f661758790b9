"""A model in a form that runs without leastwise: a query, or a scorecard."""
