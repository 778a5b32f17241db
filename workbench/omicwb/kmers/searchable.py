"""The methods of a table that look k-mers up."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, BinaryIO, overload

from omicwb.kmers.model.spec import Spec
from omicwb.lake.fs.files import PathLike
from omicwb.lake.store.table import Table

if TYPE_CHECKING:
    from omicwb.kmers.scan.lookup import Counts


class Searchable:
    _spec: Spec
    _table: Table

    @overload
    def __getitem__(self, kmers: str | bytes) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, kmers: Iterable[str | bytes]) -> "Counts": ...
    def __getitem__(self, kmers: Any) -> Any:
        """The count of a k-mer, or an array of the counts of many, as from `query`."""
        if isinstance(kmers, str | bytes) or not isinstance(kmers, Iterable):
            return int(self.query([kmers])[0])
        return self.query(kmers)

    def __contains__(self, kmer: str | bytes) -> bool:
        return self[kmer] > 0

    __iter__ = None  # Python would otherwise try `table[0]`, `table[1]` and so on

    def query(
        self,
        kmers: Iterable[str | bytes],
        *,
        threads: int | None = None,
        memory: int | str | None = None,
        progress: bool = True,
    ) -> "Counts":
        """The count of each k-mer, in the order asked, or 0 if it is absent.

        In a canonical table, either strand is found. Only the row groups that could hold the
        k-mers are read.
        """
        from omicwb.clusters.graphs.runner import Runner
        from omicwb.kmers.scan import lookup

        lines = lookup.as_lines(self._spec, [kmers] if isinstance(kmers, str | bytes) else kmers)
        runner = Runner.current(threads, memory, progress)
        return lookup.look_up(self._spec, self._table.parts, lines, runner)

    @overload
    def counts_along(self, sequences: str | bytes) -> "Counts": ...  # type: ignore[overload-overlap]
    @overload
    def counts_along(self, sequences: Iterable[str | bytes]) -> list["Counts"]: ...
    def counts_along(self, sequences: Any) -> Any:
        """The count of the k-mer at each position of a sequence, or a list of such arrays.

        A k-mer with an N, or any other letter that counting skips, has the count 0.
        """
        from omicwb.clusters.graphs.runner import Runner
        from omicwb.kmers.scan import lookup

        is_one = isinstance(sequences, str | bytes) or not isinstance(sequences, Iterable)
        many = [sequences] if is_one else lookup.as_list(sequences)
        counts = lookup.along(self._spec, self._table.parts, many, Runner.current())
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
        from omicwb.clusters.graphs.runner import Runner
        from omicwb.kmers.filtering.positions import write_positions

        runner = Runner.current(threads, memory, progress)
        write_positions(self._table, inputs, output, positions, runner, scratch, force)
