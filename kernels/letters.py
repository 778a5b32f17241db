"""Take the first steps on a block of letters: code them, and mark the k-mers that breaks spoil."""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import (
    number,
    smaller,
)
from omicwb.kernels.jit import step
from omicwb.kernels.records import (
    DNA,
    Records,
)
from omicwb.kernels.spans import Bytes, Ints, load, store

BLOCK = 4096  # k-mers, so that a block's work arrays stay in the L1 cache
ROOM = BLOCK + 512  # a block, the longest k-mer, and whole vectors past their end
BREAK_WORDS = ROOM // 64
LOWER_A, LOWER_C, LOWER_G, LOWER_U, LOWER_X, LOWER_Z = b"acguxz"
CASE_BIT = 32  # which makes a letter lower case


@step
def encode(letters: Bytes, size: int, codes: Bytes, breaks: Ints) -> None:
    """Give each letter its code, and set a bit in `breaks` for each that ends a k-mer."""
    for at in range(0, size, 64):
        small = load(letters, at, 8, 64) | CASE_BIT
        if DNA:
            store(codes, at, (small >> 1 ^ small >> 2) & 3)
            a_or_c, g, t_or_u = (small | 2) ^ LOWER_C, small ^ LOWER_G, (small | 1) ^ LOWER_U
            breaks[at >> 6] = smaller(smaller(a_or_c, g), t_or_u) != 0
        else:
            store(codes, at, small - LOWER_A & 31)
            breaks[at >> 6] = (small - LOWER_A > LOWER_Z - LOWER_A) | (small == LOWER_X)


@step
def spread_breaks(breaks: Ints, count: int, k: int) -> None:
    """Turn a bit for each break into a bit for each k-mer that holds one, or is past `count`."""
    reach = 1
    while reach < k:
        shift = min(reach, k - reach)
        for word in range((count + k - reach - shift + 63) >> 6):
            breaks[word] |= number(load(breaks, word + (shift >> 6), 128, 1) >> (shift & 63))
        reach += shift
    breaks[count >> 6] |= -1 << (count & 63)


@step
def next_block(kmers: int, records: Records, state: Ints) -> int:
    """Decide how many k-mers to take next, or 0 if `records` might not hold one for each."""
    count = min(BLOCK, kmers, len(records))
    return count if state[L.CUT_RECORDS] + count <= len(records) else 0
