"""From a table to a plan of its columns, and to the rows that a model is fitted to."""
