"""Write a table from rows in any order: spill them by place, and add up equal k-mers."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.kmers.model import hash_join
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.spill import (
    Level,
    Records,
    Shuffle,
    SpillWriter,
    Stretch,
    cut_batches,
    read_batches,
    read_bucket,
)
from omicwb.kmers.shuffle.table_writer import TableWriter, Written, sizes_for
from omicwb.lake.fs import files
from omicwb.lake.store.parts import Destination

Producer = Callable[[], Iterable[Rows]]

STAGES = PLACING, WRITING = "Placing", "Writing"


@dataclass(frozen=True)
class _Placer:
    spec: Spec
    sizes: plan.Sizes
    scratch: str

    def _spill(self, many: Iterable[Rows], level: Level) -> Shuffle:
        prefix = f"{self.scratch}/{uuid.uuid4().hex}"
        writer = SpillWriter(self.spec, level, prefix, self.sizes.run_records, supermers=False)
        append = self.spec.kernels("placed").records_by_place
        shift = 0 if level.by_second_hash else 32  # to the half of a place that is the key
        for rows in many:
            writer.fill(append, rows.stored, rows.counts, self.spec.k, rows.places(), shift)
            advance(0)
        return writer.close()

    def spill(self, producer: Producer) -> Shuffle:
        many = (replace(rows, spec=self.spec, order=0) for rows in producer())
        return self._spill(many, Level.top(self.sizes.index_bits))

    def _rows(self, records: Records) -> Rows:
        rows = Rows.blank(self.spec, len(records))
        self.spec.kernels("placed").rows_from_records(
            records, self.spec.k, rows.stored, rows.counts
        )
        return rows[:-1]

    def _in_order(self, shuffle: Shuffle, first: int, stop: int) -> Iterator[tuple[Rows, int]]:
        """Yield some buckets as runs of distinct k-mers, each with its last place."""
        spec, level, limit = self.spec, shuffle.level, self.sizes.batch_records
        for low, high, size in cut_batches(np.cumsum([0, *shuffle.sizes[first:stop]]), limit):
            stretch = Stretch(level, first + low, first + high)
            if size > limit:
                yield from self._crowded(shuffle, stretch.first)
            elif size:
                [(_, records, _)] = read_batches(spec, shuffle.files, stretch, limit)
                rows = self._rows(records)
                del records
                yield (
                    hash_join.join([rows], stretch.first_place, stretch.last_place),
                    stretch.last_place,
                )
            advance(size if level.is_top else 0)

    def _crowded(self, shuffle: Shuffle, bucket: int) -> Iterator[tuple[Rows, int]]:
        """Yield a bucket that is too large, by spilling it again over finer places."""
        spec, level = self.spec, shuffle.level
        slices = read_bucket(spec, shuffle.files, level, bucket, self.sizes.group_rows)
        places = level.place(bucket), level.place(bucket + 1) - 1
        many = (hash_join.join([self._rows(records)], *places) for records in slices)
        if level.can_split:
            inner = self._spill(many, level.inside(bucket))
            yield from self._in_order(inner, 0, len(inner.sizes))
            for url in inner.files:
                files.remove(url)
            return
        total = Rows.join(spec)
        for rows in many:
            total = hash_join.join([total, rows], *places)
        yield total, level.place(bucket)

    def write(
        self, shuffle: Shuffle, stretch: Stretch, destination: Destination, number: int
    ) -> Written:
        with TableWriter(self.spec, destination, number, stretch.first_place) as out:
            for rows, last in self._in_order(shuffle, stretch.first, stretch.stop):
                out.add(rows, last)
            return out.finish(stretch.last_place)


def place_rows(
    spec: Spec,
    producers: Sequence[Producer],
    runner: Runner,
    scratch: str,
    destination: Destination,
    likely_rows: int = 1 << 24,
    *,
    total: int | None = None,
    unit: str = " k-mers",
) -> Written:
    """Write the rows of all the producers as the parts of one table.

    Each producer is one task, and reports its share of `total` through `advance`.
    """
    # Rows are held as records, as rows, and as rows in order, where a count holds only the first.
    memory = plan.FIXED_MEMORY + (runner.task_memory - plan.FIXED_MEMORY) // 3
    placer = _Placer(spec, sizes_for(spec, memory, likely_rows), scratch)
    graph = Graph()
    spills = [graph.add(placer.spill, producer) for producer in producers or [list]]
    [shuffle] = runner.run(graph, [graph.reduce(Shuffle.merge, spills)], PLACING, total, unit)

    graph = Graph()
    rows = int(shuffle.sizes.sum())
    everything = [(Stretch(shuffle.level, 0, len(shuffle.sizes)), shuffle)]
    tasks = plan.even_tasks(everything, plan.task_records(rows, runner.threads, placer.sizes))
    shared = graph.share(shuffle)
    parts = [
        graph.add(placer.write, shared, task, destination, i) for i, [task] in enumerate(tasks)
    ]
    merged = graph.reduce(Written.merge, parts)
    written: Written = runner.run(graph, [merged], WRITING, rows, " k-mers")[0]
    return written
