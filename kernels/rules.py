"""Numbers that the kernels on tables share with their callers. Importing this needs no Numba."""

# How two counts of one k-mer become one.
SUM, MIN, MAX, LEFT, RIGHT, DIFF, DROP = range(7)

OVERFLOW = -1
"""What `joins.add` and `joins.meet` return if a sum passes 63 bits."""

NO_CODE = 255
"""In a table of letters' codes, a byte that is no symbol."""

# How k-mers that are read get their strand: as written, turned to the smaller, or checked to be it.
AS_WRITTEN, TURNED, CHECKED = range(3)

# The state of the kernels in `reading`, and what they return.
AT, ROWS, LINES, BLOCKS, NEEDED = range(5)
DONE, BAD_KMER, BAD_COUNT, NOT_CANONICAL, BAD_BLOCK, NEEDS_BYTES, NEEDS_ROWS = range(7)
