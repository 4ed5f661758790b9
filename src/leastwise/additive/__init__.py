"""The additive model: from a design to blocks of features, and from their fit to readable terms."""
