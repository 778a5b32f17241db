"""Define what is counted, how k-mers are encoded, and how their rows are stored."""
