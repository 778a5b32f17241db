"""Run the graphs of a count: split the input, balance the spill, and count it.

Every task leaves a receipt in scratch, so running the stages again does only what is missing.
A lazy count runs this same code through `clusters.graphs.unrolling`, whose rules it must keep.
"""

import logging
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from dask.task_spec import TaskRef

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.errors import StorageError
from omicwb.kmers.counting.bins import Counted, count_range, merge_counted
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.recovery import Losses
from omicwb.kmers.shuffle.spill import Level, Shuffle, Stretch, merge_files, names
from omicwb.kmers.shuffle.spillfile import LostSpillError
from omicwb.kmers.shuffle.split import Split, check_source, merge_splits, split_bucket, split_pieces
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.ranges import Unsplittable, share_out, uncut_size
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.sources import Piece, Source
from omicwb.lake.readers.sequences.spooling import at_once, spooled
from omicwb.lake.scratch.receipts import Receipt
from omicwb.lake.store.parts import Destination

log = logging.getLogger("omicwb")

READING, MERGING, BALANCING, COUNTING = "Reading", "Merging", "Balancing", "Counting"
STAGES = READING, MERGING, BALANCING, BALANCING, COUNTING
"""What a lazy count has tasks for. Repeats often need a second round of balancing."""
_RECORDS = " records"


def _remove_all(folder: str, unwanted: Callable[[str], bool]) -> None:
    with files.explained(f"tidy {folder}"):
        for name in filter(unwanted, files.names_in(folder)):
            files.remove(f"{folder}/{name}")


def _remove_stale_parts(destination: Destination, counted: Counted) -> None:
    """Remove the parts of an earlier round, whose tasks may have been cut differently."""
    urls = (destination.url_of(os.path.basename(part.path)) for part in counted.parts)
    current = set(map(os.path.basename, urls))
    _remove_all(destination.folder, lambda name: name.startswith("part") and name not in current)


@dataclass(frozen=True)
class Job:
    """One count's settings, and where it runs and spills."""

    spec: Spec
    options: ReadOptions
    sizes: plan.Sizes
    runner: Runner
    scratch: str
    threads: int
    """What tasks are shared out for. A resumed run keeps its first figure, and so its tasks."""
    whole: list[Source] = field(default_factory=list)
    """The sources that turned out to need reading from their start."""

    def run(
        self,
        sources: list[Source],
        kept: tuple[int, int],
        destination: Destination,
        is_too_late: Callable[[], bool],
    ) -> tuple[Split, Counted]:
        """Count the sources into parts, making again any spill file that is lost.

        `is_too_late` says if another run has won the output, and so removed shared scratch.
        """
        losses = Losses(self.scratch)
        drained, others = self._drain(sources, losses)
        while True:
            splits = [*drained, self._split(others, losses)] if others else drained
            split = merge_splits(*splits)
            try:
                stretches = self._balance(split.shuffle, losses)
                counted = self._count(stretches, kept, destination, losses)
                break
            except LostSpillError as error:
                if is_too_late():
                    raise
                losses.forget(error)
                log.warning("Making a lost or damaged scratch file again.")
        if losses:
            _remove_stale_parts(destination, counted)
        if counted.kmers != split.kmers:
            failure = StorageError(
                f"{split.kmers} k-mers went into the scratch files, but {counted.kmers} came out;"
                " their disk damaged them, so choose another with --scratch"
            )
            failure.lasting = True
            raise failure
        return split, counted

    def _drain(self, sources: list[Source], losses: Losses) -> tuple[list[Split], list[Source]]:
        """Read the pipes, which can be read only once. Give their spill, and the files left."""
        pipes = [source for source in sources if source.size is None]
        others = [source for source in sources if source.size is not None]
        if not pipes:
            return [], others
        if self.runner.client is not None:
            return [], spooled(sources, self.scratch, self.runner)
        local = at_once(pipes, self.runner)
        share = self.sizes.run_records * self.threads // len(pipes)
        sizes = replace(self.sizes, run_records=min(self.sizes.run_records, share + 256))
        if len(pipes) > self.threads and sizes.tally_bytes > plan.CACHED_TALLY:
            sizes = replace(sizes, tally_bytes=0)  # memory has room for only one on each thread
        return [replace(self, runner=local, sizes=sizes)._split(pipes, losses)], others

    def _receipt_for(self, pieces: list[Piece]) -> Receipt:
        work = [(piece.source.number, piece.start, piece.stop) for piece in pieces]
        return Receipt.of(self.scratch, "split", work, self.sizes.index_bits)

    def _split(self, sources: list[Source], losses: Losses) -> Split:
        graph = Graph()
        tasks = share_out(sources, self.sizes.piece_bytes, set(self.whole))
        settings = self.spec, self.options.for_tasks(len(tasks), self.runner.threads), self.sizes
        results = [
            graph.add(split_pieces, pieces, *settings, self._receipt_for(pieces))
            for pieces in tasks
        ]
        streams = [pieces for pieces in tasks if uncut_size(pieces[0]) > self.sizes.piece_bytes]
        losses.streams = set(map(self._receipt_for, streams))
        merged = graph.reduce(merge_splits, results)
        total = sum(source.size or 0 for source in sources) or None
        try:
            split: Split = self.runner.run(graph, [merged], READING, total, "B")[0]
        except Unsplittable as failure:
            source = failure.args[0]
        else:
            return split
        graph = Graph()
        check = graph.add(check_source, source, self.options)
        self.runner.run(graph, [check], "Checking", source.size, "B")
        # The file is sound. After a second such file, split none, so that restarts are few.
        self.whole.extend(sources if self.whole else [source])
        whole = set(self.whole)
        cut = [pieces for pieces in tasks if pieces[0].marker and pieces[0].source in whole]
        useless = {os.path.basename(self._receipt_for(pieces).prefix) for pieces in cut}
        _remove_all(self.scratch, lambda name: name.replace(".", "-").split("-")[0] in useless)
        return self._split(sources, losses)

    def _merge(self, shuffle: Shuffle, per_task: int, losses: Losses) -> Shuffle:
        """Merge spill files until they are few enough to be read in large pieces."""
        batch = min(self.sizes.batch_records, per_task)
        limits = batch * self.spec.record_bytes, files.is_remote(self.scratch)
        while (step := plan.files_per_merge(len(shuffle.files), *limits)) > 1:
            graph = Graph()
            starts = range(0, len(shuffle.files), step)
            groups = [shuffle.files[at : at + step] for at in starts]
            losses.needed = {
                Receipt.of(self.scratch, "merge", names(urls)): urls for urls in groups
            }
            merges = [
                graph.add(merge_files, self.spec, shuffle.level, urls, batch * 2 // 3, receipt)
                for receipt, urls in losses.needed.items()
            ]
            total = int(shuffle.sizes.sum())
            merged = self.runner.run(graph, merges, MERGING, total, _RECORDS)
            shuffle = replace(shuffle, files=merged)
        return shuffle

    def _divide(self, graph: Graph, shuffle: Shuffle, bucket: int, per_task: int) -> TaskRef:
        """Add the tasks that spill a crowded bucket again, over finer buckets."""
        shares = min(math.ceil(shuffle.sizes[bucket] / per_task), len(shuffle.files))
        settings = self.spec, shuffle.level, bucket, self.sizes
        results = []
        for share in range(shares):
            urls = shuffle.files[share::shares]
            receipt = Receipt.of(self.scratch, "bucket", names(urls), bucket)
            results.append(graph.add(split_bucket, urls, *settings, receipt))
        return graph.reduce(Shuffle.merge, results)

    def _balance(self, top: Shuffle, losses: Losses) -> list[tuple[Stretch, Shuffle]]:
        """Cover all places, in order, with stretches of buckets of which none is crowded."""
        stretches: list[tuple[Stretch, Shuffle]] = []
        shuffles = [top]
        while True:
            # Splitting a minimizer into k-mers multiplies its records, so the total can grow.
            records = plan.records_in(stretches) + sum(int(s.sizes.sum()) for s in shuffles)
            per_task = plan.task_records(records, self.threads, self.sizes)
            graph, results, total = Graph(), [], 0
            shuffles = [self._merge(shuffle, per_task, losses) for shuffle in shuffles]
            for shuffle in shuffles:
                first = 0
                for bucket in plan.crowded_buckets(shuffle, per_task, self.sizes):
                    stretches.append((Stretch(shuffle.level, first, bucket), shuffle))
                    first = bucket + 1
                    results.append(self._divide(graph, shuffle, bucket, per_task))
                    total += int(shuffle.sizes[bucket])
                stretches.append((Stretch(shuffle.level, first, len(shuffle.sizes)), shuffle))
            if not results:
                break
            losses.needed = {None: [url for shuffle in shuffles for url in shuffle.files]}
            shuffles = self.runner.run(graph, results, BALANCING, total, _RECORDS)
        stretches = [pair for pair in stretches if pair[0].first < pair[0].stop]
        return sorted(stretches, key=lambda pair: pair[0].first_place)

    def _count(
        self,
        stretches: list[tuple[Stretch, Shuffle]],
        kept: tuple[int, int],
        destination: Destination,
        losses: Losses,
    ) -> Counted:
        graph = Graph()
        urls: dict[Level, list[str]] = {shuffle.level: shuffle.files for _, shuffle in stretches}
        losses.needed = {None: [url for level_urls in urls.values() for url in level_urls]}
        spilled = graph.share(urls)
        total = plan.records_in(stretches)
        per_task = plan.task_records(total, self.threads, self.sizes)
        settings = spilled, self.spec, self.sizes, kept, destination
        results = [
            graph.add(count_range, task, *settings, number, self.scratch)
            for number, task in enumerate(plan.even_tasks(stretches, per_task))
        ]
        merged = graph.reduce(merge_counted, results)
        counted: Counted = self.runner.run(graph, [merged], COUNTING, total, _RECORDS)[0]
        return counted
