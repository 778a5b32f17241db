"""The count of every k-mer of some texts, for a table of any size.

A look-up for each k-mer would need the table in memory. So the k-mers go to the table: texts are
cut into super-mers and spilled by place, as in a count, and a task answers each range of places
in the order of the spill. A text's trail, the bucket and length of each of its super-mers, then
puts the answers back in the order of the text.
"""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.kernels import layout as L
from omicwb.kmers.model import runs
from omicwb.kmers.model.hash_join import counts_of, index_of
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.scan.aligned_ranges import Walk
from omicwb.kmers.scan.formula import Formula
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
from omicwb.lake.scratch import checksummed

Bytes = NDArray[np.uint8]
Answers = list[tuple[str, int, int, int]]
"""Where one spill file's values lie, in bucket order: a file, start, stop and checksum."""

LEAST_TASK_WORK = 500_000  # records and rows


def _runs_of(formula: Formula, walk: Walk) -> Iterator[tuple[Rows, int, int]]:
    """As `formula.over`, in pieces whose index fits the cache."""
    for window, first, last in formula.over(walk):
        lasts = runs.run_ends([window], first, last)[1]
        firsts = [first, *(end + 1 for end in lasts)]
        yield from zip(runs.split(window, lasts), firsts, [*lasts, last], strict=True)


@dataclass(frozen=True)
class Prober:
    """What every task knows. A value has `width` bytes: 8 for a count, or 1 for its presence."""

    spec: Spec
    level: Level
    width: int
    batch_records: int
    folder: str

    def spill(self, letters: Bytes, size: int, text: str) -> Shuffle:
        """Each file is named for the URL of its `text`, up to the last `=`."""
        spec, prefix, trails = self.spec, f"{text}={uuid.uuid4().hex}", []
        cutter, masks = spec.kernels("supermers"), spec.new_records(spec.longest_supermer + 1)
        cutter.fill_masks(masks, spec.k)

        def cut(records: Any, keys: Any, state: Ints) -> int:
            """The writer makes one file of what each call leaves."""
            full = cutter.cut(
                letters, size, spec.k, spec.m, spec.canonical, masks, records, keys, state
            )
            trails.append(np.empty(state[L.CUT_RECORDS], np.uint32))
            spec.kernels("probes").make_trail(records, keys, self.level.key_bits, trails[-1])
            return full

        writer = SpillWriter(spec, self.level, prefix, self.batch_records, supermers=False)
        writer.fill(cut)
        shuffle = writer.close()
        for url, trail in zip(shuffle.files, filter(len, trails), strict=True):
            checksummed.write(f"{url}-trail", trail.view(np.uint8).data)
        return shuffle

    def _occupied(self, stretch: Stretch, sizes: Ints, gap: int) -> Iterator[tuple[int, int]]:
        """The places of the buckets that hold records, bridging up to `gap` that do not."""
        used = stretch.first + np.flatnonzero(sizes)
        for run in np.split(used, np.flatnonzero(np.diff(used) > gap) + 1) if len(used) else ():
            yield self.level.place(int(run[0])), self.level.place(int(run[-1]) + 1) - 1

    def _answer(
        self, formula: Formula, walk: Walk, urls: list[str], stretch: Stretch, gap: int
    ) -> tuple[Bytes, Ints]:
        """The values of a batch in the order of its files, and how many bytes each file has."""
        spec, kernels, origin = (
            self.spec,
            self.spec.kernels("probes"),
            self.level.place(stretch.first),
        )
        [(_, records, bounds)] = read_batches(spec, urls, stretch, 1 << 62)
        starts = np.empty(len(records) + 1, np.int64)
        values = np.zeros(kernels.number_kmers(records, starts) * self.width, np.uint8)
        inner: dict[int, tuple[int, int]] = {}
        for places in self._occupied(stretch, np.diff(bounds.sum(axis=1)), gap):
            for rows, first, last in _runs_of(formula, walk.within(*places)):
                low, high = first - origin >> 32, last - origin >> 32
                if low == high:
                    inner[low] = inner.get(low, (first,))[0], last
                    continue
                kernels.answer(
                    records, starts, bounds.reshape(-1), len(urls), self.level.key_bits, low, high,
                    spec.k, spec.canonical, *index_of(rows), self.width, values,
                )  # fmt: skip
        for key, places in inner.items():
            bucket, mask = key >> self.level.key_bits, (1 << self.level.key_bits) - 1
            picks = np.concatenate(list(map(np.arange, bounds[bucket], bounds[bucket + 1])))
            picks = picks[records[picks, 0] & mask == key & mask]
            self._answer_singly(formula, walk.within(*places), records, starts, picks, values)
        advance(len(records))
        return values, (starts[bounds[-1]] - starts[bounds[0]]) * self.width

    def _answer_singly(
        self, formula: Formula, walk: Walk, records: Records, starts: Ints, picks: Ints, out: Bytes
    ) -> None:
        """Where one minimizer fills many runs, as in amplicons, each k-mer goes to just one."""
        spec, values = self.spec, out if self.width == 1 else out.view(np.int64)
        lasts = [(walk.first >> 32 << 32) + (i << 20 | 0xFFFFF) for i in range(4096)]
        step = max(self.batch_records // spec.longest_supermer, 1)
        for some in np.split(picks, range(step, len(picks), step)) if len(picks) else ():
            asked = Rows.blank(spec, len(some) * spec.longest_supermer)
            size = spec.kernels("probes").list_kmers(
                records, starts, some, spec.k, spec.canonical, asked.stored, asked.counts
            )
            asked, edges = runs.cut(asked[:size], lasts)
            for rows, first, last in formula.over(walk):
                piece = asked[edges[first >> 20 & 4095] : edges[(last >> 20 & 4095) + 1]]
                found = counts_of(piece, rows)
                values[piece.counts[found > 0]] = found[found > 0] if self.width > 1 else 1

    def answer(
        self, formula: Formula, walk: Walk, urls: list[str], stretch: Stretch, size: int, gap: int
    ) -> tuple[str, Ints, Ints]:
        """Write some buckets' values. Returns the file, and each spill's edges and checksum."""
        groups = [urls] if size <= self.batch_records else [[url] for url in urls]
        url, sizes = f"{self.folder}/answers-{stretch.first}", [np.zeros(1, np.int64)]
        sums = []
        with checksummed.using(url), files.open_write(url) as file:
            for group in groups:
                values, some = self._answer(formula, walk, group, stretch, gap)
                file.write(values.data)
                sizes.append(some)
                sums += [
                    checksummed.checksum(url, x) for x in np.split(values, np.cumsum(some)[:-1])
                ]
        return url, np.cumsum(np.concatenate(sizes)), np.array(sums)

    def answer_all(
        self, formula: Formula, walk: Walk, shuffle: Shuffle, runner: Runner
    ) -> dict[str, Answers]:
        """For each spill file, where its values are."""
        total, rows = int(shuffle.sizes.sum()), sum(f.part.rows for p in walk.parts for f in p)
        tasks = min(2 * runner.threads, 1 + (total + rows) // LEAST_TASK_WORK)
        limit = min(total // tasks + int(shuffle.sizes.mean()) + 1, self.batch_records)
        gap = 1 + len(shuffle.sizes) * walk.window_rows // 2 // max(rows, 1)
        graph, results = Graph(), []
        shared, urls = graph.share(formula), graph.share(shuffle.files)
        for first, stop, size in cut_batches(np.cumsum([0, *shuffle.sizes]), limit):
            if size:
                share = walk.within(self.level.place(first), self.level.place(stop) - 1)
                task = replace(share, reports=False), urls, Stretch(self.level, first, stop)
                results.append(graph.add(self.answer, shared, *task, size, gap))
        done = runner.run(graph, results, "Matching", total, " records") if results else []
        return {
            spill: [
                (url, int(at[i]), int(at[i + 1]), int(sums[i]))
                for url, at, sums in done
                if at[i] < at[i + 1]
            ]
            for i, spill in enumerate(shuffle.files)
        }

    def values(self, letters: Bytes, size: int, answered: dict[str, Answers]) -> NDArray[Any]:
        """A value at each letter, for the k-mer that starts there, given the text's spill files."""
        kernels, room = self.spec.kernels("probes"), size * self.width + L.PADDING
        in_order, filled = np.empty(room, np.uint8), 0
        for spill, answers in answered.items():
            edges = np.cumsum([0, *(stop - start for _, start, stop, _ in answers)]).tolist()
            by_bucket = np.empty(edges[-1] + L.PADDING, np.uint8)
            requests = [
                (url, start, by_bucket[to : to + stop - start].data)
                for (url, start, stop, _), to in zip(answers, edges, strict=False)
            ]
            with checksummed.using(spill):
                files.read_ranges(requests)
            for (url, _, data), (*_, expected) in zip(requests, answers, strict=True):
                checksummed.check(url, checksummed.checksum(url, data) == expected)
            trail = np.frombuffer(checksummed.read(f"{spill}-trail"), np.uint32)
            bounds = np.zeros((1 << self.level.index_bits) + 1, np.int64)
            filled = kernels.follow_trail(trail, by_bucket, self.width, bounds, in_order, filled)
        out, codes = np.zeros(room, np.uint8), self.spec.letter_codes
        kernels.spread(letters[: size + 1], self.spec.k, codes, in_order, self.width, out)
        return out if self.width == 1 else out.view(np.int64)
