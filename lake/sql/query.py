"""Plan a user's query over a lake, and give its result."""

import abc
import contextlib
import copy
import html
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from omicwb.clusters.resources import Resources
from omicwb.errors import InputError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Catalog, Taxon
from omicwb.lake.catalog.lineage import INPUTS, lineage
from omicwb.lake.engine import connections, syntax
from omicwb.lake.engine.syntax import Node
from omicwb.lake.export.row_files import export
from omicwb.lake.fs import files
from omicwb.lake.sql import interval_joins, kmer_functions, paths, pivots, pruning, spelling
from omicwb.lake.sql.views import Views
from omicwb.lake.store import names
from omicwb.lake.stored import ENGINE_KINDS, LakeTable, OtherEngineError

if TYPE_CHECKING:
    import pandas as pd

LIMITED_BATCH_ROWS = 1 << 13  # under --memory, as DuckDB does not count the batches that it gives
_DOTTED_NAME = re.compile(r'(?=\b(\w+)"?\s*\.\s*"?([a-z][a-z0-9_]{0,99})\b)')


def tables_named(query: str, tree: Node | None) -> dict[str, int | None]:
    """Find the names that could be tables, with the first byte of each. Without a tree, guess."""
    if tree is None:
        pairs = _DOTTED_NAME.findall(query.lower())
        return {f"{space}.{word}": None for space, word in pairs if names.is_namespace(space)}
    places: dict[str, int | None] = {}
    withs = syntax.withs(tree)
    for node in syntax.of_type(tree, "BASE_TABLE"):
        space, word = syntax.table_name(node)
        if names.is_namespace(space or word) and (space or word not in withs):
            places.setdefault(f"{space}.{word}" if space else word, node.get("query_location", 0))
    return places


def _refuse_pipes(tree: Node | None) -> None:
    """Refuse a pipe whose rows DuckDB would use up to find its columns, and then give none."""
    for source in syntax.of_type(tree, "TABLE_FUNCTION"):
        call = source["function"]
        options = [argument.get("name", "").lower() for argument in call.get("arguments", ())]
        if not syntax.function_name(call).startswith("read_") or "columns" in options:
            continue
        path = syntax.constant(syntax.operands(call)[0]) if options else None
        if isinstance(path, str) and Path(path).is_fifo():
            raise UsageError(
                f"{path} is a pipe, which can be read only once; save it as a file, or"
                " give `columns` and auto_detect = false"
            )


def rereadable(rows: Any) -> Any:
    """Prepare one of the user's tables for several scans. A stream is read into memory."""
    rows = frames.in_memory(rows)
    return rows if hasattr(rows, "to_batches") else frames.to_table(rows)


@contextlib.contextmanager
def connected(
    query: str, resources: Resources, scratch: files.PathLike | None, setup: str
) -> Iterator[Views]:
    """Open a locked connection that has the functions and stores which a query names."""
    has_kmers = kmer_functions.are_called(query)
    # Functions outlive a rollback, and so need a connection of their own.
    opening = connections.connect if has_kmers else connections.borrow
    with opening(resources, scratch, setup=setup) as connection, Views(connection) as views:
        if has_kmers:
            views.enter_context(kmer_functions.installed(connection))
        connections.allow_stores(connection, query)
        yield views


class Readable(abc.ABC):
    """The ways to take rows that are made anew for each read."""

    @abc.abstractmethod
    def reading(self) -> contextlib.AbstractContextManager[tuple[pa.Schema, Iterator[Any]]]:
        """Make the rows, and give their schema and their batches while the context lasts."""

    @property
    @abc.abstractmethod
    def provenance(self) -> dict[str, Any]:
        """What the rows are made from."""

    def batches(self) -> pa.RecordBatchReader:
        """Give the rows as a stream of Arrow batches, for results that are too large for memory."""

        def stream() -> Iterator[Any]:
            with self.reading() as (schema, batches):
                yield schema
                yield from batches

        started = stream()
        return pa.RecordBatchReader.from_batches(next(started), started)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.batches().__arrow_c_stream__(requested_schema)

    def arrow(self) -> pa.Table:
        """Read all rows into an Arrow table."""
        with self.reading() as (schema, batches):
            return pa.Table.from_batches(batches, schema)

    def df(self) -> "pd.DataFrame":
        """Read all rows into a DataFrame, with the query and its versions in `attrs["omicwb"]`."""
        frame = frames.to_pandas(self.arrow())
        frame.attrs["omicwb"] = copy.deepcopy(self.provenance)
        return frame

    to_arrow, to_pandas = arrow, df

    def fetchall(self) -> list[tuple[Any, ...]]:
        """Read all rows, each as a tuple."""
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
        export(self, path, force, format)

    def _repr_html_(self) -> str:
        return f"<code>{html.escape(repr(self))}</code>"


class Result(Readable):
    """A query, bound to the versions that were newest when it was made. Each read runs it."""

    def __init__(
        self,
        lake: Catalog,
        query: str,
        params: Sequence[Any] | Mapping[str, Any] | None,
        taxon: Taxon,
        own: Mapping[str, Any],
        resources: Resources,
        scratch: files.PathLike | None = None,
        setup: str = "",
    ) -> None:
        self._resources, self._scratch, self._setup = resources, scratch, setup
        self._own_inputs = []
        for rows in own.values():
            self._own_inputs += lineage(rows).get("inputs", ())
        self._own = {name: rereadable(rows) for name, rows in own.items()}
        self.query = query
        """As it was typed. The values of its parameters may be secret, and are not in it."""
        self._prefix = syntax.explain_prefix(query)
        query = query[len(self._prefix) :]
        with connections.borrow(resources, scratch, setup=setup) as connection:
            tree = syntax.parse(connection, query)
            is_open_pivot = tree is None
            if is_open_pivot:
                query, tree = pivots.closed(connection, query)
            if params is not None or syntax.of_type(tree, "VALUE_PARAMETER"):
                query = syntax.fill(query, tree, () if params is None else params)
                tree = syntax.parse(connection, query)
            _refuse_pipes(tree)
            self._paths = paths.opened(query, tree, own, self._resources, scratch)
            self._own_inputs += self._paths.inputs
            if self._paths.edits:
                query = syntax.edit(query, self._paths.edits)
                tree = syntax.parse(connection, query)
            named = tables_named(query, tree)
            self._joins_intervals = interval_joins.are_called(query)
            if self._joins_intervals:  # whose arguments are tables, but are not parsed as such
                named = tables_named(query, None) | named
            self._named = self._resolve(lake, named, taxon) | self._paths.kmers
            respelled = spelling.respell(connection, query, tree, self._named, self._held)
            if respelled != query:
                query, tree = respelled, syntax.parse(connection, respelled)
        self._query = pivots.reopened(query)
        # Tables are pruned only by a tree that shows all that the query reads.
        hides_reads = is_open_pivot or self._joins_intervals
        self._tree = None if hides_reads or not tree or syntax.hides_queries(tree) else tree

    def _resolve(
        self, lake: Catalog, named: Mapping[str, int | None], taxon: Taxon
    ) -> dict[tuple[str, str], list[LakeTable]]:
        own = {name.lower() for name in self._own}
        resolved = {}
        for name, at in named.items():
            if name not in own and (tables := self._find(lake, name, taxon, at)):
                space, _, word = name.partition(".")
                resolved[space, word] = tables
        return resolved

    def _find(self, lake: Catalog, name: str, taxon: Taxon, at: int | None) -> list[LakeTable]:
        """Find the tables under a name. One with no place `at` is a guess, and may be none."""
        tables = lake.tables(name, taxon=taxon) if "." in name else []
        if not tables and at is not None:
            if "." in name and Path(name).exists():
                raise UsageError(
                    f"{name} is no table; to read that path, put it in quotes: '{name}'"
                )
            raise lake.missing(name, taxon=taxon)
        if other := [table for table in tables if table.kind in ENGINE_KINDS]:
            raise OtherEngineError(f"{name} holds {other[0].kind}; query it through `omicwb.Lake`")
        return tables

    @property
    def _held(self) -> dict[str, Any]:
        """The rows that are not in the lake, by their names in SQL."""
        return self._own | self._paths.rows

    @property
    def tables(self) -> list[LakeTable]:
        """The versions that the query reads."""
        in_lake = (found for name, found in self._named.items() if name not in self._paths.kmers)
        tables = itertools.chain.from_iterable(in_lake)
        return list({table.key: table for table in tables}.values())

    @property
    def provenance(self) -> dict[str, Any]:
        """The query as typed, and the commits that it reads."""
        inputs = [table.reference for table in self.tables] + self._own_inputs
        return {"query": files.redact(self.query), "inputs": inputs}

    def reading(self) -> contextlib.AbstractContextManager[tuple[pa.Schema, Iterator[Any]]]:
        """Run the query, and give its schema and its batches while the context lasts."""
        return self._reading(lambda relation: relation)

    def _bound(self, connection: Any) -> Any:
        blanks = re.sub(r"\S", " ", self._prefix)  # so that an error points to the right place
        relation = connections.read_only(connection, blanks + self._query)
        return connection.sql(self._prefix + self._query) if self._prefix else relation

    def _create_views(self, views: Views) -> None:
        words = syntax.columns_named(self._tree) if self._tree else None
        for name, tables in self._named.items():
            selects = [
                views.select(table, pruning.needed(self._tree, name, table.schema), words)
                for table in tables
            ]
            views.create(*name, selects)
        self._create_own_views(views)

    def _create_own_views(self, views: Views) -> None:
        for alias, rows in self._held.items():
            select = views.stream(rows.schema, rows.to_batches, alias)
            space, _, word = alias.rpartition(".")
            if space:
                views.create(space, word, [select])

    @contextlib.contextmanager
    def _reading(
        self, narrowed: Callable[[Any], Any]
    ) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        """Run the query. `narrowed` may drop rows and columns of DuckDB's relation of it."""
        metadata = {
            "omicwb.tables": ", ".join(str(table.key) for table in self.tables),
            INPUTS.decode(): json.dumps(self.provenance["inputs"]),
        }
        with connected(self._query, self._resources, self._scratch, self._setup) as views:
            connection = views.connection
            self._create_views(views)
            if self._joins_intervals:
                connection.execute(interval_joins.MACROS)
            relation = narrowed(self._bound(connection))
            rows = frames.BATCH_ROWS if self._resources.limit is None else LIMITED_BATCH_ROWS
            with connections.result_of(connection, relation, rows) as (schema, batches):
                schema = schema.with_metadata(metadata)
                yield schema, (batch.replace_schema_metadata(metadata) for batch in batches)

    def __repr__(self) -> str:
        used = ", ".join(str(table.key) for table in self.tables) or "no table"
        return f"<Result of a query on {used}; read it with .df(), .arrow() or .write(path)>"
