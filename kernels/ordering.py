"""Sort rows alphabetically. Here a record is a k-mer, at the top, and its count."""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import Bits, cast, choose, number
from omicwb.kernels.buckets import bits_for, counting_sort, gather
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.records import (
    KMER_BITS,
    RECORD_BITS,
    Records,
    read_stored,
    spare_bits,
    write_stored,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, view

SHORT_RUN = 16


@step
def prefix_after(record: Bits, shared_bits: int) -> int:
    """Take the 32 bits of a record that follow those that its bucket shares."""
    return number(record << shared_bits >> RECORD_BITS - 32)


@step
def insertion_sort(records: Records) -> None:
    """Sort a short run of records in place."""
    for i in range(1, len(records)):
        record = records[i]
        while i > 0 and record < records[i - 1]:
            records[i] = records[i - 1]
            i -= 1
        records[i] = record


@step
def merge(left: Records, right: Records) -> None:
    """Merge `left` into `right`, which holds a gap as long as `left` and then a sorted run."""
    i, j = 0, len(left)
    while i < len(left):
        take_right = j < len(right) and right[j] < left[i]
        right[i + j - len(left)] = choose(take_right, right[min(j, len(right) - 1)], left[i])
        j += take_right
        i += not take_right


@step
def merge_sort(records: Records, spare: Records) -> None:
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
        bits = bits_for(min(size, len(bounds) - 1))
        groups = view(bounds, 0, (1 << bits) + 1)
        counting_sort(view(gathered, 0, size), keys, 32 - bits, groups, out)
        for group in range(1 << bits):
            if groups[group + 1] - groups[group] > 1:
                merge_sort(view(out, groups[group], groups[group + 1]), gathered)
        for i in range(size):
            write_stored(stored, rows, k, cast(out[i] >> KMER_BITS, KMER_BITS) >> spare_bits(k))
            counts[rows] = number(out[i])
            rows += 1
    return rows
