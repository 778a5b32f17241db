"""Turn the cells of a user's file into rows of a stream."""

import contextlib
import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.readers.tabular import column_types, headers, values
from omicwb.lake.readers.tabular.rows import Rows
from omicwb.polystore.streams import batch_schema, times
from omicwb.polystore.streams.batch_schema import Columns
from omicwb.polystore.streams.snapshot import Snapshot

log = logging.getLogger("omicwb")

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


class LineError(InputError):
    """A fault in one line of a file."""

    line = 0


class Lines(Rows):
    """Rows whose errors give their line as a number, so a follower can take the lines before."""

    def error(self, row: int, cause: str) -> InputError:
        """Make the error for a row, with its line."""
        error = LineError(*super().error(row, cause).args)
        error.line = int(self.lines[row])
        return error


def numbered(name: str, rows: range) -> Rows:
    """Give numbers to the rows of a file that has no lines, for its errors."""
    return Rows(name, pa.table({}), np.arange(rows.start, rows.stop), headers.Layout(()), [])


def _compared(
    names: Sequence[str], stream: Snapshot | Columns
) -> tuple[dict[str, str | None], list[str]]:
    """Find which of a file's columns is each of the stream's, and those that are new."""
    found = {column: headers.find(names, [column]) for column in stream.schema.names}
    return found, [name for name in names if name not in found.values()]


def warn_of_columns(file: str, names: Sequence[str], stream: Snapshot) -> None:
    """Say which columns a file adds to the stream, and which it lacks."""
    found, new = _compared(names, stream)
    if found[stream.time] is None:  # it has no header
        return
    if new := list(filter(None, new)):
        log.warning("%s adds %s to %s; earlier rows have none", file, ", ".join(new), stream.name)
    if lacking := [column for column, name in found.items() if name is None]:
        log.warning("%s has no %s; its rows have missing values there", file, ", ".join(lacking))


def _named(cells: Rows, stream: Columns | None) -> Rows:
    """Give columns the stream's names, or ones that need no quotes: OCEAN TEMP is ocean_temp.

    A file may add columns or lack some. One that does both may have renamed them, and is refused.
    """
    if stream and cells.options.header is False and len(cells.names) == len(stream.schema):
        return replace(cells, columns=cells.columns.rename_columns(stream.schema.names))
    found, new = _compared(cells.names, stream) if stream else ({}, cells.names)
    if stream and (found[stream.time] is None or (new and None in found.values())):
        raise InputError(f"{cells.name}: {batch_schema.unlike(cells.names, stream)}")
    blank = pa.nulls(len(cells), pa.string())
    plain = [re.sub(r"\W+", "_", name.lower()).strip("_") for name in new]
    new_names = headers.unique([*found, *plain])[len(found) :]
    names = found | dict(zip(new_names, new, strict=True))
    columns = [blank if old is None else cells.columns[old] for old in names.values()]
    pointed = frozenset(name for name, old in names.items() if old in cells.layout.pointed)
    layout = replace(cells.layout, pointed=pointed)
    return replace(cells, columns=pa.table(columns, list(names)), layout=layout)


def _with_iso_dates(column: pa.Array) -> pa.Array:
    """Respell times such as 2018/06/25 20:00 and 25 Jun 2018 20:00, which have one meaning."""
    first = column[0].as_py() or ""
    if re.match(r"\d{4}/", first):
        return pc.replace_substring_regex(column, r"^(\d{4})/(\d\d)/(\d\d) ", r"\1-\2-\3 ")
    if re.match(r"\d\d?[ -][A-Za-z]{3}[ -]\d{4} ", first):
        column = pc.replace_substring_regex(column, r"^(\d[ -])", r"0\1")
        for number, month in enumerate(MONTHS, 1):
            named = rf"(?i)^(\d\d)[ -]{month}[ -](\d{{4}}) "
            column = pc.replace_substring_regex(column, named, rf"\2-{number:02}-\1 ")
    return column


def _event_times(cells: Rows, name: str) -> pa.Array:
    column = _with_iso_dates(cells.columns[name].combine_chunks())
    with contextlib.suppress(InputError):
        return batch_schema.event_times(column, name)
    found = values.readings(column, [form for form in values.READINGS if form.startswith("%")])
    reading = column_types.choose(found, "", cells.layout.separator, cells.options.dates)
    if reading and reading != "text" and not values.present(column).null_count:
        return batch_schema.event_times(values.convert(column, reading), name)
    kind, is_unordered = None, any(form.startswith(("%d-%m", "%m-%d")) for form in found)
    doubt = ", as the order of day and month is in doubt, unless --dates gives it"
    cause = doubt if is_unordered and not reading else ""
    for row, cell in enumerate(column.to_pylist()):
        with contextlib.suppress(InputError):
            zoned = batch_schema.event_times(column[row : row + 1], name).type
            if zoned == (kind := kind or zoned):
                continue
        raise cells.error(
            row,
            f"{cell or ''!r} in column {name} is not a time like the stream's{cause}; write each"
            " like 2018-06-25T20:00:00Z, all with a zone or all without",
        )
    return column


def _time_of(cells: Rows, time: str | None) -> str:
    """Find the time by the first row, so that a bad one further down is reported with its line."""
    first = cells.columns[:1].to_pylist()[0]
    dated = [name for name, cell in first.items() if re.match(r"\d+([-/. ])\w+\1\d+", cell or "")]
    head = replace(
        cells, columns=cells.columns[:1].select(dated), options=replace(cells.options, text=())
    ).typed()
    if time is None and any(map(pa.types.is_temporal, head.schema.types)):
        return times.time_column(head.schema, None)
    named = time or cells.find("date", "time", "timestamp", "datetime")
    return times.time_column(cells.columns.schema, named or (dated or [None])[0])


def _plain_numbers(cells: Rows, known: dict[str, pa.DataType]) -> dict[str, pa.Array]:
    """Convert columns of fractions quickly, where no comma could be a decimal mark."""
    columns = {name: frames.whole(cells.columns[name]) for name in cells.names}
    letters = (bytes(column.buffers()[2] or b"") for column in columns.values())
    has_commas = any(b"," in data for data in letters)
    if cells.layout.separator == ";" or cells.options.decimal == "," or has_commas:
        return {}

    def numbers_of(name: str) -> pa.Array | None:
        is_fraction = re.fullmatch(r"-?\d+\.\d+", columns[name][0].as_py() or "")
        is_double = known[name] == pa.float64() if name in known else is_fraction
        if is_double:
            with contextlib.suppress(pa.ArrowInvalid):
                numbers = values.present(columns[name]).cast(pa.float64())
                is_finite = not pc.any(pc.is_inf(numbers)).as_py()
                if is_finite and values.out_of_range(columns[name]) is None:
                    return numbers
        return None

    converted = cells.each(numbers_of)
    return {name: numbers for name, numbers in converted.items() if numbers is not None}


def typed(cells: Rows, stream: Columns | None, time: str | None) -> pa.Table:
    """Give rows that fit `stream`, or that can begin one."""
    cells = _named(cells, stream)
    time = stream.time if stream else _time_of(cells, time)
    texts = column_types.text_columns(cells.options, cells.names)
    known = {}
    if stream:
        known = {one.name: one.type for one in stream.schema if one.name not in stream.untyped}
    kept = [name for name in cells.names if name in texts or known.get(name) == pa.string()]
    found = {name: cells.columns[name] for name in kept}
    found[time] = _event_times(cells, time)
    found |= _plain_numbers(replace(cells, columns=cells.columns.drop_columns(list(found))), known)
    rest = replace(cells, columns=cells.columns.drop_columns(list(found)))
    guessed = rest.typed()
    for name in rest.names:
        column, kind = guessed[name], known.get(name, pa.null())
        if values.present(rest.columns[name]).null_count == len(cells):
            column = pa.nulls(len(cells))
        elif column.type == pa.string() and (
            pa.types.is_integer(kind) or pa.types.is_floating(kind) or _has_numbers(column)
        ):
            column = _numbers(rest, name, kind)
        found[name] = column
    rows = pa.table({name: found[name] for name in cells.names})
    try:
        return batch_schema.grown(rows, stream) if stream else rows
    except InputError as error:
        raise InputError(f"{cells.name}: {error}") from None


def _has_numbers(column: pa.ChunkedArray) -> bool:
    """Tell whether most values are fractions, so that the others are faults and not labels."""
    nearly = r"^(\W?\d+[.,]\d+\W?|#[A-Z/0]+[!?])$"  # also (1.5), 1.5- or a spreadsheet's error
    fractions = pc.match_substring_regex(values.present(column), nearly)
    return bool(pc.mean(fractions.cast(pa.int8())).as_py() > 0.5)


def _numbers(cells: Rows, name: str, kind: pa.DataType) -> pa.Array:
    try:
        return cells.numbers(name)
    except InputError as error:
        if kind != pa.null():
            raise
        raise InputError(f"{error}, or keep the column as text with --text") from None
