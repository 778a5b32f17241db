"""A query over a lake, and its result."""

import abc
import contextlib
import copy
import html
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from omicwb.clusters.resources import Resources
from omicwb.errors import InputError, UsageError
from omicwb.lake.arrow import frames, time_limits
from omicwb.lake.catalog import names
from omicwb.lake.catalog.lineage import INPUTS, lineage
from omicwb.lake.engine import connections, syntax
from omicwb.lake.engine.syntax import Choice, Node, Scope, table_name
from omicwb.lake.fs import files
from omicwb.lake.sql import pivots, spelling
from omicwb.lake.sql.views import Views
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    import pandas as pd

    from omicwb.lake.facade import Lake, Taxon

# A sum of integers would reach pandas as Decimal objects, and Parquet has no type for an interval.
_USUAL = {"HUGEINT": pa.int64(), "UHUGEINT": pa.uint64(), "INTERVAL": pa.duration("us")}
# Arrow would get a time without its zone, and DuckDB's private bytes for the others.
# The largest UHUGEINTs come out negative, which shows only where they are a column of their own.
_GARBLED = r"\b(TIME WITH TIME ZONE|BIT|BIGNUM|VARIANT|UHUGEINT(?!$))(?=[\[,)]|$)"
LIMITED_BATCH_ROWS = 1 << 13  # under --memory, as DuckDB does not count the batches that it gives
_MOST_DAYS = 106_000_000  # whose microseconds fit in 64 bits, with 292 years of hours besides


def tables_named(query: str, tree: Node | None) -> dict[str, int | None]:
    """The names that could be tables, with the first byte of each. Without a tree, guesses."""
    if tree is None:
        pairs = re.findall(r'(?=\b(\w+)"?\s*\.\s*"?([a-z][a-z0-9_]{0,99})\b)', query.lower())
        return {".".join(x): None for x in pairs if names.is_namespace(x[0])}
    found: dict[str, int | None] = {}
    withs = syntax.withs(tree)
    for node in syntax.of_type(tree, "BASE_TABLE"):
        space, word = table_name(node)
        if names.is_namespace(space or word) and (space or word not in withs):
            found.setdefault(f"{space}.{word}" if space else word, node.get("query_location", 0))
    return found


def _refuse_pipes(tree: Node | None) -> None:
    """DuckDB would use up a pipe's rows to find its columns, and then silently give none."""
    for call in (source["function"] for source in syntax.of_type(tree, "TABLE_FUNCTION")):
        options = {argument.get("name", "").lower() for argument in call.get("arguments", ())}
        if call.get("function_name", "").lower().startswith("read_") and "columns" not in options:
            for path in map(syntax.constant, syntax.operands(call)[:1]):
                if isinstance(path, str) and Path(path).is_fifo():
                    raise UsageError(
                        f"{path} is a pipe, which can be read only once; save it as a file, or"
                        " give `columns` and auto_detect = false"
                    )


def rereadable(rows: Any) -> Any:
    """One of the user's tables. If it can be read only once, it is held in memory."""
    rows = frames.in_memory(rows)
    return rows if hasattr(rows, "to_batches") else frames.to_table(rows)


class Readable(abc.ABC):
    """The ways to take rows that are made anew for each read."""

    @abc.abstractmethod
    def reading(self) -> contextlib.AbstractContextManager[tuple[pa.Schema, Iterator[Any]]]: ...

    @property
    @abc.abstractmethod
    def provenance(self) -> dict[str, Any]: ...

    def batches(self) -> pa.RecordBatchReader:
        """A stream, for results that are too large for memory."""

        def stream() -> Iterator[Any]:
            with self.reading() as (schema, batches):
                yield schema
                yield from batches

        started = stream()
        return pa.RecordBatchReader.from_batches(next(started), started)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.batches().__arrow_c_stream__(requested_schema)

    def arrow(self) -> pa.Table:
        """An Arrow table, in memory."""
        with self.reading() as (schema, batches):
            return pa.Table.from_batches(batches, schema)

    def df(self) -> "pd.DataFrame":
        """A pandas DataFrame, with the query and the versions used in `attrs["omicwb"]`."""
        frame = frames.to_pandas(self.arrow())
        frame.attrs["omicwb"] = copy.deepcopy(self.provenance)
        return frame

    to_arrow, to_pandas = arrow, df

    def fetchall(self) -> list[tuple[Any, ...]]:
        """A tuple for each row."""
        rows, columns = self.arrow(), []
        for name, column in zip(rows.schema.names, rows.columns, strict=True):
            try:
                columns.append(column.to_pylist())
            except OverflowError:
                raise InputError(
                    f"{name} has a time that Python cannot hold, such as infinity or a year past"
                    " 9999; cast it to VARCHAR, or use .arrow()"
                ) from None
        return list(zip(*columns, strict=True))

    def write(self, path: files.PathLike, force: bool = False, format: str | None = None) -> None:
        """Stream to a file, in the format of its extension."""
        from omicwb.lake.export.row_files import export

        export(self, path, force, format)

    def _repr_html_(self) -> str:
        return f"<code>{html.escape(repr(self))}</code>"


class Result(Readable):
    """A query, bound to the versions that were newest when it was made. Each read runs it."""

    def __init__(
        self,
        lake: "Lake",
        query: str,
        params: Sequence[Any] | Mapping[str, Any] | None,
        taxon: "Taxon",
        own: Mapping[str, Any],
        resources: Any,
        scratch: Any = None,
        setup: str = "",
    ) -> None:
        if isinstance(resources, tuple):  # OLD FORM
            setup, scratch = scratch or "", resources[2]
            resources = Resources.given(*resources[:2])
        self._resources, self._scratch, self._setup = resources, scratch, setup
        self._own_inputs = [x for rows in own.values() for x in lineage(rows).get("inputs", ())]
        self._own = {name: rereadable(rows) for name, rows in own.items()}
        self.query = query
        """As it was typed. The values of its parameters may be secret, and are not in it."""
        self._prefix = syntax.explain_prefix(query)
        query = query[len(self._prefix) :]
        with connections.borrow(resources, scratch, setup=setup) as connection:
            tree = syntax.parse(connection, query)
            if open_pivot := tree is None:
                query, tree = pivots.closed(connection, query)
            if params is not None or syntax.of_type(tree, "VALUE_PARAMETER"):
                query = syntax.fill(query, tree, () if params is None else params)
                tree = syntax.parse(connection, query)
            _refuse_pipes(tree)
            self._named = self._resolve(lake, tables_named(query, tree), taxon)
            respelled = spelling.respell(connection, query, tree, self._named, self._own)
            if respelled != query:
                query, tree = respelled, syntax.parse(connection, respelled)
        self._query = pivots.reopened(query)
        self._tree = None if open_pivot or not tree or syntax.hides_queries(tree) else tree

    def _resolve(
        self, lake: "Lake", named: Mapping[str, int | None], taxon: "Taxon"
    ) -> dict[tuple[str, str], list[LakeTable]]:
        found, own = {}, {*map(str.lower, self._own)}
        for name, at in named.items():
            if name not in own and (tables := self._find(lake, name, taxon, at)):
                space, _, word = name.partition(".")
                found[space, word] = tables
        return found

    def _find(self, lake: "Lake", name: str, taxon: "Taxon", at: int | None) -> list[LakeTable]:
        """The tables under a name. One with no place `at` is a guess, and may be none."""
        tables = lake.tables(name, taxon=taxon) if "." in name else []
        if not tables and at is not None:
            raise lake.missing(name, taxon=taxon)
        return tables

    @property
    def tables(self) -> list[LakeTable]:
        """The versions that the query reads."""
        return list({x.key: x for tables in self._named.values() for x in tables}.values())

    @property
    def provenance(self) -> dict[str, Any]:
        inputs = [table.reference for table in self.tables] + self._own_inputs
        return {"query": files.redact(self.query), "inputs": inputs}

    def _choices(self, name: tuple[str, str], table: LakeTable) -> list[Choice]:
        """What all the places that name a table need of it between them."""
        places = [x for x in syntax.of_type(self._tree, "BASE_TABLE") if table_name(x) == name]
        found = [
            scope.needs(source, table.schema)
            for scope in map(Scope.of, syntax.of_type(self._tree, "SELECT_NODE"))
            for source in scope.sources
            if table_name(source) == name
        ]
        choices = [choice for some in found for choice in some]
        return choices if choices and all(choices) and len(found) == len(places) else [[]]

    def reading(self) -> contextlib.AbstractContextManager[tuple[pa.Schema, Iterator[Any]]]:
        return self._reading(lambda relation: relation)

    def _bound(self, connection: Any) -> Any:
        blanks = re.sub(r"\S", " ", self._prefix)  # so that an error points to the right place
        relation = connections.read_only(connection, blanks + self._query)
        return connection.sql(self._prefix + self._query) if self._prefix else relation

    @contextlib.contextmanager
    def _reading(
        self, narrowed: Callable[[Any], Any]
    ) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        """`narrowed` may drop rows and columns of DuckDB's relation that the caller can spare."""
        used = {"omicwb.tables": ", ".join(str(table.key) for table in self.tables)}
        used[INPUTS.decode()] = json.dumps(self.provenance["inputs"])
        words = syntax.columns_named(self._tree) if self._tree else None
        has_kmers = spelling.calls_kmer_function(self._query)
        opening = (
            connections.connect if has_kmers else connections.borrow
        )  # functions outlive a rollback
        with (
            opening(self._resources, self._scratch, setup=self._setup) as connection,
            Views(connection) as views,
        ):
            for name, tables in self._named.items():
                views.create(
                    *name, [views.select(x, self._choices(name, x), words) for x in tables]
                )
            for alias, data in self._own.items():
                space, _, word = alias.rpartition(".")
                select = views.stream(data.schema, data.to_batches, alias)
                if space:
                    views.create(space, word, [select])
            if has_kmers:
                from omicwb.lake.sql import kmer_functions

                views.enter_context(kmer_functions.installed(connection))
            connections.allow(connection, re.findall(r"'(s3://)", self._query))
            relation = time_limits.guarded(narrowed(self._bound(connection)))
            rows = frames.BATCH_ROWS if self._resources.limit is None else LIMITED_BATCH_ROWS
            with connections.streaming(connection, relation, rows) as (given, batches):
                yield as_usual(given.with_metadata(used), relation.types, batches)

    def __repr__(self) -> str:
        used = ", ".join(str(table.key) for table in self.tables) or "no table"
        return f"<Result of a query on {used}; read it with .df(), .arrow() or .write(path)>"


def as_usual(
    given: pa.Schema, types: Sequence[Any], batches: Iterator[pa.RecordBatch]
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The result of a query whose columns have DuckDB's `types`, in types that all can take."""
    for name, kind in zip(given.names, types, strict=True):
        if found := re.search(_GARBLED, re.sub(r"'[^']*'|\"[^\"]*\"", "", str(kind))):
            raise InputError(
                f"the {found[1]} in {name} would not keep its value outside SQL; cast it to VARCHAR"
            )
    kinds = [_USUAL.get(str(kind), field.type) for field, kind in zip(given, types, strict=True)]
    schema = pa.schema(map(pa.Field.with_type, given, kinds), given.metadata)
    columns = (list(map(_as_usual, batch.columns, kinds)) for batch in batches)
    return schema, (pa.RecordBatch.from_arrays(x, schema=schema) for x in columns)


def _as_usual(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if pa.types.is_duration(kind):
        layout = [("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")]
        spans = np.frombuffer(column.buffers()[1], layout)[column.offset :][: len(column)]
        missing = np.asarray(column.is_null())
        if spans["months"][~missing].any():
            raise InputError("an interval has months, which differ in length; cast it to VARCHAR")
        if (abs(spans["days"][~missing].astype("i8")) > _MOST_DAYS).any():
            raise InputError("an interval is over 290,000 years; cast it to VARCHAR")
        micros = spans["days"].astype("i8") * 86_400_000_000 + spans["nanoseconds"] // 1000
        return pa.array(micros, kind, mask=missing)
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        raise InputError("a whole number needs more than 64 bits; cast it to DOUBLE") from None
