"""Count k-mers, one cache-sized bin at a time.

Within a bucket, a k-mer's offset is the rest of its key followed by its 32-bit second hash.
A bin is a range of offsets. It is counted whole unless it has too many distinct k-mers; then
its range is halved until they fit.
"""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import Bits, cast, invert, smaller
from omicwb.kernels.buckets import bits_for, collapse, reserve_stamps, sizes_to_starts
from omicwb.kernels.jit import keep_apart, kernel, step
from omicwb.kernels.records import (
    DNA,
    KMER_BITS,
    LENGTH_MASK,
    RECORD_BITS,
    Kmers,
    Records,
    key_of,
    length_of,
    reverse_complement,
    second_hash,
    slot_of,
    spare_bits,
    write_stored,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, prefetch, view
from omicwb.kernels.variant import BITS, WORDS

BIN_RECORDS = L.BIN_RECORDS // WORDS
SLOTS_PER_KMER = 16 // WORDS
ROOMY_SLOTS = 1 << 17  # tables are kept nearly empty up to this size, which the L2 cache holds
TOO_MANY = -1
WINDOW_BITS = KMER_BITS + 64
WINDOW_STEPS = 64 // BITS  # the k-mers that one window holds


@step
def sort_into_bins(
    batch: Records, starts: Ints, ends: Ints, key_bits: int, bucket: Records, bounds: Ints
) -> int:
    """Gather one bucket from every spill file, sorted into bins. Returns log2 of their number."""
    size = 0
    for file in range(len(starts)):
        size += ends[file] - starts[file]
    bin_bits = min(bits_for(min(size // BIN_RECORDS, L.MOST_BINS)), key_bits)
    shift, mask = key_bits - bin_bits, (1 << bin_bits) - 1
    bounds = view(bounds, 0, mask + 2)
    for i in range(len(bounds)):
        bounds[i] = 0
    for file in range(len(starts)):
        # A file's share is too short for the processor to read ahead by itself.
        to_next_file = starts[min(file + 1, len(starts) - 1)] - starts[file]
        for i in range(starts[file], ends[file]):
            prefetch(batch, i + to_next_file)
            bounds[1 + (key_of(batch[i]) >> shift & mask)] += 1
    sizes_to_starts(bounds)
    for file in range(len(starts)):
        for i in range(starts[file], ends[file]):
            end = 1 + (key_of(batch[i]) >> shift & mask)
            to = bounds[end]
            bounds[end] = to + 1
            bucket[to] = batch[i]
    return bin_bits


@step
def add_kmer(
    kmer: Bits,
    weight: int,
    slots: U32s,
    bits: int,
    stamp: int,
    kmers: Kmers,
    counts: Ints,
    rows: int,
) -> int:
    """Add to a k-mer's count, in a new row if need be. Returns the rows.

    The slots are those of `find_or_add`. But new k-mers come in runs, so here a branch is faster.
    """
    slot = slot_of(kmer, WORDS, 64 - bits)
    while True:
        row = slots[slot] - stamp
        if row < 0:
            slots[slot] = stamp + rows
            kmers[rows], counts[rows] = kmer, weight
            return rows + 1
        if kmers[row] == kmer:
            counts[row] += weight
            return rows
        slot = slot + 1 & (1 << bits) - 1


@step
def add_supermer(
    record: Bits,
    weight: int,
    k: int,
    canonical: int,
    whole: bool,
    offset: int,
    width: int,
    slots: U32s,
    bits: int,
    stamp: int,
    kmers: Kmers,
    counts: Ints,
    rows: int,
) -> int:
    """Count a super-mer's k-mers. Returns the rows.

    `whole` is a constant. Without it, only k-mers whose offset in the bin is below `width` count.
    Only a k-mer and one more word of each strand are shifted along, so that they fit in registers.
    """
    kmer_mask = invert(cast(0, KMER_BITS)) >> spare_bits(k)
    forward, reverse = record, reverse_complement(record)
    if not canonical:
        reverse = invert(reverse & 0)  # which is never the smaller strand
    left = length_of(record)
    while True:
        ahead = cast(forward >> RECORD_BITS - WINDOW_BITS, WINDOW_BITS) >> spare_bits(k)
        behind = cast(reverse, WINDOW_BITS)
        for _ in range(min(left, WINDOW_STEPS)):
            kmer = cast(ahead >> 64, KMER_BITS) & kmer_mask
            if DNA:
                kmer = smaller(kmer, cast(behind, KMER_BITS) & kmer_mask)
            ahead <<= BITS
            behind >>= BITS
            if whole or 0 <= offset + second_hash(kmer) < width:
                rows = add_kmer(kmer, weight, slots, bits, stamp, kmers, counts, rows)
        left -= WINDOW_STEPS
        if left <= 0 or WINDOW_STEPS >= LENGTH_MASK:
            return rows
        forward <<= BITS * WINDOW_STEPS
        if canonical:
            reverse >>= BITS * WINDOW_STEPS


@step
def add_supermers(
    records: Records,
    weights: Ints,
    k: int,
    canonical: int,
    key_mask: int,
    low: int,
    width: int,
    slots: U32s,
    bits: int,
    stamp: int,
    kmers: Kmers,
    counts: Ints,
    rows: int,
) -> int:
    """Count the k-mers at `width` offsets from `low`. Returns the rows, or TOO_MANY."""
    keep_apart()
    for i in range(len(records)):
        record = records[i]
        offset = ((key_of(record) & key_mask) << 32) - low
        if -(1 << 32) < offset < width:
            if rows + length_of(record) >= len(kmers):
                return TOO_MANY
            table = slots, bits, stamp, kmers, counts, rows
            if width >= 1 << 32:
                rows = add_supermer(record, weights[i], k, canonical, True, offset, width, *table)
            else:
                rows = add_supermer(record, weights[i], k, canonical, False, offset, width, *table)
    return rows


@step
def slots_for(rows: int, records: Records) -> int:
    """Size the table for so many rows, and the k-mers of some super-mers."""
    kmers = rows
    for i in range(len(records)):
        kmers += length_of(records[i])
    return max(min(SLOTS_PER_KMER * kmers, ROOMY_SLOTS), 2 * kmers, 2)


@step
def count_bin(
    records: Records,
    k: int,
    canonical: int,
    key_mask: int,
    low: int,
    width: int,
    record_slots: U32s,
    distinct: Records,
    weights: Ints,
    slots: U32s,
    kmers: Kmers,
    counts: Ints,
    state: Ints,
) -> int:
    """Write the k-mers at `width` offsets from `low`. Returns how many differ, or TOO_MANY."""
    room = min(len(slots) // 2, len(kmers))
    stamp, rows, bits = state[L.STAMP], 0, 0
    for at in range(0, len(records), L.COLLAPSE_SLICE):
        piece = view(records, at, min(at + L.COLLAPSE_SLICE, len(records)))
        record_stamp = reserve_stamps(record_slots, state[L.RECORD_STAMP], len(piece))
        used = collapse(piece, record_slots, record_stamp, distinct, weights)
        state[L.RECORD_STAMP] = record_stamp + used
        some = view(distinct, 0, used)
        wanted_bits = bits_for(min(slots_for(rows, some), len(slots)))
        if wanted_bits > bits:
            # The table starts small, to stay in the cache. A new stamp clears it as it grows.
            stamp, bits = reserve_stamps(slots, stamp + rows, room), wanted_bits
            for row in range(rows):
                add_kmer(kmers[row], counts[row], slots, bits, stamp, kmers, counts, row)
        table = slots, bits, stamp, view(kmers, 0, room), counts, rows
        rows = add_supermers(some, weights, k, canonical, key_mask, low, width, *table)
        if rows == TOO_MANY:
            state[L.STAMP] = stamp + room
            return TOO_MANY
    state[L.STAMP] = stamp + rows
    return rows


@kernel
def count_buckets(
    batch: Records,
    bounds_by_bucket: Ints,
    files: int,
    key_bits: int,
    k: int,
    canonical: int,
    enough_rows: int,
    bucket: Records,
    bounds: Ints,
    record_slots: U32s,
    distinct: Records,
    weights: Ints,
    slots: U32s,
    kmers: Kmers,
    counts: Ints,
    state: Ints,
) -> int:
    """Count on from the place in `state`, appending to `kmers` and `counts`.

    Row b of `bounds_by_bucket` says where bucket b of each of `files` files starts in `batch`.
    Returns 1 on reaching `enough_rows`, 0 at the end of the batch, or TOO_MANY if one place
    holds more k-mers than `slots` can.
    """
    while (state[L.BUCKET] + 1) * files < len(bounds_by_bucket):
        if state[L.ROWS] >= enough_rows:
            return 1
        low = state[L.OFFSET]
        if low == 0 and state[L.WIDTH] == 0:
            at = state[L.BUCKET] * files
            starts = view(bounds_by_bucket, at, at + files)
            ends = view(bounds_by_bucket, at + files, at + 2 * files)
            state[L.BIN_BITS] = sort_into_bins(batch, starts, ends, key_bits, bucket, bounds)
        bin_shift = 32 + key_bits - state[L.BIN_BITS]
        width = state[L.WIDTH] if state[L.WIDTH] else 1 << bin_shift
        records = view(bucket, bounds[low >> bin_shift], bounds[(low >> bin_shift) + 1])
        new_kmers, new_counts = (
            view(kmers, state[L.ROWS], len(kmers)),
            view(counts, state[L.ROWS], len(counts)),
        )
        rows = count_bin(
            records,
            k,
            canonical,
            (1 << key_bits) - 1,
            low,
            width,
            record_slots,
            distinct,
            weights,
            slots,
            new_kmers,
            new_counts,
            state,
        )
        if rows == TOO_MANY:
            if width == 1:
                return TOO_MANY
            state[L.WIDTH] = width >> 1
            continue
        low += width
        if low & (1 << bin_shift) - 1 == 0:
            state[L.WIDTH] = 0
        elif 8 * rows < len(slots) and not low & width:
            state[L.WIDTH] = 2 * width
        state[L.ROWS] += rows
        state[L.BUCKET] += low >> 32 + key_bits
        state[L.OFFSET] = low & (1 << 32 + key_bits) - 1
    return 0


@kernel
def keep_rows(kmers: Kmers, counts: Ints, least: int, most: int, dropped: Ints) -> int:
    """Move up the rows with counts from `least` to `most`. Returns how many they are.

    `dropped[0]` gains the counts of the others.
    """
    kept = total = 0
    for row in range(len(counts)):
        count = counts[row]
        keep = (least <= count) & (count <= most)
        kmers[kept], counts[kept] = kmers[row], count
        kept += keep
        total += 0 if keep else count
    dropped[0] += total
    return kept


@kernel
def store_kmers(kmers: Kmers, k: int, stored: Bytes) -> int:
    """Put k-mers into their stored form. `stored` may be the memory of `kmers`."""
    if WORDS > 1:
        for row in range(len(kmers)):
            write_stored(stored, row, k, kmers[row])
    return 0
