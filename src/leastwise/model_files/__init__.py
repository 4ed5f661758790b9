"""Models as versioned JSON files."""
