"""Hold the numbers that kernels on tables share with their callers. This needs no Numba."""

# How two counts of one k-mer become one.
SUM, MIN, MAX, LEFT, RIGHT, DIFF, DROP = range(7)
WEIGHTS = (1, 1, 0), (0, 0, 1), (1, 1, -1), (1, 0, 0), (0, 1, 0), (1, 0, -1), (0, 0, 0)
"""Each rule as a sum: of so many times the old count, the new one, and the lesser of the two."""
UNION, INTERSECT, SUBTRACT = range(3)

LARGEST_COUNT = (1 << 63) - 1
OVERFLOW = -1
"""What a join returns if a sum passes 63 bits."""

SLOTS_PER_ROW = 16
ROOMY_SLOTS = 1 << 17
"""An index has SLOTS_PER_ROW until it is this large, which the L2 cache holds."""

# What a part lists of each row group's pages: offsets in the file, a code's bits, and the rows.
PAGE_FIELDS = 8
KMERS_START, KMERS_STOP, ENTRIES_START, ENTRIES_STOP, CODES_START, CODES_STOP = range(6)
CODE_BITS, GROUP_ROWS = 6, 7

BUCKET_BITS = 12
"""An alphabetical sort first puts k-mers in buckets by this many of their bits."""

NO_CODE = 255
"""In a table of letters' codes, a byte that is no symbol."""

# How k-mers that are read get their strand: as written, turned to the smaller, or checked to be it.
AS_WRITTEN, TURNED, CHECKED = range(3)

# The state of the kernels in `reading`, and what they return.
AT, ROWS, LINES, BLOCKS, NEEDED = range(5)
DONE, BAD_KMER, BAD_COUNT, NOT_CANONICAL, BAD_BLOCK, NEEDS_BYTES, NEEDS_ROWS = range(7)
