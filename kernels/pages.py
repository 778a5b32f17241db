"""Encode a row group's counts as Parquet does: a dictionary, and each row's code in few bits.

Counts below HISTOGRAM_ROWS come first in the dictionary, once each. Higher ones are rare, so
each row that has one gets an entry of its own.
"""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import cast
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.spans import Bytes, Ints, U32s, local, store

HIGH = L.HISTOGRAM_ROWS
COPIES = 4  # of each counter, so that a run of equal counts does not wait on one
TALLIES = COPIES * (HIGH + 1)


@step
def tally_counts(counts: Ints, tallies: U32s) -> None:
    """Count the rows that have each count, in interleaved copies. The last takes all high ones."""
    for i in range(len(tallies)):
        tallies[i] = 0
    for turn in range(len(counts) // COPIES):
        for copy in range(COPIES):
            tallies[COPIES * min(counts[COPIES * turn + copy], HIGH) + copy] += 1
    for row in range(len(counts) & -COPIES, len(counts)):
        tallies[COPIES * min(counts[row], HIGH)] += 1


@kernel
def list_low_counts(counts: Ints, histogram: Ints, dictionary: Ints) -> int:
    """Add the counts to `histogram`, whose last row takes all high ones, and list the low ones.

    Returns how many of those differ.
    """
    tallies = local(32, TALLIES)
    tally_counts(counts, tallies)
    listed = 0
    for count in range(HIGH + 1):
        rows = 0
        for copy in range(COPIES):
            rows += tallies[COPIES * count + copy]
        histogram[count] += rows
        if rows and count < HIGH:
            dictionary[listed] = count
            listed += 1
    return listed


@step
def pack_four(
    counts: Ints, first: int, rows: int, width: int, codes: U32s, dictionary: Ints, listed: int
) -> tuple[int, int]:
    """Pack the codes of up to four rows, the first lowest. Also returns the entries listed."""
    word = 0
    for row in range(first + rows - 1, first - 1, -1):
        count = counts[row]
        if count < HIGH:
            word = word << width | codes[count]
        else:
            word = word << width | listed
            dictionary[listed] = count
            listed += 1
    return word, listed


@step
def store_eight(packed: Bytes, at: int, width: int, first: int, second: int) -> None:
    """Write two words of four codes, which make `width` whole bytes, and some zeros after them."""
    store(packed, at, cast(second, 128) << (4 * width - 1 & 63) << 1 | first)


@kernel
def pack_codes(counts: Ints, dictionary: Ints, listed: int, width: int, packed: Bytes) -> int:
    """Write each row's code in `width` bits, at most 16, and append high counts to the dictionary.

    Its first `listed` entries are the low counts. Returns the bytes used, which are for a
    multiple of eight rows.
    """
    codes = local(32, HIGH)
    for code in range(listed):
        codes[dictionary[code]] = code
    at = 0
    for row in range(0, len(counts) - 7, 8):
        first, listed = pack_four(counts, row, 4, width, codes, dictionary, listed)
        second, listed = pack_four(counts, row + 4, 4, width, codes, dictionary, listed)
        store_eight(packed, at, width, first, second)
        at += width
    left = len(counts) & 7
    if left:
        row = len(counts) - left
        first, listed = pack_four(counts, row, min(left, 4), width, codes, dictionary, listed)
        second, listed = pack_four(counts, row + 4, left - 4, width, codes, dictionary, listed)
        store_eight(packed, at, width, first, second)
        at += width
    return at
