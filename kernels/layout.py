"""Hold the numbers that kernels and their callers must agree on. Importing this needs no Numba."""

# A super-mer record is one integer, twice as wide as a k-mer. From the top it holds the symbols,
# zeros, a code for its weight (it stands for 1 to 8, 16, 64, 256, ... copies), its number of
# k-mers, and the low bits of its key. The key's high bits are its bucket in the spill file.
# A record of one k-mer has room to spell out any weight below 2**32, in bits 32 to 63.
KEY_BITS = 20
WEIGHT_BITS = 4


def length_bits(words: int) -> int:
    """Give the bits of a record that hold its number of k-mers."""
    return 5 if words == 1 else 8


def tag_bits(words: int) -> int:
    """Give the bits of a record that are not symbols."""
    return KEY_BITS + length_bits(words) + WEIGHT_BITS


PADDING = 128
"""Bytes past the end of a text that kernels may read or write, to keep whole vectors."""

COLLAPSE_SLICE = 4096
"""Super-mers that are compared with each other at once."""
BIN_RECORDS = 256
"""A bucket is sorted into enough bins for them to average under twice this many records."""
MOST_BINS = 1 << 14
"""The most bins that one bucket is sorted into."""
HISTOGRAM_ROWS = 4096
"""Counts below this are tallied in an array."""

TALLY_PAGES = 128
"""The pages of a tally that is larger than the cache. Each has a queue of k-mers to be added."""
BLOCK = 4096
"""The k-mers that are cut or tallied at once, so that their work arrays stay in the L1 cache."""

# The state of `cut`: where it is in the text, and the records and k-mers made so far.
CUT_AT, CUT_RECORDS, CUT_KMERS = range(3)

# The state of `count_buckets`. OFFSET is the next place within BUCKET.
BUCKET, OFFSET, WIDTH, BIN_BITS, ROWS, STAMP, RECORD_STAMP = range(7)

# The state of `parse`, its modes, and what it returns for bad input.
MODE, MARKER, FILLED, RECORDS, LETTERS, QUALITIES, LINE_FEEDS, RETURNS = range(8)
CULPRIT = 8  # the byte at fault
SHORT_RECORD = 9  # the last record whose first quality line was shorter than its sequence
LOWEST_SCORE, HIGHEST_SCORE = 10, 11  # of the quality bytes, if there is a floor; 0 before any
BETWEEN, TITLE, LINE_START, SEQUENCE, PLUS, QUALITY, AFTER_QUALITY = range(7)
NOT_A_RECORD, BAD_TITLE, BAD_LETTER, BAD_QUALITY, UNEQUAL_LENGTHS = range(1, 6)
