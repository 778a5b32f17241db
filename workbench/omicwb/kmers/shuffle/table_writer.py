"""Write a table from rows that come in place order."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from omicwb.kernels.layout import HISTOGRAM_ROWS
from omicwb.kmers.model import runs
from omicwb.kmers.model.rows import GroupWriter, Rows
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import plan
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination


def sizes_for(spec: Spec, task_memory: int = 1 << 28, rows: int = 0) -> plan.Sizes:
    """The sizes of a count that spills about `rows` records."""
    return plan.choose_sizes(spec, rows * (spec.k - spec.m + 2), 1, task_memory)


@dataclass(frozen=True)
class Written:
    """Parts in place order, and how many of their k-mers have each count."""

    parts: list[Part]
    histogram: Counter[int]

    @classmethod
    def merge(cls, *many: "Written") -> "Written":
        histogram: Counter[int] = Counter()
        for written in many:
            histogram.update(written.histogram)
        return cls([part for written in many for part in written.parts], histogram)


class TableWriter:
    """A context that writes one part, from place `first`, in row groups of an even size."""

    def __init__(self, spec: Spec, destination: Destination, number: int, first: int) -> None:
        self._spec, self._out = spec, GroupWriter(spec, destination, number, first)
        self._group_rows = sizes_for(spec).group_rows
        self._waiting: list[Rows] = []
        self._low_counts = np.zeros(4 * (HISTOGRAM_ROWS + 1), np.int64)
        self._histogram: Counter[int] = Counter()

    def __enter__(self) -> "TableWriter":
        return self

    def __exit__(self, *failure: Any) -> None:
        self._out.__exit__(*failure)

    def add(self, rows: Rows, last: int) -> None:
        """Add all the k-mers up to place `last`, each once. They must not change afterwards."""
        self._spec.kernels("placed").tally_counts(rows.counts, self._low_counts)
        if self._low_counts[-4:].any():
            self._histogram.update(rows.counts[rows.counts >= HISTOGRAM_ROWS].tolist())
            self._low_counts[-4:] = 0
        self._waiting.append(rows)
        if 2 * sum(map(len, self._waiting)) >= self._group_rows:
            self._flush(last)
        else:
            self._waiting[-1] = runs.copied(rows)

    def _flush(self, last: int) -> None:
        many, self._waiting = self._waiting, []
        rows = runs.concatenated(self._spec, many)
        # A window's worth stays whole, since cutting it would cost more than it saves.
        size = self._group_rows if len(rows) > 3 * self._group_rows else len(rows)
        for piece, end in runs.pieces(rows, size, last):
            self._out.write(piece, end)

    def finish(self, last: int) -> Written:
        self._flush(last)
        low = self._low_counts.reshape(-1, 4).sum(axis=1)
        self._histogram.update({int(count): int(low[count]) for count in np.flatnonzero(low)})
        return Written([self._out.finish(last, max(self._histogram, default=0))], self._histogram)
