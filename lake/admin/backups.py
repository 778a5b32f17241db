"""Copy tables from one lake to another. A backup is itself a lake."""

import contextlib
import uuid
from dataclasses import replace
from typing import NamedTuple

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import ConflictError, StorageError, UsageError
from omicwb.lake.admin import upkeep
from omicwb.lake.catalog import Catalog, pending_loads, removal, timings, writer
from omicwb.lake.fs import files
from omicwb.lake.store import leases, manifest, trees
from omicwb.lake.store.names import ZONES, Name
from omicwb.lake.store.parts import Sink
from omicwb.lake.store.table import PartFile, Table


class Outcome(NamedTuple):
    """`status` is `copied`, `repaired`, `unchanged`, `kept` or `failed`."""

    table: str
    status: str
    note: str = ""


def _is_whole(file: PartFile, thorough: bool) -> bool:
    if not files.exists(file.url) or files.size(file.url) != file.part.bytes:
        return False
    return not thorough or not upkeep.fault_in(file)


def _copy_files(table: Table, target: str, thorough: bool) -> int:
    copied = 0
    for file in () if "location" in table.manifest.properties else table.parts:
        url = f"{target}/{file.part.path}"
        if not _is_whole(PartFile(url, file.part), thorough):
            files.make_folder(url.rpartition("/")[0])
            with files.open_write(url, durable=True) as new:
                trees.copy(file, Sink(new, url, file.part.path))
            copied += 1
        advance(0)
    return copied


def _has_files(table: Table) -> bool:
    own = [] if "location" in table.manifest.properties else table.parts
    return any(files.exists(file.url) for file in own)


def _manifest_at(url: str, number: int) -> manifest.Manifest | None:
    try:
        return manifest.read(url, number)
    except (FileNotFoundError, manifest.DamagedManifestError):
        return None


def _descends(table: Table, copy: manifest.Manifest) -> bool:
    """Whether `copy` is a commit of the table that `force` stored under another number."""
    for number in range(table.manifest.number, 0, -1):
        with contextlib.suppress(FileNotFoundError, manifest.DamagedManifestError):
            head = manifest.read_head(table.url, number)
            if head.provenance == copy.provenance:
                earlier = manifest.whole(table.url, head)
                if replace(earlier, number=copy.number, operation="replace") == copy:
                    return True
    return False


def _copy_table(
    key: Name, table: Table, url: str, data: bool, restoring: bool, force: bool
) -> tuple[str, str]:
    ours, number = table.manifest, manifest.current_number(url)
    theirs = _manifest_at(url, number) if number else None
    wanted = ours
    if number > ours.number or (theirs and theirs != _manifest_at(table.url, number)):
        if theirs and replace(theirs, number=ours.number, operation=ours.operation) == ours:
            wanted = theirs  # put back by an earlier `force`
        elif (force and not (theirs and key.namespace == "master")) or (
            theirs and not restoring and _descends(table, theirs)
        ):
            if number >= ours.number:
                wanted = replace(ours, number=number + 1, operation="replace")
        elif restoring and theirs:
            return "kept", "the lake's is newer or another; --force puts a project table back"
        else:
            return "failed", "the copy there is newer, another or damaged; --force replaces it"
    if not data and theirs and theirs != wanted and _has_files(Table(url, theirs)):
        return "failed", "the copy there has its files, and would lose them to --catalog-only"
    copied = _copy_files(table, url, restoring) if data else 0
    if theirs == wanted:
        return "repaired" if copied else "unchanged", ""
    files.make_folder(f"{url}/{manifest.FOLDER}")
    path = manifest.path_of(url, wanted.number)
    if wanted.number == number:  # it is damaged
        with files.open_write(path, durable=True) as file:
            file.write(wanted.encode())
    elif not files.create(path, wanted.encode(), durable=True):
        raise ConflictError("another run wrote it meanwhile")
    # Earlier manifests are how a later copy knows that the two tables are one.
    if wanted is ours:
        manifest.copy_history(table.url, url, number + 1, ours.number)
    return "repaired" if wanted.number == number else "copied", ""


def _withdraw_killed(lake: Catalog, key: Name) -> None:
    removal.finish_killed(lake.url, key)
    with files.explained(f"copy {key}"):
        killed = pending_loads.hidden(lake.url, key)
        if killed and not leases.is_alive(lake.url, killed.provenance["run"], 0):
            pending_loads.withdraw(killed)


def _copy(source: Catalog, target: Catalog, key: Name, *how: bool) -> Outcome | None:
    try:
        if (table := upkeep.current(source, key)) is None:
            return None
        with files.explained(f"copy {key}"):
            url = f"{target.url}/{key.folder}"
            if not manifest.current_number(url) and (cause := writer.clash(target.url, key)):
                return Outcome(str(key), "failed", f"{cause}; remove the one that is there")
            status, note = _copy_table(key, table, url, *how)
        if "location" in table.manifest.properties:
            note = note or "its files are outside the lake, and are not copied"
        return Outcome(str(key), status, note)
    except StorageError as error:
        return Outcome(str(key), "failed", str(error))
    finally:
        advance(1)


def _copy_timings(source: Catalog, target: Catalog) -> Outcome | None:
    try:
        status = timings.copy(source.url, target.url)
    except StorageError as error:
        return Outcome(timings.FOLDER, "failed", str(error))
    return Outcome(timings.FOLDER, status, "the planner's trainings") if status else None


def copy(
    source: Catalog,
    target: Catalog,
    pattern: str | None = None,
    *,
    restoring: bool = False,
    catalog_only: bool = False,
    force: bool = False,
    threads: int | None = None,
    progress: bool = True,
) -> list[Outcome]:
    """Files go first and the manifest last, so a copy that is killed shows no half of a table.

    Only what the target lacks is copied. A restore also reads what it has, to find damage.
    """
    zones = tuple(f"{source.url}/{zone}/" for zone in ZONES)
    if source.url == target.url or f"{target.url}/".startswith(zones):
        raise UsageError("a lake cannot be copied into itself; name another folder or URL")
    graph, keys = Graph(), source.all(pattern)
    if not keys:
        raise StorageError(f"{files.redact(source.url)} has no tables to copy")
    tasks = [graph.add(_copy, source, target, x, not catalog_only, restoring, force) for x in keys]
    with leases.held(target.url, f"{upkeep.COPYING}-{uuid.uuid4().hex[:12]}"):
        # First, as a copied master would bring a killed load's raw and landing to light.
        target.map(lambda key: _withdraw_killed(target, key), keys)
        runner = Runner.current(threads, None, progress)
        outcomes = runner.run(graph, tasks, "Copying", len(tasks), " tables")
        return list(filter(None, [*outcomes, None if pattern else _copy_timings(source, target)]))
