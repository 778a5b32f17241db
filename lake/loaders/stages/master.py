"""The second stage of a load: spilled blocks become the sorted parts of a master table.

One task sorts and writes each partition. A partition too large for that is first divided into
ranges of its key, at values drawn from samples.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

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
RANGE_SHARE = 0.4  # samples are uneven, and smaller ranges sort faster


@dataclass(frozen=True)
class Target:
    schema: Schema
    columns: pa.Schema
    defaults: dict[str, Any]
    layout: Layout
    destination: Destination
    scratch: str

    def read(self, slices: Sequence[Slice]) -> list[Block]:
        return spill.read(slices, self.columns, self.defaults)


def layout_of(schema: Schema, format: str) -> Layout:
    orders = [(*schema.partition, *order) for order in schema.orders]
    sizes = (schema.group_rows, schema.part_rows) if schema.sort else (None, None)
    return Layout(orders, schema.partition, schema.ids, format, *sizes)


def divide(target: Target, number: int, slices: list[Slice], edges: Block) -> list[Slice]:
    """Spill the rows again, as one slice for each range. A row at an edge begins a range."""
    rows = blocks.join(target.read(slices))
    ranges = block_sort.ranges_of(rows.select(list(edges.values)), edges, target.schema.ids)
    by_range, ends = (
        np.argsort(ranges, kind="stable"),
        np.bincount(ranges, minlength=edges.rows + 1),
    )
    parts = (rows[x] for x in np.split(by_range, ends.cumsum()[:-1]))
    made = spill.write(f"{target.scratch}/range-{number}", parts)
    advance(rows.rows)
    return made


def write(target: Target, number: int, order: int, slices: list[Slice]) -> list[Part]:
    schema, rows = target.schema, blocks.join(target.read(slices))
    given, names = rows.rows, schema.orders[order]
    if schema.identity:
        rows = block_sort.merged(rows, [*names, *schema.identity], schema.ids)
    elif names:
        rows = rows[block_sort.order_of(rows, names, schema.ids)]

    def batches() -> Iterator[pa.RecordBatch]:
        step = min(rows.rows, 8 * target.layout.sizes[0])
        same = {x: rows[:step].column(x) for x in rows.values if x not in rows.arrays}
        for at in range(0, rows.rows, step):
            some = rows[at : at + step]
            columns = {x: y[: some.rows] for x, y in same.items()}
            columns |= {x: some.column(x) for x in some.arrays}
            yield pa.record_batch([columns[x] for x in target.columns.names], schema=target.columns)
            advance(some.rows * given // rows.rows)

    return write_ordered(target.destination, number, batches(), target.layout, order, exact=True)


def _batches(slices: Sequence[Slice], memory: float) -> Iterator[list[Slice]]:
    batch, size = list[Slice](), 0
    for one in slices:
        if batch and size + one.memory > memory:
            yield batch
            batch, size = [], 0
        batch.append(one)
        size += one.memory
    yield batch


def _edges(schema: Schema, order: int, slices: Sequence[Slice], count: int) -> Block:
    names = schema.orders[order]
    sample = blocks.join([x.view(x.sample).select(names) for x in slices if x.sample])
    places = np.arange(1, count) * sample.rows // count
    edges = sample[block_sort.order_of(sample, names, schema.ids)[places]]
    # The first column is quicker to divide by, and enough if no value of it fills a range.
    return edges.select(names[:1]) if len(edges.distinct(names[:1])) == edges.rows > 1 else edges


def _partitions(schema: Schema, slices: list[Slice]) -> list[list[Slice]]:
    found = defaultdict(list)
    for one in slices + [x.mirrored() for x in slices if schema.mirrored]:
        values = one.view(Block(one.constants, 0)).values
        found[tuple(str(values[x].as_py()) for x in schema.partition)].append(one)
    return [found[key] for key in sorted(found)]


def _light(slices: Sequence[Slice]) -> list[Slice]:
    return [replace(x, sample=None) for x in slices]


def write_all(target: Target, slices: list[Slice], runner: Runner) -> list[Part]:
    schema, graph = target.schema, Graph()
    memory = min(runner.task_memory, MOST_TASK_MEMORY) * MEMORY_SHARE
    shared, dividing, divided = graph.share(target), list[Any](), 0
    plan: list[tuple[int, list[Slice], range]] = []  # an order, and its slices or dividing tasks
    for order, names in enumerate(schema.orders):
        for partition in _partitions(schema, slices):
            size, first = sum(x.memory for x in partition), len(dividing)
            if names and size > memory:
                edges = _edges(schema, order, partition, int(size / memory / RANGE_SHARE) + 1)
                for batch in _batches(_light(partition), memory * RANGE_SHARE):
                    dividing.append(graph.add(divide, shared, len(dividing), batch, edges))
                divided += sum(x.rows for x in partition)
            plan.append((order, _light(partition), range(first, len(dividing))))
    ranges = runner.run(graph, dividing, "Dividing", divided, "row") if dividing else []

    graph, writing, total = Graph(), list[Any](), 0
    shared = graph.share(target)
    for order, partition, tasks in plan:
        for whole in zip(*(ranges[x] for x in tasks), strict=True) if tasks else [partition]:
            filled = [x for x in whole if x.rows]
            total += sum(x.rows for x in filled)
            # A range outgrows memory only if it has one key, and so may be cut anywhere.
            for batch in _batches(filled, np.inf if schema.identity else memory) if filled else ():
                writing.append(graph.add(write, shared, len(writing), order, batch))
    return [part for some in runner.run(graph, writing, "Sorting", total, "row") for part in some]
