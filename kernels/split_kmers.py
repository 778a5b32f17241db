"""Bring together the k-mers of many samples that differ only in their middle base.

A record's high half has the flanks: a k-mer with its middle base cleared, on the lesser strand. Its
low word has the middle base, then the number of a block of 32 samples, and then a bit for each of
those that has the k-mer. So a k-mer that all of 1,000 samples have takes only 32 records.
"""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import Bits, cast, invert, number, smaller
from omicwb.kernels.buckets import bits_for
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.records import (
    KMER_BITS,
    RECORD_BITS,
    Kmers,
    Records,
    find_or_add,
    read_stored,
    reverse_complement,
    second_hash,
    slot_of,
    spare_bits,
)
from omicwb.kernels.spans import Bytes, Ints, U32s
from omicwb.kernels.variant import WORDS

BLOCK_SAMPLES = 32
MIDDLE_SHIFT = 60
BLOCK_MASK = (1 << MIDDLE_SHIFT - BLOCK_SAMPLES) - 1
BASES = 4
COMPLEMENT = 3  # turns the code of a base into that of its partner


@step
def split(kmer: Bits, k: int) -> tuple[Bits, int]:
    """Give the flanks and the middle base, on the strand with the lesser flanks.

    Flanks that are a palindrome do not tell the strand, so there T counts as A, and G as C.
    """
    gap = invert(cast(3, KMER_BITS) << k - 1)
    forward = kmer & gap
    reverse = reverse_complement(kmer) >> spare_bits(k) & gap
    middle = number(kmer >> k - 1) & 3
    if forward == reverse:
        return forward, min(middle, middle ^ COMPLEMENT)
    return smaller(forward, reverse), middle ^ COMPLEMENT * int(reverse < forward)


@kernel
def append(
    stored: Bytes,
    starts: Ints,
    samples: U32s,
    counts: Ints,
    min_counts: Ints,
    block: int,
    k: int,
    records: Records,
    keys: U32s,
    state: Ints,
) -> int:
    """Append a record for each k-mer of one block's grouped rows. Returns 1 if `records` filled up.

    A sample has a k-mer only if its count reaches that sample's `min_counts`.
    """
    filled = state[L.CUT_RECORDS]
    for index in range(state[L.CUT_AT], len(starts) - 1):
        if filled == len(records):
            state[L.CUT_AT], state[L.CUT_RECORDS] = index, filled
            return 1
        members = 0
        for row in range(starts[index], starts[index + 1]):
            members |= int(counts[row] >= min_counts[samples[row]]) << samples[row]
        flanks, middle = split(read_stored(stored, index, k), k)
        low = middle << MIDDLE_SHIFT | block << BLOCK_SAMPLES | members
        records[filled] = cast(flanks, RECORD_BITS) << KMER_BITS | low
        keys[filled] = second_hash(flanks)
        filled += int(members != 0)
    state[L.CUT_RECORDS] = filled
    return 0


@kernel
def number_sites(records: Records, slots: U32s, flanks: Kmers, sites: U32s) -> int:
    """Give each record the index of its flanks in `flanks`. Returns how many differ.

    `slots` starts as zeros, and its length is a power of two.
    """
    bits, used = bits_for(len(slots)), 0
    for i in range(len(records)):
        own = cast(records[i] >> KMER_BITS, KMER_BITS)
        slot = slot_of(own, WORDS, 64 - bits)
        site = find_or_add(own, slot, len(slots) - 1, slots, 1, flanks, used)
        sites[i] = site
        used += site == used
    return used


@kernel
def mark_middles(records: Records, sites: U32s, blocks: int, middles: U32s) -> int:
    """Set the bits of the samples in `middles[base, site, block]`."""
    plane = len(middles) // BASES
    for i in range(len(records)):
        low = number(records[i])
        block = low >> BLOCK_SAMPLES & BLOCK_MASK
        middles[(low >> MIDDLE_SHIFT) * plane + sites[i] * blocks + block] |= low
    return 0


@kernel
def find_keys(flanks: Kmers, keys: U32s) -> int:
    """Work out the key that put each site in its bucket."""
    for i in range(len(flanks)):
        keys[i] = second_hash(flanks[i])
    return 0
