"""Convert rows from any library to Arrow, and filter them.

- `frames` builds, converts and streams tables.
- `filters` applies comparisons with constants.
- `duckdb_errors` and `time_limits` guard what comes out of DuckDB.
"""
