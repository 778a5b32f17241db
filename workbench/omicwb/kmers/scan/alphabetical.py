"""Sort a table's rows alphabetically, in bounded memory.

Rows are put in buckets by their first bits, and each bucket is sorted alone. The buckets are held
as `entries` if they fit, and otherwise spilled. One that is too large to sort is spilled again by
the bits that follow. This takes under a third of the processor time of DuckDB's sort.
"""

import uuid
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.progress import advance
from omicwb.kernels.layout import MOST_BINS, PADDING
from omicwb.kmers.model.rows import Rows, pooled, read_parts
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.scan import entries
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.spill import (
    Ints,
    Level,
    Records,
    Shuffle,
    SpillWriter,
    Stretch,
    cut_batches,
    read_batches,
)
from omicwb.lake.fs import files
from omicwb.lake.scratch.temporary import scratch_folder
from omicwb.lake.store.table import PartFile

LEVEL = Level.top(plan.LEAST_INDEX_BITS)
TASKS_PER_THREAD = 4
NO_LIMIT = 1 << 62


def _sorted(spec: Spec, records: Records, bounds: Ints, shared_bits: int) -> Rows:
    """Sort buckets of records. `bounds[b, r]` is where bucket b of run r starts in `records`."""
    sizes = np.diff(bounds.sum(axis=1))
    largest = int(sizes.max())
    gathered, out = spec.new_records(largest), spec.new_records(largest)
    keys = np.empty(largest, np.uint32)
    groups = np.empty(MOST_BINS + 1, np.int64)
    counts = pooled(int(sizes.sum()), np.int64)
    stored = pooled(len(counts) * spec.stored_bytes + PADDING, np.uint8)
    spec.kernels("ordering").sort_buckets(
        records, bounds.reshape(-1), bounds.shape[1], spec.k, shared_bits, gathered, keys, out,
        groups, stored, counts,
    )  # fmt: skip
    return Rows(spec, stored[:-PADDING].view(spec.dtype), counts)


def _rows_in(parts: list[PartFile]) -> int:
    return sum(file.part.rows for file in parts)


def _shares(parts: list[PartFile], runner: Runner) -> list[list[PartFile]]:
    tasks = min(TASKS_PER_THREAD * runner.threads, len(parts))
    return [parts[i::tasks] for i in range(tasks)]


@dataclass(frozen=True)
class _Sorter:
    """A sort that spills its buckets to `scratch`."""

    spec: Spec
    scratch: str
    batch_rows: int
    threads: int

    def spill(self, many: Iterable[Rows], shared_bits: int) -> Shuffle:
        prefix = f"{self.scratch}/{uuid.uuid4().hex}"
        writer = SpillWriter(self.spec, LEVEL, prefix, self.batch_rows, supermers=False)
        append = self.spec.kernels("ordering").records_from_rows
        for rows in many:
            writer.fill(append, rows.stored, rows.counts, self.spec.k, shared_bits)
            advance(len(rows))
        return writer.close()

    def spill_parts(self, parts: list[PartFile], min_count: int) -> Shuffle:
        many = read_parts(self.spec, parts)
        if min_count > 1:
            many = (rows[rows.counts >= min_count] for rows in many)
        return self.spill(many, 0)

    def _sort(self, urls: list[str], shared_bits: int, stretch: Stretch) -> Rows:
        [(_, records, bounds)] = read_batches(self.spec, urls, stretch, NO_LIMIT)
        return _sorted(self.spec, records, bounds, shared_bits)

    def in_order(self, shuffle: Shuffle, shared_bits: int) -> Iterator[Rows]:
        shared_bits += LEVEL.index_bits
        batches = cut_batches(np.cumsum([0, *shuffle.sizes]), self.batch_rows)
        for fits, group in groupby(batches, lambda batch: batch[2] <= self.batch_rows):
            stretches = (Stretch(LEVEL, first, stop) for first, stop, _ in group)
            if fits:
                sort = partial(self._sort, shuffle.files, shared_bits)
                yield from map_ahead(sort, stretches, self.threads, self.threads)
                continue
            for stretch in stretches:
                pieces = (self._sort([url], shared_bits, stretch) for url in shuffle.files)
                yield from self.in_order(self.spill(pieces, shared_bits), shared_bits)


def sorted_rows(
    spec: Spec,
    parts: list[PartFile],
    runner: Runner,
    scratch: files.PathLike | None,
    min_count: int = 1,
) -> Generator[Rows, None, None]:
    """Yield the rows with at least `min_count` in alphabetical order, in batches."""
    total = _rows_in(parts)
    shares = _shares(parts, runner)
    if min_count == 1 and total and (rows := entries.sorted_in_memory(spec, shares, runner)):
        yield from rows
        return
    batch_rows = plan.sorting_rows(spec, total, runner.task_memory)
    with scratch_folder(scratch) as folder:
        sorter = _Sorter(spec, folder, batch_rows, runner.threads)
        graph = Graph()
        spills = [graph.add(sorter.spill_parts, share, min_count) for share in shares]
        merged = graph.reduce(Shuffle.merge, spills)
        [shuffle] = runner.run(graph, [merged], "Sorting", total, " k-mers")
        yield from sorter.in_order(shuffle, 0)
