"""The graphs of a count: split the input, balance the spill, count."""

import shutil
import uuid
from dataclasses import dataclass, replace

from omicwb.clusters.runner import Graph, Runner
from omicwb.errors import StorageError
from omicwb.kmers import plan
from omicwb.kmers.binning import Counted, count_range, merge_counted
from omicwb.kmers.spec import Spec
from omicwb.kmers.spill import SCRATCH_REMEDY, Level, Shuffle, Stretch, merge_files
from omicwb.kmers.splitting import Split, check_source, merge_splits, split_bucket, split_pieces
from omicwb.lake import files
from omicwb.lake.parts import Destination
from omicwb.lake.scratch import new_folder
from omicwb.lake.sequences.blocks import Raw
from omicwb.lake.sequences.ranges import Unsplittable, share_out
from omicwb.lake.sequences.reader import ReadOptions
from omicwb.lake.sequences.sources import Source

_RECORDS = " records"


def _copy(pipe: Source, url: str) -> Source:
    with (
        files.explained(f"copy {pipe.name} to {url}", SCRATCH_REMEDY),
        Raw(pipe, report=True) as raw,
        files.open_write(url) as copy,
    ):
        shutil.copyfileobj(raw, copy, 1 << 20)
    return replace(pipe, url=url, size=raw.position)


@dataclass(frozen=True)
class Job:
    spec: Spec
    options: ReadOptions
    sizes: plan.Sizes
    runner: Runner
    scratch: str

    def run(
        self, sources: list[Source], kept: tuple[int, int], destination: Destination
    ) -> tuple[Split, Counted]:
        pipes = [source for source in sources if source.size is None]
        others = [source for source in sources if source.size is not None]
        splits = []
        if pipes:
            # One program may feed them all in turn, so every pipe is drained at once.
            local = Runner(len(pipes), self.runner.task_memory, self.runner.progress)
            if self.runner.client is not None:
                others += self._spool(pipes, local)
            else:
                # Files may have to be read twice, which pipes cannot be, so they share no graph.
                share = self.sizes.run_records * self.runner.threads // len(pipes)
                sizes = replace(self.sizes, run_records=min(self.sizes.run_records, share + 256))
                splits.append(replace(self, runner=local, sizes=sizes)._split(pipes))
        if others:
            splits.append(self._split(others))
        split = merge_splits(*splits)
        counted = self._count(self._balance(split.shuffle), kept, destination)
        if counted.kmers != split.kmers:
            raise StorageError(
                f"{split.kmers} k-mers went into the scratch files, but {counted.kmers} came out;"
                " their disk damaged them, so choose another with --scratch"
            )
        return split, counted

    def _new_name(self) -> str:
        return f"{self.scratch}/{uuid.uuid4().hex}"

    def _spool(self, pipes: list[Source], local: Runner) -> list[Source]:
        """Workers cannot reach the driver's pipes, so those are copied to scratch as they are."""
        graph = Graph()
        copies = [graph.add(_copy, pipe, self._new_name()) for pipe in pipes]
        return local.run(graph, copies, "Copying", None, "B")

    def _split(self, sources: list[Source], whole: tuple[Source, ...] = ()) -> Split:
        graph, folder = Graph(), new_folder(self.scratch)
        settings = self.spec, self.options, self.sizes
        tasks = enumerate(share_out(sources, self.sizes.piece_bytes, set(whole)))
        results = [graph.add(split_pieces, task, *settings, f"{folder}/{i}") for i, task in tasks]
        merged = graph.reduce(merge_splits, results)
        total = sum(source.size or 0 for source in sources) or None
        try:
            split: Split = self.runner.run(graph, [merged], "Reading", total, "B")[0]
        except Unsplittable as failure:
            source = failure.args[0]
        else:
            return split
        files.remove_tree(folder)
        graph = Graph()
        check = graph.add(check_source, source, self.options)
        self.runner.run(graph, [check], "Checking", source.size, "B")
        # The file is sound. After a second such file, split none, so that restarts are few.
        return self._split(sources, tuple(sources) if whole else (source,))

    def _merge(self, shuffle: Shuffle, per_task: int) -> Shuffle:
        """The same records, in files that are few enough to be read in large pieces."""
        batch = min(self.sizes.batch_records, per_task)
        limits = batch * self.spec.record_bytes, files.is_remote(self.scratch)
        while (step := plan.files_per_merge(len(shuffle.files), *limits)) > 1:
            graph, starts = Graph(), range(0, len(shuffle.files), step)
            groups = {self._new_name(): shuffle.files[at : at + step] for at in starts}
            merges = [
                graph.add(merge_files, self.spec, shuffle.level, urls, batch * 2 // 3, name)
                for name, urls in groups.items()
            ]
            self.runner.run(graph, merges, "Merging", int(shuffle.sizes.sum()), _RECORDS)
            shuffle = replace(shuffle, files=list(groups))
        return shuffle

    def _balance(self, top: Shuffle) -> list[tuple[Stretch, Shuffle]]:
        """All places, in order, as stretches of buckets of which none is crowded."""
        stretches: list[tuple[Stretch, Shuffle]] = []
        shuffles = [top]
        while True:
            # Splitting a minimizer into k-mers multiplies its records, so the total can grow.
            records = plan.records_in(stretches) + sum(int(s.sizes.sum()) for s in shuffles)
            per_task = plan.task_records(records, self.runner.threads, self.sizes)
            graph, results, total = Graph(), [], 0
            for shuffle in [self._merge(shuffle, per_task) for shuffle in shuffles]:
                first = 0
                for bucket in plan.crowded_buckets(shuffle, per_task, self.sizes):
                    stretches.append((Stretch(shuffle.level, first, bucket), shuffle))
                    first, size = bucket + 1, int(shuffle.sizes[bucket])
                    shares = min(-(-size // per_task), len(shuffle.files))
                    settings = self.spec, shuffle.level, bucket, self.sizes
                    pieces = [
                        graph.add(
                            split_bucket, shuffle.files[i::shares], *settings, self._new_name()
                        )
                        for i in range(shares)
                    ]
                    results.append(graph.reduce(Shuffle.merge, pieces))
                    total += size
                stretches.append((Stretch(shuffle.level, first, len(shuffle.sizes)), shuffle))
            if not results:
                break
            shuffles = self.runner.run(graph, results, "Balancing", total, _RECORDS)
        stretches = [pair for pair in stretches if pair[0].first < pair[0].stop]
        return sorted(stretches, key=lambda pair: pair[0].level.place(pair[0].first))

    def _count(
        self,
        stretches: list[tuple[Stretch, Shuffle]],
        kept: tuple[int, int],
        destination: Destination,
    ) -> Counted:
        graph = Graph()
        names: dict[Level, list[str]] = {shuffle.level: shuffle.files for _, shuffle in stretches}
        spilled, total = graph.share(names), plan.records_in(stretches)
        per_task = plan.task_records(total, self.runner.threads, self.sizes)
        results = [
            graph.add(count_range, task, spilled, self.spec, self.sizes, kept, destination, i)
            for i, task in enumerate(plan.even_tasks(stretches, per_task))
        ]
        merged = graph.reduce(merge_counted, results)
        counted: Counted = self.runner.run(graph, [merged], "Counting", total, _RECORDS)[0]
        return counted
