"""Sort records into the buckets of a spill file, and thin out the buckets that are crowded."""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import cast, number
from omicwb.kernels.jit import keep_apart, kernel, step
from omicwb.kernels.records import (
    RECORD_WORDS,
    Records,
    find_or_add,
    first_kmer,
    key_of,
    length_of,
    lone_record,
    put_copies,
    reverse_complement,
    second_hash,
    slot_of,
    split_weight,
)
from omicwb.kernels.spans import Ints, U32s, local, prefetch, view
from omicwb.kernels.variant import BITS

MOST_COARSE_BITS = 8
COARSE_BOUNDS = 1 << MOST_COARSE_BITS
WORTH_THINNING = 70  # percent of the records left
# Amid scattered stores the processor does not fetch ahead, so loops ask for these records.
READ_AHEAD = 512 // RECORD_WORDS
COLLAPSE_AHEAD = READ_AHEAD // 8  # a slower loop, whose records are nearer
WRITE_AHEAD = max(8 // RECORD_WORDS, 1)  # the next line of the cache


@step
def sizes_to_starts(bounds: Ints) -> None:
    """Turn `bounds[i + 1]` from the size of group i into its start. Filling moves it to its end."""
    total = 0
    for i in range(len(bounds)):
        size = bounds[i]
        bounds[i] = total
        total += size


@step
def bits_for(size: int) -> int:
    """Find the fewest bits that can number `size` things."""
    bits = 0
    while 1 << bits < size:
        bits += 1
    return bits


@step
def reserve_stamps(slots: U32s, stamp: int, needed: int) -> int:
    """Choose a stamp above every value in `slots`, with room for `needed` more below 2**32."""
    if stamp and stamp + needed < 1 << 32:
        return stamp
    for slot in range(len(slots)):
        slots[slot] = 0
    return 1


@step
def collapse(records: Records, slots: U32s, stamp: int, distinct: Records, weights: Ints) -> int:
    """Gather identical super-mers and add up their weights. Returns how many differ."""
    keep_apart()
    bits = bits_for(min(16 * len(records), len(slots)))
    used = 0
    for i in range(len(records)):
        prefetch(records, i + COLLAPSE_AHEAD)
        record, weight = split_weight(records[i])
        slot = slot_of(record, RECORD_WORDS, 64 - bits)
        weights[used] = 0
        index = find_or_add(record, slot, (1 << bits) - 1, slots, stamp, distinct, used)
        weights[index] += weight
        used += index == used
    return used


@step
def scatter(
    records: Records, keys: U32s, shift: int, ends: Ints, out: Records, out_keys: U32s
) -> None:
    """Append each record to the group of its key bits from `shift` up. `out_keys` may be empty."""
    keep_apart()
    for i in range(len(records)):
        prefetch(records, i + READ_AHEAD)
        key, record = keys[i], records[i]
        to = ends[key >> shift & len(ends) - 1]
        ends[key >> shift & len(ends) - 1] = to + 1
        out[to] = record
        prefetch(out, to + WRITE_AHEAD)
        if len(out_keys):
            out_keys[to] = key


@step
def counting_sort(records: Records, keys: U32s, shift: int, bounds: Ints, out: Records) -> None:
    """Sort into the groups of `bounds` by the key bits from `shift` up."""
    ends = view(bounds, 1, len(bounds))
    for i in range(len(bounds)):
        bounds[i] = 0
    for i in range(len(records)):
        ends[keys[i] >> shift & len(ends) - 1] += 1
    sizes_to_starts(bounds)
    scatter(records, keys, shift, ends, out, view(keys, 0, 0))


@step
def checksum(records: Records) -> int:
    """Add up the records' hashes. As a sum, the checksums of a bucket add up across files."""
    total = cast(0, 64)
    for i in range(len(records)):
        prefetch(records, i + READ_AHEAD)
        record = records[i]
        mixed = cast(record, 64)
        for _ in range(RECORD_WORDS - 1):
            record = record >> 32 >> 32
            mixed = mixed * 0xD6E8FEB86659FD93 + cast(record, 64)
            mixed ^= mixed >> 32
        mixed *= 0x9E3779B97F4A7C15
        total += mixed ^ mixed >> 29
    return number(total)


@step
def thin(
    records: Records,
    start: int,
    end: int,
    filled: int,
    slots: U32s,
    distinct: Records,
    weights: Ints,
    stamp: Ints,
) -> int:
    """Collapse the identical super-mers from `start` to `end`, and append them at `filled`.

    Copies never take more records after collapsing than before, so this works in place.
    """
    for at in range(start, end, L.COLLAPSE_SLICE):
        stamp[0] = reserve_stamps(slots, stamp[0], L.COLLAPSE_SLICE)
        piece = view(records, at, min(at + L.COLLAPSE_SLICE, end))
        used = collapse(piece, slots, stamp[0], distinct, weights)
        stamp[0] += used
        for i in range(used):
            filled = put_copies(distinct[i], weights[i], records, filled)
    return filled


@kernel
def sort_into_buckets(
    records: Records,
    keys: U32s,
    shift: int,
    spare: Records,
    spare_keys: U32s,
    crowded: int,
    slots: U32s,
    distinct: Records,
    weights: Ints,
    bounds: Ints,
    sums: Ints,
) -> int:
    """Sort by the key bits from `shift` up, so that bucket i is `records[bounds[i]:bounds[i + 1]]`.

    Two passes, because writing to thousands of places at once misses the TLB on every record.
    Each group of the second is thinned and given its checksums while it is in the cache.
    Buckets larger than `crowded` are thinned, and all are if that pays in the first group.
    If `crowded` is negative, none is.
    """
    bits = bits_for(len(sums))
    fine_bits = bits - min(bits // 2, MOST_COARSE_BITS)
    coarse, stamp = view(local(64, COARSE_BOUNDS), 0, 1 << bits - fine_bits), local(64, 1)
    sizes = sums  # each is used before its checksum takes its place
    for i in range(len(sizes)):
        sizes[i] = 0
    for i in range(len(records)):
        sizes[keys[i] >> shift & len(sizes) - 1] += 1
    total = 0
    for bucket in range(len(sizes)):
        if not bucket & (1 << fine_bits) - 1:
            coarse[bucket >> fine_bits] = total
        total += sizes[bucket]
    scatter(records, keys, shift + fine_bits, coarse, spare, spare_keys)
    bounds[0] = stamp[0] = start = filled = 0
    thin_all = crowded >= 0
    for group in range(len(coarse)):
        first, end, at = group << fine_bits, coarse[group], filled
        ends = view(bounds, first + 1, first + 1 + (1 << fine_bits))
        for i in range(len(ends)):
            ends[i] = at
            at += sizes[first + i]
        some, some_keys = view(spare, start, end), view(spare_keys, start, end)
        scatter(some, some_keys, shift, ends, records, view(keys, 0, 0))
        for i in range(len(ends)):
            size, begun = sizes[first + i], filled
            if thin_all or 0 <= crowded < size:
                filled = thin(
                    records, ends[i] - size, ends[i], filled, slots, distinct, weights, stamp
                )
            else:
                if filled + size < ends[i]:
                    for j in range(size):
                        records[filled + j] = records[ends[i] - size + j]
                filled += size
            sums[first + i] = checksum(view(records, begun, filled))
            ends[i] = filled
        thin_all &= 100 * filled <= WORTH_THINNING * end
        start = end
    return filled


@kernel
def shatter(
    supermers: Records, k: int, canonical: int, records: Records, keys: U32s, state: Ints
) -> int:
    """Append each k-mer as a record keyed by its second hash. Returns 1 if `records` filled up."""
    for i in range(state[L.CUT_AT], len(supermers)):
        forward, filled = supermers[i], state[L.CUT_RECORDS]
        if filled + length_of(forward) > len(records):
            state[L.CUT_AT] = i
            return 1
        reverse, weight_bits = reverse_complement(forward), forward ^ split_weight(forward)[0]
        state[L.CUT_RECORDS] += length_of(forward)
        for to in range(filled, state[L.CUT_RECORDS]):
            kmer = first_kmer(forward, reverse, k, canonical)
            keys[to] = second_hash(kmer)
            records[to] = lone_record(kmer, k, keys[to]) | weight_bits
            forward <<= BITS
            reverse >>= BITS
    return 0


@kernel
def copy_records(supermers: Records, records: Records, keys: U32s, state: Ints) -> int:
    """Append records, keyed by the bits that they carry. Returns 1 if `records` filled up."""
    start, filled = state[L.CUT_AT], state[L.CUT_RECORDS]
    count = min(len(supermers) - start, len(records) - filled)
    for i in range(count):
        records[filled + i] = supermers[start + i]
        keys[filled + i] = key_of(supermers[start + i])
    state[L.CUT_AT], state[L.CUT_RECORDS] = start + count, filled + count
    return int(start + count < len(supermers))


@step
def gather(
    batch: Records, bounds_by_bucket: Ints, files: int, bucket: int, out: Records, to: int
) -> int:
    """Append one bucket of every file. Row b of `bounds_by_bucket` has each file's start of b."""
    for at in range(bucket * files, (bucket + 1) * files):
        for i in range(bounds_by_bucket[at], bounds_by_bucket[at + files]):
            out[to] = batch[i]
            to += 1
    return to


@kernel
def interleave(batch: Records, bounds_by_bucket: Ints, files: int, out: Records) -> int:
    """Put a batch, which is in file order, into bucket order."""
    filled = 0
    for bucket in range(len(bounds_by_bucket) // files - 1):
        filled = gather(batch, bounds_by_bucket, files, bucket, out, filled)
    return filled


@kernel
def sum_buckets(records: Records, bounds: Ints, sums: Ints) -> int:
    """Work out the checksum of each bucket."""
    for bucket in range(len(sums)):
        sums[bucket] = checksum(view(records, bounds[bucket], bounds[bucket + 1]))
    return 0
