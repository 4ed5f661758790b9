"""What repeated fits show: stability, and bias and variance."""
