"""Keep files under numbered manifests, with checksums, and commit them atomically.

Other packages use `commit` (publish a table), `parts` (write its files), `table` (open one),
`manifest` (what a commit says), `names` (what a lake calls it), `sample_sets` (a table for each
sample), `verified_file` and `checksums` (reads that notice damage), `guards` (paths that may not be
written), `trees` (whole folders) and `zarr_format` (arrays).
"""
