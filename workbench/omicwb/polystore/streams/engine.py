"""The stream island as an engine of the polystore."""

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
from omicwb.polystore.spool import Spool
from omicwb.polystore.streams import appends, procedures, snapshot, times
from omicwb.polystore.streams.procedures import Call, plain
from omicwb.polystore.streams.snapshot import Scan, Snapshot, Source, Spooled
from omicwb.polystore.streams.times import ArgumentError
from omicwb.polystore.streams.windows import Windows
from omicwb.polystore.tree import Condition, Scope, Text


def open(stored: LakeTable, context: Context) -> Snapshot:
    return Snapshot(stored)


def names(text: Text) -> list[str]:
    return [plain(procedures.parse(text).arguments[0])]


def _call(call: Call, source: Source, context: Context) -> Any:
    given = {key: plain(value) for key, value in call.options.items()}
    if isinstance(source, Spooled):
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
            return snapshot.latest(source, int(count[:18]) if count.isdecimal() else count)
        case "status":
            if isinstance(source, Spooled):
                raise ArgumentError("only a stream in the lake has a status", call.arguments[0])
            return snapshot.status(source)
    spans = [times.span(plain(x)) for x in rest[: 1 + (call.procedure == "slide")]]
    by = procedures.split(procedures.unwrapped(call.options["by"])) if "by" in given else []
    where = call.options.get("where")
    return Windows(
        source,
        spans[0],
        spans[-1],
        [_sql(x) for x in rest[len(spans) :]],
        [_sql(x) for x in by],
        _sql(where) if where else None,
        given.get("late", "include").lower(),
        *bounds,
        (context.threads, context.memory, context.scratch),
    )


def _sql(text: Text) -> str:
    """An expression may stand in quotes, as it does in Python. A bare text would mean nothing."""
    return plain(text) if text.value.startswith("'") else text.value


@contextlib.contextmanager
def _pointing(text: Text, call: Call) -> Iterator[None]:
    try:
        yield
    except ArgumentError as error:
        pieces = [*call.options.values(), *call.arguments[::-1]]
        exact = (x for x in pieces if plain(x) == error.given)
        near = (x for x in pieces if error.given and error.given in x.value)
        raise (next(exact, None) or next(near, text)).error(str(error)) from None


def run(scope: Scope, inputs: Inputs, context: Context) -> Any:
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
    """A day's slack on each side covers a date, or a time in the reader's own zone."""
    if not isinstance(scan.source, Snapshot):
        return scan
    for column, op, value in where:
        if column == scan.source.time and op not in ("in", "!="):
            with contextlib.suppress(UsageError, ValueError, OverflowError):
                at = times.moment(value)
                slack = (
                    1
                    if getattr(value, "tzinfo", None) and scan.source.schema.field(column).type.tz
                    else times.span("1d")
                )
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


def write(rows: pa.RecordBatchReader, schema: Text | None, context: Context) -> tuple[Spooled, int]:
    rows, spool = (
        types.conformed(rows, schema),
        context.enter_context(Spool(context.scratch, context.memory)),
    )
    spool.extend(rows)
    return Spooled(spool, rows.schema), sum(spool.sizes)


def save(
    rows: pa.RecordBatchReader, schema: Text | None, context: Context, name: str, **options: Any
) -> LakeTable:
    rows = types.conformed(rows, schema)
    if options.pop("version", None) is not None or options.pop("taxon", None) is not None:
        raise UsageError("a stream has no version or taxon; leave them out")
    target = appends.Target(
        context.lake, name, options.pop("time", None), options.pop("lateness", None)
    )
    tables = (pa.Table.from_batches([batch]) for batch in rows)
    head = next(filter(len, tables), frames.empty(rows.schema))
    return appends.create(target, appends.Batch(head, more=tables), **options)
