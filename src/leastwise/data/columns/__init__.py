"""The values of one column: how they are read, and what training decided about them."""
