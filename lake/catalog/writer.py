"""A commit into a lake, under the rules of its zone."""

import contextlib
import functools
import sys
from collections.abc import Iterable, Iterator, Sized
from dataclasses import replace
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from omicwb.errors import ConflictError, StorageError, UsageError, refuse_loss
from omicwb.lake.catalog import listings, pending_loads, removal
from omicwb.lake.fs import files
from omicwb.lake.layout import Layout
from omicwb.lake.store import guards, leases, manifest, names
from omicwb.lake.store.commit import RUN, Commit, Mode
from omicwb.lake.store.manifest import Manifest, Part
from omicwb.lake.store.names import Name
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T", bound=Sized)


def _clash(new: Name, old: Name) -> str | None:
    """Why a query could not tell two tables apart."""
    if new.name != old.name:
        shared = {new.name, new.word} & {old.name, old.word}
        return f"SQL would know both as {new.namespace}.{shared.pop()}" if shared else None
    for option, a, b in ("version", new.version, old.version), ("taxon", new.taxon, old.taxon):
        if bool(a) != bool(b):
            return f"one has a --{option} and the other has none, so a query would count rows twice"
    return None


def clash(lake: str, key: Name) -> str | None:
    for other in listings.folders(lake, key.namespace, key.name.partition("_")[0]):
        if (cause := _clash(key, other)) and pending_loads.is_table(lake, other):
            return f"{key} cannot stand beside {other}: {cause}"
    return None


def unclaimed(lake: str, key: Name) -> list[str]:
    """Finished runs past the newest manifest, with no writer: a sign that manifests were lost."""
    # In this order: a writer gives up its lease after its commit, or after removing its folder.
    url = f"{lake}/{key.folder}"
    number = manifest.current_number(url)
    if number >= manifest.BUNDLE and manifest.is_noted_newest(url, number):
        return []  # which spares an append the listing of all the runs before it
    runs = [x for x in map(RUN.fullmatch, files.names_in(url)) if x and x[0][0] != "_"]
    runs = [x for x in runs if int(x[1]) > number and leases.is_alive(lake, x[0], 0) is None]
    number = manifest.current_number(url) if runs else number
    if runs and removal.has_begun(lake, key):
        return []
    return [x[0] for x in runs if int(x[1]) > number and files.exists(f"{url}/{x[0]}")]


def head_of(lake: str, key: Name) -> LakeTable | None:
    """Open a table for its columns and properties alone, at a cost that its parts do not raise."""
    url = f"{lake}/{key.folder}"
    with files.explained(f"read {url}"):
        if not (number := manifest.current_number(url)):
            return None
        table = LakeTable(key, url, manifest.read_head(url, number))
        return None if pending_loads.awaits_master(lake, table) else table


class _Appended(LakeTable):
    """What an append returns. Its earlier parts are read only if someone asks for them."""

    _head: Manifest

    def __init__(self, key: Name, url: str, head: Manifest) -> None:
        vars(self).update(key=key, url=url, _head=head)

    @functools.cached_property
    def manifest(self) -> Manifest:
        with files.explained(f"read {self.url}"):
            return manifest.whole(self.url, self._head)


class Writer(Commit):
    _source: Iterator[Any] | None = None

    def __init__(
        self,
        lake: str,
        name: str,
        version: object,
        taxon: object,
        mode: Mode,
        owner: str | None,
    ) -> None:
        if mode not in ("create", "replace", "append"):
            raise UsageError(f"mode must be create, replace or append, not {mode!r}")
        self.lake, self.key = lake, Name.of(name, version, taxon)
        self._version = None if version is None else str(version)
        self._owner = owner or guards.user()
        if self.key.namespace == "master" and version is None:
            raise UsageError(f"a table in master needs a version; give {name} one with --version")
        self._check_name()
        try:
            old = head_of(lake, self.key)
        except manifest.DamagedManifestError:
            if mode != "replace" or self.key.namespace == "master":
                raise
            old = None
        if old:
            self._check_change(old, mode)
        else:
            removal.finish_killed(lake, self.key)
        if mode != "replace" or self.key.namespace == "master":
            self._check_manifests()
        if self.key.namespace == "master":
            mode = "create"
        super().__init__(f"{lake}/{self.key.folder}", mode)
        self._name, self._lease = str(self.key), contextlib.ExitStack()

    @property
    def base(self) -> LakeTable | None:
        """The table that this commit changes, for its columns and properties but not its rows."""
        return LakeTable(self.key, self.url, self._base) if self._base else None

    def _check_place(self) -> None:
        """A lake's own writers follow the rules of its zones by name."""
        if not self._base:
            guards.refuse_inside_table(self.url)

    def _check_kind(self, kind: str) -> None:
        """A name in a lake may be given to an object of another kind."""

    def counted(self, batches: Iterable[T]) -> Iterator[T]:
        """Rows for the parts. `finish` then refuses unless the parts hold as many."""

        def passing() -> Iterator[T]:
            for batch in batches:
                self._given += len(batch)
                yield batch

        self._given, self._source = 0, passing()
        return self._source

    def _check_rows(self, table: LakeTable) -> None:
        if self._source is not None:
            for _ in self._source:  # what the writer did not take
                pass
            refuse_loss(self._given, table.rows)

    def _is_unfinished(self, run: str) -> bool:
        """A lease shows that a run has not got to its manifest, as when it was killed."""
        return run[0] == "_" or leases.is_alive(self.lake, run, 0) is not None

    def _check_name(self) -> None:
        with files.explained(f"write {self.key}"):
            if cause := clash(self.lake, self.key):
                raise ConflictError(f"{cause}; choose another name")

    def _check_manifests(self) -> None:
        """A commit in the place of a lost one would turn its files into leftovers."""
        with files.explained(f"write {self.key}"):
            if runs := unclaimed(self.lake, self.key):
                raise ConflictError(
                    f"{self.key} has the files {runs[0]}, but has lost their manifest; restore it,"
                    f" or move them out of {files.redact(self.lake)}/{self.key.folder}"
                )

    def _check_parts(self, parts: list[Part]) -> None:
        """`clean` may have taken this writer for dead, as after a day's sleep."""
        urls = {self.destination.url_of(part.path.partition("/")[2]) for part in parts}
        with files.explained(f"write {self.key}"):
            for folder in {url.rpartition("/")[0] for url in urls}:
                urls -= {f"{folder}/{name}" for name in files.names_in(folder)}
            if not all(map(files.exists, urls)):  # a shared disk's listing can lag
                raise StorageError(f"files of {self.key} were removed as it was written; run again")

    def _check_change(self, old: LakeTable, mode: Mode) -> None:
        if self.key.namespace == "master":
            raise ConflictError(
                f"{self.key} exists, and master only gains versions; give another --version"
            )
        if mode == "create":
            raise ConflictError(f"{self.key} exists; choose another name, or use --force")
        if mode == "append":
            self._owner = old.owner or self._owner
        elif names.zone_of(self.key.namespace) == "project":
            guards.check_owner(str(old.key), old.manifest, self._owner)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(leases.held(self.lake, self._run, self.key.folder))
            super().__enter__()
            self._lease = stack.pop_all()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            super().__exit__(kind, error, trace)
        finally:
            self._lease.__exit__(*sys.exc_info() if error is None else (type(error), error, trace))

    def publish(self, content: Manifest) -> Manifest:
        self._check_name()
        self._check_parts([] if "location" in content.properties else content.parts)
        labels: dict[str, Any] = {"name": self.key.name, "taxon": self.key.taxon}
        provenance = content.provenance | {"owner": self._owner}
        return super().publish(
            replace(content, version=self._version, provenance=provenance, **labels)
        )

    def finish(
        self,
        parts: list[Part],
        schema: "pa.Schema | None" = None,
        *,
        kind: str = "table",
        layout: Layout | None = None,
        role: str | None = None,
        properties: dict[str, Any] | None = None,
        provenance: dict[str, Any] | None = None,
    ) -> LakeTable:
        """Commit. `role` names a shared schema, and `provenance["inputs"]` the tables used."""
        properties, columns = dict(properties or {}), []
        if schema is not None:
            from omicwb.lake.arrow import frames

            schema = frames.stored_schema(schema, layout.format if layout else "parquet")
            columns = [{"name": field.name, "type": str(field.type)} for field in schema]
            properties["arrow_schema"] = frames.encode_schema(schema)
        if layout:
            properties["layout"] = layout.encode()
        if role:
            properties["role"] = role
        content = Manifest(kind, columns, list(parts), properties, provenance=provenance or {})
        self._check_rows(LakeTable(self.key, self.url, content))
        final = self.publish(content)
        return (_Appended if final.follows else LakeTable)(self.key, self.url, final)
