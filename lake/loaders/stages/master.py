"""Sort spilled blocks into the parts of a master table.

One task sorts and writes each partition. A partition too large for that is first divided into
ranges of its key, at values drawn from samples.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.lake.layout import Layout
from omicwb.lake.loaders import blocks
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.loaders.schemas import Schema
from omicwb.lake.loaders.stages import block_sort, spill
from omicwb.lake.loaders.stages.spill import Slice
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination
from omicwb.lake.tables.sorted_parts import write_ordered

MEMORY_SHARE = 0.9
MOST_TASK_MEMORY = 1 << 30  # keeps a column of text within Arrow's 2 GB
GROUPS_IN_BATCH = 8
RANGE_SHARE = 0.4  # samples are uneven, and smaller ranges sort faster


@dataclass(frozen=True)
class Target:
    """The table that is being written. `defaults` fill the columns that a block lacks."""

    schema: Schema
    columns: pa.Schema
    defaults: dict[str, Any]
    layout: Layout
    destination: Destination
    scratch: str

    def read(self, slices: Sequence[Slice]) -> Block:
        """Read spilled slices as one block, with all of the table's columns."""
        return blocks.join(spill.read(slices, self.columns, self.defaults))


def layout_of(schema: Schema, format: str) -> Layout:
    """Give the layout in which a schema's tables are stored."""
    orders = [(*schema.partition, *order) for order in schema.orders]
    sizes = (schema.group_rows, schema.part_rows) if schema.sort else (None, None)
    return Layout(orders, schema.partition, schema.ids, format, *sizes)


def divide(target: Target, number: int, slices: list[Slice], edges: Block) -> list[Slice]:
    """Spill the rows again, as one slice for each range. A row at an edge begins a range."""
    rows = target.read(slices)
    ranges = block_sort.ranges_of(rows.select(list(edges.values)), edges, target.schema.ids)
    order = np.argsort(ranges, kind="stable")
    ends = np.bincount(ranges, minlength=edges.rows + 1).cumsum()
    parts = (rows[numbers] for numbers in np.split(order, ends[:-1]))
    divided = spill.write(f"{target.scratch}/range-{number}", parts)
    advance(rows.rows)
    return divided


def write(target: Target, number: int, order: int, slices: list[Slice]) -> list[Part]:
    """Sort some rows into one of the schema's orders, merge any repeats, and write the parts."""
    schema = target.schema
    rows = target.read(slices)
    unmerged, names = rows.rows, schema.orders[order]
    if schema.identity:
        rows = block_sort.merged(rows, [*names, *schema.identity], schema.ids)
    elif names:
        rows = rows[block_sort.order_of(rows, names, schema.ids)]

    def batches() -> Iterator[pa.RecordBatch]:
        step = min(rows.rows, GROUPS_IN_BATCH * target.layout.rows_in_a_group)
        constants = {name: rows[:step].column(name) for name in rows.constants}
        for at in range(0, rows.rows, step):
            batch = rows[at : at + step]
            columns = [
                constants[name][: batch.rows] if name in constants else batch.column(name)
                for name in target.columns.names
            ]
            yield pa.record_batch(columns, schema=target.columns)
            advance(batch.rows * unmerged // rows.rows)

    return write_ordered(target.destination, number, batches(), target.layout, order, exact=True)


def _batches(slices: Sequence[Slice], memory: float) -> Iterator[list[Slice]]:
    """Group consecutive slices, so that each group can be sorted in `memory`."""
    batch, size = list[Slice](), 0
    for one in slices:
        if batch and size + one.memory > memory:
            yield batch
            batch, size = [], 0
        batch.append(one)
        size += one.memory
    if batch:
        yield batch


def _edges(schema: Schema, order: int, slices: Sequence[Slice], count: int) -> Block:
    """Choose keys that divide the rows into `count` ranges of about equal size."""
    names = schema.orders[order]
    sample = blocks.join([x.view(x.sample).select(names) for x in slices if x.sample])
    places = np.arange(1, count) * sample.rows // count
    edges = sample[block_sort.order_of(sample, names, schema.ids)[places]]
    # The first column is quicker to divide by, and enough if no value of it fills a range.
    return edges.select(names[:1]) if len(edges.distinct(names[:1])) == edges.rows > 1 else edges


def _partitions(schema: Schema, slices: list[Slice]) -> list[list[Slice]]:
    partitions = defaultdict(list)
    mirrors = [one.mirrored() for one in slices] if schema.mirrored else []
    for one in slices + mirrors:
        values = one.view(Block(one.constants, 0)).values
        partitions[tuple(str(values[x].as_py()) for x in schema.partition)].append(one)
    return [partitions[key] for key in sorted(partitions)]


def _without_samples(slices: Sequence[Slice]) -> list[Slice]:
    return [replace(x, sample=None) for x in slices]


class _Partition(NamedTuple):
    """The rows of one partition, for one of the schema's orders."""

    order: int
    slices: list[Slice]


def _divided(
    target: Target, partitions: list[_Partition], memory: float, runner: Runner
) -> Iterator[_Partition]:
    """Give the partitions in order, and each that is too large for `memory` as its ranges."""
    schema, graph = target.schema, Graph()
    shared = graph.share(target)
    tasks: list[Any] = []
    task_numbers, rows = [], 0
    for order, slices in partitions:
        first, size = len(tasks), sum(one.memory for one in slices)
        if schema.orders[order] and size > memory:
            edges = _edges(schema, order, slices, int(size / memory / RANGE_SHARE) + 1)
            for batch in _batches(_without_samples(slices), memory * RANGE_SHARE):
                tasks.append(graph.add(divide, shared, len(tasks), batch, edges))
            rows += sum(one.rows for one in slices)
        task_numbers.append(range(first, len(tasks)))
    results = runner.run(graph, tasks, "Dividing", rows, "row") if tasks else []

    for (order, slices), numbers in zip(partitions, task_numbers, strict=True):
        if not numbers:
            yield _Partition(order, _without_samples(slices))
        for one_range in zip(*(results[number] for number in numbers), strict=True):
            yield _Partition(order, [one for one in one_range if one.rows])


def write_all(target: Target, slices: list[Slice], runner: Runner) -> list[Part]:
    """Write the spilled rows as the parts of a master table, once for each of its orders."""
    schema = target.schema
    memory = min(runner.task_memory, MOST_TASK_MEMORY) * MEMORY_SHARE
    partitions = [
        _Partition(order, partition)
        for order in range(len(schema.orders))
        for partition in _partitions(schema, slices)
    ]
    graph = Graph()
    shared = graph.share(target)
    tasks: list[Any] = []
    rows = 0
    for order, to_sort in _divided(target, partitions, memory, runner):
        rows += sum(one.rows for one in to_sort)
        # A range outgrows memory only if it has one key, and so may be cut anywhere.
        for batch in _batches(to_sort, np.inf if schema.identity else memory):
            tasks.append(graph.add(write, shared, len(tasks), order, batch))
    return [part for parts in runner.run(graph, tasks, "Sorting", rows, "row") for part in parts]
