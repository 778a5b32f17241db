"""Pick the k-mers of a sketch: those whose second hash is under a limit."""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import Bits, cast, invert, smaller
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.letters import BREAK_WORDS, ROOM, encode, next_block, spread_breaks
from omicwb.kernels.records import (
    DNA,
    KMER_BITS,
    Records,
    least_rank,
    lone_record,
    minimizer_key,
    read_stored,
    second_hash,
    spare_bits,
    write_stored,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, local, view
from omicwb.kernels.variant import BITS

COMPLEMENT = 3  # turns the code of a base into that of its partner


@step
def is_kept(kmer: Bits, limit: int) -> bool:
    """Tell whether a sketch keeps a k-mer.

    Poly-A hashes to 0. It is left out, or it would be in every sketch and outweigh the rest.
    """
    return 0 < second_hash(kmer) < limit


@step
def put_kmer(
    kmer: Bits, k: int, m: int, canonical: int, records: Records, keys: U32s, state: Ints
) -> None:
    """Append the record of one k-mer."""
    filled = state[L.CUT_RECORDS]
    keys[filled] = minimizer_key(least_rank(kmer, k, m, canonical))
    records[filled] = lone_record(kmer, k, keys[filled])
    state[L.CUT_RECORDS] += 1
    state[L.CUT_KMERS] += 1


@kernel
def cut(
    letters: Bytes,
    size: int,
    k: int,
    m: int,
    canonical: int,
    limit: int,
    records: Records,
    keys: U32s,
    state: Ints,
) -> int:
    """Append the kept k-mers of `letters[state[CUT_AT]:size]`. Returns 1 if `records` filled up."""
    codes, breaks = local(8, ROOM), local(64, BREAK_WORDS)
    forward = reverse = cast(0, KMER_BITS)
    mask = invert(forward) >> spare_bits(k)
    # A table without strands compares each k-mer with one that is never the lesser.
    unused_strand = forward if canonical else mask
    while state[L.CUT_AT] + k <= size:
        at = state[L.CUT_AT]
        count = next_block(size - at - k + 1, records, state)
        if not count:
            return 1
        encode(view(letters, at, len(letters)), count + k - 1, codes, breaks)
        spread_breaks(breaks, count, k)
        for start in range(1 - k, count):
            code = codes[start + k - 1]
            kmer = forward = (forward << BITS | code) & mask
            if DNA:
                partner = cast(code ^ COMPLEMENT, KMER_BITS) << KMER_BITS - BITS >> spare_bits(k)
                reverse = reverse >> BITS | partner
                kmer = smaller(forward, reverse | unused_strand)
            # Few are kept, so only those are asked whether they are whole.
            if is_kept(kmer, limit) and start >= 0 and not breaks[start >> 6] >> (start & 63) & 1:
                put_kmer(kmer, k, m, canonical, records, keys, state)
        state[L.CUT_AT] = at + count
    return 0


@kernel
def unpack(records: Records, k: int, stored: Bytes, counts: Ints) -> int:
    """Make a row of each record that `cut` made."""
    for row in range(len(records)):
        write_stored(stored, row, k, cast(records[row] >> KMER_BITS, KMER_BITS) >> spare_bits(k))
        counts[row] = 1
    return 0


@kernel
def mark_kept(stored: Bytes, k: int, limit: int, marks: Bytes) -> int:
    """Give each stored k-mer the mark 1 if it is kept, and otherwise 0."""
    for row in range(len(marks)):
        marks[row] = int(is_kept(read_stored(stored, row, k), limit))
    return 0
