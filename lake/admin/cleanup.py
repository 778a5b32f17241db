"""Remove a table, or the files that dead runs left and no table needs."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from omicwb.errors import ConflictError, StorageError, UsageError
from omicwb.lake.admin.backups import LEASE_PREFIX
from omicwb.lake.catalog import Catalog, Taxon, listings, pending_loads, removal, timings
from omicwb.lake.catalog.writer import head_of, runs_without_manifest
from omicwb.lake.fs import files
from omicwb.lake.iceberg import following, publications
from omicwb.lake.scratch import temporary
from omicwb.lake.store import commit, guards, leases, manifest, names, trees
from omicwb.lake.store.names import Name
from omicwb.lake.stored import LakeTable

HOUR = 3600


class Leftover(NamedTuple):
    """A folder or a file that no table needs, and its size."""

    path: str
    bytes: int


def _leftover(folder: str) -> Leftover:
    return Leftover(folder, sum(file.size for file in trees.files_under(folder).values()))


def _runs_used(table: LakeTable | None) -> set[str]:
    return {part.run for part in table.manifest.parts} if table else set()


def _is_tidy(lake: Catalog, key: Name, contents: listings.FolderContents | None) -> bool:
    """Tell whether one request shows that the table needs every folder that it has."""
    if not contents or not contents.number:
        return False
    with contextlib.suppress(StorageError):
        table = lake.open(key, fresh=True, number=contents.number)
        return contents.names - {manifest.FOLDER} <= _runs_used(table)
    return False


def _seconds_unchanged(folder: str) -> float:
    times = [file.changed for file in trees.files_under(folder).values()]
    if os.path.isdir(folder):
        times.append(os.path.getmtime(folder))
    return time.time() - max(times) if times else 0


def _abandoned(lake: Catalog, key: Name, silence: float) -> Iterator[Leftover]:
    """Find the folders of a table's dead runs, or all of it if its removal was killed."""
    url = f"{lake.url}/{key.folder}"
    if removal.has_begun(lake.url, key):
        if removal.was_killed(lake.url, key):
            yield _leftover(url)
        return
    # In this order: a lease is there before a run's folder, and until after its manifest.
    runs = commit.runs_in(url)
    alive = [leases.is_alive(lake.url, run.name, silence) for run in runs]
    try:
        table = lake.open(key, fresh=True)
    except StorageError:
        return  # without its manifest, nobody can tell which files are the table
    killed = pending_loads.hidden(lake.url, key)
    if killed and any(alive):
        return  # its load has begun again, and replaces it
    newest = table or killed
    number = newest.manifest.number if newest else 0
    used = _runs_used(table)
    columns = f"{url}/{commit.COLUMNS_FOLDER}"
    if table and not table.manifest.has_grown and not any(alive) and files.exists(columns):
        yield _leftover(columns)
    for run, is_alive in zip(runs, alive, strict=True):
        if is_alive or run.name in used:
            continue
        folder = f"{url}/{run.folder}"
        if is_alive is None:  # with no lease, only its age shows that it is dead
            may_be_table = not run.is_hidden and run.number > number
            if may_be_table or _seconds_unchanged(folder) < max(silence, leases.EXPIRY):
                continue
        yield _leftover(folder)


def _dead_scratch(lake: str, silence: float) -> Iterator[Leftover]:
    """Find the scratch folders that dead loads left in the lake."""
    for name in files.names_in(lake):
        with contextlib.suppress(PermissionError):  # another user's
            if temporary.has_lost_owner(f"{lake}/{name}", silence):
                yield _leftover(f"{lake}/{name}")


def _old_iceberg_files(lake: str, silence: float) -> Iterator[Leftover]:
    """Find the manifests and copies that published tables no longer list, nor are about to."""
    for name in publications.names(lake):
        folder = f"{lake}/{publications.TABLES_FOLDER}/{name}"
        before = time.time() - max(silence, leases.EXPIRY)
        old = {
            f"{folder}/{path}": file.size
            for path, file in trees.files_under(folder).items()
            if file.changed < before and path.endswith((".avro", ".parquet"))
        }
        if old and (needed := following.needed_files(lake, name)) is not None:
            yield from (Leftover(url, size) for url, size in old.items() if url not in needed)


def _find_leftovers(lake: Catalog, keys: list[Name], silence: float) -> list[Leftover]:
    contents = listings.survey(lake.url, keys)

    def of_table(key: Name) -> list[Leftover]:
        if _is_tidy(lake, key, contents.get(key)):
            return []
        abandoned = {leftover.path: leftover for leftover in _abandoned(lake, key, silence)}
        return [abandoned[path] for path in following.unneeded(lake.url, key, list(abandoned))]

    in_tables = [leftover for of_one in lake.map(of_table, keys) for leftover in of_one]
    return [*in_tables, *_dead_scratch(lake.url, silence)]


def _refuse_during_copy(lake: str, silence: float) -> None:
    """Refuse while a copy runs, whose files would look abandoned until their manifest comes."""
    for run in leases.runs(lake):
        if run.startswith(LEASE_PREFIX) and leases.is_alive(lake, run, silence):
            raise ConflictError(
                "a backup or a restore is writing to this lake; clean it afterwards"
            )


def _delete(lake: Catalog, keys: list[Name], leftovers: list[Leftover], dead: set[str]) -> None:
    """Delete the leftovers, and then the leases of the `dead` runs."""
    parents = {leftover.path.rpartition("/")[0] for leftover in leftovers}
    hidden = lake.map(lambda key: pending_loads.hidden(lake.url, key), keys)
    for table in filter(None, hidden):
        run = table.provenance["run"]
        if table.url in parents and run in dead:
            pending_loads.withdraw(table)
        else:  # its lease is what hides it
            dead = dead - {run}
    tables = {f"{lake.url}/{key.folder}": key for key in keys}
    for leftover in leftovers:
        if leftover.path in tables:
            removal.finish_killed(lake.url, tables[leftover.path])
            continue
        files.remove_tree(leftover.path)
        if files.exists(leftover.path):
            raise StorageError(f"cannot remove {leftover.path}; check its permissions")
    for folder in sorted(parents - {lake.url}):
        commit.remove_if_empty(folder)
    for run in dead:
        files.remove(leases.path_of(lake.url, run))


def clean(lake: Catalog, older_than: float, dry_run: bool) -> list[Leftover]:
    """Remove and list what dead runs left. One elsewhere is dead after `older_than` quiet hours."""
    if not older_than >= 0:  # NaN too
        raise UsageError(f"--older-than is in hours, and cannot be {older_than}")
    keys, silence = lake.all(), older_than * HOUR
    with files.explained(f"clean {lake.url}"):
        runs = leases.runs(lake.url)
        dead = {run for run in runs if leases.is_alive(lake.url, run, silence) is False}
        leftovers = _find_leftovers(lake, keys, silence)
        old_files = list(_old_iceberg_files(lake.url, silence))
        _refuse_during_copy(lake.url, silence)
        if not dry_run:
            _delete(lake, keys, leftovers, dead)
            lake.map(files.remove, [file.path for file in old_files])
    return leftovers + old_files


def _can_be_removed(lake: str, key: Name) -> bool:
    """Tell whether a folder holds a table, be it damaged, half removed or without its manifests."""
    if manifest.current_number(f"{lake}/{key.folder}"):
        return True
    return removal.has_begun(lake, key) or bool(runs_without_manifest(lake, key))


def remove(lake: Catalog, name: str, taxon: Taxon, owner: str | None) -> None:
    """Remove a table of the project zone. It is found by its folder, so a damaged one can go."""
    if name == timings.FOLDER:
        lake.require()
        timings.forget(lake.url)
        return
    namespace, word = names.split(name)
    if names.zone_of(namespace) != "project":
        raise UsageError(f"{namespace} only gains tables; only project tables are removed")
    wanted = None if taxon is None else names.taxon_number(taxon)
    named = [key for key in lake.folders(namespace) if word in (key.name, key.word)]
    with files.explained(f"remove {name}"):
        keys = [key for key in named if wanted in (None, key.taxon)]
        keys = [key for key in keys if _can_be_removed(lake.url, key)]
        if not keys:
            raise lake.missing(name, taxon=taxon)
        exact = [key for key in keys if key.word == word]
        if not exact:
            raise UsageError(f"name the version to remove, as in {keys[0].id}")
        if len(exact) > 1:
            raise UsageError(f"{name} is {' and '.join(map(str, exact))}; choose one with --taxon")
        with contextlib.suppress(manifest.DamagedManifestError):
            if table := head_of(lake.url, exact[0]):
                guards.check_owner(str(table.key), table.manifest, owner or guards.user())
        for published in publications.names(lake.url, exact[0]):
            raise ConflictError(
                f"{published} is published, and other engines read its files; first run"
                f" `omicwb lake unpublish {published}`"
            )
        removal.remove(lake.url, exact[0])
