"""A table's rows in alphabetical order, in bounded memory.

Rows are spilled in buckets by their first bits, and each bucket is sorted alone. One that is
too large for that is spilled again by the bits that follow.
"""

import uuid
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from omicwb.clusters.ahead import map_ahead
from omicwb.clusters.progress import advance
from omicwb.clusters.runner import Graph, Runner
from omicwb.kernels.layout import MOST_BINS, PADDING
from omicwb.kmers import plan
from omicwb.kmers.rows import Rows, read_groups
from omicwb.kmers.spec import Spec
from omicwb.kmers.spill import Level, Shuffle, SpillWriter, Stretch, cut_batches, read_batches
from omicwb.lake import files
from omicwb.lake.scratch import scratch_folder
from omicwb.lake.table import PartFile

LEVEL = Level.top(plan.LEAST_INDEX_BITS)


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
        spec = self.spec
        [(_, records, bounds)] = read_batches(spec, urls, stretch, 1 << 62)
        largest = int(np.diff(bounds.sum(axis=1)).max())
        gathered, out = spec.new_records(largest), spec.new_records(largest)
        keys, groups = np.empty(largest, np.uint32), np.empty(MOST_BINS + 1, np.int64)
        stored = np.empty(len(records) * spec.stored_bytes + PADDING, np.uint8)
        counts = np.empty(len(records), np.int64)
        spec.kernels("ordering").sort_buckets(
            records,
            bounds.reshape(-1),
            len(urls),
            spec.k,
            shared_bits,
            gathered,
            keys,
            out,
            groups,
            stored,
            counts,
        )
        return Rows(spec, stored[:-PADDING].view(spec.dtype), counts)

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
    batch_rows = plan.sorting_rows(spec, total, runner.task_memory)
    with scratch_folder(scratch) as folder:
        sorter, graph = _Sorter(spec, folder, batch_rows, runner.threads), Graph()
        tasks = min(4 * runner.threads, len(parts))
        results = [graph.add(sorter.spill_parts, parts[i::tasks]) for i in range(tasks)]
        [shuffle] = runner.run(
            graph, [graph.reduce(Shuffle.merge, results)], "Sorting", total, " k-mers"
        )
        yield from sorter.in_order(shuffle, 0)
