"""Read and search PROSITE's patterns and generalised profiles, which other libraries use too."""
