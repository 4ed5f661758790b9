"""What every method shares: rows, moments, columns, paths, threads and errors."""
