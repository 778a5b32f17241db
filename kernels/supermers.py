"""Cut sequences into super-mers: runs of k-mers that share a minimizer.

A block of letters goes through a few short passes. To find minimizers, it is divided into LANES
strips, and each SIMD lane walks along one. So in `words`, `ranks`, `least` and `changes`, element
`LANES * t + lane` is step t of that lane's strip.
"""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import (
    cast,
    count_ones,
    invert,
    number,
    smaller,
    swap_bytes,
    trailing_zeros,
)
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.letters import BLOCK, BREAK_WORDS, ROOM, encode, next_block, spread_breaks
from omicwb.kernels.records import (
    DNA,
    RECORD_BITS,
    Records,
    minimizer_key,
    rank,
    reverse_complement,
    tagged,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, load, local, store, view
from omicwb.kernels.variant import BITS

STRIP_BITS = 9
STRIP = 1 << STRIP_BITS
LANES = BLOCK // STRIP
STRIP_ROOM = LANES * (STRIP + 512)  # a strip, and the longest k-mer twice over
CHANGE_WORDS = BLOCK // 32
PER_WORD = 32 // BITS  # symbols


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
def deal(packed: Bytes, steps: int, words: U32s) -> None:
    """Give each lane the symbols of its strip, PER_WORD at a time from the top of a word."""
    for word in range(steps // PER_WORD + 1):
        for lane in range(LANES):
            bit = (lane * STRIP + word * PER_WORD) * BITS
            window = swap_bytes(load(packed, bit >> 3, 64, 1)) << (bit & 7)
            words[LANES * word + lane] = window >> 32


@step
def rank_mmers(
    words: U32s, steps: int, m: int, canonical: int, raw: int, stride: int, ranks: U32s
) -> None:
    """Rank the m-mer that ends at each step or, if `raw`, give the m-mer itself.

    Shifts are the scarce instruction, so each 32-bit window serves `stride` steps, a constant.
    """
    mask = (1 << BITS * m) - 1
    forward = reverse = load(words, 0, 32, LANES)  # whatever they start as is shifted out
    for word in range(steps // PER_WORD + 1):
        coming = load(words, LANES * word, 32, LANES)
        mirrored, before, reverse_before = reverse_complement(coming), forward, reverse
        for window in range(PER_WORD // stride):
            taken = BITS * stride * (window + 1)
            forward = before << taken - 1 << 1 | coming >> 32 - taken
            reverse = reverse_before >> taken - 1 >> 1 | mirrored << 32 - taken
            for i in range(stride):
                early = BITS * (stride - 1 - i)
                mmers = forward >> early & mask
                if DNA and canonical:
                    mmers = smaller(mmers, reverse >> 32 - 2 * m - early & mask)
                t = word * PER_WORD + window * stride + i
                store(ranks, LANES * t, mmers if raw else rank(mmers))


@step
def window_min(ranks: U32s, window: int, least: U32s) -> None:
    """Find the least of `window` ranks from each step, at a cost that does not grow with it.

    Cut into chunks of that length, every window is the end of one chunk and the start of the next.
    """
    chunk = 0
    while chunk <= STRIP:
        running = load(ranks, LANES * (chunk + window - 1), 32, LANES)
        for t in range(chunk + window - 1, chunk - 1, -1):
            running = smaller(running, load(ranks, LANES * t, 32, LANES))
            store(least, LANES * t, running)
        running |= 0xFFFFFFFF
        for t in range(chunk + 1, min(chunk + window, STRIP + 1)):
            running = smaller(running, load(ranks, LANES * (t + window - 1), 32, LANES))
            store(least, LANES * t, smaller(running, load(least, LANES * t, 32, LANES)))
        chunk += window


@step
def mark_changes(least: U32s, changes: U32s) -> None:
    """Set a bit for each k-mer whose minimizer is not that of the next."""
    for word in range(STRIP // 32):
        after = load(least, LANES * 32 * (word + 1), 32, LANES)
        same = after & 0
        for i in range(32):
            here = load(least, LANES * (32 * word + 31 - i), 32, LANES)
            same += same + (smaller(here ^ after, 1) ^ 1)
            after = here
        store(changes, LANES * word, invert(same))


@step
def find_run_ends(changes: U32s, broken: Ints, count: int, ends: U32s) -> int:
    """List where each run ends: of k-mers that share a minimizer, or of broken ones."""
    found = 0
    for at in range(0, count, 64):
        word = LANES * ((at & STRIP - 1) >> 5) + (at >> STRIP_BITS)
        changed = changes[word] | changes[word + LANES] << 32
        here, after = broken[at >> 6], number(load(broken, at >> 6, 128, 1) >> 1)
        marks = changed & ~here | here ^ after
        if count - at < 64:
            marks &= (1 << count - at) - 1
        to = found
        found += count_ones(marks)
        # Ten at a time, needed or not: a loop of the exact length would be mispredicted.
        while True:
            for i in range(10):
                ends[to + i] = at + 1 + trailing_zeros(marks)
                marks &= marks - 1
            to += 10
            if not marks:
                break
    return found


@step
def cut_supermers(
    packed: Bytes,
    least: U32s,
    broken: Ints,
    ends: U32s,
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
        real = ~broken[start >> 6] >> (start & 63) & 1
        key = minimizer_key(least[LANES * (start & STRIP - 1) + (start >> STRIP_BITS)])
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


@kernel
def fill_masks(masks: Records, k: int) -> int:
    """Fill `masks[n]` with the mask that keeps the symbols of a super-mer of n k-mers."""
    for length in range(len(masks)):
        masks[length] = invert(invert(cast(0, RECORD_BITS)) >> BITS * (k - 1 + length))
    return 0


@step
def cut_blocks(
    letters: Bytes,
    size: int,
    k: int,
    m: int,
    canonical: int,
    by_table: int,
    table: U32s,
    masks: Records,
    records: Records,
    keys: U32s,
    state: Ints,
) -> int:
    """Cut a text block by block. `by_table` is a constant, so the default ordering pays nothing."""
    codes, packed, breaks = local(8, ROOM), local(8, ROOM), local(64, BREAK_WORDS)
    words, ranks, least = local(32, STRIP_ROOM), local(32, STRIP_ROOM), local(32, STRIP_ROOM)
    changes, ends = local(32, CHANGE_WORDS), local(32, ROOM)
    while state[L.CUT_AT] + k <= size:
        at = state[L.CUT_AT]
        count = next_block(size - at - k + 1, records, state)
        if not count:
            return 1
        encode(view(letters, at, len(letters)), count + k - 1, codes, breaks)
        pack(codes, count + k - 1, packed)
        spread_breaks(breaks, count, k)
        deal(packed, STRIP + k, words)
        if DNA and m <= 13:
            rank_mmers(words, STRIP + k, m, canonical, by_table, 4, ranks)
        else:
            rank_mmers(words, STRIP + k, m, canonical, by_table, 2 if DNA else 1, ranks)
        if by_table:
            for i in range(LANES * (STRIP + k)):
                ranks[i] = table[ranks[i]]
        window_min(view(ranks, LANES * (m - 1), len(ranks)), k - m + 1, least)
        mark_changes(least, changes)
        runs = find_run_ends(changes, breaks, count, ends)
        cut_supermers(packed, least, breaks, view(ends, 0, runs), masks, records, keys, state)
        state[L.CUT_AT] = at + count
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
    return cut_blocks(letters, size, k, m, canonical, 0, keys, masks, records, keys, state)
