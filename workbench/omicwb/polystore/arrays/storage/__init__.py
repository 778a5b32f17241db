"""Read and write arrays as Zarr and NetCDF."""
