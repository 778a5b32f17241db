"""Work on k-mers as tables store them: spell them out, and find their places."""

from omicwb.kernels.bits import cast, number
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.records import (
    DNA,
    KMER_BITS,
    least_rank,
    minimizer_key,
    read_stored,
    second_hash,
    spare_bits,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, store
from omicwb.kernels.variant import BITS

GROUP = 4 if DNA else 2  # the symbols that one entry of `glyphs` spells
TAB, LINE_FEED, ZERO = b"\t\n0"


@step
def put_kmer(stored: Bytes, row: int, k: int, glyphs: U32s, text: Bytes, at: int) -> int:
    """Writes up to 3 bytes past the k-mer."""
    kmer = read_stored(stored, row, k) << spare_bits(k)
    for done in range(0, k, GROUP):
        store(text, at + done, cast(glyphs[number(kmer >> KMER_BITS - BITS * GROUP)], 32))
        kmer <<= BITS * GROUP
    return at + k


@step
def put_number(value: int, text: Bytes, at: int) -> int:
    rest, end = cast(value, 64), at + 1
    while value >= 10:
        value //= 10
        end += 1
    value = number(rest)
    for digit in range(end - 1, at - 1, -1):
        text[digit] = ZERO + value % 10
        value //= 10
    return end


@kernel
def spell(stored: Bytes, rows: int, k: int, glyphs: U32s, text: Bytes) -> int:
    """Write the k-mers end to end."""
    for row in range(rows):
        put_kmer(stored, row, k, glyphs, text, row * k)
    return rows * k


@kernel
def format_rows(stored: Bytes, counts: Ints, k: int, glyphs: U32s, fasta: int, text: Bytes) -> int:
    """Write `KMER<TAB>count` lines, or `>count` and the k-mer. Returns the bytes written."""
    at = 0
    for row in range(len(counts)):
        if fasta:
            text[at] = 62
            at = put_number(counts[row], text, at + 1)
            text[at] = LINE_FEED
            at = put_kmer(stored, row, k, glyphs, text, at + 1)
        else:
            at = put_kmer(stored, row, k, glyphs, text, at)
            text[at] = TAB
            at = put_number(counts[row], text, at + 1)
        text[at] = LINE_FEED
        at += 1
    return at


@kernel
def find_places(stored: Bytes, k: int, m: int, canonical: int, places: Ints) -> int:
    for row in range(len(places)):
        kmer = read_stored(stored, row, k)
        places[row] = minimizer_key(least_rank(kmer, k, m, canonical)) << 32 | second_hash(kmer)
    return 0
