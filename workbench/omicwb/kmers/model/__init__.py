"""Define what is counted, and how its rows are stored.

- `spec`: k, the alphabet, the strandedness and the ordering (`orderings`, `ranks`).
- `stored`, `sample_tables`: a stored table, and the tables that sets, paths and globs stand for.
- `rows`: rows in memory, and the row groups that store them (`parquet`, `pages`).
- `runs`, `hash_join`: cutting rows by place, and joining them by k-mer.
"""
