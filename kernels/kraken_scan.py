"""Find the minimizers of reads, exactly as Kraken 2 does.

A read becomes runs: neighbouring k-mers that share a minimizer. A run is 16 bits, its number of
k-mers above its kind. Each run of the kind `ASKED` adds its minimizer's hash to a list.
"""

from typing import Annotated

from omicwb.kernels.bits import Bits, cast, invert, number, smaller, trailing_zeros
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.spans import Bytes, Ints, Span, SpanType, load, local, store, view

U16s = Annotated[Span, SpanType(16)]

KIND_BITS = 2
KIND_MASK = (1 << KIND_BITS) - 1
ASKED = 0  # a new minimizer, which the table is asked for
SKIPPED = 1  # a new minimizer, of those that a down-sampled table leaves out
SAME = 2  # the last minimizer again, after a block's edge or ambiguous k-mers
AMBIGUOUS = 3

BLOCK = 1024  # k-mers, so that their l-mers stay in the L1 cache
ROOM = 2 * BLOCK + 128  # a block, the longest k-mer, and whole vectors past their end
NOT_A_BASE = 4  # the code of any other letter
VOID = 1 << 62  # ranks after every l-mer
NO_RANK = -1
LANES = 8


@step
def murmur(minimizer: int) -> Bits:
    """Hash a minimizer with the finaliser of MurmurHash3."""
    mixed = cast(minimizer, 64)
    mixed = (mixed ^ mixed >> 33) * 0xFF51AFD7ED558CCD
    mixed = (mixed ^ mixed >> 33) * 0xC4CEB9FE1A85EC53
    return mixed ^ mixed >> 33


@step
def rank_lmers(
    text: Bytes, codes: Bytes, length: int, seed: int, toggle: int, is_old: bool, ranks: Ints
) -> bool:
    """Rank each l-mer by its smaller strand, and tell whether all the letters are bases.

    Databases from before Kraken 2.0.8 took the reverse strand from the wrong end of its word.
    """
    mask = (1 << 2 * length) - 1
    spare = 64 - 2 * length
    forward, reverse = cast(0, 64), cast(0, 64)
    seen = 0
    for at in range(length - 1):
        code = codes[text[at]]
        seen |= code
        forward = forward << 2 | code
        reverse = reverse >> 2 | cast(code, 64) << 62
    for at in range(len(text) - length + 1):
        code = codes[text[at + length - 1]]
        seen |= code
        forward = forward << 2 | code
        reverse = reverse >> 2 | cast(code, 64) << 62
        other = invert(reverse) >> spare
        if is_old:
            other = (other << spare | (1 << spare) - 1) & mask
        ranks[at] = smaller(forward & mask, other) & seed ^ toggle
    return seen < NOT_A_BASE


@step
def void_covering(text: Bytes, codes: Bytes, nearest: int, farthest: int, ranks: Ints) -> None:
    """Void each rank that starts `nearest` to `farthest` letters before one that is no base."""
    done = 0
    for at in range(len(text)):
        if codes[text[at]] == NOT_A_BASE:
            for start in range(max(at - farthest, done), at - nearest + 1):
                ranks[start] = VOID
            done = max(at - nearest + 1, 0)


@step
def window_min(ranks: Ints, kmers: int, window: int) -> None:
    """Replace each rank by the least of the `window` that start there."""
    reach = 1
    while reach < window:
        shift = min(reach, window - reach)
        reach += shift
        for at in range(0, kmers + window - reach, LANES):
            least = smaller(load(ranks, at, 64, LANES), load(ranks, at + shift, 64, LANES))
            store(ranks, at, least)


@step
def run_ends(ranks: Ints, first: int, kmers: int) -> int:
    """Set a bit for each of 64 k-mers whose rank differs from the next one's."""
    ends = 0
    for at in range(0, 64, 16):
        ends |= (load(ranks, first + at, 64, 16) != load(ranks, first + at + 1, 64, 16)) << at
    return ends if kmers - first >= 64 else ends & (1 << kmers - first) - 1


@kernel
def scan(
    letters: Bytes,
    offsets: Ints,
    codes: Bytes,
    k: int,
    length: int,
    seed: int,
    toggle: int,
    is_old: int,
    least_hash: int,
    runs: U16s,
    run_edges: Ints,
    hashes: Ints,
    hash_edges: Ints,
) -> int:
    """Append the runs and hashes of reads, from the first of their edges, and fill in the rest."""
    ranks = local(64, ROOM)
    run_count, hash_count = run_edges[0], hash_edges[0]
    for read in range(len(offsets) - 1):
        last = NO_RANK
        stop = offsets[read + 1] - k + 1
        for start in range(offsets[read], stop, BLOCK):
            kmers = min(BLOCK, stop - start)
            text = view(letters, start, start + kmers + k - 1)
            if is_old:
                is_clean = rank_lmers(text, codes, length, seed, toggle, True, ranks)
            else:
                is_clean = rank_lmers(text, codes, length, seed, toggle, False, ranks)
            if not is_clean:
                void_covering(text, codes, 0, length - 1, ranks)
            window_min(ranks, kmers, k - length + 1)
            if not is_clean:
                # Kraken 2 overlooks a k-mer's first letter, if it has an l-mer without that.
                void_covering(text, codes, 1, k - 1, ranks)
            ranks[kmers] = NO_RANK
            previous_end = -1
            for first in range(0, kmers, 64):
                ends = run_ends(ranks, first, kmers)
                while ends:
                    end = first + trailing_zeros(ends)
                    ends &= ends - 1
                    rank = ranks[end]
                    if rank == VOID:
                        kind = AMBIGUOUS
                    elif rank == last:
                        kind = SAME
                    else:
                        last = rank
                        hashed = murmur(rank ^ toggle)
                        kind = SKIPPED if hashed < least_hash else ASKED
                        hashes[hash_count] = number(hashed)
                        hash_count += kind == ASKED
                    runs[run_count] = end - previous_end << KIND_BITS | kind
                    run_count += 1
                    previous_end = end
        run_edges[read + 1], hash_edges[read + 1] = run_count, hash_count
    return 0
