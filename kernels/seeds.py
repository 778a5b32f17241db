"""Find the pairs of protein and profile that may match, without sweeping all their diagonals.

A seed is a word of three residues that scores well at some column. The proteins' words are sorted
beforehand, so all places of one word are tried at a column together, one to a lane. A seed meets
three tests, each slower and sharper than the last: an ungapped window, an ungapped extension, and
a gapped alignment in a band. Scores are in thirds of a bit.

annotate/hmm/prefilter.py lays the arrays out, and has the same constants for that. Raise
`PREFILTER_VERSION` with any change to the results here.
"""

from typing import NamedTuple

from omicwb.kernels.bands import BAND, COLUMN, band_score
from omicwb.kernels.bits import Bits, trailing_zeros
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.lanes import TABLE, ZERO, filled, look_up
from omicwb.kernels.saturating import add, larger
from omicwb.kernels.spans import Bytes, Ints, U32s, load, prefetch, view

SECOND, THIRD = 3, 4  # how far a word's other residues are from its first
GAP = BAND  # the padding around each protein and profile, which no test reaches across
WINDOW = 32
BEFORE = 14  # of a window's residues come before its seed
AHEAD = 8  # places whose residues are fetched early
BLOCK = 2 * TABLE  # columns or places that are tried at once
WINDOW_BAR = 42
EXTENSION_BAR = 57
DROP = 20  # an extension ends when it falls so far below its best
SURE = 150  # a pair that scores this much is aligned no more


class Pairs(NamedTuple):
    """Profiles and proteins, each laid end to end, and what is known of their pairs."""

    columns: Bytes
    profile_starts: Ints
    residues: Bytes
    protein_starts: Ints
    aligned: Ints
    best: Bytes


@step
def at_least(scores: Bits, bars: Bits) -> int:
    """Give a bit for each lane that reaches its bar."""
    return int(larger(scores, bars) == scores)


@step
def seeding_columns(by_class: Bytes, bars: Bytes, word: int, start: int) -> int:
    """Give a bit for each of a block of columns at which a word is a seed."""
    width = len(bars)
    first = load(by_class, (word >> 8) * width + start, 8, BLOCK)
    second = load(by_class, (word >> 4 & 15) * width + start + SECOND, 8, BLOCK)
    third = load(by_class, (word & 15) * width + start + THIRD, 8, BLOCK)
    return at_least(add(add(first, second), third), load(bars, start, 8, BLOCK))


@step
def gather(residues: Bytes, places: U32s, windows: Bytes) -> None:
    """Copy the residues around each place to `windows[block, offset, lane]`."""
    for number in range(len(places)):
        prefetch(residues, places[min(number + AHEAD, len(places) - 1)])
        lane = number & (BLOCK - 1)
        start, first = (number - lane) * WINDOW + lane, places[number] - BEFORE
        for offset in range(WINDOW):
            windows[start + offset * BLOCK] = residues[first + offset]


@step
def advanced(scores: Bytes, block: Bytes, offset: int, low: Bits, high: Bits) -> tuple[Bits, Bits]:
    """Add the score at one offset to both halves of a block of windows."""
    table = load(scores, offset * TABLE, 8, TABLE)
    return (
        add(low, look_up(table, load(block, offset * BLOCK, 8, TABLE))),
        add(high, look_up(table, load(block, offset * BLOCK + TABLE, 8, TABLE))),
    )


@step
def passing_windows(scores: Bytes, block: Bytes) -> int:
    """Give a bit for each of a block of windows in which some stretch scores enough."""
    low = high = best_low = best_high = filled(ZERO, TABLE)
    for stride in range(WINDOW // 4):  # the best score is noted at every fourth residue only
        low, high = advanced(scores, block, 4 * stride, low, high)
        low, high = advanced(scores, block, 4 * stride + 1, low, high)
        low, high = advanced(scores, block, 4 * stride + 2, low, high)
        low, high = advanced(scores, block, 4 * stride + 3, low, high)
        best_low, best_high = larger(best_low, low), larger(best_high, high)
    bar = filled(ZERO + WINDOW_BAR, TABLE)
    return at_least(best_low, bar) | at_least(best_high, bar) << TABLE


@step
def extension(pairs: Pairs, column: int, place: int, direction: int) -> int:
    """Follow a diagonal one way, until its score drops or is enough, and give the best."""
    best = score = 0
    while best - DROP < score < EXTENSION_BAR:
        byte = pairs.columns[column * COLUMN + pairs.residues[place]]
        score += (byte ^ 128) - 128  # which restores its sign
        best = max(best, score)
        column += direction
        place += direction
    return best


@step
def holder(starts: Ints, at: int) -> int:
    """Find the protein or profile in which a position lies."""
    low, high = 0, len(starts) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if starts[middle] <= at:
            low = middle
        else:
            high = middle
    return low


@step
def align(pairs: Pairs, column: int, place: int) -> None:
    """Score the band around a seed's diagonal, and keep the best score of its pair."""
    profiles, proteins = pairs.profile_starts, pairs.protein_starts
    profile, protein = holder(profiles, column), holder(proteins, place)
    pair = profile * (len(proteins) - 1) + protein
    shift = place - column - BAND // 2  # from a column to the residue in the band's first lane
    diagonal = ((pair + 1) << 32) + shift  # one number for both, and never 0
    slot = (pair + shift) & (len(pairs.aligned) - 1)
    if pairs.best[pair] == SURE or pairs.aligned[slot] == diagonal:
        return
    pairs.aligned[slot] = diagonal
    first = max(profiles[profile], proteins[protein] - shift - (BAND - 1))
    stop = min(profiles[profile + 1], proteins[protein + 1] - shift) - GAP
    columns = view(pairs.columns, first * COLUMN, stop * COLUMN)
    score = band_score(columns, view(pairs.residues, first + shift, len(pairs.residues)))
    pairs.best[pair] = max(pairs.best[pair], min(score, SURE))


@step
def try_seeds(pairs: Pairs, by_column: Bytes, column: int, places: U32s, windows: Bytes) -> None:
    """Put all places of a word to the three tests, at one column."""
    scores = view(by_column, (column - BEFORE) * TABLE, len(by_column))
    for start in range(0, len(places), BLOCK):
        passing = passing_windows(scores, view(windows, start * WINDOW, len(windows)))
        while passing:
            number = start + trailing_zeros(passing)
            passing &= passing - 1
            if number >= len(places):
                break
            place = places[number]
            score = extension(pairs, column, place, -1) + extension(pairs, column + 1, place + 1, 1)
            if score >= EXTENSION_BAR:
                align(pairs, column, place)


@kernel
def best_bands(
    by_class: Bytes,
    by_column: Bytes,
    bars: Bytes,
    columns: Bytes,
    profile_starts: Ints,
    residues: Bytes,
    protein_starts: Ints,
    places: U32s,
    word_starts: Ints,
    windows: Bytes,
    aligned: Ints,
    best: Bytes,
) -> int:
    """Raise `best[profile, protein]` from 0 to the score of the pair's best band, up to `SURE`.

    `by_class[class, column]` and `by_column[column, class]` hold the same scores, and `bars` the
    score that makes a word a seed at each column. `word_starts` cuts `places` by word. `windows`
    needs room for those of the commonest word, in whole blocks. `aligned` holds zeros, a power of
    two of them; it remembers diagonals, so that one with many seeds is seldom aligned twice.
    """
    pairs = Pairs(columns, profile_starts, residues, protein_starts, aligned, best)
    for word in range(len(word_starts) - 1):
        of_word = view(places, word_starts[word], word_starts[word + 1])
        if not len(of_word):
            continue
        gather(residues, of_word, windows)
        for start in range(0, len(bars) - GAP, BLOCK):
            seeding = seeding_columns(by_class, bars, word, start)
            while seeding:
                try_seeds(pairs, by_column, start + trailing_zeros(seeding), of_word, windows)
                seeding &= seeding - 1
    return 0
