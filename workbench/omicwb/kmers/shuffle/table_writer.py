"""Write a table from rows that come in place order."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from omicwb.kmers.model import runs
from omicwb.kmers.model.rows import GroupWriter, Rows
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import plan
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination

LARGE_GROUP = 2  # times a count's row group, since each cut costs time


def sizes_for(spec: Spec, task_memory: int = 1 << 28, rows: int = 0) -> plan.Sizes:
    """Choose the sizes of a count that would spill about `rows` records."""
    return plan.choose_sizes(spec, rows * (spec.k - spec.m + 2), 1, task_memory)


@dataclass(frozen=True)
class Written:
    """Parts in place order, and how many of their k-mers have each count."""

    parts: list[Part]
    histogram: Counter[int]

    @classmethod
    def merge(cls, *many: "Written") -> "Written":
        """Join the results of tasks, which are given in place order."""
        histogram: Counter[int] = Counter()
        for written in many:
            histogram.update(written.histogram)
        return cls([part for written in many for part in written.parts], histogram)


class TableWriter:
    """A context that writes one part, from place `first`, in row groups of an even size."""

    def __init__(self, spec: Spec, destination: Destination, number: int, first: int) -> None:
        self._spec = spec
        self._out = GroupWriter(spec, destination, number, first)
        self._group_rows = sizes_for(spec).group_rows
        self._waiting: list[Rows] = []

    def __enter__(self) -> "TableWriter":
        return self

    def __exit__(self, *failure: Any) -> None:
        self._out.__exit__(*failure)

    def add(self, rows: Rows, last: int) -> None:
        """Add all the k-mers up to place `last`, each once. They must not change afterwards."""
        self._waiting.append(rows)
        if 2 * sum(map(len, self._waiting)) >= self._group_rows:
            self._flush(last)
        else:
            self._waiting[-1] = runs.copied(rows)

    def _flush(self, last: int) -> None:
        rows = runs.concatenated(self._spec, self._waiting)
        self._waiting = []
        size = LARGE_GROUP * self._group_rows
        for piece, end in runs.pieces(rows, size, last):
            self._out.write(piece, end)

    def finish(self, last: int) -> Written:
        """Write what is left, and close the part at place `last`."""
        self._flush(last)
        part, histogram = self._out.finish(last)
        return Written([part], histogram)
