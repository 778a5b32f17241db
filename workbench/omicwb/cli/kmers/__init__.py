"""Define the `omicwb kmers` commands."""
