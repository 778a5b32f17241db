"""Walk several tables together, a window of places at a time.

Tables of one placement differ only in where their row groups end. Windows follow the groups of
the largest table, and a group of another that spans several windows is divided among them.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.progress import advance
from omicwb.kmers.model import runs
from omicwb.kmers.model.rows import Group, Rows, list_groups, place_range, read_groups
from omicwb.kmers.model.spec import PLACES, Spec
from omicwb.kmers.shuffle.table_writer import sizes_for
from omicwb.kmers.table import KmerTable
from omicwb.lake.store.table import PartFile

MOST_OPEN_FILES = 3  # a walk over more tables opens a file for each row group
PART_GROUPS = 128

Extent = tuple[int, int, int]
"""A first and a last place, and the rows between."""
Located = tuple[PartFile, int, Group]


def _cut(
    tables: list[list[Extent]], first: int, ends: list[int], limit: float, steps: int = 4
) -> list[int]:
    """The last places of ranges that hold at most about `limit` rows of all the tables.

    Ranges run from `first` to the last of `ends`, and stop at the others unless that is too soon.
    A cut moves to a round place by up to two of its range's `steps`.
    """
    last, known = ends[-1], {end + 1 for extents in tables for _, end, _ in extents}
    edges = np.array(sorted({first, last + 1, *known}), float)
    before = np.zeros(len(edges))
    for extents in filter(None, tables):
        places = np.array([extents[0][0], *(end + 1 for _, end, _ in extents)], float)
        before += np.interp(edges, places, np.cumsum([0, *(rows for _, _, rows in extents)]))
    cuts, start = {last}, first
    done, *levels = np.interp(np.array([first - 1, *ends], float) + 1, edges, before).tolist()
    for end, level in zip(ends, levels, strict=True):
        if end == last or level - done >= limit / 4:
            shares = np.linspace(done, level, math.ceil((level - done) / limit) + 1)[1:-1]
            inner = [int(place) for place in np.interp(shares, before, edges)]
            # At round places, rows that are in order by their high bits need no sorting.
            for low, high in pairwise([start, *inner]):
                cuts.add(high | (1 << ((high - low) // steps).bit_length()) - 1)
            cuts.add(end)
            start, done = end, level
    return sorted(cut for cut in cuts if first <= cut <= last)


def _overlapping(parts: list[PartFile], first: int, last: int) -> list[PartFile]:
    start = bisect_left(parts, first, key=lambda file: place_range(file.part)[1])
    return parts[start : bisect_left(parts, last + 1, key=lambda file: place_range(file.part)[0])]


@dataclass(frozen=True)
class Walk:
    """Places `first` to `last` of some tables: what one task reads.

    Iterating yields each window's last place, and a `Rows` for each table.
    """

    spec: Spec
    parts: list[list[PartFile]]
    first: int
    last: int
    window_rows: int
    held_rows: int
    """The most that is kept of one row group. The rest is read again when it is due."""
    reports: bool = True

    @classmethod
    def over(cls, tables: Sequence[KmerTable], task_memory: int) -> "Walk":
        spec, count = tables[0]._spec, len(tables)
        sizes, room = sizes_for(spec), task_memory // (spec.stored_bytes + 8)
        # Each table costs a few microseconds a window, so many tables need large windows.
        window = max(5 * sizes.group_rows // 2, min(count * sizes.group_rows // 32, room // 24))
        parts = [table._table.parts for table in tables]
        return cls(spec, parts, 0, PLACES - 1, window, room // 3 // count)

    def within(self, first: int, last: int) -> "Walk":
        parts = [_overlapping(parts, first, last) for parts in self.parts]
        return replace(self, parts=parts, first=first, last=last)

    def __iter__(self) -> Iterator[tuple[int, list[Rows]]]:
        tables = [self._groups(parts) for parts in self.parts]
        extents = [[group[:3] for _, _, group in groups] for groups in tables]
        largest = max(extents, key=lambda groups: sum(rows for _, _, rows in groups))
        ends = [*(end for _, end, _ in largest if end < self.last), self.last]
        lasts = _cut(extents, self.first, ends, self.window_rows)
        cursors = [self._windows(groups, lasts) for groups in tables]
        for last in lasts:
            window = [next(cursor) for cursor in cursors]
            yield last, window
            advance(self.reports * sum(map(len, window)))

    def _groups(self, parts: list[PartFile]) -> list[Located]:
        return [
            (file, number, group)
            for file in parts
            if file.part.rows
            for number, group in enumerate(list_groups(file))
            if group.first <= self.last and self.first <= group.last
        ]

    def _windows(self, groups: list[Located], lasts: list[int]) -> Iterator[Rows]:
        """One table's rows in each window."""
        waiting: list[Rows] = []
        window = 0
        for file, some in groupby(groups, lambda located: located[0]):
            wanted = {number: group for _, number, group in some}
            stream = read_groups(self.spec, file, wanted)
            for number, group in wanted.items():
                low = bisect_left(lasts, group.first)
                high = bisect_left(lasts, min(group.last, self.last))
                pieces: list[Rows] = []
                for due in range(low, high + 1):
                    for _ in range(window, due):
                        yield self._joined(waiting)
                    window = due
                    if not pieces:
                        if due == low and len(self.parts) <= MOST_OPEN_FILES:
                            rows = next(stream)
                        else:
                            [rows] = read_groups(self.spec, file, [number])
                        start = lasts[due - 1] + 1 if due else self.first
                        pieces = self._divide(rows, group, start, lasts[due : high + 1])
                        del rows
                    waiting.append(pieces.pop(0))
        while True:
            yield self._joined(waiting)

    def _joined(self, waiting: list[Rows]) -> Rows:
        rows = runs.concatenated(self.spec, waiting)
        waiting.clear()
        return rows

    def _divide(self, rows: Rows, group: Group, first: int, lasts: list[int]) -> list[Rows]:
        """A group's rows in the windows from `first` on, for as many as there is room."""
        if first <= group.first and group.last <= lasts[0]:
            return [rows]
        before = [first - 1] * (first > group.first)
        after = lasts[-1:] * (lasts[-1] < group.last)
        pieces = runs.split(rows, [*before, *lasts[:-1], *after])[len(before) :][: len(lasts)]
        if len(rows) <= self.held_rows:
            return pieces
        kept = np.searchsorted(np.cumsum([len(piece) for piece in pieces]), self.held_rows)
        return [runs.copied(piece) for piece in pieces[: max(int(kept), 1)]]


def plan_walks(tables: Sequence[KmerTable], runner: Runner) -> list[Walk]:
    """Even shares of all places, in order, for tables that are `aligned`."""
    whole, total = Walk.over(tables, runner.task_memory), sum(map(len, tables))
    # Each cut makes two tasks read one row group of every table.
    group_rows, threads = sizes_for(whole.spec).group_rows, runner.threads
    groups = total / group_rows
    rounds = min(max(int(groups / (8 * len(tables) * threads)), 1), 4)
    rounds = max(rounds, int(groups / (max(PART_GROUPS, 16 * len(tables)) * threads)))
    count = max(min(rounds * threads, int(groups)), 1)
    extents = [
        [(*place_range(file.part), file.part.rows) for file in parts] for parts in whole.parts
    ]
    lasts = _cut(extents, 0, [PLACES - 1], max(total, 1) / (count - 0.01), 256)
    return [whole.within(before + 1, last) for before, last in pairwise([-1, *lasts])]
