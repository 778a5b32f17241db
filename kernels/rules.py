"""Hold the numbers that kernels on tables share with their callers. This needs no Numba."""

# How two counts of one k-mer become one.
SUM, MIN, MAX, LEFT, RIGHT, DIFF, DROP = range(7)
UNION, INTERSECT, SUBTRACT = range(3)

OVERFLOW = -1
"""What a join returns if a sum passes 63 bits."""

ROOMY_SLOTS = 1 << 17
"""Hash tables are kept nearly empty up to this size, which the L2 cache holds."""

NO_CODE = 255
"""In a table of letters' codes, a byte that is no symbol."""

# How k-mers that are read get their strand: as written, turned to the smaller, or checked to be it.
AS_WRITTEN, TURNED, CHECKED = range(3)

# The state of the kernels in `reading`, and what they return.
AT, ROWS, LINES, BLOCKS, NEEDED = range(5)
DONE, BAD_KMER, BAD_COUNT, NOT_CANONICAL, BAD_BLOCK, NEEDS_BYTES, NEEDS_ROWS = range(7)
