"""Open a stored k-mer table, and tell what its manifest says. Nothing here reads rows."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from omicwb.errors import StorageError, UsageError
from omicwb.kmers.model.spec import Spec
from omicwb.lake.fs.files import PathLike, is_remote, redact
from omicwb.lake.kmer_codec import KmerCodec
from omicwb.lake.store.manifest import Manifest, Part
from omicwb.lake.store.sample_sets import is_set
from omicwb.lake.store.table import PartFile, Table

log = logging.getLogger("omicwb")

KIND = "kmers"


@dataclass(frozen=True)
class Stats:
    """A table's totals. `total` sums all counts, and `singletons` have a count of 1.

    Those of a sketch are of the k-mers that it holds, which are one in `scaled`.
    """

    k: int
    alphabet: str
    canonical: bool
    total: int
    distinct: int
    singletons: int
    max_count: int
    scaled: int


def describe(
    spec: Spec, parts: list[Part], histogram: Mapping[int, int], provenance: dict[str, Any]
) -> Manifest:
    """Make the manifest of a table whose parts have been written."""
    properties = {
        **spec.properties,
        "total": sum(count * kmers for count, kmers in histogram.items()),
        "distinct": sum(histogram.values()),
        "singletons": histogram.get(1, 0),
        "max_count": max(histogram, default=0),
        "histogram": sorted(map(list, histogram.items())),
    }
    columns = [{"name": field.name, "type": str(field.type)} for field in spec.schema]
    return Manifest(KIND, columns, parts, properties, provenance=provenance)


class StoredKmers:
    """A k-mer table as of one commit: the base of `KmerTable`, and what the layers below take."""

    def __init__(self, table: Table, path: PathLike | None = None) -> None:
        self.table = table
        if table.manifest.kind != KIND:
            raise StorageError(f"{self.name} holds {table.manifest.kind}, not k-mers")
        self.spec = Spec.of(table.manifest.properties, self.name)
        self.k = self.spec.k
        self.alphabet = self.spec.alphabet
        self.canonical = self.spec.canonical
        self.scaled = self.spec.scaled
        # A sample is named after the path that was given, so links in it are not followed.
        self.given_path = table.url
        if path is not None and not is_remote(table.url):
            local = os.fspath(path).removeprefix("file://")
            self.given_path = os.path.abspath(os.path.expanduser(local))

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Open the table in a folder or at a URL. This reads only its manifest."""
        try:
            return cls(Table.open(path), path)
        except StorageError:
            if not is_set(path):
                raise
        name = redact(str(path)).rstrip("/")
        raise StorageError(f"{name} is a set of samples; name one of them, as {name}/SAMPLE.kmers")

    @property
    def path(self) -> str:
        """The table's folder or URL."""
        return self.table.url

    @property
    def name(self) -> str:
        """The path without any secrets, for messages."""
        return redact(self.table.url)

    @property
    def parts(self) -> list[PartFile]:
        """The table's parts, in the order of their places."""
        return self.table.parts

    @property
    def files(self) -> list[str]:
        """The table's Parquet files: the exact list to give to other tools."""
        return [file.url for file in self.parts]

    @property
    def provenance(self) -> dict[str, Any]:
        """What made the table, when, from which inputs and with which options."""
        return self.table.manifest.provenance

    @property
    def codec(self) -> KmerCodec:
        """The converter between text and this table's packed k-mers."""
        return KmerCodec(self.k, self.alphabet, self.canonical)

    def __len__(self) -> int:
        return self.stats().distinct

    def stats(self) -> Stats:
        """Give the totals, from the manifest."""
        properties: dict[str, Any] = {**self.table.manifest.properties, "scaled": self.scaled}
        return Stats(**{field.name: properties[field.name] for field in fields(Stats)})

    def warn_if_sketch(self) -> None:
        """Say that this is a sketch, beside an output that has no place to record it."""
        if self.scaled > 1:
            log.warning("%s is a sketch: it has one k-mer in %s.", self.name, f"{self.scaled:,}")

    def refuse_sketch(self, task: str) -> None:
        """Raise if this is a sketch, and say that `task` needs a whole table."""
        if self.scaled > 1:
            raise UsageError(
                f"{self.name} is a sketch of one k-mer in {self.scaled:,}, and {task} needs every"
                " k-mer; count again without --scaled"
            )

    def spectrum(self) -> dict[int, int]:
        """Tell how many k-mers have each count that occurs, in rising order of count."""
        return dict(self.table.manifest.properties["histogram"])

    def verify(self) -> None:
        """Check every file against the manifest's checksum; raise `StorageError` if one fails."""
        for file in self.parts:
            file.verify()
