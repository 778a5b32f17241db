"""Turn the input into clean proteins, and keep them on disk in input order."""

import hashlib
import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from omicwb.annotate.inputs import orfs
from omicwb.annotate.inputs.gene import Gene
from omicwb.annotate.inputs.orfs import Orf
from omicwb.annotate.inputs.records import Records
from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.records import read_records
from omicwb.lake.readers.sequences.sources import Source

log = logging.getLogger("omicwb")

CHUNK = 4_000_000
"""The residues that the driver holds at once, with `OVERHEAD` more for each protein."""
OVERHEAD = 100
_ENOUGH_LETTERS = 60  # from which on it is no chance that all are bases
_SAMPLED_RECORDS, _SAMPLED_LETTERS = 100, 10_000  # that show whether the input is DNA
_MOST_OTHER_LETTERS = 0.1  # the share of them in DNA that are not bases
_NAMED_IDS = 10  # in a warning
_GAP_SIGN = re.compile(r"[^A-Z*]")
_NO_BASE = re.compile(r"[^ACGTURYMKSWHBVDNX]")
_ONLY_BASES = re.compile(r"(?=.*A)(?=.*C)(?=.*G)(?=.*[TU])")
_BASES = re.compile(rf"[ACGTUN]{{{_ENOUGH_LETTERS},}}")


class Protein(NamedTuple):
    """A clean protein: a record of the input, or an ORF or a gene of one."""

    id: str
    description: str
    md5: str
    sequence: str
    orf: Orf | None = None

    @property
    def gene(self) -> Gene | None:
        """Its gene, in a scan of genomes."""
        return self.orf.gene if self.orf else None

    @property
    def record_md5(self) -> str:
        """The MD5 that tells records with one id apart. Two contigs may have an ORF in common."""
        return self.orf.source_md5 if self.orf else self.md5

    @property
    def opens_record(self) -> bool:
        """Whether it is the first protein of its record."""
        return not self.orf or self.orf.id == "orf1"


class Contig(NamedTuple):
    """A nucleotide record, with its number in the input."""

    record: int
    id: str
    description: str
    sequence: str
    genome: str = ""


@dataclass
class GenomeFacts:
    """What a scan records of a genome."""

    name: str
    metadata: dict[str, Any]
    """The other columns of its row in a sample sheet."""
    method: str = ""
    """How its genes were found: `gff`, or Prodigal's `single` or `meta` mode."""
    bases: int = 0
    proteins: int = 0
    circular: list[str] = field(default_factory=list)
    """The contigs that its gene models say are circular."""


def md5_of(sequence: str) -> str:
    """Hash a sequence, as InterProScan does to identify it."""
    return hashlib.md5(sequence.encode(), usedforsecurity=False).hexdigest()


@dataclass
class Tally:
    """How often something was met, and the first few ids."""

    count: int = 0
    ids: list[str] = field(default_factory=list)

    def add(self, name: str) -> None:
        """Count one more."""
        self.count += 1
        if len(self.ids) < _NAMED_IDS and name not in self.ids:
            self.ids.append(name)

    def warn(self, what: str) -> None:
        """Log the count and the ids, if there are any."""
        if self.count:
            more = ", ..." if self.count > len(self.ids) == _NAMED_IDS else ""
            log.warning("%s: %s (%s%s).", what, f"{self.count:,}", ", ".join(self.ids), more)


def _is_dna(sequences: list[bytes]) -> bool:
    sample = b"".join(sequence[:_SAMPLED_LETTERS] for sequence in sequences[:_SAMPLED_RECORDS])
    letters = sample.upper().translate(None, b"X-.*~?")
    others = letters.translate(None, b"ACGTUN")
    return len(letters) >= _ENOUGH_LETTERS and len(others) / len(letters) < _MOST_OTHER_LETTERS


class Input:
    """The proteins of a scan's input, with counts of what was mended or left out.

    `kind` is `protein`, `nucleotide`, or None until the first records have shown which.
    """

    def __init__(
        self, kind: str | None, code: int, shortest_orf: int, scratch: files.PathLike | None
    ) -> None:
        self.kind = kind
        self._is_kind_given = kind is not None
        self._code, self._shortest = code, shortest_orf
        self.chunks: Records[Protein] = Records(scratch)
        self.contigs: Records[Contig] = Records(scratch)
        self.genomes: list[GenomeFacts] = []
        self.records = self.proteins = self.final_stops = 0
        self.empty, self.inner_stops = Tally(), Tally()

    def read(self, sources: Iterable[Source]) -> None:
        """Read and check every record, and keep the proteins in chunks."""
        self.keep(itertools.chain.from_iterable(map(self._proteins, sources)))

    def keep(self, proteins: Iterable[Protein]) -> None:
        """Keep all the proteins of the input, in chunks."""
        chunk, size = [], 0
        for protein in proteins:
            chunk.append(protein)
            self.proteins += 1
            size += len(protein.sequence) + OVERHEAD
            if size >= CHUNK:
                self.chunks.append(chunk)
                chunk, size = [], 0
        if chunk:
            self.chunks.append(chunk)
        self.empty.warn("Empty records, which are left out")
        self.inner_stops.warn("Proteins with `*` inside, which is read as X")

    def _proteins(self, source: Source) -> Iterator[Protein]:
        before = self.records
        for record in self._records(source, ""):
            if isinstance(record, Contig):
                yield from self._translate(record)
            else:
                yield record
        if self.records == before:
            log.warning("%s holds no sequences.", source.name)

    def read_contigs(self, source: Source, genome: str) -> Iterator[Contig]:
        """Read, check and keep the nucleotide records of a genome."""
        return (record for record in self._records(source, genome) if isinstance(record, Contig))

    def _records(self, source: Source, genome: str) -> Iterator[Protein | Contig]:
        for batch in read_records(source):
            sequences, contigs = batch.sequences.to_pylist(), []
            if self.kind is None and any(sequences):
                self.kind = "nucleotide" if _is_dna(list(filter(None, sequences))) else "protein"
            rows = zip(batch.titles.to_pylist(), sequences, strict=True)
            for number, (title, letters) in enumerate(rows, batch.first + 1):
                name, description = [*title.decode(errors="replace").split(None, 1), "", ""][:2]
                description, text = description.rstrip(), letters.decode().upper()
                if self.kind == "protein" and text.endswith("."):  # gffread's way to write a stop
                    text = text[:-1] + "*"
                self.records += 1
                if not text.strip("*"):
                    self.empty.add(name or f"record {number}")
                elif fault := self._fault(name, text):
                    record = f"record {number}, {name}" if name else f"record {number}"
                    raise InputError(f"{source.name}, {record}: {fault}")
                elif self.kind == "protein":
                    yield self._protein(name, description, text)
                else:
                    contigs.append(Contig(self.records, name, description, text, genome))
                    yield contigs[-1]
            if contigs:
                self.contigs.append(contigs)

    def _fault(self, name: str, text: str) -> str | None:
        if not name:
            return "the title is empty; give the record an id"
        if not text.isalpha() and (gap := _GAP_SIGN.search(text)):
            return f"{gap[0]!r} at position {gap.start() + 1} is a gap; give unaligned sequences"
        if self.kind == "nucleotide" and (other := _NO_BASE.search(text)):
            remedy = "annotate proteins and nucleotides in separate runs"
            if self.genomes:
                remedy = "genes are found in DNA, and proteins need no --genes or --gff"
            return f"{other[0]!r} at position {other.start() + 1} is not a nucleotide; {remedy}"
        dna = self.kind == "protein" and not self._is_kind_given and _BASES.fullmatch(text)
        if dna and _ONLY_BASES.match(text):
            return "it is DNA or RNA among proteins; remove it, or insist with --type protein"
        return None

    def _protein(self, name: str, description: str, text: str) -> Protein:
        self.final_stops += text.endswith("*")
        text = text.rstrip("*")
        if "*" in text:
            self.inner_stops.add(name)
            text = text.replace("*", "X")
        return Protein(name, description, md5_of(text), text)

    def _translate(self, contig: Contig) -> Iterator[Protein]:
        frames = orfs.find(contig.sequence, self._code, self._shortest)
        md5 = md5_of(contig.sequence)
        for number, (text, start, end, strand) in enumerate(frames, 1):
            orf = Orf(contig.record, contig.id, f"orf{number}", start, end, strand, md5)
            yield Protein(f"{contig.id}_{orf.id}", orf.describe(len(text)), md5_of(text), text, orf)
