"""Classify samples in one pass over a database: whole in memory, or else range by range."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from omicwb.clusters import identity, resources
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.graphs.tasks import never_repeat
from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.progress import advance, stage
from omicwb.kmers.counting.resumption import Stamps
from omicwb.kmers.filtering.record_output import Mates
from omicwb.kmers.taxa.calls import Caller, Verdicts
from omicwb.kmers.taxa.database.folder import Database
from omicwb.kmers.taxa.database.table import Cells
from omicwb.kmers.taxa.lanes import BATCH_BYTES, Lane, read_lane, refuse_out_of_step
from omicwb.kmers.taxa.report import Counts
from omicwb.kmers.taxa.samples import Sample
from omicwb.kmers.taxa.shuffle import ranges, steps
from omicwb.kmers.taxa.shuffle.sections import Sections, write_sections
from omicwb.kmers.taxa.shuffle.steps import Chunk, Steps
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.blocks import inflating_threads
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.spooling import spooled
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check

NODE_BYTES = 120  # of memory for each taxon: its name, and what tasks note of it
LEAST_ROUND_BYTES = 32 << 30  # of reads, that share a pass over the table
# The more searches a batch has for each page of the table, the quicker they are.
TABLE_PER_BATCH, MOST_BATCH_BYTES = 16, 16 << 20
BATCH_COPIES = 16  # the memory that a thread needs, for each byte of its batch
READERS = 8  # at least, as storage gives more to several than to one


def stamps_of(sample: Sample) -> Stamps:
    """Note the state of a sample's files. A pipe has none."""
    return Stamps([source.url for source in sample.sources if source.size is not None])


def _spill_lane(
    prefix: str, caller: Caller, options: ReadOptions, size: int, lane: Lane
) -> list[Chunk]:
    min_quality = caller.rules.min_quality
    needs_qualities = min_quality or caller.extracted is not None

    def checked(mates: Mates) -> Mates:
        refuse_out_of_step(lane, mates)
        return mates if needs_qualities else tuple(replace(x, qualities=None) for x in mates)

    batch_bytes = min(size // 4, BATCH_BYTES)
    with contextlib.closing(read_lane(lane, min_quality, options, batch_bytes)) as batches:
        return steps.write_chunks(prefix, map(checked, batches), size, len(lane))


def _judge_chunk(
    prefix: str, caller: Caller, answers: ranges.Answers, numbered: tuple[int, Chunk]
) -> tuple[Sections, int]:
    """Write a chunk's verdicts, and say how many sections they have."""
    number, chunk = numbered
    *tallies, blocks = caller(steps.read_chunk(chunk), answers.read(number))
    written = write_sections(f"{prefix}-verdicts", [*tallies, *blocks])
    advance(1)
    return written, len(tallies) + len(blocks)


def _read_verdicts(judged: tuple[Sections, int]) -> Verdicts:
    file, sections = judged
    nodes, reads, totals, *blocks = Sections(*file).read(range(sections))
    advance(1)
    return Verdicts(nodes.view(np.int64), reads.view(np.int64), totals.view(np.int64), blocks)


@dataclass(frozen=True)
class Pass:
    """What the samples of a run share."""

    database: Database
    caller: Caller
    runner: Runner
    work: object
    """All that decides the results, but for the reads."""
    force: bool

    def run(
        self, samples: list[Sample], given: resources.Resources, scratch: files.PathLike | None
    ) -> list[Counts]:
        """Classify samples, with the table in this process's memory if that can hold it."""
        table, threads = self.database.table, self.runner.threads
        room = given.memory if given.limit else int(given.memory * resources.JOB_SHARE)
        room -= resources.PROCESS_MEMORY + table.size + NODE_BYTES * table.nodes
        thread_memory = room // (threads + inflating_threads(threads))
        if self.runner.client is not None or thread_memory < resources.LEAST_TASK_MEMORY:
            return self._by_ranges(samples, scratch)
        wanted = min(table.size // TABLE_PER_BATCH, MOST_BATCH_BYTES)
        return self._in_memory(
            samples, max(min(wanted, thread_memory // BATCH_COPIES), BATCH_BYTES)
        )

    def _write(self, sample: Sample, verdicts: Iterator[Verdicts], stamps: Stamps) -> Counts:
        def of_unchanged_files() -> Iterator[Verdicts]:
            yield from verdicts
            stamps.refuse_changes()

        return sample.write(of_unchanged_files(), self.database.taxonomy, self.force)

    def _stream(self, sample: Sample, cells: Cells, threads: int, batch_bytes: int) -> Counts:
        never_repeat()  # an output may be a pipe
        min_quality = self.caller.rules.min_quality

        def batches() -> Iterator[tuple[Lane, Mates]]:
            for lane in sample.lanes:
                options = ReadOptions().for_tasks(len(lane), threads)
                with contextlib.closing(read_lane(lane, min_quality, options, batch_bytes)) as read:
                    yield from ((lane, mates) for mates in read)

        def judge(batch: tuple[Lane, Mates]) -> Verdicts:
            lane, mates = batch
            refuse_out_of_step(lane, mates)
            scan = self.database.scheme.scan(mates, min_quality)
            return self.caller(mates, ranges.Answered.of(scan, cells.look_up(scan.hashes)))

        stamps = stamps_of(sample)
        if threads == 1:
            return self._write(sample, map(judge, batches()), stamps)
        with contextlib.closing(map_ahead(judge, batches(), threads, threads + 1)) as verdicts:
            return self._write(sample, verdicts, stamps)

    def _in_memory(self, samples: list[Sample], batch_bytes: int) -> list[Counts]:
        """Load the table, and stream each sample's reads past it."""
        runner, table = self.runner, self.database.table
        readers = runner.threads if files.is_remote(table.url) else max(runner.threads, READERS)
        with stage("Loading the database", table.size, "B", runner.progress):
            cells = table.read(range(table.capacity), readers)
        table.check_used(cells.used)
        threads = math.ceil(runner.threads / len(samples))
        graph = Graph()
        results = [
            graph.add(self._stream, sample, cells, threads, batch_bytes) for sample in samples
        ]
        total = sum(source.size or 0 for sample in samples for source in sample.sources)
        return runner.run(graph, results, "Classifying", total or None, "B")

    def _rounds(self, samples: list[Sample]) -> Iterator[list[Sample]]:
        """Group samples, so that reading the table is the lesser work and scratch stays bounded."""
        enough = max(self.database.table.size, LEAST_ROUND_BYTES)
        group: list[Sample] = []
        size = lanes = 0
        for sample in samples:
            group.append(sample)
            size += sample.text_bytes
            lanes += len(sample.lanes)
            if (size >= enough and lanes >= self.runner.threads) or sample is samples[-1]:
                yield group
                group, size, lanes = [], 0, 0

    def _by_ranges(self, samples: list[Sample], scratch: files.PathLike | None) -> list[Counts]:
        """Send the reads' minimizers to ranges of the table, many samples at a time."""
        output = next((url for sample in samples for url in sample.urls), None)
        parent = default_parent(scratch, output, self.runner)
        return [counts for group in self._rounds(samples) for counts in self._round(group, parent)]

    def _round(self, samples: list[Sample], parent: str) -> list[Counts]:
        runner = self.runner
        stamps = list(map(stamps_of, samples))
        lanes = [lane for sample in samples for lane in sample.lanes]
        sources = list(chain(*lanes))
        urls = [source.url for source in sources if source.size is not None]
        inputs = [[source.url for source in lane] for lane in lanes], [x.values for x in stamps]
        work = identity.software(), self.work, inputs, runner.threads, runner.task_memory
        can_resume = len(urls) == len(sources)
        output = next(iter(samples[0].urls), self.database.url)
        with scratch_folder(parent, output, work if can_resume else None) as folder:
            runner = with_access_check(runner, [folder, self.database.table.url, *urls])
            copies = iter(spooled(sources, folder, runner))
            lanes = [list(islice(copies, len(lane))) for lane in lanes]
            judged = iter(self._judge_lanes(lanes, Steps(runner, folder)))
            by_sample = [list(chain(*islice(judged, len(sample.lanes)))) for sample in samples]
            with stage("Writing", sum(map(len, by_sample)), " chunks", runner.progress):
                return [
                    self._write(sample, map(_read_verdicts, own), stamp)
                    for sample, own, stamp in zip(samples, by_sample, stamps, strict=True)
                ]

    def _judge_lanes(self, lanes: list[Lane], run: Steps) -> list[list[tuple[Sections, int]]]:
        """Give the files of verdicts of each lane, in the order of its reads."""
        caller, scheme, table = self.caller, self.database.scheme, self.database.table
        text_bytes = sum(source.likely_text_size for source in chain(*lanes))
        size = steps.chunk_size(scheme, text_bytes, run.runner)
        options = ReadOptions().for_tasks(sum(map(len, lanes)), run.runner.threads)
        sizes = [sum(source.size or 0 for source in lane) for lane in lanes]
        spilled = run.run("Reading", _spill_lane, lanes, caller, options, size, sizes=sizes)
        chunks = steps.chunks_from(chain(*spilled))
        answers = ranges.look_up(chunks, scheme, table, run, caller.rules.min_quality)
        numbered = list(enumerate(chunks))
        judged = iter(run.run("Classifying", _judge_chunk, numbered, caller, answers))
        return [list(islice(judged, len(own))) for own in spilled]
