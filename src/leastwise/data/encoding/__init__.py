"""From a frame and its variables to a design, in training and for new rows."""
