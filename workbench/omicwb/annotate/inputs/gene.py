"""Describe a protein-coding gene, and find where its residues lie on its contig."""

from typing import NamedTuple

from omicwb.annotate.spans import Span, size


class Gene(NamedTuple):
    """One coding sequence of a gene. A gene with several isoforms has one of these for each."""

    id: str
    protein_id: str
    strand: str
    pieces: tuple[Span, ...]
    """The coding exons with any stop codon, in the order in which they are translated."""
    code: int
    source: str
    """The program or database that found it."""
    lacks_start: bool = False
    lacks_stop: bool = False
    phase: int = 0
    """The bases before the first whole codon."""
    transcript: str | None = None
    name: str | None = None
    product: str | None = None
    recoded: tuple[tuple[int, str], ...] = ()
    """The first base of each stop codon that is read as a residue, and that residue."""

    @property
    def partial(self) -> str:
        """Whether it is cut on the contig's left and on its right, as Prodigal writes: `10`."""
        ends = f"{self.lacks_start:d}{self.lacks_stop:d}"
        return ends if self.strand == "+" else ends[::-1]

    def spans(self, first: int, last: int) -> list[Span]:
        """List the stretches of the contig that encode some residues, from left to right."""
        begin, end = self.phase + 3 * (first - 1), self.phase + 3 * last
        spans = []
        for left, right in self.pieces:
            length = size((left, right))
            skipped, taken = max(begin, 0), min(end, length)
            if skipped < taken and self.strand == "+":
                spans.append((left + skipped, left + taken - 1))
            elif skipped < taken:
                spans.append((right - taken + 1, right - skipped))
            begin, end = begin - length, end - length
        return sorted(spans)
