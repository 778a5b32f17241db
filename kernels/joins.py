"""Join stored rows by k-mer.

An index is `slots`, a hash table of row numbers from 1, over `kmers` and their `totals`. Past the
rows in use lies a spare one, with a total of 0, where every absent k-mer is found.
"""

from omicwb.kernels import rules as R
from omicwb.kernels.bits import Bits, choose
from omicwb.kernels.buckets import bits_for
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.records import (
    Kmers,
    find_or_add,
    read_stored,
    slot_of,
    stored_size,
    write_stored,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, view
from omicwb.kernels.variant import WORDS


@step
def find(kmer: Bits, shift: int, slots: U32s, kmers: Kmers, used: int) -> int:
    """Find the row of `kmer`, or `used`. As in `find_or_add`, only a collision branches."""
    slot = slot_of(kmer, WORDS, shift)
    kmers[used] = kmer
    while True:
        row = slots[slot] - 1
        row = choose(row < 0, used, row)
        if kmers[row] == kmer:
            return row
        slot = slot + 1 & len(slots) - 1


@step
def combine(rule: int, old: int, new: int) -> int:
    """Make one count of two, by a rule."""
    if rule == R.SUM:
        return old + new
    if rule == R.MIN:
        return min(old, new)
    if rule == R.MAX:
        return max(old, new)
    if rule == R.DIFF:
        return max(old - new, 0)
    return old if rule == R.LEFT else new if rule == R.RIGHT else 0


@kernel
def add(
    stored: Bytes,
    counts: Ints,
    k: int,
    rule: int,
    slots: U32s,
    kmers: Kmers,
    totals: Ints,
    used: int,
) -> int:
    """Put rows in the index, by `rule` where it has their k-mers. Returns the rows in use."""
    shift, signs = 64 - bits_for(len(slots)), 0
    for i in range(len(counts)):
        kmer = read_stored(stored, i, k)
        row = find_or_add(kmer, slot_of(kmer, WORDS, shift), len(slots) - 1, slots, 1, kmers, used)
        total = choose(row == used, counts[i], combine(rule, totals[row], counts[i]))
        totals[row] = total
        signs |= total
        used += row == used
    totals[used] = 0
    return R.OVERFLOW if signs < 0 else used


@step
def meet(
    stored: Bytes,
    counts: Ints,
    k: int,
    rule: int,
    slots: U32s,
    kmers: Kmers,
    totals: Ints,
    used: int,
    out: Ints,
) -> int:
    """Set `out` by `rule` for each of these k-mers that has a total. `out` may be `totals`."""
    shift, signs = 64 - bits_for(len(slots)), 0
    for i in range(len(counts)):
        row = find(read_stored(stored, i, k), shift, slots, kmers, used)
        total = choose(totals[row] > 0, combine(rule, totals[row], counts[i]), 0)
        out[row] = total
        signs |= total
    return R.OVERFLOW if signs < 0 else used


@kernel
def totals_of(
    stored: Bytes, k: int, slots: U32s, kmers: Kmers, totals: Ints, used: int, out: Ints
) -> int:
    """Look up each stored k-mer's total in the index, or 0 if it is absent."""
    shift = 64 - bits_for(len(slots))
    for i in range(len(out)):
        out[i] = totals[find(read_stored(stored, i, k), shift, slots, kmers, used)]
    return 0


@step
def keep_rows(
    kmers: Kmers, totals: Ints, k: int, least: int, most: int, stored: Bytes, counts: Ints
) -> int:
    """Store the rows with totals from `least` to `most`. Returns how many."""
    kept = 0
    for row in range(len(totals)):
        write_stored(stored, kept, k, kmers[row])
        counts[kept] = totals[row]
        kept += (least <= totals[row]) & (totals[row] <= most)
    return kept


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
    slots: U32s,
    kmers: Kmers,
    totals: Ints,
    spare: Ints,
    out: Bytes,
    out_counts: Ints,
) -> int:
    """Combine tables one run of places at a time, so that the index stays in the cache.

    Row r of `bounds_by_run` says where run r of each table starts, in `first` or in `others`.
    Returns the rows written.
    """
    size, kept = stored_size(k), 0
    for run in range(len(bounds_by_run) // tables - 1):
        starts = view(bounds_by_run, run * tables, (run + 2) * tables)
        indexed = tables if operation == R.UNION else 1
        rows = used = 0
        for table in range(indexed):
            rows += starts[tables + table] - starts[table]
        wanted = max(min(16 * rows, R.ROOMY_SLOTS), 2 * rows, 2)
        index = view(slots, 0, 1 << bits_for(wanted))
        for slot in range(len(index)):
            index[slot] = 0
        for table in range(tables):
            start, stop = starts[table], starts[tables + table]
            stored, counts = (others, other_counts) if table else (first, first_counts)
            some, new = view(stored, start * size, stop * size), view(counts, start, stop)
            if table < indexed:
                first_rule = rule if operation == R.UNION else R.SUM
                used = add(some, new, k, first_rule, index, kmers, totals, used)
            else:
                for row in range(used + 1 if operation == R.INTERSECT else 0):
                    spare[row] = 0
                changed = spare if operation == R.INTERSECT else totals
                used = meet(some, new, k, rule, index, kmers, totals, used, changed)
                if operation == R.INTERSECT:
                    totals, spare = spare, totals
            if used == R.OVERFLOW:
                return R.OVERFLOW
        to, to_counts = view(out, kept * size, len(out)), view(out_counts, kept, len(out_counts))
        kept += keep_rows(kmers, view(totals, 0, used), k, least, most, to, to_counts)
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
