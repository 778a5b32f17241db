"""Put rows in one of a layout's orders: with Arrow if they are few, and else in SQL."""

import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections
from omicwb.lake.layout import Layout

SMALL_SORT_ROWS = 200_000  # below this, Arrow has sorted before DuckDB has started
HELD_ROWS = 1 << 20  # and below this, if the key is one whole number or rank
SAMPLE_ROWS = 1 << 14


def _sort_key(column: pa.ChunkedArray, folded: bool) -> Any:
    """Texts that repeat are sorted as their ranks."""
    if column.type != pa.string():
        return column
    column = pc.ascii_upper(column) if folded else column
    if 2 * len(column[:SAMPLE_ROWS].unique()) > SAMPLE_ROWS:
        return column
    coded = pc.dictionary_encode(frames.whole(column))
    return pc.rank(coded.dictionary).take(coded.indices)


def in_memory(rows: pa.Table, layout: Layout, order: int) -> pa.Table | None:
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


def held(schema: pa.Schema, batches: Iterator[pa.RecordBatch], most_bytes: int) -> Any:
    """A table if the rows are few, and otherwise still their batches."""
    first, count, size = list[pa.RecordBatch](), 0, 0
    for batch in batches:
        first.append(batch)
        count, size = count + len(batch), size + batch.nbytes
        if count > HELD_ROWS or size > most_bytes:
            return itertools.chain(iter(first), batches)
    return pa.Table.from_batches([frames.conform(x, schema) for x in first], schema)


def order_by(schema: pa.Schema, layout: Layout, order: int) -> str:
    terms = []
    for term, column in zip(layout.orders[order], layout.columns(order), strict=True):
        folded = column in layout.ids and schema.field(column).type == pa.string()
        value = (
            f"upper({connections.identifier(column)})" if folded else connections.identifier(column)
        )
        terms.append(value + " DESC" * (term != column))
    return ", ".join(terms)
