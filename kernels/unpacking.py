"""Decode the row groups that `pages` encoded, given where their k-mers and counts lie."""

from omicwb.kernels import rules as R
from omicwb.kernels.bits import Bits, number
from omicwb.kernels.jit import keep_apart, kernel, step
from omicwb.kernels.spans import Bytes, Ints, load, store, view

VECTOR = 64  # bytes


@step
def copy_bytes(source: Bytes, out: Bytes) -> None:
    """Copy all of `source`, and touch nothing beyond it."""
    for at in range(0, len(source) - VECTOR + 1, VECTOR):
        store(out, at, load(source, at, 8, VECTOR))
    for at in range(len(source) & -VECTOR, len(source)):
        out[at] = source[at]


@step
def word_before(data: Bytes, end: int, bits: int) -> Bits:
    """Read so many bits, up to bit `end`, and no byte after the one that they end in."""
    return load(data, (end + 7 >> 3) - 8, 64, 1) >> 64 - bits - (-end & 7)


@step
def unpack_four(
    word: Bits, width: int, dictionary: Bytes, counts: Ints, at: int, rows: int
) -> None:
    """Look up the codes of up to four rows, the first lowest."""
    for row in range(rows):
        counts[at + row] = load(dictionary, 8 * (number(word) & (1 << width) - 1), 64, 1)
        word >>= width


@step
def unpack_codes(data: Bytes, start: int, width: int, dictionary: Bytes, counts: Ints) -> None:
    """Look up the codes of `width` bits that begin at byte `start`, which is 8 or more.

    There is a multiple of four of them, and `dictionary` has an entry for every possible one.
    """
    keep_apart()
    bits, fours = 4 * width, len(counts) // 4
    end = 8 * start + bits
    for four in range(fours):
        unpack_four(word_before(data, end, bits), width, dictionary, counts, 4 * four, 4)
        end += bits
    left = len(counts) - 4 * fours
    if left:
        unpack_four(word_before(data, end, bits), width, dictionary, counts, 4 * fours, left)


@kernel
def unpack_groups(data: Bytes, offset: int, pages: Ints, stored: Bytes, counts: Ints) -> int:
    """Decode groups end to end. `data` begins at `offset` in the file, and holds all of them.

    `pages` has PAGE_FIELDS numbers for each group, which the caller has checked.
    """
    row = filled = 0
    for at in range(0, len(pages), R.PAGE_FIELDS):
        group = view(pages, at, at + R.PAGE_FIELDS)
        kmers = view(data, group[R.KMERS_START] - offset, group[R.KMERS_STOP] - offset)
        copy_bytes(kmers, view(stored, filled, filled + len(kmers)))
        filled += len(kmers)
        out = view(counts, row, row + group[R.GROUP_ROWS])
        row += len(out)
        start = group[R.CODES_START] - offset
        entries = view(data, group[R.ENTRIES_START] - offset, group[R.ENTRIES_STOP] - offset)
        if len(entries):
            unpack_codes(data, start, group[R.CODE_BITS], entries, out)
        else:
            for i in range(len(out)):
                out[i] = load(data, start + 8 * i, 64, 1)
    return row
