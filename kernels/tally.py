"""Count each k-mer of a small k in an array that has a byte for every one.

Bytes keep the array in the cache. One that overflows becomes a record of weight 256.
"""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import cast
from omicwb.kernels.buckets import sizes_to_starts
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.letters import BLOCK, BREAK_WORDS, ROOM, encode, next_block, spread_breaks
from omicwb.kernels.records import (
    DNA,
    KMER_BITS,
    Records,
    least_rank,
    lone_record,
    minimizer_key,
    put_copies,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, local, prefetch, view
from omicwb.kernels.supermers import LANES, STRIP, STRIP_ROOM, deal, pack, rank_mmers
from omicwb.kernels.variant import BITS

MOST_RECORDS_PER_TALLY = 8  # 255 is 3 * 64 + 3 * 16 + 8 + 7
CACHED = 1 << 20
PAGE_BITS = 6
PAGES = 1 << PAGE_BITS
AHEAD = 32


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
    """Append records that stand for so many copies of one k-mer."""
    kmer, filled = cast(code, KMER_BITS), state[L.CUT_RECORDS]
    key = minimizer_key(least_rank(kmer, k, m, canonical))
    state[L.CUT_RECORDS] = put_copies(lone_record(kmer, k, key), copies, records, filled)
    for i in range(filled, state[L.CUT_RECORDS]):
        keys[i] = key
    state[L.CUT_KMERS] += copies


@step
def by_pages(kmers: U32s, shift: int, ends: Ints, out: U32s) -> None:
    """Sort by the bits from `shift` up."""
    for i in range(len(ends)):
        ends[i] = 0
    for i in range(len(kmers)):
        ends[kmers[i] >> shift] += 1
    sizes_to_starts(ends)
    for i in range(len(kmers)):
        kmer = kmers[i]
        to = ends[kmer >> shift]
        ends[kmer >> shift] = to + 1
        out[to] = kmer


@kernel
def tally(
    letters: Bytes,
    size: int,
    k: int,
    m: int,
    canonical: int,
    counts: Bytes,
    work: U32s,
    records: Records,
    keys: U32s,
    state: Ints,
) -> int:
    """Tally `letters[state[CUT_AT]:size]`. Returns 1 if `records` filled up.

    An array beyond the cache is visited in order, as many k-mers at a time as half of `work`.
    """
    codes, packed, breaks = local(8, ROOM), local(8, ROOM), local(64, BREAK_WORDS)
    words, listed, ends = local(32, STRIP_ROOM), local(32, STRIP_ROOM), local(64, PAGES)
    is_large = len(counts) > CACHED
    while state[L.CUT_AT] + k <= size:
        room = min(len(work) // 2 if is_large else BLOCK, len(records) - state[L.CUT_RECORDS])
        at, found = state[L.CUT_AT], 0
        while True:
            count = next_block(size - at - k + 1, records, state)
            if not count or found + count > room:
                break
            encode(view(letters, at, len(letters)), count + k - 1, codes, breaks)
            pack(codes, count + k - 1, packed)
            spread_breaks(breaks, count, k)
            deal(packed, STRIP + k, words)
            rank_mmers(words, STRIP + k, k, canonical, 1, 4 if DNA else 1, listed)
            for first in range(0, count, 64):
                whole = ~breaks[first >> 6]
                place = LANES * (first % STRIP + k - 1) + first // STRIP
                for i in range(64):
                    work[found] = listed[place + LANES * i]
                    found += whole >> i & 1
            at += count
        if at == state[L.CUT_AT]:
            return 1
        if is_large:
            by_pages(view(work, 0, found), BITS * k - PAGE_BITS, ends, view(work, found, 2 * found))
        for i in range(found * is_large, found + found * is_large):
            if is_large:
                prefetch(counts, work[min(i + AHEAD, 2 * found - 1)])
            kmer = work[i]
            seen = counts[kmer] + 1
            counts[kmer] = seen
            if seen == 256:
                put_kmer_copies(kmer, seen, k, m, canonical, records, keys, state)
        state[L.CUT_AT] = at
    return 0


@kernel
def empty_tally(
    k: int, m: int, canonical: int, counts: Bytes, records: Records, keys: U32s, state: Ints
) -> int:
    """Append what is left in a tally. Returns 1 if `records` filled up."""
    for code in range(state[L.CUT_AT], len(counts)):
        if state[L.CUT_RECORDS] + MOST_RECORDS_PER_TALLY > len(records):
            state[L.CUT_AT] = code
            return 1
        if counts[code]:
            put_kmer_copies(code, counts[code], k, m, canonical, records, keys, state)
    return 0
