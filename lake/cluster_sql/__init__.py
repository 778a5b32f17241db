"""Run a query's work on large tables with DuckDB on the workers of the current cluster.

`planner` splits each SELECT that it can into two `halves`. The workers' half runs once for each
share of the large `sources`, and the driver's half merges the answers. `allowed` and `locality`
prove that this gives the same rows; a SELECT that they cannot vouch for stays in the driver.

Shares are cut by `parts`, by k-mers' `places`, or by a `shuffle`. `workers` has the tasks, and
`result` is what `Lake.sql` gives.
"""
