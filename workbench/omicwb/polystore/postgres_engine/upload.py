"""Send Arrow's rows to PostgreSQL: by COPY into a table, or inside a read-only statement."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError, refuse_loss
from omicwb.lake.arrow import frames
from omicwb.lake.engine.connections import identifier
from omicwb.polystore.islands import Rows
from omicwb.polystore.postgres_engine.session import Session

LONGEST_NAME = 63
COPY_ROWS = 1024
_WIDER = {
    pa.int8(): pa.int16(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}
_NAMES = {
    pa.bool_(): "bool",
    pa.int16(): "int2",
    pa.int32(): "int4",
    pa.int64(): "int8",
    pa.float32(): "float4",
    pa.float64(): "float8",
    pa.string(): "text",
    pa.binary(): "bytea",
    pa.date32(): "date",
    pa.time64("us"): "time",
    pa.timestamp("us"): "timestamp",
    pa.timestamp("us", "UTC"): "timestamptz",
    pa.duration("us"): "interval",
    pa.month_day_nano_interval(): "interval",
}


def _held(kind: pa.DataType) -> pa.DataType:
    """Find the nearest type that PostgreSQL has."""
    types = pa.types
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_time(kind) or types.is_duration(kind):
        return (pa.time64 if types.is_time(kind) else pa.duration)("us")
    if types.is_list(kind):
        return pa.list_(_held(kind.value_type))
    return pa.binary() if types.is_fixed_size_binary(kind) else _WIDER.get(kind, kind)


def _type_name(name: str, kind: pa.DataType, listed: bool = False) -> str:
    if pa.types.is_decimal128(kind):
        return f"numeric({kind.precision}, {kind.scale})"
    if pa.types.is_list(kind) and not listed:
        return _type_name(name, kind.value_type, True) + "[]"
    if kind not in _NAMES:
        raise InputError(f"PostgreSQL has no type for the {kind} in {name}; cast it to text first")
    return _NAMES[kind]


def quoted(name: str) -> str:
    """Quote a name, or refuse one that the server would cut short."""
    if len(name.encode()) > LONGEST_NAME:
        raise InputError(f"PostgreSQL would cut the name {name} at {LONGEST_NAME} bytes; rename it")
    return identifier(name)


def _fitted(rows: Rows) -> Rows:
    def fit(column: pa.Array, field: pa.Field) -> pa.Array:
        try:
            return column if column.type == field.type else column.cast(field.type)
        except pa.ArrowException as error:
            raise InputError(
                f"PostgreSQL cannot hold all of {field.name} ({error}); round it first"
            ) from None

    given, batches = rows
    schema = pa.schema((field.name, _held(field.type)) for field in frames.stored_schema(given))
    columns = (list(map(fit, batch.columns, schema)) for batch in batches)
    return schema, (pa.RecordBatch.from_arrays(arrays, schema=schema) for arrays in columns)


def load(session: Session, rows: Rows, namespace: str | None, table: str) -> int:
    """Make a table of `rows`, and count them. One in no `namespace` is temporary."""
    schema, batches = _fitted(rows)
    sent = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal sent
        for batch in batches:
            sent += len(batch)
            # The driver sends a batch when it is encoded, so small ones keep the server busy.
            yield from (batch[at : at + COPY_ROWS] for at in range(0, len(batch), COPY_ROWS))

    target = f"{quoted(namespace or 'pg_temp')}.{quoted(table)}"
    columns = ", ".join(
        f"{quoted(field.name)} {_type_name(field.name, field.type)}" for field in schema
    )
    session.execute(f"CREATE TABLE {target} ({columns})")
    stream = frames.Stream(schema, counted)
    with stream.blamed():
        held = session.copy(stream, namespace, table)
    refuse_loss(sent, held)
    return sent


def _elements(column: pa.Array) -> str:
    """Write a column as the inside of an array's literal."""
    kind = column.type
    if kind == pa.binary():
        hexes = [None if data is None else f"\\x{data.hex()}" for data in column.to_pylist()]
        texts = pa.array(hexes, "string")
    elif kind == pa.month_day_nano_interval():
        spans = [
            span and f"{span.months} mons {span.days} days {span.nanoseconds // 1000} us"
            for span in column.to_pylist()
        ]
        texts = pa.array(spans, "string")
    elif pa.types.is_duration(kind):
        texts = pc.binary_join_element_wise(column.view("int64").cast("string"), "us", " ")
    elif pa.types.is_list(kind):
        lists = ["{" + _elements(cell.values) + "}" if cell.is_valid else None for cell in column]
        texts = pa.array(lists, "string")
    else:
        texts = column.cast("string")
    if not pa.types.is_integer(kind) and not pa.types.is_floating(kind):
        escaped = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), '"', '\\"')
        texts = pc.binary_join_element_wise('"', escaped, '"', "")
    whole = pa.ListArray.from_arrays([0, len(texts)], texts.fill_null("NULL"))
    return str(pc.binary_join(whole, ",")[0].as_py())


def inline(table: pa.Table) -> str:
    """Write a query that gives these rows. It stores nothing, so even a standby server runs it."""
    schema, batches = _fitted((table.schema, filter(len, table.to_batches())))
    pieces = [list(map(_elements, batch.columns)) for batch in batches]
    arrays, columns = [], []
    for at, field in enumerate(schema):
        name = _type_name(field.name, field.type)
        text = ",".join(piece[at] for piece in pieces).replace("'", "''")
        arrays.append(f"'{{{text}}}'::{'text' if name.endswith(']') else name}[]")
        columns.append(f"c{at}::{name} AS {quoted(field.name)}")
    aliases = ", ".join(f"c{at}" for at in range(len(schema)))
    return f"SELECT {', '.join(columns)} FROM unnest({', '.join(arrays)}) AS t({aliases})"
