"""Run the stream island as an engine of the polystore."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.stored import LakeTable
from omicwb.polystore import types
from omicwb.polystore.islands import Context, Inputs, Rows
from omicwb.polystore.streams import appends, procedures, snapshot, times
from omicwb.polystore.streams.procedures import Call, plain
from omicwb.polystore.streams.snapshot import CastRows, Scan, Snapshot, Source
from omicwb.polystore.streams.times import ArgumentError
from omicwb.polystore.streams.windows import Windows
from omicwb.polystore.tree import Condition, Scope, Text

MOST_DIGITS = 18  # of a count, so that it fits 64 bits


def open(stored: LakeTable, context: Context) -> Snapshot:
    """Open a stream as of its current commit."""
    return Snapshot(stored)


def names(text: Text) -> list[str]:
    """List the one stream or table that a procedure reads."""
    return [plain(procedures.parse(text).arguments[0])]


def _call(call: Call, source: Source, context: Context) -> Any:
    given = {key: plain(value) for key, value in call.options.items()}
    if isinstance(source, CastRows):
        source = replace(source, named=given.get("time"))
    elif "time" in given and times.time_column(source.schema, given["time"]) != source.time:
        raise ArgumentError(f"the event time of {source.name} is {source.time}", given["time"])
    bounds = snapshot.bounds(source, given.get("start"), given.get("end"), given.get("last"))
    rest = call.arguments[1:]
    match call.procedure:
        case "scan" | "late":
            return Scan(source, *bounds, call.procedure == "late")
        case "latest":
            count = plain(rest[0]) if rest else "1"
            return snapshot.latest(source, int(count[:MOST_DIGITS]) if count.isdecimal() else count)
        case "status":
            if isinstance(source, CastRows):
                raise ArgumentError("only a stream in the lake has a status", call.arguments[0])
            return snapshot.status(source)
    span_count = 2 if call.procedure == "slide" else 1
    spans = [times.span(plain(argument)) for argument in rest[:span_count]]
    by = procedures.split(procedures.unwrapped(call.options["by"])) if "by" in given else []
    return Windows(
        source,
        spans[0],
        spans[-1],
        list(map(_sql, rest[span_count:])),
        list(map(_sql, by)),
        _sql(call.options["where"]) if "where" in given else None,
        given.get("late", "include").lower(),
        *bounds,
        resources=context.resources,
        scratch=context.scratch,
    )


def _sql(text: Text) -> str:
    """Read an expression, which may stand in quotes as it does in Python."""
    return plain(text) if text.value.startswith("'") else text.value


@contextlib.contextmanager
def _pointing(text: Text, call: Call) -> Iterator[None]:
    """Point a fault at the argument that it concerns."""
    try:
        yield
    except ArgumentError as error:
        pieces = [*call.options.values(), *call.arguments[::-1]]
        exact = (piece for piece in pieces if plain(piece) == error.given)
        near = (piece for piece in pieces if error.given and error.given in piece.value)
        raise (next(exact, None) or next(near, text)).error(str(error)) from None


def run(scope: Scope, inputs: Inputs, context: Context) -> Any:
    """Check a procedure's call. Scans and windows are computed when they are read."""
    call = procedures.parse(scope.text)
    name = call.arguments[0]
    source = inputs(plain(name), name.start - scope.text.start)
    with _pointing(scope.text, call):
        return _Placed(_call(call, source, context), scope.text, call)


class _Placed:
    """A lazy result, with the text that its faults point into."""

    def __init__(self, value: Any, text: Text, call: Call) -> None:
        self.value, self.text, self.call = value, text, call
        self.schema = value.source.schema if isinstance(value, Scan) else None
        """Known before the read, so that a cast's filters and columns can reach it."""


def _narrowed(scan: Scan, where: Sequence[Condition]) -> Scan:
    """Narrow a scan by tests of its time, with a day's slack for a date or a local time."""
    if not isinstance(scan.source, Snapshot):
        return scan
    for column, op, value in where:
        if column == scan.source.time and op not in ("in", "!="):
            with contextlib.suppress(UsageError, ValueError, OverflowError):
                at = times.moment(value)
                has_zone = scan.source.schema.field(column).type.tz
                is_instant = has_zone and getattr(value, "tzinfo", None)
                slack = 1 if is_instant else times.DAY
                if "<" not in op:
                    scan = replace(scan, start=max(scan.start, at - slack))
                if ">" not in op:
                    scan = replace(scan, end=min(scan.end, at + slack + 1))
    return scan


@contextlib.contextmanager
def read(
    value: Any,
    context: Context,
    columns: Sequence[str] | None = None,
    where: Sequence[Condition] = (),
) -> Iterator[Rows]:
    """Read a stream, or the result of a procedure."""
    with contextlib.ExitStack() as stack:
        if isinstance(value, _Placed):
            stack.enter_context(_pointing(value.text, value.call))
            value = value.value
        value = Scan(value) if isinstance(value, Source) else value
        if isinstance(value, Scan):
            known = columns and set(columns) <= set(value.source.schema.names)
            yield stack.enter_context(_narrowed(value, where).reading(columns if known else None))
        else:
            yield stack.enter_context(frames.reading(value))


def write(
    rows: pa.RecordBatchReader, schema: Text | None, context: Context
) -> tuple[CastRows, int]:
    """Keep the rows of a cast for procedures to read, and count them."""
    rows = types.conformed(rows, schema)
    spill = context.keep(rows)
    return CastRows(spill, rows.schema), sum(spill.sizes())


def save(
    rows: pa.RecordBatchReader, schema: Text | None, context: Context, name: str, **options: Any
) -> LakeTable:
    """Begin a stream of the lake with these rows."""
    rows = types.conformed(rows, schema)
    if options.pop("version", None) is not None or options.pop("taxon", None) is not None:
        raise UsageError("a stream has no version or taxon; leave them out")
    time, lateness = options.pop("time", None), options.pop("lateness", None)
    target = appends.Target(context.lake, name, time, lateness)
    tables = (pa.Table.from_batches([batch]) for batch in rows)
    head = next(filter(len, tables), frames.empty(rows.schema))
    return appends.create(target, appends.Batch(head, more=tables), **options)
