"""A commit into a lake, under the rules of its zone."""

import contextlib
import getpass
import os
from dataclasses import replace
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from omicwb.errors import ConflictError, StorageError, UsageError
from omicwb.lake import files, leases, manifest, names
from omicwb.lake.commit import Commit, Mode
from omicwb.lake.layout import Layout
from omicwb.lake.manifest import Manifest, Part
from omicwb.lake.names import Name
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    import pyarrow as pa

    from omicwb.lake.catalog import Lake, Taxon


def _user() -> str:
    try:
        return os.environ.get("OMICWB_OWNER") or getpass.getuser()
    except (KeyError, OSError):  # a container may have no name for its user
        return str(os.getuid())


def _clash(new: Name, old: Name) -> str | None:
    """Why a query could not tell two tables apart."""
    if new.name != old.name:
        shared = {new.name, new.word} & {old.name, old.word}
        return f"SQL would know both as {new.namespace}.{shared.pop()}" if shared else None
    for option, a, b in ("version", new.version, old.version), ("taxon", new.taxon, old.taxon):
        if bool(a) != bool(b):
            return f"one has a --{option} and the other has none, so a query would count rows twice"
    return None


def _check_owner(table: LakeTable, owner: str) -> None:
    if table.owner not in (None, owner):
        raise ConflictError(
            f"{table.key} belongs to {table.owner}; to act for them, give --owner {table.owner}"
        )


def remove(table: LakeTable, name: str, owner: str | None) -> None:
    if names.zone_of(table.namespace) != "project":
        raise UsageError(f"{table.namespace} only gains tables; only project tables are removed")
    if names.split(name)[1] != table.key.word:
        raise UsageError(f"name the version to remove, as in {table.id}")
    _check_owner(table, owner or _user())
    with files.explained(f"remove {table.key}"):
        for folder in f"{table.url}/{manifest.FOLDER}", table.url:
            files.remove_tree(folder)
        if manifest.current_number(table.url):
            raise StorageError(f"cannot remove {table.key}; check its permissions")


class Writer(Commit):
    def __init__(
        self,
        lake: "Lake",
        name: str,
        version: object,
        taxon: "Taxon",
        mode: Mode,
        owner: str | None,
    ) -> None:
        if mode not in ("create", "replace", "append"):
            raise UsageError(f"mode must be create, replace or append, not {mode!r}")
        self.lake, self.key = lake, Name.of(name, version, taxon)
        self._version = None if version is None else str(version)
        self._owner = owner or _user()
        if self.key.namespace == "master" and version is None:
            raise UsageError(f"a table in master needs a version; give {name} one with --version")
        self._check_name()
        try:
            old = lake.open(self.key, fresh=True)
        except manifest.DamagedManifestError:
            if mode != "replace" or self.key.namespace == "master":
                raise
            old = None
        if old:
            self._check_change(old, mode)
        if self.key.namespace == "master":
            mode = "create"
        super().__init__(f"{lake.url}/{self.key.folder}", mode)
        self._name, self._lease = str(self.key), contextlib.ExitStack()

    def _check_name(self) -> None:
        for other in self.lake.folders(self.key.namespace, self.key.name.partition("_")[0]):
            if (cause := _clash(self.key, other)) and self.lake.open(other):
                raise ConflictError(
                    f"{self.key} cannot stand beside {other}: {cause}; choose another name"
                )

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
            _check_owner(old, self._owner)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(leases.held(self.lake.url, self.destination.final_name))
            super().__enter__()
            self._lease = stack.pop_all()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._lease:
            super().__exit__(kind, error, trace)

    def publish(self, content: Manifest) -> Manifest:
        self._check_name()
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
            from omicwb.lake import frames

            schema = frames.stored_schema(schema, layout.format if layout else "parquet")
            columns = [{"name": field.name, "type": str(field.type)} for field in schema]
            properties["arrow_schema"] = frames.encode_schema(schema)
        if layout:
            properties["layout"] = layout.encode()
        if role:
            properties["role"] = role
        content = Manifest(kind, columns, list(parts), properties, provenance=provenance or {})
        return LakeTable(self.key, self.url, self.publish(content))
