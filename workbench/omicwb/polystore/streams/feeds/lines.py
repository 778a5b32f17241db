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
from omicwb.lake.readers.tabular import headers, values
from omicwb.lake.readers.tabular.rows import Rows
from omicwb.polystore.streams import batch_schema, times
from omicwb.polystore.streams.batch_schema import Columns
from omicwb.polystore.streams.snapshot import Snapshot

log = logging.getLogger("omicwb")

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


class LineError(InputError):
    line = 0


class Lines(Rows):
    """Its errors give their line as a number, for a follower to take the lines before it."""

    def error(self, row: int, cause: str) -> InputError:
        error = LineError(*super().error(row, cause).args)
        error.line = int(self.lines[row])
        return error


def numbered(name: str, rows: range) -> Rows:
    """For the errors of a file that has rows and no lines."""
    return Rows(name, pa.table({}), np.arange(rows.start, rows.stop), headers.Layout(()), [])


def _compared(
    names: Sequence[str], stream: Snapshot | Columns
) -> tuple[dict[str, str | None], list[str]]:
    """Which of a file's columns is each of the stream's, and those that are new."""
    found = {x: headers.find(names, [x]) for x in stream.schema.names}
    return found, [x for x in names if x not in found.values()]


def tell_of_columns(file: str, names: Sequence[str], stream: Snapshot) -> None:
    found, new = _compared(names, stream)
    if found[stream.time] is None:  # it has no header
        return
    if new := list(filter(None, new)):
        log.warning("%s adds %s to %s; earlier rows have none", file, ", ".join(new), stream.name)
    if lacking := [x for x, y in found.items() if y is None]:
        log.warning("%s has no %s; its rows have missing values there", file, ", ".join(lacking))


def _named(cells: Rows, stream: Columns | None) -> Rows:
    """With names that need no quotes in a query: OCEAN TEMP is ocean_temp.

    A file may add columns or lack some. One that does both may have renamed them, and is refused.
    """
    if stream and cells.options.header is False and len(cells.names) == len(stream.schema):
        return replace(cells, columns=cells.columns.rename_columns(stream.schema.names))
    found, new = _compared(cells.names, stream) if stream else ({}, cells.names)
    if stream and (found[stream.time] is None or (new and None in found.values())):
        raise InputError(f"{cells.name}: {batch_schema.unlike(cells.names, stream)}")
    blank = pa.nulls(len(cells), pa.string())
    columns = [blank if x is None else cells.columns[x] for x in [*found.values(), *new]]
    words = headers.unique([*found, *(re.sub(r"\W+", "_", x.lower()).strip("_") for x in new)])
    names = dict(zip([*found, *words[len(found) :]], [*found.values(), *new], strict=True))
    pointed = frozenset(x for x, y in names.items() if y in cells.layout.pointed)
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
    found = values.readings(column, [x for x in values.READINGS if x.startswith("%")])
    reading = values.choose(found, "", cells.layout.separator, cells.options.dates)
    if reading and reading != "text" and not values.present(column).null_count:
        return batch_schema.event_times(values.convert(column, reading), name)
    kind, is_unordered = None, any(x.startswith(("%d-%m", "%m-%d")) for x in found)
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
    """By the first row, so that a bad time further down is reported with its line."""
    first = cells.columns[:1].to_pylist()[0]
    dated = [x for x, y in first.items() if re.match(r"\d+([-/. ])\w+\1\d+", y or "")]
    head = replace(
        cells, columns=cells.columns[:1].select(dated), options=replace(cells.options, text=())
    ).typed()
    if time is None and any(map(pa.types.is_temporal, head.schema.types)):
        return times.time_column(head.schema, None)
    named = time or cells.find("date", "time", "timestamp", "datetime")
    return times.time_column(cells.columns.schema, named or (dated or [None])[0])


def _plain_numbers(cells: Rows, known: dict[str, pa.DataType]) -> dict[str, pa.Array]:
    """The quick way for columns of fractions, where no comma could be a decimal mark."""
    columns = {name: frames.whole(cells.columns[name]) for name in cells.names}
    letters = (bytes(column.buffers()[2] or b"") for column in columns.values())
    has_commas = any(b"," in x for x in letters)
    if cells.layout.separator == ";" or cells.options.decimal == "," or has_commas:
        return {}

    def numbers_of(name: str) -> pa.Array | None:
        is_fraction = re.fullmatch(r"-?\d+\.\d+", columns[name][0].as_py() or "")
        if known[name] == pa.float64() if name in known else is_fraction:
            with contextlib.suppress(pa.ArrowInvalid):
                numbers = values.present(columns[name]).cast(pa.float64())
                is_finite = not pc.any(pc.is_inf(numbers)).as_py()
                if is_finite and values.out_of_range(columns[name]) is None:
                    return numbers
        return None

    return {name: x for name, x in cells.each(numbers_of).items() if x is not None}


def typed(cells: Rows, stream: Columns | None, time: str | None) -> pa.Table:
    """Give rows that fit `stream`, or that can begin one."""
    cells = _named(cells, stream)
    time = stream.time if stream else _time_of(cells, time)
    texts = values.text_columns(cells.options, cells.names)
    known = {x.name: x.type for x in stream.schema} if stream else {}
    known = {x: y for x, y in known.items() if stream and x not in stream.untyped}
    found = {x: cells.columns[x] for x in cells.names if x in texts or known.get(x) == pa.string()}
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
    """Whether most values are fractions, so that the others are faults and not labels."""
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
