"""How two counts of one k-mer become one. Importing this needs no Numba."""

SUM, MIN, MAX, LEFT, RIGHT, DIFF, DROP = range(7)

OVERFLOW = -1
"""What `joins.add` and `joins.meet` return if a sum passes 63 bits."""
