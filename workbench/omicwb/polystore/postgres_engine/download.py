"""Convert PostgreSQL's values to Arrow's, with nothing rounded, flattened or left opaque."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError
from omicwb.lake.arrow.duckdb_types import as_usual
from omicwb.lake.engine.connections import identifier
from omicwb.lake.fs import files
from omicwb.polystore.islands import Rows, cast_spill

DIGITS = 38
"""Of the widest decimal that DuckDB holds."""

_EXACT = {"bool", "int2", "int4", "int8", "float4", "float8", "text", "varchar", "bpchar", "name"}
_EXACT |= {"bytea", "date", "time", "timestamp", "timestamptz", "interval"}
_LISTED = _EXACT - {"date", "timestamp", "timestamptz"}  # which may be infinite
_THROUGH = {"money": "numeric", "oid": "int8"}
_MODIFIER_OFFSET = 4  # added to a NUMERIC's precision and scale, which take 16 bits each
# The driver shifts the infinities to Arrow's epoch, and they wrap round. They become DuckDB's.
_INFINITIES = {
    32: {-2147472692: 2**31 - 1, -2147472691: 1 - 2**31},
    64: {-9222425352054775809: 2**63 - 1, -9222425352054775808: 1 - 2**63},
}


def type_name(field: pa.Field) -> str:
    """Give PostgreSQL's name for a column's type."""
    return str((field.metadata or {}).get(b"POSTGRESQL:type", b"").decode())


def is_numeric(field: pa.Field) -> bool:
    """Tell whether a column is read as a NUMERIC."""
    name = type_name(field)
    return _THROUGH.get(name, name) == "numeric"


def expression(field: pa.Field, column: str) -> str:
    """Write what to select, for the driver to give all of a column's value."""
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
    """Choose a column's Arrow type, or None for a NUMERIC whose digits only its values tell."""
    name = type_name(field)
    if is_numeric(field):
        modifier = int(field.metadata.get(b"POSTGRESQL:typmod", -1))
        precision, scale = divmod(modifier - _MODIFIER_OFFSET, 1 << 16)
        return pa.decimal128(precision, scale) if scale <= precision <= DIGITS else None
    if pa.types.is_list(field.type):
        return field.type if name[1:] in _LISTED else pa.list_(pa.string())
    if name in _EXACT:
        return field.type
    return pa.int64() if name == "oid" else pa.string()


def _unfit(name: str, cause: str) -> InputError:
    column = identifier(name)
    return InputError(
        f"the NUMERIC column {name} {cause}, which no decimal can hold; in a view or a native"
        f" query, select {column}::float8 to round it or {column}::text to keep it"
    )


def decimal_for(name: str, texts: Iterable[pa.Array]) -> pa.DataType:
    """Find the decimal type that holds all these numbers exactly."""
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
        kind = np.dtype(f"i{field.type.bit_width // 8}")
        present, data = column.buffers()
        values = np.frombuffer(data or b"", kind, column.offset + len(column))
        infinities = _INFINITIES[field.type.bit_width]
        if values.min(initial=0) <= max(infinities):
            places = [values == wrapped for wrapped in infinities]
            values = np.select(places, list(infinities.values()), values)
            data = pa.py_buffer(values.astype(kind))
        return pa.Array.from_buffers(field.type, len(column), [present, data], -1, column.offset)
    return column


def selection(source: str, given: pa.Schema) -> str:
    """Write a query of all of `source`, a query in brackets whose columns are `given`."""
    aliases = [f"c{at}" for at in range(len(given))]
    chosen = ", ".join(
        f"{expression(field, alias)} AS {alias}"
        for field, alias in zip(given, aliases, strict=True)
    )
    return f"SELECT {chosen} FROM {source} AS q({', '.join(aliases)})"


def preferred(field: pa.Field, types: Mapping[str, pa.DataType]) -> pa.DataType | None:
    """Choose a column's type. `types` may give a decimal for a NUMERIC, or a timestamp's zone."""
    wish = types.get(field.name, pa.null())
    is_zoned = type_name(field) == "timestamptz" and pa.types.is_timestamp(wish)
    has_digits = is_numeric(field) and pa.types.is_decimal(wish)
    return wish if is_zoned or has_digits else arrow_type(field)


@contextlib.contextmanager
def converted(
    batches: Iterator[pa.RecordBatch],
    given: pa.Schema,
    types: Mapping[str, pa.DataType],
    scratch: files.PathLike | None = None,
) -> Iterator[Rows]:
    """Convert the driver's batches. Rows wait to be measured if a NUMERIC's digits are unknown."""
    kinds = [preferred(field, types) for field in given]
    with cast_spill(scratch) as held:
        if unknown := [at for at, kind in enumerate(kinds) if kind is None]:
            held.extend(batches)
            for at in unknown:
                kinds[at] = decimal_for(given[at].name, (_texts(batch[at]) for batch in held))
            batches = iter(held)
        schema = pa.schema(zip(given.names, kinds, strict=True))
        columns = (list(map(_converted, batch.columns, schema)) for batch in batches)
        yield schema, (pa.RecordBatch.from_arrays(arrays, schema=schema) for arrays in columns)


def with_durations(rows: Rows) -> Rows:
    """Convert intervals as a query of the lake does, to a type that pandas and Parquet have."""
    schema, batches = rows
    kinds = ["INTERVAL" if pa.types.is_interval(kind) else "" for kind in schema.types]
    return as_usual(schema, kinds, batches)
