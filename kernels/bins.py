"""Count k-mers, one cache-sized bin at a time.

Within a bucket, a k-mer's offset is the rest of its key followed by its 32-bit second hash.
A bin is a range of offsets. It is counted whole unless it has too many distinct k-mers; then
its range is halved until they fit.
"""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import Bits
from omicwb.kernels.buckets import bits_for, collapse, reserve_stamps, sizes_to_starts
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.records import (
    Kmers,
    Records,
    find_or_add,
    first_kmer,
    key_of,
    length_of,
    reverse_complement,
    second_hash,
    slot_of,
    write_stored,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, view
from omicwb.kernels.variant import BITS, WORDS

BIN_RECORDS = L.BIN_RECORDS // WORDS
ROOMY_SLOTS = 1 << 17  # tables are kept nearly empty up to this size, which the L2 cache holds
TOO_MANY = -1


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
        for i in range(starts[file], ends[file]):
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
def expand(
    forward: Bits,
    weight: int,
    k: int,
    canonical: int,
    offset: int,
    width: int,
    kmers: Kmers,
    counts: Ints,
    filled: int,
) -> int:
    """Append a super-mer's k-mers, but only those whose offset in the bin is below `width`."""
    reverse = reverse_complement(forward)
    for _ in range(length_of(forward)):
        kmer = first_kmer(forward, reverse, k, canonical)
        kmers[filled], counts[filled] = kmer, weight
        filled += 1 if width >= 1 << 32 else 0 <= offset + second_hash(kmer) < width
        forward <<= BITS
        reverse >>= BITS
    return filled


@step
def add_up(kmers: Kmers, counts: Ints, rows: int, slots: U32s, bits: int, stamp: int) -> int:
    """Merge equal k-mers in place, where the first `rows` are merged already. Returns the rows."""
    for i in range(rows, len(kmers)):
        kmer, weight = kmers[i], counts[i]
        counts[rows] = 0
        slot = slot_of(kmer, WORDS, 64 - bits)
        row = find_or_add(kmer, slot, (1 << bits) - 1, slots, stamp, kmers, rows)
        counts[row] += weight
        rows += row == rows
    return rows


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
    stamp = reserve_stamps(slots, state[L.STAMP], room)
    rows = bits = 0
    for at in range(0, len(records), L.COLLAPSE_SLICE):
        piece = view(records, at, min(at + L.COLLAPSE_SLICE, len(records)))
        record_stamp = reserve_stamps(record_slots, state[L.RECORD_STAMP], len(piece))
        used = collapse(piece, record_slots, record_stamp, distinct, weights)
        state[L.RECORD_STAMP] = record_stamp + used
        i = 0
        while i < used:
            filled = rows
            while i < used and filled + length_of(distinct[i]) < room:
                offset = ((key_of(distinct[i]) & key_mask) << 32) - low
                if -(1 << 32) < offset < width:
                    filled = expand(
                        distinct[i], weights[i], k, canonical, offset, width, kmers, counts, filled
                    )
                i += 1
            if not bits:
                is_all = i == used and len(piece) == len(records)
                wanted = max(min(16 * filled, ROOMY_SLOTS), 2 * filled, 2) if is_all else len(slots)
                bits = bits_for(min(wanted, len(slots)))
            rows = add_up(view(kmers, 0, filled), counts, rows, slots, bits, stamp)
            state[L.STAMP] = stamp + rows
            if i < used and rows + length_of(distinct[i]) >= room:
                return TOO_MANY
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
def finish_rows(
    kmers: Kmers,
    counts: Ints,
    k: int,
    least: int,
    most: int,
    stored: Bytes,
    histogram: Ints,
    totals: Ints,
) -> int:
    """Keep the rows with counts from `least` to `most`, in stored form. Returns how many.

    `stored` may be the memory of `kmers`. `histogram` has four interleaved copies, so that a
    run of equal counts does not wait on one counter; its last row takes all higher counts.
    `totals[0]` gains the sum of all counts.
    """
    kept = total = 0
    for row in range(len(counts)):
        count = counts[row]
        keep = (least <= count) & (count <= most)
        total += count
        histogram[4 * min(count, L.HISTOGRAM_ROWS) + (row & 3)] += keep
        write_stored(stored, kept, k, kmers[row])
        counts[kept] = count
        kept += keep
    totals[0] += total
    return kept
