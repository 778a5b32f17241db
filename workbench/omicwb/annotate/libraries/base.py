"""What every library declares: its files, its options, how to search it and how to filter."""

import hashlib
import importlib.metadata
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit
from omicwb.errors import InputError

FIXED_Z = 61_295_632
"""The number of sequences that InterProScan assumes for the E-values of Pfam and NCBIfam."""


def finite(text: str) -> float:
    """A threshold of nan or inf would silently pass every hit, or none."""
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


@dataclass(frozen=True)
class Library:
    """A library's files and options. Tasks carry it, and read the files where they run."""

    name: str
    files: dict[str, DataFile]
    options: dict[str, Any]
    version: str | None = None

    NAME: ClassVar[str]
    FILES: ClassVar[dict[str, Sequence[str]]]
    """For each role, the names that the file may have, the likeliest first."""
    OPTIONAL: ClassVar[Sequence[str]] = ()
    OPTIONS: ClassVar[dict[str, Any]] = {}
    """For each option, its choices with the default first, or `float` for a positive number."""
    FILTER_VERSION: ClassVar[int] = 1
    """Raise it with any change to a library's results, so that none are taken from a look-up."""
    NEEDS_ALIGNMENT: ClassVar[bool] = False
    BATCH_RESIDUES: ClassVar[int] = 1_000_000
    SEARCH: ClassVar[dict[str, Any]] = {}
    """Options of pyhmmer's pipeline. They fix Z, or E-values would depend on the batch."""
    LAYOUT: ClassVar[str] = "hmmer3"
    """Which of InterProScan's kinds of match its results are written as."""

    def __post_init__(self) -> None:
        """Refuse files or options that do not go together."""

    def engine(self) -> str:
        return f"pyhmmer {importlib.metadata.version('pyhmmer')}"

    def listing(self) -> tuple[str, list[str]]:
        """The role of a file that lists all the models, and its entries in their order."""
        return "", []

    def listed_as(self, name: str) -> str:
        """A model's entry there, from its name or accession."""
        return name

    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        """For one model, in a library of so many."""
        return self.SEARCH

    def search(self, proteins: Sequence[str]) -> list[list[Hit]]:
        from omicwb.annotate.hmm import hmmer3

        return hmmer3.search(self, proteins)

    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        """What is reported of one protein's raw hits."""
        return [hit for hit in hits if hit.included]

    def annotate(self, proteins: Sequence[str]) -> list[list[Hit]]:
        if (engine := self.engine()) != self.identity["engine"]:
            raise InputError(
                f"a worker has {engine}, and the driver {self.identity['engine']}; install one"
                " version on all machines"
            )
        results = []
        for protein, raw in zip(proteins, self.search(proteins), strict=True):
            kept = self.filter(sorted(raw, key=lambda hit: (hit.model, hit.start)), protein)
            kept = [hit.covering(hit.spans) for hit in kept]
            results.append(sorted(kept, key=lambda hit: (hit.start, hit.end, hit.accession)))
        return results

    def require_cutoff(self, hmm: Any, cutoff: str) -> None:
        if getattr(hmm.cutoffs, cutoff) is None:
            raise InputError(
                f"{self.files['models']}: the model {hmm.name} has no {cutoff} cutoff; to search"
                " by E-value, give the file under a name of your own, as in --library mine=FILE"
            )

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides a protein's results."""
        return {
            "library": self.name,
            "files": {role: file.sha256 for role, file in self.files.items()},
            "options": self.SEARCH | self.options,
            "engine": self.engine(),
            "filter": f"{type(self).__name__} {self.FILTER_VERSION}",
        }

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode()).hexdigest()[:32]
