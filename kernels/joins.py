"""Join stored rows by k-mer.

An index chains the rows whose k-mers hash to one slot, and leaves the rows where they are. A slot
holds `stamp` + the first row of its chain. Any lower value counts as empty, so a new stamp clears
the index. A row's link is 1 + the next row, or 0. Building takes no branch, and a search takes one
only where rows share a slot.
"""

import numpy as np

from omicwb.kernels import rules as R
from omicwb.kernels.bits import Bits, choose, rarely
from omicwb.kernels.buckets import bits_for
from omicwb.kernels.jit import keep_apart, kernel, step
from omicwb.kernels.placed import copy_stored
from omicwb.kernels.records import read_stored, slot_of, stored_size
from omicwb.kernels.spans import Bytes, Ints, U32s, local, prefetch, view
from omicwb.kernels.variant import WORDS

WEIGHTS = np.array(R.WEIGHTS)
BLOCK = 256  # rows

Rows = tuple[Bytes, Ints]
"""Stored k-mers, and their counts."""
Index = tuple[int, int, U32s, U32s]
"""The shift, the stamp, the slots and the links."""
Weights = tuple[int, int, int]
"""A row of `rules.WEIGHTS`."""


@step
def shift_for(rows: int) -> int:
    """Size an index of this many rows, as the bits to drop from a hash."""
    return 64 - bits_for(max(min(R.SLOTS_PER_ROW * rows, R.ROOMY_SLOTS), 2 * rows, 2))


@step
def rows_of(stored: Bytes, counts: Ints, k: int, start: int, stop: int) -> Rows:
    """Take rows `start` to `stop`."""
    size = stored_size(k)
    return view(stored, start * size, stop * size), view(counts, start, stop)


@step
def read_ahead(stored: Bytes, row: int, k: int) -> None:
    """Start to fetch a later k-mer. Amid scattered loads, the processor fails to do so itself."""
    prefetch(stored, (row + BLOCK) * stored_size(k))


@step
def link(rows: Rows, start: int, stop: int, k: int, index: Index) -> None:
    """Index some rows whose k-mers are all new, and bring their counts into the cache."""
    keep_apart()
    (stored, counts), (shift, stamp, slots, links) = rows, index
    for row in range(start, stop):
        read_ahead(stored, row, k)
        prefetch(counts, row)
        slot = slot_of(read_stored(stored, row, k), WORDS, shift)
        links[row] = max(slots[slot] - stamp + 1, 0)
        slots[slot] = stamp + row


@kernel
def link_all(stored: Bytes, counts: Ints, k: int, slots: U32s, links: U32s) -> int:
    """Index rows in slots that are all 0, with the stamp 1. Returns the shift."""
    shift = shift_for(len(counts))
    link((stored, counts), 0, len(counts), k, (shift, 1, slots, links))
    return shift


@step
def follow(kmer: Bits, head: int, stored: Bytes, k: int, links: U32s) -> tuple[int, bool]:
    """Search the chain from row `head`. Gives the row reached, and whether it has `kmer`.

    An empty chain, whose head is negative, tries row 0. That must exist, and links to no other.
    """
    row = max(head, 0)
    while rarely(choose(read_stored(stored, row, k) == kmer, 0, links[row]) != 0):
        row = links[row] - 1
    return row, read_stored(stored, row, k) == kmer


@step
def head_of(kmer: Bits, index: Index) -> int:
    """Find the first row of a k-mer's chain, which is negative if the chain is empty."""
    shift, stamp, slots, _ = index
    return slots[slot_of(kmer, WORDS, shift)] - stamp


@step
def count_of(kmer: Bits, head: int, rows: Rows, k: int, index: Index) -> int:
    """Find a k-mer's count among indexed rows, of which there is at least one, or else give 0."""
    (stored, counts), (_, _, _, links) = rows, index
    row, found = follow(kmer, head, stored, k, links)
    return choose(found, counts[row], 0)


@kernel
def counts_of(
    asked: Bytes,
    stored: Bytes,
    counts: Ints,
    k: int,
    shift: int,
    slots: U32s,
    links: U32s,
    out: Ints,
) -> int:
    """Look up each asked k-mer among the rows that `link_all` indexed."""
    index = shift, 1, slots, links
    for i in range(len(out)):
        kmer = read_stored(asked, i, k)
        out[i] = count_of(kmer, head_of(kmer, index), (stored, counts), k, index)
    return 0


@step
def combine(weights: Weights, old: int, new: int) -> int:
    """Make one count of two, by a rule's weights, without a branch."""
    of_old, of_new, of_lesser = weights
    return (old & -of_old) + (new & -of_new) + of_lesser * min(old, new)  # two weights are 0 or 1


@step
def find_heads(rows: Rows, start: int, stop: int, k: int, index: Index, heads: Ints) -> None:
    """Find the chains of a block of rows. A short loop of its own has many loads under way."""
    stored, counts = rows
    for i in range(start, stop):
        read_ahead(stored, i, k)
        prefetch(counts, i)
        heads[i - start] = head_of(read_stored(stored, i, k), index)


@step
def add(
    new: Rows,
    out: Rows,
    used: int,
    k: int,
    weights: Weights,
    index: Index,
    heads: Ints,
    links_new: bool,
) -> int:
    """Append rows to the `used` indexed ones of `out`, but combine the k-mers that it has.

    A block of `len(heads)` rows must not have a k-mer twice. Returns the rows now in use.
    """
    keep_apart()
    (stored, counts), (kmers, totals), (_, _, _, links) = new, out, index
    links[0] = signs = 0
    for start in range(0, len(counts), max(len(heads), 1)):
        stop, before = min(start + len(heads), len(counts)), used
        find_heads(new, start, stop, k, index, heads)
        for i in range(start, stop):
            kmer, count = read_stored(stored, i, k), counts[i]
            copy_stored(stored, i, k, kmers, used)
            row, found = follow(kmer, heads[i - start], kmers, k, links)
            found &= row < used
            total = choose(found, combine(weights, totals[row], count), count)
            totals[choose(found, row, used)] = total
            signs |= total
            used += not found
        if links_new:
            link(out, before, used, k, index)
    return R.OVERFLOW if signs < 0 else used


@step
def meet(
    left: Rows,
    right: Rows,
    out: Rows,
    k: int,
    weights: Weights,
    keeps_others: bool,
    index: Index,
    heads: Ints,
) -> int:
    """Combine the rows of `left` that the indexed `right` has, and keep or drop the others.

    Rows whose counts become 0 are dropped too. `out` may be `left`. Returns the rows kept.
    """
    keep_apart()
    (stored, counts), (kmers, totals) = left, out
    kept = signs = 0
    for start in range(0, len(counts), max(len(heads), 1)):
        stop = min(start + len(heads), len(counts))
        find_heads(left, start, stop, k, index, heads)
        for i in range(start, stop):
            ours = counts[i]
            theirs = count_of(read_stored(stored, i, k), heads[i - start], right, k, index)
            total = choose(
                theirs > 0, combine(weights, ours, theirs), choose(keeps_others, ours, 0)
            )
            copy_stored(stored, i, k, kmers, kept)
            totals[kept] = total
            signs |= total
            kept += total > 0
    return R.OVERFLOW if signs < 0 else kept


@step
def keep_rows(rows: Rows, out: Rows, k: int, least: int, most: int) -> int:
    """Copy the rows with counts from `least` to `most`. `out` may be `rows`. Returns how many."""
    (stored, counts), (kmers, totals) = rows, out
    kept = 0
    for row in range(len(counts)):
        count = counts[row]
        copy_stored(stored, row, k, kmers, kept)
        totals[kept] = count
        kept += (least <= count) & (count <= most)
    return kept


@step
def copy_rows(rows: Rows, out: Rows, k: int) -> int:
    """Copy all the rows. Returns how many."""
    (stored, counts), (kmers, totals) = rows, out
    for row in range(len(counts)):
        copy_stored(stored, row, k, kmers, row)
        totals[row] = counts[row]
    return len(counts)


@kernel
def join(
    first: Bytes,
    first_counts: Ints,
    others: Bytes,
    other_counts: Ints,
    bounds_by_run: Ints,
    tables: int,
    k: int,
    operation: int,
    rule: int,
    least: int,
    most: int,
    repeats: int,
    slots: U32s,
    links: U32s,
    out_stored: Bytes,
    out_counts: Ints,
) -> int:
    """Combine tables one run of places at a time, so that the index stays in the cache.

    Row r of `bounds_by_run` says where run r of each table starts, in `first` or in `others`.
    With `repeats`, the `others` of a union may have a k-mer twice. `slots` starts as zeros.
    Returns the rows written.
    """
    weights = WEIGHTS[rule, 0], WEIGHTS[rule, 1], WEIGHTS[rule, 2]
    heads = view(local(64, BLOCK), 0, 1 if repeats else BLOCK)
    kept, stamp = 0, 1
    for run in range(len(bounds_by_run) // tables - 1):
        starts = view(bounds_by_run, run * tables, (run + 1) * tables)
        stops = view(bounds_by_run, (run + 1) * tables, (run + 2) * tables)
        rows = rows_of(first, first_counts, k, starts[0], stops[0])
        out = rows_of(out_stored, out_counts, k, kept, len(out_counts))
        used = stops[0] - starts[0]
        if operation == R.UNION:
            most_used = 0
            for table in range(tables):
                most_used += stops[table] - starts[table]
            index = shift_for(most_used), stamp, slots, links
            link(rows, 0, used, k, index)
            copy_rows(rows, out, k)
            stamp += most_used
        for table in range(1, tables):
            size = stops[table] - starts[table]
            theirs = rows_of(others, other_counts, k, starts[table], stops[table])
            if operation == R.UNION:
                links_new = repeats > 0 or table < tables - 1
                used = add(theirs, out, used, k, weights, index, heads, links_new)
            elif size:
                index = shift_for(size), stamp, slots, links
                link(theirs, 0, size, k, index)
                stamp += size
                used = meet(rows, theirs, out, k, weights, operation == R.SUBTRACT, index, heads)
            else:
                used = copy_rows(rows, out, k) if operation == R.SUBTRACT else 0
            if used == R.OVERFLOW:
                return R.OVERFLOW
            rows = rows_of(*out, k, 0, used)
        if least > 1 or most < R.LARGEST_COUNT or rule == R.DIFF:
            used = keep_rows(rows, out, k, least, most)
        kept += used
    return kept


@kernel
def sift(asked: Bytes, stored: Bytes, k: int, marks: Bytes, picks: U32s) -> int:
    """List the rows that may have an asked k-mer: those whose hash one of them marks."""
    size, shift, found = stored_size(k), 64 - bits_for(8 * len(marks)), 0
    for i in range(len(asked) // size):
        bit = slot_of(read_stored(asked, i, k), WORDS, shift)
        marks[bit >> 3] |= 1 << (bit & 7)
    for i in range(len(stored) // size):
        bit = slot_of(read_stored(stored, i, k), WORDS, shift)
        picks[found] = i
        found += marks[bit >> 3] >> (bit & 7) & 1
    return found
