"""Read a table as columns, by ranges of pages, on several connections at once.

Sending and parsing rows one by one costs more than the scan does. Here the server packs each
range's values into one string of bytes for each column.

The connections share one snapshot.
"""

import contextlib
import queue
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.clusters.prefetch import map_ahead
from omicwb.errors import OmicwbError
from omicwb.lake.arrow import frames
from omicwb.lake.engine.connections import identifier, literal
from omicwb.polystore.postgres_engine import download
from omicwb.polystore.postgres_engine.session import Session

RANGE_PAGES = 512
RANGES_EACH = 16
"""The least that repays the opening of a connection."""
MOST_CONNECTIONS, MOST_COLUMNS = 3, 500
_DAYS = 10_957  # from Arrow's epoch to PostgreSQL's
_SHIFTS = dict.fromkeys(("int2", "int4", "int8", "float4", "float8", "time"), 0) | {"date": _DAYS}
_SHIFTS |= dict.fromkeys(("timestamp", "timestamptz"), _DAYS * 86_400_000_000)
_MARKS = "string_agg(CASE num_nulls({}) WHEN 0 THEN '1' ELSE '0' END, '')"


def pages_of(session: Session, table: str, where: str, given: pa.Schema) -> int | None:
    """Count a table's pages, if all its values lie in them and most of them are wanted."""
    if len(given) > MOST_COLUMNS or any(map(pa.types.is_list, given.types)):
        return None
    found = session.rows(
        "SELECT pg_relation_size(c.oid) / current_setting('block_size')::int"
        f" FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE c.oid = {literal(table)}::regclass"
        " AND relkind = 'r' AND amname = 'heap' AND NOT relhassubclass AND NOT relrowsecurity"
        " AND coalesce(pg_relation_size(reltoastrelid), 0) = 0"
        " AND has_table_privilege(c.oid, 'SELECT')"
        " AND current_setting('server_version_num')::int >= 140000"
    )
    pages = found[0][0] if found else None
    if pages and where != "true" and session.estimate(f"SELECT FROM {table} WHERE {where}") < pages:
        return None  # an index may find so few rows
    return pages


def _packed(field: pa.Field, is_marked: bool) -> str:
    """Write the aggregate that packs a column. Those that join bytes leave out what is missing."""
    name, value = download.type_name(field), download.expression(field, identifier(field.name))
    if name in _SHIFTS:
        send = f"{name}send" if name[-1].isdigit() else f"{name}_send"
        return f"string_agg({send}({value}), '')"
    if name in ("bool", "bytea", "interval", "oid"):
        return f"array_agg({value})"
    if name in ("text", "varchar") and not is_marked:
        # Quicker. A gap, or this sign in a text, gives a wrong count, which marks the column.
        return f"CASE count({value}) WHEN count(*) THEN string_agg({value}, chr(1)) END"
    text = f"bpcharsend({value})" if name == "bpchar" else f"textsend({value}::text)"
    return f"string_agg({text}, '\\x00')"  # which no text has in it


def _unpacked(field: pa.Field, packed: pa.Array) -> pa.Array:
    if pa.types.is_list(packed.type):
        return packed.flatten()
    if (shift := _SHIFTS.get(download.type_name(field))) is None:
        sign = "\1" if packed.type == pa.string() else "\0"
        return pc.split_pattern(packed, sign).values.view(pa.string())
    width = field.type.bit_width // 8
    values = np.frombuffer(packed[0].as_buffer() or b"", f">i{width}").astype(f"i{width}")
    values += shift
    return frames.from_numpy(values, field.type)


def _spread(values: pa.Array, marks: pa.Array) -> pa.Array:
    """Put back what is missing. `marks` has a digit for each row, which is 1 for a value."""
    present = np.frombuffer(marks[0].as_buffer(), "u1") == ord("1")
    valid, places = np.packbits(present, bitorder="little"), np.cumsum(present) - 1
    buffers = [pa.py_buffer(valid), pa.py_buffer(places)]
    return values.take(pa.Array.from_buffers(pa.int64(), len(places), buffers))


def _range(
    session: Session, source: str, given: pa.Schema, first: int, sparse: set[int]
) -> pa.RecordBatch:
    """Read one range of pages. Only columns that turn out `sparse` pay for marking their gaps."""
    while True:
        marked = sorted(sparse)
        marks = [_MARKS.format(identifier(given[at].name)) for at in marked]
        packs = [_packed(field, at in marked) for at, field in enumerate(given)]
        with session.stream(
            f"SELECT {', '.join(packs + marks)}, count(*) FROM {source}"
            f" AND ctid >= '({first},0)' AND ctid < '({first + RANGE_PAGES},0)'"
        ) as batches:
            [packed] = filter(len, batches)
        size = packed.columns[-1][0].as_py()
        columns = list(map(_unpacked, given, packed.columns))
        short = {at for at, column in enumerate(columns) if len(column) != size}
        if short <= set(marked):
            for at in short:
                columns[at] = _spread(columns[at], packed[len(given) + marked.index(at)])
            return pa.RecordBatch.from_arrays(columns, given.names)
        sparse |= short


@contextlib.contextmanager
def stream(
    session: Session,
    another: Callable[[], Any],
    table: str,
    where: str,
    given: pa.Schema,
    pages: int,
) -> Iterator[Iterator[pa.RecordBatch]]:
    """Read what `Session.stream` would. `another` begins a transaction on another connection."""

    def read(first: int) -> pa.RecordBatch:
        taken = free.get()
        try:
            return _range(taken, f"{table} WHERE ({where})", given, first, sparse)
        finally:
            free.put(taken)

    free: queue.SimpleQueue[Session] = queue.SimpleQueue()
    free.put(session)
    sparse: set[int] = set()
    starts = range(0, pages, RANGE_PAGES)
    wanted = min(MOST_CONNECTIONS, len(starts) // RANGES_EACH)
    with contextlib.ExitStack() as stack:
        # A helper that waited for the lock could wait for someone who waits for us.
        with contextlib.suppress(OmicwbError):  # fewer connections give the same rows
            for _ in range(wanted - 1):
                [(snapshot,)] = session.rows("SELECT pg_export_snapshot()")
                helper = stack.enter_context(another())
                helper.execute(
                    f"SET TRANSACTION SNAPSHOT {literal(snapshot)};"
                    f" LOCK TABLE {table} IN ACCESS SHARE MODE NOWAIT"
                )
                free.put(helper)
        found: Any = map(read, starts)
        if (size := free.qsize()) > 1:
            found = stack.enter_context(contextlib.closing(map_ahead(read, starts, size, 2 * size)))
        yield filter(len, found)
