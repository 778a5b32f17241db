"""Find the pairs of protein and model that can pass HMMER's first filter.

HMMER's MSV filter turns away some 97% of pairs by their best ungapped score, one pair at a time.
`kernels/diagonals.py` finds that score for many models at once. Every rounding here favours the
pair, and HMMER judges those that are left from the beginning, so its hits never change.
"""

import math
import platform
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyhmmer import easel, plan7

from omicwb.kernels.loader import load

LANES = 32 if platform.machine() == "x86_64" else 16
TILE, LETTERS = 12, 26

_SCALE = 3 / math.log(2)  # the filter counts thirds of a bit
_PASSING = 0.02  # the P-value that passes: HMMER's F1
_DOUBT = 0.01  # far above the error of HMMER's single precision
_AMINO = easel.Alphabet.amino()
_BACKGROUND = np.array(plan7.Background(_AMINO).residue_frequencies, np.float64)
_MEANS = {"B": "DN", "J": "IL", "O": "K", "U": "C", "X": _AMINO.symbols[:20], "Z": "EQ"}
# An ambiguous letter scores the mean of its residues, weighted by their background frequency.
_WEIGHTS = _BACKGROUND * [
    [residue in _MEANS.get(letter, letter) for residue in _AMINO.symbols[:20]]
    for letter in map(chr, range(65, 65 + LETTERS))
]
_WEIGHTS = (_WEIGHTS / _WEIGHTS.sum(axis=1, keepdims=True)).T.astype(np.float32)


def _cost(probability: Any) -> Any:
    return np.floor(-_SCALE * np.log(probability) + 0.5 - _DOUBT)


def scores_of(hmm: Any) -> NDArray[np.int8]:
    """The filter's score for each column of a model and each letter."""
    odds = np.maximum(np.asarray(hmm.match_emissions)[1:], 1e-30) / _BACKGROUND.astype(np.float32)
    scores = np.einsum("ij,jk", _SCALE * np.log(odds), _WEIGHTS)
    rounded: NDArray[np.int8] = np.floor(scores + 0.5 + _DOUBT).clip(-128, 127).astype(np.int8)
    return rounded


def bars_of(hmm: Any) -> tuple[float, float]:
    """A model's cost of entry and exit, and the score above the null model that it must reach."""
    mu, slope = list(hmm.evalue_parameters.as_vector())[:2]  # `m_mu` raises in pyhmmer 0.12.3
    bits = mu - math.log(-math.log1p(-_PASSING)) / slope
    return float(_cost(2 / (hmm.M * (hmm.M + 1.0))) + _cost(0.5)), 3 * bits


def tiles_of(models: Sequence[NDArray[np.int8]]) -> NDArray[np.int8]:
    """Up to `LANES` models, as `[tile, letter, column, lane]`."""
    count = -(-max(map(len, models)) // TILE)
    table = np.full((count * TILE, LETTERS, LANES), -128, np.int8)
    for lane, scores in enumerate(models):
        table[: len(scores), :, lane] = scores
    return table.reshape(count, TILE, LETTERS, LANES).transpose(0, 2, 1, 3).copy()


class Screen:
    """A batch of proteins, in capital letters."""

    def __init__(self, proteins: Sequence[str]) -> None:
        lengths = np.array([len(protein) for protein in proteins])
        self._starts = np.append(0, lengths.cumsum())
        self._residues = np.frombuffer("".join(proteins).encode(), np.uint8) - ord("A")
        self._edge = np.empty(lengths.max() * LANES, np.uint8)
        self._best = np.empty((len(proteins), LANES), np.uint8)
        self._flank = _cost(3 / (lengths + 3))
        null = lengths * np.log(lengths / (lengths + 1)) - np.log(lengths + 1)
        self._level = self._flank + _SCALE * (null + 3) - 10 * _DOUBT
        self._kernel = load("diagonals", words=LANES // 8).best_scores

    def passing(self, tiles: NDArray[np.int8], bars: NDArray[np.float64]) -> NDArray[np.bool_]:
        """For each model of a group and each protein, whether HMMER must look at the pair."""
        self._kernel(tiles, self._residues, self._starts, self._edge, self._best.ravel())
        # A diagonal that repays its entry can be chained to others, which only HMMER scores.
        needed = bars[:, :1] + self._flank + np.minimum(bars[:, 1:] + self._level, 1)
        return np.asarray(self._best.T[: len(bars)] >= needed)
