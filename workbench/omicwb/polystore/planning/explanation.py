"""Put a plan into words."""

import contextlib
import html
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from omicwb.errors import StorageError, redact
from omicwb.polystore import islands
from omicwb.polystore.execution import executor
from omicwb.polystore.islands import Context
from omicwb.polystore.planning import monitor
from omicwb.polystore.planning.monitor import Migration, Run, Timing
from omicwb.polystore.planning.planner import Choice, Plan
from omicwb.polystore.tree import Cast, Condition, Held, Scope, Stored

LONGEST_TEXT = 1500
_MEANINGS = {
    "pull": "PostgreSQL filters its tables; DuckDB does the rest",
    "keys": "the local join keys go to PostgreSQL; the matching rows come back",
    "postgres": "PostgreSQL joins and aggregates; DuckDB finishes",
    "auto": "small steps in this thread, and large ones as Dask graphs",
    "local": "chunk by chunk, in this thread",
    "dask": "as a Dask graph",
}


def _check(query: Scope, context: Context) -> None:
    """Raise what a run would of the syntax and the objects, as an explanation runs nothing."""
    for scope in query.walk():
        name, text = executor.engine_of(scope), scope.text
        if name == "duckdb":
            islands.engine(name).run(scope, lambda name, at=0: pa.table({}), context)
        elif name not in ("postgres", "catalog"):
            known = {*context.given, *(cast.name.lower() for cast in scope.casts)}
            for named in map(str.lower, islands.engine(name).names(text)):
                with text.blamed(at=max(text.value.lower().find(named), 0)):
                    if named not in known and not context.stored(named):
                        raise context.lake.missing(named, taxon=context.taxon)


def _short(text: str) -> str:
    text = " ".join(redact(text[: 10 * LONGEST_TEXT]).split())
    return f"{text[:LONGEST_TEXT]} ..." if len(text) > LONGEST_TEXT else text


def _seconds(seconds: float) -> str:
    return f"{seconds:.3f} s"


def _condition(condition: Condition) -> str:
    def shown(value: Any) -> str:
        text = getattr(value, "text", value)
        return repr(text) if isinstance(text, str) else str(text)

    column, op, value = condition
    return f"{column} {op} " + (f"({', '.join(map(shown, value))})" if op == "in" else shown(value))


def _scope(scope: Scope, indent: str) -> Iterator[str]:
    mode = f" ({scope.options['mode']})" if "mode" in scope.options else ""
    yield f"{indent}{executor.engine_of(scope)}{mode}: {_short(scope.text.value)}"
    for cast in scope.casts:
        yield from _cast(cast, indent + "  ")


def _cast(cast: Cast, indent: str) -> Iterator[str]:
    source = cast.source
    yield f"{indent}cast {cast.name}" + (f" as {_short(cast.schema.value)}" if cast.schema else "")
    indent += "  "
    if cast.columns is not None:
        yield f"{indent}only columns among: {_short(', '.join(cast.columns)) or '(any one)'}"
    if cast.where:
        yield f"{indent}only rows with: {_short(' and '.join(map(_condition, cast.where)))}"
    if isinstance(source, Scope):
        yield from _scope(source, indent)
    elif isinstance(source, Stored):
        yield f"{indent}from the lake"
    elif isinstance(source, Held) and source.engine == "postgres":
        yield f"{indent}postgres: {_short(source.value.sql)}"
        for name, rows in source.value.sent.items():
            yield f"{indent}  sent along: {name}, {len(rows):,} rows"
    else:
        yield f"{indent}run while planning"


def _migrations(casts: Sequence[Migration], indent: str) -> Iterator[str]:
    for cast in casts:
        route = f"{cast.source} to {cast.target}"
        size = f"{cast.rows:,} rows, {cast.bytes:,} bytes"
        yield f"{indent}cast {cast.name}, {route}: {size}, {_seconds(cast.seconds)}"


def _outcome(timing: Timing | None) -> str:
    if timing is None:
        return "not timed"
    if timing.seconds is None:
        return "failed"
    return _seconds(timing.seconds) if timing.agrees else "other rows"


def _choice(choice: Choice) -> Iterator[str]:
    signature = choice.signature
    sizes = "".join(f", {size:,} {role}" for role, size in signature.sizes.items())
    yield f"\nChoice for {textwrap.shorten(signature.query, 200, placeholder=' ...')}"
    yield f"  Signature: {signature.key}{sizes}"
    yield f"  Reason: {choice.reason}"
    timings = {timing.plan: timing for timing in choice.run.timings} if choice.run else {}
    for name in signature.plans:
        timing = timings.get(name)
        mark = "*" if name == choice.name else " "
        yield f"  {mark} {name:<9}{_outcome(timing):>11}  {_MEANINGS.get(name, '')}".rstrip()
        yield from _migrations(timing.casts if timing else (), " " * 6)


@dataclass(frozen=True, repr=False)
class Explanation:
    """A plan in words, to be printed. `plan.choices` has the same facts as values."""

    plan: Plan
    last: Run | None

    def _lines(self) -> Iterator[str]:
        yield f"Plan: {self.plan.name}"
        yield from _scope(self.plan.scope, "  ")
        for choice in self.plan.choices:
            yield from _choice(choice)
        if self.last:
            timing, when = self.last.fastest, self.last.time[:19].replace("T", " ")
            yield f"\nLast run, {when} UTC: {timing.plan}, {_seconds(timing.seconds or 0)}"
            yield from _migrations(timing.casts, "  ")

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def _newest(runs: Sequence[Run], plan: Plan) -> Run | None:
    same = [run for run in runs if run.signature.key == plan.signature.key]
    return same[-1] if same else None


def explain(scope: Scope, context: Context, train: bool = False) -> Explanation:
    """Plan a query without running it, and gather the times that the lake has for it."""
    _check(scope, context)
    plan = Plan(scope, context, train)
    outermost = plan.choices[-1]
    if outermost.run is None and len(outermost.signature.plans) == 1:
        plan.choices[-1] = replace(outermost, run=_newest(plan.trained, plan))
    last = None
    with contextlib.suppress(StorageError):
        last = _newest(monitor.runs(context.lake, "production"), plan)
    return Explanation(plan, last)
