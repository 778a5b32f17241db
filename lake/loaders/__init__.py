"""Loaders: each takes one kind of download through the raw, landing and master zones."""
