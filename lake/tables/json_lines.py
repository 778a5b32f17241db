"""Read the JSON Lines parts of the landing zone, which DuckDB parses."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections, verified_parts
from omicwb.lake.store.table import PartFile

LONGEST_LINE = 1 << 26


@contextlib.contextmanager
def selected(connection: Any, parts: Sequence[PartFile], schema: pa.Schema) -> Iterator[str]:
    """Give a SELECT of some parts' rows, which works until the context is left."""
    columns = connections.literal(connections.sql_types(connection, schema))
    options = f"columns = {columns}, maximum_object_size = {LONGEST_LINE}"
    with verified_parts.served(connection, [file for file in parts if file.part.rows]) as urls:
        source = f"read_ndjson({connections.literal(urls)}, {options}, hive_partitioning = false)"
        yield f"SELECT * FROM {source}"


def read(parts: Sequence[PartFile], schema: pa.Schema, wanted: pa.Schema) -> Iterator[pa.Table]:
    """Read the `wanted` columns of parts whose columns are `schema`."""
    if not any(file.part.rows for file in parts):
        return
    with connections.borrow() as connection, selected(connection, parts, schema) as select:
        columns = ", ".join(map(connections.identifier, wanted.names))
        with frames.reading(connection.sql(select).project(columns)) as (_, batches):
            for batch in batches:
                yield pa.Table.from_batches([frames.conform(batch, wanted)])
