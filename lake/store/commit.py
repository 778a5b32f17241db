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
from types import TracebackType
from typing import Literal, Self

import omicwb
from omicwb.errors import ConflictError, StorageError
from omicwb.lake.fs import files, permissions
from omicwb.lake.store import guards, manifest
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.parts import Destination

Mode = Literal["create", "replace", "append"]

RUN = re.compile(r"_?data-(\d+)-[0-9a-f]{12}(-old)?")


def _run_of(content: Manifest) -> str | None:
    return content.provenance.get("run")


class Commit:
    """A context in which to write parts to `destination`, and then `publish` them.

    Only an object of the same kind is replaced. Giving the `kind` has that checked before the work.
    """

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
        self.on_conflict: Callable[[], None] | None = None
        """Called when another append has come first. It may raise, to give this one up."""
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
        """At the manifest that follows `number`."""
        self._operation, self._number, self._published = operation, number + 1, False
        self._run = f"data-{self._number}-{uuid.uuid4().hex[:12]}"
        # Waiting for the disk is slow, and only needed where a power cut could cost older data.
        self.destination = Destination(
            f"{self.url}/{'_' * self._local}{self._run}", self._run, durable=number > 0
        )

    def _read(self, number: int, mode: Mode) -> Manifest | None:
        """Only an append needs the content; anything else may go over a damaged manifest."""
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
        return run[0] == "_"

    def _taken(self) -> ConflictError:
        return ConflictError(
            f"{self._name} exists; choose another name, or replace it with --force"
        )

    def __enter__(self) -> Self:
        with files.explained(f"write {self._name}"):
            files.make_folder(self.destination.folder)
        if self._base and self._base.parts:
            old_run = self._base.parts[-1].path.partition("/")[0]
            permissions.inherit(f"{self.url}/{old_run}", self.destination.folder)
        return self

    def publish(self, content: Manifest) -> Manifest:
        """Make `content` the table or, when appending, add its parts to the table.

        Returns the manifest as it is stored, which after an append may lack the earlier parts.
        """
        provenance = {
            "software": f"omicwb {omicwb.__version__}",
            "python": platform.python_version(),
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "run": self._run,
        }
        content = replace(
            content, operation=self._operation, provenance=content.provenance | provenance
        )
        with files.explained(f"write {self._name}"):
            self._check_base()
            if self._operation == "replace":
                self._check_kind(content.kind)
                self._check_inputs(content)
            files.make_folder(f"{self.url}/{manifest.FOLDER}")
            if self._local:
                self._reveal_run()
            self._sync(self._run, "")
            while True:
                final = replace(self._on_base(content), number=self._number)
                if manifest.create(self.url, final, self.destination.durable):
                    break
                if self._operation != "append":
                    raise self._lost()
                self._base = manifest.read_head(self.url, self._number)
                if self._base.operation != "append":
                    raise self._lost()
                if self.on_conflict:
                    self.on_conflict()
                self._number += 1
            self._published = True
            self._sync(manifest.FOLDER)
            if self._operation in ("create", "replace"):
                self._remove_other_runs()
        # The commit stands whatever befalls these, and later ones take up what is left.
        with contextlib.suppress(Exception):
            if final.operation == "append" and final.number >= manifest.BUNDLE:
                manifest.note_newest(self.url, final.number)
            if final.number % manifest.BUNDLE == manifest.LOOSE:
                manifest.bundle(self.url)
        return final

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
            later = (self._read(x, "replace") for x in range(self._number - 1, number, -1))
            if any(not x or x.operation in ("append", "revise") for x in later):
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
        if self._operation != "append" or base is None:
            return content
        if any(getattr(base, x) != getattr(content, x) for x in ("kind", "columns", "properties")):
            raise StorageError(
                f"cannot append to {self._name}: its kind, properties or columns differ"
            )
        return manifest.appended(self.url, base, content)

    def _sync(self, *folders: str) -> None:
        if self._local and self.destination.durable:
            for folder in folders:
                files.sync_folder(f"{self.url}/{folder}")

    def _remove_other_runs(self) -> None:
        for name in files.names_in(self.url):
            run = RUN.fullmatch(name)
            if run and name != self._run and int(run[1]) <= self._number:
                files.remove_tree(f"{self.url}/{name}")

    def _lost(self) -> ConflictError:
        return ConflictError(f"another run wrote {self._name} first; its table is kept")

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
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
            for folder in f"{self.url}/{manifest.FOLDER}", self.url:
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
        if winner and winner.operation != "append" and isinstance(error, StorageError):
            raise self._lost() from None
