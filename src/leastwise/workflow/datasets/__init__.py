"""From a table to the rows and terms of a model."""
