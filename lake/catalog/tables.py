"""Find, open and write the tables of a lake. Its folders are its only catalog."""

import difflib
import fnmatch
import html
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

from omicwb.errors import StorageError, UsageError
from omicwb.lake.catalog import listings, pending_loads
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.fs import files
from omicwb.lake.iceberg import following
from omicwb.lake.store import manifest, names, versions
from omicwb.lake.store.commit import Mode
from omicwb.lake.store.names import Name
from omicwb.lake.stored import LakeTable

T = TypeVar("T")
R = TypeVar("R")
Taxon = int | str | None
Condition = Callable[[LakeTable], bool]

MOST_SUGGESTIONS = 5


class MissingTableError(StorageError):
    """There is no such lake, or it has no such table."""

    lasting = True


class Catalog:
    """The tables in a folder or under an `s3://` prefix; by default, the one in OMICWB_LAKE.

    This is the part of `Lake` that the layers below it need.
    """

    def __init__(self, url: "files.PathLike | Catalog | None" = None) -> None:
        if url is None:
            url = os.environ.get("OMICWB_LAKE")
        if not url:
            raise UsageError("name a lake, a folder or an s3:// URL, with --lake or OMICWB_LAKE")
        self.url: str = url.url if isinstance(url, Catalog) else files.resolve(url)
        # Tables of the master zone never change, so each is opened once.
        self._master: dict[Name, LakeTable] = url._master if isinstance(url, Catalog) else {}

    @classmethod
    def given(cls, url: "files.PathLike | Catalog | None") -> Self | None:
        """Open the lake that `url` or OMICWB_LAKE names, or give None if neither does."""
        return cls(url) if url is not None or os.environ.get("OMICWB_LAKE") else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.url,)

    def __repr__(self) -> str:
        return f"<Lake {files.redact(self.url)}>"

    def _repr_html_(self) -> str:
        return f"<code>{html.escape(repr(self))}</code>"

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Call a function that makes a small request for each item, many at once on S3."""
        return files.map_requests(self.url, function, items)

    def require(self) -> None:
        """Raise unless the lake exists, so that a mistyped URL does not pass for an empty lake."""
        with files.explained(f"read the lake {self.url}"):
            if not files.is_folder(self.url):
                raise MissingTableError(
                    f"there is no lake at {files.redact(self.url)}; check --lake, or load a table"
                )

    def namespaces(self) -> list[str]:
        """List the zones, and then the namespaces that users have made in the project zone."""
        return listings.namespaces(self.url)

    def folders(self, namespace: str, prefix: str = "") -> list[Name]:
        """List a namespace's tables, newest first, whether or not their writers have finished."""
        return listings.folders(self.url, namespace, prefix)

    def open(self, key: Name, fresh: bool = False, number: int = 0) -> LakeTable | None:
        """Open the table of exactly this name, or give None if nothing is committed under it.

        `number` is that of its newest manifest, if a listing has just shown it.
        """
        if fresh:
            self._master.pop(key, None)
        if key in self._master:
            return self._master[key]
        url = f"{self.url}/{key.folder}"
        with files.explained(f"read {url}"):
            number = number or manifest.current_number(url)
            if not number:
                return None
            table = LakeTable(key, url, manifest.read(url, number))
            if pending_loads.awaits_master(self.url, table):
                return None
        if key.namespace == "master":
            self._master[key] = table
        return table

    def _newest_of(self, series: list[Name], fits: Condition) -> LakeTable | None:
        """Open the newest version of one name and species, or refuse if none is clearly that."""
        likeliest = next(filter(None, map(self.open, series)), None)
        if likeliest is None or not fits(likeliest):
            return None
        rivals = [
            key
            for key in series[series.index(likeliest.key) + 1 :]
            if not versions.is_newer(likeliest.key.version, key.version)
            and pending_loads.is_table(self.url, key)
        ]
        if not rivals:
            return likeliest
        candidates = [likeliest.key, *rivals]
        for key in rivals:
            if all(versions.is_newer(key.version, other.version) for other in candidates):
                return self.open(key)
        raise UsageError(
            f"cannot tell which is newer, {likeliest.id} or {rivals[0].id}; name one in full"
        )

    def _newest(
        self, keys: list[Name], taxon: Taxon, fits: Condition = lambda table: True
    ) -> list[LakeTable]:
        """Open the newest version of each name and species among `keys`."""
        wanted = None if taxon is None else names.taxon_number(taxon)
        series = defaultdict(list)
        for key in keys:
            if wanted is None or key.taxon in (wanted, None):
                series[key.name, key.taxon or 0].append(key)
        newest = self.map(lambda group: self._newest_of(series[group], fits), sorted(series))
        return list(filter(None, newest))

    def tables(self, name: str, version: object = None, taxon: Taxon = None) -> list[LakeTable]:
        """Open what SQL reads under `name`: for each species, that version or else the newest."""
        namespace, word = names.split(name)
        keys = self.folders(namespace, word.partition("_")[0])
        if version is not None:
            word = f"{word}_{names.version_word(version)}"
        return self._newest([key for key in keys if word in (key.name, key.word)], taxon)

    def _similar_tables(self, word: str) -> list[Name]:
        known = [key for namespace in self.namespaces() for key in self.folders(namespace)]
        spellings = {key.name for key in known} | {key.word for key in known}
        close = difflib.get_close_matches(word, spellings)
        similar = [key for key in known if key.name in close or key.word in close]
        return [key for key in similar[:MOST_SUGGESTIONS] if pending_loads.is_table(self.url, key)]

    def missing(self, name: str, version: object = None, taxon: Taxon = None) -> MissingTableError:
        """Make the error for a table that the lake lacks, which suggests similar names."""
        self.require()
        name = name.lower()
        if version is not None:
            name += f"_{names.version_word(version)}"
        message = f"{files.redact(self.url)} has no table {name}"
        if taxon:
            message += f" for taxon {taxon}"
        if similar := self._similar_tables(name.rpartition(".")[2]):
            return MissingTableError(f"{message}; it has {', '.join(map(str, similar))}")
        return MissingTableError(f"{message}; `omicwb lake ls` lists them")

    def current(self, name: str, version: object = None, taxon: Taxon = None) -> list[LakeTable]:
        """Open what `tables` does, but raise if there is none."""
        tables = self.tables(name, version, taxon)
        if not tables:
            raise self.missing(name, version, taxon)
        return tables

    def table(self, name: str, version: object = None, taxon: Taxon = None) -> LakeTable:
        """Open one table, as `master.omnipath` (the newest) or `master.omnipath_2020_10_04`."""
        tables = self.current(name, version, taxon)
        if len(tables) > 1:
            species = ", ".join(str(table.taxon) for table in tables)
            raise UsageError(f"{name} has the taxa {species}; choose one with --taxon")
        return tables[0]

    __getitem__ = table

    def exists(self, name: str, version: object = None, taxon: Taxon = None) -> bool:
        """Tell whether the lake has the table, as `name in lake` does too."""
        return bool(self.tables(name, version, taxon))

    __contains__ = exists

    def find(
        self,
        role: str | None = None,
        taxon: Taxon = None,
        zone: str = "master",
        kind: str | None = None,
    ) -> list[LakeTable]:
        """Open the newest version of each name and species that has this role and kind.

        Tables of no one species fit any `taxon`.
        """

        def fits(table: LakeTable) -> bool:
            return role in (None, table.role) and kind in (None, table.kind)

        tables = []
        for namespace in self.namespaces():
            if zone in (namespace, names.zone_of(namespace)):
                tables += self._newest(self.folders(namespace), taxon, fits)
        return list(filter(fits, tables))

    def all(self, pattern: str | None = None) -> list[Name]:
        """List the folders of a zone, a namespace, a table in all its versions, or a glob."""
        self.require()
        pattern = (pattern or "*").lower()
        chosen = []
        for keys in self.map(self.folders, self.namespaces()):
            matching = [key for key in keys if _matches(key, pattern)]
            chosen += sorted(matching, key=lambda key: (key.name, key.taxon or 0, key.age))
        if not chosen and pattern not in ("*", *names.ZONES):
            raise MissingTableError(f"no table matches {pattern}; `omicwb lake ls` lists them")
        return chosen

    def path(self, name: str, version: object = None, taxon: Taxon = None) -> str:
        """Give the folder that holds, or would hold, exactly this table."""
        return f"{self.url}/{Name.of(name, version, taxon).folder}"

    def writer(
        self,
        name: str,
        version: object = None,
        taxon: Taxon = None,
        mode: Mode = "create",
        owner: str | None = None,
    ) -> Writer:
        """Begin a commit: a context in which to write a table's parts, and then `finish` it."""
        writer = Writer(self.url, name, version, taxon, mode, owner)
        writer.on_commit = self.announce
        return writer

    def announce(self, key: Name) -> None:
        """Bring any Iceberg table that shows this one up to date."""
        following.follow(self.url, key, self.current)


def _matches(key: Name, pattern: str) -> bool:
    if pattern in (key.namespace, names.zone_of(key.namespace), key.name):
        return True
    return bool(fnmatch.filter([key.id, f"{key.namespace}.{key.name}", key.word], pattern))
