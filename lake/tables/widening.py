"""Fit rows to the table that they are appended to, which may gain columns or wider types."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError, some_of
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.scratch.spill import Spill
from omicwb.lake.store.manifest import Part

MOST_DIGITS = 38  # of a decimal
LARGEST_EXACT_DOUBLE = 1 << 53
TIME_UNITS = ("s", "ms", "us")  # nanoseconds span only 584 years, so nothing widens to them


def _wider_integer(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    both = np.promote_types(str(one), str(other))
    return None if both.kind == "f" else pa.from_numpy_dtype(both)


def _digits(kind: pa.DataType) -> tuple[int, int]:
    """Count the digits that a decimal or an integer can have before its point, and after it."""
    if pa.types.is_decimal(kind):
        return kind.precision - kind.scale, kind.scale
    return len(str(np.iinfo(str(kind)).max)), 0


def _wider_decimal(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    before, after = map(max, _digits(one), _digits(other))
    return pa.decimal128(before + after, after) if before + after <= MOST_DIGITS else None


def _finer_time(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    if one.tz != other.tz or not {one.unit, other.unit} <= set(TIME_UNITS):
        return None
    return max(one, other, key=lambda kind: TIME_UNITS.index(kind.unit))


def wider(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Find a type for the values of both, or None. A double may yet lack some large integers."""

    def both_are(*tests: Any) -> bool:
        return all(any(test(kind) for test in tests) for kind in (one, other))

    if one == other:
        return one
    if both_are(pa.types.is_integer):
        return _wider_integer(one, other)
    if both_are(pa.types.is_integer, pa.types.is_floating):
        return pa.float64()
    if both_are(pa.types.is_integer, pa.types.is_decimal):
        return _wider_decimal(one, other)
    return _finer_time(one, other) if both_are(pa.types.is_timestamp) else None


def _refusal(table: object, field: pa.Field, given: pa.DataType) -> InputError:
    remedy = "round or cast them first"
    if given == pa.string():
        remedy = "correct or cast them first, or save the table again with that column as text"
    return InputError(
        f"cannot append to {table}: its column {field.name} holds {field.type}, which would change"
        f" these values of {given}; {remedy}"
    )


def merged(table: object, old: pa.Schema, new: pa.Schema) -> pa.Schema:
    """Give the columns of `old`, as wide as `new` needs them, and then those only in `new`."""
    fields = {field.name: field for field in old}
    for field in new:
        known = fields.setdefault(field.name, field)
        if (kind := wider(known.type, field.type)) is None:
            raise _refusal(table, known, field.type)
        fields[field.name] = known.with_type(kind)
    return pa.schema(fields.values())


def refuse_rounding(table: object, old: pa.Schema, new: pa.Schema, parts: Iterable[Part]) -> None:
    """Refuse to make doubles of integers, unless the ranges of the `parts` show all to be exact."""
    names = [
        field.name
        for field in old
        if pa.types.is_integer(field.type) and pa.types.is_floating(new.field(field.name).type)
    ]
    for part in parts if names else ():
        for name in names:
            ends = part.properties["ranges"].get(name, ())
            if any(abs(end or 0) > LARGEST_EXACT_DOUBLE for end in ends):
                raise InputError(
                    f"cannot append to {table}: its column {name} would have to hold fractions,"
                    " and whole numbers too large for a double; cast them to DECIMAL"
                )


def _spelling(numbers: Any) -> Any:
    """Give numbers as text, without the zeros that end a fraction."""
    return pc.replace_substring_regex(numbers.cast(pa.string()), r"(\.\d*[1-9])0+$|\.0*$", r"\1")


def _keeps_values(given: Any, stored: Any) -> bool:
    """Tell whether a cast changed no value.

    Arrow's casts round to a decimal or a float, cut a time from its day, take any number for true,
    and make numbers of ids such as `007` and `2310009E13`.
    """
    numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    if given.type == pa.string() and any(test(stored.type) for test in numeric):
        return bool(_spelling(stored).equals(_spelling(given)))
    if pa.types.is_floating(given.type) and pa.types.is_floating(stored.type):
        return np.array_equal(np.asarray(given), np.asarray(stored), equal_nan=True)
    lossy = pa.types.is_boolean, pa.types.is_date, pa.types.is_decimal
    if given.type in (stored.type, pa.string()) or not any(test(stored.type) for test in lossy):
        return True
    if pa.types.is_decimal(stored.type) and pa.types.is_floating(given.type):
        stored = stored.cast(pa.string())  # the direct way is not exact
    return bool(stored.cast(given.type).equals(given))


def _fitted_column(table: object, field: pa.Field, given: Any) -> Any:
    """Cast values to their column's type or, if that cannot hold them, to a wider one."""
    if given.type == field.type:
        return given
    for kind in filter(None, [field.type, wider(field.type, given.type)]):
        with contextlib.suppress(pa.ArrowException):
            if _keeps_values(given, stored := given.cast(kind)):
                return stored
    raise _refusal(table, field, given.type)


def fitted(table: object, schema: pa.Schema, rows: Any) -> Any:
    """Give a batch or a table the columns of `schema`, and then any others that it has."""
    plain = frames.conform(rows, frames.stored_schema(rows.schema))
    spelled = {name.lower(): name for name in rows.schema.names}
    if missing := [name for name in schema.names if name.lower() not in spelled]:
        raise InputError(
            f"cannot append to {table}: the rows lack its columns {some_of(missing)};"
            f" they have {some_of(rows.schema.names)}"
        )
    columns = {
        field.name: _fitted_column(table, field, plain[spelled.pop(field.name.lower())])
        for field in schema
    }
    columns |= {name: rows[name] for name in spelled.values()}
    return type(rows).from_arrays(list(columns.values()), list(columns))


@contextlib.contextmanager
def all_fitted(
    table: object, schema: pa.Schema, data: Any, scratch: files.PathLike | None
) -> Iterator[Any]:
    """Fit any rows. If a later one might widen a type, they are all set aside first."""
    data = frames.in_memory(data)
    if isinstance(data, pa.Table):
        yield fitted(table, schema, data)
        return
    with frames.reading(data) as (given, batches), Spill(scratch) as spill:
        final = fitted(table, schema, frames.empty(given)).schema
        batches = (fitted(table, schema, batch) for batch in batches)
        types = {field.name.lower(): field.type for field in frames.stored_schema(given)}
        if any(wider(old.type, types[old.name.lower()]) not in (None, old.type) for old in schema):
            for batch in batches:
                spill.add(batch)
                final = merged(table, final, batch.schema)
            batches = (frames.conform(batch, final) for batch in spill)
        yield pa.RecordBatchReader.from_batches(final, batches)
