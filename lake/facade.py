"""A lake: its folders are its catalog, so any machine that has the URL has all of it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from omicwb.lake.catalog import Catalog
from omicwb.lake.catalog import Taxon as Taxon
from omicwb.lake.fs import files
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    import pandas as pd

    from omicwb.lake.admin.backups import Outcome
    from omicwb.lake.admin.upkeep import Fault, Leftover
    from omicwb.lake.sql.query import Result


class Lake(Catalog):
    """The tables in a folder or under an `s3://` prefix; by default, the one in OMICWB_LAKE.

    Opening a lake reads nothing, and the first table that is saved makes it.
    """

    def ls(self, pattern: str | None = None) -> "pd.DataFrame":
        """One row for each version of each table, with its size and owner."""
        from omicwb.lake.admin import reports
        from omicwb.lake.arrow import frames

        return frames.to_pandas(reports.listing(self, pattern))

    def show(self, name: str, taxon: Taxon = None) -> dict[str, Any]:
        """A table's columns, layout and lineage."""
        from omicwb.lake.admin import reports

        return reports.describe(self, self.table(name, taxon=taxon))

    def sql(
        self,
        query: str,
        params: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        taxon: Taxon = None,
        tables: Mapping[str, Any] | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        scratch: files.PathLike | None = None,
    ) -> "Result":
        """Plan a query in DuckDB's SQL. It runs when its result is read.

        `params` fill `?` or `$name`. `tables` are DataFrames or Arrow tables to query by name.
        """
        from omicwb.lake.sql.query import Result

        return Result(self, query, params, taxon, tables or {}, (threads, memory, scratch))

    def save(self, data: Any, name: str, **options: Any) -> LakeTable:
        """Store a DataFrame, an Arrow table, a result, a query, or k-mers; see docs/api.md."""
        from omicwb.lake.ingest import save

        return save(self, data, name, **options)

    def register(self, folder: files.PathLike, name: str, **options: Any) -> LakeTable:
        """Make a table of Parquet or ORC files where they lie; see docs/api.md."""
        from omicwb.lake.admin.registration import register

        return register(self, folder, name, **options)

    def remove(self, name: str, taxon: Taxon = None, owner: str | None = None) -> None:
        """Delete a table of the project zone. One with versions is named with its version."""
        from omicwb.lake.admin.upkeep import remove

        remove(self, name, taxon, owner)

    def verify(self, pattern: str | None = None, **options: Any) -> "list[Fault]":
        """Read every file of the tables that `pattern` picks, and return what is wrong."""
        from omicwb.lake.admin.upkeep import verify

        return verify(self, pattern, **options)

    def clean(self, older_than: float = 24, dry_run: bool = False) -> "list[Leftover]":
        """Remove the files of dead writers.

        One on another machine counts as dead when it has been silent for `older_than` hours.
        """
        from omicwb.lake.admin.upkeep import clean

        return clean(self, older_than, dry_run)

    def backup(
        self, target: files.PathLike, pattern: str | None = None, **options: Any
    ) -> "list[Outcome]":
        """Copy what another folder or URL lacks, making it a lake. `catalog_only` skips data."""
        from omicwb.lake.admin.backups import copy

        return copy(self, Lake(target), pattern, **options)

    def restore(
        self, source: files.PathLike, pattern: str | None = None, **options: Any
    ) -> "list[Outcome]":
        """Put back from a backup what is missing or damaged. Newer tables are kept."""
        from omicwb.lake.admin.backups import copy

        self._master.clear()
        return copy(Lake(source), self, pattern, restoring=True, **options)

    def load(self, source: str, *inputs: Any, **options: Any) -> Any:
        """Take files or URLs through the raw, landing and master zones."""
        from omicwb.lake.loaders.pipeline import load

        return load(self, source, *inputs, **options)

    def fetch(self, name: str, **options: Any) -> Any:
        """Download and load a pinned starter set."""
        from omicwb.lake.loaders.starter import fetch

        return fetch(self, name, **options)
