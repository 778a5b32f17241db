"""Build Dask graphs, and run them on the current cluster with retries and progress."""
