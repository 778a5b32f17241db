"""Use a set of samples as a mapping of names to k-mer tables."""

import html
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING

from omicwb.errors import UsageError, as_list, some_of
from omicwb.kmers.model.sample_tables import Metadata, StoredSet
from omicwb.kmers.table import KmerTable
from omicwb.lake.fs import files
from omicwb.lake.store.sample_sets import TableSet

if TYPE_CHECKING:
    import pandas as pd


def open_set(path: files.PathLike) -> "KmerSet":
    """Open a set of samples. This reads only manifests, and warns of unfinished samples."""
    return KmerSet(TableSet.open(path), path)


def metadata_frame(metadata: Mapping[str, Metadata]) -> "pd.DataFrame":
    """Make a frame with a row for each sample."""
    import pandas as pd

    return pd.DataFrame(list(metadata.values()), pd.Index(list(metadata), name="sample"))


def known_samples(asked: Iterable[str], known: Iterable[str], path: str) -> list[str]:
    """List the samples asked for, once each, refusing any that `path` does not have."""
    names = as_list(asked)
    present = set(known)
    if unknown := [str(name) for name in names if name not in present]:
        raise UsageError(f"{files.redact(path)} has no sample {some_of(unknown)}")
    return list(dict.fromkeys(names))


class KmerSet(StoredSet, Mapping[str, KmerTable]):
    """The finished samples' tables by name, in the order of their sheet."""

    def __getitem__(self, sample: str) -> KmerTable:
        stored = self.member(sample)
        return KmerTable(stored.table, stored.given_path)

    def __iter__(self) -> Iterator[str]:
        return iter(self.table_set.members)

    def __len__(self) -> int:
        return len(self.table_set.members)

    @property
    def metadata(self) -> "pd.DataFrame":
        """The sheet's other columns, with a row for each sample."""
        return metadata_frame(self.table_set.metadata)

    def stats(self) -> "pd.DataFrame":
        """Give `KmerTable.stats`, with a row for each sample."""
        return metadata_frame({name: asdict(table.stats()) for name, table in self.items()})

    def select(self, samples: Iterable[str]) -> "KmerSet":
        """Choose some of the samples, in the order given."""
        names = known_samples(samples, self, self.path)
        members = {name: self.table_set.members[name] for name in names}
        chosen = KmerSet(TableSet(self.path, self.table_set.manifest, members), self.given_path)
        chosen.missing = []
        return chosen

    def __repr__(self) -> str:
        lacks = f", and {len(self.missing)} missing" if self.missing else ""
        return f"<KmerSet {files.redact(self.path)}: {self.k}-mers of {len(self)} samples{lacks}>"

    def _repr_html_(self) -> str:
        rows = self.table_set.metadata.items()
        shown = {name: {"distinct k-mers": len(self[name])} | row for name, row in rows}
        table = metadata_frame(shown).to_html(max_rows=12, max_cols=12)
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{table}"
