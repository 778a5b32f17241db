"""Open DuckDB connections, and read DuckDB's parse of a query."""
