"""Write a table's rows as sorted parts, and read back only those that are needed.

Other packages read through `LakeTable`, and use these modules:

- `sorted_parts` writes rows in each order of a layout, and `dask_frames` those of a Dask DataFrame.
- `keys` has the special values of a `where`: `AnyCase` and `Stems`.
- `registered` surveys a folder of files that other tools wrote.
- `encoding` stores a Parquet file so that its columns can be verified one by one.
"""
