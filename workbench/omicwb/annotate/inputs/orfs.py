"""Find open reading frames: from stop to stop, in six frames, with no need of a start codon."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.annotate.inputs.gene import Gene
from omicwb.errors import UsageError

_BASES = "ACGTRYMKSWHBVDN"
_COMPLEMENT = str.maketrans(f"{_BASES}U", "TGCAYRKMSWDVBHNA")
# Each letter's place in `_BASES`, with U read as T and X as N.
_CODES = bytes.maketrans(f"{_BASES}UX".encode(), bytes(map(_BASES.index, f"{_BASES}TN")))
_GAP = re.compile(rb"X{1000,}")  # between the contigs of a scaffold


class Orf(NamedTuple):
    """Where a protein is encoded. `start` is below `end` on both strands, and there is no stop."""

    record: int
    source_id: str
    id: str
    start: int
    end: int
    strand: str
    source_md5: str
    gene: Gene | None = None
    """Its gene, unless it is only a stretch from stop to stop."""
    genome: str = ""

    def describe(self, length: int) -> str:
        """Write the description of its protein, which has so many residues."""
        ends = f"{self.start}..{self.end}" if self.strand == "+" else f"{self.end}..{self.start}"
        return f"source={self.source_id} coords={ends} length={length}"

    def place(self, first: int, last: int) -> tuple[int, int]:
        """Give the first and last base that encode some residues."""
        if self.gene:
            spans = self.gene.spans(first, last)
            return spans[0][0], spans[-1][1]
        if self.strand == "+":
            return self.start + 3 * (first - 1), self.start + 3 * last - 1
        return self.end - 3 * last + 1, self.end - 3 * (first - 1)


@functools.cache
def codon_tables(number: int) -> tuple[bytes, bytes]:
    """List the residue of each codon, and of its reverse complement, by the codon's `_CODES`."""
    from pyhmmer import easel

    try:
        code: Any = easel.GeneticCode(number)
    except (ValueError, TypeError, OverflowError):
        raise UsageError(
            f"--genetic-code must be one of NCBI's 1-6, 9-14, 16 and 21-25, not {number!r}"
        ) from None
    codons = list(map("".join, itertools.product(_BASES, repeat=3)))
    forward, reverse = (
        code.amino_alphabet.decode(code.translate(code.nucleotide_alphabet.encode(text))).encode()
        for text in (
            "".join(codons),
            "".join(codon[::-1] for codon in codons).translate(_COMPLEMENT),
        )
    )
    return forward, reverse


def reverse_complement(bases: str) -> str:
    """Give the other strand."""
    return bases[::-1].translate(_COMPLEMENT)


def _codons(bases: str) -> NDArray[np.uint16]:
    """Give the number of the codon that begins at each base."""
    codes = np.frombuffer(bases.encode().translate(_CODES), np.uint8).astype(np.uint16)
    return codes[:-2] * len(_BASES) ** 2 + codes[1:-1] * len(_BASES) + codes[2:]


def translate(bases: str, code: int) -> str:
    """Translate the whole codons from the first base on. A stop is `*`."""
    table = np.frombuffer(codon_tables(code)[0], np.uint8)
    return table[_codons(bases)[::3]].tobytes().decode()


def find(bases: str, code: int, shortest: int) -> Iterator[tuple[str, int, int, str]]:
    """Yield each ORF's protein, start, end and strand, frame by frame."""
    codons = _codons(bases)
    stretch = re.compile(rb"(?<![^*])[^*]{%d,}" % shortest)
    for strand, table in zip("+-", codon_tables(code), strict=True):
        residues = np.frombuffer(table, np.uint8)[codons if strand == "+" else codons[::-1]]
        for frame in range(3):
            text = _GAP.sub(lambda gap: b"*" * len(gap[0]), residues[frame::3].tobytes())
            for orf in stretch.finditer(text):
                start, end = frame + 3 * orf.start() + 1, frame + 3 * orf.end()
                if strand == "-":
                    start, end = len(bases) + 1 - end, len(bases) + 1 - start
                yield orf[0].decode(), start, end, strand
