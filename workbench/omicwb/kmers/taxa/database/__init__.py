"""Read and write the files of a Kraken 2 database. `folder` opens them together."""
