"""Copy tables from one lake to another. A backup is itself a lake."""

import contextlib
import uuid
from dataclasses import dataclass, replace
from typing import NamedTuple

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import ConflictError, StorageError, UsageError
from omicwb.lake.admin.verification import fault_in
from omicwb.lake.catalog import Catalog, pending_loads, removal, timings
from omicwb.lake.catalog.writer import name_clash, show_columns
from omicwb.lake.fs import files
from omicwb.lake.store import leases, manifest, trees
from omicwb.lake.store.commit import COLUMNS_FOLDER
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.names import ZONES, Name
from omicwb.lake.store.parts import Sink
from omicwb.lake.store.table import PartFile, Table

LEASE_PREFIX = "copy"


class Outcome(NamedTuple):
    """What became of one table: `copied`, `repaired`, `unchanged`, `kept` or `failed`."""

    table: str
    status: str
    note: str = ""


def _own_files(table: Table) -> list[PartFile]:
    """List a table's files, unless they were registered where they lie."""
    return [] if "location" in table.manifest.properties else table.parts


def _is_same_commit(one: Manifest, other: Manifest) -> bool:
    """Compare manifests, of which `force` may have stored one under another number."""
    return replace(one, number=other.number, operation=other.operation) == other


def _has_in_history(table: Table, content: Manifest) -> bool:
    """Tell whether `content` is a commit of the table that `force` stored under another number."""
    for number in range(table.manifest.number, 0, -1):
        with contextlib.suppress(FileNotFoundError, manifest.DamagedManifestError):
            head = manifest.read_head(table.url, number)
            if head.provenance == content.provenance:
                earlier = manifest.whole(table.url, head)
                if content.operation == "replace" and _is_same_commit(earlier, content):
                    return True
    return False


def _write_manifest(url: str, content: Manifest, over_damaged: bool) -> None:
    files.make_folder(f"{url}/{manifest.FOLDER}")
    path = manifest.path_of(url, content.number)
    if over_damaged:
        with files.open_write(path, durable=True) as file:
            file.write(content.encode())
    elif not files.create(path, content.encode(), durable=True):
        raise ConflictError("another run wrote it meanwhile")


@dataclass(frozen=True)
class Copy:
    """A backup or a restore.

    Files go first and the manifest last, so a copy that is killed shows no half of a table. Only
    what the target lacks is copied. A restore also reads what it has, to find damage.
    """

    source: Catalog
    target: Catalog
    is_restore: bool
    catalog_only: bool
    force: bool

    def run(self, pattern: str | None, threads: int | None, progress: bool) -> list[Outcome]:
        """Copy the tables that `pattern` picks or, without one, the whole lake."""
        source, target = self.source.url, self.target.url
        zones = tuple(f"{source}/{zone}/" for zone in ZONES)
        if source == target or f"{target}/".startswith(zones):
            raise UsageError("a lake cannot be copied into itself; name another folder or URL")
        keys = self.source.all(pattern)
        if not keys:
            raise StorageError(f"{files.redact(source)} has no tables to copy")
        graph = Graph()
        tasks = [graph.add(self._try_table, key) for key in keys]
        with leases.held(target, f"{LEASE_PREFIX}-{uuid.uuid4().hex[:12]}"):
            # First, as a copied master would bring a killed load's raw and landing to light.
            self.target.map(self._withdraw_killed, keys)
            runner = Runner.current(threads, None, progress)
            outcomes = list(runner.run(graph, tasks, "Copying", len(tasks), " tables"))
            if not pattern:
                outcomes.append(self._copy_timings())
        return list(filter(None, outcomes))

    def _withdraw_killed(self, key: Name) -> None:
        """Clear the target's name of a removal or a load that was killed."""
        lake = self.target.url
        removal.finish_killed(lake, key)
        with files.explained(f"copy {key}"):
            hidden = pending_loads.hidden(lake, key)
            if hidden and not leases.is_alive(lake, hidden.provenance["run"]):
                pending_loads.withdraw(hidden)

    def _try_table(self, key: Name) -> Outcome | None:
        """Copy one table, if it has been committed. A failure is an outcome like any other."""
        try:
            table = self.source.open(key, fresh=True)
            if table is None:
                return None
            with files.explained(f"copy {key}"):
                status, note = self._copy_table(key, Table(table.url, table.manifest))
            if "location" in table.properties:
                note = note or "its files are outside the lake, and are not copied"
            return Outcome(str(key), status, note)
        except StorageError as error:
            return Outcome(str(key), "failed", str(error))
        finally:
            advance(1)

    def _choose_manifest(
        self, key: Name, table: Table, number: int, theirs: Manifest | None
    ) -> Manifest | None:
        """Choose the manifest that the target should end with, or None if it must keep its own.

        `number` is that of the target's newest, and `theirs` its content unless it is damaged.
        """
        ours = table.manifest
        has_diverged = number > ours.number or (
            theirs is not None and theirs != manifest.read_if_sound(table.url, number)
        )
        if not has_diverged:
            return ours
        if theirs and _is_same_commit(theirs, ours):
            return theirs  # put back by an earlier `force`
        may_replace = self.force and not (theirs and key.namespace == "master")
        if not may_replace and theirs and not self.is_restore:
            may_replace = _has_in_history(table, theirs)
        if not may_replace:
            return None
        if number < ours.number:
            return ours
        return replace(ours, number=number + 1, operation="replace")

    def _copy_table(self, key: Name, table: Table) -> tuple[str, str]:
        """Copy a table's files and then its manifests. Give the outcome's status and note."""
        url = f"{self.target.url}/{key.folder}"
        number = manifest.current_number(url)
        if not number and (clash := name_clash(self.target.url, key)):
            return "failed", f"{clash}; remove the one that is there"
        theirs = manifest.read_if_sound(url, number) if number else None
        wanted = self._choose_manifest(key, table, number, theirs)
        if wanted is None:
            if self.is_restore and theirs:
                return "kept", "the lake's is newer or another; --force puts a project table back"
            return "failed", "the copy there is newer, another or damaged; --force replaces it"
        if self.catalog_only and theirs and theirs != wanted:
            their_files = _own_files(Table(url, theirs))
            if any(files.exists(file.url) for file in their_files):
                note = "the copy there has its files, and would lose them to --catalog-only"
                return "failed", note
        copied = 0 if self.catalog_only else self._copy_files(table, url)
        if not self.catalog_only:
            files.remove_tree(f"{url}/{COLUMNS_FOLDER}")
            show_columns(url, wanted)
        if theirs == wanted:
            return "repaired" if copied else "unchanged", ""
        was_damaged = wanted.number == number
        _write_manifest(url, wanted, was_damaged)
        # Earlier manifests are how a later copy knows that the two tables are one.
        if wanted is table.manifest:
            manifest.copy_history(table.url, url, number + 1, wanted.number)
        self.target.announce(key)
        return "repaired" if was_damaged else "copied", ""

    def _is_whole(self, file: PartFile) -> bool:
        if not files.exists(file.url) or files.size(file.url) != file.part.bytes:
            return False
        return not (self.is_restore and fault_in(file))

    def _copy_files(self, table: Table, folder: str) -> int:
        """Copy the files that `folder` lacks whole, and count them."""
        copied = 0
        for file in _own_files(table):
            url = f"{folder}/{file.part.path}"
            if not self._is_whole(PartFile(url, file.part)):
                files.make_folder(url.rpartition("/")[0])
                with files.open_write(url, durable=True) as new:
                    trees.copy(file, Sink(new, url, file.part.path))
                copied += 1
            advance(0)  # which lets an interrupt stop the task
        return copied

    def _copy_timings(self) -> Outcome | None:
        try:
            status = timings.copy(self.source.url, self.target.url)
        except StorageError as error:
            return Outcome(timings.FOLDER, "failed", str(error))
        return Outcome(timings.FOLDER, status, "the planner's trainings") if status else None
