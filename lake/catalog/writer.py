"""Commit an object to a lake, under the rules of its zone."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

from typing_extensions import override

from omicwb.errors import ConflictError, StorageError, UsageError, refuse_loss
from omicwb.lake.catalog import listings, pending_loads, removal
from omicwb.lake.fs import files
from omicwb.lake.iceberg import following
from omicwb.lake.layout import Layout
from omicwb.lake.store import guards, leases, manifest, names
from omicwb.lake.store.commit import Commit, Mode, runs_in
from omicwb.lake.store.manifest import Manifest, Part
from omicwb.lake.store.names import Name
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T", bound=Sized)


def _why_ambiguous(new: Name, old: Name) -> str | None:
    """Say why a query could not tell two tables apart, if it could not."""
    if new.name != old.name:
        shared = {new.name, new.word} & {old.name, old.word}
        return f"SQL would know both as {new.namespace}.{shared.pop()}" if shared else None
    for option in "version", "taxon":
        if bool(getattr(new, option)) != bool(getattr(old, option)):
            return f"one has a --{option} and the other has none, so a query would count rows twice"
    return None


def name_clash(lake: str, key: Name) -> str | None:
    """Say why the lake cannot take a table of this name, if it cannot."""
    for other in listings.folders(lake, key.namespace, key.name.partition("_")[0]):
        if (cause := _why_ambiguous(key, other)) and pending_loads.is_table(lake, other):
            return f"{key} cannot stand beside {other}: {cause}"
    return None


def runs_without_manifest(lake: str, key: Name) -> list[str]:
    """List finished runs past the newest manifest, with no writer: a sign of lost manifests."""
    url = f"{lake}/{key.folder}"
    number = manifest.current_number(url)
    if number >= manifest.BUNDLE and manifest.is_noted_newest(url, number):
        return []  # which spares an append the listing of all the runs before it
    later = [run for run in runs_in(url) if not run.is_hidden and run.number > number]
    unleased = [run for run in later if leases.is_alive(lake, run.name) is None]
    if not unleased:
        return []
    # Look again: a writer gives up its lease after its commit, or after removing its folder.
    number = manifest.current_number(url)
    if removal.has_begun(lake, key):
        return []
    return [
        run.folder
        for run in unleased
        if run.number > number and files.exists(f"{url}/{run.folder}")
    ]


def head_of(lake: str, key: Name) -> LakeTable | None:
    """Open a table for its columns and properties alone, at a cost that its parts do not raise."""
    url = f"{lake}/{key.folder}"
    with files.explained(f"read {url}"):
        if not (number := manifest.current_number(url)):
            return None
        table = LakeTable(key, url, manifest.read_head(url, number))
        return None if pending_loads.awaits_master(lake, table) else table


def show_columns(url: str, content: Manifest) -> None:
    """Let other tools find the columns of a table, if it has grown."""
    if content.has_grown:
        from omicwb.lake.catalog import growth  # which loads Arrow

        # The commit stands whatever befalls this, and the next append tries again.
        with contextlib.suppress(OSError):
            growth.show_columns(url, content)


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
    """A commit under a name in the lake at the URL `lake`. It holds a lease while it is open."""

    may_grow = False
    """Whether an append may add columns and widen types. Its rows must have been fitted."""
    on_commit: Callable[[Name], None] | None = None
    """Called once the table has its new rows."""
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
        self._name = str(self.key)

    @property
    def base(self) -> LakeTable | None:
        """The table that this commit changes, for its columns and properties but not its rows."""
        return LakeTable(self.key, self.url, self._base) if self._base else None

    def _check_place(self) -> None:
        """Refuse a place inside a table. The rules of the zones were checked by name."""
        if not self._base:
            guards.refuse_inside_table(self.url)

    def _check_kind(self, kind: str) -> None:
        """Accept any kind, as a name in a lake may pass to an object of another."""

    def counted(self, batches: Iterable[T]) -> Iterator[T]:
        """Pass on rows for the parts. `finish` then refuses unless the parts hold as many."""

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
        """Take a lease, too, as a sign that a run has not got to its manifest."""
        return super()._is_unfinished(run) or leases.is_alive(self.lake, run) is not None

    def _check_name(self) -> None:
        with files.explained(f"write {self.key}"):
            if cause := name_clash(self.lake, self.key):
                raise ConflictError(f"{cause}; choose another name")

    def _check_manifests(self) -> None:
        """Refuse to commit in the place of a lost manifest, whose files would become leftovers."""
        with files.explained(f"write {self.key}"):
            if runs := runs_without_manifest(self.lake, self.key):
                raise ConflictError(
                    f"{self.key} has the files {runs[0]}, but has lost their manifest; restore it,"
                    f" or move them out of {files.redact(self.lake)}/{self.key.folder}"
                )

    def _check_parts(self, parts: list[Part]) -> None:
        """Check that the files are there, as `clean` may have taken a sleeping writer for dead."""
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
            stack.push(super().__exit__)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._cleanup.__exit__(kind, error, trace)

    def _labelled(self, content: Manifest) -> Manifest:
        """Check that the name and the files are still there to commit, and name the manifest."""
        self._check_name()
        if "location" not in content.properties:
            self._check_parts(content.parts)
        return replace(
            content,
            name=self.key.name,
            version=self._version,
            taxon=self.key.taxon,
            provenance=content.provenance | {"owner": self._owner},
        )

    @override
    def _reconciled(self, base: Manifest, content: Manifest) -> tuple[Manifest, Manifest]:
        """Let the table gain the new parts' columns and types."""
        if not self.may_grow or (base.columns == content.columns and not base.has_grown):
            return base, content
        from omicwb.lake.catalog import growth  # which loads Arrow

        return growth.reconciled(self._name, self.url, base, content)

    @override
    def _announce(self) -> None:
        if self.on_commit:
            self.on_commit(self.key)

    @override
    def _unneeded(self, folders: list[str]) -> list[str]:
        return following.unneeded(self.lake, self.key, folders)

    @override
    def publish(self, content: Manifest) -> Manifest:
        final = super().publish(self._labelled(content))
        show_columns(self.url, final)
        return final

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
        """Commit the parts, and give the table.

        `role` names a shared schema, and `provenance["inputs"]` the tables used.
        """
        properties, columns = dict(properties or {}), []
        if kind == "table" and self.operation != "append":
            properties.pop(manifest.GROWN, None)  # as when they are copied from another table
        if schema is not None:
            from omicwb.lake.arrow import frames  # which loads Arrow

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
        if final.follows:
            return _Appended(self.key, self.url, final)
        return LakeTable(self.key, self.url, final)
