"""One fit by a formula or a target, and the methods that can be named."""
