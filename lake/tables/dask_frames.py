"""Tables as Dask DataFrames, and Dask DataFrames as tables."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import dask
import dask.dataframe as dd
import pyarrow as pa
from dask.task_spec import TaskRef

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.layout import Layout
from omicwb.lake.scratch.temporary import reaching
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination
from omicwb.lake.stored import Columns, LakeTable
from omicwb.lake.tables import lookup, sorted_parts

if TYPE_CHECKING:
    import pandas as pd


def _partition(share: tuple[LakeTable, Any], columns: Columns = None) -> "pd.DataFrame":
    table, piece = share
    # Dask asks for no columns when it wants only the number of rows.
    schema = table.select(columns or table.schema.names[: 1 if columns is not None else None])
    if piece:
        rows = lookup.read_piece(piece, table, schema)
    else:
        rows = table.to_arrow(schema.names) if table.manifest.parts else frames.empty(schema)
    return frames.to_pandas(rows, nullable=True)[schema.names if columns is None else columns]


def to_dask(table: LakeTable, columns: Columns, where: lookup.Where) -> dd.DataFrame:
    def only(*parts: Part) -> LakeTable:
        """A task gets no more of the manifest than it needs."""
        return replace(table, manifest=replace(table.manifest, parts=list(parts)))

    shares: list[tuple[LakeTable, Any]]
    if table.kind == "jsonl" and where is None:
        shares = [(only(file.part), None) for file in table.parts()]
    else:
        pieces = lookup.split(lookup.plan(table, lookup.tests_of(table, where)))
        shares = [(only(), piece) for piece in pieces]
    meta = frames.to_pandas(frames.empty(table.schema), nullable=True)
    # Dask would otherwise take lists and packed bytes for text.
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_map(_partition, shares or [(only(), None)], meta=meta, label=table.name)
    chosen: dd.DataFrame = frame if columns is None else frame[table.select(columns).names]
    return chosen


def _write(frame: "pd.DataFrame", number: int, job: Any, schema: pa.Schema | None) -> Any:
    destination, layout, fit, limits = job
    rows = frames.from_pandas(frame)
    rows = fit(rows) if fit else rows
    rows = frames.conform(rows, schema) if schema else rows
    parts = sorted_parts.write_sorted(destination, number, rows, layout, threads=1, **limits)
    advance(1)
    return rows.schema, parts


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
    """Each partition is sorted and written by a task on the current cluster."""
    runner = reaching(Runner.current(threads, memory, progress), [destination.folder])
    frame = (frame.to_frame() if frame.ndim == 1 else frame).optimize()
    job = destination, layout, fit, {"memory": runner.task_memory, "scratch": scratch}

    def run(numbers: list[int], schema: pa.Schema | None) -> dict[int, Any]:
        graph, keys = Graph(), frame.__dask_keys__()
        graph.nodes |= dict(frame.__dask_graph__())
        tasks = [graph.add(_write, TaskRef(keys[at]), at, job, schema) for at in numbers]
        results = runner.run(graph, tasks, "Saving", len(tasks), " partitions")
        return dict(zip(numbers, results, strict=True))

    written = run(list(range(frame.npartitions)), None)
    try:
        widest = pa.unify_schemas([x for x, _ in written.values()], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the partitions have different types: {error}") from None
    schema = frames.stored_schema(widest, layout.format)
    # A column of Python objects has no type until it holds a value, so partitions can differ.
    if odd := [
        at
        for at, (own, parts) in written.items()
        if parts and not frames.stored_schema(own, layout.format).equals(schema)
    ]:
        written |= run(odd, schema)
    return schema, [part for _, parts in written.values() for part in parts]
