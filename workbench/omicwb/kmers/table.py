"""A stored table of k-mers and their counts.

Its totals come from the manifest, so whatever reads rows is imported only where it is used.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO

from omicwb.errors import StorageError, whole_number
from omicwb.kmers.model.spec import PLACES, Spec
from omicwb.kmers.scan.operand import Operand
from omicwb.kmers.searchable import Searchable
from omicwb.lake.fs.files import PathLike, is_remote, redact
from omicwb.lake.store.manifest import Manifest, Part
from omicwb.lake.store.table import Table

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    import pyarrow as pa
    from matplotlib.figure import Figure

    from omicwb.clusters.graphs.runner import Runner
    from omicwb.kmers.model.rows import Rows

KIND = "kmers"


@dataclass(frozen=True)
class Stats:
    """`total` is the sum of all counts, and `singletons` the k-mers with a count of 1."""

    k: int
    alphabet: str
    canonical: bool
    total: int
    distinct: int
    singletons: int
    max_count: int


def describe(
    spec: Spec, parts: list[Part], histogram: Mapping[int, int], provenance: dict[str, Any]
) -> Manifest:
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


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path.removeprefix("file://")))


def open(path: PathLike) -> "KmerTable":
    """Open a k-mer table in a folder or at a URL. This reads only its manifest."""
    try:
        return KmerTable(Table.open(path), path)
    except StorageError:
        from omicwb.lake.store.sample_sets import is_set

        if not is_set(path):
            raise
    name = redact(str(path)).rstrip("/")
    raise StorageError(f"{name} is a set of samples; name one of them, as {name}/SAMPLE.kmers")


class KmerTable(Operand, Searchable):
    """K-mers and counts, as of one commit. Rows come in storage order unless sorted."""

    def __init__(self, table: Table, path: PathLike | None = None) -> None:
        given = table.url if path is None else os.fspath(path)
        # A sample is named after this, so links in it are not followed.
        self._given_path = table.url if is_remote(table.url) else _absolute(given)
        self._table, self._properties = table, table.manifest.properties
        if table.manifest.kind != KIND:
            raise StorageError(f"{self._name} holds {table.manifest.kind}, not k-mers")
        self.k: int = self._properties["k"]
        self.alphabet: str = self._properties["alphabet"]
        self.canonical: bool = self._properties["canonical"]
        self._spec = Spec.of(self._properties, self._name)

    @property
    def _name(self) -> str:
        return redact(self._table.url)

    @property
    def path(self) -> str:
        """The table's folder or URL."""
        return self._table.url

    @property
    def files(self) -> list[str]:
        """The table's Parquet files: the exact list to give to other tools."""
        return [file.url for file in self._table.parts]

    @property
    def provenance(self) -> dict[str, Any]:
        """What made the table, when, from which inputs and with which options."""
        return self._table.manifest.provenance

    def __len__(self) -> int:
        return self.stats().distinct

    def stats(self) -> Stats:
        """The totals, from the manifest."""
        return Stats(**{name: self._properties[name] for name in Stats.__annotations__})

    def spectrum(self) -> dict[int, int]:
        """For each count that occurs, in rising order, how many k-mers have it."""
        return dict(self._properties["histogram"])

    def histogram(self) -> "pd.DataFrame":
        """`spectrum` as columns `count` and `n`."""
        import pandas as pd

        return pd.DataFrame(self._properties["histogram"], columns=["count", "n"], dtype="int64")

    def plot_histogram(self, output: PathLike | None = None, *, force: bool = False) -> "Figure":
        """Draw the histogram, and save it in the format of `output`'s extension if given."""
        from omicwb.kmers import plots

        return plots.saved(plots.spectrum_figure(self.k, self.spectrum()), output, force)

    def plot_ranks(
        self, output: PathLike | None = None, n: int = 400, *, force: bool = False
    ) -> "Figure":
        """Draw count against rank, for the `n` most frequent k-mers and for all of them."""
        from omicwb.kmers import plots

        return plots.saved(plots.rank_figure(self.k, self.spectrum(), self.top(n)), output, force)

    def top_rows(self, n: int, runner: "Runner") -> "Rows":
        from omicwb.kmers.scan import most_frequent

        n = whole_number("-n", n, 0, sys.maxsize)
        return most_frequent.top(self._spec, self._table.parts, self.spectrum(), n, runner)

    def top(self, n: int = 10, *, packed: bool = False) -> "pd.DataFrame":
        """The `n` most frequent k-mers, highest first, with ties in alphabetical order."""
        from omicwb.clusters.graphs.runner import Runner

        return self.top_rows(n, Runner.current()).to_arrow(packed).to_pandas()

    def dump(
        self,
        output: PathLike | BinaryIO | None = None,
        *,
        sorted: bool = False,
        format: str | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        scratch: PathLike | None = None,
        force: bool = False,
        progress: bool = True,
    ) -> None:
        """Write `KMER<TAB>count` lines, or FASTA with counts as titles, in bounded memory.

        `output` is a path, which its extension may compress, or an open file; by default,
        standard output. `sorted` gives alphabetical order, and may need `scratch` space. `format`
        is `tsv`, `fasta` or `kff`, which is always sorted and is the default for a `.kff` path.
        """
        from omicwb.clusters.graphs.runner import Runner
        from omicwb.kmers.formats import export

        runner = Runner.local(threads, memory, progress)
        export.dump(self._spec, self._table.parts, output, sorted, format, runner, scratch, force)

    def _rows(self) -> Iterator["Rows"]:
        from omicwb.kmers.model.rows import read_groups

        for file in self._table.parts:
            yield from read_groups(self._spec, file)

    def to_arrow(self, *, packed: bool = False) -> "pa.Table":
        """The whole table in memory: k + 16 bytes a row as text, or about k/4 + 8 `packed`."""
        from omicwb.kmers.formats import export

        return export.to_arrow(self._spec, self._rows(), packed)

    def to_pandas(self, *, packed: bool = False) -> "pd.DataFrame":
        """As `to_arrow`, with columns `kmer` and `count`."""
        return self.to_arrow(packed=packed).to_pandas()

    def to_dask(self, *, packed: bool = False) -> "dd.DataFrame":
        """As `to_pandas`, but lazy, in partitions of about 100 MB."""
        from omicwb.kmers.formats import export

        return export.to_dask(self._spec, self._table.parts, packed)

    def ranges(self) -> list[tuple[int, int]]:
        """The first and last place of each part. Together they cover every place once."""
        from omicwb.kmers.model.rows import place_range

        return [place_range(part) for part in self._table.manifest.parts]

    def read_range(self, first: int, last: int, *, packed: bool = False) -> "pa.Table":
        """The rows at places `first` to `last`, reading only the row groups that hold them.

        A k-mer has the same place in every table of the same k, alphabet and strandedness.
        """
        from omicwb.kmers.formats import export
        from omicwb.kmers.model.rows import list_groups, read_groups

        first = whole_number("first", first, 0, PLACES - 1)
        last = whole_number("last", last, first, PLACES - 1)
        found = []
        for file, (low, high) in zip(self._table.parts, self.ranges(), strict=True):
            groups = list_groups(file) if low <= last and first <= high else []
            wanted = [i for i, g in enumerate(groups) if g.first <= last and first <= g.last]
            if wanted:
                read = read_groups(self._spec, file, range(wanted[0], wanted[-1] + 1))
                for number, rows in zip(wanted, read, strict=True):
                    if groups[number].first < first or last < groups[number].last:
                        places = rows.places()
                        rows = rows[(first <= places) & (places <= last)]
                    found.append(rows)
        return export.to_arrow(self._spec, found, packed)

    def verify(self) -> None:
        """Check every file against the manifest's checksum; raise `StorageError` if one fails."""
        for file in self._table.parts:
            file.verify()

    def _summary(self) -> dict[str, str]:
        stats = self.stats()
        strand = {"protein": "protein", "dna": "canonical DNA" if self.canonical else "forward DNA"}
        return {
            "K-mers": f"{strand[self.alphabet]} {self.k}-mers",
            "Total": f"{stats.total:,}",
            "Distinct": f"{stats.distinct:,}",
            "Seen once": f"{stats.singletons:,}",
            "Highest count": f"{stats.max_count:,}",
        }

    def __repr__(self) -> str:
        summary = self._summary()
        counts = f"{summary['Distinct']} distinct of {summary['Total']} {summary['K-mers']}"
        return f"<KmerTable {self._name}: {counts}>"

    def _repr_html_(self) -> str:
        from omicwb.display.reprs import facts
        from omicwb.lake.scratch.temporary import is_temporary

        where = ", kept until Python exits" if is_temporary(self.path) else f" {self._name}"
        return facts(f"K-mer table{where}", self._summary().items())
