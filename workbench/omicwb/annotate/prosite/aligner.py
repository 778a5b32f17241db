"""Find the best alignments of a protein to a generalised profile, as pfsearch does."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from omicwb.annotate.prosite.profiles import (
    NEVER,
    SOURCES,
    TARGETS,
    TRANSITIONS,
    Profile,
    Scores,
)
from omicwb.annotate.prosite.screen import kernels

_SOURCE_BITS = 2  # at the low end of a score, as in kernels/profiles.py
_NEVER = -(1 << 40)
_INSERT, _MATCH, _DELETE, _BEGIN = map(SOURCES.index, "IMDB")
_STRIPE = 128  # rows of the matrix between two saved states


class Alignment(NamedTuple):
    """A profile's match in a protein."""

    start: int
    end: int
    raw_score: int
    text: str
    """A capital or `-` for each position of the profile, and inserted residues in lower case."""


class _Matrix:
    """The alignment matrix of one protein and one profile.

    Barring residues changes only the rows near them. So the state before each stripe of rows is
    saved, and a protein with many repeats is not aligned anew for each.
    """

    def __init__(self, profile: Profile, scores: Scores, protein: str) -> None:
        self._protein, self._profile = protein, profile
        self._scores = np.where(scores == NEVER, _NEVER, scores.astype(np.int64) << _SOURCE_BITS)
        self._scores[:, TRANSITIONS:] += np.tile(np.arange(len(SOURCES)), len(TARGETS))
        self._residues = np.frombuffer(f"A{protein}".encode(), np.uint8) - ord("A")
        rows, positions = len(self._residues), len(scores)
        self._barred = np.zeros(rows, np.uint8)
        self._moves = np.empty((rows, positions), np.uint8)
        self._ends = np.empty((rows, 2), np.int64)
        self._states = np.full((rows // _STRIPE + 2, 2 * positions), _NEVER)
        self._fill(0, rows)

    def _fill(self, first: int, last: int) -> None:
        """Fill the rows from `first` to `last`, and onwards until they are as they were."""
        fill_rows, rows = kernels().fill_rows, len(self._residues)
        given = self._scores.ravel(), self._residues, self._barred
        protected = np.array(self._profile.protected)
        for start in range(first - first % _STRIPE, rows, _STRIPE):
            stripe, stop = start // _STRIPE, min(start + _STRIPE, rows)
            state = self._states[stripe].copy()
            fill_rows(
                *given, protected, start, stop, state, self._moves.ravel(), self._ends.ravel()
            )
            if stop > last and np.array_equal(state, self._states[stripe + 1]):
                break
            self._states[stripe + 1] = state

    def bar(self, first: int, last: int) -> None:
        """Keep these residues from the profile's protected positions."""
        self._barred[first : last + 1] = True
        self._fill(first, last)

    def best(self, cutoff: int) -> tuple[Alignment, list[int]] | None:
        """Trace the best alignment, if it reaches `cutoff`, and list its protected residues."""
        end = 1 + int((self._ends[1:, 0] >> _SOURCE_BITS).argmax())
        score, position = self._ends[end].tolist()
        raw_score, state = divmod(score, 1 << _SOURCE_BITS)
        if raw_score < cutoff:
            return None
        low, high = self._profile.protected
        letters, protected = ["-" * (self._profile.length - position)], []
        row = end
        while state != _BEGIN:
            if state == _DELETE:
                letters.append("-")
            else:
                residue = self._protein[row - 1]
                letters.append(residue if state == _MATCH else residue.lower())
                if low <= position <= high - (state == _INSERT):
                    protected.append(row)
                row -= 1
            position -= state != _INSERT
            state = (self._moves.item(row, position) >> _SOURCE_BITS * state) % len(SOURCES)
        text = "-" * position + "".join(reversed(letters))
        return Alignment(row + 1, end, raw_score, text), protected


def align(profile: Profile, scores: Scores, protein: str, cutoff: int) -> Iterator[Alignment]:
    """Find the alignments that reach a raw score, best first. No two share a protected residue."""
    matrix = _Matrix(profile, scores, protein)
    while found := matrix.best(cutoff):
        alignment, protected = found
        if alignment.start <= alignment.end:
            yield alignment
        if profile.is_unique or not protected:  # with nothing to bar, it would stay the best
            return
        matrix.bar(min(protected), max(protected))
