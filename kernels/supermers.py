"""Cut sequences into super-mers: runs of k-mers that share a minimizer.

A block of letters goes through a few short passes. To find minimizers, it is divided into LANES
strips, and each SIMD lane walks along one. So in `words`, `ranks`, `least` and `changes`, element
`LANES * t + lane` is step t of that lane's strip.
"""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import Bits, cast, invert, number, smaller, swap_bytes, trailing_zeros
from omicwb.kernels.jit import keep_apart, kernel, step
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
from omicwb.kernels.simd import equal
from omicwb.kernels.spans import Bytes, Ints, U16s, U32s, load, local, store, view
from omicwb.kernels.variant import BITS

STRIP_BITS = 9
STRIP = 1 << STRIP_BITS
LANES = BLOCK // STRIP
STRIP_ROOM = LANES * (STRIP + 512)  # a strip, and the longest k-mer twice over
CHANGE_WORDS = BLOCK // 32
BIT_STEPS = 32 * LANES
PER_WORD = 32 // BITS  # symbols
SHIFTS = 4 if DNA else 8  # the positions within a byte at which a symbol may start
COPY_BYTES = 2048 if DNA else 4096  # room for a block's packed symbols, and a record more
SHIFTED_BYTES = SHIFTS * COPY_BYTES
RECORD_BYTES = RECORD_BITS // 8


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
def shift_copies(packed: Bytes, size: int, shifted: Bytes) -> None:
    """Copy the bit string once for each of SHIFTS, so that any super-mer starts a byte in one.

    Each copy runs backwards from the end of its COPY_BYTES, which makes it little-endian.
    """
    for at in range(0, (size * BITS + 7) >> 3, 8):
        window = swap_bytes(load(packed, at, 128, 1))
        for copy in range(SHIFTS):
            word = cast(window << (copy * BITS & 7) >> 64, 64)
            store(shifted, (copy + 1) * COPY_BYTES - 8 - at, word)


@step
def symbols_from(shifted: Bytes, start: int) -> Bits:
    """Fill a record with the symbols from position `start` on."""
    end = ((start & SHIFTS - 1) + 1) * COPY_BYTES - (start * BITS >> 3)
    return load(shifted, end - RECORD_BYTES, RECORD_BITS, 1)


@step
def deal(packed: Bytes, steps: int, words: U32s) -> None:
    """Give each lane the symbols of its strip, PER_WORD at a time from the top of a word."""
    for word in range(steps // PER_WORD + 1):
        for lane in range(LANES):
            bit = (lane * STRIP + word * PER_WORD) * BITS
            window = swap_bytes(load(packed, bit >> 3, 64, 1)) << (bit & 7)
            words[LANES * word + lane] = window >> 32


@step
def take_block(
    letters: Bytes, count: int, k: int, codes: Bytes, packed: Bytes, breaks: Ints, words: U32s
) -> None:
    """Pack the letters of `count` k-mers, mark the broken k-mers, and fill the lanes' `words`."""
    encode(letters, count + k - 1, codes, breaks)
    pack(codes, count + k - 1, packed)
    spread_breaks(breaks, count, k)
    deal(packed, STRIP + k, words)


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
def mark_changes(least: U32s, bits: U32s, changes: U32s) -> None:
    """Set a bit for each k-mer whose minimizer is not that of the next.

    Step i of `bits` has bit i in every lane. Loading it spares the vector units a shift.
    """
    for word in range(STRIP // 32):
        same = here = load(least, LANES * 32 * word, 32, LANES)
        for i in range(32):
            after = load(least, LANES * (32 * word + i + 1), 32, LANES)
            same ^= (same ^ equal(here, after)) & load(bits, LANES * i, 32, LANES)
            here = after
        store(changes, LANES * word, invert(same))


@step
def list_set_bits(positions: U16s, totals: Bytes) -> None:
    """Note for each byte how many bits it has set and, in 8 elements, their positions from 1."""
    totals[0] = 0
    store(positions, 0, cast(0, 128))
    for byte in range(1, 256):
        rest = byte & byte - 1
        totals[byte] = totals[rest] + 1
        listed = load(positions, 8 * rest, 128, 1) << 16 | trailing_zeros(byte) + 1
        store(positions, 8 * byte, listed)


@step
def find_run_ends(
    changes: U32s, broken: Ints, count: int, positions: U16s, totals: Bytes, ends: U16s
) -> int:
    """List where each run ends, of unbroken k-mers that share a minimizer."""
    found = 0
    passed = load(positions, 0, 16, 8) & 0
    for at in range(0, count, 64):
        word = LANES * ((at & STRIP - 1) >> 5) + (at >> STRIP_BITS)
        changed = changes[word] | changes[word + LANES] << 32
        here, after = broken[at >> 6], number(load(broken, at >> 6, 128, 1) >> 1)
        marks = (changed | after) & ~here
        # Eight at a time, needed or not: a loop of the exact length would be mispredicted.
        for i in range(8):
            byte = marks >> 8 * i & 255
            store(ends, found, load(positions, 8 * byte, 16, 8) + passed)
            found += totals[byte]
            passed += 8
    return found


@step
def next_bit(words: Ints, at: int, flip: int) -> int:
    """Find the first bit from `at` on that is set or, if `flip` is -1, clear. There must be one."""
    word = (words[at >> 6] ^ flip) & -1 << (at & 63)
    while not word:
        at += 64
        word = words[at >> 6] ^ flip
    return (at & ~63) + trailing_zeros(word)


@step
def cut_supermers(
    shifted: Bytes,
    least: U32s,
    broken: Ints,
    ends: U16s,
    masks: Records,
    records: Records,
    keys: U32s,
    state: Ints,
) -> None:
    """Make a record of each run of k-mers, or several of a run too long for one."""
    keep_apart()
    filled, longest = state[L.CUT_RECORDS], len(masks) - 1
    start = run = 0
    while run < len(ends):
        start = next_bit(broken, start, -1)
        stop = next_bit(broken, start, 0)
        state[L.CUT_KMERS] += stop - start
        while start < stop:
            end = ends[run]
            run += 1
            key = minimizer_key(least[LANES * (start & STRIP - 1) + (start >> STRIP_BITS)])
            while end - start > longest:
                symbols = symbols_from(shifted, start) & masks[longest]
                records[filled], keys[filled] = tagged(symbols, longest, key), key
                filled += 1
                start += longest
            symbols = symbols_from(shifted, start) & masks[end - start]
            records[filled], keys[filled] = tagged(symbols, end - start, key), key
            filled += 1
            start = end
    state[L.CUT_RECORDS] = filled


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
    changes, ends = local(32, CHANGE_WORDS), local(16, ROOM)
    shifted, positions, totals = local(8, SHIFTED_BYTES), local(16, 2048), local(8, 256)
    list_set_bits(positions, totals)
    bits = local(32, BIT_STEPS)
    for i in range(len(bits)):
        bits[i] = 1 << i // LANES
    while state[L.CUT_AT] + k <= size:
        at = state[L.CUT_AT]
        count = next_block(size - at - k + 1, records, state)
        if not count:
            return 1
        take_block(view(letters, at, len(letters)), count, k, codes, packed, breaks, words)
        if DNA and m <= 13:
            rank_mmers(words, STRIP + k, m, canonical, by_table, 4, ranks)
        else:
            rank_mmers(words, STRIP + k, m, canonical, by_table, 2 if DNA else 1, ranks)
        if by_table:
            for i in range(LANES * (STRIP + k)):
                ranks[i] = table[ranks[i]]
        window_min(view(ranks, LANES * (m - 1), len(ranks)), k - m + 1, least)
        mark_changes(least, bits, changes)
        runs = find_run_ends(changes, breaks, count, positions, totals, ends)
        shift_copies(packed, count + k - 1, shifted)
        cut_supermers(shifted, least, breaks, view(ends, 0, runs), masks, records, keys, state)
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
