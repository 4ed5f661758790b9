"""Tables that are read a batch at a time."""
