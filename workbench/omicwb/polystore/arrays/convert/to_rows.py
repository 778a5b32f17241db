"""The Arrow reader: a row for each cell that is not empty."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block
from omicwb.polystore.arrays.model import Array, Held
from omicwb.polystore.arrays.plans import Means


def _compact(block: Block) -> Block:
    if block.present is None:
        return block
    keep = blocks.arrow(block.present)
    return Block((block.count,), {x: y.filter(keep) for x, y in block.columns.items()})


def read(
    array: Array, means: Means, columns: Sequence[str] | None = None
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Rows come chunk by chunk, and within a chunk the last dimension changes fastest."""
    names = array.names if columns is None else list(columns)
    schema = pa.schema(array.types(names).items())
    found = means.each(
        lambda plan, region: plan.add(_compact, array.cells(plan, region, names)),
        array.regions(),
        0 if isinstance(array, Held) else array.work,
        array.needs,
    )
    tables = (pa.Table.from_arrays([x.columns[y] for y in names], schema=schema) for x in found)
    return schema, (batch for table in tables for batch in table.to_batches() if len(batch))
