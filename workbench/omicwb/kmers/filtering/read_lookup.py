"""Find the count of every k-mer of some texts, in a table of any size.

A look-up for each k-mer would need the table in memory. So the k-mers go to the table: texts are
cut into super-mers and spilled by place, as in a count, and a task answers each range of places
in the order of the spill. A text's trail, the bucket and length of each of its super-mers, then
puts the answers back in the order of the text.
"""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.kernels import layout
from omicwb.kmers.model import runs
from omicwb.kmers.model.hash_join import blank_index, counts_of
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.scan.aligned_ranges import Walk
from omicwb.kmers.scan.formula import Formula
from omicwb.kmers.shuffle.plan import FIXED_MEMORY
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

FLAG_WIDTH = 1  # the bytes of a value that says whether the table has a k-mer
COUNT_WIDTH = 8
LEAST_TASK_WORK = 500_000  # records and rows
NO_LIMIT = 1 << 62
KMER_HASH_BITS = 32  # a place's low bits, which tell apart the k-mers of one minimizer
SLICE_BITS = 20  # the places of one minimizer are cut into slices of this many bits
SLICES = 1 << (KMER_HASH_BITS - SLICE_BITS)


class Answer(NamedTuple):
    """Where the values of some buckets of one spill file lie."""

    url: str
    start: int
    stop: int
    checksum: int


Answers = list[Answer]


@dataclass(frozen=True)
class Prober:
    """The steps of one round of look-ups. Each k-mer gets a value of `width` bytes."""

    spec: Spec
    level: Level
    width: int
    batch_records: int
    folder: str

    def spill(self, letters: Bytes, size: int, text: str) -> Shuffle:
        """Spill a text's super-mers, in files whose URLs are `text`, `=` and a suffix."""
        spec = self.spec
        prefix = f"{text}={uuid.uuid4().hex}"
        cutter, *settings = spec.cutter()
        trails = []

        def cut(records: Any, keys: Any, state: Ints) -> int:
            """Fill the writer's buffer, which becomes one file, and note that file's trail."""
            full: int = cutter(letters, size, *settings, records, keys, state)
            trails.append(np.empty(state[layout.CUT_RECORDS], np.uint32))
            spec.kernels("probes").make_trail(records, keys, self.level.key_bits, trails[-1])
            return full

        writer = SpillWriter(spec, self.level, prefix, self.batch_records, supermers=False)
        writer.fill(cut)
        shuffle = writer.close()
        for url, trail in zip(shuffle.files, filter(len, trails), strict=True):
            checksummed.write(f"{url}-trail", trail.view(np.uint8).data)
        return shuffle

    def _occupied(self, stretch: Stretch, sizes: Ints, gap: int) -> Iterator[tuple[int, int]]:
        """Yield the places of the buckets that hold records, bridging up to `gap` that do not."""
        used = stretch.first + np.flatnonzero(sizes)
        if not len(used):
            return
        for run in np.split(used, np.flatnonzero(np.diff(used) > gap) + 1):
            yield self.level.place(int(run[0])), self.level.place(int(run[-1]) + 1) - 1

    def _answer(
        self, formula: Formula, walk: Walk, urls: list[str], stretch: Stretch, gap: int
    ) -> tuple[Bytes, Ints]:
        """Find a batch's values in the order of its files, and how many bytes each file has."""
        spec = self.spec
        kernels = spec.kernels("probes")
        origin = self.level.place(stretch.first)
        [(_, records, bounds)] = read_batches(spec, urls, stretch, NO_LIMIT)
        starts = np.empty(len(records) + 1, np.int64)
        values = np.zeros(kernels.number_kmers(records, starts) * self.width, np.uint8)
        # The first and last place of the runs that lie within one minimizer, by its key.
        inner: dict[int, tuple[int, int]] = {}
        for places in self._occupied(stretch, np.diff(bounds.sum(axis=1)), gap):
            for window, first, last in formula.over(walk.within(*places)):
                _, cuts = runs.run_ends([window], first, last)
                rows, edges = runs.cut(window, cuts)
                firsts, lasts = (
                    np.append(np.uint64(first), cuts + 1),
                    np.append(cuts, np.uint64(last)),
                )
                lows, highs = (
                    (firsts - origin) >> KMER_HASH_BITS,
                    (lasts - origin) >> KMER_HASH_BITS,
                )
                kernels.answer(
                    records, starts, bounds.reshape(-1), len(urls), self.level.key_bits,
                    rows.stored, rows.counts, edges, lows, highs, spec.k, spec.canonical,
                    *blank_index(int(np.diff(edges).max())), self.width, values,
                )  # fmt: skip
                for run in np.flatnonzero(lows == highs):
                    key = int(lows[run])
                    earliest = inner[key][0] if key in inner else int(firsts[run])
                    inner[key] = earliest, int(lasts[run])
        mask = (1 << self.level.key_bits) - 1
        for key, places in inner.items():
            bucket = key >> self.level.key_bits
            picks = np.concatenate(list(map(np.arange, bounds[bucket], bounds[bucket + 1])))
            picks = picks[(records[picks, 0] & mask) == (key & mask)]
            self._answer_singly(formula, walk.within(*places), records, starts, picks, values)
        advance(len(records))
        return values, (starts[bounds[-1]] - starts[bounds[0]]) * self.width

    def _answer_singly(
        self, formula: Formula, walk: Walk, records: Records, starts: Ints, picks: Ints, out: Bytes
    ) -> None:
        """Answer a minimizer that fills many runs, as in amplicons: each k-mer goes to just one."""
        spec = self.spec
        values = out if self.width == FLAG_WIDTH else out.view(np.int64)
        origin = walk.first >> KMER_HASH_BITS << KMER_HASH_BITS
        lasts = [origin + ((i + 1) << SLICE_BITS) - 1 for i in range(SLICES)]
        step = max(self.batch_records // spec.longest_supermer, 1)
        for start in range(0, len(picks), step):
            some = picks[start : start + step]
            asked = Rows.blank(spec, len(some) * spec.longest_supermer)
            size = spec.kernels("probes").list_kmers(
                records, starts, some, spec.k, spec.canonical, asked.stored, asked.counts
            )
            asked, edges = runs.cut(asked[:size], lasts)
            for rows, first, last in formula.over(walk):
                low = (first >> SLICE_BITS) % SLICES
                high = (last >> SLICE_BITS) % SLICES
                piece = asked[edges[low] : edges[high + 1]]
                counts = counts_of(piece, rows)
                present = counts > 0
                values[piece.counts[present]] = 1 if self.width == FLAG_WIDTH else counts[present]

    def answer(
        self, formula: Formula, walk: Walk, urls: list[str], stretch: Stretch, size: int, gap: int
    ) -> tuple[str, Ints, Ints]:
        """Write some buckets' values. Returns the file, and each spill's edges and checksum."""
        groups = [urls] if size <= self.batch_records else [[url] for url in urls]
        url = f"{self.folder}/answers-{stretch.first}"
        sizes = [np.zeros(1, np.int64)]
        checksums = []
        with checksummed.using(url), files.open_write(url) as file:
            for group in groups:
                values, lengths = self._answer(formula, walk, group, stretch, gap)
                file.write(values.data)
                sizes.append(lengths)
                by_spill = np.split(values, np.cumsum(lengths)[:-1])
                checksums += [checksummed.checksum(url, piece) for piece in by_spill]
        return url, np.cumsum(np.concatenate(sizes)), np.array(checksums)

    def answer_all(
        self, formula: Formula, walk: Walk, shuffle: Shuffle, runner: Runner
    ) -> dict[str, Answers]:
        """Answer every bucket, and tell where each spill file's values are, in bucket order."""
        total = int(shuffle.sizes.sum())
        rows = sum(file.part.rows for parts in walk.parts for file in parts)
        tasks = min(2 * runner.threads, 1 + (total + rows) // LEAST_TASK_WORK)
        limit = min(total // tasks + int(shuffle.sizes.mean()) + 1, self.batch_records)
        gap = 1 + len(shuffle.sizes) * walk.window_rows // 2 // max(rows, 1)
        walk = walk.widened((runner.task_memory - FIXED_MEMORY) // 2)  # records take the rest
        graph = Graph()
        shared, urls = graph.share(formula), graph.share(shuffle.files)
        results = []
        for first, stop, size in cut_batches(np.cumsum([0, *shuffle.sizes]), limit):
            if size:
                share = walk.within(self.level.place(first), self.level.place(stop) - 1)
                task = replace(share, reports=False), urls, Stretch(self.level, first, stop)
                results.append(graph.add(self.answer, shared, *task, size, gap))
        done = runner.run(graph, results, "Matching", total, " records") if results else []
        answers: dict[str, Answers] = {spill: [] for spill in shuffle.files}
        for url, edges, checksums in done:
            pieces = zip(shuffle.files, pairwise(edges.tolist()), checksums.tolist(), strict=True)
            for spill, (start, stop), checksum in pieces:
                if start < stop:
                    answers[spill].append(Answer(url, start, stop, checksum))
        return answers

    def values(self, letters: Bytes, size: int, answered: dict[str, Answers]) -> NDArray[Any]:
        """Give each letter the value of the k-mer that starts there, from the text's answers."""
        kernels = self.spec.kernels("probes")
        room = size * self.width + layout.PADDING
        in_order = np.empty(room, np.uint8)
        filled = 0
        for spill, answers in answered.items():
            by_bucket = _read_answers(spill, answers)
            trail = np.frombuffer(checksummed.read(f"{spill}-trail"), np.uint32)
            bounds = np.zeros((1 << self.level.index_bits) + 1, np.int64)
            filled = kernels.follow_trail(trail, by_bucket, self.width, bounds, in_order, filled)
        out = np.zeros(room, np.uint8)
        codes = self.spec.letter_codes
        kernels.spread(letters[: size + 1], self.spec.k, codes, in_order, self.width, out)
        return out if self.width == FLAG_WIDTH else out.view(np.int64)


def _read_answers(spill: str, answers: Answers) -> Bytes:
    """Read one spill file's values, in bucket order."""
    edges = list(accumulate((answer.stop - answer.start for answer in answers), initial=0))
    values = np.empty(edges[-1] + layout.PADDING, np.uint8)
    pieces = [values[start:stop].data for start, stop in pairwise(edges)]
    pairs = list(zip(answers, pieces, strict=True))
    with checksummed.using(spill):
        files.read_ranges([(answer.url, answer.start, piece) for answer, piece in pairs])
    for answer, piece in pairs:
        checksummed.check(answer.url, checksummed.checksum(answer.url, piece) == answer.checksum)
    return values
