"""Check a lake's files, and clear away those that no table needs."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import ConflictError, StorageError, UsageError
from omicwb.lake.catalog import listings, pending_loads, removal, timings
from omicwb.lake.catalog.names import Name
from omicwb.lake.catalog.writer import unclaimed
from omicwb.lake.fs import files
from omicwb.lake.scratch import temporary
from omicwb.lake.store import commit, leases, manifest, trees
from omicwb.lake.store.table import PartFile, Table
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    from omicwb.lake.facade import Lake

COPYING = "copy"  # begins the name of the lease of a backup or a restore


class Fault(NamedTuple):
    table: str
    cause: str


class Leftover(NamedTuple):
    path: str
    bytes: int


def current(lake: "Lake", key: Name) -> Table | None:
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
    lake: "Lake", pattern: str | None = None, threads: int | None = None, progress: bool = True
) -> list[Fault]:
    faults, parts = [], []
    for key in lake.all(pattern):
        try:
            table = current(lake, key)
            parts += [(key, file) for file in table.parts] if table else []
            with files.explained(f"read {key}"):
                for run in unclaimed(lake, key):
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


def _is_tidy(lake: "Lake", key: Name, seen: listings.Seen | None) -> bool:
    """Whether one request shows that the table needs every folder that it has."""
    if not seen or not seen.number:
        return False
    with contextlib.suppress(StorageError):
        return seen.names - {manifest.FOLDER} <= _used(lake.open(key, True, seen.number))
    return False


def _abandoned(lake: "Lake", key: Name, silence: float) -> Iterator[Leftover]:
    # In this order: a lease is there before a run's folder, and until after its manifest.
    url = f"{lake.url}/{key.folder}"
    if removal.has_begun(lake, key):
        if removal.was_killed(lake, key):
            yield Leftover(url, sum(file.size for file in trees.files_under(url).values()))
        return
    runs = [run for run in map(commit.RUN.fullmatch, files.names_in(url)) if run]
    alive = [leases.is_alive(lake.url, run[0].lstrip("_"), silence) for run in runs]
    try:
        table = current(lake, key)
    except StorageError:
        return  # without its manifest, nobody can tell which files are the table
    if (killed := pending_loads.hidden(lake, key)) and any(alive):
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


def _scratch(lake: "Lake", silence: float) -> Iterator[Leftover]:
    """A load keeps its scratch in the lake. That of work which can resume has a longer name."""
    for name in files.names_in(lake.url):
        folder = f"{lake.url}/{name}"
        with contextlib.suppress(PermissionError):  # another user's
            if temporary.has_lost_owner(folder, silence):
                yield Leftover(folder, sum(x.size for x in trees.files_under(folder).values()))


def clean(lake: "Lake", older_than: float = 24, dry_run: bool = False) -> list[Leftover]:
    if not older_than >= 0:
        raise UsageError(f"--older-than is in hours, and cannot be {older_than}")
    keys, silence = lake.all(), older_than * 3600
    with files.explained(f"clean {lake.url}"):
        dead = [x for x in leases.runs(lake.url) if leases.is_alive(lake.url, x, silence) is False]
        seen = listings.survey(lake, keys)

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
            for table in filter(None, lake.map(lambda x: pending_loads.hidden(lake, x), keys)):
                if table.url in folders and table.provenance["run"] in dead:
                    pending_loads.withdraw(table)
                else:  # its lease is what hides it
                    dead = [x for x in dead if x != table.provenance["run"]]
            half_removed = {f"{lake.url}/{key.folder}": key for key in keys}
            for leftover in found:
                if leftover.path in half_removed:
                    removal.finish_killed(lake, half_removed[leftover.path])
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
