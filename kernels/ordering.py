"""Sort rows alphabetically.

Here a record is a k-mer, at the top, and its count. An entry is half as large: it leaves out the
k-mer's first BUCKET_BITS, which its bucket tells, and has the count in the bits that this frees.
"""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import Bits, cast, choose, number
from omicwb.kernels.buckets import bits_for, counting_sort, gather
from omicwb.kernels.jit import keep_apart, kernel, step
from omicwb.kernels.records import (
    KMER_BITS,
    RECORD_BITS,
    Kmers,
    Records,
    read_stored,
    spare_bits,
    write_stored,
)
from omicwb.kernels.rules import BUCKET_BITS
from omicwb.kernels.spans import Bytes, Ints, Span, U32s, prefetch, view
from omicwb.kernels.variant import WORDS

SHORT_RUN = 16
RUNS_AHEAD = 2
LINE_ENTRIES = max(8 // WORDS, 1)  # in a line of the cache


@step
def prefix_after(record: Bits, shared_bits: int) -> int:
    """Take the 32 bits of a record that follow those that its bucket shares."""
    return number(record << shared_bits >> RECORD_BITS - 32)


@step
def insertion_sort(records: Span) -> None:
    """Sort records in place, if they are few or nearly in order."""
    for i in range(1, len(records)):
        record = records[i]
        while i > 0 and record < records[i - 1]:
            records[i] = records[i - 1]
            i -= 1
        records[i] = record


@step
def merge(left: Span, right: Span) -> None:
    """Merge `left` into `right`, which holds a gap as long as `left` and then a sorted run."""
    i, j = 0, len(left)
    while i < len(left):
        take_right = j < len(right) and right[j] < left[i]
        right[i + j - len(left)] = choose(take_right, right[min(j, len(right) - 1)], left[i])
        j += take_right
        i += not take_right


@step
def merge_sort(records: Span, spare: Span) -> None:
    """Sort records in place, with `spare` as room to merge in."""
    for at in range(0, len(records), SHORT_RUN):
        insertion_sort(view(records, at, min(at + SHORT_RUN, len(records))))
    run = SHORT_RUN
    while run < len(records):
        at = 0
        while at + run < len(records):
            for i in range(run):
                spare[i] = records[at + i]
            merge(view(spare, 0, run), view(records, at, min(at + 2 * run, len(records))))
            at += 2 * run
        run *= 2


@step
def ordered(one: Bits, other: Bits) -> tuple[Bits, Bits]:
    """Give the lesser and then the greater, without a branch."""
    return choose(one < other, one, other), choose(one < other, other, one)


@step
def bubble_thrice(records: Span) -> None:
    """Make three passes of a bubble sort at once, each of which carries its greatest so far."""
    size = len(records)
    if size > 3:
        third, second, first = records[0], records[1], records[2]
        for i in range(3, size):
            record, first = ordered(records[i], first)
            record, second = ordered(record, second)
            records[i - 3], third = ordered(record, third)
        records[size - 3], records[size - 2], records[size - 1] = third, second, first


@step
def sort_by_keys(records: Span, keys: U32s, bounds: Ints, out: Span) -> None:
    """Sort records or entries into `out`, given their first 32 bits that differ. Spoils `records`.

    The keys make groups of one or two. Most are sorted without a branch, since none is predictable.
    """
    keep_apart()
    bits = bits_for(min(len(records) // 2, len(bounds) - 1))
    groups = view(bounds, 0, (1 << bits) + 1)
    counting_sort(records, keys, 32 - bits, groups, out)
    for group in range(1 << bits):
        if groups[group + 1] - groups[group] > SHORT_RUN:
            merge_sort(view(out, groups[group], groups[group + 1]), records)
    bubble_thrice(view(out, 0, len(records)))
    insertion_sort(view(out, 0, len(records)))


@kernel
def records_from_rows(
    stored: Bytes, counts: Ints, k: int, shared_bits: int, records: Records, keys: U32s, state: Ints
) -> int:
    """Append rows, keyed by what follows their shared prefix. Returns 1 if `records` filled up."""
    start, filled = state[L.CUT_AT], state[L.CUT_RECORDS]
    count = min(len(counts) - start, len(records) - filled)
    for i in range(count):
        kmer = read_stored(stored, start + i, k) << spare_bits(k)
        record = cast(kmer, RECORD_BITS) << KMER_BITS | counts[start + i]
        records[filled + i] = record
        keys[filled + i] = prefix_after(record, shared_bits)
    state[L.CUT_AT], state[L.CUT_RECORDS] = start + count, filled + count
    return int(start + count < len(counts))


@kernel
def sort_buckets(
    batch: Records,
    bounds_by_bucket: Ints,
    files: int,
    k: int,
    shared_bits: int,
    gathered: Records,
    keys: U32s,
    out: Records,
    bounds: Ints,
    stored: Bytes,
    counts: Ints,
) -> int:
    """Write a batch as sorted rows. Within a bucket, k-mers share their first `shared_bits`."""
    rows = 0
    for bucket in range(len(bounds_by_bucket) // files - 1):
        size = gather(batch, bounds_by_bucket, files, bucket, gathered, 0)
        for i in range(size):
            keys[i] = prefix_after(gathered[i], shared_bits)
        sort_by_keys(view(gathered, 0, size), keys, bounds, out)
        for i in range(size):
            write_stored(stored, rows, k, cast(out[i] >> KMER_BITS, KMER_BITS) >> spare_bits(k))
            counts[rows] = number(out[i])
            rows += 1
    return rows


@step
def bucket_of(kmer: Bits) -> int:
    """Find the bucket of a k-mer that is at the top of its words."""
    return number(kmer >> KMER_BITS - BUCKET_BITS)


@kernel
def size_buckets(stored: Bytes, rows: int, k: int, sizes: Ints) -> int:
    """Add each row to the size of its bucket."""
    for row in range(rows):
        sizes[bucket_of(read_stored(stored, row, k) << spare_bits(k))] += 1
    return 0


@kernel
def deal_entries(stored: Bytes, counts: Ints, k: int, most: int, ends: Ints, entries: Kmers) -> int:
    """Append each row to its bucket, with a count of at most `most`. Returns the highest stored."""
    highest = 0
    for row in range(len(counts)):
        kmer, count = read_stored(stored, row, k) << spare_bits(k), min(counts[row], most)
        to = ends[bucket_of(kmer)]
        ends[bucket_of(kmer)] = to + 1
        entries[to] = kmer << BUCKET_BITS | count
        highest = max(highest, count)
    return highest


@kernel
def sort_entries(
    entries: Kmers,
    bounds_by_bucket: Ints,
    runs: int,
    first_bucket: int,
    k: int,
    most: int,
    gathered: Kmers,
    keys: U32s,
    out: Kmers,
    bounds: Ints,
    stored: Bytes,
    counts: Ints,
) -> int:
    """Write some buckets of entries as sorted rows. `most` has every bit that a count may have."""
    rows = 0
    for bucket in range(len(bounds_by_bucket) // runs - 1):
        size = 0
        for at in range(bucket * runs, (bucket + 1) * runs):
            ahead = min(at + RUNS_AHEAD, (bucket + 1) * runs - 1)
            for i in range(bounds_by_bucket[ahead], bounds_by_bucket[ahead + runs], LINE_ENTRIES):
                prefetch(entries, i)
            for i in range(bounds_by_bucket[at], bounds_by_bucket[at + runs]):
                gathered[size] = entries[i]
                keys[size] = entries[i] >> KMER_BITS - 32
                size += 1
        sort_by_keys(view(gathered, 0, size), keys, bounds, out)
        prefix = cast(first_bucket + bucket, KMER_BITS) << KMER_BITS - BUCKET_BITS
        for i in range(size):
            entry = out[i]
            write_stored(stored, rows, k, (prefix | entry >> BUCKET_BITS) >> spare_bits(k))
            counts[rows] = number(entry) & most
            rows += 1
    return rows
