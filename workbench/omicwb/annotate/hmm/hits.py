"""One model's match at one place in a protein, and the arithmetic that filters share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

Span = tuple[int, int]
"""A first and a last residue, counted from 1."""
Block = tuple[int, int, int]
"""A run of residues on match states: where it starts in the model and the protein; its length."""


class Hit(NamedTuple):
    """Scores and E-values are rounded as HMMER prints them, since InterProScan ranks those."""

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
    # Only filters see the rest.
    included: bool = True
    blocks: Sequence[Block] = ()

    @property
    def length(self) -> int:
        return self.end - self.start + 1

    @property
    def spans(self) -> list[Span]:
        pairs = (text.split("-") for text in self.fragments.split(",") if text)
        return [(int(first), int(last)) for first, last in pairs] or [(self.start, self.end)]

    @property
    def envelope(self) -> Span:
        return self.envelope_start or self.start, self.envelope_end or self.end

    def covering(self, spans: Sequence[Span]) -> "Hit":
        text = ",".join(f"{first}-{last}" for first, last in spans)
        return self._replace(start=spans[0][0], end=spans[-1][1], fragments=text)

    def shared_with(self, other: "Hit") -> int:
        return max(min(self.end, other.end) - max(self.start, other.start) + 1, 0)


def mask(spans: Iterable[Span]) -> int:
    """A set of residues, as the bits of an int."""
    bits = 0
    for first, last in spans:
        bits |= (2 << last) - (1 << first)
    return bits


def joined(spans: Iterable[Span], gap: int) -> list[Span]:
    """Spans in order, with those that are fewer than `gap` residues apart made one."""
    result: list[Span] = []
    for first, last in spans:
        if result and first - result[-1][1] - 1 < gap:
            first = result.pop()[0]
        result.append((first, last))
    return result


def aligned_spans(hit: Hit) -> list[Span]:
    return [(start, start + length - 1) for _, start, length in hit.blocks]


def blocks_of(model_row: str, protein_row: str, hmm_start: int, start: int) -> list[Block]:
    """From the two rows of an alignment as HMMER shows it."""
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
