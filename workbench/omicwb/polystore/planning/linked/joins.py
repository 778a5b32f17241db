"""Make the candidates for a relational query that reads PostgreSQL.

`pull` brings each linked table, filtered on the server. `keys` first sends the join keys of the
local side, so that only matching rows come. `postgres` sends the local side, and the server joins
and aggregates. DuckDB always finishes the query.
"""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Mapping

import pyarrow as pa

from omicwb.lake.engine import selects, syntax
from omicwb.lake.engine.connections import identifier
from omicwb.lake.engine.syntax import Node
from omicwb.polystore.execution import constants, executor, hints
from omicwb.polystore.execution.constants import UnsureError
from omicwb.polystore.islands import Context
from omicwb.polystore.planning import blocks, dialect, pushdown
from omicwb.polystore.planning.blocks import Block
from omicwb.polystore.planning.dialect import Dialect, Value
from omicwb.polystore.planning.linked import sides
from omicwb.polystore.planning.linked.sides import Column, Local, Remote, Request
from omicwb.polystore.postgres_engine.links import Linked
from omicwb.polystore.tree import Cast, Scope

SAMPLE_ROWS = 1000
MOST_SENT_ROWS = 500_000
MOST_SENT_BYTES = 16 << 20


def value_of(table: str, column: Column, respelled: bool = False) -> Value:
    """Refer to a column of a table in PostgreSQL's SQL."""
    sql = f"{table}.{identifier(column.name)}".lstrip(".")
    return Value(sql, column.type, column.bytewise and column.type == pa.string(), respelled)


class Query:
    """A relational scope, with what is known of the tables in each of its SELECTs."""

    def __init__(self, scope: Scope, tree: Node, outer: Cast | None, context: Context) -> None:
        self.scope, self.tree, self.context, self._outer = scope, tree, context, outer
        self.blocks = list(blocks.blocks(tree))
        self.named = Counter(map(blocks.name_of, syntax.of_type(tree, "BASE_TABLE")))
        self.remote: dict[str, Remote] = {}
        for cast in scope.casts:
            if cast.schema is None and (link := pushdown.link_of(cast, context)):
                side = Remote(Linked.of(context.use(link.id)[0]))
                if side.columns:
                    self.remote[cast.name.lower()] = side
        self.local: dict[str, Local] = {}
        self.small: dict[int, pa.Table | None] = {}
        """For each local source that was tried, by its `id`: its rows, or None if too many."""
        for block in self.blocks:
            if any(blocks.name_of(source) in self.remote for source in block.sources):
                self.learn(block)

    def learn(self, block: Block) -> None:
        """Find the columns of each table that a SELECT reads. A local cast is run for that."""
        for source in block.sources:
            name = blocks.name_of(source)
            if name not in (*self.remote, *self.local, *syntax.withs(self.tree)):
                cast = pushdown.cast_of(self.scope, name, self.context)
                is_stored = blocks.is_lake_name(name) and self.context.stored(name)
                if cast or is_stored or name in self.context.given:
                    self.local[name] = Local(name, cast, self.context)
            if side := self.remote.get(name) or self.local.get(name):
                block.columns[id(source)] = side.columns

    def finished(self, casts: list[Cast]) -> Scope:
        """Make the scope that DuckDB runs, given the casts that read the server."""
        held = [cast for side in self.local.values() for cast in side.casts]
        return pushdown.with_casts(self.scope, held + casts)

    def check_ids(self) -> None:
        """Refuse a join that fails only by the letter case of ids, as DuckDB's island would.

        Most plans leave it no linked rows to see, so it is given the first of each table.
        """
        words = syntax.columns_named(self.tree)
        ids = set()
        for side in self.local.values():
            ids |= {word for word, column in side.columns.items() if column.respelled}
        if not (ids if words is None else ids & words):
            return
        for cast in self.scope.casts:
            if (name := cast.name.lower()) not in (*self.remote, *self.local):
                self.local[name] = Local(name, cast, self.context)
        limit = f" LIMIT {SAMPLE_ROWS}"
        samples = [self._request(name, "true", limit, {}).cast(name) for name in self.remote]
        with self.context.branch() as trial:
            executor.evaluate(self.finished(samples), trial)

    def own(self, block: Block, source: Node, node: Node, respell: bool = True) -> Value:
        """Translate a reference to a column of `source`, and of no other table."""
        owners = block.owners(node) if node["class"] == "COLUMN_REF" else []
        if not owners or owners[0] is not source:
            raise UnsureError
        columns = [block.columns[id(owner)][node["column_names"][-1].lower()] for owner in owners]
        return value_of("", columns[0], respell and any(column.respelled for column in columns))

    def _tests(self, block: Block, source: Node) -> list[str | None]:
        """Translate each filter that a linked table may meet first; None if the server cannot."""
        found: list[str | None] = []
        for test, strict in block.filters(source):
            try:
                found.append(Dialect(functools.partial(self.own, block, source), strict).test(test))
            except UnsureError:
                found.append(None)
        return found

    def local_filters(self, block: Block, source: Node) -> Iterator[blocks.Filter]:
        """Find the filters that DuckDB may test on a local table alone."""
        own = functools.partial(self.own, block, source, respell=False)
        for found in block.filters(source):
            with contextlib.suppress(UnsureError):
                columns = list(map(own, syntax.of_type(found.test, "COLUMN_REF")))
                if found.strict:
                    Dialect(own, strict=True).test(found.test)
                if columns and all(map(blocks.is_scalar, syntax.walk(found.test))):
                    yield found

    def rows(self, block: Block, source: Node) -> pa.Table:
        """Read what a SELECT needs of a local table, if that is little enough to send."""
        if id(source) not in self.small:
            side, words = self.local[blocks.name_of(source)], syntax.columns_named(block.node)
            items = [
                selects.reference(selects.alias_of(source), column.name)
                for word, column in side.columns.items()
                if column.type and (words is None or word in words)
            ]
            tests = [test for test, _ in self.local_filters(block, source)]
            self.small[id(source)] = None
            if items:
                sql = blocks.unparse(selects.select(items, source, tests))
                rows = sides.rows_of(f"{sql} LIMIT {MOST_SENT_ROWS + 1}", side.casts, self.context)
                if len(rows) <= MOST_SENT_ROWS and rows.nbytes <= MOST_SENT_BYTES:
                    self.small[id(source)] = None if _has_nul(rows) else rows
        if (found := self.small[id(source)]) is None:
            raise UnsureError
        return found

    def _keys(
        self, block: Block, source: Node, test: Node
    ) -> tuple[Value, pa.ChunkedArray, Column]:
        """Find a linked column, and local values one of which it must equal for `test` to pass."""
        if test["class"] == "COMPARISON" and test["type"] == "COMPARE_EQUAL":
            ours, theirs, around = test["left"], test["right"], block
            if ours["class"] == "COLUMN_REF" and not any(
                owner is source for owner in block.owners(ours)
            ):
                ours, theirs = theirs, ours
        elif test.get("subquery_type") == "ANY" and test["comparison_type"] == "COMPARE_EQUAL":
            inner = test["subquery"]["node"]
            found = [other for other in self.blocks if other.node is inner]
            if not found or len(found[0].items) != 1:
                raise UnsureError
            ours, theirs, around = test["child"], found[0].items[0], found[0]
            self.learn(around)
        else:
            raise UnsureError
        value = self.own(block, source, ours)
        owners = around.owners(theirs) if theirs["class"] == "COLUMN_REF" else []
        is_sure = owners and (around.is_closed or len(theirs["column_names"]) > 1)
        if not is_sure or not around.is_plain or blocks.name_of(owners[0]) not in self.local:
            raise UnsureError
        column = around.columns[id(owners[0])][theirs["column_names"][-1].lower()]
        dialect.compared(value, "=", value_of("", column))
        return value, self.rows(around, owners[0])[column.name], column

    def pulled(self, name: str, with_keys: bool) -> Request:
        """Ask for the filtered rows of a linked table, and by local keys too if `with_keys`."""
        sent: dict[str, pa.Table] = {}
        root = pushdown.inherited(self.tree, self._outer)
        places = [
            (block, source)
            for block in self.blocks
            for source in block.sources
            if blocks.name_of(source) == name
        ]
        choices, ending = [], ""
        for block, source in places:
            if block.node is self.tree and root is not self.tree:
                columns, block = block.columns, Block(root)
                block.columns = columns
            tests = self._tests(block, source)
            if self.named[name] == 1 and all(tests):
                with contextlib.suppress(UnsureError):
                    ending = self._ending(block, source)
            for test, _ in block.filters(source) if with_keys else ():
                with contextlib.suppress(UnsureError):
                    value, keys, column = self._keys(block, source, test)
                    table = f"keys_{len(sent)}"
                    match = dialect.compared(value, "=", value_of(table, column._replace(name="k")))
                    sent[table] = pa.Table.from_arrays([keys.unique().drop_null()], ["k"])
                    match = match.replace(value.sql, f"t.{value.sql}", 1)
                    tests.append(f"EXISTS (SELECT FROM {table} WHERE {match})")
            choices.append(" AND ".join(filter(None, tests)))
        is_filtered = len(places) == self.named[name] and all(choices)
        return self._request(name, " OR ".join(choices) if is_filtered else "true", ending, sent)

    def _request(self, name: str, where: str, ending: str, sent: Mapping[str, pa.Table]) -> Request:
        """Ask for the columns of a linked table that the query may need."""
        side, words = self.remote[name], self._words()
        words = {*side.columns} if words is None else hints.meant(words, side.columns)
        names = [column.name for word, column in side.columns.items() if word in words]
        names = names or [next(iter(side.columns.values())).name]
        sql = f"SELECT {', '.join(map(identifier, names))} FROM {side.linked.sql_name} AS t"
        types = {column: kind for column in names if (kind := side.type_of(column))}
        scan = None if ending or sent else sides.Scan(side.linked.sql_name, names, where)
        sql += f" WHERE {where}{ending}"
        return Request(side.linked.server, sql, self.context, types, sent, scan)

    def _words(self) -> set[str] | None:
        """Find the columns that may be needed. A lone `SELECT *` needs what its cast takes."""
        items = self.tree.get("select_list", [])
        taken = self._outer.columns if self._outer else None
        if taken is None or len(items) != 1 or not selects.is_star(items[0]):
            return syntax.columns_named(self.tree)
        rest = self.tree | {"select_list": [selects.reference(word) for word in taken]}
        is_simple = Block(self.tree).is_row_wise and not Block(self.tree).modifier("ORDER")
        return syntax.columns_named(rest) if is_simple else None

    def _ending(self, block: Block, source: Node) -> str:
        """Write ORDER BY and LIMIT, where the server alone can tell which rows come first."""
        if len(block.sources) > 1 or not block.is_plain:
            raise UnsureError
        return ending(block, Dialect(functools.partial(self.own, block, source)))


def ending(block: Block, translator: Dialect) -> str:
    """Write the ORDER BY and LIMIT that a row-wise SELECT can reach. DuckDB applies both again."""
    limit, order = block.modifier("LIMIT"), block.modifier("ORDER")
    if not limit or "limit" not in limit or limit["limit_type"] != "ROW_COUNT":
        raise UnsureError
    counts = [constants.of(limit[part]) for part in ("limit", "offset") if part in limit]
    if not block.is_row_wise or any(type(count) is not int or count < 0 for count in counts):
        raise UnsureError
    keys = []
    for key in order["orders"] if order else ():
        named = syntax.of_type([key], "COLUMN_REF")
        if any(column["column_names"][0].lower() in block.aliases for column in named):
            raise UnsureError
        direction = "DESC" if key["type"] == "DESCENDING" else "ASC"
        nulls = "FIRST" if "FIRST" in key["null_order"] else "LAST"  # DuckDB's, in both directions
        keys.append(f"{translator.value(key['expression']).ordered} {direction} NULLS {nulls}")
    return (f" ORDER BY {', '.join(keys)}" if keys else "") + f" LIMIT {sum(counts)}"


def _has_nul(rows: pa.Table) -> bool:
    """Tell whether any text has the character NUL, which PostgreSQL's cannot hold."""
    for column in rows.columns:
        if column.type == pa.string():
            letters = (chunk.buffers()[2] for chunk in column.chunks)
            if any(b"\0" in buffer.to_pybytes() for buffer in letters if buffer):
                return True
    return False
