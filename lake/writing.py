"""Write rows as the sorted parts of a table, in bounded memory."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.clusters.ahead import map_ahead
from omicwb.errors import InputError
from omicwb.lake import engine, files, frames, ranges
from omicwb.lake.groups import read_groups
from omicwb.lake.layout import Layout
from omicwb.lake.manifest import Part
from omicwb.lake.parts import Destination, Sink, write_file
from omicwb.lake.table import PartFile

PART_BYTES = 64 << 20  # in memory, where a part waits for a thread to write it
SORT_MEMORY = 1 << 30
SMALL_SORT_ROWS = 200_000  # below this, Arrow has sorted before DuckDB has started
HELD_ROWS = 1 << 20  # and below this, if the key is one whole number or rank
SAMPLE_ROWS = 1 << 14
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


def _cut(batches: Iterable[pa.RecordBatch], layout: Layout, order: int) -> Iterator[pa.Table]:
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
            while count >= most or size >= PART_BYTES:
                rows = pa.Table.from_batches(held)
                taken = min(most, count - count % group or count)
                yield rows[:taken]
                held, count, size = rows[taken:].to_batches(), count - taken, rows[taken:].nbytes
                held, made = list(filter(len, held)), made + 1
    if count:
        yield pa.Table.from_batches(held)


def _with_dictionaries(rows: pa.Table, same: set[str]) -> pa.Table:
    """Arrow's writer would hash every row of a constant text.

    Such a file cannot store Arrow's schema, so all its types must be Parquet's own.
    """
    kinds = [x.value_type if pa.types.is_list(x) else x for x in rows.schema.types]
    if not all(re.fullmatch(r"string|bool|double|int\d+", str(kind)) for kind in kinds):
        return rows
    zeros = pa.Array.from_buffers(pa.int32(), len(rows), [None, pa.py_buffer(bytes(4 * len(rows)))])
    for i, (name, column) in enumerate(zip(rows.column_names, rows.columns, strict=True)):
        if name in same and pa.types.is_string(column.type) and not column.null_count:
            coded = pa.DictionaryArray.from_arrays(zeros, column[:1].combine_chunks(), safe=False)
            rows = rows.set_column(i, name, coded)
    return rows


def _hardly_repeats(sample: pa.ChunkedArray, rows: int) -> bool:
    """Whether most of `rows` fractions differ. Of K values, n * n / 2K repeat among the first n."""
    if sample.type != pa.float64():
        return False
    return bool(len(sample) ** 2 > rows * (len(sample) - len(sample.unique())) * 2)


def _write_parquet(
    sink: Sink, rows: pa.Table, group: int, indexed: list[str], same: set[str]
) -> int:
    """Returns the bytes that follow the last group."""
    import pyarrow.parquet as pq

    # A dictionary of values that hardly repeat is slow to write and to read. One number
    # throughout is compressed faster than it is hashed.
    sample = rows[:1024]
    unique = [
        field.name
        for field in sample.schema
        if ranges.has_ranges(field.type)
        and (
            pa.types.is_integer(field.type)
            if field.name in same
            else pc.count_distinct(sample[field.name]).as_py() > len(sample) / 8
        )
    ]
    unique += [
        x.name for x in sample.schema if _hardly_repeats(sample[x.name], min(group, len(rows)))
    ]
    nested = any(pa.types.is_nested(field.type) for field in sample.schema)
    plain = [x.name for x in sample.schema if not pa.types.is_nested(x.type)]
    lists = [f"{x.name}.list.element" for x in sample.schema if nested and x.name not in plain]
    file = pa.BufferOutputStream()  # which, unlike the sink, takes small writes without the GIL
    rows = _with_dictionaries(rows, same)
    with pq.ParquetWriter(
        file,
        rows.schema,
        store_schema=rows.schema == sample.schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=[*(name for name in plain if name not in unique), *lists],
        write_statistics=indexed or plain,
        write_page_checksum=True,
        write_batch_size=1 << 13,
    ) as writer:
        writer.write_table(rows, row_group_size=group)
        end = file.tell()
    return sink.write(file.getvalue()) - int(end)


def _write_orc(sink: Sink, groups: list[pa.Table]) -> tuple[list[int], list[int]]:
    """Returns how many groups each stripe took, and where each ends but the last."""
    from pyarrow import orc

    # ORC tries a dictionary for every text or for none. Only a few repeated values gain by it.
    sample = groups[0][:1024]
    texts = (x for x in sample.columns if x.type == pa.string())
    repeats = any(1 < pc.count_distinct(x).as_py() <= len(sample) / 8 for x in texts)
    counts, ends = [0], []
    file = pa.BufferOutputStream()  # which, unlike the sink, takes small writes without the GIL
    # The least stripe size ends a stripe after each write, unless it has compressed to nothing.
    with orc.ORCWriter(
        file,
        stripe_size=1,
        batch_size=len(groups[0]),
        row_index_stride=len(groups[0]),
        compression="zstd",
        dictionary_key_size_threshold=0.5 * repeats,
    ) as writer:
        for rows in groups:
            for column in (x for x in rows.columns if pa.types.is_timestamp(x.type)):
                column.cast(pa.timestamp("ns", column.type.tz))  # as which ORC's are read back
            before = max(file.tell(), len(b"ORC"))
            writer.write(rows.combine_chunks())
            counts[-1] += 1
            if file.tell() > before:
                counts.append(0)
                ends.append(file.tell())
    sink.write(file.getvalue())
    return list(filter(None, counts)), ends


def _ranges(
    rows: pa.Table, groups: list[pa.Table], layout: Layout, order: int, exact: bool, same: set[str]
) -> dict[str, list[ranges.Range]]:
    found = {}
    for field in rows.schema:
        name, whole = field.name, pa.types.is_integer(field.type)
        always = name in (*layout.partition, layout.key(order))
        tried = ranges.has_ranges(field.type) and name in (*layout.columns(order), *layout.ids)
        if not (whole or tried or (always and ranges.has_ranges(field.type))):
            continue
        folded = not whole and name in layout.ids
        if (constant := name in same) or not (always or tried):
            found[name] = [ranges.measure(rows[name][: 1 if constant else None], folded)] * len(
                groups
            )
            continue
        if exact and name == layout.key(order) and not rows[name].null_count:
            found[name] = [ranges.of_sorted(x[name], folded) for x in groups]
            continue
        each = (ranges.measure(x[name], folded) for x in groups)
        first = list(itertools.islice(each, TRIAL_GROUPS))
        if always or whole or ranges.advances(first):
            found[name] = [*first, *each]
    return found


def _constants(rows: pa.Table, same: set[str]) -> dict[str, Any]:
    """Those that JSON spells exactly and briefly."""
    found = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        is_flag = column.type == pa.bool_() and frames.is_constant(column)
        is_same = name in same or is_flag or frames.has_one_list(column)
        if is_same and not column.null_count and len(str(column[0].as_py())) <= ranges.LONGEST:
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
        if ranges.has_ranges(x.type) and frames.is_constant(rows[x.name])
    }
    # Tools that read a table's folder skip names with `_`, and so see each row once.
    folder = f"_order-{order}/" if order else ""
    with write_file(destination, f"{folder}{name}.{layout.format}") as sink:
        try:
            if layout.format == "orc":
                counts, ends = _write_orc(sink, groups)
            else:
                more["footer"] = _write_parquet(sink, rows, group, layout.columns(order), same)
        except (pa.ArrowNotImplementedError, pa.ArrowTypeError, pa.ArrowInvalid) as error:
            raise InputError(f"{layout.format} cannot hold a column: {error}") from None
    properties = ranges.describe(
        [sum(itertools.islice(sizes, count)) for count in counts],
        {
            x: ranges.merge(each, counts)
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

        pieces = enumerate(_cut(stored, layout, order))
        return list(
            map_ahead(write, pieces, threads, threads) if threads > 1 else map(write, pieces)
        )


def _sort_key(column: pa.ChunkedArray, folded: bool) -> Any:
    """Texts that repeat are sorted as their ranks."""
    if column.type != pa.string():
        return column
    column = pc.ascii_upper(column) if folded else column
    if 2 * len(column[:SAMPLE_ROWS].unique()) > SAMPLE_ROWS:
        return column
    coded = pc.dictionary_encode(frames.whole(column))
    return pc.rank(coded.dictionary).take(coded.indices)


def _sort_in_memory(rows: pa.Table, layout: Layout, order: int) -> pa.Table | None:
    """None where DuckDB is the faster, even with its start."""
    if len(rows) >= SMALL_SORT_ROWS and (len(layout.orders[order]) > 1 or len(rows) > HELD_ROWS):
        return None
    keys = [_sort_key(rows[x], x in layout.ids) for x in layout.columns(order)]
    if len(rows) >= SMALL_SORT_ROWS and not pa.types.is_integer(keys[0].type):
        return None
    ways = ["descending" if x[0] == "-" else "ascending" for x in layout.orders[order]]
    names = list(map(str, range(len(keys))))
    sort_keys = list(zip(names, ways, strict=True))
    return rows.take(pc.sort_indices(pa.Table.from_arrays(keys, names), sort_keys))


def _held(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> Any:
    """A table if the rows are few, and otherwise still their batches."""
    first, count, size = list[pa.RecordBatch](), 0, 0
    for batch in batches:
        first.append(batch)
        count, size = count + len(batch), size + batch.nbytes
        if count > HELD_ROWS or size > PART_BYTES:
            return itertools.chain(iter(first), batches)
    return pa.Table.from_batches([frames.conform(x, schema) for x in first], schema)


def _order_by(schema: pa.Schema, layout: Layout, order: int) -> str:
    terms = []
    for term, column in zip(layout.orders[order], layout.columns(order), strict=True):
        folded = column in layout.ids and schema.field(column).type == pa.string()
        value = f"upper({engine.identifier(column)})" if folded else engine.identifier(column)
        terms.append(value + " DESC" * (term != column))
    return ", ".join(terms)


def write_table(
    destination: Destination,
    number: int,
    data: Any,
    layout: Layout,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
) -> tuple[pa.Schema, list[Part]]:
    """Write every order of the rows. A sort that outgrows `memory` spills to `scratch`."""
    data, parts = frames.in_memory(data), list[Part]()
    threads = threads or len(os.sched_getaffinity(0))
    writers = min(threads, 4)
    with frames.reading(data) as (given, batches):
        schema = frames.stored_schema(given, layout.format)
        layout.check(schema.names)
        for name in (x for order in range(len(layout.orders)) for x in layout.columns(order)):
            if pa.types.is_nested(kind := schema.field(name).type):
                raise InputError(f"cannot sort or partition by {name}, which holds {kind}")

        if any(layout.orders) and not isinstance(data, pa.Table):
            data = batches = _held(schema, batches)

        def source() -> Iterator[pa.RecordBatch]:
            """A stream can be read once, so a later order is sorted from the first one's parts."""
            if isinstance(data, pa.Table) or not parts:
                rows = data.to_batches(frames.BATCH_ROWS) if isinstance(data, pa.Table) else batches
                yield from (frames.conform(batch, schema) for batch in rows)
                return
            for part in (x for x in parts if not x.properties["order"]):
                file = PartFile(f"{destination.folder}/{part.path.partition('/')[2]}", part)
                yield from read_groups(file, None, schema, layout.format).to_batches()

        for order in range(len(layout.orders)):
            with contextlib.ExitStack() as stack:
                rows: Any = source()
                if not layout.orders[order]:
                    pass
                elif isinstance(data, pa.Table) and (
                    (done := _sort_in_memory(frames.conform(data, schema), layout, order))
                    is not None
                ):
                    rows = done
                else:
                    stream = frames.Stream(schema, source)
                    stack.enter_context(stream.blamed())
                    sorter = engine.connect(threads, memory or SORT_MEMORY, scratch)
                    connection = stack.enter_context(sorter)
                    connection.register("source", stream)
                    query = connection.sql(
                        f"FROM source ORDER BY {_order_by(schema, layout, order)}"
                    )
                    ordered = stack.enter_context(
                        engine.streaming(connection, query, frames.BATCH_ROWS)
                    )[1]
                    rows = (frames.conform(batch, schema) for batch in ordered)
                parts += write_ordered(destination, number, rows, layout, order, writers)
    return schema, parts


def write_sorted(
    destination: Destination, number: int, data: Any, layout: Layout, **limits: Any
) -> list[Part]:
    return write_table(destination, number, data, layout, **limits)[1]
