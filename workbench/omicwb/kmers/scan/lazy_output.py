"""Store a table from within a Dask graph, where no one process sees the run from start to end."""

import contextlib
import functools
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dask.base import tokenize
from dask.delayed import Delayed
from dask.task_spec import TaskRef

from omicwb.clusters.graphs.collection import as_delayed
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.graphs.unrolling import share_count, unroll
from omicwb.errors import StorageError
from omicwb.kmers.model.stored import KIND, StoredKmers
from omicwb.kmers.scan.placement import AnyTable, PendingTable
from omicwb.lake.fs import files
from omicwb.lake.scratch import temporary
from omicwb.lake.scratch.receipts import SCRATCH_REMEDY
from omicwb.lake.store.commit import Commit
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.table import Table

Writer = Callable[..., Manifest]
"""Takes a runner, a destination, a scratch folder and the inputs, and writes the parts."""


def identity_of(table: AnyTable) -> object:
    """Give what tells a table from every other, for a graph's name."""
    if isinstance(table, PendingTable):
        return table.value.key
    return table.path, table.table.manifest.number, table.provenance.get("run")


def refer_to(graph: Graph, table: AnyTable) -> TaskRef:
    """Make a table an input of a graph, with the tasks that make it if it is not stored yet."""
    return graph.include(table.value) if isinstance(table, PendingTable) else graph.share(table)


@functools.cache
def _reserved_folder(parent: str, work: str) -> str:
    """Choose a folder. Equal work gets the same one, and so the same keys."""
    return temporary.reserve(parent)


@dataclass(frozen=True)
class LazyOutput:
    """Where a lazy table will go. Making one writes nothing."""

    url: str
    force: bool
    folder: str
    """For scratch files, and for the table itself if it is temporary."""
    identity: str
    """Kept in the table's provenance, so that computing it again finds it."""
    table_type: type[StoredKmers]

    @classmethod
    def choose(
        cls,
        work: object,
        output: files.PathLike | None,
        scratch: files.PathLike | None,
        force: bool,
        runner: Runner,
        table_type: type[StoredKmers],
    ) -> "LazyOutput":
        """Choose the places for `work`, which must hold all that decides the table's rows."""
        url = None if output is None else files.resolve(output)
        token = tokenize(work, url, force)
        folder = _reserved_folder(temporary.default_parent(scratch, url, runner), token)
        return cls(url or f"{folder}/table", force, folder, tokenize(token, folder), table_type)

    def new_graph(self, runner: Runner) -> Graph:
        """Start the graph that makes this table."""
        return Graph(tokenize(self.identity, share_count(runner), runner.task_memory))

    def make_folder(self) -> str:
        """Make the scratch folder, from within a task, and give its path."""
        with files.explained(f"make the scratch folder {self.folder}", SCRATCH_REMEDY):
            files.make_folder(self.folder, private=True)
        return self.folder

    def table(
        self, graph: Graph, write: Writer, stages: Sequence[str], runner: Runner, *inputs: Any
    ) -> Delayed:
        """Add the tasks that `write` the table in these stages, and then commit it."""
        return as_delayed(graph, unroll(graph, _Storing(self, write), stages, runner, *inputs))


class _Attempt(NamedTuple):
    commit: Commit
    scratch: str


@dataclass(frozen=True)
class _Storing:
    """The `unrolling.Work` of writing and committing one table."""

    output: LazyOutput
    write: Writer

    def earlier_result(self) -> StoredKmers | None:
        with contextlib.suppress(StorageError):
            table = Table.open(self.output.url)
            if table.manifest.provenance.get("graph") == self.output.identity:
                return self.output.table_type(table)
        return None

    def begin(self) -> _Attempt:
        commit = Commit(self.output.url, "replace" if self.output.force else "create", kind=KIND)
        # Dask may run two copies of a graph at once, so each has a folder of its own.
        scratch = f"{self.output.make_folder()}/{uuid.uuid4().hex}"
        with files.explained(f"make the scratch folder {scratch}", SCRATCH_REMEDY):
            files.make_folder(scratch, private=True)
        return _Attempt(commit.__enter__(), scratch)

    def run(self, attempt: _Attempt, runner: Runner, *inputs: Any) -> StoredKmers:
        commit = attempt.commit
        content = self.write(runner, commit.destination, attempt.scratch, *inputs)
        provenance = content.provenance | {"graph": self.output.identity}
        stored = commit.publish(replace(content, provenance=provenance))
        return self.output.table_type(Table(commit.url, stored))

    def end(self, attempt: _Attempt, error: Exception | None) -> None:
        files.remove_tree(attempt.scratch)
        try:
            attempt.commit.__exit__(type(error), error, None)
        finally:
            with contextlib.suppress(OSError):  # it is on S3, or still holds something
                os.rmdir(self.output.folder)
