"""Sort any number of rows in bounded memory. This is the project's one external sort."""

from collections.abc import Generator, Iterable
from dataclasses import replace

import pyarrow as pa

from omicwb.clusters.resources import Resources
from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections
from omicwb.lake.fs import files

DEFAULT_MEMORY = 1 << 30  # DuckDB would take most of the machine, and sort no faster


def sorted_batches(
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    order_by: str,
    resources: Resources,
    scratch: files.PathLike | None = None,
    batch_rows: int = frames.BATCH_ROWS,
) -> Generator[pa.RecordBatch, None, None]:
    """Sort batches by SQL terms, such as `upper("id"), "score" DESC`, spilling to `scratch`.

    Missing values come last, and rows that tie come in any order. `batches` is read once, on
    another thread. Closing the generator early frees the memory and the spill at once.
    """
    if resources.limit is None:
        resources = replace(resources, limit=min(DEFAULT_MEMORY, resources.memory))
    source = frames.Stream(schema, lambda: batches)
    with source.blamed(), connections.connect(resources, scratch) as connection:
        connection.register("source", source)
        ordered = connection.sql(f"FROM source ORDER BY {order_by}")
        with connections.streaming(connection, ordered, batch_rows) as (_, results):
            for batch in results:
                yield frames.conform(batch, schema)
