"""Sort any number of rows in bounded memory. This is the project's one external sort."""

from collections.abc import Generator, Iterable
from dataclasses import replace

import pyarrow as pa

from omicwb.clusters.resources import Resources
from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections
from omicwb.lake.fs import files

DEFAULT_MEMORY = 1 << 30  # DuckDB would take most of the machine, and sort no faster


def _carried(kind: pa.DataType) -> pa.DataType:
    """Choose a type that sorts alike, for one that DuckDB would round, refuse or not give back."""
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or pa.types.is_time64(kind):
        return pa.int64()
    if pa.types.is_float16(kind):
        return pa.float32()
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_carried(kind.value_type)))
    if pa.types.is_map(kind):
        return pa.map_(_carried(kind.key_type), _carried(kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_carried(field.type)) for field in kind])
    return kind


def sorted_batches(
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    order_by: str,
    resources: Resources,
    scratch: files.PathLike | None = None,
    batch_rows: int = frames.BATCH_ROWS,
) -> Generator[pa.RecordBatch, None, None]:
    """Sort batches by SQL terms, such as `upper("id"), "score" DESC`, spilling to `scratch`.

    Missing values come last, and rows that tie come in any order. The terms see times as whole
    numbers. `batches` is read once, on another thread. Closing the generator early frees the
    memory and the spill at once.
    """
    if resources.limit is None:
        resources = replace(resources, limit=min(DEFAULT_MEMORY, resources.memory))
    carried = pa.schema(field.with_type(_carried(field.type)) for field in schema)
    source = frames.Stream(carried, lambda: (frames.conform(batch, carried) for batch in batches))
    with source.blamed(), connections.connect(resources, scratch) as connection:
        connection.register("source", source)
        ordered = connection.sql(f"FROM source ORDER BY {order_by}")
        with connections.streaming(connection, ordered, batch_rows) as (_, results):
            for batch in results:
                yield frames.conform(frames.conform(batch, carried), schema)
