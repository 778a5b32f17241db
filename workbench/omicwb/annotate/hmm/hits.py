"""Hold the raw hits of profile HMMs, which a library's filter makes into matches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from omicwb.annotate.analysis import Match
from omicwb.annotate.spans import Span, format_spans, parse_spans

Block = tuple[int, int, int]
"""A run of residues on match states: where it starts in the model and the protein; its length."""


class Hit(NamedTuple):
    """One model's hit at one place in a protein. Its first fields are those of a `Match`.

    Scores and E-values are rounded as HMMER prints them, since InterProScan ranks those.
    """

    library: str
    accession: str
    model: str
    name: str | None
    description: str | None
    start: int
    end: int
    evalue: float
    score: float
    sequence_evalue: float
    sequence_score: float
    hmm_start: int
    hmm_end: int
    hmm_length: int
    envelope_start: int | None = None
    envelope_end: int | None = None
    fragments: str = ""
    # Only filters see these two.
    included: bool = True
    blocks: Sequence[Block] = ()
    sites: str | None = None
    """As in a `Match`, which gets them too."""

    @property
    def length(self) -> int:
        """The residues from its start to its end."""
        return self.end - self.start + 1

    @property
    def columns(self) -> int:
        """The columns of the model that it spans."""
        return self.hmm_end - self.hmm_start + 1

    @property
    def spans(self) -> list[Span]:
        """The pieces of the protein that it covers."""
        return parse_spans(self.fragments) or [(self.start, self.end)]

    @property
    def envelope(self) -> Span:
        """HMMER's envelope or, for a search that gives none, the alignment's ends."""
        return self.envelope_start or self.start, self.envelope_end or self.end

    def covering(self, spans: Sequence[Span]) -> "Hit":
        """Copy the hit, with these pieces in place of its own."""
        return self._replace(start=spans[0][0], end=spans[-1][1], fragments=format_spans(spans))

    def shared_with(self, other: "Hit") -> int:
        """Count the residues in which two hits overlap."""
        return max(min(self.end, other.end) - max(self.start, other.start) + 1, 0)

    def residue_at(self, column: int) -> int | None:
        """Find the residue that is aligned to a column of the model, if any is."""
        for first, start, length in self.blocks:
            if first <= column < first + length:
                return start + column - first
        return None

    def as_match(self) -> Match:
        """Drop the fields that only filters see."""
        shared: Sequence[Any] = self.covering(self.spans)[: self._fields.index("included")]
        return Match(*shared)._replace(sites=self.sites)


def aligned_spans(hit: Hit) -> list[Span]:
    """List the runs of residues that lie on match states."""
    return [(start, start + length - 1) for _, start, length in hit.blocks]


def blocks_of(model_row: str, protein_row: str, hmm_start: int, start: int) -> list[Block]:
    """Find the blocks in the two rows of an alignment, as HMMER shows it."""
    blocks: list[Block] = []
    run = 0
    for state, residue in zip(model_row + ".", protein_row + "-", strict=True):
        if state != "." and residue != "-":
            run += 1
        elif run:
            blocks.append((hmm_start - run, start - run, run))
            run = 0
        hmm_start += state != "."
        start += residue != "-"
    return blocks
