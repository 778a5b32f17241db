"""Look the minimizers of chunks up in a hash table, of which a task holds only one range.

A chunk's hashes are sorted by range into a file of questions. Each range answers its section of
every such file. The chunk's trail, which is the range of each hash, then restores their order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.progress import advance
from omicwb.errors import UsageError
from omicwb.kmers.taxa.database.minimizers import Scan, Scheme
from omicwb.kmers.taxa.database.routes import MOST_RANGES, Routes
from omicwb.kmers.taxa.database.table import Table
from omicwb.kmers.taxa.shuffle.sections import Sections, read_groups, write_sections
from omicwb.kmers.taxa.shuffle.steps import Chunk, Steps, read_chunk

LEAST_RANGE_BITS = 16
HASH_BYTES = 8
RANGE_SHARE = 0.6  # of a task's memory
READ_SHARE = 0.08  # for the hashes that it reads at once, which take four times as much in all
MOST_READ_BYTES = 32 << 20


@dataclass(frozen=True)
class Ranges:
    """A table's cells in ranges of `2 ** bits`, and the bytes that a task may read beside one."""

    capacity: int
    bits: int
    read_bytes: int

    @classmethod
    def fitting(cls, capacity: int, width: int, runner: Runner) -> "Ranges":
        """Choose ranges that fit in a task, and are enough for all threads."""
        affordable = int(runner.task_memory * RANGE_SHARE) // width
        bits = min(affordable, capacity // runner.threads + 1).bit_length() - 1
        read_bytes = min(int(runner.task_memory * READ_SHARE), MOST_READ_BYTES)
        ranges = cls(capacity, max(bits, LEAST_RANGE_BITS), read_bytes)
        if len(ranges) > MOST_RANGES:
            raise UsageError("--memory is too little for so large a database; give more")
        return ranges

    def __len__(self) -> int:
        return (self.capacity - 1 >> self.bits) + 1

    def cells(self, number: int) -> range:
        """Give the cells of one range."""
        return range(number << self.bits, min(number + 1 << self.bits, self.capacity))

    def route(self, hashes: NDArray[np.uint64]) -> Routes:
        """Find the range in which the search for each hash starts."""
        return Routes.of(hashes, self.capacity, range(self.capacity), self.bits)


def _ask(prefix: str, scheme: Scheme, min_quality: int, ranges: Ranges, chunk: Chunk) -> Sections:
    scan = scheme.scan(read_chunk(chunk), min_quality)
    routes = ranges.route(scan.hashes)
    sections = [*routes.split(scan.hashes), *routes, scan.runs, scan.run_edges]
    questions = write_sections(f"{prefix}-questions", sections)
    advance(1)
    return questions


def _answer(
    prefix: str, table: Table, ranges: Ranges, questions: list[Sections], number: int
) -> tuple[Sections, int]:
    cells = table.read(ranges.cells(number))

    def answers() -> Iterator[NDArray[np.uint32]]:
        for group in read_groups([(file, number) for file in questions], ranges.read_bytes):
            nodes = cells.look_up(group.data.view(np.uint64))
            yield from np.split(nodes, group.edges[1:-1] // HASH_BYTES)

    return write_sections(f"{prefix}-answers", answers()), cells.used


class Answered(NamedTuple):
    """The runs of some reads, and the node of each run that asked the table for one."""

    runs: NDArray[np.uint16]
    run_edges: NDArray[np.int64]
    nodes: NDArray[np.uint32]

    @classmethod
    def of(cls, scan: Scan, nodes: NDArray[np.uint32]) -> "Answered":
        """Join a scan with the nodes of its hashes."""
        return cls(scan.runs, scan.run_edges, nodes)


@dataclass(frozen=True)
class Answers:
    """A file of questions for each chunk, and a file of answers for each range."""

    questions: list[Sections]
    answers: list[Sections]

    def read(self, chunk: int) -> Answered:
        """Read the answers for the chunk with this number."""
        after_ranges = range(len(self.answers), len(self.answers) + 4)
        trail, edges, runs, run_edges = self.questions[chunk].read(after_ranges)
        [by_range] = read_groups([(file, chunk) for file in self.answers])
        routes = Routes(trail.view(np.uint16), edges.view(np.int64))
        nodes = routes.restore(by_range.data.view(np.uint32))
        return Answered(runs.view(np.uint16), run_edges.view(np.int64), nodes)


def look_up(
    chunks: Sequence[Chunk], scheme: Scheme, table: Table, steps: Steps, min_quality: int = 0
) -> Answers:
    """Find the nodes of all the chunks' minimizers, in one pass over the table."""
    ranges = Ranges.fitting(table.capacity, table.width, steps.runner)
    asked = steps.run("Finding minimizers", _ask, chunks, scheme, min_quality, ranges)
    questions = [Sections(*file) for file in asked]
    numbers = range(len(ranges))
    sizes = [len(ranges.cells(number)) * table.width for number in numbers]
    done = steps.run("Looking up", _answer, numbers, table, ranges, questions, sizes=sizes)
    table.check_used(sum(used for _, used in done))
    return Answers(questions, [Sections(*file) for file, _ in done])
