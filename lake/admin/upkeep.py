"""Check a lake's files, and clear away those that no table needs."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import ConflictError, StorageError, UsageError
from omicwb.lake.catalog import Catalog, Taxon, listings, pending_loads, removal, timings
from omicwb.lake.catalog.writer import head_of, unclaimed
from omicwb.lake.fs import files
from omicwb.lake.scratch import temporary
from omicwb.lake.store import commit, guards, leases, manifest, names, trees
from omicwb.lake.store.names import Name
from omicwb.lake.store.table import PartFile, Table
from omicwb.lake.stored import LakeTable

COPYING = "copy"  # begins the name of the lease of a backup or a restore


class Fault(NamedTuple):
    table: str
    cause: str


class Leftover(NamedTuple):
    path: str
    bytes: int


def current(lake: Catalog, key: Name) -> Table | None:
    table = lake.open(key, fresh=True)
    return Table(table.url, table.manifest) if table else None


def fault_in(file: PartFile) -> str | None:
    try:
        file.verify()
    except StorageError as error:
        return str(error)
    finally:
        advance(file.part.bytes)
    return None


def verify(
    lake: Catalog, pattern: str | None = None, threads: int | None = None, progress: bool = True
) -> list[Fault]:
    faults, parts = [], []
    for key in lake.all(pattern):
        try:
            table = current(lake, key)
            parts += [(key, file) for file in table.parts] if table else []
            with files.explained(f"read {key}"):
                for run in unclaimed(lake.url, key):
                    faults.append(
                        Fault(str(key), f"it has the files {run} but no manifest of them")
                    )
        except StorageError as error:
            faults.append(Fault(str(key), str(error)))
    faults += [] if pattern else [Fault(timings.FOLDER, x) for x in timings.damaged(lake.url)]
    graph, total = Graph(), sum(file.part.bytes for _, file in parts)
    tasks = [graph.add(fault_in, file) for _, file in parts]
    causes = Runner.current(threads, None, progress).run(graph, tasks, "Checking", total, "B")
    return faults + [Fault(str(key), x) for (key, _), x in zip(parts, causes, strict=True) if x]


def _used(table: Table | LakeTable | None) -> set[str]:
    return {part.path.partition("/")[0] for part in table.manifest.parts} if table else set()


def _is_tidy(lake: Catalog, key: Name, seen: listings.FolderContents | None) -> bool:
    """Whether one request shows that the table needs every folder that it has."""
    if not seen or not seen.number:
        return False
    with contextlib.suppress(StorageError):
        return seen.names - {manifest.FOLDER} <= _used(lake.open(key, True, seen.number))
    return False


def _abandoned(lake: Catalog, key: Name, silence: float) -> Iterator[Leftover]:
    # In this order: a lease is there before a run's folder, and until after its manifest.
    url = f"{lake.url}/{key.folder}"
    if removal.has_begun(lake.url, key):
        if removal.was_killed(lake.url, key):
            yield Leftover(url, sum(file.size for file in trees.files_under(url).values()))
        return
    runs = [run for run in map(commit.RUN.fullmatch, files.names_in(url)) if run]
    alive = [leases.is_alive(lake.url, run[0].lstrip("_"), silence) for run in runs]
    try:
        table = current(lake, key)
    except StorageError:
        return  # without its manifest, nobody can tell which files are the table
    if (killed := pending_loads.hidden(lake.url, key)) and any(alive):
        return  # its load has begun again, and replaces it
    number = x.manifest.number if (x := table or killed) else 0
    used = _used(table)
    for run, is_alive in zip(runs, alive, strict=True):
        if is_alive or run[0].lstrip("_") in used:
            continue
        found = trees.files_under(folder := f"{url}/{run[0]}").values()
        if is_alive is None:
            times = [file.changed for file in found]
            times += [os.path.getmtime(folder)] if os.path.isdir(folder) else []
            may_be_table = run[0][0] != "_" and int(run[1]) > number
            quiet = time.time() - max(times, default=time.time())
            if may_be_table or quiet < max(silence, leases.EXPIRY):
                continue
        yield Leftover(folder, sum(file.size for file in found))


def _scratch(lake: Catalog, silence: float) -> Iterator[Leftover]:
    """A load keeps its scratch in the lake. That of work which can resume has a longer name."""
    for name in files.names_in(lake.url):
        folder = f"{lake.url}/{name}"
        with contextlib.suppress(PermissionError):  # another user's
            if temporary.has_lost_owner(folder, silence):
                yield Leftover(folder, sum(x.size for x in trees.files_under(folder).values()))


def clean(lake: Catalog, older_than: float = 24, dry_run: bool = False) -> list[Leftover]:
    if not older_than >= 0:
        raise UsageError(f"--older-than is in hours, and cannot be {older_than}")
    keys, silence = lake.all(), older_than * 3600
    with files.explained(f"clean {lake.url}"):
        dead = [x for x in leases.runs(lake.url) if leases.is_alive(lake.url, x, silence) is False]
        seen = listings.survey(lake.url, keys)

        def leftovers(key: Name) -> list[Leftover]:
            return [] if _is_tidy(lake, key, seen.get(key)) else [*_abandoned(lake, key, silence)]

        found = [x for some in lake.map(leftovers, keys) for x in some]
        found += _scratch(lake, silence)
        copies = [run for run in leases.runs(lake.url) if run.startswith(COPYING)]
        if any(leases.is_alive(lake.url, run, silence) for run in copies):
            raise ConflictError(
                "a backup or a restore is writing to this lake; clean it afterwards"
            )
        if not dry_run:
            folders = {x.path.rpartition("/")[0] for x in found}
            for table in filter(None, lake.map(lambda x: pending_loads.hidden(lake.url, x), keys)):
                if table.url in folders and table.provenance["run"] in dead:
                    pending_loads.withdraw(table)
                else:  # its lease is what hides it
                    dead = [x for x in dead if x != table.provenance["run"]]
            half_removed = {f"{lake.url}/{key.folder}": key for key in keys}
            for leftover in found:
                if leftover.path in half_removed:
                    removal.finish_killed(lake.url, half_removed[leftover.path])
                    continue
                files.remove_tree(leftover.path)
                if files.exists(leftover.path):
                    raise StorageError(f"cannot remove {leftover.path}; check its permissions")
            for folder in sorted(folders - {lake.url}):
                for empty in f"{folder}/{manifest.FOLDER}", folder:
                    with contextlib.suppress(OSError):
                        os.rmdir(empty)
            for run in dead:
                files.remove(leases.path_of(lake.url, run))
    return found


def _can_be_removed(lake: str, key: Name) -> bool:
    """Tell whether a folder holds a table, be it damaged, half removed or without its manifests."""
    if manifest.current_number(f"{lake}/{key.folder}"):
        return True
    return removal.has_begun(lake, key) or bool(unclaimed(lake, key))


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
        removal.remove(lake.url, exact[0])
