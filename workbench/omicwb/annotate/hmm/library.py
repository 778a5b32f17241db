"""Say what a search needs to know about a library of profile HMMs."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from omicwb.annotate.cache import DataFile

PREFILTER_VERSION = 2
"""Raise it with any change to the pairs that a fast search tries, or to the prefilter's index."""


class Searchable(Protocol):
    """The part of `libraries.base.Library` that searches use."""

    SEARCH: ClassVar[dict[str, Any]]
    NEEDS_ALIGNMENT: ClassVar[bool]

    @property
    def name(self) -> str:
        """The name that its hits carry."""

    @property
    def files(self) -> Mapping[str, DataFile]:
        """Its files, of which `models` is searched."""

    @property
    def fast(self) -> bool:
        """Whether only the pairs of protein and model that share a seed are searched."""

    def listing(self) -> tuple[str, list[str]]:
        """Give the role of a file that lists all the models, and its entries in their order."""

    def listed_as(self, name: str) -> str:
        """Give a model's entry in the listing."""

    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        """Choose pyhmmer's options for one model."""
