"""Call the genes of prokaryotes with Prodigal, as tasks on the cluster."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.annotate.inputs.gene import Gene
from omicwb.annotate.inputs.proteins import Contig
from omicwb.annotate.inputs.records import Records
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files

BACTERIAL_CODE = 11
SINGLE, META = "single", "meta"
LEAST_TO_TRAIN, ENOUGH_TO_TRAIN, MOST_TO_TRAIN = 20_000, 100_000, 32_000_000  # Prodigal's, in bases
TASK_BASES = 1_000_000  # of a metagenome

_Rows = NDArray[np.int64]
"""For each gene: its record, left and right ends, strand, whether each end is cut, and code."""
_COLUMNS = 7


class _Piece(NamedTuple):
    """The contigs of one task. With a `code` they are a whole genome, to train on."""

    genome: str
    partition: int
    code: int | None


def pyrodigal() -> Any:
    """Import pyrodigal, which is optional because its licence is the GPL."""
    try:
        import pyrodigal
    except ImportError:
        raise UsageError("calling genes needs the `genes` extra: pip install pyrodigal") from None
    return pyrodigal


def _call(contigs: Records[Contig], piece: _Piece) -> _Rows:
    """Find the genes of a piece. They may run off a contig, but never across a gap of Ns."""
    own = list(contigs.read(piece.partition))
    sequences = [contig.sequence.replace("U", "T") for contig in own]
    finder = pyrodigal().GeneFinder(meta=piece.code is None, mask=True)
    if piece.code is not None:
        finder.train(*sequences, translation_table=piece.code)
    rows = []
    for contig, sequence in zip(own, sequences, strict=True):
        for gene in finder.find_genes(sequence):
            place = contig.record, gene.begin, gene.end, gene.strand
            rows.append((*place, gene.partial_begin, gene.partial_end, gene.translation_table))
        advance(len(sequence))
    return np.array(rows, np.int64).reshape(-1, _COLUMNS)


def _gene(name: str, row: list[int]) -> Gene:
    _, left, right, strand, cut_left, cut_right, code = row
    lacks_start, lacks_stop = (cut_left, cut_right) if strand > 0 else (cut_right, cut_left)
    sign = "+" if strand > 0 else "-"
    return Gene(
        name, name, sign, ((left, right),), code, "Prodigal", bool(lacks_start), bool(lacks_stop)
    )


def _in_pieces(contigs: Iterable[Contig], bases: int) -> Iterator[list[Contig]]:
    """Group contigs, and end a group once it has over so many bases."""
    piece, size = [], 0
    for contig in contigs:
        piece.append(contig)
        size += len(contig.sequence)
        if size > bases:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


class Caller:
    """Collects the contigs of genomes, calls all their genes at once, and gives them out."""

    def __init__(self, meta: bool, code: int | None, scratch: files.PathLike | None) -> None:
        self._meta, self._code = meta, code
        self._contigs: Records[Contig] = Records(scratch)
        self._pieces: list[_Piece] = []
        self._bases = 0
        self._found: dict[str, _Rows] = {}
        self.modes: dict[str, str] = {}
        """For each genome, whether Prodigal trained on it or used its ready models."""

    def add(self, genome: str, contigs: Iterable[Contig]) -> None:
        """Take the contigs of a genome."""
        self.modes[genome] = META
        for piece in _in_pieces(contigs, TASK_BASES if self._meta else MOST_TO_TRAIN):
            bases = sum(len(contig.sequence) for contig in piece)
            code = None if self._meta else self._training_code(genome, bases)
            if code is not None:
                self.modes[genome] = SINGLE
            self._pieces.append(_Piece(genome, self._contigs.partitions, code))
            self._contigs.append(piece)
            self._bases += bases

    def _training_code(self, genome: str, bases: int) -> int | None:
        """Choose the code to train with, or None if the genome is too short to train on."""
        if bases > MOST_TO_TRAIN:
            raise InputError(
                f"{genome} has over {MOST_TO_TRAIN:,} bases, which no one prokaryote has; use"
                " --meta for a metagenome, or --gff for a eukaryote"
            )
        if self._code is None:
            return BACTERIAL_CODE if bases >= ENOUGH_TO_TRAIN else None
        if bases < LEAST_TO_TRAIN:
            raise InputError(
                f"{genome} has under {LEAST_TO_TRAIN:,} bases, too few to train on, and"
                " Prodigal's ready models choose their own code; leave out --genetic-code"
            )
        return self._code

    def run(self, runner: Runner, folder: str) -> None:
        """Call the genes. All the runner's workers must reach `folder`."""
        if not self._pieces:
            return
        url = f"{folder}/genomes"
        self._contigs.share(url)
        graph = Graph()
        contigs = graph.share(self._contigs)
        tasks = [graph.add(_call, contigs, piece) for piece in self._pieces]
        results = runner.run(graph, tasks, "Calling genes", self._bases, "bp")
        files.remove(url)
        pairs = zip(self._pieces, results, strict=True)
        for genome, group in itertools.groupby(pairs, lambda pair: pair[0].genome):
            # By columns, so that `genes` can search the records in place.
            self._found[genome] = np.asfortranarray(np.concatenate([rows for _, rows in group]))

    def genes(self, contig: Contig) -> list[Gene]:
        """List the genes of a contig from left to right, named as Prodigal names them."""
        rows = self._found[contig.genome]
        first, last = np.searchsorted(rows[:, 0], [contig.record, contig.record + 1])
        numbered = enumerate(rows[first:last].tolist(), 1)
        return [_gene(f"{contig.id}_{number}", row) for number, row in numbered]
