"""Offer queries and casts as a user calls them, and their results."""

import contextlib
import textwrap
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from omicwb.errors import UsageError, redact
from omicwb.lake import ingest
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Taxon
from omicwb.lake.catalog.lineage import lineage
from omicwb.lake.facade import Lake
from omicwb.lake.fs import files
from omicwb.lake.sql.query import Readable
from omicwb.lake.stored import LakeTable
from omicwb.polystore import islands, language
from omicwb.polystore.execution import executor
from omicwb.polystore.execution.migrator import Move
from omicwb.polystore.islands import Context, Rows
from omicwb.polystore.planning import explanation
from omicwb.polystore.planning.planner import Plan
from omicwb.polystore.tree import Cast, Scope, Stored, Text

if TYPE_CHECKING:
    import xarray as xr


class Result(Readable):
    """A polystore query. Each read runs it, on what the lake holds then."""

    def __init__(
        self,
        lake: Lake,
        text: str,
        source: Scope | Stored,
        given: Mapping[str, Any],
        settings: Mapping[str, Any],
    ) -> None:
        self.lake, self.query, self._source, self._settings = lake, text, source, settings
        self._given = {name.lower(): data for name, data in given.items()}
        self.tables: list[LakeTable] = []
        """The lake objects that the last run read."""
        self.steps: list[executor.Step] = []
        """The last run's casts and, last, its outermost scope: rows, bytes and seconds."""
        self.pinned: dict[str, list[LakeTable]] = {}
        """The commits that every run reads under some names, in place of the newest."""
        self._inputs: list[dict[str, Any]] = []

    @property
    def provenance(self) -> dict[str, Any]:
        """The query and what it read. A run fills in `inputs`, even if this was taken before it."""
        return {"query": redact(self.query), "inputs": self._inputs}

    @property
    def island(self) -> str | None:
        """The island of the outermost scope, or None for an object that is only named."""
        return self._source.island if isinstance(self._source, Scope) else None

    def _context(self) -> Context:
        context = Context(self.lake, **self._settings)
        context.given.update(self._given)
        context.pin(self.pinned)
        return context

    def _note(self, context: Context) -> None:
        self.tables = list({table.key: table for table in context.used}.values())
        inputs = [table.reference for table in self.tables]
        for data in self._given.values():
            inputs += [source for source in lineage(data).get("inputs", ()) if source not in inputs]
        self._inputs[:] = inputs
        self.steps = executor.steps(context)

    @contextlib.contextmanager
    def _running(self) -> Iterator[tuple[Context, Scope | Stored]]:
        """Plan a run. The monitor hears of it only if all its rows were read."""
        with self._context() as context:
            source, started = self._source, time.perf_counter()
            plan = Plan(source, context) if isinstance(source, Scope) else None
            yield context, plan.scope if plan else source
            if plan and any(step.node is plan.scope for step in executor.steps(context)):
                plan.finished(executor.steps(context), time.perf_counter() - started)

    @contextlib.contextmanager
    def reading(self) -> Iterator[Rows]:
        """Run the query, and give its schema and its batches."""
        with self._running() as (context, source), executor.reading(source, context) as rows:
            self._note(context)
            used = ", ".join(str(table.key) for table in self.tables)
            schema, batches = rows
            yield schema.with_metadata({"omicwb.tables": used}), batches

    def xarray(self, schema: str | None = None) -> "xr.Dataset":
        """Compute a Dataset in memory. Rows become an array as in a cast, under any `schema`."""
        with self._running() as (context, source):
            started = time.perf_counter()
            cast = Cast(source, "result", _text(schema))
            value = executor.move(cast, "array", context)
            dataset: xr.Dataset = _array_engine().to_dataset(value)
            took = time.perf_counter() - started
            cells = max((variable.size for variable in dataset.data_vars.values()), default=0)
            step = executor.Step(source, "scope", "array", "array", cells, dataset.nbytes, took)
            executor.steps(context).append(step)
            self._note(context)
        return dataset

    to_xarray = xarray

    def save(
        self, name: str, to: str | None = None, schema: str | None = None, **options: Any
    ) -> LakeTable:
        """Store the result in the lake, in the island `to`: an array as one, and rows as a table.

        `options` are those of the island's own `save`, such as `force` and `version`.
        """
        target = to or ("array" if self.island == "array" else "relational")
        options["provenance"] = self.provenance | options.get("provenance", {})
        if target == "array":  # rows would not tell an array's dimensions
            with self._running() as (context, source):
                value = executor.move(Cast(source, name, _text(schema)), "array", context)
                self._note(context)
                kept: LakeTable = _array_engine().keep(value, context, name, **options)
                return kept
        with self._running() as (context, source), executor.reading(source, context) as rows:
            self._note(context)
            saved: LakeTable = Move(rows).save(target, _text(schema), context, name, **options)
        return saved

    def explain(self, train: bool = False) -> explanation.Explanation:
        """Show the plan, why it was chosen, and its times. `train` runs every candidate first."""
        assert isinstance(self._source, Scope)  # only `cast` makes another, and keeps it
        with self._context() as context:
            return explanation.explain(self._source, context, train=train)

    def __repr__(self) -> str:
        query = textwrap.shorten(redact(self.query[:2000]), 80, placeholder=" ...")
        return f"<Result of {query}; read it with .df(), .xarray(), .write(path) or .save(name)>"


def _array_engine() -> Any:
    """Import the array engine, which has two functions beyond those of every engine."""
    return islands.engine("array")


def _text(schema: str | None) -> Text | None:
    return Text(schema) if schema else None


def query(
    lake: "Lake | files.PathLike | None",
    text: str,
    *,
    tables: Mapping[str, Any] | None = None,
    train: bool = False,
    taxon: Taxon = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
) -> Result:
    """Parse a query such as `bdrel(SELECT ...)`. It runs when its result is read.

    `tables` are DataFrames, Arrow tables or xarray objects that any scope may name.
    `train` times every candidate plan now, so that this query and those like it take the best.
    """
    scope = language.parse(text)
    settings = {"taxon": taxon, "threads": threads, "memory": memory, "scratch": scratch}
    given = {  # a reader would be empty when the result is read again
        name: data.read_all() if isinstance(data, pa.RecordBatchReader) else data
        for name, data in (tables or {}).items()
    }
    result = Result(Lake(lake), text, scope, given, settings)
    if train:
        with result._context() as context:
            Plan(scope, context, train=True)
    return result


def named(lake: "Lake | files.PathLike | None", text: str, **settings: Any) -> Result:
    """Make the result of a polystore query, of SQL, or of any lake object by its name."""
    if ingest.QUERY.match(text) and not language.begins(text):
        text = f"bdrel({text.rstrip().rstrip(';')}\n)"
    if language.is_query(text):
        return query(lake, text, **settings)
    return Result(Lake(lake), text, Stored(text.strip().lower()), {}, settings)


def rows_of(
    lake: Any, data: Any, scratch: files.PathLike | None = None, memory: int | str | None = None
) -> Any:
    """Get the rows that a user names by a query or an object's name. All else is rows already."""
    return named(lake, data, memory=memory, scratch=scratch) if isinstance(data, str) else data


def cast(
    lake: "Lake | files.PathLike | None",
    data: Any,
    to: str,
    schema: str | None = None,
    *,
    name: str | None = None,
    **options: Any,
) -> Any:
    """Move `data` to the island `to`: relational, array, text or stream, or to postgres.

    `data` is a lake object or its name, a query or its result, a DataFrame, an Arrow table or an
    xarray object. Returns a Dataset for an array and otherwise a DataFrame. With `name`, stores it
    in the lake instead, and `options` may include `force` and `version`.
    """
    targets = *islands.TARGETS, "postgres"
    if to not in targets:
        raise UsageError(f"cannot cast to {to!r}; choose from {', '.join(targets)}")
    limits = [option for option in options if option in ("threads", "memory", "scratch")]
    settings = {option: options.pop(option) for option in limits}
    if options and name is None:
        raise UsageError(f"{', '.join(options)} is for a cast that is stored; give it a name=")
    if isinstance(data, Result):
        result = data
    elif isinstance(data, str):
        result = named(lake, data, **settings)
    else:
        result = Result(Lake(lake), type(data).__name__, Stored("data"), {"data": data}, settings)
        if name is not None and (hasattr(data, "provenance") or frames.is_from(data, "pandas")):
            options["provenance"] = lineage(data) | options.get("provenance", {})
    if name is not None:
        if result.lake.url != Lake(lake).url:
            return cast(lake, result.batches(), to, schema, name=name, **settings, **options)
        return result.save(name, to, schema, **options)
    if to == "array":
        return result.xarray(schema)
    with result._running() as (context, source):
        engine = islands.ISLANDS.get(to, to)
        value = executor.move(Cast(source, "result", _text(schema)), engine, context)
        with islands.engine(engine).read(value, context) as (columns, batches):
            return frames.to_pandas(pa.Table.from_batches(batches, columns))
