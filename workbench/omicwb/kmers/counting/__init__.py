"""Count the k-mers of sequence files into a table.

`count` is the entry point, `request` holds its options, and `stages` has its graphs, which
`lazy_count` makes into a Dask collection. `balance` compares orderings.
"""
