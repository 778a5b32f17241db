"""Walk several tables together, a window of places at a time.

Tables of one placement differ only in where their row groups end. Windows follow the groups of
the largest table, and a group of another that spans several windows is divided among them.
"""

import contextlib
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple, cast

import numpy as np

from omicwb.clusters import local_processes
from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.progress import advance
from omicwb.kmers.model import runs
from omicwb.kmers.model.rows import Footer, Group, Rows, list_groups, place_range, read_groups
from omicwb.kmers.model.spec import PLACES, Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.shuffle.table_writer import sizes_for
from omicwb.lake.fs.files import is_remote
from omicwb.lake.store.table import PartFile

MOST_OPEN_FILES = 3  # a walk over more tables opens a file for each row group
PART_GROUPS = 128
WIDE_GROUPS = 16  # in a wide window, which makes Python's share of the time small
WIDE_COPIES = 12  # of a wide window must fit in memory, for its results and the groups held

MOST_ROUNDS = 4  # of tasks for each thread, unless parts would then be too large
WINDOW_STEPS = 4
TASK_STEPS = 256
LEAST_PROCESS_ROWS = 10**9  # with fewer, starting processes takes longer than they save


class Extent(NamedTuple):
    """A first and a last place, and the rows between."""

    first: int
    last: int
    rows: int


class _Located(NamedTuple):
    file: PartFile
    number: int
    """Among the groups of `footer` if there is one, and otherwise of the file."""
    group: Group
    footer: Footer | None


def _gathered(spec: Spec, many: list[Rows | _Located]) -> Rows:
    """Join the rows of rising places. Groups that are still unread go straight to their place."""
    if all(isinstance(each, Rows) for each in many):
        return runs.concatenated(spec, cast(list[Rows], many))
    sizes = [len(each) if isinstance(each, Rows) else each.group.rows for each in many]
    whole = Rows.blank(spec, sum(sizes))[:-1]
    orders = []
    at = 0
    for footer, some in groupby(many, lambda each: getattr(each, "footer", None)):
        if footer:
            numbers = [each.number for each in cast(Iterator[_Located], some)]
            size = sum(footer.groups[number].rows for number in numbers)
            footer.read_into(numbers[0], numbers[-1] + 1, whole[at : at + size])
            orders += [footer.orders[number] for number in numbers]
            at += size
            continue
        for rows in filter(len, cast(Iterator[Rows], some)):
            whole.kmers[at : at + len(rows)] = rows.kmers
            whole.counts[at : at + len(rows)] = rows.counts
            orders.append(rows.order)
            at += len(rows)
    return replace(whole, order=min(orders))


def _cut(
    tables: list[list[Extent]], first: int, ends: list[int], limit: float, steps: int
) -> list[int]:
    """Find the last places of ranges that hold at most about `limit` rows of all the tables.

    Ranges run from `first` to the last of `ends`, and stop at the latest of the others that fits.
    A cut moves to a round place by up to two of its range's `steps`.
    """
    last = ends[-1]
    known = {extent.last + 1 for extents in tables for extent in extents}
    edges = np.array(sorted({first, last + 1, *known}), float)
    before = np.zeros(len(edges))  # the rows of all the tables that come before each edge
    for extents in filter(None, tables):
        places = np.array([extents[0].first, *(extent.last + 1 for extent in extents)], float)
        before += np.interp(edges, places, np.cumsum([0, *(extent.rows for extent in extents)]))
    cuts = {last}
    start = first
    done, *levels = np.interp(np.array([first - 1, *ends], float) + 1, edges, before).tolist()
    for end, level, following in zip(ends, levels, [*levels[1:], math.inf], strict=True):
        if end == last or (following - done > limit and level - done >= limit / 4):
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
    def over(cls, tables: Sequence[StoredKmers], task_memory: int) -> "Walk":
        """Make the walk over all places, with windows that fit one task's memory."""
        spec, count = tables[0].spec, len(tables)
        sizes = sizes_for(spec)
        room = task_memory // (spec.stored_bytes + 8)  # in rows
        # Each table costs a few microseconds a window, so many tables need large windows.
        window = max(5 * sizes.group_rows // 2, min(count * sizes.group_rows // 32, room // 24))
        parts = [table.parts for table in tables]
        return cls(spec, parts, 0, PLACES - 1, window, room // 3 // count)

    def widened(self, task_memory: int) -> "Walk":
        """Make windows as large as memory allows, for work that goes through them run by run."""
        room = task_memory // (self.spec.stored_bytes + 8)
        wide = min(WIDE_GROUPS * sizes_for(self.spec).group_rows, room // WIDE_COPIES)
        return replace(self, window_rows=max(self.window_rows, wide))

    def within(self, first: int, last: int) -> "Walk":
        """Narrow the walk to places `first` to `last`."""
        parts = [_overlapping(parts, first, last) for parts in self.parts]
        return replace(self, parts=parts, first=first, last=last)

    def __iter__(self) -> Iterator[tuple[int, list[Rows]]]:
        tables = [self._groups(parts) for parts in self.parts]
        extents = [
            [Extent(group.first, group.last, group.rows) for _, _, group, _ in groups]
            for groups in tables
        ]
        largest = max(extents, key=lambda groups: sum(extent.rows for extent in groups))
        ends = [*(extent.last for extent in largest if extent.last < self.last), self.last]
        lasts = _cut(extents, self.first, ends, self.window_rows, WINDOW_STEPS)
        cursors = [self._windows(groups, lasts) for groups in tables]
        for last in lasts:
            window = [next(cursor) for cursor in cursors]
            yield last, window
            advance(sum(map(len, window)) if self.reports else 0)

    def _groups(self, parts: list[PartFile]) -> list[_Located]:
        located = []
        for file in parts:
            if not file.part.rows:
                continue
            if footer := Footer.of(file):
                footer = footer.within(self.first, self.last)
            for number, group in enumerate(footer.groups if footer else list_groups(file)):
                if group.first <= self.last and self.first <= group.last:
                    located.append(_Located(file, number, group, footer))
        return located

    def _windows(self, groups: list[_Located], lasts: list[int]) -> Iterator[Rows]:
        """Yield one table's rows in each window."""
        waiting: list[Rows | _Located] = []
        window = 0
        for file, in_file in groupby(groups, lambda located: located.file):
            wanted = {located.number: located for located in in_file}
            stream = read_groups(self.spec, file, wanted)
            for located in wanted.values():
                _, number, group, footer = located
                low = bisect_left(lasts, group.first)
                high = bisect_left(lasts, min(group.last, self.last))
                is_whole = self.first <= group.first and group.last <= lasts[low]
                pieces: list[Rows | _Located] = [located] if footer and is_whole else []
                for due in range(low, high + 1):
                    for _ in range(window, due):
                        yield self._joined(waiting)
                    window = due
                    if not pieces:
                        if footer:
                            rows = footer.read(self.spec, number)
                        elif due == low and len(self.parts) <= MOST_OPEN_FILES:
                            rows = next(stream)
                        else:
                            [rows] = read_groups(self.spec, file, [number])
                        start = lasts[due - 1] + 1 if due else self.first
                        pieces += self._divide(rows, group, start, lasts[due : high + 1])
                        del rows
                    waiting.append(pieces.pop(0))
        while True:
            yield self._joined(waiting)

    def _joined(self, waiting: list[Rows | _Located]) -> Rows:
        rows = _gathered(self.spec, waiting)
        waiting.clear()
        return rows

    def _divide(self, rows: Rows, group: Group, first: int, lasts: list[int]) -> list[Rows]:
        """Divide a group's rows among the windows from `first` on, for as many as there is room."""
        if first <= group.first and group.last <= lasts[0]:
            return [rows]
        before = [first - 1] if first > group.first else []
        after = lasts[-1:] if lasts[-1] < group.last else []
        pieces = runs.split(rows, [*before, *lasts[:-1], *after])[len(before) :][: len(lasts)]
        if len(rows) <= self.held_rows:
            return pieces
        kept = np.searchsorted(np.cumsum([len(piece) for piece in pieces]), self.held_rows)
        return [runs.copied(piece) for piece in pieces[: max(int(kept), 1)]]


def _task_count(whole: Walk, rows: int, threads: int) -> int:
    """Choose how many tasks share a walk. Each cut makes two read one row group of every table."""
    groups = rows / sizes_for(whole.spec).group_rows
    tables = len(whole.parts)
    rounds = min(max(int(groups / (8 * tables * threads)), 1), MOST_ROUNDS)
    rounds = max(rounds, int(groups / (max(PART_GROUPS, 16 * tables) * threads)))
    return max(min(rounds * threads, int(groups)), 1)


def plan_walks(tables: Sequence[StoredKmers], runner: Runner, count: int = 0) -> list[Walk]:
    """Share out all places evenly and in order, among about `count` walks if that is given.

    The tables must be `aligned`.
    """
    whole = Walk.over(tables, runner.task_memory)
    rows = sum(map(len, tables))
    count = count or _task_count(whole, rows, runner.threads)
    extents = [
        [Extent(*place_range(file.part), file.part.rows) for file in parts] for parts in whole.parts
    ]
    share = max(rows, 1) / (count - 0.01)  # a little more, so that rounding makes no extra walk
    lasts = _cut(extents, 0, [PLACES - 1], share, TASK_STEPS)
    return [whole.within(before + 1, last) for before, last in pairwise([-1, *lasts])]


def runner_for(
    tables: Sequence[StoredKmers], runner: Runner, output: str = "", reserved: int = 0
) -> contextlib.AbstractContextManager[Runner]:
    """Move a long walk on a large machine to processes, if each task keeps `reserved` bytes.

    A sixth of a walk holds the GIL, so one process can use only about six threads. An object
    store is slower than that.
    """
    is_on_disk = not any(map(is_remote, [output, *(table.path for table in tables)]))
    is_long = sum(map(len, tables)) >= LEAST_PROCESS_ROWS
    if is_on_disk and is_long and (layout := local_processes.layout(runner)):
        _, _, task_memory = layout
        if task_memory >= reserved:
            return local_processes.in_place_of(runner)
    return contextlib.nullcontext(runner)
