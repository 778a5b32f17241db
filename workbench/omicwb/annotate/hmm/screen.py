"""Spare HMMER the pairs of protein and model that it would not report.

HMMER's MSV filter turns away some 97% of pairs by their best ungapped score, one pair at a time.
`kernels/diagonals.py` finds that score for many models at once, so the other models need not even
be loaded. Every rounding here favours the pair, and HMMER judges those that are left from the
beginning, so its hits never change.
"""

import bisect
import math
import platform
import string
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyhmmer import easel, plan7

from omicwb.kernels.loader import load

LANES = 32 if platform.machine() == "x86_64" else 16
TILE, LETTERS = 12, 26
Slot = tuple[int, int, int]
"""A model's lane, its first tile, and the tile after its last."""

_LEAST_LANES = 4  # with fewer of them filled, the kernel costs more than HMMER's own filter
SCALE = 3 / math.log(2)  # the filter counts thirds of a bit
_PASSING = 0.02  # the P-value that passes: HMMER's F1
_DOUBT = 0.01  # far above the error of HMMER's single precision
_FORWARD = 1e-5  # and its F3
_ONE = 2.0**24  # in the composition kernel's fixed-point numbers
_BIAS_LEVELS = 0, 2, 6, math.inf  # bits
# A domain is scored by some of the paths that the Forward filter sums, under a length model that
# makes each at most 8e/9 times as likely. So it beats the Forward score by under 1.3 bits.
_DOMAIN_GAIN = 1.5
_AMINO = easel.Alphabet.amino()
BACKGROUND = np.array(plan7.Background(_AMINO).residue_frequencies, np.float64)
_AMBIGUOUS = {"B": "DN", "J": "IL", "O": "K", "U": "C", "X": _AMINO.symbols[:20], "Z": "EQ"}
# An ambiguous letter scores the mean of its residues, weighted by their background frequency.
_WEIGHTS = BACKGROUND * [
    [residue in _AMBIGUOUS.get(letter, letter) for residue in _AMINO.symbols[:20]]
    for letter in string.ascii_uppercase
]
_WEIGHTS = (_WEIGHTS / _WEIGHTS.sum(axis=1, keepdims=True)).T.astype(np.float32)


def _cost(probability: Any) -> Any:
    return np.floor(-SCALE * np.log(probability) + 0.5 - _DOUBT)


def scores_of(hmm: Any) -> NDArray[np.int8]:
    """Work out the filter's score for each column of a model and each letter."""
    odds = np.maximum(np.asarray(hmm.match_emissions)[1:], 1e-30) / BACKGROUND.astype(np.float32)
    scores = np.einsum("ij,jk", SCALE * np.log(odds), _WEIGHTS)
    rounded: NDArray[np.int8] = np.floor(scores + 0.5 + _DOUBT).clip(-128, 127).astype(np.int8)
    return rounded


def bars_of(hmm: Any) -> tuple[float, float]:
    """Work out a model's cost of entry and exit, and the score that passes the filter."""
    mu, slope = list(hmm.evalue_parameters.as_vector())[:2]  # `m_mu` raises in pyhmmer 0.12.3
    bits = mu - math.log(-math.log1p(-_PASSING)) / slope
    return float(_cost(2 / (hmm.M * (hmm.M + 1.0))) + _cost(0.5)), 3 * bits


def packed(lengths: Sequence[int]) -> Iterator[dict[int, Slot]]:
    """Group models, by their numbers. Short ones fill the lanes up to a group's longest."""
    left = sorted((-(-length // TILE), number) for number, length in enumerate(lengths))
    while left:
        depth, _ = left[-1]
        used = [0] * LANES
        group = {}
        while True:
            first = min(used)
            fitting = bisect.bisect(left, (depth - first + 1, -1))
            if not fitting:
                break
            size, number = left.pop(fitting - 1)
            lane = used.index(first)
            used[lane] += size
            group[number] = lane, first, used[lane]
        yield group


def tiles_of(models: Sequence[NDArray[np.int8]], slots: Sequence[Slot]) -> NDArray[np.int8]:
    """Lay a group out as `[tile, letter, column, lane]`, or give nothing if HMMER alone is quicker.

    A diagonal may run on from one model into the next, which only favours the pair.
    """
    depth = max(stop for *_, stop in slots)
    if sum(stop - first for _, first, stop in slots) < _LEAST_LANES * depth:
        return np.zeros(0, np.int8)
    table = np.full((depth * TILE, LETTERS, LANES), -128, np.int8)
    for scores, (lane, first, _) in zip(models, slots, strict=True):
        table[first * TILE :][: len(scores), :, lane] = scores
    return table.reshape(depth, TILE, LETTERS, LANES).transpose(0, 2, 1, 3).copy()


class Screen:
    """A batch of proteins in capital letters, encoded for the kernels."""

    def __init__(self, proteins: Sequence[str]) -> None:
        lengths = np.array([len(protein) for protein in proteins])
        self._starts = np.append(0, lengths.cumsum())
        self._residues = np.frombuffer("".join(proteins).encode(), np.uint8) - ord("A")
        self._edge = np.empty(lengths.max() * LANES, np.uint8)
        self._flank = _cost(3 / (lengths + 3))
        null = lengths * np.log(lengths / (lengths + 1)) - np.log(lengths + 1)
        self._level = self._flank + SCALE * (null + 3) - 10 * _DOUBT
        self._diagonals = load("diagonals", words=LANES // 8).best_scores
        self._composition = load("composition").bias_odds

    def passing(
        self, tiles: NDArray[np.int8], slots: NDArray[np.int64], bars: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Give the bits to spare, for each model of a group and each protein; below 0 fails."""
        if not len(tiles):
            return np.full((len(bars), len(self._flank)), np.inf)
        lane, first, stop = slots.T
        cuts = np.array([*sorted({*first.tolist()}), stop.max()])
        stretch = cuts.searchsorted(stop) - 1
        resets = np.zeros((len(cuts) - 1, LANES), np.int8)
        resets[stretch, lane] = -128
        best = np.empty((len(self._flank), *resets.shape), np.uint8)
        self._diagonals(
            tiles, cuts, resets.ravel(), self._residues, self._starts, self._edge, best.ravel()
        )
        gain = best[:, stretch, lane].T - bars[:, :1] - self._flank
        # A diagonal that repays its entry can be chained to others, which only HMMER scores.
        return np.where(gain >= 1, np.inf, (gain - bars[:, 1:] - self._level) / 3)

    def bits(self, scores: NDArray[np.uint8], entries: NDArray[np.float64]) -> NDArray[np.float64]:
        """Turn `scores[model, protein]` of alignments into HMMER's bits, given costs of entry."""
        bits: NDArray[np.float64] = (scores - entries[:, None] - self._flank - self._level) / 3
        return bits

    def bias(self, hmm: Any, chosen: NDArray[np.int64]) -> NDArray[np.float64]:
        """Work out the bits that HMMER's filters take off the chosen proteins' scores."""
        odds = np.asarray(hmm.composition)[:20] / BACKGROUND @ _WEIGHTS
        fixed = (odds * _ONE).astype(np.int64)
        out = np.empty(len(chosen), np.int64)
        self._composition(self._residues, self._starts, chosen, fixed, hmm.M, out)
        return np.where(out < 1 << 62, np.log2(out / _ONE), np.inf)

    def groups(
        self, hmm: Any, spare: NDArray[np.float64], least: float
    ) -> Iterator[tuple[NDArray[np.int64], float]]:
        """Group the proteins to search, each group with the P-value that its Forward filter needs.

        Finding domains is HMMER's slowest step. It is skipped where none could score `least`.
        """
        chosen = np.flatnonzero(spare >= 0)
        if hmm.composition is None:
            yield chosen, _FORWARD
            return
        bias = self.bias(hmm, chosen)
        levels = np.searchsorted(_BIAS_LEVELS, bias + 10 * _DOUBT)
        levels[spare[chosen] < bias - 10 * _DOUBT] = -1
        tau, slope = list(hmm.evalue_parameters.as_vector())[4:]
        for level, bits in enumerate(_BIAS_LEVELS):
            group = chosen[levels == level]
            if len(group):
                needed = max(least - _DOMAIN_GAIN - bits - tau, 0)
                yield group, min(math.exp(-slope * needed), _FORWARD)


def least_score(hmm: Any, options: dict[str, Any]) -> float:
    """Work out the lowest score of a domain that a search with these options reports."""
    if cutoff := options.get("bit_cutoffs"):
        return float(getattr(hmm.cutoffs, cutoff)[1])
    tau, slope = list(hmm.evalue_parameters.as_vector())[4:]
    chance = options.get("domE", 10) / options["domZ"]
    return float(options.get("domT", tau - math.log(chance) / slope))
