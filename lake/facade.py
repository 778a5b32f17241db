"""A lake: its folders are its catalog, so any machine that has the URL has all of it."""

import html
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from omicwb.clusters.prefetch import map_ahead
from omicwb.errors import StorageError, UsageError
from omicwb.lake.catalog import names, pending_loads, versions
from omicwb.lake.catalog.names import Name
from omicwb.lake.fs import files
from omicwb.lake.store import manifest
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    import pandas as pd

    from omicwb.lake.admin.backups import Outcome
    from omicwb.lake.admin.upkeep import Fault, Leftover
    from omicwb.lake.catalog.writer import Writer
    from omicwb.lake.sql.query import Result
    from omicwb.lake.store.commit import Mode

T = TypeVar("T")
R = TypeVar("R")
Taxon = int | str | None
Fits = Callable[[LakeTable], bool]


class MissingTableError(StorageError):
    lasting = True


class Lake:
    """The tables in a folder or under an `s3://` prefix; by default, the one in OMICWB_LAKE.

    Opening a lake reads nothing, and the first table that is saved makes it.
    """

    def __init__(self, url: "files.PathLike | Lake | None" = None) -> None:
        if not (url := os.environ.get("OMICWB_LAKE") if url is None else url):
            raise UsageError("name a lake, a folder or an s3:// URL, with --lake or OMICWB_LAKE")
        self.url: str = url.url if isinstance(url, Lake) else files.resolve(url)
        self._master: dict[Name, LakeTable] = url._master if isinstance(url, Lake) else {}

    @classmethod
    def given(cls, url: "files.PathLike | Lake | None") -> Self | None:
        """The lake, or None if neither `url` nor OMICWB_LAKE names one."""
        return cls(url) if url is not None or os.environ.get("OMICWB_LAKE") else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Lake, (self.url,)

    def __repr__(self) -> str:
        return f"<Lake {files.redact(self.url)}>"

    def _repr_html_(self) -> str:
        return f"<code>{html.escape(repr(self))}</code>"

    def _list(self, folder: str) -> list[str]:
        with files.explained(f"read the lake {self.url}"):
            return files.names_in(f"{self.url}/{folder}")

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Many small requests at once, where each must wait for a store."""
        remote = files.is_remote(self.url)
        return list(map_ahead(function, items, 16, 64) if remote else map(function, items))

    def require(self) -> None:
        """A mistyped URL must not pass for an empty lake."""
        with files.explained(f"read the lake {self.url}"):
            if not files.is_folder(self.url):
                raise MissingTableError(
                    f"there is no lake at {files.redact(self.url)}; check --lake, or load a table"
                )

    def namespaces(self) -> list[str]:
        own = {x for x in self._list("project") if names.is_namespace(x)} - set(names.ZONES)
        return [*names.ZONES, *sorted(own)]

    def folders(self, namespace: str, prefix: str = "") -> list[Name]:
        """Every table's folder, newest first, whether or not its writer has finished."""
        listed = [x for x in self._list(names.folder_of(namespace)) if x.startswith(prefix)]
        found = filter(None, (Name.from_folder(namespace, folder) for folder in listed))
        return sorted(found, key=lambda key: key.age, reverse=True)

    def open(self, key: Name, fresh: bool = False, number: int = 0) -> LakeTable | None:
        """None if nothing has been committed under exactly this name.

        `number` is that of its newest manifest, if a listing has just shown it.
        """
        if fresh:
            self._master.pop(key, None)
        if key in self._master:
            return self._master[key]
        url = f"{self.url}/{key.folder}"
        with files.explained(f"read {url}"):
            if not (number := number or manifest.current_number(url)):
                return None
            table = LakeTable(key, url, manifest.read(url, number))
            if pending_loads.awaits_master(self, table):
                return None
        if key.namespace == "master":  # which never changes
            self._master[key] = table
        return table

    def _newest_of(self, series: list[Name], fits: Fits) -> LakeTable | None:
        """Open the newest version of one name and species, or refuse if none is clearly that."""
        likeliest = next(filter(None, map(self.open, series)), None)
        if likeliest is None or not fits(likeliest):
            return None
        rivals = [
            key
            for key in series[series.index(likeliest.key) + 1 :]
            if not versions.is_newer(likeliest.key.version, key.version)
            and pending_loads.is_table(self, key)
        ]
        if not rivals:
            return likeliest
        for key in rivals:
            if all(versions.is_newer(key.version, x.version) for x in [likeliest.key, *rivals]):
                return self.open(key)
        raise UsageError(
            f"cannot tell which is newer, {likeliest.id} or {rivals[0].id}; name one in full"
        )

    def _newest(
        self, keys: list[Name], taxon: Taxon, fits: Fits = lambda _: True
    ) -> list[LakeTable]:
        wanted = None if taxon is None else names.taxon_number(taxon)
        series: dict[tuple[str, int], list[Name]] = {}
        for key in keys:
            if wanted is None or key.taxon in (wanted, None):
                series.setdefault((key.name, key.taxon or 0), []).append(key)
        newest = self.map(lambda one: self._newest_of(series[one], fits), sorted(series))
        return list(filter(None, newest))

    def tables(self, name: str, version: object = None, taxon: Taxon = None) -> list[LakeTable]:
        """What SQL reads under `name`: for each species, that version or else the newest."""
        namespace, word = names.split(name)
        keys = self.folders(namespace, word.partition("_")[0])
        if version is not None:
            word = f"{word}_{names.version_word(version)}"
        return self._newest([key for key in keys if word in (key.name, key.word)], taxon)

    def missing(self, name: str, version: object = None, taxon: Taxon = None) -> MissingTableError:
        import difflib

        self.require()
        namespace, _, word = name.lower().rpartition(".")
        word += "" if version is None else f"_{names.version_word(version)}"
        known = [key for space in self.namespaces() for key in self.folders(space)]
        close = difflib.get_close_matches(word, {y for x in known for y in (x.name, x.word)}, 3)
        near = [key for key in known if key.name in close or key.word in close]
        hints = [str(key) for key in near[:5] if pending_loads.is_table(self, key)]
        return MissingTableError(
            f"{files.redact(self.url)} has no table {namespace + '.' if namespace else ''}{word}"
            + (f" for taxon {taxon}" if taxon else "")
            + (f"; it has {', '.join(hints)}" if hints else "; `omicwb lake ls` lists them")
        )

    def table(self, name: str, version: object = None, taxon: Taxon = None) -> LakeTable:
        """One table, such as `master.omnipath` (the newest) or `master.omnipath_2020_10_04`."""
        found = self.tables(name, version, taxon)
        if not found:
            raise self.missing(name, version, taxon)
        if len(found) > 1:
            species = ", ".join(str(table.taxon) for table in found)
            raise UsageError(f"{name} has the taxa {species}; choose one with --taxon")
        return found[0]

    __getitem__ = table

    def exists(self, name: str, version: object = None, taxon: Taxon = None) -> bool:
        """Whether the lake has the table, as `name in lake` tells too."""
        return bool(self.tables(name, version, taxon))

    __contains__ = exists

    def find(
        self,
        role: str | None = None,
        taxon: Taxon = None,
        zone: str = "master",
        kind: str | None = None,
    ) -> list[LakeTable]:
        """The newest version of each name and species. Tables of no one species fit any `taxon`."""
        spaces = [x for x in self.namespaces() if zone in (x, names.zone_of(x))]

        def fits(table: LakeTable) -> bool:
            return role in (None, table.role) and kind in (None, table.kind)

        newest = (self._newest(self.folders(space), taxon, fits) for space in spaces)
        return [table for tables in newest for table in tables if fits(table)]

    def all(self, pattern: str | None = None) -> list[Name]:
        """The folders of a zone, a namespace, a table in all its versions, or a glob of ids."""
        import fnmatch

        self.require()
        pattern = (pattern or "*").lower()
        keys = [
            key
            for folders in self.map(self.folders, self.namespaces())
            for key in sorted(folders, key=lambda x: (x.name, x.taxon or 0, x.age))
        ]
        chosen = [
            key
            for key in keys
            if pattern in (key.namespace, names.zone_of(key.namespace), key.name)
            or fnmatch.filter([key.id, f"{key.namespace}.{key.name}", key.word], pattern)
        ]
        if not chosen and pattern not in ("*", *names.ZONES):
            raise MissingTableError(f"no table matches {pattern}; `omicwb lake ls` lists them")
        return chosen

    def ls(self, pattern: str | None = None) -> "pd.DataFrame":
        """One row for each version of each table, with its size and owner."""
        from omicwb.lake.admin import reports
        from omicwb.lake.arrow import frames

        return frames.to_pandas(reports.listing(self, pattern))

    def show(self, name: str, taxon: Taxon = None) -> dict[str, Any]:
        """A table's columns, layout and lineage."""
        from omicwb.lake.admin import reports

        return reports.describe(self, self.table(name, taxon=taxon))

    def path(self, name: str, version: object = None, taxon: Taxon = None) -> str:
        """The folder that holds, or would hold, exactly this table."""
        return f"{self.url}/{Name.of(name, version, taxon).folder}"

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

    def writer(
        self,
        name: str,
        version: object = None,
        taxon: Taxon = None,
        mode: "Mode" = "create",
        owner: str | None = None,
    ) -> "Writer":
        """A context in which to write a table's parts, here or in tasks, and `finish` it."""
        from omicwb.lake.catalog.writer import Writer

        return Writer(self, name, version, taxon, mode, owner)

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
        from omicwb.lake.catalog.writer import remove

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
