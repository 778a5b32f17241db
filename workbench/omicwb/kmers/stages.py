"""The graphs of a count: split the input, split crowded buckets again, count."""

import shutil
from dataclasses import dataclass, replace

from omicwb.clusters.runner import Graph, Runner
from omicwb.errors import StorageError
from omicwb.kmers import plan
from omicwb.kmers.binning import Counted, count_range, merge_counted
from omicwb.kmers.spec import Spec
from omicwb.kmers.spill import SCRATCH_REMEDY, Level, Shuffle, Stretch
from omicwb.kmers.splitting import Split, check_source, merge_splits, split_bucket, split_pieces
from omicwb.lake import files
from omicwb.lake.parts import Destination
from omicwb.lake.sequences.blocks import Raw
from omicwb.lake.sequences.ranges import Unsplittable, share_out
from omicwb.lake.sequences.reader import ReadOptions
from omicwb.lake.sequences.sources import Source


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
        if self.runner.client is not None:
            sources = [self._spool(source) for source in sources]
        # Files may have to be read twice, which pipes cannot be, so they do not share a graph.
        pipes = [source for source in sources if source.size is None]
        others = [source for source in sources if source.size is not None]
        split = merge_splits(*(self._split(group) for group in (pipes, others) if group))
        counted = self._count(self._balance(split.shuffle), kept, destination)
        if counted.kmers != split.kmers:
            raise StorageError(
                f"{split.kmers} k-mers went into the scratch files, but {counted.kmers} came out;"
                " their disk damaged them, so choose another with --scratch"
            )
        return split, counted

    def _spool(self, source: Source) -> Source:
        """Workers cannot reach the driver's pipes, so those are copied to scratch as they are."""
        if source.size is not None:
            return source
        url = f"{self.scratch}/pipe-{source.number}"
        with files.explained(f"copy {source.name} to {url}", SCRATCH_REMEDY):
            with Raw(source) as raw, files.open_write(url) as copy:
                shutil.copyfileobj(raw, copy, 1 << 20)
            return replace(source, url=url, size=raw.position)

    def _split(self, sources: list[Source], by_range: bool = True) -> Split:
        graph = Graph()
        tasks = share_out(sources, self.sizes.piece_bytes, by_range)
        results = [
            graph.add(
                split_pieces,
                pieces,
                self.spec,
                self.options,
                self.sizes,
                f"{self.scratch}/{graph.name[:8]}-{i}",
            )
            for i, pieces in enumerate(tasks)
        ]
        total = sum(source.size or 0 for source in sources) or None
        try:
            split: Split = self.runner.run(
                graph, [graph.reduce(merge_splits, results)], "Reading", total, "B"
            )[0]
        except Unsplittable as failure:
            source = failure.args[0]
        else:
            return split
        graph = Graph()
        self.runner.run(
            graph, [graph.add(check_source, source, self.options)], "Checking", source.size, "B"
        )
        return self._split(sources, by_range=False)

    def _balance(self, top: Shuffle) -> list[tuple[Stretch, Shuffle]]:
        """All places, in order, as stretches of buckets of which none is crowded."""
        stretches: list[tuple[Stretch, Shuffle]] = []
        shuffles = [top]
        while shuffles:
            # Splitting a minimizer into k-mers multiplies its records, so the total can grow.
            records = plan.records_in(stretches) + sum(int(s.sizes.sum()) for s in shuffles)
            per_task = plan.task_records(records, self.runner.threads, self.sizes)
            graph, results, total = Graph(), [], 0
            for shuffle in shuffles:
                first = 0
                for bucket in plan.crowded_buckets(shuffle, per_task, self.sizes):
                    stretches.append((Stretch(shuffle.level, first, bucket), shuffle))
                    first, size = bucket + 1, int(shuffle.sizes[bucket])
                    shares = min(-(-size // per_task), len(shuffle.files))
                    pieces = [
                        graph.add(
                            split_bucket,
                            self.spec,
                            shuffle.files[i::shares],
                            shuffle.level,
                            bucket,
                            self.sizes,
                            f"{self.scratch}/{graph.name[:8]}-{len(graph.nodes)}",
                        )
                        for i in range(shares)
                    ]
                    results.append(graph.reduce(Shuffle.merge, pieces))
                    total += size
                stretches.append((Stretch(shuffle.level, first, len(shuffle.sizes)), shuffle))
            shuffles = (
                self.runner.run(graph, results, "Balancing", total, " super-mers")
                if results
                else []
            )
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
        counted: Counted = self.runner.run(
            graph, [graph.reduce(merge_counted, results)], "Counting", total, " super-mers"
        )[0]
        return counted
