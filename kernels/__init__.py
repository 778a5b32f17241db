"""Numba functions: arrays in and arrays out, no files and no Dask.

Callers never import a kernel module. They ask `loader.load` for its machine code.
"""
