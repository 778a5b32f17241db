"""Gather the rows of many samples by k-mer, and add up what each pair of samples shares."""

from omicwb.kernels.bits import choose
from omicwb.kernels.buckets import bits_for
from omicwb.kernels.jit import kernel
from omicwb.kernels.records import (
    Kmers,
    read_stored,
    second_hash,
    slot_of,
    write_stored,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, prefetch
from omicwb.kernels.variant import WORDS

AHEAD = 256
SLOTS_PER_ROW = 4
SHARE_SCALE = float(1 << 62)


@kernel
def number_kmers(
    stored: Bytes,
    counts: Ints,
    bounds_by_run: Ints,
    samples: int,
    k: int,
    least: int,
    hash_limit: int,
    slots: U32s,
    kmers: Kmers,
    sizes: U32s,
    numbers: U32s,
) -> int:
    """Give each row its k-mer's index in `kmers`, and count the rows of each in `sizes`.

    Row r of `bounds_by_run` says where run r of each sample starts. Each run has a hash table of
    its own, which stays in the cache. A row under the count `least`, or with a second hash from
    `hash_limit` up, gets the last index of `sizes`, which no k-mer has. Returns how many differ.
    """
    used = 0
    for first in range(0, len(bounds_by_run) - samples, max(samples, 1)):
        rows = 0
        for at in range(first, first + samples):
            rows += bounds_by_run[at + samples] - bounds_by_run[at]
        bits = bits_for(min(SLOTS_PER_ROW * rows + 2, len(slots)))
        stale = used  # a slot with no more than this is of an earlier run, and counts as empty
        for at in range(first, first + samples):
            start, stop = bounds_by_run[at], bounds_by_run[at + samples]
            for row in range(start, stop):
                if not row - start & AHEAD - 1 and hash_limit >> 32:
                    # A short loop of its own brings slots into the cache, many at a time.
                    for ahead in range(row, min(row + AHEAD, stop)):
                        prefetch(slots, slot_of(read_stored(stored, ahead, k), WORDS, 64 - bits))
                kmer, index = read_stored(stored, row, k), len(sizes) - 1
                if counts[row] >= least and (hash_limit >> 32 or second_hash(kmer) < hash_limit):
                    slot = slot_of(kmer, WORDS, 64 - bits)
                    # Here new k-mers come in runs, and a branch lets loads overlap.
                    while slots[slot] > stale and kmers[slots[slot] - 1] != kmer:
                        slot = slot + 1 & (1 << bits) - 1
                    if slots[slot] <= stale:
                        kmers[used] = kmer
                        used += 1
                        slots[slot] = used
                    index = slots[slot] - 1
                    sizes[index] += 1
                numbers[row] = index
    return used


@kernel
def keep_kmers(
    kmers: Kmers, k: int, fewest: int, most: int, sizes: U32s, stored: Bytes, starts: Ints
) -> int:
    """List the k-mers with `fewest` to `most` rows, and where their rows start. Returns how many.

    `sizes` becomes each k-mer's start plus 1, or 0 if it is left out.
    """
    kept = filled = 0
    for index in range(len(kmers)):
        size = sizes[index]
        keep = (fewest <= size) & (size <= most)
        write_stored(stored, kept, k, kmers[index])
        starts[kept] = filled
        sizes[index] = (filled + 1) * keep
        filled += size * keep
        kept += keep
    starts[kept] = filled
    return kept


@kernel
def deal_rows(
    numbers: U32s,
    counts: Ints,
    bounds_by_run: Ints,
    tables: int,
    cursors: U32s,
    samples: U32s,
    out: Ints,
) -> int:
    """Put each sample's rows with those of their k-mers. Element 0 takes all that are left out."""
    for first in range(0, len(bounds_by_run) - tables, max(tables, 1)):
        for sample in range(tables):
            for row in range(bounds_by_run[first + sample], bounds_by_run[first + sample + tables]):
                to = cursors[numbers[row]]
                cursors[numbers[row]] = to + (to > 0)
                samples[to], out[to] = sample, counts[row]
    return 0


@kernel
def add_pairs(
    starts: Ints, samples: U32s, counts: Ints, totals: Ints, shares: Ints, sums: Ints
) -> int:
    """Add up what each pair of samples shares.

    Each pair a > b has three `sums`: the k-mers that both have, a's counts of those that are a
    lesser share of its total than of b's, and b's counts of the rest. Sums stay whole numbers, so
    they do not depend on the order of work.
    """
    for kmer in range(len(starts) - 1):
        start = starts[kmer]
        for i in range(starts[kmer + 1] - start):
            a, count = samples[start + i], counts[start + i]
            share, row = int(count / totals[a] * SHARE_SCALE), a * (a - 1) >> 1
            shares[i] = share
            for j in range(i):
                at, lesser = 3 * (row + samples[start + j]), share < shares[j]
                sums[at] += 1
                sums[at + 2 - lesser] += choose(lesser, count, counts[start + j])
    return 0
