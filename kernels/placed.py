"""Sort stored rows into ranges of places, and find the ranges of rows that are in order."""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import Bits, cast, choose
from omicwb.kernels.buckets import sizes_to_starts
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.records import (
    KMER_BITS,
    RECORD_BITS,
    Records,
    least_rank,
    minimizer_key,
    read_stored,
    stored_size,
    write_stored,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, load, store
from omicwb.kernels.variant import WORDS


@step
def copy_stored(stored: Bytes, row: int, k: int, out: Bytes, to: int) -> None:
    """Copy one stored k-mer. Unlike `write_stored`, this leaves the next row alone."""
    size = stored_size(k)
    for word in range(WORDS):
        at = min(8 * word, size - 8)
        store(out, to * size + at, load(stored, row * size + at, 64, 1))


@step
def range_of(place: Bits, lasts: Ints) -> int:
    """Find which of the ranges that end at `lasts` holds a place."""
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
def find_runs(stored: Bytes, k: int, m: int, canonical: int, keys: Ints, starts: Ints) -> int:
    """Find, for each of rising `keys`, the first row whose place has that high half or more.

    The rows must be in order by as many high bits as the keys have.
    """
    low, rows = 0, len(stored) // stored_size(k)
    reach = 2 * rows // max(len(keys), 1)  # within which the next start usually lies
    for i in range(len(keys)):
        high = rows
        while low < high:
            middle = min(low + high >> 1, low + reach)
            if minimizer_key(least_rank(read_stored(stored, middle, k), k, m, canonical)) < keys[i]:
                low = middle + 1
            else:
                high = middle
        starts[i] = low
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
    """Turn records of a k-mer and a count back into stored rows."""
    for row in range(len(records)):
        write_stored(stored, row, k, cast(records[row] >> KMER_BITS, KMER_BITS))
        counts[row] = records[row]
    return 0
