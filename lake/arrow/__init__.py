"""Convert rows from any library to Arrow, and filter them."""
