"""Handle k-mers and super-mer records as wide integers, and define the hashes that place them.

`rank`, `minimizer_key` and `second_hash` define where a k-mer is stored. They are part of
the table format (docs/format.md), and must never change.
"""

from typing import Annotated

import numpy as np

from omicwb.kernels import layout
from omicwb.kernels.bits import (
    Bits,
    cast,
    choose,
    invert,
    number,
    rarely,
    reverse_bits,
    smaller,
    swap_bytes,
)
from omicwb.kernels.jit import step
from omicwb.kernels.spans import Bytes, Span, SpanType, U32s, load, store
from omicwb.kernels.variant import BITS, WORDS

DNA = BITS == 2
KMER_BITS = 64 * WORDS
RECORD_BITS = 2 * KMER_BITS
RECORD_WORDS = 2 * WORDS
KEY_MASK = (1 << layout.KEY_BITS) - 1
LENGTH_MASK = (1 << layout.length_bits(WORDS)) - 1
WEIGHT_SHIFT = layout.KEY_BITS + layout.length_bits(WORDS)
WEIGHT_MASK = (1 << layout.WEIGHT_BITS) - 1
WEIGHT_FIELD = WEIGHT_MASK << WEIGHT_SHIFT
EXACT_WEIGHTS = 8
WEIGHTS = np.array([*range(1, EXACT_WEIGHTS + 1), *(16 << 2 * power for power in range(7))])
SPELLED_OUT = len(WEIGHTS) << WEIGHT_SHIFT  # the code of a weight that is in bits 32 to 63
MOST_SPELLED = (1 << 32) - 1

Kmers = Annotated[Span, SpanType(KMER_BITS, wide=True)]
Records = Annotated[Span, SpanType(RECORD_BITS, wide=True)]


@step
def key_of(record: Bits) -> int:
    """Read the low bits of a record's key."""
    return number(record) & KEY_MASK


@step
def length_of(record: Bits) -> int:
    """Read how many k-mers a record has."""
    return number(record) >> layout.KEY_BITS & LENGTH_MASK


@step
def split_weight(record: Bits) -> tuple[Bits, int]:
    """Give a record as it would be for one copy, and how many copies it stands for."""
    code = number(record) >> WEIGHT_SHIFT & WEIGHT_MASK
    record &= invert(cast(WEIGHT_FIELD, RECORD_BITS))
    if rarely(code == len(WEIGHTS)):
        weight = number(record >> 32) & MOST_SPELLED
        return record ^ weight << 32, weight
    return record, int(WEIGHTS[code])


@step
def tagged(symbols: Bits, length: int, key: int) -> Bits:
    """Make a record of weight 1 from its symbols, its number of k-mers and its key."""
    return symbols | (length << layout.KEY_BITS | key & KEY_MASK)


@step
def put_copies(record: Bits, copies: int, records: Records, filled: int) -> int:
    """Append the fewest records that weigh `copies` in all."""
    while copies > EXACT_WEIGHTS:
        if length_of(record) == 1:
            weight = min(copies, MOST_SPELLED)
            records[filled] = record | SPELLED_OUT | weight << 32
        else:
            code = EXACT_WEIGHTS - 1
            while code + 1 < len(WEIGHTS) and WEIGHTS[code + 1] <= copies:
                code += 1
            weight = WEIGHTS[code]
            records[filled] = record | code << WEIGHT_SHIFT
        copies -= weight
        filled += 1
    if copies:
        records[filled] = record | copies - 1 << WEIGHT_SHIFT
        filled += 1
    return filled


@step
def spare_bits(k: int) -> int:
    """Count the unused high bits of a k-mer. The mask tells LLVM that they lie in one word."""
    return (KMER_BITS - BITS * k) & 63


@step
def lone_record(kmer: Bits, k: int, key: int) -> Bits:
    """Make the record of a single k-mer."""
    return tagged(cast(kmer << spare_bits(k), RECORD_BITS) << KMER_BITS, 1, key)


@step
def reverse_complement(bases: Bits) -> Bits:
    """Reverse and complement all the 2-bit codes in a value, so that its top ends at the bottom."""
    low = bases & 0
    for _ in range(2 * RECORD_WORDS):
        low = low << 16 << 16 | 0x55555555
    mirrored = reverse_bits(bases)
    return invert(mirrored >> 1 & low | (mirrored & low) << 1)


@step
def first_kmer(forward: Bits, reverse: Bits, k: int, canonical: int) -> Bits:
    """Take the k-mer at the top of a record. `reverse` is the record's reverse complement."""
    kmer = cast(forward >> KMER_BITS, KMER_BITS) >> spare_bits(k)
    if DNA and canonical:
        return smaller(kmer, cast(reverse, KMER_BITS) & invert(kmer & 0) >> spare_bits(k))
    return kmer


@step
def rank(mmer: Bits) -> Bits:
    """Rank an m-mer. The order is one to one, so equal ranks mean equal m-mers."""
    return (mmer ^ 0xA5C3965A) * 0x9E3779B1


@step
def minimizer_key(least_rank: int) -> int:
    """Make the high half of a place. Least ranks crowd near 0; this spreads them, one to one."""
    key = cast(least_rank, 32)
    return number((key ^ key >> 15) * 0x85EBCA6B)


@step
def second_hash(kmer: Bits) -> int:
    """Make the low half of a place, which tells apart the k-mers of one minimizer."""
    mixed = cast(0, 64)
    for _ in range(WORDS):
        mixed = (mixed ^ cast(kmer, 64)) * 0xBF58476D1CE4E5B9
        mixed ^= mixed >> 31
        kmer = kmer >> 32 >> 32
    return number(mixed * 0x94D049BB133111EB >> 32)


@step
def least_rank(kmer: Bits, k: int, m: int, canonical: int) -> int:
    """Find the rank of the minimizer of one k-mer."""
    least, reverse = cast(-1, 32), reverse_complement(kmer)
    for _ in range(k - m + 1):
        mmer = cast(kmer, 32) & (1 << BITS * m) - 1
        if DNA and canonical:
            mmer = smaller(mmer, cast(reverse >> KMER_BITS - 32, 32) >> 32 - 2 * m)
        least = smaller(least, rank(mmer))
        kmer >>= BITS
        reverse <<= BITS
    return number(least)


@step
def stored_size(k: int) -> int:
    """Give the bytes of a stored k-mer: one native word, or else its big-endian bytes."""
    return 8 if WORDS == 1 else (BITS * k + 7) >> 3


@step
def read_stored(stored: Bytes, row: int, k: int) -> Bits:
    """Read the k-mer of one stored row."""
    size = stored_size(k)
    if WORDS == 1:
        return cast(load(stored, 8 * row, 64, 1), KMER_BITS)
    kmer = cast(swap_bytes(load(stored, row * size, 64, 1)) >> 8 * (8 * WORDS - size), KMER_BITS)
    for word in range(WORDS - 1, 0, -1):
        kmer = kmer << 32 << 32 | swap_bytes(load(stored, (row + 1) * size - 8 * word, 64, 1))
    return kmer


@step
def write_stored(stored: Bytes, row: int, k: int, kmer: Bits) -> None:
    """Write the k-mer of one stored row, and up to 7 bytes into the next."""
    size = stored_size(k)
    store(stored, row * size, kmer if WORDS == 1 else swap_bytes(kmer << (-8 * size & 63)))


@step
def slot_of(value: Bits, words: int, shift: int) -> int:
    """Hash a value quickly to 64 - `shift` bits, for tables in memory."""
    mixed = cast(value, 64)
    for _ in range(words - 1):
        value = value >> 32 >> 32
        mixed = mixed * 0x9E3779B97F4A7C15 + cast(value, 64)
    return number(mixed * 0x9E3779B97F4A7C15 >> shift)


@step
def find_or_add(
    value: Bits, slot: int, mask: int, slots: U32s, stamp: int, values: Span, used: int
) -> int:
    """Find the index of `value` in `values[:used]`, or else put it at `used`.

    A slot holds `stamp` + an index. Any lower value counts as empty, so a new stamp clears the
    table. Whether a value is new is a coin toss, so only a collision branches.
    """
    values[used] = value
    while True:
        index = slots[slot] - stamp
        index = choose(index < 0, used, index)
        if values[index] == value:
            slots[slot] = stamp + index
            return index
        slot = slot + 1 & mask
