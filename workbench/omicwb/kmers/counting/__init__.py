"""Count the k-mers of sequence files into a table."""
