"""Say what every analysis does: it takes proteins, and gives their matches.

The pipeline, the look-up and the output formats know nothing else about an analysis.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypedDict

from omicwb.annotate.cache import DataFile
from omicwb.annotate.spans import Span, parse_spans

CONFIRMED, UNCONFIRMED = "STRONG", "NONE"
"""The levels of a pattern's match, by InterProScan's names."""


class Site(NamedTuple):
    """Residues of a match that have one role, such as binding a metal."""

    description: str
    residues: list[tuple[int, int, str]]
    """The start, the end and the letters of each piece."""
    label: str | None = None
    group: int = 0
    hmm_start: int = 0
    hmm_end: int = 0


def format_sites(sites: Sequence[Site]) -> str | None:
    """Write sites as in the column `sites`, which is a JSON list of objects."""
    return json.dumps([site._asdict() for site in sites]) if sites else None


def parse_sites(text: str | None) -> list[Site]:
    """Read what `format_sites` wrote."""
    return [Site(**site) for site in json.loads(text or "[]")]


class Match(NamedTuple):
    """One signature at one place in a protein. What an analysis does not measure stays None.

    The fields are in the order of the look-up's columns.
    """

    library: str
    accession: str
    model: str
    name: str | None
    description: str | None
    start: int
    end: int
    evalue: float | None = None
    score: float | None = None
    sequence_evalue: float | None = None
    sequence_score: float | None = None
    model_start: int | None = None
    model_end: int | None = None
    model_length: int | None = None
    envelope_start: int | None = None
    envelope_end: int | None = None
    fragments: str = ""
    """The pieces of a match that has gaps, as `spans.format_spans` writes them."""
    # The details, which only an analysis with `HAS_DETAILS` gives.
    alignment: str | None = None
    """The residues, with those that the model does not score in lower case, and `-` for gaps."""
    level: str | None = None
    """Whether a pattern's match is `CONFIRMED` or `UNCONFIRMED`."""
    sites: str | None = None
    """As `format_sites` writes them."""

    @property
    def spans(self) -> list[Span]:
        """The pieces of the protein that match."""
        return parse_spans(self.fragments) or [(self.start, self.end)]


class Identity(TypedDict):
    """All that decides the matches of a protein."""

    library: str
    files: dict[str, str]
    options: dict[str, Any]
    engine: str
    filter: str


class Analysis(Protocol):
    """A way to find matches in proteins. It is pickled, and searches wherever its tasks run."""

    BATCH_RESIDUES: ClassVar[int]
    """The most residues that one task should search."""
    LAYOUT: ClassVar[str]
    """InterProScan's name for this kind of match, which decides its fields in JSON and XML."""
    HAS_DETAILS: ClassVar[bool]
    """Whether its matches may have an alignment, a level or sites."""

    @property
    def name(self) -> str:
        """The name in the column `library`."""

    @property
    def version(self) -> str | None:
        """The release of its data, if that is known."""

    @property
    def fast(self) -> bool:
        """Whether it may miss a few matches to save time."""

    @property
    def files(self) -> Mapping[str, DataFile]:
        """The files that every worker must reach, by their roles."""

    @property
    def identity(self) -> Identity:
        """What the table `annotate.libraries` says about it."""

    @property
    def key(self) -> str:
        """A hash of the identity, under which the look-up keeps its matches."""

    def in_fast_mode(self) -> Self:
        """Give the form that is `fast`, under another key, or itself if it has none."""

    def annotate(self, proteins: Sequence[str]) -> list[list[Match]]:
        """Find the matches of each protein. They must not depend on the other proteins."""
