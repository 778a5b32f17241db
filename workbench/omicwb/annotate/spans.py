"""Work with stretches of a protein's residues."""

from collections.abc import Iterable

Span = tuple[int, int]
"""A first and a last residue, counted from 1."""


def size(span: Span) -> int:
    """Count the residues of a span."""
    first, last = span
    return last - first + 1


def format_spans(spans: Iterable[Span]) -> str:
    """Write spans as in the column `fragments`: `35-147,256-345`."""
    return ",".join(f"{first}-{last}" for first, last in spans)


def parse_spans(text: str) -> list[Span]:
    """Read what `format_spans` wrote."""
    pairs = (span.split("-") for span in text.split(",") if span)
    return [(int(first), int(last)) for first, last in pairs]


def mask(spans: Iterable[Span]) -> int:
    """Make a set of residues, as the bits of an int."""
    bits = 0
    for first, last in spans:
        bits |= (2 << last) - (1 << first)
    return bits


def joined(spans: Iterable[Span], gap: int) -> list[Span]:
    """Join the spans, given in order, that are fewer than `gap` residues apart."""
    result: list[Span] = []
    for first, last in spans:
        if result and first - result[-1][1] - 1 < gap:
            first = result.pop()[0]
        result.append((first, last))
    return result
