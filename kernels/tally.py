"""Count each k-mer of a small k in an array that has a byte for every one.

Bytes keep the array small. One that overflows becomes a record of weight 256. An array that is
still larger than the cache is cut into pages. K-mers then wait in a queue for each page, until
they are enough to repay loading it.
"""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import cast, rarely, trailing_zeros
from omicwb.kernels.jit import keep_apart, kernel, step
from omicwb.kernels.letters import BLOCK, BREAK_WORDS, ROOM, next_block
from omicwb.kernels.records import (
    DNA,
    KMER_BITS,
    Records,
    least_rank,
    lone_record,
    minimizer_key,
    put_copies,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, load, local, prefetch, view
from omicwb.kernels.supermers import LANES, STRIP, STRIP_ROOM, rank_mmers, take_block
from omicwb.kernels.variant import BITS

PAGES = L.TALLY_PAGES
PAGE_BITS = PAGES.bit_length() - 1
AHEAD = 48  # k-mers of a queue, for which memory is asked before it is needed
OVERFLOW = 256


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
    """Append the one record that stands for so many copies of a k-mer."""
    kmer, filled = cast(code, KMER_BITS), state[L.CUT_RECORDS]
    keys[filled] = minimizer_key(least_rank(kmer, k, m, canonical))
    record = lone_record(kmer, k, keys[filled])
    state[L.CUT_RECORDS] = put_copies(record, copies, records, filled)
    state[L.CUT_KMERS] += copies


@step
def add_waiting(
    least: int,
    k: int,
    m: int,
    canonical: int,
    counts: Bytes,
    queues: U32s,
    waiting: Ints,
    records: Records,
    keys: U32s,
    state: Ints,
) -> bool:
    """Tally each queue that has `least` k-mers or more. Returns False if `records` filled up."""
    keep_apart()
    queue_size = len(queues) // PAGES
    for page in range(len(waiting)):
        if waiting[page] < least:
            continue
        queue = view(queues, page * queue_size, page * queue_size + waiting[page])
        for i in range(len(queue) - 1, -1, -1):
            prefetch(counts, queue[max(i - AHEAD, 0)])
            prefetch(queue, i - 4 * AHEAD)
            kmer = queue[i]
            seen = counts[kmer] + 1
            if rarely(seen == OVERFLOW):
                if state[L.CUT_RECORDS] == len(records):
                    waiting[page] = i + 1
                    return False
                put_kmer_copies(kmer, seen, k, m, canonical, records, keys, state)
            counts[kmer] = seen
        waiting[page] = 0
    return True


@step
def enqueue(listed: U32s, wanted: int, shift: int, queues: U32s, waiting: Ints) -> None:
    """Queue those of a lane's next 64 k-mers that have a bit in `wanted`, each for its page."""
    queue_size = len(queues) // PAGES
    for i in range(64):
        kmer = listed[LANES * i]
        page = kmer >> shift
        length = waiting[page]
        waiting[page] = length + (wanted >> i & 1)
        queues[page * queue_size + length] = kmer
        prefetch(queues, page * queue_size + length + AHEAD)


@kernel
def tally(
    letters: Bytes,
    size: int,
    k: int,
    m: int,
    canonical: int,
    counts: Bytes,
    queues: U32s,
    waiting: Ints,
    records: Records,
    keys: U32s,
    state: Ints,
) -> int:
    """Tally `letters[state[CUT_AT]:size]`. Returns 1 if `records` filled up.

    `waiting` has the length of each page's queue. It is empty if `counts` needs no pages.
    """
    codes, packed, breaks = local(8, ROOM), local(8, ROOM), local(64, BREAK_WORDS)
    words, listed = local(32, STRIP_ROOM), local(32, STRIP_ROOM)
    nearly_full = len(queues) // PAGES - BLOCK
    while state[L.CUT_AT] + k <= size:
        if not add_waiting(
            nearly_full, k, m, canonical, counts, queues, waiting, records, keys, state
        ):
            return 1
        at = state[L.CUT_AT]
        count = next_block(size - at - k + 1, records, state)
        if not count:
            return 1
        take_block(view(letters, at, len(letters)), count, k, codes, packed, breaks, words)
        rank_mmers(words, STRIP + k, k, canonical, 1, 4 if DNA else 1, listed)
        for first in range(0, count, 64):
            whole = ~breaks[first >> 6]
            lane = view(listed, LANES * (first % STRIP + k - 1) + first // STRIP, len(listed))
            if len(waiting):
                enqueue(lane, whole, BITS * k - PAGE_BITS, queues, waiting)
                continue
            for i in range(64):
                kmer = lane[LANES * i]
                seen = counts[kmer] + (whole >> i & 1)
                counts[kmer] = seen
                if rarely(seen == OVERFLOW):
                    put_kmer_copies(kmer, seen, k, m, canonical, records, keys, state)
        state[L.CUT_AT] = at + count
    return 0


@kernel
def empty_tally(
    k: int,
    m: int,
    canonical: int,
    counts: Bytes,
    queues: U32s,
    waiting: Ints,
    records: Records,
    keys: U32s,
    state: Ints,
) -> int:
    """Append what is left in a tally, whose size 64 divides. Returns 1 if `records` filled up."""
    if not add_waiting(1, k, m, canonical, counts, queues, waiting, records, keys, state):
        return 1
    for first in range(state[L.CUT_AT], len(counts), 64):
        if state[L.CUT_RECORDS] + 64 > len(records):
            state[L.CUT_AT] = first
            return 1
        occurring = load(counts, first, 8, 64) != 0
        while occurring:
            code = first + trailing_zeros(occurring)
            put_kmer_copies(code, counts[code], k, m, canonical, records, keys, state)
            occurring &= occurring - 1
    return 0
