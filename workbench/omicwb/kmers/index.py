"""A hash table of rows in memory, in which the counts of equal k-mers combine."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.kernels import rules
from omicwb.kmers.rows import Rows
from omicwb.kmers.spec import Spec

LARGEST_COUNT = (1 << 63) - 1
ROOMY_SLOTS = 1 << 17  # up to this size, which the L2 cache holds, tables are kept nearly empty


class Index:
    """Holds up to `capacity` distinct k-mers. One whose total falls to 0 counts as absent."""

    def __init__(self, spec: Spec, capacity: int) -> None:
        self._spec, self._kernels = spec, spec.kernels("joins")
        slots = max(min(32 * capacity, ROOMY_SLOTS), 3 * capacity, 2)
        self._slots = np.zeros(1 << (slots - 1).bit_length(), np.uint32)
        self._kmers = np.empty((capacity + 1, spec.words), np.uint64)
        self._totals = np.empty(capacity + 1, np.int64)
        self._totals[0] = self._used = 0

    @classmethod
    def of(cls, spec: Spec, *many: Rows, rule: int = rules.SUM) -> "Index":
        index = cls(spec, sum(map(len, many)))
        for rows in many:
            index._used = index._apply(index._kernels.add, rows, rule)
        return index

    @property
    def arguments(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], int]:
        """As kernels take an index."""
        return self._slots, self._kmers, self._totals, self._used

    def _apply(self, kernel: Any, rows: Rows, rule: int, *more: Any) -> int:
        used: int = kernel(rows.stored, rows.counts, self._spec.k, rule, *self.arguments, *more)
        if used == rules.OVERFLOW:
            raise InputError("a k-mer's counts add up to 2^63 or more, which no table can hold")
        return used

    def update(self, rows: Rows, rule: int) -> None:
        """Change the totals of the k-mers that `rows` has too."""
        self._apply(self._kernels.meet, rows, rule, self._totals)

    def intersect(self, rows: Rows, rule: int) -> None:
        """As `update`, and drop all other k-mers."""
        totals = np.zeros(self._used + 1, np.int64)
        self._apply(self._kernels.meet, rows, rule, totals)
        self._totals = totals

    @classmethod
    def counts_of(cls, asked: Rows, rows: Rows) -> NDArray[np.int64]:
        """The count in `rows` of each k-mer of `asked`. Only the smaller is indexed."""
        if 2 * len(asked) > len(rows):
            index = cls.of(rows.spec, rows)
        else:
            index = cls.of(rows.spec, Rows(rows.spec, asked.kmers, np.ones(len(asked), np.int64)))
            index.intersect(rows, rules.RIGHT)
        counts = np.empty(len(asked), np.int64)
        index._kernels.totals_of(asked.stored, rows.spec.k, *index.arguments, counts)
        return counts

    def rows(self, least: int = 1, most: int = LARGEST_COUNT) -> Rows:
        out, totals = Rows.blank(self._spec, self._used), self._totals[: self._used]
        kept = self._kernels.keep_rows(
            self._kmers, totals, self._spec.k, least, most, out.stored, out.counts
        )
        return out[:kept]
