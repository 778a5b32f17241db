"""A set of k-mer tables, and the samples that any mix of tables and sets stands for."""

import html
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeAlias

from omicwb.errors import InputError, UsageError, as_list, some_of
from omicwb.kmers.table import KmerTable
from omicwb.lake.fs import files
from omicwb.lake.store.sample_sets import INDEX, TableSet, is_set
from omicwb.lake.store.table import Table

if TYPE_CHECKING:
    import pandas as pd

Metadata = dict[str, Any]
_Item: TypeAlias = "KmerTable | KmerSet | files.PathLike"
Tables: TypeAlias = "_Item | Iterable[_Item] | Mapping[str, KmerTable | files.PathLike]"


def open_set(path: files.PathLike) -> "KmerSet":
    """Open a set of samples. This reads only manifests, and warns of unfinished samples."""
    return KmerSet(TableSet.open(path), path)


def metadata_frame(metadata: Mapping[str, Metadata]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(list(metadata.values()), pd.Index(list(metadata), name="sample"))


class KmerSet(Mapping[str, KmerTable]):
    """The finished samples' tables by name, in the order of their sheet."""

    def __init__(self, tables: TableSet, path: files.PathLike | None = None) -> None:
        self._given_path = tables.url if path is None else os.fspath(path)
        self._set, properties = tables, tables.manifest.properties
        self.path, self.missing = tables.url, tables.missing
        self.k: int = properties["k"]
        self.alphabet: str = properties["alphabet"]
        self.canonical: bool = properties["canonical"]

    def __getitem__(self, sample: str) -> KmerTable:
        table = self._set.members[sample]
        return KmerTable(table, os.path.join(self._given_path, os.path.basename(table.url)))

    def __iter__(self) -> Iterator[str]:
        return iter(self._set.members)

    def __len__(self) -> int:
        return len(self._set.members)

    @property
    def metadata(self) -> "pd.DataFrame":
        """The sheet's other columns, with a row for each sample."""
        return metadata_frame(self._set.metadata)

    def stats(self) -> "pd.DataFrame":
        """`KmerTable.stats`, with a row for each sample."""
        return metadata_frame({name: asdict(table.stats()) for name, table in self.items()})

    def select(self, samples: Iterable[str]) -> "KmerSet":
        """Some of the samples, in the order given."""
        names = known_samples(samples, self, self.path)
        members = {name: self._set.members[name] for name in names}
        chosen = KmerSet(TableSet(self.path, self._set.manifest, members), self._given_path)
        chosen.missing = []
        return chosen

    def __repr__(self) -> str:
        lacks = f", and {len(self.missing)} missing" if self.missing else ""
        return f"<KmerSet {files.redact(self.path)}: {self.k}-mers of {len(self)} samples{lacks}>"

    def _repr_html_(self) -> str:
        rows = self._set.metadata.items()
        shown = {name: {"distinct k-mers": len(self[name])} | row for name, row in rows}
        table = metadata_frame(shown).to_html(max_rows=12, max_cols=12)
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{table}"


def known_samples(asked: Iterable[str], known: Iterable[str], path: str) -> list[str]:
    names, have = as_list(asked), set(known)
    if unknown := [str(name) for name in names if name not in have]:
        raise UsageError(f"{files.redact(path)} has no sample {some_of(unknown)}")
    return list(dict.fromkeys(names))


@dataclass(frozen=True)
class Sample:
    name: str
    table: KmerTable
    metadata: Metadata
    is_from_path: bool = False


def _paths(pattern: str) -> list[str]:
    if os.path.exists(pattern) or not any(sign in pattern for sign in "*?["):
        return [pattern]
    with files.explained(f"read {pattern}"):
        if matches := files.expand(pattern):
            return [path for path in matches if os.path.basename(path) != INDEX]
    raise InputError(files.redact(f"no table matches {pattern}"))


def _samples(item: Any) -> Iterator[Sample]:
    if isinstance(item, str | os.PathLike):
        for path in _paths(os.fspath(item)):
            opened = open_set(path) if is_set(path) else KmerTable(Table.open(path), path)
            yield from (replace(x, is_from_path=True) for x in _samples(opened))
    elif isinstance(item, KmerTable):
        yield Sample(os.path.basename(item._given_path).removesuffix(".kmers"), item, {})
    elif isinstance(item, KmerSet):
        yield from (Sample(name, item[name], row) for name, row in item._set.metadata.items())
    elif isinstance(item, Mapping):
        for name, table in item.items():
            one = table if isinstance(table, KmerTable) else KmerTable(Table.open(table), table)
            yield Sample(str(name), one, {})
    elif isinstance(item, Iterable) and not isinstance(item, bytes):
        for inner in item:
            yield from _samples(inner)
    else:
        raise UsageError(f"give saved k-mer tables, sets or their paths, not {type(item).__name__}")


def _without_repeats(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Leave out a table that an earlier path or glob has given under the same name."""
    seen = set()
    for sample in samples:
        key = sample.table.path, os.path.basename(sample.table._given_path)
        if not (sample.is_from_path and key in seen):
            yield sample
        seen.add(key)


def samples_of(tables: "Tables | Iterable[Tables]") -> list[Sample]:
    """Samples that would share a name are named by their paths instead."""
    samples, seen = list(_without_repeats(_samples(tables))), Counter[str]()
    uses = Counter(sample.name for sample in samples)
    paths = [files.redact(s.table._given_path).split("/") for s in samples if uses[s.name] > 1]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    named = []
    for sample in samples:
        name = sample.name
        if uses[name] > 1:
            name = "/".join(files.redact(sample.table._given_path).split("/")[shared:])
            name = name.removesuffix(".kmers")
        seen[name] += 1
        name += f" ({seen[name]})" * (seen[name] > 1)
        named.append(Sample(name, sample.table, sample.metadata))
    return named


def tables_of(tables: Tables) -> dict[str, KmerTable]:
    """Every table of any mix of tables, sets, paths and globs, by its sample's name."""
    return {sample.name: sample.table for sample in samples_of(tables)}
