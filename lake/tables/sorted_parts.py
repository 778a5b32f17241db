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
from omicwb.lake.store.parts import Destination, write_file
from omicwb.lake.store.table import PartFile
from omicwb.lake.tables import encoding, key_ranges, sort_order
from omicwb.lake.tables.row_groups import read_groups

PART_BYTES = 64 << 20  # in memory, where a part waits for a thread to write it
PART_COPIES = 4  # how many times its size a part may take, until its memory is reused
SMALL_PARTITION_ROWS = 1024
FEW_PARTITIONS = 64  # beyond this many files, small partitions share one
TRIAL_GROUPS = 8


def _changes(rows: pa.Table, columns: list[str]) -> list[int]:
    """Where a row's partition is not that of the row before it."""
    changed = np.zeros(max(len(rows) - 1, 0), bool)
    for column in map(rows.column, columns if len(rows) > 1 else ()):
        if frames.is_constant(column):
            continue
        missing = column.is_null()
        differ = pc.or_kleene(
            pc.not_equal(column[1:], column[:-1]), pc.xor(missing[1:], missing[:-1])
        )
        at = pc.indices_nonzero(differ.combine_chunks())
        changed[np.frombuffer(at.buffers()[1] or b"", np.uint64, len(at))] = True
    return [int(at) + 1 for at in np.flatnonzero(changed)]


def _cut(
    batches: Iterable[pa.RecordBatch], layout: Layout, order: int, part_bytes: int
) -> Iterator[pa.Table]:
    """The rows of each part."""
    group, most = layout.sizes
    held: list[pa.RecordBatch] = []
    count = size = made = 0
    for batch in filter(len, batches):
        before = [held[-1][-1:]] if held else []
        changes = _changes(pa.Table.from_batches([*before, batch]), layout.partition_of(order))
        starts = [0, *(at - len(before) for at in changes)]
        for number, (start, stop) in enumerate(itertools.pairwise([*starts, len(batch)])):
            if number and count >= (1 if made < FEW_PARTITIONS else SMALL_PARTITION_ROWS):
                yield pa.Table.from_batches(held)
                held, count, size, made = [], 0, 0, made + 1
            if start < stop:
                held.append(batch[start:stop])
                count, size = count + stop - start, size + held[-1].nbytes
            while count >= most or size >= part_bytes:
                rows = pa.Table.from_batches(held)
                taken = min(most, count - count % group or count)
                yield rows[:taken]
                held, count, size = rows[taken:].to_batches(), count - taken, rows[taken:].nbytes
                held, made = list(filter(len, held)), made + 1
    if count:
        yield pa.Table.from_batches(held)


def _ranges(
    rows: pa.Table, groups: list[pa.Table], layout: Layout, order: int, exact: bool, same: set[str]
) -> dict[str, list[key_ranges.Range]]:
    found = {}
    for field in rows.schema:
        name, whole = field.name, pa.types.is_integer(field.type)
        always = name in (*layout.partition, layout.key(order))
        tried = key_ranges.has_ranges(field.type) and name in (*layout.columns(order), *layout.ids)
        if not (whole or tried or (always and key_ranges.has_ranges(field.type))):
            continue
        folded = not whole and name in layout.ids
        if (constant := name in same) or not (always or tried):
            found[name] = [key_ranges.measure(rows[name][: 1 if constant else None], folded)] * len(
                groups
            )
            continue
        if exact and name == layout.key(order) and not rows[name].null_count:
            found[name] = [key_ranges.of_sorted(x[name], folded) for x in groups]
            continue
        each = (key_ranges.measure(x[name], folded) for x in groups)
        first = list(itertools.islice(each, TRIAL_GROUPS))
        if always or whole or key_ranges.advances(first):
            found[name] = [*first, *each]
    return found


def _constants(rows: pa.Table, same: set[str]) -> dict[str, Any]:
    """Those that JSON spells exactly and briefly."""
    found = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        is_flag = column.type == pa.bool_() and frames.is_constant(column)
        is_same = name in same or is_flag or frames.has_one_list(column)
        if is_same and not column.null_count and len(str(column[0].as_py())) <= key_ranges.LONGEST:
            found[name] = column[0].as_py()
    return found


def _write(
    destination: Destination, name: str, rows: pa.Table, layout: Layout, order: int, exact: bool
) -> Part:
    group = layout.sizes[0]
    groups = [rows[at : at + group] for at in range(0, len(rows), group)]
    counts, sizes, ends = [1] * len(groups), iter(map(len, groups)), None
    more = {}
    same = {
        x.name
        for x in rows.schema
        if key_ranges.has_ranges(x.type) and frames.is_constant(rows[x.name])
    }
    # Other tools must see each row once. Some skip names with `_`, and some go by the extension.
    path = f"_order-{order}/{name}.sorted" if order else f"{name}.{layout.format}"
    with write_file(destination, path) as sink:
        try:
            if layout.format == "orc":
                counts, ends = encoding.write_orc(sink, groups)
            else:
                more["footer"] = encoding.write_parquet(
                    sink, rows, group, layout.columns(order), same
                )
        except (pa.ArrowNotImplementedError, pa.ArrowTypeError, pa.ArrowInvalid) as error:
            raise InputError(f"{layout.format} cannot hold a column: {error}") from None
    properties = key_ranges.describe(
        [sum(itertools.islice(sizes, count)) for count in counts],
        {
            x: key_ranges.merge(each, counts)
            for x, each in _ranges(rows, groups, layout, order, exact, same).items()
        },
    )
    constants = {
        column: low
        for column, (low, high) in properties["ranges"].items()
        if column in layout.partition and column not in layout.ids
        if low == high and not rows[column].null_count
    }
    if exact:  # a loader's table has many more, which a look-up need then not read
        constants |= _constants(rows, same - set(layout.ids))
    if constants:
        properties["constants"] = constants
    if ends is not None:
        properties["groups"]["ends"] = ends
    return sink.part(len(rows), order=order, **properties, **more)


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

    `exact` vouches that they are of one partition and truly sorted, so a group's ends bound it.
    """
    with contextlib.ExitStack() as stack:
        if not isinstance(data, Iterator) or isinstance(data, pa.RecordBatchReader):
            data = stack.enter_context(frames.reading(data))[1]
        batches = (
            batch
            for rows in data
            for batch in (rows.to_batches() if isinstance(rows, pa.Table) else [rows])
        )
        stored = (frames.conform(x, frames.stored_schema(x.schema, layout.format)) for x in batches)

        def write(piece: tuple[int, pa.Table]) -> Part:
            name = f"part-{number:06d}-{piece[0]:04d}"
            return _write(destination, name, piece[1], layout, order, exact)

        pieces = enumerate(_cut(stored, layout, order, part_bytes or PART_BYTES))
        return list(
            map_ahead(write, pieces, threads, threads) if threads > 1 else map(write, pieces)
        )


def _sizes(resources: Resources) -> tuple[int, int]:
    """Choose how many threads write parts, and the bytes of a part, so that they fit in memory."""
    writers = min(resources.threads, 4)
    if resources.limit is None:
        return writers, PART_BYTES
    spare = resources.working_memory
    writers = max(min(writers, spare // (PART_COPIES * PART_BYTES)), 1)
    # One more part waits for a writer, and another is being gathered.
    return writers, min(PART_BYTES, spare // (PART_COPIES * (writers + 2)))


def write_table(
    destination: Destination,
    number: int,
    data: Any,
    layout: Layout,
    resources: Resources | None = None,
    scratch: files.PathLike | None = None,
    threads: Any = None,  # OLD FORM
    memory: Any = None,
) -> tuple[pa.Schema, list[Part]]:
    """Write every order of the rows. A sort that outgrows its memory spills to `scratch`."""
    data, parts = frames.in_memory(data), list[Part]()
    resources = resources or Resources.given(threads, memory)
    writers, part_bytes = _sizes(resources)
    with frames.reading(data) as (given, batches):
        schema = frames.stored_schema(given, layout.format)
        layout.check(schema.names)
        for name in (x for order in range(len(layout.orders)) for x in layout.columns(order)):
            if pa.types.is_nested(kind := schema.field(name).type):
                raise InputError(f"cannot sort or partition by {name}, which holds {kind}")

        if any(layout.orders) and not isinstance(data, pa.Table):
            data = batches = sort_order.held(schema, batches, part_bytes)

        def source() -> Iterator[pa.RecordBatch]:
            """A stream can be read once, so a later order is sorted from the first one's parts."""
            if isinstance(data, pa.Table) or not parts:
                rows = data.to_batches(frames.BATCH_ROWS) if isinstance(data, pa.Table) else batches
                yield from (frames.conform(batch, schema) for batch in rows)
                return
            for part in (x for x in parts if not x.properties["order"]):
                file = PartFile(destination.url_of(part.path.partition("/")[2]), part)
                yield from read_groups(file, None, schema, layout.format).to_batches()

        for order in range(len(layout.orders)):
            with contextlib.ExitStack() as stack:
                rows: Any = None if layout.orders[order] else source()
                if rows is None and isinstance(data, pa.Table):
                    rows = sort_order.in_memory(frames.conform(data, schema), layout, order)
                if rows is None:
                    terms = sort_order.order_by(schema, layout, order)
                    rows = sorting.sorted_batches(schema, source(), terms, resources, scratch)
                    stack.enter_context(contextlib.closing(rows))
                parts += write_ordered(
                    destination, number, rows, layout, order, writers, part_bytes=part_bytes
                )
    return schema, parts


def write_sorted(
    destination: Destination, number: int, data: Any, layout: Layout, **limits: Any
) -> list[Part]:
    return write_table(destination, number, data, layout, **limits)[1]
