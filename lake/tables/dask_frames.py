"""Make Dask DataFrames of tables, and tables of Dask DataFrames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
import dask.dataframe as dd
import pyarrow as pa
from dask.task_spec import TaskRef

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.clusters.resources import Resources
from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.layout import Layout
from omicwb.lake.scratch.temporary import with_write_check
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination
from omicwb.lake.tables import sorted_parts

if TYPE_CHECKING:
    import pandas as pd


def from_map(
    read: Callable[..., "pd.DataFrame"], sources: Sequence[Any], schema: pa.Schema, label: str
) -> dd.DataFrame:
    """Make a DataFrame with a partition for each source, which is `read(source, columns)`."""
    meta = frames.to_pandas(frames.empty(schema), nullable=True)
    # Dask would otherwise take lists and packed bytes for text.
    with dask.config.set({"dataframe.convert-string": False}):
        frame: dd.DataFrame = dd.from_map(read, sources, meta=meta, label=label)
    return frame


class _Written(NamedTuple):
    schema: pa.Schema
    parts: list[Part]


@dataclass(frozen=True)
class _Job:
    """What all the tasks of one save share."""

    destination: Destination
    layout: Layout
    fit: Callable[[pa.Table], pa.Table] | None
    resources: Resources
    scratch: files.PathLike | None


def _write(frame: "pd.DataFrame", number: int, job: _Job, schema: pa.Schema | None) -> _Written:
    rows = frames.from_pandas(frame)
    if job.fit:
        rows = job.fit(rows)
    if schema:
        rows = frames.conform(rows, schema)
    parts = sorted_parts.write_sorted(
        job.destination, number, rows, job.layout, job.resources, job.scratch
    )
    advance(1)
    return _Written(rows.schema, parts)


def write_partitions(
    destination: Destination,
    frame: dd.DataFrame,
    layout: Layout,
    fit: Callable[[pa.Table], pa.Table] | None,
    progress: bool,
    threads: int | None,
    memory: int | str | None,
    scratch: files.PathLike | None,
) -> tuple[pa.Schema, list[Part]]:
    """Sort and write each partition in a task on the current cluster."""
    runner = with_write_check(Runner.current(threads, memory, progress), destination.folder)
    frame = (frame.to_frame() if frame.ndim == 1 else frame).optimize()
    job = _Job(destination, layout, fit, Resources(1, runner.task_memory), scratch)

    def run(numbers: list[int], schema: pa.Schema | None) -> dict[int, _Written]:
        graph, keys = Graph(), frame.__dask_keys__()
        graph.nodes |= dict(frame.__dask_graph__())
        tasks = [graph.add(_write, TaskRef(keys[at]), at, job, schema) for at in numbers]
        results = runner.run(graph, tasks, "Saving", len(tasks), " partitions")
        return dict(zip(numbers, results, strict=True))

    written = run(list(range(frame.npartitions)), None)
    try:
        schemas = [partition.schema for partition in written.values()]
        widest = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the partitions have different types: {error}") from None
    schema = frames.stored_schema(widest, layout.format)
    # A column of Python objects has no type until it holds a value, so partitions can differ.
    misfits = [
        number
        for number, partition in written.items()
        if partition.parts and frames.stored_schema(partition.schema, layout.format) != schema
    ]
    if misfits:
        written |= run(misfits, schema)
    return schema, [part for partition in written.values() for part in partition.parts]
