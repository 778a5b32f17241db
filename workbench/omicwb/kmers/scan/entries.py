"""Sort a table alphabetically in memory, as entries that are no larger than its k-mers.

`kernels.ordering` describes an entry. The few counts that do not fit one are kept beside them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.progress import advance
from omicwb.kernels.layout import MOST_BINS
from omicwb.kernels.rules import BUCKET_BITS
from omicwb.kmers.model.rows import Rows, pooled, read_parts
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle.spill import Ints, Records, cut_batches
from omicwb.lake.store.table import PartFile

BUCKETS = 1 << BUCKET_BITS
RUN_BYTES = 2 << 20  # of the entries that are dealt or sorted at a time
SORTING_COPIES = 8  # of a bucket's entries, that a thread holds to sort it and pass it on
USUAL_SKEW = 4  # of the largest bucket, over the mean
ROWS_PER_HIGH_COUNT = 256  # with fewer, a table is sorted as whole records
FEW_HIGH_COUNTS = 1 << 12
THREAD_MEMORY = 64 << 20  # for row groups, sorted batches and text, and what Arrow's pool keeps
OVERHEAD = 1.07  # for the runs' bounds and the high counts


class _Dealt(NamedTuple):
    bounds: list[Ints]
    """For each run, where its buckets start and end among all the entries."""
    high: list[Rows]
    """The rows whose counts did not fit."""


def _most_count(spec: Spec) -> int:
    """Give the highest count of an entry. It stands for any that is as high or higher."""
    free_bits = 64 * spec.words - spec.bits * spec.k + BUCKET_BITS
    return (1 << min(free_bits, 63)) - 1


def _bucket_bounds(spec: Spec, many: list[Rows]) -> Ints:
    bounds = np.zeros(BUCKETS + 1, np.int64)
    for rows in many:
        spec.kernels("ordering").size_buckets(rows.stored, len(rows), spec.k, bounds[1:])
    return np.cumsum(bounds)


def _runs(many: Iterable[Rows], size: int) -> Iterator[list[Rows]]:
    """Gather row groups into lists of at least `size` rows, and then the rest."""
    run: list[Rows] = []
    for rows in many:
        run.append(rows)
        if sum(map(len, run)) >= size:
            yield run
            run = []
    if run:
        yield run


def _deal(spec: Spec, parts: list[PartFile], entries: Records, start: int) -> _Dealt | None:
    """Fill `entries` from `start` on, run by run. Give None if high counts are common."""
    deal, most = spec.kernels("ordering").deal_entries, _most_count(spec)
    room = FEW_HIGH_COUNTS + sum(file.part.rows for file in parts) // ROWS_PER_HIGH_COUNT
    dealt = _Dealt([], [])
    for run in _runs(read_parts(spec, parts), RUN_BYTES // (8 * spec.words)):
        bounds = start + _bucket_bounds(spec, run)
        ends = bounds.copy()
        for rows in run:
            if deal(rows.stored, rows.counts, spec.k, most, ends, entries) == most:
                dealt.high.append(rows[rows.counts >= most])
                room -= len(dealt.high[-1])
            advance(len(rows))
        if room < 0:
            return None
        dealt.bounds.append(bounds)
        start = int(bounds[-1])
    return dealt


@dataclass(frozen=True)
class _Buckets:
    """All the entries. `bounds[b, r]` is where bucket b of run r starts."""

    spec: Spec
    entries: Records
    bounds: Ints
    high_counts: Ints
    """In the order of their k-mers."""
    high_bounds: Ints

    def sorted(self, batch: tuple[int, int, int]) -> Rows:
        """Sort the buckets of a batch from `cut_batches`."""
        spec, most = self.spec, _most_count(self.spec)
        first, stop, size = batch
        bounds = self.bounds[first : stop + 1]
        largest = int(np.diff(bounds.sum(axis=1)).max())
        gathered, out = pooled(2 * largest * spec.words, np.uint64).reshape(2, largest, spec.words)
        keys, groups = pooled(largest, np.uint32), pooled(MOST_BINS + 1, np.int64)
        rows = Rows.blank(spec, size)
        spec.kernels("ordering").sort_entries(
            self.entries, bounds.ravel(), bounds.shape[1], first, spec.k, most,
            gathered, keys, out, groups, rows.stored, rows.counts,
        )  # fmt: skip
        rows = rows[:size]
        high = self.high_counts[self.high_bounds[first] : self.high_bounds[stop]]
        if len(high):
            rows.counts[rows.counts == most] = high
        return rows


def sorted_in_memory(
    spec: Spec, shares: list[list[PartFile]], runner: Runner
) -> Iterator[Rows] | None:
    """Sort the rows of some tasks' shares of parts, or give None if they do not fit."""
    sizes = [sum(file.part.rows for file in share) for share in shares]
    *starts, total = accumulate(sizes, initial=0)
    entry_bytes = 8 * spec.words
    spare = (
        runner.task_memory - THREAD_MEMORY - int(OVERHEAD * total * entry_bytes) // runner.threads
    )
    most_rows = spare // (SORTING_COPIES * entry_bytes)
    if most_rows <= USUAL_SKEW * total // BUCKETS:
        return None
    entries = np.empty((total, spec.words), np.uint64)
    graph = Graph()
    results = [
        graph.add(_deal, spec, share, entries, start)
        for share, start in zip(shares, starts, strict=True)
    ]
    dealt = runner.run(graph, results, "Sorting", total, " k-mers")
    if None in dealt:
        return None
    bounds = np.column_stack([run for share in dealt for run in share.bounds])
    edges = bounds.sum(axis=1)
    if np.diff(edges).max() > most_rows:
        return None
    high = Rows.join(spec, *(rows for share in dealt for rows in share.high))
    high_counts = high.counts[np.argsort(high.kmers)]
    buckets = _Buckets(spec, entries, bounds, high_counts, _bucket_bounds(spec, [high]))
    batches = cut_batches(edges, min(RUN_BYTES // entry_bytes, most_rows))
    return map_ahead(buckets.sorted, batches, runner.threads, runner.threads)
