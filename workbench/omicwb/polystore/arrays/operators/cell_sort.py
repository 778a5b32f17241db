"""Compute `sort`: with Arrow if the cells fit in memory, or else with the lake's external sort."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine import sorting
from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block
from omicwb.polystore.arrays.convert import from_rows, to_rows
from omicwb.polystore.arrays.model import Array, Dimension, InMemory, unused
from omicwb.polystore.arrays.plans import Execution
from omicwb.polystore.arrays.spill import RowBuffer

WIDEST_DECIMAL = 38  # digits, in DuckDB


class Key(NamedTuple):
    """A column to sort by."""

    name: str
    descending: bool = False


def _sort_in_memory(table: pa.Table, descending: Mapping[str, bool]) -> Block:
    # Keys go by number, as Arrow reads a dot in a name as a path.
    keys = pa.table({str(at): frames.whole(table[name]) for at, name in enumerate(descending)})
    directions = ["descending" if down else "ascending" for down in descending.values()]
    order = pc.sort_indices(keys, list(zip(keys.column_names, directions, strict=True)))
    index = blocks.raw(order).view(np.int64)
    columns = {name: blocks.take(table[name], index) for name in table.column_names}
    return Block((len(table),), columns)


def _sortable(kind: pa.DataType) -> pa.DataType:
    """Narrow the one type that DuckDB lacks. A value that does not fit is an error."""
    return pa.decimal128(WIDEST_DECIMAL, kind.scale) if pa.types.is_decimal256(kind) else kind


def _sort_in_scratch(rows: RowBuffer, descending: Mapping[str, bool]) -> RowBuffer:
    schema, execution = rows.schema, rows.execution
    # Columns go by number, as DuckDB takes names that differ in case for one.
    carried = pa.schema([(f"c{at}", _sortable(kind)) for at, kind in enumerate(schema.types)])
    order_by = ", ".join(
        f"c{schema.names.index(name)} {'DESC' if down else 'ASC'}"
        for name, down in descending.items()
    )
    runs = (run.rename_columns(carried.names).cast(carried) for run in rows.runs())
    batches = (batch for run in runs for batch in run.to_batches(frames.BATCH_ROWS))
    ordered = sorting.sorted_batches(
        carried, batches, order_by, execution.resources, execution.scratch
    )
    restored = (batch.rename_columns(schema.names).cast(schema) for batch in ordered)
    result = RowBuffer(schema, restored, execution)
    rows.discard()
    return result


def sort(array: Array, keys: Sequence[Key], execution: Execution) -> Array:
    """Put the cells in order along `n`, by default that of the first attribute.

    Nulls come last, and ties go by the dimensions, which become attributes.
    """
    keys = keys or [Key(name) for name in list(array.attributes)[:1]]
    descending: dict[str, bool] = {}
    for key in *keys, *map(Key, array.axes):
        descending.setdefault(key.name, key.descending)
    for name, kind in array.types(descending).items():
        if pa.types.is_nested(kind):
            raise UsageError(f"{name} holds {kind}, which has no order")
    rows = RowBuffer(*to_rows.read(array, execution), execution)
    dim = Dimension(unused("n", array.names), rows.rows)
    if rows.table is None:
        result = _sort_in_scratch(rows, descending).numbered(dim)
    else:
        result = InMemory([dim], _sort_in_memory(rows.table, descending))
    return from_rows.with_notes_of(result, array)
