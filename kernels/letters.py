"""Take the first steps on a block of letters: code them, and mark the k-mers that breaks spoil."""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import invert
from omicwb.kernels.jit import step
from omicwb.kernels.lanes import TABLE, look_up
from omicwb.kernels.records import DNA, Records
from omicwb.kernels.simd import bits_of, equal, repeating
from omicwb.kernels.spans import Bytes, Ints, load, prefetch, store

BLOCK = L.BLOCK
ROOM = BLOCK + 512  # a block, the longest k-mer, and whole vectors past their end
BREAK_WORDS = ROOM // 64
LOWER_A, LOWER_X, LOWER_Z = b"axz"
CASE_BIT = 32  # which makes a letter lower case
CODE_MASK = 3
NOT_A_BASE = 255 ^ CASE_BIT ^ CODE_MASK


def _base_keys() -> str:
    """Make the table of what to XOR with a letter, by its low four bits, to leave its code.

    The bases differ in those bits. Any other byte is left with a bit of NOT_A_BASE.
    """
    keys = [low ^ 8 for low in range(TABLE)]
    for letter, code in zip(b"ACGTU", (0, 1, 2, 3, 3), strict=True):
        keys[letter % TABLE] = letter ^ code
    return bytes(keys).decode("latin-1")


BASE_KEYS = _base_keys()


@step
def encode_bases(letters: Bytes, size: int, codes: Bytes, breaks: Ints) -> None:
    """Encode DNA. The look-up has a pass of its own, or LLVM would spell it out on x86-64."""
    for first in range(0, size, 64):
        prefetch(letters, first + BLOCK)
        for part in range(64 // TABLE):
            at = first + part * TABLE
            some = load(letters, at, 8, TABLE)
            store(codes, at, some ^ look_up(repeating(some, BASE_KEYS), some))
    for at in range(0, size, 64):
        bases = load(codes, at, 8, 64)
        store(codes, at, bases & CODE_MASK)
        store(breaks, at >> 6, bits_of(invert(equal(bases & NOT_A_BASE, 0))))


@step
def encode(letters: Bytes, size: int, codes: Bytes, breaks: Ints) -> None:
    """Give each letter its code, and set a bit in `breaks` for each that ends a k-mer."""
    if DNA:
        encode_bases(letters, size, codes, breaks)
        return
    for at in range(0, size, 64):
        small = load(letters, at, 8, 64) | CASE_BIT
        store(codes, at, small - LOWER_A & 31)
        breaks[at >> 6] = (small - LOWER_A > LOWER_Z - LOWER_A) | (small == LOWER_X)


@step
def spread_breaks(breaks: Ints, count: int, k: int) -> None:
    """Turn a bit for each break into a bit for each k-mer that holds one, or is past `count`."""
    reach = 1
    while reach < k:
        shift = min(reach, k - reach, 63)
        for word in range(0, (count + k - reach - shift + 63) >> 6, 2):
            here, after = load(breaks, word, 64, 2), load(breaks, word + 1, 64, 2)
            store(breaks, word, here | here >> shift | after << 64 - shift)
        reach += shift
    breaks[count >> 6] |= -1 << (count & 63)


@step
def next_block(kmers: int, records: Records, state: Ints) -> int:
    """Decide how many k-mers to take next, or 0 if `records` might not hold one for each."""
    count = min(BLOCK, kmers, len(records))
    return count if state[L.CUT_RECORDS] + count <= len(records) else 0
