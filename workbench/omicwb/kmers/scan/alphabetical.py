"""A table's rows in alphabetical order, in bounded memory.

Rows are put in buckets by their first bits, and each bucket is sorted alone. The buckets of a large
table are spilled. One that is too large to sort is spilled again by the bits that follow.
"""

import uuid
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, groupby

import numpy as np

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.progress import advance
from omicwb.kernels.layout import CUT_AT, MOST_BINS, PADDING
from omicwb.kmers.model.rows import Rows, pooled, read_groups
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.spill import (
    Ints,
    Level,
    Records,
    Shuffle,
    SpillWriter,
    Stretch,
    collapse_tables,
    cut_batches,
    read_batches,
)
from omicwb.lake.fs import files
from omicwb.lake.scratch.temporary import scratch_folder
from omicwb.lake.store.table import PartFile

LEVEL = Level.top(plan.LEAST_INDEX_BITS)
RUN_BYTES = 4 << 20  # what is bucketed or sorted at a time, when all rows are in memory


def _sorted(spec: Spec, records: Records, bounds: Ints, shared_bits: int) -> Rows:
    """`bounds[b, r]` is where bucket b of run r starts in `records`."""
    sizes = np.diff(bounds.sum(axis=1))
    largest, total = int(sizes.max()), int(sizes.sum())
    gathered, out = spec.new_records(largest), spec.new_records(largest)
    keys, groups = np.empty(largest, np.uint32), np.empty(MOST_BINS + 1, np.int64)
    stored, counts = pooled(total * spec.stored_bytes + PADDING, np.uint8), pooled(total, np.int64)
    spec.kernels("ordering").sort_buckets(
        records, bounds.reshape(-1), bounds.shape[1], spec.k, shared_bits, gathered, keys, out,
        groups, stored, counts,
    )  # fmt: skip
    return Rows(spec, stored[:-PADDING].view(spec.dtype), counts)


def _bucket(spec: Spec, parts: list[PartFile], records: Records, start: int) -> list[Ints]:
    """Put the rows in `records` from `start` on, in runs. Returns the bounds of each's buckets."""
    size, run = sum(file.part.rows for file in parts), RUN_BYTES // spec.record_bytes
    own, keys, state = records[start : start + size], pooled(size, np.uint32), np.zeros(3, np.int64)
    for rows in (rows for file in parts for rows in read_groups(spec, file)):
        state[CUT_AT] = 0
        spec.kernels("ordering").records_from_rows(
            rows.stored, rows.counts, spec.k, 0, own, keys, state
        )
        advance(len(rows))
    spare, runs = (spec.new_records(min(run, size)), pooled(run, np.uint32)), []
    for at in range(0, size, run):
        bounds = np.empty((1 << LEVEL.index_bits) + 1, np.int64)
        spec.kernels("buckets").sort_into_buckets(
            own[at : at + run], keys[at:], LEVEL.key_bits, *spare, -1, *collapse_tables(spec),
            bounds, np.empty_like(bounds[1:]),
        )  # fmt: skip
        runs.append(bounds + start + at)
    return runs


def _in_memory(
    spec: Spec, parts: list[PartFile], runner: Runner, most: int
) -> Iterator[Rows] | None:
    """None if a bucket has over `most` rows."""
    graph, tasks = Graph(), min(4 * runner.threads, len(parts))
    shares = [parts[i::tasks] for i in range(tasks)]
    *starts, total = accumulate((sum(x.part.rows for x in some) for some in shares), initial=0)
    records = spec.new_records(total)
    results = [
        graph.add(_bucket, spec, x, records, at) for x, at in zip(shares, starts, strict=True)
    ]
    bounds = np.column_stack([*chain(*runner.run(graph, results, "Sorting", total, " k-mers"))])
    edges = bounds.sum(axis=1)
    if np.diff(edges).max() > most:
        return None
    batches = cut_batches(edges, min(RUN_BYTES // spec.record_bytes, most))
    stretches = (bounds[first : stop + 1] for first, stop, _ in batches)
    sort = partial(_sorted, spec, records, shared_bits=LEVEL.index_bits)
    return map_ahead(sort, stretches, runner.threads, runner.threads)


@dataclass(frozen=True)
class _Sorter:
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

    def spill_parts(self, parts: list[PartFile]) -> Shuffle:
        return self.spill((rows for file in parts for rows in read_groups(self.spec, file)), 0)

    def _sort(self, urls: list[str], shared_bits: int, stretch: Stretch) -> Rows:
        [(_, records, bounds)] = read_batches(self.spec, urls, stretch, 1 << 62)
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
    spec: Spec, parts: list[PartFile], runner: Runner, scratch: files.PathLike | None
) -> Generator[Rows, None, None]:
    total = sum(file.part.rows for file in parts)
    most = plan.sorting_rows(spec, 1 << 62, runner.task_memory)  # a sixth of a task's memory
    if 0 < total <= 2 * runner.threads * most and (rows := _in_memory(spec, parts, runner, most)):
        yield from rows
        return
    batch_rows = plan.sorting_rows(spec, total, runner.task_memory)
    with scratch_folder(scratch) as folder:
        sorter, graph = _Sorter(spec, folder, batch_rows, runner.threads), Graph()
        tasks = min(4 * runner.threads, len(parts))
        results = [graph.add(sorter.spill_parts, parts[i::tasks]) for i in range(tasks)]
        [shuffle] = runner.run(
            graph, [graph.reduce(Shuffle.merge, results)], "Sorting", total, " k-mers"
        )
        yield from sorter.in_order(shuffle, 0)
