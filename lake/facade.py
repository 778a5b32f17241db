"""The base of users' `Lake`: a catalog, with methods that query, fill and look after it.

A method imports the modules that load Arrow, DuckDB or pandas, so that `lake ls` needs none.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from omicwb.clusters.resources import Resources
from omicwb.errors import UsageError
from omicwb.lake.admin import backups, cleanup, publishing, reports, verification
from omicwb.lake.catalog import Catalog, Taxon
from omicwb.lake.fs.files import PathLike
from omicwb.lake.layout import Layout
from omicwb.lake.store.commit import Mode
from omicwb.lake.store.names import refuse_loaded_zone
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    import pandas as pd

    from omicwb.lake.cluster_sql.result import ClusterResult
    from omicwb.lake.iceberg.mirror import Published
    from omicwb.lake.sql.views import Views


class Lake(Catalog):
    """A lake of tables. `omicwb.Lake` adds the polystore's objects to its SQL."""

    def ls(
        self, pattern: str | None = None, *, column: str | None = None, source: str | None = None
    ) -> "pd.DataFrame":
        """List each version of each table, with its size and owner.

        `column` keeps those with that text in a column's name, and `source` those with it in the
        name of a file, URL or table that they were made from. What matched is then listed too.
        """
        from omicwb.lake.arrow import frames

        return frames.to_pandas(reports.listing(self, pattern, column, source))

    def show(self, name: str, taxon: Taxon = None) -> dict[str, Any]:
        """Describe a table's columns, versions, layout and lineage."""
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
        scratch: PathLike | None = None,
        progress: bool = True,
    ) -> "ClusterResult":
        """Plan a query in DuckDB's SQL. It runs when its result is read, on any current cluster.

        `params` fill `?` or `$name`. `tables` are DataFrames or Arrow tables to query by name.
        """
        resources = Resources.given(threads, memory)
        result = self._query(query, params, taxon, tables or {}, resources, scratch)
        result.progress = progress
        return result

    def _query(self, query: str, *arguments: Any) -> "ClusterResult":
        from omicwb.lake.cluster_sql.result import ClusterResult

        return ClusterResult(self, query, *arguments)

    def _as_rows(self, views: "Views", stored: LakeTable) -> str | None:
        """Write a SELECT of an object that is not a table. Only the polystore can."""
        return None

    def connect(
        self,
        pattern: str | None = None,
        *,
        taxon: Taxon = None,
        threads: int | None = None,
        memory: int | str | None = None,
        scratch: PathLike | None = None,
    ) -> Any:
        """Open a DuckDB connection on which all tables, or those of a `pattern`, are views.

        They are the versions that are newest now. Rows are read and verified as queries need them.
        """
        from omicwb.lake.sql.attached import connect

        resources = Resources.given(threads, memory)
        return connect(self, pattern, taxon, resources, scratch, self._as_rows)

    def save(
        self,
        data: Any,
        name: str,
        *,
        version: object = None,
        taxon: Taxon = None,
        sort: Sequence[str] = (),
        partition: Sequence[str] = (),
        ids: Sequence[str] = (),
        format: str = "parquet",
        layout: Layout | None = None,
        mode: Mode = "create",
        force: bool = False,
        owner: str | None = None,
        role: str | None = None,
        properties: dict[str, Any] | None = None,
        provenance: dict[str, Any] | None = None,
        header: bool | None = None,
        skip: int | None = None,
        text: Sequence[str] = (),
        decimal: str | None = None,
        dates: str | None = None,
        suspect_rows: str | None = None,
        sheet: str | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        scratch: PathLike | None = None,
        progress: bool = True,
    ) -> LakeTable:
        """Store rows, k-mers, a query, a table's name, or the path of a file or of k-mers.

        `sort`, `partition`, `ids` and `format` are a short way to give a `layout`.
        `force` replaces a table, and `mode="append"` adds rows to one, in the layout that it has.
        `owner` acts for another user. `role` names a shared schema, such as `interactions`, and
        `properties` and `provenance` are kept in the manifest.

        The options from `header` to `sheet` settle what a file leaves in doubt: whether its first
        row names the columns, how many lines stand above it, which columns stay text, the decimal
        mark, the order of dates (`dmy` or `mdy`), whether to `keep` or `drop` rows that look like
        totals, and which sheet to read.
        """
        from omicwb.lake import ingest
        from omicwb.lake.readers.tabular.options import TableOptions

        refuse_loaded_zone(name)
        if force and mode == "append":
            raise UsageError("give --force to replace a table or --append to add to it, not both")
        options = ingest.SaveOptions(
            layout=layout or Layout([sort], partition, ids, format),
            reading=TableOptions(header, skip, text, decimal, dates, suspect_rows, sheet),
            role=role,
            properties=properties or {},
            provenance=provenance or {},
            threads=threads,
            memory=memory,
            scratch=scratch,
            progress=progress,
        )
        writer = self.writer(name, version, taxon, "replace" if force else mode, owner)
        return ingest.save(self, data, writer, options, self._query)

    def register(
        self,
        folder: PathLike,
        name: str,
        *,
        version: object = None,
        taxon: Taxon = None,
        ids: Sequence[str] | None = None,
        owner: str | None = None,
        force: bool = False,
        threads: int | None = None,
        progress: bool = True,
    ) -> LakeTable:
        """Make a table of Parquet or ORC files, which the lake never copies, changes or removes.

        Queries read the files as they are then. `ids` are the columns that hold ids: by default,
        those of text named `id` or `..._id`.
        """
        from omicwb.lake.admin.registration import register

        refuse_loaded_zone(name)
        writer = self.writer(name, version, taxon, "replace" if force else "create", owner)
        return register(folder, writer, ids, threads, progress)

    def load(
        self,
        source: str,
        *inputs: Any,
        version: object = None,
        name: str | None = None,
        taxon: Taxon = None,
        format: str = "parquet",
        allow_rejects: bool = False,
        sha256: str | None = None,
        md5: str | None = None,
        licence: str | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        scratch: PathLike | None = None,
        progress: bool = True,
        **loader_options: Any,
    ) -> LakeTable:
        """Load files or URLs with the loader named `source`, as `master.NAME_VERSION`.

        `allow_rejects` keeps bad rows aside, where they would stop the load. `sha256` or `md5` is
        the checksum that the one input must have. Any other option is the loader's own.
        `provenance["counts"]` of the result says what became of every row.
        """
        from omicwb.lake.loaders.pipeline import load

        return load(
            self,
            source,
            *inputs,
            version=version,
            name=name,
            taxon=taxon,
            format=format,
            allow_rejects=allow_rejects,
            sha256=sha256,
            md5=md5,
            licence=licence,
            threads=threads,
            memory=memory,
            scratch=scratch,
            progress=progress,
            **loader_options,
        )

    def fetch(
        self,
        name: str,
        *,
        only: Sequence[str] = (),
        mirror: PathLike | None = None,
        **load_options: Any,
    ) -> list[LakeTable]:
        """Download and load what the lake lacks of a pinned starter set, such as `human`.

        `only` names the tables wanted. A `mirror` is a folder or a server that holds each file as
        HOST/PATH. Any other option is one of `load`, and applies to every table.
        """
        from omicwb.lake.loaders.starter import fetch

        return fetch(self, name, only=only, mirror=mirror, **load_options)

    def remove(self, name: str, taxon: Taxon = None, owner: str | None = None) -> None:
        """Delete a table of the project zone. One with versions is named with its version."""
        cleanup.remove(self, name, taxon, owner)

    def publish(
        self,
        *tables: str,
        catalog: PathLike | None = None,
        namespace: str | None = None,
        progress: bool = True,
    ) -> list["Published"]:
        """Show tables in an Iceberg catalog, where they follow later commits.

        `catalog` is a SQLite file, `"glue"`, the URL of a REST or PostgreSQL catalog, or a name in
        `.pyiceberg.yaml`. Without it, the tables that are published are updated and listed.
        """
        return publishing.publish(self, tables, catalog, namespace, progress)

    def unpublish(self, name: str, force: bool = False) -> None:
        """Drop a table from its Iceberg catalog; with `force`, even if that cannot be reached."""
        publishing.unpublish(self, name, force)

    def verify(
        self, pattern: str | None = None, *, threads: int | None = None, progress: bool = True
    ) -> list[verification.Fault]:
        """Read every file of the tables that `pattern` picks, and return what is wrong."""
        return verification.verify(self, pattern, threads, progress)

    def clean(self, older_than: float = 24, dry_run: bool = False) -> list[cleanup.Leftover]:
        """Remove the files of dead writers or, with `dry_run`, only list them.

        One on another machine counts as dead when it has been silent for `older_than` hours.
        """
        return cleanup.clean(self, older_than, dry_run)

    def backup(
        self,
        target: PathLike,
        pattern: str | None = None,
        *,
        catalog_only: bool = False,
        force: bool = False,
        threads: int | None = None,
        progress: bool = True,
    ) -> list[backups.Outcome]:
        """Copy what another folder or URL lacks, which makes it a lake.

        `catalog_only` copies manifests without data. `force` replaces a copy that differs.
        """
        backup = backups.Copy(self, Catalog(target), False, catalog_only, force)
        return backup.run(pattern, threads, progress)

    def restore(
        self,
        source: PathLike,
        pattern: str | None = None,
        *,
        catalog_only: bool = False,
        force: bool = False,
        threads: int | None = None,
        progress: bool = True,
    ) -> list[backups.Outcome]:
        """Put back from a backup what is missing or damaged.

        A table that is newer than the backup's is kept, unless `force` is given for a project one.
        """
        self._master.clear()
        restore = backups.Copy(Catalog(source), self, True, catalog_only, force)
        return restore.run(pattern, threads, progress)
