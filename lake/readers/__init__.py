"""Read users' files: sequences, tables and lists of ids."""
