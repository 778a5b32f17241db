"""Give a batch its stream's columns and types."""

from dataclasses import dataclass, replace

import pyarrow as pa

from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.readers.tabular import headers
from omicwb.polystore import types
from omicwb.polystore.streams import times
from omicwb.polystore.streams.snapshot import LATE, Snapshot


def event_times(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Convert a column of times, dates or ISO text to timestamps, or refuse it."""
    if column.null_count:
        raise InputError(
            f"{column.null_count:,} of the rows have no {name}, which is the event time;"
            " nothing was appended, so fill it in or drop those rows"
        )
    if pa.types.is_timestamp(column.type):
        return column
    if pa.types.is_date(column.type) or column.type in (pa.string(), pa.large_string()):
        for zone in None, "UTC":
            try:
                column[:1].cast(pa.timestamp("us", zone))  # Arrow is slow to fail on every row
                return column.cast(pa.timestamp("us", zone))
            except pa.ArrowInvalid:
                continue
    raise InputError(
        f"the event time {name} must hold timestamps, or text like 2018-06-25T20:00:00Z;"
        " convert it, as with pandas.to_datetime"
    )


def untyped(rows: pa.Table) -> list[str]:
    """List the columns that have no value to show their type. pandas makes such a one NaN."""
    return [
        name
        for name, column in zip(rows.column_names, rows.columns, strict=True)
        if column.type == pa.null()
        or (column.type == pa.float64() and column.null_count == len(rows))
    ]


def without_values(rows: pa.Table, names: list[str]) -> list[str]:
    """List those of these columns that hold only nulls."""
    return [name for name in names if rows[name].null_count == len(rows)]


def first(rows: pa.Table, time: str | None) -> tuple[pa.Table, str]:
    """Give the rows that begin a stream the types that it will have, and name its event time."""
    name, stored = times.time_column(rows.schema, time), frames.stored_schema(rows.schema)
    if LATE.name in map(str.lower, stored.names):
        raise InputError(f"a stream keeps the column name {LATE.name} for itself; rename it")
    blank = untyped(rows)
    fields = [field.with_type(pa.float64()) if field.name in blank else field for field in stored]
    rows = frames.conform(rows, pa.schema(fields))
    return rows.set_column(stored.names.index(name), name, event_times(rows[name], name)), name


@dataclass(frozen=True)
class Columns:
    """The columns that a stream has, or will have once a load is committed."""

    name: str
    schema: pa.Schema
    time: str
    untyped: list[str]

    @classmethod
    def of(cls, stream: Snapshot) -> "Columns":
        """Give the columns that a stream has now."""
        return cls(stream.name, stream.schema, stream.time, stream.state["untyped"])

    @classmethod
    def first(cls, name: str, rows: pa.Table, time: str | None) -> "Columns":
        """Give the columns of a stream that begins with these rows."""
        stored, time = first(rows, time)
        return cls(name, stored.schema, time, untyped(rows))

    def after(self, rows: pa.Table) -> "Columns":
        """Give the columns once these rows, which were fitted to them, are added."""
        candidates = self.untyped + rows.column_names[len(self.schema) :]
        return replace(self, schema=rows.schema, untyped=without_values(rows, candidates))

    def filled(self, rows: pa.Table) -> pa.Table:
        """Give earlier rows the columns and wider types that later ones brought."""
        for field in list(self.schema)[rows.num_columns :]:
            rows = rows.append_column(field, pa.nulls(len(rows), field.type))
        return fit(rows, self)


def unlike(names: list[str], stream: Columns) -> InputError:
    """Make the error for rows whose columns are not the stream's."""
    return InputError(
        f"cannot append to {stream.name}: it has the columns {', '.join(stream.schema.names)},"
        f" and the rows have {', '.join(names)}; name them alike, or begin another stream"
    )


def _matched(names: list[str], stream: Columns) -> list[str]:
    """Find which of `names` is each of the stream's columns."""
    matches = [headers.find(names, [name]) or "" for name in stream.schema.names]
    if sorted(matches) != sorted(names):
        raise unlike(names, stream)
    return matches


def _wider(old: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    if pa.types.is_timestamp(old) and pa.types.is_timestamp(new):
        return pa.timestamp(new.unit, old.tz)
    if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in (old, new)):
        return pa.int64() if all(map(pa.types.is_integer, (old, new))) else pa.float64()
    return None


def fit(rows: pa.Table, stream: Columns) -> pa.Table:
    """Give rows the stream's columns. One that was empty takes a type, and others may widen."""
    if rows.schema.equals(stream.schema) and not rows[stream.time].null_count:
        return rows
    rows = frames.conform(rows, frames.stored_schema(rows.schema))
    columns = {}
    for field, name in zip(stream.schema, _matched(rows.column_names, stream), strict=True):
        column, kind = rows[name], field.type
        if field.name == stream.time and len(rows):
            column = event_times(column, name)
            if (column.type.tz is None) != (kind.tz is None):
                raise InputError(
                    f"the times of {stream.name} have {'a' if kind.tz else 'no'} zone, and those of"
                    f" the rows have {'none' if kind.tz else 'one'}; write them alike"
                )
        if column.null_count == len(column):
            column = pa.nulls(len(column), kind)
        elif field.name not in stream.untyped:
            try:
                column = types.exact(column, kind, field.name)
            except InputError:
                if (wider := _wider(kind, column.type)) is None:
                    raise
                column = types.exact(column, wider, field.name)
        columns[field.name] = column
    return pa.table(columns)


def grown(rows: pa.Table, stream: Columns) -> pa.Table:
    """Fit rows that have the stream's columns and then any new ones."""
    fitted = fit(rows.select(stream.schema.names), stream)
    for name in rows.column_names[len(stream.schema) :]:
        column = rows[name]
        is_blank = column.type == pa.null()
        fitted = fitted.append_column(name, column.cast(pa.float64()) if is_blank else column)
    return fitted
