"""Offer users everything that one k-mer table can do. The layers below do the work."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, BinaryIO, overload

from omicwb.clusters.graphs.runner import Runner
from omicwb.display.reprs import facts
from omicwb.errors import whole_number
from omicwb.kmers.formats import export
from omicwb.kmers.model.rows import place_range, read_parts, read_places
from omicwb.kmers.model.spec import PLACES
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.scan import lookup, most_frequent
from omicwb.kmers.scan.lookup import Counts
from omicwb.kmers.scan.operand import Operand
from omicwb.lake.fs.files import PathLike
from omicwb.lake.kmer_codec import as_list
from omicwb.lake.scratch.temporary import is_temporary

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    import pyarrow as pa
    from matplotlib.figure import Figure

    from omicwb.kmers.scan.expression import Expression


class KmerTable(StoredKmers, Operand["Expression[KmerTable]"]):
    """K-mers and counts, as of one commit. Rows come in storage order unless sorted."""

    @overload
    def __getitem__(self, kmers: str | bytes) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, kmers: Iterable[str | bytes]) -> Counts: ...
    def __getitem__(self, kmers: Any) -> Any:
        """Look up the count of a k-mer, or an array of the counts of many, as `query` does."""
        if isinstance(kmers, str | bytes) or not isinstance(kmers, Iterable):
            return int(self.query([kmers])[0])
        return self.query(kmers)

    def __contains__(self, kmer: str | bytes) -> bool:
        return self[kmer] > 0

    __iter__ = None  # Python would otherwise try `table[0]`, `table[1]` and so on

    def _expression(self) -> "Expression[KmerTable]":
        from omicwb.kmers.scan.expression import Expression  # which loads Dask

        return Expression.of(self, KmerTable)

    def query(
        self,
        kmers: Iterable[str | bytes],
        *,
        threads: int | None = None,
        memory: int | str | None = None,
        progress: bool = True,
    ) -> Counts:
        """Look up the count of each k-mer, in the order asked. It is 0 if it is absent.

        In a canonical table, either strand is found. Only the row groups that could hold the
        k-mers are read. A sketch refuses the k-mers that it leaves out.
        """
        lines = self.spec.as_lines([kmers] if isinstance(kmers, str | bytes) else kmers)
        runner = Runner.current(threads, memory, progress)
        return lookup.look_up(self.spec, self.parts, lines, runner)

    @overload
    def counts_along(self, sequences: str | bytes) -> Counts: ...  # type: ignore[overload-overlap]
    @overload
    def counts_along(self, sequences: Iterable[str | bytes]) -> list[Counts]: ...
    def counts_along(self, sequences: Any) -> Any:
        """Look up the k-mer at each position of a sequence, or of each of several.

        A k-mer with an N, or any other letter that counting skips, has the count 0.
        """
        self.refuse_sketch("a look-up along sequences")
        is_one = isinstance(sequences, str | bytes) or not isinstance(sequences, Iterable)
        many = [sequences] if is_one else as_list(sequences)
        counts = lookup.along(self.spec, self.parts, many, Runner.current())
        return counts[0] if is_one else counts

    def query_sequences(
        self,
        inputs: PathLike | Iterable[PathLike],
        output: PathLike | BinaryIO | None = None,
        *,
        positions: bool = False,
        threads: int | None = None,
        memory: int | str | None = None,
        scratch: PathLike | None = None,
        force: bool = False,
        progress: bool = True,
    ) -> None:
        """Write `KMER<TAB>count` for each position of the sequences in files of any size.

        `positions` adds two columns: the sequence's name, and the position, counted from 1.
        """
        from omicwb.kmers.filtering.positions import write_positions  # loads pyarrow.compute

        runner = Runner.current(threads, memory, progress)
        write_positions(self, inputs, output, positions, runner, scratch, force)

    def histogram(self) -> "pd.DataFrame":
        """Give `spectrum` as columns `count` and `n`."""
        import pandas as pd

        return pd.DataFrame(list(self.spectrum().items()), columns=["count", "n"], dtype="int64")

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

    def top(
        self, n: int = 10, *, packed: bool = False, threads: int | None = None
    ) -> "pd.DataFrame":
        """Find the `n` most frequent k-mers, highest first, with ties in alphabetical order."""
        rows = most_frequent.top(self, n, Runner.current(threads))
        return rows.to_arrow(packed).to_pandas()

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
        runner = Runner.local(threads, memory, progress)
        self.warn_if_sketch()
        export.dump(self.spec, self.parts, output, sorted, format, runner, scratch, force)

    def to_arrow(self, *, packed: bool = False) -> "pa.Table":
        """Read all rows into memory: k + 16 bytes each as text, or k/4 + 8 `packed`."""
        return export.to_arrow(self.spec, read_parts(self.spec, self.parts), packed)

    def to_pandas(self, *, packed: bool = False) -> "pd.DataFrame":
        """Read the whole table as `to_arrow` does, with columns `kmer` and `count`."""
        return self.to_arrow(packed=packed).to_pandas()

    def to_dask(self, *, packed: bool = False) -> "dd.DataFrame":
        """Read the table as `to_pandas` does, but lazily, in partitions of about 100 MB."""
        return export.to_dask(self.spec, self.parts, packed)

    def ranges(self) -> list[tuple[int, int]]:
        """List the first and last place of each part. Together they cover every place once."""
        return [place_range(part) for part in self.table.manifest.parts]

    def read_range(self, first: int, last: int, *, packed: bool = False) -> "pa.Table":
        """Read the rows at places `first` to `last`, from only the row groups that hold them.

        A k-mer has the same place in every table of the same k, alphabet and strandedness.
        """
        first = whole_number("first", first, 0, PLACES - 1)
        last = whole_number("last", last, first, PLACES - 1)
        return export.to_arrow(self.spec, read_places(self.spec, self.parts, first, last), packed)

    def _summary(self) -> dict[str, str]:
        stats = self.stats()
        strand = {"protein": "protein", "dna": "canonical DNA" if self.canonical else "forward DNA"}
        sketch = f", in a sketch of one in {self.scaled:,}" if self.scaled > 1 else ""
        return {
            "K-mers": f"{strand[self.alphabet]} {self.k}-mers{sketch}",
            "Total": f"{stats.total:,}",
            "Distinct": f"{stats.distinct:,}",
            "Seen once": f"{stats.singletons:,}",
            "Highest count": f"{stats.max_count:,}",
        }

    def __repr__(self) -> str:
        summary = self._summary()
        counts = f"{summary['Distinct']} distinct of {summary['Total']} {summary['K-mers']}"
        return f"<KmerTable {self.name}: {counts}>"

    def _repr_html_(self) -> str:
        where = ", kept until Python exits" if is_temporary(self.path) else f" {self.name}"
        return facts(f"K-mer table{where}", self._summary().items())
