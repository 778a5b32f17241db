"""Put rows in one of a layout's orders: with Arrow where that is faster, and else with DuckDB."""

import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections
from omicwb.lake.layout import Layout

SMALL_SORT_ROWS = 200_000  # below this, Arrow has sorted before DuckDB has started
HELD_ROWS = 1 << 20  # and up to this it takes half the time, for one key of texts that repeat
SAMPLE_ROWS = 1 << 14


def _is_id(field: pa.Field, layout: Layout) -> bool:
    return field.name in layout.ids and field.type == pa.string()


def _sort_key(column: pa.ChunkedArray, is_id: bool) -> Any:
    """Give what to sort a column by. Texts that repeat are sorted as their ranks."""
    if column.type != pa.string():
        return column
    column = pc.ascii_upper(column) if is_id else column
    if len(column[:SAMPLE_ROWS].unique()) > SAMPLE_ROWS / 2:
        return column
    coded = pc.dictionary_encode(frames.whole(column))
    return pc.rank(coded.dictionary).take(coded.indices)


def in_memory(rows: pa.Table, layout: Layout, order: int) -> pa.Table | None:
    """Sort a table with Arrow. Give None where DuckDB is the faster, even with its start."""
    terms, names = layout.orders[order], layout.columns(order)
    is_large = len(rows) >= SMALL_SORT_ROWS
    if is_large and (len(terms) > 1 or len(rows) > HELD_ROWS):
        return None
    keys = [_sort_key(rows[name], _is_id(rows.schema.field(name), layout)) for name in names]
    if is_large and not pa.types.is_integer(keys[0].type):
        return None
    labels = list(map(str, range(len(keys))))  # Arrow would take a dot in a name for a path
    directions = ["descending" if term.startswith("-") else "ascending" for term in terms]
    sort_keys = list(zip(labels, directions, strict=True))
    return rows.take(pc.sort_indices(pa.Table.from_arrays(keys, labels), sort_keys))


def table_if_small(schema: pa.Schema, batches: Iterator[pa.RecordBatch], most_bytes: int) -> Any:
    """Gather batches as a table if Arrow may sort them, and else give them all back."""
    first: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        first.append(batch)
        rows += len(batch)
        size += batch.nbytes
        if rows > HELD_ROWS or size > most_bytes:
            return itertools.chain(iter(first), batches)  # `iter` lets go of them once read
    return pa.Table.from_batches(first, schema)


def order_by(schema: pa.Schema, layout: Layout, order: int) -> str:
    """Write an order as the terms of SQL's ORDER BY."""
    terms = []
    for term, name in zip(layout.orders[order], layout.columns(order), strict=True):
        value = connections.identifier(name)
        if _is_id(schema.field(name), layout):
            value = f"upper({value})"
        terms.append(f"{value} DESC" if term.startswith("-") else value)
    return ", ".join(terms)
