"""Write rows as the sorted parts of a table, in bounded memory."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.resources import Resources
from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.engine import sorting
from omicwb.lake.fs import files
from omicwb.lake.layout import Layout
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination
from omicwb.lake.store.table import PartFile
from omicwb.lake.tables import sort_order
from omicwb.lake.tables.part_writer import PendingPart
from omicwb.lake.tables.row_groups import read_groups

PART_BYTES = 64 << 20  # in memory, where a part waits for a thread to write it
PART_COPIES = 4  # how many times its size a part may take, until its memory is reused
WAITING_PARTS = 2  # one waits for a writer, and another is being gathered
MOST_WRITERS = 4
SMALL_PARTITION_ROWS = 1024
FEW_PARTITIONS = 64  # beyond this many files, small partitions share one


def _partition_starts(rows: pa.Table, columns: list[str]) -> list[int]:
    """Find the rows whose partition is not that of the row before."""
    if len(rows) < 2:
        return []
    changed = np.zeros(len(rows) - 1, bool)
    for column in map(rows.column, columns):
        if frames.is_constant(column):
            continue
        missing = column.is_null()
        one_is_missing = pc.xor(missing[1:], missing[:-1])
        differ = pc.or_kleene(pc.not_equal(column[1:], column[:-1]), one_is_missing)
        places = pc.indices_nonzero(differ.combine_chunks())
        changed[frames.to_numpy(places)] = True
    return [int(place) + 1 for place in np.flatnonzero(changed)]


class _Gathered:
    """Rows that wait to become a part."""

    def __init__(self) -> None:
        self.batches: list[pa.RecordBatch] = []
        self.rows = self.bytes = self.parts_taken = 0

    def add(self, batch: pa.RecordBatch) -> None:
        if len(batch):
            self.batches.append(batch)
            self.rows += len(batch)
            self.bytes += batch.nbytes

    def take(self, count: int) -> pa.Table:
        rows = pa.Table.from_batches(self.batches)
        self.batches, self.rows, self.bytes = [], 0, 0
        self.parts_taken += 1
        for batch in rows[count:].to_batches():
            self.add(batch)
        return rows[:count]


def _cut(
    batches: Iterable[pa.RecordBatch], layout: Layout, order: int, part_bytes: int
) -> Iterator[pa.Table]:
    """Gather the rows of each part. One ends with its partition, or when it is full."""
    gathered = _Gathered()
    for batch in filter(len, batches):
        last_row = [earlier[-1:] for earlier in gathered.batches[-1:]]
        joined = pa.Table.from_batches([*last_row, batch])
        starts = [
            at - len(last_row) for at in _partition_starts(joined, layout.partition_of(order))
        ]
        for number, (start, stop) in enumerate(itertools.pairwise([0, *starts, len(batch)])):
            least = 1 if gathered.parts_taken < FEW_PARTITIONS else SMALL_PARTITION_ROWS
            if number > 0 and gathered.rows >= least:
                yield gathered.take(gathered.rows)
            gathered.add(batch[start:stop])
            while gathered.rows >= layout.rows_in_a_part or gathered.bytes >= part_bytes:
                in_whole_groups = gathered.rows - gathered.rows % layout.rows_in_a_group
                yield gathered.take(min(layout.rows_in_a_part, in_whole_groups or gathered.rows))
    if gathered.rows:
        yield gathered.take(gathered.rows)


def _stored_batches(data: Iterable[Any], format: str) -> Iterator[pa.RecordBatch]:
    for rows in data:
        rows = frames.conform(rows, frames.stored_schema(rows.schema, format))
        yield from rows.to_batches() if isinstance(rows, pa.Table) else [rows]


def write_ordered(
    destination: Destination,
    number: int,
    data: Any,
    layout: Layout,
    order: int = 0,
    threads: int = 1,
    exact: bool = False,
    part_bytes: int | None = None,
) -> list[Part]:
    """Write rows that are in one of the layout's orders. Each task of a run has its `number`.

    `data` is any table, or an iterator of Arrow tables or batches. `exact` is as in `PendingPart`.
    """

    def write(numbered: tuple[int, pa.Table]) -> Part:
        serial, rows = numbered
        name = f"part-{number:06d}-{serial:04d}"
        return PendingPart(rows, layout, order, exact).write(destination, name)

    with contextlib.ExitStack() as stack:
        if not isinstance(data, Iterator) or isinstance(data, pa.RecordBatchReader):
            _, data = stack.enter_context(frames.reading(data))
        batches = _stored_batches(data, layout.format)
        parts = enumerate(_cut(batches, layout, order, part_bytes or PART_BYTES))
        return list(map_ahead(write, parts, threads, threads) if threads > 1 else map(write, parts))


def _writers_and_part_bytes(resources: Resources) -> tuple[int, int]:
    """Choose how many threads write parts, and the bytes of a part, so that they fit in memory."""
    writers = min(resources.threads, MOST_WRITERS)
    if resources.limit is None:
        return writers, PART_BYTES
    room = resources.working_memory // PART_COPIES
    writers = max(min(writers, room // PART_BYTES), 1)
    return writers, min(PART_BYTES, room // (writers + WAITING_PARTS))


def _read_back(
    destination: Destination, parts: list[Part], schema: pa.Schema, format: str
) -> Iterator[pa.RecordBatch]:
    for part in parts:
        file = PartFile(destination.url_of(part.path.partition("/")[2]), part)
        yield from read_groups(file, None, schema, format).to_batches()


def _check_columns(schema: pa.Schema, layout: Layout) -> None:
    layout.check(schema.names)
    for order in range(len(layout.orders)):
        for field in map(schema.field, layout.columns(order)):
            if pa.types.is_nested(field.type):
                raise InputError(
                    f"cannot sort or partition by {field.name}, which holds {field.type}"
                )


def write_table(
    destination: Destination,
    number: int,
    data: Any,
    layout: Layout,
    resources: Resources | None = None,
    scratch: files.PathLike | None = None,
) -> tuple[pa.Schema, list[Part]]:
    """Write every order of the rows. A sort that outgrows its memory spills to `scratch`."""
    resources = resources or Resources.given()
    writers, part_bytes = _writers_and_part_bytes(resources)
    data = frames.in_memory(data)
    parts: list[Part] = []
    with frames.reading(data) as (given, batches), contextlib.ExitStack() as stack:
        schema = frames.stored_schema(given, layout.format)
        _check_columns(schema, layout)
        if not isinstance(data, pa.Table):
            data = (frames.conform(batch, schema) for batch in batches)
            if any(layout.orders):
                data = sort_order.table_if_small(schema, data, part_bytes)

        rows: Iterator[pa.RecordBatch]
        for order, terms in enumerate(layout.orders):
            if isinstance(data, pa.Table):
                rows = (frames.conform(part, schema) for part in data.to_batches(frames.BATCH_ROWS))
            elif order == 0:
                rows = data
            else:  # a stream can be read once, so later orders are sorted from the first's parts
                first = [part for part in parts if part.properties["order"] == 0]
                rows = _read_back(destination, first, schema, layout.format)

            in_order = None if terms else rows
            if terms and isinstance(data, pa.Table):
                in_order = sort_order.in_memory(frames.conform(data, schema), layout, order)
            if in_order is None:
                order_by = sort_order.order_by(schema, layout, order)
                in_order = sorting.sorted_batches(schema, rows, order_by, resources, scratch)
                stack.callback(in_order.close)
            parts += write_ordered(
                destination, number, in_order, layout, order, writers, part_bytes=part_bytes
            )
    return schema, parts


def write_sorted(
    destination: Destination,
    number: int,
    data: Any,
    layout: Layout,
    resources: Resources | None = None,
    scratch: files.PathLike | None = None,
) -> list[Part]:
    """Write every order of one task's rows, as `write_table` does, and give only the parts."""
    _, parts = write_table(destination, number, data, layout, resources, scratch)
    return parts
