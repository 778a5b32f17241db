"""Cut sequences into super-mers: runs of k-mers that share a minimizer.

A block of letters goes through a few short passes, each in SIMD lanes or free of branches.
"""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import (
    cast,
    count_ones,
    invert,
    lane_numbers,
    number,
    smaller,
    swap_bytes,
    trailing_zeros,
)
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.records import (
    DNA,
    KMER_BITS,
    RECORD_BITS,
    Records,
    least_rank,
    lone_record,
    minimizer_key,
    put_copies,
    rank,
    reverse_complement,
    tagged,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, load, local, store, view
from omicwb.kernels.variant import BITS

ROOM = L.BLOCK + 256 + 256  # a block, the longest k-mer, and whole vectors past their end
BREAK_WORDS = ROOM // 64
MMER_LANES = 16 if DNA else 4  # the m-mers that one 64-bit window holds
MOST_RECORDS_PER_TALLY = 13  # the largest base-4 digit sum of two bytes added up
NO_KMER = 0  # the rank of an m-mer that holds a break; it wins every window that it is in


@step
def encode(letters: Bytes, size: int, codes: Bytes, breaks: Ints) -> None:
    """Give each letter its code, and set a bit in `breaks` for each that ends a k-mer."""
    for at in range(0, size, 64):
        small = load(letters, at, 8, 64) | 32
        if DNA:
            store(codes, at, (small >> 1 ^ small >> 2) & 3)
            a_or_c, g, t_or_u = (small | 2) ^ 99, small ^ 103, (small | 1) ^ 117
            breaks[at >> 6] = smaller(smaller(a_or_c, g), t_or_u) != 0
        else:
            store(codes, at, small - 97 & 31)
            breaks[at >> 6] = (small - 97 > 25) | (small == 120)


@step
def pack(codes: Bytes, size: int, packed: Bytes) -> None:
    """Make one bit string of the codes, the first at the top of the first byte."""
    if DNA:
        for at in range(0, size, 64):
            store(packed, at >> 2, cast(load(codes, at, 32, 16) * 0x40100401 >> 24, 8))
    else:
        for at in range(0, size, 8):
            word = cast(0, 64)
            for i in range(8):
                word = word << BITS | codes[at + i]
            store(packed, (at >> 3) * BITS, swap_bytes(word << 64 - 8 * BITS))


@step
def rank_mmers(packed: Bytes, count: int, m: int, canonical: int, ranks: U32s) -> None:
    shifts = lane_numbers(32, MMER_LANES) * BITS
    for at in range(0, count, MMER_LANES):
        window = swap_bytes(load(packed, at * BITS >> 3, 64, 1)) << (at * BITS & 7)
        mmers = cast(window >> 32, 32) << shifts | cast(window, 32) >> 1 >> 31 - shifts
        mmers >>= 32 - BITS * m
        if DNA and canonical:
            other = reverse_complement(window)
            reverse = cast(other, 32) >> shifts | cast(other >> 32, 32) << 1 << 31 - shifts
            mmers = smaller(mmers, reverse & (1 << 2 * m) - 1)
        store(ranks, at, rank(mmers))


@step
def void_breaks(breaks: Ints, size: int, k: int, m: int, ranks: U32s) -> None:
    """Give rank NO_KMER to enough m-mers that every k-mer with a break has one in its window."""
    for word in range((size + 63) >> 6):
        marks = breaks[word]
        while marks:
            at = 64 * word + trailing_zeros(marks)
            marks &= marks - 1
            ranks[at] = NO_KMER
            first = max(at - m + 1, 0)
            while first < at:
                ranks[first] = NO_KMER
                first += k - m + 1


@step
def window_min(ranks: U32s, count: int, window: int) -> None:
    """In place, the least of `window` ranks from each position. A pass quadruples the reach."""
    reach = 1
    while 2 * reach < window:
        last = min(3 * reach, window - reach)
        second = min(2 * reach, last)
        for at in range(0, count + window - reach - last, 16):
            near = smaller(load(ranks, at, 32, 16), load(ranks, at + reach, 32, 16))
            far = smaller(load(ranks, at + second, 32, 16), load(ranks, at + last, 32, 16))
            store(ranks, at, smaller(near, far))
        reach += last
    if reach < window:
        for at in range(0, count, 16):
            far = load(ranks, at + window - reach, 32, 16)
            store(ranks, at, smaller(load(ranks, at, 32, 16), far))


@step
def find_run_ends(least: U32s, count: int, ends: U32s) -> int:
    """List the positions before which the minimizer changes, and then `count`."""
    found = 0
    for at in range(0, count - 1, 64):
        marks = load(least, at, 32, 64) != load(least, at + 1, 32, 64)
        if count - 1 - at < 64:
            marks &= (1 << count - 1 - at) - 1
        to = found
        found += count_ones(marks)
        # Eight at a time, needed or not: a loop of the exact length would be mispredicted.
        while True:
            for i in range(8):
                ends[to + i] = at + 1 + trailing_zeros(marks)
                marks &= marks - 1
            to += 8
            if not marks:
                break
    ends[found] = count
    return found + 1


@step
def cut_supermers(
    packed: Bytes,
    least: U32s,
    ends: U32s,
    k: int,
    masks: Records,
    records: Records,
    keys: U32s,
    state: Ints,
) -> None:
    """Make a record of each run of k-mers, or several of a run too long for one."""
    filled, kmers, longest = state[L.CUT_RECORDS], 0, len(masks) - 1
    start = 0
    for run in range(len(ends)):
        end = ends[run]
        minimizer = least[start]
        real = minimizer != NO_KMER
        key = minimizer_key(minimizer)
        kmers += (end - start) * real
        while True:
            length = min(end - start, longest)
            symbols = swap_bytes(load(packed, start * BITS >> 3, RECORD_BITS, 1))
            records[filled] = tagged(symbols << (start * BITS & 7) & masks[length], length, key)
            keys[filled] = key
            filled += real
            start += length
            if (end - start) * real == 0:
                break
        start = end
    state[L.CUT_RECORDS] = filled
    state[L.CUT_KMERS] += kmers


@step
def next_block(kmers: int, records: Records, state: Ints) -> int:
    """How many k-mers to take next, or 0 if `records` might not hold one for each."""
    count = min(L.BLOCK, kmers, len(records))
    return count if state[L.CUT_RECORDS] + count <= len(records) else 0


@kernel
def fill_masks(masks: Records, k: int) -> int:
    """`masks[n]` keeps the symbols of a super-mer of n k-mers."""
    for length in range(len(masks)):
        masks[length] = invert(invert(cast(0, RECORD_BITS)) >> BITS * (k - 1 + length))
    return 0


@kernel
def cut(
    letters: Bytes,
    size: int,
    k: int,
    m: int,
    canonical: int,
    masks: Records,
    records: Records,
    keys: U32s,
    state: Ints,
) -> int:
    """Append the super-mers of `letters[state[CUT_AT]:size]`. Returns 1 if `records` filled up."""
    codes, packed, breaks = local(8, ROOM), local(8, ROOM), local(64, BREAK_WORDS)
    ranks, ends = local(32, ROOM), local(32, ROOM)
    while state[L.CUT_AT] + k <= size:
        at = state[L.CUT_AT]
        count = next_block(size - at - k + 1, records, state)
        if not count:
            return 1
        encode(view(letters, at, len(letters)), count + k - 1, codes, breaks)
        pack(codes, count + k - 1, packed)
        rank_mmers(packed, count + k - m, m, canonical, ranks)
        void_breaks(breaks, count + k - 1, k, m, ranks)
        window_min(ranks, count, k - m + 1)
        runs = find_run_ends(ranks, count, ends)
        cut_supermers(packed, ranks, view(ends, 0, runs), k, masks, records, keys, state)
        state[L.CUT_AT] = at + count
    return 0


@step
def put_kmer_copies(
    code: int,
    copies: int,
    k: int,
    m: int,
    canonical: int,
    records: Records,
    keys: U32s,
    state: Ints,
) -> None:
    kmer, filled = cast(code, KMER_BITS), state[L.CUT_RECORDS]
    key = minimizer_key(least_rank(kmer, k, m, canonical))
    state[L.CUT_RECORDS] = put_copies(lone_record(kmer, k, key), copies, records, filled)
    for i in range(filled, state[L.CUT_RECORDS]):
        keys[i] = key
    state[L.CUT_KMERS] += copies


@kernel
def tally(
    letters: Bytes,
    size: int,
    k: int,
    m: int,
    canonical: int,
    counts: Bytes,
    records: Records,
    keys: U32s,
    state: Ints,
) -> int:
    """As `cut`, for small k: count each k-mer, as read, in an array that has a byte for every one.

    Bytes keep the array in the cache. One that overflows becomes a record of weight 256.
    """
    codes, breaks = local(8, ROOM), local(64, BREAK_WORDS)
    while state[L.CUT_AT] + k <= size:
        at = state[L.CUT_AT]
        count = next_block(size - at - k + 1, records, state)
        if not count:
            return 1
        encode(view(letters, at, len(letters)), count + k - 1, codes, breaks)
        kmer = run = 0
        for i in range(count + k - 1):
            kmer = (kmer << BITS | codes[i]) & len(counts) - 1
            run = 0 if breaks[i >> 6] >> (i & 63) & 1 else run + 1
            seen = counts[kmer] + (run >= k)
            counts[kmer] = seen
            if seen == 256:
                put_kmer_copies(kmer, seen, k, m, canonical, records, keys, state)
        state[L.CUT_AT] = at + count
    return 0


@kernel
def empty_tally(
    k: int, m: int, canonical: int, counts: Bytes, records: Records, keys: U32s, state: Ints
) -> int:
    """Append what is left in a tally, both strands at once. Returns 1 if `records` filled up."""
    for code in range(state[L.CUT_AT], len(counts)):
        if state[L.CUT_RECORDS] + MOST_RECORDS_PER_TALLY > len(records):
            state[L.CUT_AT] = code
            return 1
        copies = counts[code]
        if copies:
            counts[code] = 0
            if canonical:
                other = number(reverse_complement(cast(code, 64)) >> 64 - 2 * k)
                copies += counts[other]
                counts[other] = 0
            put_kmer_copies(code, copies, k, m, canonical, records, keys, state)
    return 0
