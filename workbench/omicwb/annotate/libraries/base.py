"""Give the base classes of analyses: any member database, and a library of profile HMMs."""

import hashlib
import importlib.metadata
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from typing_extensions import override

from omicwb.annotate.analysis import Identity, Match
from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.hmm.library import PREFILTER_VERSION
from omicwb.errors import InputError

FIXED_Z = 61_295_632
"""The number of sequences that InterProScan assumes for the E-values of Pfam and NCBIfam."""


class NotInstalledError(InputError):
    """A file or a program that a library needs is absent."""


def finite(text: str) -> float:
    """Read a threshold. One of nan or inf would silently pass every hit, or none."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(text)
    return number


@dataclass(frozen=True)
class MemberDatabase:
    """An `Analysis` that users name, with its files and options. A subclass gives `annotate`."""

    name: str
    files: dict[str, DataFile]
    options: dict[str, Any]
    version: str | None = None
    fast: bool = False

    NAME: ClassVar[str]
    FILES: ClassVar[dict[str, Sequence[str]]] = {}
    """The names that each role's file may have, the likeliest first. The first role is the main.

    A name with a `/`, such as `profiles/*.prf`, stands for all the files that fit, joined.
    """
    OPTIONAL: ClassVar[Sequence[str]] = ()
    """The roles whose files may be absent."""
    SUBFOLDERS: ClassVar[Sequence[str]] = ()
    """Where else in its folder the files may be."""
    OPTIONS: ClassVar[dict[str, Any]] = {}
    """For each option, its choices with the default first, or `float` for a positive number."""
    SEARCH: ClassVar[dict[str, Any]] = {}
    """The settings that users cannot change."""
    FILTER_VERSION: ClassVar[int] = 1
    """Raise it with any change to the results, so that old ones are not taken from a look-up."""
    BATCH_RESIDUES: ClassVar[int] = 1_000_000
    LAYOUT: ClassVar[str] = "patternscan"
    HAS_DETAILS: ClassVar[bool] = False

    def __post_init__(self) -> None:
        """Refuse files or options that do not go together."""

    def in_fast_mode(self) -> Self:
        """Give the form that may miss a few matches to save time, or itself if it has none."""
        return self

    def engine(self) -> str:
        """Name the program that searches, with its version if the results depend on that."""
        return "omicwb"

    def annotate(self, proteins: Sequence[str]) -> list[list[Match]]:
        """Find the matches of each protein."""
        raise NotImplementedError

    @cached_property
    def identity(self) -> Identity:
        """All that decides the matches of a protein."""
        return {
            "library": self.name,
            "files": {role: file.sha256 for role, file in self.files.items()},
            "options": self.SEARCH | self.options,
            "engine": self.engine(),
            "filter": f"{type(self).__name__} {self.FILTER_VERSION}",
        }

    @cached_property
    def key(self) -> str:
        """A hash of the identity, under which the look-up keeps the matches."""
        return hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode()).hexdigest()[:32]


class Library(MemberDatabase):
    """Profile HMMs, in the file with the role `models`, and a filter for their hits.

    `SEARCH` holds options of pyhmmer's pipeline. It fixes Z, or E-values would depend on the batch.
    """

    NEEDS_ALIGNMENT: ClassVar[bool] = False
    """Whether the filter reads each hit's `blocks`."""
    LAYOUT = "hmmer3"

    @override
    def in_fast_mode(self) -> Self:
        return replace(self, fast=True)

    @override
    def engine(self) -> str:
        # The engine is part of the key, so fast and exact results never meet in the look-up.
        prefilter = f" with fast prefilter {PREFILTER_VERSION}" if self.fast else ""
        return f"pyhmmer {importlib.metadata.version('pyhmmer')}{prefilter}"

    def listing(self) -> tuple[str, list[str]]:
        """Give the role of a file that lists all the models, and its entries in their order."""
        return "", []

    def listed_as(self, name: str) -> str:
        """Give a model's entry in the listing, from its name or accession."""
        return name

    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        """Choose pyhmmer's options for one model, in a library of so many `models`."""
        return self.SEARCH

    def search(self, proteins: Sequence[str]) -> list[list[Hit]]:
        """Find the raw hits of each protein."""
        from omicwb.annotate.hmm import hmmer3  # which loads pyhmmer

        return hmmer3.search(self, proteins)

    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        """Choose what to report of one protein's raw hits."""
        return [hit for hit in hits if hit.included]

    def raw_hits(self, proteins: Sequence[str]) -> list[list[Hit]]:
        """Search with the engine that the key names, and order each protein's hits by model."""
        engine = self.engine()
        if engine != self.identity["engine"]:
            raise InputError(
                f"a worker has {engine}, and the driver {self.identity['engine']}; install one"
                " version on all machines"
            )
        found = self.search(proteins)
        return [sorted(hits, key=lambda hit: (hit.model, hit.start)) for hits in found]

    @override
    def annotate(self, proteins: Sequence[str]) -> list[list[Match]]:
        pairs = zip(self.raw_hits(proteins), proteins, strict=True)
        return [[hit.as_match() for hit in self.filter(hits, protein)] for hits, protein in pairs]

    def require_cutoff(self, hmm: Any, cutoff: str) -> None:
        """Refuse a model that lacks this kind of cutoff."""
        if getattr(hmm.cutoffs, cutoff) is None:
            raise InputError(
                f"{self.files['models']}: the model {hmm.name} has no {cutoff} cutoff; to search"
                " by E-value, give the file under a name of your own, as in --library mine=FILE"
            )
