"""Predict coiled coils by the method of Lupas, as InterProScan's `ncoils` does."""
# ruff: noqa: RUF012

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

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
        return np.greater(globular - coil, 2 * np.log(odds))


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


def _over_windows(function: np.ufunc, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Combine the values of each window: first within heptads, and then the three heptads."""
    for count, stride in (HEPTAD, 1), (WINDOW // HEPTAD, HEPTAD):
        size = len(values) - (count - 1) * stride
        values = functools.reduce(function, (values[at * stride :][:size] for at in range(count)))
    return values


def residue_scores(model: Model, letters: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Give each residue the score of its best window. Blanks part the proteins.

    A window's score is the geometric mean of its standard residues' propensities.
    """
    is_standard = np.isin(letters, [*RESIDUES.encode()])
    heptads = sum(model.logs[at][letters[at:][: 1 - HEPTAD + len(letters)]] for at in range(HEPTAD))
    windows = len(letters) - WINDOW + 1
    totals = sum(np.asarray(heptads)[at:][:windows] for at in range(0, WINDOW, HEPTAD))
    # A blank makes a window's count negative.
    counts = _over_windows(np.add, np.where(letters == ord(" "), -float(WINDOW), is_standard))
    scores = np.where(counts > 0, np.exp(totals / np.maximum(counts, 1)), 0)
    return _over_windows(np.maximum, np.pad(scores, WINDOW - 1)) * is_standard


class Coils(MemberDatabase):
    """Coils, with the matrix of the user's ncoils."""

    NAME = "Coils"
    FILES = {"matrix": ("new_coil.mat", "new.mat")}
    BATCH_RESIDUES = 500_000
    LAYOUT = "coils"

    @override
    def annotate(self, proteins: Sequence[str]) -> list[list[Match]]:
        model = model_of(self.files["matrix"])
        text = " ".join(["", *proteins, ""]).ljust(WINDOW)
        letters = np.frombuffer(text.encode(), np.uint8)
        blanks = np.flatnonzero(letters == ord(" "))
        scores = residue_scores(model, letters)
        edges = np.flatnonzero(np.diff(model.is_coiled(scores) & (scores > 0))).reshape(-1, 2)
        found: list[list[Match]] = [[] for _ in proteins]
        for before, last in edges.tolist():
            number = int(blanks.searchsorted(last)) - 1
            offset = int(blanks[number])
            place = before + 1 - offset, last - offset
            found[number].append(Match(self.name, "Coil", "Coil", "Coil", "Coil", *place))
        advance(sum(map(len, proteins)))
        return found
