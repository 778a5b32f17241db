"""Define the Numba functions: arrays in and arrays out, with no files and no Dask.

Callers never import a kernel module. They ask `loader.load` for its machine code, and take the
numbers that they share with it from `layout` and `rules`.
"""
