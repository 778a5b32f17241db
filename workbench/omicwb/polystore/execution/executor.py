"""Run a tree of scopes and casts. An engine asks for each input, which is then moved to it."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.lake.arrow import filters, frames
from omicwb.lake.engine.connections import identifier
from omicwb.lake.stored import LakeTable
from omicwb.polystore import islands
from omicwb.polystore.execution import hints
from omicwb.polystore.execution.migrator import Move
from omicwb.polystore.islands import Context, Rows
from omicwb.polystore.tree import Cast, Held, Scope, Stored, Text


class Step(NamedTuple):
    """A finished cast, or the outermost scope. Its time includes that of the steps within it."""

    node: Scope | Stored | Cast
    what: str
    source: str
    target: str
    rows: int
    bytes: int
    seconds: float


def steps(context: Context) -> list[Step]:
    """List the steps that a run has finished so far."""
    found: list[Step] = context.shared.setdefault(Step, [])
    return found


def engine_of(scope: Scope) -> str:
    """Name the engine that runs a scope."""
    return scope.engine or islands.ISLANDS[scope.island]


def _stored(name: str, context: Context, target: str | None) -> tuple[str, Any]:
    """Open an object by its name, in `target` if that can take it, or else in its own engine."""
    given = context.given.get(name)
    if isinstance(given, LakeTable):
        tables = [given]
        context.used += tables
    elif name in context.given:
        return _callers_value(given)
    elif not (tables := context.use(name)):
        raise context.lake.missing(name, taxon=context.taxon)
    if len(tables) > 1 and islands.home(tables[0]) == "duckdb":  # one for each species
        text = Text("FROM " + ".".join(map(identifier, name.split("."))))
        return evaluate(Scope("relational", text), context)
    stored = tables[0] if len(tables) == 1 else context.lake.table(name)  # which refuses
    is_shared = target and stored.kind in getattr(islands.engine(target), "KINDS", ())
    home = target if target and is_shared else islands.home(stored)
    return home, islands.engine(home).open(stored, context)


def _callers_value(data: Any) -> tuple[str, Any]:
    """Find the engine that takes a caller's DataFrame or xarray object, and its value there."""
    if not frames.is_from(data, "xarray"):
        return "duckdb", frames.in_memory(data)
    if not hasattr(data, "data_vars"):
        data = data.to_dataset(name=data.name or "value")
    return "array", data


def evaluate(
    source: Scope | Stored | Held, context: Context, target: str | None = None
) -> tuple[str, Any]:
    """Evaluate `source`, and give the engine that has it, with its value there.

    That engine is `target`, if that can open it.
    """
    if isinstance(source, Held):
        return source.engine, source.value
    if isinstance(source, Stored):
        return _stored(source.name, context, target)
    engine, casts = engine_of(source), {cast.name.lower(): cast for cast in source.casts}
    made: dict[str, Any] = {}

    def inputs(name: str, at: int = 0) -> Any:
        if (key := name.lower()) not in made:
            place = source.text.piece(at)
            cast = casts.get(key) or Cast(Stored(key), key, place=place)
            with place.blamed():
                made[key] = move(cast, engine, context)
        return made[key]

    with source.text.blamed():
        return engine, islands.engine(engine).run(source, inputs, context)


def move(cast: Cast, target: str, context: Context) -> Any:
    """Make a cast's rows a value of the `target` engine, which lasts as long as the context."""
    started, is_whole = time.perf_counter(), cast.schema is None
    source, value = evaluate(cast.source, context, target if is_whole else None)
    if source == target and is_whole and _stays(cast, target, value):
        return value
    with _blamed(cast, target), _leaving(cast, source, value, context) as moving:
        value = moving.write(target, cast.schema, context)
    took = time.perf_counter() - started
    steps(context).append(Step(cast, "cast", source, target, moving.rows, moving.bytes, took))
    return value


@contextlib.contextmanager
def _leaving(cast: Cast, engine: str, value: Any, context: Context) -> Iterator[Move]:
    """Read a cast's rows.

    Hints go to the reader if they can be checked first, or else follow it.
    """
    read = islands.engine(engine).read
    if cast.columns is None and not cast.where:
        with read(value, context) as rows:
            yield Move(rows)
        return
    known = getattr(value, "schema", None)
    asked = hints.fitted(cast, known) if isinstance(known, pa.Schema) else (None, [])
    with read(value, context, *asked) as (schema, batches):
        columns, where = hints.fitted(cast, schema)
        yield Move((schema, filters.filtered(batches, where)), columns)


def _stays(cast: Cast, engine: str, value: Any) -> bool:
    """Tell whether an engine can use its own value as it is. Moving fixes a query's rows."""
    if engine == "duckdb":
        return isinstance(cast.source, Held) and hasattr(value, "to_batches")
    return engine == "array" or isinstance(cast.source, Stored | Held)


def _blamed(cast: Cast, target: str) -> contextlib.AbstractContextManager[None]:
    if not cast.place.value:  # the planner's, which takes the place where its name stands
        return contextlib.nullcontext()
    return cast.place.blamed(f"cannot cast {cast.name} to {target}: ")


def hold(cast: Cast, context: Context) -> Held:
    """Run a cast into DuckDB now, so that all who read it see the same rows."""
    with cast.place.blamed() if cast.place.value else contextlib.nullcontext():
        return Held(move(cast, "duckdb", context))


@contextlib.contextmanager
def reading(scope: Scope | Stored, context: Context) -> Iterator[Rows]:
    """Run the outermost scope, and give its rows."""
    started = time.perf_counter()
    name, value = evaluate(scope, context)

    def counted(batches: Iterator[Any]) -> Iterator[Any]:
        rows = size = 0
        with scope.text.blamed() if isinstance(scope, Scope) else contextlib.nullcontext():
            for batch in batches:
                rows, size = rows + len(batch), size + batch.get_total_buffer_size()
                yield batch
        took = time.perf_counter() - started
        steps(context).append(Step(scope, "scope", name, name, rows, size, took))

    with islands.engine(name).read(value, context) as (schema, batches):
        yield schema, counted(batches)
