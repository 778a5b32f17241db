"""Keep tables in open files under manifests, on a disk or on S3, and query them.

Users start from `facade.Lake`. The analysis packages use `catalog` (find and commit tables),
`stored` and `layout` (one table), `sql` and `engine` (queries), `readers` (users' files), `export`
(results), `scratch` (temporary files), `store` (manifests and commits), `arrow` and `fs`.
"""
