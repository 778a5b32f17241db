"""Choose the pairs of protein and model that a fast search gives to HMMER.

`kernels/seeds.py` aligns a pair only near its seeds, so a weak hit may be missed. What it finds
for one pair never depends on the other proteins or models. Raise `PREFILTER_VERSION` with any
change to the results here.
"""

import string
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.annotate.hmm import screen
from omicwb.clusters.progress import advance
from omicwb.kernels.loader import load

# All as in kernels/seeds.py and kernels/bands.py.
SPACING = 0, 3, 4
GAP, WINDOW, BLOCK, SURE = 32, 32, 32, 150
TABLE, CODES, COLUMN = 16, 32, 40

CLASSES = "A", "C", "DN", "E", "FY", "G", "H", "IV", "KR", "LM", "P", "Q", "S", "T", "W"
"""Seeds and windows do not tell a class's residues apart, so that its table fits one register."""
_OTHER = len(CLASSES)  # the class of X and of padding
_PADDING = "-"
# A letter's code is its class, plus `TABLE` if it is the second there.
_CODE_OF = {
    letter: number + TABLE * rank
    for number, letters in enumerate([*CLASSES, f"{_PADDING}X"])
    for rank, letter in enumerate(letters)
}
_READ_AS = {"B": "D", "J": "L", "O": "K", "U": "C", "Z": "E"}
_ENCODING = bytes.maketrans(
    "".join([*_CODE_OF, *_READ_AS]).encode(),
    bytes([*_CODE_OF.values(), *(_CODE_OF[letter] for letter in _READ_AS.values())]),
)
_MEMBERS = np.array([[x in letters for letters in CLASSES] for x in "ACDEFGHIKLMNPQRSTVWY"], float)
_FREQUENCIES = screen.BACKGROUND @ _MEMBERS

# Scores are in thirds of a bit.
_LOWEST, _HIGHEST = -128, 127
_CLASS_LIMIT = 21  # either way, for a class's score
_OTHER_SCORE = -4
_SEED_RATE = 0.0009  # the share of random words that are seeds at a model's average column
_SHORT = 100  # columns. A shorter model gets as many seeds as one of this length.
_SHELF_COLUMNS = 1 << 16
_SHELF_MODELS = 256  # each takes a byte for each protein
_REMEMBERED_DIAGONALS = 1 << 12

# HMMER sums all alignments of a domain, and a band holds one, so the band may score much less.
_MARGIN_BITS = 21
_FEWEST_BITS = -2  # HMMER's Viterbi filter asks about this much, whatever the cutoff
_ENOUGH_BITS = 12  # whatever the cutoff, since a long domain may soon leave the band
_SHARE_OF_BIAS, _MOST_FOR_BIAS = 0.5, 7  # of the bits of bias that a band must make up


class Shelf(NamedTuple):
    """Models laid end to end, with `GAP` columns around each. The kernel takes a shelf at once."""

    classes: NDArray[np.int8]
    """The score of each column and class."""
    bars: NDArray[np.int8]
    """The score that makes a word a seed, by its first column."""
    columns: NDArray[np.int8]
    """For each column, the score of each code and then of each transition."""
    starts: NDArray[np.int64]


def _thirds(odds: Any) -> Any:
    return np.rint(screen.SCALE * np.log(np.maximum(odds, 1e-12)))


def class_scores(hmm: Any) -> NDArray[np.int8]:
    """Work out a model's score for each column and each class of residues."""
    odds = np.asarray(hmm.match_emissions)[1:] @ _MEMBERS / _FREQUENCIES
    scores: NDArray[np.int8] = _thirds(odds).clip(-_CLASS_LIMIT, _CLASS_LIMIT).astype(np.int8)
    return scores


def seed_bar(scores: NDArray[np.int8]) -> int:
    """Find the highest score that enough random words reach, given a model's `class_scores`."""
    length, bins = len(scores), 128  # more than a word has different scores
    cells = np.arange(length)[:, None] * bins + scores + _CLASS_LIMIT
    chances = np.bincount(cells.ravel(), np.tile(_FREQUENCIES, length), length * bins)
    # A word's score is the sum of three columns' scores, so its distribution is their convolution.
    spectra = np.fft.rfft(chances.reshape(length, bins))
    words = np.prod([spectra[at : at + length - SPACING[-1]] for at in SPACING], axis=0)
    reaching = np.fft.irfft(words.mean(axis=0))[::-1].cumsum()[::-1]
    rate = _SEED_RATE * max(1, _SHORT / length)
    bar = np.count_nonzero(reaching >= rate) - 1 - len(SPACING) * _CLASS_LIMIT
    return max(int(bar), 1)


def _starts(lengths: Iterable[int]) -> NDArray[np.int64]:
    return np.cumsum([GAP, *(length + GAP for length in lengths)])


def shelf_of(models: Sequence[Any]) -> Shelf:
    """Lay models out for the kernel."""
    starts = _starts(hmm.M for hmm in models)
    classes = np.full((starts[-1], TABLE), _LOWEST, np.int8)
    bars = np.full(starts[-1], _HIGHEST, np.int8)
    columns = np.full((starts[-1], COLUMN), _LOWEST, np.int8)
    letters = [letter for letter in _CODE_OF if letter != _PADDING]
    codes = [_CODE_OF[letter] for letter in letters]
    ranks = [string.ascii_uppercase.index(letter) for letter in letters]
    for hmm, start in zip(models, starts, strict=False):
        own = slice(start, start + hmm.M)
        classes[own, :_OTHER] = class_scores(hmm)
        classes[own, _OTHER] = _OTHER_SCORE
        if len(classes[own]) > SPACING[-1]:
            bars[own][: -SPACING[-1]] = seed_bar(classes[own, :_OTHER])
        columns[own, codes] = screen.scores_of(hmm)[:, ranks]
        columns[own, CODES:-1] = _thirds(np.asarray(hmm.transition_probabilities)[1:])
        advance(0)
    return Shelf(classes, bars, columns, starts)


def _shelf_loads(models: Iterable[Any]) -> Iterator[list[Any]]:
    waiting, columns = [], 0
    for hmm in models:
        waiting.append(hmm)
        columns += hmm.M
        if columns >= _SHELF_COLUMNS or len(waiting) == _SHELF_MODELS:
            yield waiting
            waiting, columns = [], 0
    if waiting:
        yield waiting


def write_shelves(models: Iterable[Any], file: BinaryIO) -> None:
    """Write models to a file, in their order, for `best_scores` to read."""
    for some in _shelf_loads(models):
        for array in shelf_of(some):
            np.save(file, array)


class Words:
    """A batch of proteins in capital letters, with the places of each word in them."""

    def __init__(self, proteins: Sequence[str]) -> None:
        padded = (_PADDING * GAP).join(["", *proteins, ""])
        self._residues = np.frombuffer(padded.encode().translate(_ENCODING), np.uint8)
        self._starts = _starts(map(len, proteins))
        classes = self._residues % TABLE
        words = np.zeros(len(classes) - SPACING[-1], np.uint16)
        is_whole = np.ones(len(words), bool)
        for offset in SPACING:
            letters = classes[offset : offset + len(words)]
            words = words * TABLE + letters
            is_whole &= letters != _OTHER
        places = np.flatnonzero(is_whole).astype(np.uint32)
        self._places = places[words[places].argsort(kind="stable")]
        counts = np.bincount(words[places], minlength=1)
        self._word_starts = np.append(0, counts.cumsum())
        self._windows = np.zeros((counts.max() + BLOCK) * WINDOW, np.uint8)

    def best_bands(self, shelf: Shelf) -> NDArray[np.uint8]:
        """Score the best band of each model and protein; 0 where no seed led to one."""
        best = np.zeros((len(shelf.starts) - 1, len(self._starts) - 1), np.uint8)
        load("seeds").best_bands(
            shelf.classes.T.ravel(),
            shelf.classes.ravel(),
            shelf.bars,
            shelf.columns.ravel(),
            shelf.starts,
            self._residues,
            self._starts,
            self._places,
            self._word_starts,
            self._windows,
            np.zeros(_REMEMBERED_DIAGONALS, np.int64),
            best.ravel(),
        )
        return best


def best_scores(file: BinaryIO, proteins: Sequence[str]) -> Iterator[NDArray[np.uint8]]:
    """Yield the proteins' `best_bands` for one model after another. Do not ask past the last."""
    words = Words(proteins)
    while True:
        yield from words.best_bands(Shelf(*(np.load(file) for _ in Shelf._fields)))


def spare_bits(scores: NDArray[np.uint8], bits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give the bits by which bands beat the least that any cutoff asks; below 0 fails."""
    return np.select([scores == 0, scores == SURE], [-np.inf, np.inf], bits - _FEWEST_BITS)


def tolerated_bias(spare: NDArray[np.float64], least: float) -> NDArray[np.float64]:
    """Give the bias at which each protein could still have a domain that scores `least`.

    `spare` is from `spare_bits`, and the result for `Screen.groups`; below 0 fails. A protein whose
    composition is like the model's needs a better band, because HMMER will lower its score.
    """
    needed = np.clip(least - _MARGIN_BITS, _FEWEST_BITS, _ENOUGH_BITS)
    excess = spare + _FEWEST_BITS - needed
    return np.where(excess >= _MOST_FOR_BIAS, np.inf, excess / _SHARE_OF_BIAS)
