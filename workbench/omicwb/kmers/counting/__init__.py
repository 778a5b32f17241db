"""Count the k-mers of sequence files into a table.

`count` is the entry point, `stages` has its graphs, and `balance` compares orderings.
"""
