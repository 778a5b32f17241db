"""PostgreSQL's values as Arrow's, with nothing rounded, flattened or left opaque."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from omicwb.errors import InputError
from omicwb.lake.engine.connections import identifier
from omicwb.lake.fs import files
from omicwb.lake.sql.query import as_usual
from omicwb.polystore.islands import Rows
from omicwb.polystore.spool import Spool

DIGITS = 38
"""Of the widest decimal that DuckDB holds."""

_EXACT = {"bool", "int2", "int4", "int8", "float4", "float8", "text", "varchar", "bpchar", "name"}
_EXACT |= {"bytea", "date", "time", "timestamp", "timestamptz", "interval"}
_LISTED = _EXACT - {"date", "timestamp", "timestamptz"}  # which may be infinite
_THROUGH = {"money": "numeric", "oid": "int8"}
# The driver shifts the infinities to Arrow's epoch, and they wrap round. They become DuckDB's.
_INFINITIES = {
    32: {-2147472692: 2**31 - 1, -2147472691: 1 - 2**31},
    64: {-9222425352054775809: 2**63 - 1, -9222425352054775808: 1 - 2**63},
}


def type_name(field: pa.Field) -> str:
    return str((field.metadata or {}).get(b"POSTGRESQL:type", b"").decode())


def is_numeric(field: pa.Field) -> bool:
    return _THROUGH.get(name := type_name(field), name) == "numeric"


def expression(field: pa.Field, column: str) -> str:
    """What to select, for the driver to give all of a column's value."""
    name = type_name(field)
    if name in _EXACT or name == "numeric":
        return column
    if not pa.types.is_list(field.type):
        return f"{column}::{_THROUGH.get(name, 'text')}"
    # The driver flattens a matrix without a word; array_append refuses one.
    flat = (
        f"CASE WHEN array_ndims({column}) > 1 THEN array_append({column}, NULL) ELSE {column} END"
    )
    return flat if name[1:] in _LISTED else f"({flat})::text[]"


def arrow_type(field: pa.Field) -> pa.DataType | None:
    """None for a NUMERIC whose digits only its values can tell."""
    name = type_name(field)
    if is_numeric(field):
        precision, scale = divmod(int(field.metadata.get(b"POSTGRESQL:typmod", -1)) - 4, 1 << 16)
        return pa.decimal128(precision, scale) if scale <= precision <= DIGITS else None
    if pa.types.is_list(field.type):
        return field.type if name[1:] in _LISTED else pa.list_(pa.string())
    return field.type if name in _EXACT else pa.int64() if name == "oid" else pa.string()


def _unfit(name: str, cause: str) -> InputError:
    column = identifier(name)
    return InputError(
        f"the NUMERIC column {name} {cause}, which no decimal can hold; in a view or a native"
        f" query, select {column}::float8 to round it or {column}::text to keep it"
    )


def decimal_for(name: str, texts: Iterable[pa.Array]) -> pa.DataType:
    """The decimal that holds all these numbers exactly."""
    import pyarrow.compute as pc

    whole = scale = 0
    for some in texts:
        some = pc.ascii_ltrim(some, "-0")
        length, point = pc.binary_length(some), pc.find_substring(some, ".")
        point = pc.if_else(pc.less(point, 0), length, point)
        whole = max(whole, pc.max(point).as_py() or 0)
        scale = max(scale, (pc.max(pc.subtract(length, point)).as_py() or 0) - 1)
    if whole + scale > DIGITS:
        raise _unfit(name, f"needs {whole + scale} digits")
    return pa.decimal128(DIGITS, scale)


def _texts(numerics: pa.Array) -> pa.Array:
    return getattr(numerics, "storage", numerics)


def _converted(column: pa.Array, field: pa.Field) -> pa.Array:
    if pa.types.is_decimal(field.type):
        try:
            return _texts(column).cast(field.type)
        except pa.ArrowInvalid:
            raise _unfit(field.name, "has NaN, infinity or too many digits") from None
    if pa.types.is_time(field.type.value_type if pa.types.is_list(field.type) else field.type):
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:
            raise InputError(
                f"{field.name} has the time 24:00, which only SQL can hold; in a view or a native"
                f" query, select {identifier(field.name)}::text"
            ) from None
    if pa.types.is_date(field.type) or pa.types.is_timestamp(field.type):
        import numpy as np

        kind = np.dtype(f"i{field.type.bit_width // 8}")
        present, data = column.buffers()
        values = np.frombuffer(data or b"", kind, column.offset + len(column))
        if values.min(initial=0) <= max(infinities := _INFINITIES[field.type.bit_width]):
            values = np.select([values == x for x in infinities], [*infinities.values()], values)
            data = pa.py_buffer(values.astype(kind))
        return pa.Array.from_buffers(field.type, len(column), [present, data], -1, column.offset)
    return column


def selection(source: str, given: pa.Schema) -> str:
    """A query of all of `source`, a query in brackets that the driver describes as `given`."""
    aliases = [f"c{at}" for at in range(len(given))]
    chosen = ", ".join(f"{expression(x, y)} AS {y}" for x, y in zip(given, aliases, strict=True))
    return f"SELECT {chosen} FROM {source} AS q({', '.join(aliases)})"


def preferred(field: pa.Field, types: Mapping[str, pa.DataType]) -> pa.DataType | None:
    """`types` may give a decimal for a NUMERIC, and a zone for a timestamptz."""
    wish = types.get(field.name, pa.null())
    is_zoned = type_name(field) == "timestamptz" and pa.types.is_timestamp(wish)
    return (
        wish if is_zoned or (is_numeric(field) and pa.types.is_decimal(wish)) else arrow_type(field)
    )


@contextlib.contextmanager
def converted(
    batches: Iterator[pa.RecordBatch],
    given: pa.Schema,
    types: Mapping[str, pa.DataType],
    scratch: files.PathLike | None = None,
) -> Iterator[Rows]:
    """Where a NUMERIC has no digits declared or in `types`, the rows wait to be measured."""
    kinds = [preferred(field, types) for field in given]
    with Spool(scratch) as held:
        if unknown := [at for at, kind in enumerate(kinds) if kind is None]:
            held.extend(batches)
            for at in unknown:
                kinds[at] = decimal_for(given[at].name, (_texts(x[at]) for x in held))
            batches = iter(held)
        schema = pa.schema(zip(given.names, kinds, strict=True))
        columns = (list(map(_converted, batch.columns, schema)) for batch in batches)
        yield schema, (pa.RecordBatch.from_arrays(x, schema=schema) for x in columns)


def with_durations(rows: Rows) -> Rows:
    """Intervals as a query of the lake gives them, in a type that pandas and Parquet have."""
    kinds = ["INTERVAL" if pa.types.is_interval(kind) else "" for kind in rows[0].types]
    return as_usual(rows[0], kinds, rows[1])
