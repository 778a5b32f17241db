"""Tally the k-mers by their counts in the reads and their copies in each assembly.

The same walk writes a small table of marks: the assemblies' k-mers that no read has, and their
hap-mers. Positions are then looked up in that, so the reads' table is read only once.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.kmers.assembly.hapmers import Hapmers
from omicwb.kmers.model.hash_join import counts_of, join
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.stored import StoredKmers, describe
from omicwb.kmers.scan.aligned_ranges import Walk, plan_walks
from omicwb.kmers.scan.placement import scratch_destination
from omicwb.kmers.shuffle.table_writer import TableWriter, Written
from omicwb.lake.store.parts import Destination
from omicwb.lake.store.table import Table

UNSUPPORTED, MATERNAL, PATERNAL = 1, 2, 3  # the marks, which are stored as counts
MOST_COPIES = 5  # stands for any more too

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class CopyNumbers:
    """Distinct k-mers, by their copies in the first and the second assembly."""

    by_count: Ints
    """`[first, second, count in the reads]`. The last count stands for any higher one too."""
    by_mark: Ints
    """`[first, second, mark]`."""

    @classmethod
    def blank(cls, top_count: int) -> "CopyNumbers":
        """Make tallies of no k-mers, for counts up to `top_count`."""
        copies = MOST_COPIES + 1, MOST_COPIES + 1
        return cls(*(np.zeros((*copies, top + 1), np.int64) for top in (top_count, PATERNAL)))

    def add(self, first: Ints, second: Ints, counts: Ints, marks: Ints) -> None:
        """Tally k-mers, given their copies in each assembly, their counts and their marks."""
        cells = np.minimum(first, MOST_COPIES) * (MOST_COPIES + 1) + np.minimum(second, MOST_COPIES)
        for tallies, values in (self.by_count, counts), (self.by_mark, marks):
            width = tallies.shape[-1]
            found = np.bincount(cells * width + np.minimum(values, width - 1))
            tallies.reshape(-1)[: len(found)] += found

    def add_unassembled(self, spectrum: dict[int, int]) -> None:
        """Tally the rest of the reads' `spectrum` as k-mers that neither assembly has."""
        in_reads = np.zeros(self.by_count.shape[-1], np.int64)
        np.add.at(in_reads, np.minimum(list(spectrum), len(in_reads) - 1), list(spectrum.values()))
        self.by_count[0, 0, 1:] = (in_reads - self.by_count.sum(axis=(0, 1)))[1:]


def in_assembly(tallies: Ints, number: int | None) -> Ints:
    """Sum tallies over the k-mers that assembly 0 or 1 has or, given None, that either has."""
    if number is None:
        total: Ints = tallies.sum(axis=(0, 1)) - tallies[0, 0]
    else:
        total = np.moveaxis(tallies, number, 0)[1:].sum(axis=(0, 1))
    return total


@dataclass(frozen=True)
class _Comparer:
    """The work on a walk over the reads, `assemblies` tables, and a table for each parent."""

    assemblies: int
    hapmer_thresholds: list[int]
    top_count: int

    def compare(self, walk: Walk, to: Destination, number: int) -> tuple[Written, CopyNumbers]:
        tallies = CopyNumbers.blank(self.top_count)
        first = walk.first
        with TableWriter(walk.spec, to, number, first) as out:
            for last, window in walk:
                out.add(self._marked(window, first, last, tallies), last)
                first = last + 1
            return out.finish(walk.last), tallies

    def _marked(self, window: list[Rows], first: int, last: int, tallies: CopyNumbers) -> Rows:
        """Tally the assemblies' k-mers in one window, and give those that have a mark."""
        reads, *others = window
        assemblies, parents = others[: self.assemblies], others[self.assemblies :]
        is_one = len(assemblies) == 1
        assembled = assemblies[0] if is_one else join(assemblies, first, last)
        in_first = assembled.counts if is_one else counts_of(assembled, assemblies[0])
        in_reads = counts_of(assembled, reads)
        marks = np.where(in_reads == 0, UNSUPPORTED, 0)
        for parent, inherited in enumerate(parents):
            is_hapmer = counts_of(assembled, inherited) >= self.hapmer_thresholds[parent]
            marks[is_hapmer] = MATERNAL + parent
        tallies.add(in_first, assembled.counts - in_first, in_reads, marks)
        return replace(assembled, counts=marks)[marks > 0]


def _merge(*results: tuple[Written, CopyNumbers]) -> tuple[Written, CopyNumbers]:
    written, tallies = zip(*results, strict=True)
    by_count = np.sum([tally.by_count for tally in tallies], axis=0)
    by_mark = np.sum([tally.by_mark for tally in tallies], axis=0)
    return Written.merge(*written), CopyNumbers(by_count, by_mark)


def compare(
    reads: StoredKmers,
    assemblies: list[StoredKmers],
    hapmers: list[Hapmers],
    top_count: int,
    runner: Runner,
    folder: str,
) -> tuple[CopyNumbers, StoredKmers]:
    """Give the tallies, and the table of marks in `folder`. All the tables have one placement."""
    tables = [reads, *assemblies, *(parent.inherited for parent in hapmers)]
    comparer = _Comparer(len(assemblies), [parent.threshold for parent in hapmers], top_count)
    destination = scratch_destination(folder, "marks")
    graph = Graph()
    results = [
        graph.add(comparer.compare, walk, destination, number)
        for number, walk in enumerate(plan_walks(tables, runner))
    ]
    merged = graph.reduce(_merge, results)
    [(written, tallies)] = runner.run(
        graph, [merged], "Comparing", sum(map(len, tables)), " k-mers"
    )
    tallies.add_unassembled(reads.spectrum())
    marks = Table(folder, describe(reads.spec, written.parts, written.histogram, {}))
    return tallies, StoredKmers(marks)
