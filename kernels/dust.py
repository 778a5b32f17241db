"""Mask DNA of low complexity by symmetric DUST (Morgulis and others, 2006).

An interval's score is its number of pairs of equal triplets, over its number of triplets less one.
An interval is masked if it fits the window, scores above the threshold, and has no part that
scores higher.
"""

from omicwb.kernels.jit import kernel, step
from omicwb.kernels.kraken_scan import NOT_A_BASE
from omicwb.kernels.spans import Bytes, Ints, local, view

WINDOW = 62  # triplets, which are 64 bases
THRESHOLD = 2
TRIPLETS = 64
RING = 64  # places of an array that is indexed by position, and holds a window
FEW = 4  # an interval with no triplet more often than this cannot pass the threshold
MASKED = ord("N")
LENGTH_BITS = 8  # a score is kept as its pairs, above its divisor
NO_SCORE = 1
WORK = (5 + FEW) * RING  # the arrays of `mask_bases`


@step
def is_higher(score: int, other: int) -> bool:
    """Compare two scores."""
    divisors = (1 << LENGTH_BITS) - 1
    return (score >> LENGTH_BITS) * (other & divisors) > (other >> LENGTH_BITS) * (score & divisors)


@step
def clear(values: Ints, value: int) -> None:
    """Give every element one value."""
    for at in range(len(values)):
        values[at] = value


@step
def earliest_masked(triplets: Ints, first: int, last: int, counts: Ints, best: Ints) -> int:
    """Find where the longest masked interval that ends at `last` starts, or give -1.

    `best` has, for each start, the highest score of the intervals that were masked from there.
    """
    clear(counts, 0)
    earliest, pairs, highest = -1, 0, NO_SCORE
    for length in range(last - first + 1):
        slot = last - length & RING - 1
        pairs += counts[triplets[slot]]
        counts[triplets[slot]] += 1
        if is_higher(best[slot], highest):
            highest = best[slot]
        score = pairs << LENGTH_BITS | length
        if pairs > THRESHOLD * length and not is_higher(highest, score):
            best[slot] = highest = score
            earliest = last - length
    return earliest


@step
def mask_bases(text: Bytes, codes: Bytes, out: Bytes, work: Ints) -> None:
    """Mask a run of three or more bases. A triplet is known by the position of its first."""
    counts, spare = view(work, 0, TRIPLETS), view(work, TRIPLETS, 2 * TRIPLETS)
    seen, triplets = view(work, 2 * TRIPLETS, 3 * TRIPLETS), view(work, 3 * RING, 4 * RING)
    best, places = view(work, 4 * RING, 5 * RING), view(work, 5 * RING, len(work))
    clear(counts, 0)
    clear(seen, 0)
    clear(places, -1)  # where each triplet was the last `FEW` times
    triplet = codes[text[0]] << 2 | codes[text[1]]
    pairs = harmless = 0  # no interval from `harmless` on has a triplet more than `FEW` times
    for at in range(len(text) - 2):
        if at >= WINDOW:
            leaving = triplets[at - WINDOW & RING - 1]
            counts[leaving] -= 1
            pairs -= counts[leaving]
        triplet = (triplet << 2 | codes[text[at + 2]]) & TRIPLETS - 1
        triplets[at & RING - 1], best[at & RING - 1] = triplet, NO_SCORE
        pairs += counts[triplet]
        counts[triplet] += 1
        oldest = triplet * FEW + (seen[triplet] & FEW - 1)
        harmless = max(harmless, places[oldest] + 1)
        places[oldest] = at
        seen[triplet] += 1
        if pairs > THRESHOLD * (at + 1 - harmless):
            start = earliest_masked(triplets, max(at + 1 - WINDOW, 0), at, spare, best)
            if start >= 0:
                for position in range(start, at + 3):
                    out[position] = MASKED


@kernel
def mask(letters: Bytes, offsets: Ints, codes: Bytes, out: Bytes) -> int:
    """Put N in `out`, a copy of the letters of some sequences, where they are of low complexity."""
    work = local(64, WORK)
    for sequence in range(len(offsets) - 1):
        start, end = offsets[sequence], offsets[sequence + 1]
        while start < end:
            stop = start
            while stop < end and codes[letters[stop]] != NOT_A_BASE:
                stop += 1
            if stop - start >= 3:
                mask_bases(view(letters, start, stop), codes, view(out, start, stop), work)
            start = stop + 1
    return 0
