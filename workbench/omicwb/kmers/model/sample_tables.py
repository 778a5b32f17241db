"""Find the tables that any mix of tables, sets, paths and globs stands for, and name each."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, TypeAlias

from omicwb.errors import InputError, UsageError
from omicwb.kmers.model.stored import StoredKmers
from omicwb.lake.fs import files
from omicwb.lake.store.sample_sets import INDEX, TableSet, is_set
from omicwb.lake.store.table import Table

Metadata = dict[str, Any]
_Item: TypeAlias = "StoredKmers | StoredSet | files.PathLike"
Tables: TypeAlias = "_Item | Iterable[_Item] | Mapping[str, StoredKmers | files.PathLike]"


class StoredSet:
    """A set of samples as of one commit: the base of `KmerSet`."""

    def __init__(self, tables: TableSet, path: files.PathLike | None = None) -> None:
        self.table_set = tables
        self.given_path = tables.url if path is None else os.fspath(path)
        self.path = tables.url
        self.missing = tables.missing
        properties = tables.manifest.properties
        self.k: int = properties["k"]
        self.alphabet: str = properties["alphabet"]
        self.canonical: bool = properties["canonical"]
        self.scaled: int = properties.get("scaled", 1)

    def member(self, sample: str) -> StoredKmers:
        """Open the table of a finished sample."""
        table = self.table_set.members[sample]
        return StoredKmers(table, os.path.join(self.given_path, os.path.basename(table.url)))


@dataclass(frozen=True)
class Sample:
    """A table, with its sample's name and metadata."""

    name: str
    table: StoredKmers
    metadata: Metadata
    is_from_path: bool = False


def samples_of(tables: "Tables | Iterable[Tables]") -> list[Sample]:
    """List the samples, each with its own name. Any that would share one are named by path."""
    samples = list(_without_repeats(_samples(tables)))
    uses = Counter(sample.name for sample in samples)
    folders = [_path_steps(sample)[:-1] for sample in samples if uses[sample.name] > 1]
    levels = zip(*folders, strict=False)
    shared_steps = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    seen = Counter[str]()
    named = []
    for sample in samples:
        name = sample.name
        if uses[name] > 1:
            name = "/".join(_path_steps(sample)[shared_steps:]).removesuffix(".kmers")
        seen[name] += 1
        if seen[name] > 1:
            name += f" ({seen[name]})"
        named.append(Sample(name, sample.table, sample.metadata))
    return named


def tables_of(tables: Tables) -> dict[str, StoredKmers]:
    """Find every table, by its sample's name."""
    return {sample.name: sample.table for sample in samples_of(tables)}


def _path_steps(sample: Sample) -> list[str]:
    return files.redact(sample.table.given_path).split("/")


def expand(pattern: str) -> list[str]:
    """List the paths that a glob matches. Any other path stands for itself."""
    if os.path.exists(pattern) or not any(sign in pattern for sign in "*?["):
        return [pattern]
    with files.explained(f"read {pattern}"):
        if matches := files.expand(pattern):
            return [path for path in matches if os.path.basename(path) != INDEX]
    raise InputError(files.redact(f"nothing matches {pattern}"))


def _open(path: str) -> StoredKmers | StoredSet:
    if is_set(path):
        return StoredSet(TableSet.open(path), path)
    return StoredKmers(Table.open(path), path)


def _samples(item: Any) -> Iterator[Sample]:
    if isinstance(item, str | os.PathLike):
        for path in expand(os.fspath(item)):
            for sample in _samples(_open(path)):
                yield replace(sample, is_from_path=True)
    elif isinstance(item, StoredKmers):
        yield Sample(os.path.basename(item.given_path).removesuffix(".kmers"), item, {})
    elif isinstance(item, StoredSet):
        for name, metadata in item.table_set.metadata.items():
            yield Sample(name, item.member(name), metadata)
    elif isinstance(item, Mapping):
        for name, table in item.items():
            if not isinstance(table, StoredKmers):
                table = StoredKmers(Table.open(table), table)
            yield Sample(str(name), table, {})
    elif isinstance(item, Iterable) and not isinstance(item, bytes):
        for inner in item:
            yield from _samples(inner)
    else:
        raise UsageError(f"give saved k-mer tables, sets or their paths, not {type(item).__name__}")


def _without_repeats(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Leave out a table that an earlier path or glob has given under the same name."""
    seen = set()
    for sample in samples:
        key = sample.table.path, os.path.basename(sample.table.given_path)
        if not (sample.is_from_path and key in seen):
            yield sample
        seen.add(key)
