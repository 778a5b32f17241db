"""Publish a table atomically, on a disk or on S3.

A run writes into a folder of its own, named for the manifest that it hopes to create. Whoever
creates that manifest has committed. Once a table is created or replaced, every run that began
earlier can only lose, so the winner may remove their folders without asking who is alive.
"""

import contextlib
import os
import platform
import re
import uuid
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self

from omicwb.errors import ConflictError, StorageError
from omicwb.lake.fs import files, permissions
from omicwb.lake.store import guards, manifest
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.parts import Destination
from omicwb.version import __version__

Mode = Literal["create", "replace", "append"]

RUN = re.compile(r"_?data-(?P<number>\d+)-[0-9a-f]{12}(-old)?")
COLUMNS_FOLDER = "data-0-columns"
"""Where a table that has grown shows its columns to other tools. It sorts before any run."""
_COUNTDOWN = 10**8


class Run(NamedTuple):
    """A run's folder in a table, and the number of the manifest that the run aimed at."""

    folder: str
    number: int

    @property
    def name(self) -> str:
        """The name by which leases and manifests know the run."""
        return self.folder.removeprefix("_")

    @property
    def is_hidden(self) -> bool:
        """Whether the folder is on a disk, and unfinished or being removed."""
        return self.folder.startswith("_")


def runs_in(table: str) -> list[Run]:
    """List the runs that have a folder in a table, committed or not."""
    matches = filter(None, map(RUN.fullmatch, files.names_in(table)))
    return [Run(match[0], int(match["number"])) for match in matches]


def columns_file(table: str, content: Manifest) -> str:
    """Give the URL of a grown table's file without rows. A later one sorts before an earlier."""
    format = content.properties.get("layout", {}).get("format", "parquet")
    number = _COUNTDOWN - content.properties[manifest.GROWN]
    return f"{table}/{COLUMNS_FOLDER}/{number:08d}.{format}"


def remove_if_empty(table: str) -> None:
    """Remove a table's folder from a disk, unless it holds a manifest or a run."""
    for folder in f"{table}/{manifest.FOLDER}", table:
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def _run_of(content: Manifest) -> str | None:
    return content.provenance.get("run")


class Commit:
    """A context in which to write parts to `destination`, and then `publish` them.

    Only an object of the same kind is replaced. Giving the `kind` has that checked before the work.
    """

    on_conflict: Callable[[], None] | None = None
    """Called when another append has come first. It may raise, to give this one up."""

    def __init__(
        self, table: files.PathLike, mode: Mode = "create", kind: str | None = None
    ) -> None:
        self.url, self._name = files.resolve(table), files.redact(os.fspath(table))
        self._local = not files.is_remote(self.url)
        with files.explained(f"write {self._name}"):
            self._existed = files.exists(self.url)
            number = manifest.current_number(self.url)
            self._base = self._read(number, mode) if number else None
            self._check_place()
            if not number and files.exists(f"{self.url}/{manifest.FOLDER}/{manifest.REMOVED}"):
                raise ConflictError(
                    f"{self._name} is being removed; wait, or finish that with `omicwb lake rm`"
                )
            if self._existed and not number and not self._holds_only_runs(mode):
                raise ConflictError(
                    f"{self._name} exists and is not an omicwb table; choose another name"
                )
        if number and mode == "create":
            raise self._taken()
        if kind and mode == "replace":
            self._check_kind(kind)
        self._aim(number, "create" if mode == "replace" and not number else mode)

    def _check_place(self) -> None:
        """Keep a path from getting round the rules of a lake."""
        guards.refuse_inside_table(self.url)
        if zone := guards.fixed_zone_of(self.url):
            raise ConflictError(
                f"{self._name} is in the {zone} zone of a lake, which only `omicwb lake` adds to"
                " and nothing changes; choose a name outside it"
            )
        owner = self._base.provenance.get("owner") if self._base and self._base.name else None
        if owner not in (None, guards.user()):
            raise ConflictError(f"{self._name} belongs to {owner}; choose another name")

    def _check_kind(self, kind: str) -> None:
        if self._base and self._base.kind != kind:
            raise ConflictError(
                f"{self._name} is of the kind {self._base.kind}, not {kind}, so --force does not"
                " replace it; choose another name, or remove it yourself"
            )

    def _aim(self, number: int, operation: str) -> None:
        """Name this run and its folder for the manifest that follows `number`."""
        self.operation, self._number, self._published = operation, number + 1, False
        self._run = f"data-{self._number}-{uuid.uuid4().hex[:12]}"
        folder = f"_{self._run}" if self._local else self._run
        # Waiting for the disk is slow, and only needed where a power cut could cost older data.
        self.destination = Destination(f"{self.url}/{folder}", self._run, durable=number > 0)

    def _read(self, number: int, mode: Mode) -> Manifest | None:
        """Read a manifest, or give None if it is damaged. Only an append cannot do without it."""
        try:
            return manifest.read_head(self.url, number)
        except manifest.DamagedManifestError:
            if mode == "append":
                raise
            return None

    def _holds_only_runs(self, mode: Mode) -> bool:
        names = set(files.names_in(self.url)) - {manifest.FOLDER}
        if not files.is_folder(self.url) or not all(map(RUN.fullmatch, names)):
            return False
        # On a disk, a run without `_` may be a table that was copied without its manifests.
        if mode == "create" and self._local and not all(map(self._is_unfinished, names)):
            raise self._taken()
        return True

    def _is_unfinished(self, run: str) -> bool:
        return run.startswith("_")

    def _taken(self) -> ConflictError:
        return ConflictError(
            f"{self._name} exists; choose another name, or replace it with --force"
        )

    def __enter__(self) -> Self:
        with files.explained(f"write {self._name}"):
            files.make_folder(self.destination.folder)
            files.check_store(self.destination.folder)
        if self._base and self._base.parts:
            permissions.inherit(f"{self.url}/{self._base.parts[-1].run}", self.destination.folder)
        return self

    def publish(self, content: Manifest) -> Manifest:
        """Make `content` the table or, when appending, add its parts to the table.

        Returns the manifest as it is stored, which after an append may lack the earlier parts.
        """
        provenance = {
            "software": f"omicwb {__version__}",
            "python": platform.python_version(),
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "run": self._run,
        }
        content = replace(
            content, operation=self.operation, provenance=content.provenance | provenance
        )
        with files.explained(f"write {self._name}"):
            self._check_base()
            if self.operation == "replace":
                self._check_kind(content.kind)
                self._check_inputs(content)
            files.make_folder(f"{self.url}/{manifest.FOLDER}")
            if self._local:
                self._reveal_run()
            self._sync(f"{self.url}/{self._run}", self.url)
            final = self._create_manifest(content)
            self._published = True
            self._sync(f"{self.url}/{manifest.FOLDER}")
            self._announce()
            if self.operation in ("create", "replace"):
                self._remove_other_runs()
        # The commit stands whatever befalls these, and later ones take up what is left.
        with contextlib.suppress(Exception):
            if final.operation == "append" and final.number >= manifest.BUNDLE:
                manifest.note_newest(self.url, final.number)
            if final.number % manifest.BUNDLE == manifest.LOOSE:
                manifest.bundle(self.url)
        return final

    def _create_manifest(self, content: Manifest) -> Manifest:
        """Claim the next number. An append that loses it to another append tries the one after."""
        while True:
            final = replace(self._on_base(content), number=self._number)
            if manifest.create(self.url, final, self.destination.durable):
                return final
            if self.operation != "append":
                raise self._lost()
            self._base = manifest.read_head(self.url, self._number)
            if self._base.operation != "append":
                raise self._lost()
            if self.on_conflict:
                self.on_conflict()
            self._number += 1

    def _check_base(self) -> None:
        """Refuse to build on a table that was removed, or made anew, since this run began."""
        number = self._number - 1
        if not number:
            return
        if manifest.current_number(self.url) >= number:
            base = self._read(number, "replace")
            if not (base and self._base) or _run_of(base) == _run_of(self._base):
                return
        raise ConflictError(f"{self._name} was removed as this run wrote to it; run again")

    def _check_inputs(self, content: Manifest) -> None:
        """Refuse to replace a table by rows made from it, if it has gained rows since."""
        for used in content.provenance.get("inputs", ()):
            number = used.get("commit") if isinstance(used, dict) else None
            if not isinstance(number, int) or not 0 < number < self._number - 1:
                continue
            read = self._read(number, "replace") if manifest.exists(self.url, number) else None
            if not read or _run_of(read) != used.get("run"):
                continue  # it is another table
            later = (self._read(since, "replace") for since in range(self._number - 1, number, -1))
            if any(not head or head.operation in ("append", "revise") for head in later):
                raise ConflictError(
                    f"rows were appended to {self._name} after it was read, and replacing it"
                    " would lose them; read it again, and save that"
                )

    def _reveal_run(self) -> None:
        """Give the run's folder on a disk its final name."""
        folder = self.destination.folder
        for name in files.names_in(folder):
            if name.endswith(files.DRAFT):  # from a worker that was killed
                files.remove(f"{folder}/{name}")
        if self._base and self._base.parts:
            permissions.inherit_within(f"{self.url}/{self._base.parts[-1].path}", folder)
        self.destination.reveal()
        os.rename(folder, f"{self.url}/{self._run}")

    def _on_base(self, content: Manifest) -> Manifest:
        base = self._base
        if self.operation != "append" or base is None:
            return content
        base, content = self._reconciled(base, content)
        must_match = "kind", "columns", "properties"
        if any(getattr(base, name) != getattr(content, name) for name in must_match):
            raise StorageError(
                f"cannot append to {self._name}: its kind, properties or columns differ"
            )
        return manifest.appended(self.url, base, content)

    def _reconciled(self, base: Manifest, content: Manifest) -> tuple[Manifest, Manifest]:
        """Settle any differences between a table and its new parts that an append allows."""
        return base, content

    def _sync(self, *folders: str) -> None:
        if self._local and self.destination.durable:
            for folder in folders:
                files.sync_folder(folder)

    def _announce(self) -> None:
        """Tell whatever follows the table of the commit, while the older files are still there."""

    def _unneeded(self, folders: list[str]) -> list[str]:
        """Pick the folders of other runs that nothing else depends on."""
        return folders

    def _remove_other_runs(self) -> None:
        others = [
            f"{self.url}/{run.folder}"
            for run in runs_in(self.url)
            if run.folder != self._run and run.number <= self._number
        ]
        for folder in self._unneeded(others):
            files.remove_tree(folder)
        if self.operation == "replace":
            files.remove_tree(f"{self.url}/{COLUMNS_FOLDER}")

    def _lost(self) -> ConflictError:
        return ConflictError(f"another run wrote {self._name} first; its table is kept")

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._published:
            return
        # The flag is not enough: an interrupt can arrive just after the manifest is created.
        with files.explained(f"write {self._name}"):
            taken = manifest.exists(self.url, self._number)
            winner = self._read(self._number, "replace") if taken else None
        if winner and _run_of(winner) == self._run:
            return
        for folder in {self.destination.folder, f"{self.url}/{self._run}"}:
            files.remove_tree(folder)
        if self._local and not self._existed:
            remove_if_empty(self.url)
        if winner and winner.operation != "append" and isinstance(error, StorageError):
            raise self._lost() from None
