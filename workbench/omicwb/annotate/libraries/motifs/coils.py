"""Predict coiled coils by the method of Lupas, as InterProScan's `ncoils` does."""
# ruff: noqa: RUF012

import bisect
import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from omicwb.annotate.analysis import Match
from omicwb.annotate.cache import DataFile
from omicwb.annotate.libraries.base import MemberDatabase, finite
from omicwb.clusters.progress import advance

WINDOW = 21
HEPTAD = 7
RESIDUES = "ACDEFGHIKLMNPQRSTVWY"
_LETTERS = 128  # of ASCII
_AT_ONCE = 24  # proteins, so that their arrays fit the CPU's cache
_WEIGHTS = np.zeros(_LETTERS, np.int16)
"""What each letter adds to a window's count of residues. A blank makes that count negative."""
_WEIGHTS[[*RESIDUES.encode()]] = 1
_WEIGHTS[ord(" ")] = -WINDOW


class Model(NamedTuple):
    """The matrix, and the normal distributions of the scores of coiled and of other residues."""

    logs: NDArray[np.float64]
    """By position in the heptad and letter, the logarithm of a propensity; 0 for other letters."""
    coil_mean: float
    coil_deviation: float
    globular_mean: float
    globular_deviation: float
    ratio: float
    """Globular residues for each coiled one."""

    def is_coiled(self, scores: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Tell which scores have a probability above one half."""
        coil = ((scores - self.coil_mean) / self.coil_deviation) ** 2
        globular = ((scores - self.globular_mean) / self.globular_deviation) ** 2
        odds = self.ratio * self.coil_deviation / self.globular_deviation
        return globular - coil > 2 * math.log(odds)


@functools.lru_cache(4)
def model_of(matrix: DataFile) -> Model:
    """Read a matrix in the format of ncoils."""
    logs, fit, seen = np.zeros((HEPTAD, _LETTERS)), [], set()
    for line, (name, *words) in matrix.rows():
        is_fit = name == "uw" and words[:1] == [str(WINDOW)]
        if not (is_fit or re.fullmatch(f"[{RESIDUES}]", name)):
            continue
        count = 6 if is_fit else HEPTAD
        try:
            numbers = np.array([finite(word) for word in words]).reshape(count)
            if not ((numbers >= (1e-6 if is_fit else 0)) & (numbers < 1e6)).all() or name in seen:
                raise ValueError(name)
        except ValueError:
            raise matrix.damaged(
                f"{name} needs one line of {count} positive numbers", line
            ) from None
        seen.add(name)
        if is_fit:
            fit = numbers[1:].tolist()
        else:
            with np.errstate(divide="ignore"):
                logs[:, ord(name)] = np.log(numbers)
    if seen != {*RESIDUES, "uw"}:
        raise matrix.damaged(f"it needs a line for each amino acid, and one for `uw {WINDOW}`")
    return Model(logs, *fit)


def _combined(function: np.ufunc, values: NDArray[Any], count: int, stride: int) -> NDArray[Any]:
    """Combine each value with those after it: `count` in all, `stride` apart."""
    size = len(values) - (count - 1) * stride
    return functools.reduce(function, (values[at * stride :][:size] for at in range(count)))


def _over_windows(function: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
    """Combine the values of each window: first within heptads, and then its heptads."""
    return _combined(function, _combined(function, values, HEPTAD, 1), WINDOW // HEPTAD, HEPTAD)


def residue_scores(model: Model, text: str) -> NDArray[np.float64]:
    """Give each residue the score of its best window. Blanks part the proteins.

    A window's score is the geometric mean of its standard residues' propensities.
    """
    letters = np.frombuffer(text.encode(), np.uint8).astype(np.intp)
    size = len(letters) - HEPTAD + 1
    heptads = functools.reduce(
        np.add, (logs.take(letters[at:][:size]) for at, logs in enumerate(model.logs))
    )
    totals = _combined(np.add, heptads, WINDOW // HEPTAD, HEPTAD)
    weights = _WEIGHTS.take(letters)
    counts = _over_windows(np.add, weights)
    scores = np.exp(totals / np.maximum(counts, 1), where=counts > 0, out=np.zeros(len(totals)))
    best = _over_windows(np.maximum, np.pad(scores, WINDOW - 1))
    return np.where(weights > 0, best, 0)


def _coils(model: Model, proteins: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Give the number of the protein, the start and the end of each coiled coil."""
    scores = residue_scores(model, " ".join(["", *proteins, ""]).ljust(WINDOW))
    blanks = [0, *itertools.accumulate(len(protein) + 1 for protein in proteins)]
    edges = np.flatnonzero(np.diff(model.is_coiled(scores) & (scores > 0)))
    for before, last in edges.reshape(-1, 2).tolist():
        number = bisect.bisect(blanks, before) - 1
        yield number, before + 1 - blanks[number], last - blanks[number]


class Coils(MemberDatabase):
    """Coils, with the matrix of the user's ncoils."""

    NAME = "Coils"
    FILES = {"matrix": ("new_coil.mat", "new.mat")}
    LAYOUT = "coils"

    @override
    def annotate(self, proteins: Sequence[str]) -> list[list[Match]]:
        model = model_of(self.files["matrix"])
        names = self.name, "Coil", "Coil", "Coil", "Coil"
        found: list[list[Match]] = [[] for _ in proteins]
        for first in range(0, len(proteins), _AT_ONCE):
            some = proteins[first : first + _AT_ONCE]
            for number, start, end in _coils(model, some):
                found[first + number].append(Match(*names, start, end))
            advance(sum(map(len, some)))
        return found
