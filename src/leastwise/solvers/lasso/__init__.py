"""The lasso and the elastic net, on standard columns (see `core.columns`)."""
