"""Count the pairs of solid k-mers that differ at one base, and have no third neighbour.

Two such k-mers share their left half on one strand or the other. So three shuffles find them:

1. Both strands of every solid k-mer meet by their left half, which shows their neighbours.
2. The k-mers with a neighbour meet their other strand, which shows if they have only one.
3. Those that have only one meet that neighbour, if it too has only one.
"""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import UsageError
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.scan.aligned_ranges import Walk, plan_walks
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.spill import (
    Ints,
    Level,
    Records,
    Shuffle,
    SpillWriter,
    Stretch,
    read_batches,
)
from omicwb.kmers.shuffle.table_writer import sizes_for
from omicwb.lake.fs import files
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check

BUCKET_RECORDS = 1 << 14  # so that a bucket and its index stay in the cache
COUNT_BITS = 32  # of the greater count, where a kernel packs a pair's two


class Pairs(NamedTuple):
    """How many `pairs` have each `minor` and `major` count, in rising order of those."""

    minor: Ints
    major: Ints
    pairs: Ints


class _Tally(NamedTuple):
    """The distinct packed counts of pairs, and how many pairs have each."""

    packed: Ints
    pairs: Ints

    @classmethod
    def merge(cls, *tallies: "_Tally") -> "_Tally":
        packed, pairs = np.concatenate(tallies, axis=1)
        distinct, index = np.unique(packed, return_inverse=True)
        return cls(distinct, np.bincount(index, pairs).astype(np.int64))


def _slots(bucket: Records) -> NDArray[np.uint32]:
    return np.empty(8 * len(bucket), np.uint32)


@dataclass(frozen=True)
class _Search:
    """The tasks of the three shuffles."""

    spec: Spec
    threshold: int
    solid: int
    """How many k-mers are solid."""
    batch_records: int
    scratch: str

    @property
    def _right_half(self) -> int:
        """The bases that are not in the left half, with the middle one if k is odd."""
        return self.spec.k - self.spec.k // 2

    def _spill(self, many: Iterable[Records], most: int, ignored_bases: int = 0) -> Shuffle:
        """Spill one task's share of a shuffle that has `most` records or fewer."""
        bits = min(max((most // BUCKET_RECORDS).bit_length(), 1), plan.MOST_INDEX_BITS)
        prefix = f"{self.scratch}/{uuid.uuid4().hex}"
        writer = SpillWriter(self.spec, Level.top(bits), prefix, self.batch_records, False)
        for records in many:
            writer.fill(self.spec.kernels("neighbours").append, records, ignored_bases)
        return writer.close()

    def _buckets(self, shuffle: Shuffle, stretch: Stretch) -> Iterator[Records]:
        """Yield each bucket that has records. Its memory is used again for a later one."""
        if not shuffle.files:
            return
        interleave = self.spec.kernels("buckets").interleave
        for _, batch, bounds in read_batches(self.spec, shuffle.files, stretch, self.batch_records):
            sizes = np.diff(bounds.sum(axis=1))
            memory = self.spec.new_records(sizes.max())
            for size, edges in zip(sizes, pairwise(bounds), strict=True):
                if size:
                    interleave(batch, np.concatenate(edges), len(shuffle.files), memory)
                    yield memory[:size]
            advance(len(batch))

    def _strands(self, walk: Walk) -> Iterator[Records]:
        both_strands = self.spec.kernels("neighbours").both_strands
        for _, [rows] in walk:
            records = self.spec.new_records(2 * len(rows))
            size = both_strands(rows.stored, rows.counts, self.spec.k, self.threshold, records)
            yield records[:size]

    def _linked(self, bucket: Records) -> Records:
        """Keep the records that have a neighbour in the right half.

        That half is searched a few bases at a time if many k-mers are alike in the rest, as they
        are in repeats, or by chance in a large genome. Time then stays linear in the records.
        """
        kernels, k, half = self.spec.kernels("neighbours"), self.spec.k, self._right_half
        index = _slots(bucket), np.empty(len(bucket), np.uint32)
        telling_bases = math.ceil(math.log(self.solid + 1, 4))
        width = min(max(k - telling_bases, 1), half)
        while not all(
            kernels.link_within(bucket, k, first, min(width, half - first), *index)
            for first in range(0, half, width)
        ):
            width = (width + 1) // 2
        return bucket[: kernels.keep_linked(bucket, k)]

    def spill_strands(self, walk: Walk) -> Shuffle:
        return self._spill(self._strands(walk), 2 * self.solid, self._right_half)

    def find_neighbours(self, shuffle: Shuffle, stretch: Stretch) -> Shuffle:
        return self._spill(map(self._linked, self._buckets(shuffle, stretch)), self.solid)

    def drop_crowded(self, shuffle: Shuffle, stretch: Stretch) -> Shuffle:
        keep_single = self.spec.kernels("neighbours").keep_single
        kept = (
            bucket[: keep_single(bucket, self.spec.k, _slots(bucket))]
            for bucket in self._buckets(shuffle, stretch)
        )
        return self._spill(kept, int(shuffle.sizes.sum()))

    def tally_pairs(self, shuffle: Shuffle, stretch: Stretch) -> _Tally:
        pair_counts = self.spec.kernels("neighbours").pair_counts
        total = _Tally(np.empty(0, np.int64), np.empty(0, np.int64))
        waiting: list[_Tally] = []
        for bucket in self._buckets(shuffle, stretch):
            packed = np.empty(len(bucket), np.int64)
            size = pair_counts(bucket, _slots(bucket), packed)
            waiting.append(_Tally(*np.unique(packed[:size], return_counts=True)))
            if len(waiting) * BUCKET_RECORDS > self.batch_records:
                total, waiting = _Tally.merge(total, *waiting), []
        return _Tally.merge(total, *waiting)


def _consume(
    shuffle: Shuffle,
    task: Callable[[Shuffle, Stretch], Any],
    merge: Callable[..., Any],
    label: str,
    runner: Runner,
    sizes: plan.Sizes,
) -> Any:
    """Run a task on each stretch of a shuffle, merge the results, and remove the shuffle."""
    if shuffle.sizes.max() > sizes.bucket_records:
        raise UsageError(
            f"{shuffle.sizes.max():,} k-mers are too alike to be searched apart, and do not fit"
            " one thread's memory; raise --memory, or lower --threads"
        )
    records = int(shuffle.sizes.sum())
    everything = [(Stretch(shuffle.level, 0, len(shuffle.sizes)), shuffle)]
    stretches = plan.even_tasks(everything, plan.task_records(records, runner.threads, sizes))
    graph = Graph()
    shared = graph.share(shuffle)
    results = [graph.add(task, shared, stretch) for [stretch] in stretches]
    [merged] = runner.run(graph, [graph.reduce(merge, results)], label, records, " k-mers")
    with files.explained("remove scratch files"):
        for url in shuffle.files:
            files.remove(url)
    return merged


def find_pairs(
    table: StoredKmers, threshold: int, runner: Runner, scratch: files.PathLike | None = None
) -> Pairs:
    """Count the pairs among a canonical table's k-mers that were seen `threshold` times or more."""
    solid = sum(kmers for count, kmers in table.spectrum().items() if count >= threshold)
    # Beside the spill that it writes, a task holds a batch, and a bucket with its index.
    memory = plan.FIXED_MEMORY + (runner.task_memory - plan.FIXED_MEMORY) // 3
    sizes = sizes_for(table.spec, memory, 2 * solid)
    with scratch_folder(default_parent(scratch, None, runner)) as folder:
        runner = with_access_check(runner, [folder, *table.files[:1]])
        search = _Search(table.spec, threshold, solid, sizes.batch_records, folder)
        graph = Graph()
        spills = [graph.add(search.spill_strands, walk) for walk in plan_walks([table], runner)]
        merged = graph.reduce(Shuffle.merge, spills)
        [strands] = runner.run(graph, [merged], "Reading", len(table), " k-mers")
        linked = _consume(strands, search.find_neighbours, Shuffle.merge, "Linking", runner, sizes)
        single = _consume(linked, search.drop_crowded, Shuffle.merge, "Sifting", runner, sizes)
        packed, pairs = _consume(single, search.tally_pairs, _Tally.merge, "Pairing", runner, sizes)
    minor, major = np.divmod(packed, 1 << COUNT_BITS)
    return Pairs(minor, major, pairs)
