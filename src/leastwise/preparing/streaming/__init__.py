"""The same for a table that is read a batch at a time."""
