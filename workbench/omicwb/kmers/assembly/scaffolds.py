"""Find the marked k-mers along an assembly, and sum them up by scaffold.

Tasks look up pieces of the sequences, and describe each as a line of JSON: its stretches of
k-mers, and its runs of each mark. This process follows the lines in order, so it never holds a
whole chromosome.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Runner
from omicwb.kernels.rules import NO_CODE
from omicwb.kmers.assembly.copy_numbers import MATERNAL, PATERNAL, UNSUPPORTED, Ints
from omicwb.kmers.assembly.phase_blocks import Block, Phaser
from omicwb.kmers.filtering.read_lookup import COUNT_WIDTH, FLAG_WIDTH
from omicwb.kmers.filtering.record_output import Output, Rewriter
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.scan.operations import limit
from omicwb.lake.readers.sequences.records import Records, unpack
from omicwb.lake.readers.sequences.sources import Source

CONTIG = 0  # in place of a mark, for a run of k-mers of any kind between gaps


@dataclass(slots=True)
class Scaffold:
    """What one sequence holds. Each figure counts positions, and not distinct k-mers."""

    name: str
    length: int = 0
    kmers: int = 0
    unsupported: int = 0
    maternal: int = 0
    paternal: int = 0
    blocks: list[Block] = field(default_factory=list)


def _runs(values: NDArray[Any]) -> Ints:
    """List the start, stop and value of each run of equal values other than 0."""
    edges = np.concatenate([[0], 1 + np.flatnonzero(values[1:] != values[:-1]), [len(values)]])
    runs = np.column_stack([edges[:-1], edges[1:], values[edges[:-1]]]).astype(np.int64)
    nonzero: Ints = runs[runs[:, 2] != 0]
    return nonzero


@dataclass(frozen=True)
class _Describer:
    """A renderer of a line for each piece: its scaffold, its start and end there, and its runs."""

    spec: Spec

    def __call__(
        self, mates: list[Records], values: list[NDArray[Any]], tallies: Counter[str]
    ) -> list[Iterable[Any]]:
        return [self._lines(mates[0], values[0])]

    def _contigs(self, letters: NDArray[np.uint8]) -> Ints:
        """List the runs of positions at which a k-mer starts."""
        is_base = (self.spec.letter_codes != NO_CODE).tobytes()
        runs = _runs(np.frombuffer(letters.tobytes().translate(is_base), np.uint8))
        runs[:, 1] -= self.spec.k - 1
        runs[:, 2] = CONTIG
        return runs[runs[:, 0] < runs[:, 1]]

    def _lines(self, records: Records, marks: NDArray[Any]) -> Iterator[bytes]:
        letters, size = records.letters()
        runs = np.concatenate([self._contigs(letters[:size]), _runs(marks[:size])])
        runs = runs[np.argsort(runs[:, 0], kind="stable")]  # a contig stays before its marks
        offsets, _ = unpack(records.sequences)
        firsts = offsets + np.arange(1, len(offsets) + 1)  # a line feed precedes each piece
        edges = np.searchsorted(runs[:, 0], firsts)
        assert records.starts is not None
        pieces = zip(records.ids().to_pylist(), records.starts.to_pylist(), strict=True)
        for piece, (name, start) in enumerate(pieces):
            own = runs[edges[piece] : edges[piece + 1]]
            own[:, :2] += start - firsts[piece]
            end = start + int(offsets[piece + 1] - offsets[piece])
            yield json.dumps([name, start, end, own.tolist()]).encode() + b"\n"


class _Follower:
    """A sink for the lines, which builds `scaffolds` and writes the BED of unsupported k-mers."""

    def __init__(self, k: int, assembly: str, bed: BinaryIO | None) -> None:
        self.scaffolds: list[Scaffold] = []
        self._k = k
        self._assembly = "_".join(assembly.split())  # any blank would part a BED's columns
        self._bed = bed
        self._unfinished = bytearray()
        self._contig: tuple[int, int] | None = None  # where its k-mers start and stop
        self._error: tuple[int, int] | None = None  # the bases of the BED's next line
        self._phaser = Phaser(k)

    def write(self, block: memoryview) -> None:
        whole, line_feed, rest = bytes(block).rpartition(b"\n")
        if line_feed:
            for line in (self._unfinished + whole).split(b"\n"):
                self._add_piece(*json.loads(line))
            self._unfinished.clear()
        self._unfinished += rest

    def _add_piece(self, name: str, piece_start: int, end: int, runs: list[list[int]]) -> None:
        if not piece_start:
            self.close_scaffold()
            self.scaffolds.append(Scaffold(name))
        scaffold = self.scaffolds[-1]
        scaffold.length = end
        for start, stop, mark in runs:
            if mark == CONTIG:
                scaffold.kmers += stop - start
                self._add_contig(start, stop)
            elif mark == UNSUPPORTED:
                scaffold.unsupported += stop - start
                self._add_error(start, stop - 1 + self._k)
            else:
                scaffold.maternal += (stop - start) * (mark == MATERNAL)
                scaffold.paternal += (stop - start) * (mark == PATERNAL)
                self._phaser.add(mark, start, stop)

    def _add_contig(self, start: int, stop: int) -> None:
        if self._contig and self._contig[1] == start:  # it goes on from the piece before
            start = self._contig[0]
        else:
            self._close_contig()
        self._contig = start, stop

    def _close_contig(self) -> None:
        if self._contig:
            start, stop = self._contig
            self.scaffolds[-1].blocks += self._phaser.blocks(start, stop - 1 + self._k)
            self._phaser = Phaser(self._k)
        self._contig = None

    def _add_error(self, start: int, end: int) -> None:
        if self._error and start <= self._error[1]:
            start = self._error[0]
        else:
            self._close_error()
        self._error = start, end

    def _close_error(self) -> None:
        if self._error and self._bed:
            start, end = self._error
            line = f"{self.scaffolds[-1].name}\t{start}\t{end}\t{self._assembly}\n"
            self._bed.write(line.encode(errors="replace"))
        self._error = None

    def close_scaffold(self) -> None:
        self._close_contig()
        self._close_error()


def scan(
    assembly: str,
    source: Source,
    marks: StoredKmers,
    bed: BinaryIO | None,
    runner: Runner,
    folder: str,
) -> list[Scaffold]:
    """Describe each scaffold of an assembly, and add its unsupported stretches to `bed`."""
    width = COUNT_WIDTH if marks.stats().max_count > UNSUPPORTED else FLAG_WIDTH
    rewriter = Rewriter(limit(marks, 1, None), _Describer(marks.spec), width, runner, True)
    follower = _Follower(marks.k, assembly, bed)
    rewriter.run([[source]], [Output(follower)], folder)
    follower.close_scaffold()
    return follower.scaffolds
