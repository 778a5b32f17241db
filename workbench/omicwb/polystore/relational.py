"""Run the relational island's SQL in DuckDB, over the lake. A value is any table of rows."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from omicwb.errors import OmicwbError
from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections, syntax
from omicwb.lake.scratch.spill import Spilled, held_rows
from omicwb.lake.sql import id_columns
from omicwb.lake.sql.query import Result, rereadable, tables_named
from omicwb.lake.store.names import is_namespace
from omicwb.lake.stored import ROW_KINDS, LakeTable
from omicwb.polystore import time_zones, types
from omicwb.polystore.islands import Context, Inputs, Rows
from omicwb.polystore.tree import Condition, Scope, Text

KINDS = ROW_KINDS
MACROS = """
CREATE MACRO great_circle_km(lat1, lon1, lat2, lon2) AS 2 * 6371.0088 * asin(sqrt(
    (1 - 1e-15) * (pow(sin(radians(lat2::DOUBLE - lat1) / 2), 2)
    + cos(radians(lat1)) * cos(radians(lat2)) * pow(sin(radians(lon2::DOUBLE - lon1) / 2), 2))
))"""  # the haversine, on the Earth's mean radius; rounding must not take asin past 1
SETUP = f"SET errors_as_json = true; {MACROS}"


class Query(Result):
    """SQL whose `known` names, and lake objects of other engines, come from `inputs`."""

    def __init__(self, text: Text, known: Collection[str], inputs: Inputs, context: Context):
        self._text, self._context = text, context
        self._known = {name.lower() for name in known}
        self._wanted: dict[str, int] = {}
        """The names to take from `inputs`, each with its place in the text."""
        with self._placed(len(syntax.explain_prefix(text.value)), None):
            self._bind({})
        # A PIVOT or a table function can hide a name, and a cast's need not suit the lake.
        for name in self._known - {*self._wanted}:
            is_unseen = self._tree is None or not is_namespace(name.partition(".")[0])
            if is_unseen and (found := re.search(rf"\b{re.escape(name)}\b", text.value, re.I)):
                self._wanted[name] = found.start()
        self._own = {name: rereadable(inputs(name, at)) for name, at in self._wanted.items()}
        # A join of ids to the inputs can be checked only now.
        if self._own and any(map(id_columns.has_ids, self.tables)):
            with self._placed(len(self._prefix), None):
                self._bind(self._own)

    def _bind(self, own: Mapping[str, Any]) -> None:
        context, query = self._context, self._text.value
        super().__init__(
            context.lake, query, None, None, own, context.resources, context.scratch, SETUP
        )

    def _find(self, lake: Any, name: str, taxon: Any, at: int | None) -> list[LakeTable]:
        place = _letter(self._text.value, len(self._prefix.encode()) + (at or 0))
        if name not in self._known:
            with self._text.blamed(at=place):
                if at is not None and not self._context.stored(name):
                    raise lake.missing(name, taxon=self._context.taxon)
            if all(table.kind in KINDS for table in self._context.stored(name)):
                return self._context.use(name)
        self._wanted[name] = place
        return []

    @contextlib.contextmanager
    def _placed(self, start: int, edited: str | None) -> Iterator[None]:
        """Point at DuckDB's place, which is in the text from `start` or in an `edited` copy."""
        try:
            yield
        except OmicwbError as error:
            text, byte = self._text.value, getattr(error, "position", None)
            at = len(text) - len(text.lstrip())
            if byte is not None and edited in (None, text):
                at = start + _letter(text[start:], byte)
            elif byte is not None and edited:
                at = _same_word(edited, _letter(edited, byte), text) or at
            with self._text.blamed(at=at):
                raise

    @property
    def schema(self) -> pa.Schema:
        """The result's columns, found without computing any row."""
        with (
            self._placed(0, self._prefix + self._query),
            self._reading(lambda relation: relation.limit(0)) as (schema, _),
        ):
            return schema

    @contextlib.contextmanager
    def reading(
        self, columns: Sequence[str] | None = None, where: Sequence[Condition] = ()
    ) -> Iterator[Rows]:
        """Run the query, leaving out the columns and rows that the hints let it."""

        def narrowed(relation: Any) -> Any:
            for column, op, value in where:
                # A text may have a collation here, which it loses on leaving.
                if op != "in" and not isinstance(value, str):
                    test = f"{connections.identifier(column)} {op} {connections.literal(value)}"
                    relation = relation.filter(test)
            if columns:
                relation = relation.project(", ".join(map(connections.identifier, columns)))
            return relation

        with contextlib.ExitStack() as stack:
            # Entered and left apart, as an error of whoever takes the rows is not this query's.
            edited = self._prefix + self._query
            with self._placed(0, edited):
                given, batches = stack.enter_context(self._reading(narrowed))

            def placed() -> Iterator[pa.RecordBatch]:
                with self._placed(0, edited), connections.explained():
                    yield from batches

            inputs = (table.schema for table in (*self.tables, *self._own.values()))
            yield time_zones.restored((given, placed()), inputs)


def _letter(text: str, byte: int) -> int:
    """Turn a position in a text's UTF-8 bytes into one in its letters."""
    return len(text.encode()[:byte].decode(errors="ignore"))


def _same_word(edited: str, at: int, text: str) -> int | None:
    """Find in `text` the occurrence of the word that stands at `at` in its `edited` copy."""
    word = re.escape(re.findall(r"\w+|\W|$", edited[at : at + 200])[0])
    later = itertools.islice(re.finditer(word, text), len(re.findall(word, edited[:at])), None)
    return next((found.start() for found in later), None)


def open(stored: LakeTable, context: Context) -> LakeTable:
    """Open a lake table, which is its own value."""
    return stored


def run(scope: Scope, inputs: Inputs, context: Context, known: Collection[str] = ()) -> Query:
    """Bind a scope's SQL to its inputs. `known` are more names that `inputs` can give."""
    casts = {cast.name.lower(): cast for cast in scope.casts}
    query = Query(scope.text, {*casts, *context.given, *known}, inputs, context)
    for name in {*casts} & {*syntax.withs(query._tree or {})}:
        raise casts[name].place.error(f"WITH defines {name} too; give this cast another name")
    return query


def names(text: Text) -> list[str]:
    """List the tables that some SQL reads."""
    with connections.borrow(setup=SETUP) as connection:
        tree = syntax.parse(connection, text.value[len(syntax.explain_prefix(text.value)) :])
    return list(tables_named(text.value, tree))


def read(
    value: Any,
    context: Context,
    columns: Sequence[str] | None = None,
    where: Sequence[Condition] = (),
) -> contextlib.AbstractContextManager[Rows]:
    """Read the rows of a query, a lake table or a caller's table."""
    if isinstance(value, Query):
        return value.reading(columns, where)
    if not isinstance(value, LakeTable):
        return frames.reading(value)
    # Another order of the table would give other row numbers.
    has_keys = value.kind == "table" and len(value.layout.orders) == 1
    keys = {}
    for column, op, wanted in where:
        if has_keys and op in ("=", "in") and value.schema.field(column).type != pa.float64():
            keys[column] = wanted
    return value.reading(columns, keys or None)


def _nearest_type(kind: pa.DataType) -> pa.DataType:
    """Replace a type that DuckDB would refuse or silently round by the nearest that it has."""
    if pa.types.is_list(kind):
        return pa.list_(_nearest_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_nearest_type(field.type)) for field in kind])
    if pa.types.is_decimal256(kind):
        return pa.decimal128(
            min(kind.precision, types.MOST_DIGITS), min(kind.scale, types.MOST_DIGITS)
        )
    return {pa.float16(): pa.float32(), pa.duration("ns"): pa.duration("us")}.get(kind, kind)


def _fitted(rows: pa.RecordBatchReader, schema: Text | None) -> pa.RecordBatchReader:
    if schema is None and all(_nearest_type(kind) == kind for kind in rows.schema.types):
        return rows
    rows = types.conformed(rows, schema)
    taken = pa.schema([field.with_type(_nearest_type(field.type)) for field in rows.schema])
    return types.converted(rows, taken, list(range(len(taken))))


def write(
    rows: pa.RecordBatchReader, schema: Text | None, context: Context
) -> tuple[pa.Table | Spilled, int]:
    """Keep a cast's rows, as a query may scan them twice and a reader gives them once."""
    rows = _fitted(rows, schema)
    spill = context.keep(rows)
    return held_rows(rows.schema, spill), sum(spill.sizes())


def save(
    rows: pa.RecordBatchReader, schema: Text | None, context: Context, name: str, **options: Any
) -> LakeTable:
    """Store rows as a table of the lake."""
    limits = {"threads": context.threads, "memory": context.memory, "scratch": context.scratch}
    options = {**limits, **options}
    return context.lake.save(_fitted(rows, schema), name, **options)
