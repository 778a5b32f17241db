"""Read an array as Arrow rows: one for each cell that is not empty."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block, Region
from omicwb.polystore.arrays.model import Array, InMemory
from omicwb.polystore.arrays.plans import Execution, Plan


def _without_empty_cells(block: Block) -> Block:
    if block.present is None:
        return block
    keep = blocks.arrow(block.present)
    columns = {name: column.filter(keep) for name, column in block.columns.items()}
    return Block((block.count,), columns)


def read(
    array: Array, execution: Execution, columns: Sequence[str] | None = None
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Read rows chunk by chunk. Within a chunk the last dimension changes fastest."""
    names = array.names if columns is None else list(columns)
    schema = pa.schema(array.types(names).items())

    def plan_rows(plan: Plan, region: Region) -> Any:
        return plan.add(_without_empty_cells, array.cells(plan, region, names))

    def batches() -> Iterator[pa.RecordBatch]:
        work = 0 if isinstance(array, InMemory) else array.work
        for block in execution.map(plan_rows, array.regions(), work, array.needs):
            table = pa.Table.from_arrays([block.columns[name] for name in names], schema=schema)
            yield from filter(len, table.to_batches())

    return schema, batches()
