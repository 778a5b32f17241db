"""Find the pairs of k-mers that differ at one base, and have no other such neighbour.

A record has a k-mer in its high half. Its low word has a link, and below that a count. A link
says how the k-mer differs from its neighbour: the base's position from the right, and then the two
bits to flip. A k-mer and its reverse complement are one k-mer, so they are not neighbours.
"""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import Bits, cast, invert, number, smaller, trailing_zeros
from omicwb.kernels.buckets import bits_for
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.records import (
    KMER_BITS,
    RECORD_BITS,
    Records,
    read_stored,
    reverse_complement,
    second_hash,
    slot_of,
    spare_bits,
)
from omicwb.kernels.spans import Bytes, Ints, U32s
from omicwb.kernels.variant import WORDS

NO_LINK = 0
MANY_LINKS = 1 << 12  # above every position
COUNT_BITS = 32
MOST_COUNT = (1 << COUNT_BITS - 1) - 1
COMPARISONS_PER_RECORD = 8  # beyond these, a search gives up for a finer one


@step
def make_record(kmer: Bits, link: int, count: int) -> Bits:
    """Make a record from its three fields."""
    return cast(kmer, RECORD_BITS) << KMER_BITS | (link << COUNT_BITS | count)


@step
def kmer_of(record: Bits) -> Bits:
    """Read a record's k-mer."""
    return cast(record >> KMER_BITS, KMER_BITS)


@step
def link_of(record: Bits) -> int:
    """Read a record's link."""
    return number(record) >> COUNT_BITS


@step
def count_of(record: Bits) -> int:
    """Read a record's count."""
    return number(record) & MOST_COUNT


@step
def other_strand(kmer: Bits, k: int) -> Bits:
    """Give a k-mer's reverse complement."""
    return reverse_complement(kmer) >> spare_bits(k)


@step
def neighbour(kmer: Bits, link: int, k: int) -> Bits:
    """Give the canonical k-mer that a link leads to."""
    other = kmer ^ cast(link & 3, KMER_BITS) << 2 * (link >> 2)
    return smaller(other, other_strand(other, k))


@step
def link_between(one: Bits, other: Bits) -> int:
    """Make the link between two k-mers, if they differ at just one base."""
    difference, skipped = one ^ other, 0
    if difference == 0:
        return NO_LINK
    while not number(difference):
        difference = difference >> 32 >> 32
        skipped += 32
    position = trailing_zeros(number(difference)) >> 1
    difference >>= 2 * position
    return (skipped + position) << 2 | number(difference) if difference < 4 else NO_LINK


@step
def with_link(record: Bits, link: int, k: int) -> Bits:
    """Add a link to a record. Two links may lead to the two strands of one neighbour."""
    kmer, known = kmer_of(record), link_of(record)
    if known != NO_LINK and (
        (known | link) & MANY_LINKS or neighbour(kmer, known, k) != neighbour(kmer, link, k)
    ):
        link = MANY_LINKS
    return make_record(kmer, link, count_of(record))


@step
def clear_slots(slots: U32s, records: Records) -> int:
    """Empty enough slots to index the records, and give the bits that number them."""
    bits = bits_for(4 * len(records))
    for slot in range(1 << bits):
        slots[slot] = 0
    return bits


@step
def first_equal(records: Records, i: int, slots: U32s, bits: int) -> int:
    """Find the first record with the k-mer of record i, and index it if that is i itself."""
    kmer = kmer_of(records[i])
    slot = slot_of(kmer, WORDS, 64 - bits)
    while slots[slot] and kmer_of(records[slots[slot] - 1]) != kmer:
        slot = slot + 1 & (1 << bits) - 1
    if not slots[slot]:
        slots[slot] = i + 1
    return slots[slot] - 1


@kernel
def both_strands(stored: Bytes, counts: Ints, k: int, least: int, out: Records) -> int:
    """Make a record of each strand of the k-mers seen `least` times or more. Returns how many."""
    filled = 0
    for row in range(len(counts)):
        kmer, count = read_stored(stored, row, k), min(counts[row], MOST_COUNT)
        out[filled] = make_record(kmer, NO_LINK, count)
        out[filled + 1] = make_record(other_strand(kmer, k), NO_LINK, count)
        filled += 2 * (count >= least)
    return filled


@kernel
def append(source: Records, ignored: int, records: Records, keys: U32s, state: Ints) -> int:
    """Append records, keyed by all but their last `ignored` bases. Returns 1 if they filled up."""
    start, filled = state[L.CUT_AT], state[L.CUT_RECORDS]
    count = min(len(source) - start, len(records) - filled)
    for i in range(count):
        records[filled + i] = source[start + i]
        keys[filled + i] = second_hash(kmer_of(source[start + i]) >> 2 * ignored)
    state[L.CUT_AT], state[L.CUT_RECORDS] = start + count, filled + count
    return int(start + count < len(source))


@kernel
def link_within(records: Records, k: int, first: int, width: int, slots: U32s, chain: U32s) -> int:
    """Link the records that differ at one of `width` bases, from position `first` up.

    Those that are alike elsewhere are chained together, and compared two by two. Returns 0 if the
    chains are too long for that; the links made so far are right, but not all.
    """
    one = cast(1, KMER_BITS)
    elsewhere = invert((one << 2 * width) - 1 << 2 * first)
    bits = clear_slots(slots, records)
    allowed = COMPARISONS_PER_RECORD * len(records)
    for i in range(len(records)):
        kmer = kmer_of(records[i])
        slot = slot_of(kmer & elsewhere, WORDS, 64 - bits)
        chain[i] = earlier = slots[slot]
        slots[slot] = i + 1
        while earlier:
            other = kmer_of(records[earlier - 1])
            link = link_between(kmer, other)
            if link != NO_LINK and other != other_strand(kmer, k):
                records[i] = with_link(records[i], link, k)
                records[earlier - 1] = with_link(records[earlier - 1], link, k)
            earlier = chain[earlier - 1]
            allowed -= 1
        if allowed < 0 and width > 1:
            return 0
    return 1


@kernel
def keep_linked(records: Records, k: int) -> int:
    """Move the records that have a link to the front, as canonical k-mers. Returns how many."""
    kept = 0
    for i in range(len(records)):
        kmer, link = kmer_of(records[i]), link_of(records[i])
        if link != NO_LINK:
            reverse = other_strand(kmer, k)
            if reverse < kmer and link != MANY_LINKS:
                link = k - 1 - (link >> 2) << 2 | link & 3
            records[kept] = make_record(smaller(kmer, reverse), link, count_of(records[i]))
            kept += 1
    return kept


@kernel
def keep_single(records: Records, k: int, slots: U32s) -> int:
    """Join each k-mer's records, and keep those with one neighbour. Returns how many.

    Each is renamed after the lesser of the two, so that the records of a pair can meet.
    """
    bits = clear_slots(slots, records)
    for i in range(len(records)):
        first = first_equal(records, i, slots, bits)
        if first != i:
            records[first] = with_link(records[first], link_of(records[i]), k)
            records[i] = with_link(records[i], MANY_LINKS, k)
    kept = 0
    for i in range(len(records)):
        kmer, link = kmer_of(records[i]), link_of(records[i])
        if link != MANY_LINKS:
            lesser = smaller(kmer, neighbour(kmer, link, k))
            records[kept] = make_record(lesser, int(lesser != kmer), count_of(records[i]))
            kept += 1
    return kept


@kernel
def pair_counts(records: Records, slots: U32s, out: Ints) -> int:
    """List the two counts of each pair, the lesser in the high bits. Returns how many pairs.

    A record with no link is the lesser k-mer's own. Without it, the others of its name are only
    the neighbours of a k-mer that has many.
    """
    bits, filled = clear_slots(slots, records), 0
    for i in range(len(records)):
        first = first_equal(records, i, slots, bits)
        if link_of(records[first]) != link_of(records[i]):
            one, other = count_of(records[first]), count_of(records[i])
            out[filled] = min(one, other) << COUNT_BITS | max(one, other)
            filled += 1
    return filled
