"""Run DuckDB.

- `connections` opens and lends connections, and quotes names and values.
- `selects` takes apart and builds the SELECTs of a parse tree.
- `sorting` is the external sort.
- `syntax` reads DuckDB's parse tree of a query.
- `verified_parts` gives DuckDB stored files whose bytes are checked.
"""
