"""Say what every analysis does: it takes proteins, and gives their matches.

The pipeline, the look-up and the output formats know nothing else about an analysis.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypedDict

from omicwb.annotate.cache import DataFile
from omicwb.annotate.spans import Span, parse_spans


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

    @property
    def name(self) -> str:
        """The name in the column `library`."""

    @property
    def version(self) -> str | None:
        """The release of its data, if that is known."""

    @property
    def files(self) -> Mapping[str, DataFile]:
        """The files that every worker must reach, by their roles."""

    @property
    def identity(self) -> Identity:
        """What the table `annotate.libraries` says about it."""

    @property
    def key(self) -> str:
        """A hash of the identity, under which the look-up keeps its matches."""

    def annotate(self, proteins: Sequence[str]) -> list[list[Match]]:
        """Find the matches of each protein. They must not depend on the other proteins."""
