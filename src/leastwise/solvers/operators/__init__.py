"""Standard columns as a linear map, for losses that are sums over rows."""
