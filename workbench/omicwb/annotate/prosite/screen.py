"""Tell which proteins might reach a profile's cutoff, for many profiles at once.

The exact aligner weighs 16 transitions at each position. Here each state's score includes its
transition to the next match, so that one maximum serves for all, and a gap opens at the best price
that any state pays for it. That can only raise a score, so no match is lost.
"""

import platform
import string
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from omicwb.annotate.prosite import profiles
from omicwb.annotate.prosite.profiles import LETTERS, NEVER, SOURCES, TARGETS, Scores
from omicwb.kernels.loader import Library, load

LANES = 16 if platform.machine() == "x86_64" else 8
_VECTORS = LETTERS + 8
_HIGHEST = 32767
_FLOOR = -8000  # stands in for `*` in a score from which differences are taken
_IS_STANDARD = np.array([letter not in "BJOUXZ" for letter in string.ascii_uppercase])


def kernels() -> Library:
    """Load the kernels for profiles, with as many lanes as one register has."""
    return load("profiles", words=LANES // 4)


def _insertions(scores: Scores) -> tuple[NDArray[np.int64], int]:
    """Give each position's best score for an inserted amino acid, and what other letters may add.

    Most profiles insert an X for nothing. A bound that let every residue do so would be useless.
    """
    inserts = scores[:, profiles.INSERT :][:, :LETTERS].astype(np.int64)
    standard = np.maximum(inserts[:, _IS_STANDARD].max(axis=1), _FLOOR)
    return standard, max(int((inserts.max(axis=1) - standard).max()), 0)


def _terms(scores: Scores) -> NDArray[np.float64]:
    """Give each position's scores for the bound, in the order of kernels/profiles.py."""
    exact = np.where(scores == NEVER, -np.inf, scores)
    ways = exact[:, profiles.TRANSITIONS :].reshape(-1, len(TARGETS), len(SOURCES))
    ways[-1, TARGETS.index("M")] = ways[-1, TARGETS.index("E")]  # no match follows the last
    to_match = np.maximum(ways[:, TARGETS.index("M")], _FLOOR)

    def onward(source: str) -> NDArray[np.float64]:
        return to_match[:, SOURCES.index(source)]

    def price(sources: str, target: str) -> NDArray[np.float64]:
        """Give the most that leaving these states for `target` gains over going on to a match."""
        gains = [
            ways[:, TARGETS.index(target), SOURCES.index(one)] - onward(one) for one in sources
        ]
        return np.asarray(np.max(gains, axis=0))

    insert = _insertions(scores)[0] + onward("I")
    delete = np.append((exact[:, profiles.DELETE] + onward("D"))[1:], -np.inf)
    return np.column_stack(
        [
            exact[:, profiles.MATCH :][:, :LETTERS] + onward("M")[:, None],
            exact[:, profiles.BEGIN_0] + onward("B"),
            exact[:, profiles.BEGIN_1] + onward("B"),
            price("BMD", "I") + insert,
            price("I", "I") + insert,
            price("BMI", "D") + delete,
            price("D", "D") + delete,
            price("IMD", "E") + exact[:, profiles.END_1],
            price("IMD", "E") + exact[:, profiles.END_0],
        ]
    )


def table_of(group: Sequence[Scores]) -> NDArray[np.int16]:
    """Lay up to `LANES` profiles out as `[position, vector, lane]`."""
    table = np.full((max(map(len, group)), _VECTORS, LANES), NEVER, np.int16)
    for lane, scores in enumerate(group):
        terms = _terms(scores)
        fits = terms.max() <= _HIGHEST  # if not, every score saturates, and every protein passes
        table[: len(terms), :, lane] = np.maximum(terms, NEVER) if fits else _HIGHEST
    return table


class Screen:
    """A batch of proteins in capital letters, encoded for the kernel."""

    def __init__(self, proteins: Sequence[str]) -> None:
        lengths = np.array([len(protein) for protein in proteins])
        self._starts = np.append(0, lengths.cumsum())
        self._residues = np.frombuffer("".join(proteins).encode(), np.uint8) - ord("A")
        others = np.append(0, np.cumsum(~_IS_STANDARD[self._residues]))
        self._other_letters = np.diff(others[self._starts])
        self._cells = np.empty(2 * (lengths.max() + 1) * LANES, np.int16).view(np.uint8)

    def passing(self, group: Sequence[Scores], cutoffs: Sequence[int]) -> list[list[int]]:
        """List, for each profile of a group, the proteins that might reach its cutoff."""
        out = np.empty((len(self._starts) - 1, 2, LANES), np.int16)
        kernels().upper_bounds(
            table_of(group).ravel().view(np.uint8),
            self._residues,
            self._starts,
            self._cells,
            out.ravel().view(np.uint8),
        )
        passing = []
        for lane, (scores, cutoff) in enumerate(zip(group, cutoffs, strict=True)):
            is_saturated = out[:, :, lane].max(axis=1) == _HIGHEST
            bounds = out[:, 0, lane] + self._other_letters * _insertions(scores)[1]
            passing.append(np.flatnonzero(is_saturated | (bounds >= cutoff)).tolist())
        return passing
