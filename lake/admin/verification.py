"""Check a lake's files against their checksums."""

from typing import NamedTuple

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import StorageError
from omicwb.lake.catalog import Catalog, timings
from omicwb.lake.catalog.writer import runs_without_manifest
from omicwb.lake.fs import files
from omicwb.lake.store.table import PartFile, Table


class Fault(NamedTuple):
    """One thing that is wrong with a table."""

    table: str
    cause: str


def fault_in(file: PartFile) -> str | None:
    """Read a whole file, and say what is wrong with it, if anything."""
    try:
        file.verify()
    except StorageError as error:
        return str(error)
    finally:
        advance(file.part.bytes)
    return None


def verify(lake: Catalog, pattern: str | None, threads: int | None, progress: bool) -> list[Fault]:
    """Read the manifests and files of the tables that `pattern` picks, and list their faults."""
    faults = []
    parts: list[tuple[str, PartFile]] = []
    for key in lake.all(pattern):
        name = str(key)
        try:
            if table := lake.open(key, fresh=True):
                parts += [(name, file) for file in Table(table.url, table.manifest).parts]
            with files.explained(f"read {name}"):
                for run in runs_without_manifest(lake.url, key):
                    faults.append(Fault(name, f"it has the files {run} but no manifest of them"))
        except StorageError as error:
            faults.append(Fault(name, str(error)))
    if not pattern:
        faults += [Fault(timings.FOLDER, cause) for cause in timings.damaged(lake.url)]
    graph = Graph()
    tasks = [graph.add(fault_in, file) for _, file in parts]
    total = sum(file.part.bytes for _, file in parts)
    causes = Runner.current(threads, None, progress).run(graph, tasks, "Checking", total, "B")
    for (name, _), cause in zip(parts, causes, strict=True):
        if cause:
            faults.append(Fault(name, cause))
    return faults
