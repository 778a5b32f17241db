"""Work on k-mers as tables store them: spell them out, and find their places."""

from omicwb.kernels.bits import cast, number, smaller
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.records import (
    DNA,
    KMER_BITS,
    minimizer_key,
    rank,
    read_stored,
    reverse_complement,
    second_hash,
    spare_bits,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, load, local, store
from omicwb.kernels.variant import BITS

GROUP = 4 if DNA else 2  # the symbols that one entry of `glyphs` spells
TURN = 8  # the groups that are spelled without a test
LANES = 8
TAB, LINE_FEED, ZERO, TITLE = b"\t\n0>"


@step
def put_kmer(stored: Bytes, row: int, k: int, glyphs: U32s, text: Bytes, at: int) -> int:
    """Spell one k-mer, and give its end in `text`. It writes up to 31 bytes past that."""
    kmer = read_stored(stored, row, k) << spare_bits(k)
    for done in range(0, k, TURN * GROUP):
        for i in range(TURN):
            glyph = glyphs[number(kmer >> KMER_BITS - BITS * GROUP)]
            store(text, at + done + i * GROUP, cast(glyph, 32))
            kmer <<= BITS * GROUP
    return at + k


@step
def put_number(value: int, text: Bytes, at: int) -> int:
    """Write a number in decimal, and give its end in `text`."""
    if value < 100:  # whether a count has one digit or two is a coin toss, so that takes no branch
        tens = number(cast(value, 8)) // 10
        end = at + 1 + (tens > 0)
        text[at] = ZERO + tens
        text[end - 1] = ZERO + value - 10 * tens
        return end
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
            text[at] = TITLE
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
def format_asked(lines: Bytes, counts: Ints, k: int, text: Bytes) -> int:
    """Write each line of k letters in capitals, with its count. Returns the bytes written."""
    at = 0
    for row in range(len(counts)):
        for i in range(k):
            text[at + i] = lines[row * (k + 1) + i] & ~32
        text[at + k] = TAB
        at = put_number(counts[row], text, at + k + 1)
        text[at] = LINE_FEED
        at += 1
    return at


@step
def lower_ranks(
    forward: Ints, reverse: Ints, mmers: int, m: int, canonical: int, least: U32s
) -> None:
    """Lower `least`, in each lane, to the ranks of the first `mmers` m-mers of a word.

    `forward` has them at its top, and `reverse` their reverse complements at its bottom.
    """
    ahead, behind = load(forward, 0, 64, LANES), load(reverse, 0, 64, LANES)
    lowest = load(least, 0, 32, LANES)
    for _ in range(mmers):
        mmer = cast(ahead >> 32, 32) >> 32 - BITS * m
        if DNA and canonical:
            mmer = smaller(mmer, cast(behind, 32) & (1 << 2 * m) - 1)
        lowest = smaller(lowest, rank(mmer))
        ahead <<= BITS
        behind >>= BITS
    store(least, 0, lowest)


@kernel
def find_places(stored: Bytes, k: int, m: int, canonical: int, places: Ints) -> int:
    """Work out the place of each stored k-mer: one in each SIMD lane, 64 bits at a time."""
    forward, reverse, least = local(64, LANES), local(64, LANES), local(32, LANES)
    per_word, rows = 64 // BITS - m + 1, len(places)
    for at in range(0, rows, LANES):
        for lane in range(LANES):
            least[lane] = -1
        done = 0
        while done <= k - m:
            for lane in range(LANES):
                kmer = read_stored(stored, min(at + lane, rows - 1), k) << spare_bits(k)
                word = cast(kmer << BITS * done >> KMER_BITS - 64, 64)
                forward[lane], reverse[lane] = word, reverse_complement(word)
            lower_ranks(forward, reverse, min(per_word, k - m + 1 - done), m, canonical, least)
            done += per_word
        for lane in range(min(LANES, rows - at)):
            kmer = read_stored(stored, at + lane, k)
            places[at + lane] = minimizer_key(least[lane]) << 32 | second_hash(kmer)
    return 0
