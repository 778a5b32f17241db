"""Join stored rows by k-mer, and sort them into ranges of places.

An index is `slots`, a hash table of row numbers from 1, over `kmers` and their `totals`. Past the
rows in use lies a spare one, with a total of 0, where every absent k-mer is found.
"""

from omicwb.kernels import layout as L
from omicwb.kernels import rules as R
from omicwb.kernels.bits import Bits, cast, choose
from omicwb.kernels.buckets import bits_for, sizes_to_starts
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.records import (
    KMER_BITS,
    RECORD_BITS,
    Kmers,
    Records,
    find_or_add,
    read_stored,
    slot_of,
    stored_size,
    write_stored,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, load, store
from omicwb.kernels.variant import WORDS


@step
def find(kmer: Bits, shift: int, slots: U32s, kmers: Kmers, used: int) -> int:
    """The row of `kmer`, or `used`. As in `find_or_add`, only a collision branches."""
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


@kernel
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
    shift = 64 - bits_for(len(slots))
    for i in range(len(out)):
        out[i] = totals[find(read_stored(stored, i, k), shift, slots, kmers, used)]
    return 0


@kernel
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


@step
def copy_stored(stored: Bytes, row: int, k: int, out: Bytes, to: int) -> None:
    """Unlike `write_stored`, this leaves the next row alone."""
    size = stored_size(k)
    for word in range(WORDS):
        at = min(8 * word, size - 8)
        store(out, to * size + at, load(stored, row * size + at, 64, 1))


@step
def range_of(place: Bits, lasts: Ints) -> int:
    low, size = 0, len(lasts)
    while size > 1:
        half = size >> 1
        low = choose(place > lasts[low + half - 1], low + half, low)
        size -= half
    return low


@kernel
def split(
    stored: Bytes,
    counts: Ints,
    k: int,
    places: Ints,
    lasts: Ints,
    bounds: Ints,
    out: Bytes,
    out_counts: Ints,
) -> int:
    """Sort rows into the ranges that end at `lasts`, keeping their order. Overwrites `places`.

    `bounds` starts as zeros, and ends as the edges of the ranges in `out`. Stored rows come in
    long runs of one range, so each loop keeps the current range's counter in a register.
    """
    part = size = 0
    low, width = cast(0, 64), cast(lasts[0], 64)
    for i in range(len(counts)):
        place = cast(places[i], 64)
        if place - low > width:
            bounds[part + 1] = size
            part = range_of(place, lasts)
            size = bounds[part + 1]
            low = cast(lasts[part - 1] + 1 if part else 0, 64)
            width = cast(lasts[part], 64) - low
        places[i] = part
        size += 1
    bounds[part + 1] = size
    sizes_to_starts(bounds)
    to = bounds[part + 1]
    for i in range(len(counts)):
        if places[i] != part:
            bounds[part + 1] = to
            part = places[i]
            to = bounds[part + 1]
        copy_stored(stored, i, k, out, to)
        out_counts[to] = counts[i]
        to += 1
    bounds[part + 1] = to
    return 0


@kernel
def tally_counts(counts: Ints, histogram: Ints) -> int:
    """`histogram` is laid out as in `bins.finish_rows`."""
    for row in range(len(counts)):
        histogram[4 * min(counts[row], L.HISTOGRAM_ROWS) + (row & 3)] += 1
    return 0


@kernel
def records_by_place(
    stored: Bytes,
    counts: Ints,
    k: int,
    places: Ints,
    shift: int,
    records: Records,
    keys: U32s,
    state: Ints,
) -> int:
    """Append rows as records of a k-mer and a count. Returns 1 if `records` filled up."""
    start, filled = state[L.CUT_AT], state[L.CUT_RECORDS]
    count = min(len(counts) - start, len(records) - filled)
    for i in range(count):
        kmer = cast(read_stored(stored, start + i, k), RECORD_BITS)
        records[filled + i] = kmer << KMER_BITS | counts[start + i]
        keys[filled + i] = places[start + i] >> shift
    state[L.CUT_AT], state[L.CUT_RECORDS] = start + count, filled + count
    return int(start + count < len(counts))


@kernel
def rows_from_records(records: Records, k: int, stored: Bytes, counts: Ints) -> int:
    for row in range(len(records)):
        write_stored(stored, row, k, cast(records[row] >> KMER_BITS, KMER_BITS))
        counts[row] = records[row]
    return 0
