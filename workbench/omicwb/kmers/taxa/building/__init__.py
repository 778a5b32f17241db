"""Build a Kraken 2 database from genomes and a taxonomy."""
