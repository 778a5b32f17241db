"""Read the types that a cast's schema names, and convert between them without loss."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError
from omicwb.polystore.tree import Text

_SPELLINGS = {
    pa.bool_(): "bool, boolean",
    pa.int8(): "int8, tinyint",
    pa.int16(): "int16, smallint, int2",
    pa.int32(): "int32, int, integer, int4",
    pa.int64(): "int64, bigint, long",
    pa.uint8(): "uint8, utinyint",
    pa.uint16(): "uint16, usmallint",
    pa.uint32(): "uint32, uinteger",
    pa.uint64(): "uint64, ubigint",
    pa.float32(): "float, real, float32, float4",
    pa.float64(): "double, double precision, float64, float8",
    pa.string(): "string, text, varchar, char, character, character varying",
    pa.binary(): "binary, blob, bytea",
    pa.date32(): "date",
    pa.time64("us"): "time",
    pa.duration("us"): "duration, interval",
    pa.timestamp("us"): "datetime, timestamp, timestamp without time zone",
    pa.timestamp("us", "UTC"): "datetimetz, timestamptz, timestamp with time zone",
}
NAMES = {name: kind for kind, names in _SPELLINGS.items() for name in names.split(", ")}
_IN_SQL = {"int8": "bigint", "float": "double"}  # as PostgreSQL reads them
_COLUMN = re.compile(
    r'\s*(?:"(?P<quoted>(?:[^"]|"")+)"|(?P<name>\w+))\s+'
    r"(?P<type>\w[\w\s]*?(?:\([\d\s,]*\))?(?:\[\])*)(?P<required>\s+not\s+null)?\s*(?:,|$)",
    re.I,
)
MOST_DIGITS = 38  # of a decimal in DuckDB
INT64_DIGITS = 20
SHOWN_LETTERS = 60  # of a value in a message


class DeclaredColumn(NamedTuple):
    """One column of a cast's schema, with its type as the user wrote it."""

    name: str
    type: Text
    nullable: bool


def parse_type(text: Text, given: pa.DataType | None = None) -> pa.DataType:
    """Read a SciDB or SQL type. One for times keeps the unit and zone of the `given` column."""
    word = " ".join(text.value.lower().split())
    if word.endswith("[]"):
        item = given.value_type if given is not None and pa.types.is_list(given) else None
        return pa.list_(parse_type(text.piece(0, text.value.rindex("[")), item))
    if sizes := re.fullmatch(r"(?:decimal|numeric) ?\( ?(\d{1,9}) ?(?:, ?(\d{1,9}) ?)?\)", word):
        digits, scale = int(sizes[1]), int(sizes[2] or 0)
        if not 0 < digits <= MOST_DIGITS or scale > digits:
            raise text.error("a decimal has 1 to 38 digits, and no more than that after the point")
        return pa.decimal128(digits, scale)
    if word in ("decimal", "numeric"):
        is_exact = given is not None and (pa.types.is_decimal(given) or pa.types.is_integer(given))
        return given if is_exact else pa.float64()
    without_length = re.sub(r"(?:(?<=char)|(?<=varying)) ?\(\d+\)$", "", word)
    kind = NAMES.get(without_length)
    if kind is None:
        known = ", ".join(names.partition(",")[0] for names in _SPELLINGS.values())
        raise text.error(f"there is no type {word!r}; choose from {known}, decimal(18,3)")
    if given is None or given.id != kind.id or not pa.types.is_temporal(kind):
        return kind
    return kind if getattr(kind, "tz", None) and not given.tz else given


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _converted(column: Any, kind: pa.DataType) -> Any:
    pair = column.type, kind
    if any(map(pa.types.is_decimal, pair)) and any(map(pa.types.is_floating, pair)):
        column = column.cast(pa.string())  # the direct way is not correctly rounded
    elif pa.types.is_decimal(kind) and pa.types.is_integer(column.type):
        column = column.cast(
            pa.decimal128(INT64_DIGITS)
        )  # Arrow would judge by the type, not the values
    return column.cast(kind)


def _is_same(a: Any, b: Any) -> bool:
    if pa.types.is_list(a.type):
        return _is_same(pc.list_flatten(a), pc.list_flatten(b))
    if pa.types.is_floating(a.type):
        return bool(pc.all(pc.or_(pc.equal(a, b), pc.is_nan(a)), min_count=0).as_py())
    return bool(a.equals(b))


def _attempt(column: Any, kind: pa.DataType) -> Any:
    """Convert a column, or give None if a value would change."""
    try:
        result = _converted(column, kind)
        is_spelling = pa.string() in (column.type, kind) or pa.types.is_float16(column.type)
        return result if is_spelling or _is_same(column, _converted(result, column.type)) else None
    except pa.ArrowInvalid:
        return None


def exact(column: Any, kind: pa.DataType, name: str) -> Any:
    """Convert an Arrow column. If any value would change, an InputError shows the first."""
    given = column.type
    if given == kind:
        return column
    if len(column) and column.null_count == len(column):
        return pa.nulls(len(column), kind)
    refusal = f"column {name} holds {given}, which cannot become {kind}"
    if (
        pa.types.is_timestamp(given)
        and pa.types.is_timestamp(kind)
        and bool(given.tz) != bool(kind.tz)
    ):
        raise InputError(f"{refusal}, as only one has a time zone; say which with AT TIME ZONE")
    try:
        if any(map(_is_number, (given, kind))) and any(map(pa.types.is_temporal, (given, kind))):
            raise pa.ArrowNotImplementedError  # Arrow would take the number for ticks
        if (result := _attempt(column, kind)) is not None:
            return result
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
        raise InputError(f"{refusal}; convert it in the inner query") from None
    while len(column) > 1:
        half = column[: len(column) // 2]
        column = half if _attempt(half, kind) is None else column[len(half) :]
    culprit = column.cast(pa.int64()) if pa.types.is_duration(given) else column
    shown = str(culprit[0])[:SHOWN_LETTERS] if len(culprit) else given
    raise InputError(
        f"column {name} holds {shown}, which {kind} cannot hold exactly; choose another type, or"
        " round it in the inner query"
    )


def converted(rows: pa.RecordBatchReader, schema: pa.Schema, order: list[int]) -> Any:
    """Take the columns at `order` from `rows`, and convert them exactly to fit `schema`."""

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in rows:
            pairs = list(zip(batch.select(order).columns, schema, strict=True))
            for column, field in pairs:
                if column.null_count and not field.nullable:
                    raise InputError(f"column {field.name} is NOT NULL, but has missing values")
            columns = [exact(column, field.type, field.name) for column, field in pairs]
            yield pa.RecordBatch.from_arrays(columns, schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def declared(text: Text) -> Iterator[DeclaredColumn]:
    """Read the columns of a schema that is written `(name type, ...)`."""
    inside = re.fullmatch(r"\s*\((.*)\)\s*", text.value, re.S)
    text, at = text.piece(*inside.span(1)) if inside else text, 0
    while text.value[at:].strip() or not at:
        if not (found := _COLUMN.match(text.value, at)):
            at += len(text.value[at:]) - len(text.value[at:].lstrip())
            raise text.error("a table's schema is written like (station int64, depth double)", at)
        kind, at = text.piece(*found.span("type")), found.end()
        if spelled := _IN_SQL.get(kind.value.lower()):
            kind = Text(spelled, kind.whole, kind.start)
        name = found["name"] or found["quoted"].replace('""', '"')
        yield DeclaredColumn(name, kind, nullable=not found["required"])


def _only_renames(wanted: list[str], given: list[str]) -> bool:
    """Tell whether each column keeps its place, under its own name or a new one."""
    if not len(set(wanted)) == len(wanted) == len(given):
        return False
    return all(new == old or new not in given for new, old in zip(wanted, given, strict=True))


def conformed(rows: pa.RecordBatchReader, schema: Text | None) -> pa.RecordBatchReader:
    """Put rows under a schema, which matches columns by name or, where it renames, by position."""
    if schema is None:
        return rows
    listed = list(declared(schema))
    given = [name.lower() for name in rows.schema.names]
    wanted = [column.name.lower() for column in listed]
    if sorted(wanted) == sorted(given):
        order = list(map(given.index, wanted))
    elif _only_renames(wanted, given):
        order = list(range(len(given)))
    else:
        raise schema.error(
            f"the schema has {', '.join(wanted)}, but the rows have {', '.join(given)};"
            " list each of them once, or select others in the inner query"
        )
    fields = [
        pa.field(name, parse_type(kind, rows.schema.types[at]), nullable)
        for (name, kind, nullable), at in zip(listed, order, strict=True)
    ]
    return converted(rows, pa.schema(fields), order)
