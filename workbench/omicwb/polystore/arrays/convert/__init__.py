"""Convert arrays to and from rows, NumPy and xarray."""
