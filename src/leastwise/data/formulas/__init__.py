"""From the text of a formula to its variables and terms."""
