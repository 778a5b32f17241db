"""Split a SELECT in two: PostgreSQL joins, filters and aggregates, and DuckDB does the rest."""

import contextlib

import pyarrow as pa

from omicwb.lake.engine import selects, syntax
from omicwb.lake.engine.syntax import Node
from omicwb.polystore.execution.constants import UnsureError
from omicwb.polystore.planning import blocks, dialect
from omicwb.polystore.planning.blocks import Block
from omicwb.polystore.planning.dialect import Dialect, Value
from omicwb.polystore.planning.linked import joins, sides
from omicwb.polystore.planning.linked.joins import Query
from omicwb.polystore.planning.linked.sides import Request
from omicwb.polystore.postgres_engine.upload import LONGEST_NAME

_AGGREGATES = ("count_star", "count", "sum", "avg", "mean", "min", "max")


def _is_aggregate(node: Node) -> bool:
    return node.get("class") == "FUNCTION" and node["function_name"].lower() in _AGGREGATES


def _has_aggregate(tree: Node | list[Node]) -> bool:
    return any(map(_is_aggregate, syntax.walk(tree)))


class Split:
    """A SELECT in two halves: the server's `request`, and DuckDB's `node`, which reads `name`."""

    def __init__(self, query: Query, block: Block, name: str, aggregating: bool) -> None:
        self._query, self._block, self._aggregating = query, block, aggregating
        self._tables = {id(source): f"t{at}" for at, source in enumerate(block.sources)}
        self._dialect = Dialect(self._value)
        self._outputs: dict[str, Node] = {}
        self._types: dict[str, pa.DataType] = {}
        self._used: dict[int, dict[str, None]] = {id(source): {} for source in block.sources}
        self._local = [source for source in block.sources if blocks.name_of(source) in query.local]
        self._done = set()  # the tests that DuckDB makes before it sends a local table
        for local in self._local:
            filters = query.local_filters(block, local)
            self._done |= {id(test) for test, strict in filters if not strict}
        linked = {*map(blocks.name_of, block.sources)} & {*query.remote}
        servers = {query.remote[table].linked.server for table in linked}
        if len(servers) != 1:
            raise UnsureError
        self._items = [column for item in block.items for column in self._expanded(item)]
        self._aliases = block.aliases
        self._keys = self._grouping() if aggregating else []
        source = self._from(block.node["from_table"])
        where = self._tests(selects.conjuncts(block.node.get("where_clause")))
        self.node = self._rest(name)
        ending = f" GROUP BY {', '.join(self._keys)}" if self._keys else ""
        with contextlib.suppress(UnsureError):
            ending = ending if aggregating else joins.ending(block, self._dialect)
        self.reduces = aggregating or bool(ending)
        columns = (f"{output} AS c{at}" for at, output in enumerate(self._outputs or ["1"]))
        sql = f"SELECT {', '.join(columns)} FROM {source} WHERE {where}{ending}"
        sent = {}
        for local in self._local:
            rows = query.rows(block, local)
            used = list(self._used[id(local)]) or rows.column_names[:1]
            sent[f"sent_{self._tables[id(local)]}"] = rows.select(used)
        self.request = Request(servers.pop(), sql, query.context, self._types, sent)

    def _owner(self, node: Node) -> tuple[Node, sides.Column]:
        if not (owners := self._block.owners(node)):
            raise UnsureError
        word = node["column_names"][-1].lower()
        columns = [self._block.columns[id(owner)][word] for owner in owners]
        respelled = any(column.respelled for column in columns)
        return owners[0], columns[0]._replace(respelled=respelled)

    def _value(self, node: Node) -> Value:
        source, column = self._owner(node)
        if any(local is source for local in self._local):
            if column.type is None or len(column.name.encode()) > LONGEST_NAME:
                raise UnsureError
            self._used[id(source)][column.name] = None
        return joins.value_of(self._tables[id(source)], column, column.respelled)

    def _tests(self, tests: list[Node]) -> str:
        left = [self._dialect.test(test) for test in tests if id(test) not in self._done]
        return " AND ".join(left) or "true"

    def _from(self, node: Node) -> str:
        if node["type"] != "JOIN":
            table, side = self._tables[id(node)], self._query.remote.get(blocks.name_of(node))
            return f"{side.linked.sql_name if side else 'sent_' + table} AS {table}"
        if node["join_type"] == "FULL":  # which PostgreSQL can run only on some conditions
            raise UnsureError
        left, right = self._from(node["left"]), self._from(node["right"])
        tests = self._tests(self._block.conditions(node))
        return f"({left} {node['join_type']} JOIN {right} ON {tests})"

    def _expanded(self, item: Node) -> list[Node]:
        """Replace a star in the select list by the columns that it stands for."""
        if item["class"] != "STAR":
            return [item]
        block, table = self._block, item.get("relation_name", "").lower()
        chosen = [
            source for source in block.sources if table in ("", selects.alias_of(source).lower())
        ]
        if not selects.is_star(item) or not chosen:
            raise UnsureError
        return [
            selects.reference(selects.alias_of(source), column.name)
            for source in chosen
            for word, column in block.columns[id(source)].items()
            if table
            or word not in block.merged
            or block.owners(selects.reference(word))[0] is source
        ]

    def _grouping(self) -> list[str]:
        """Translate the keys of a GROUP BY or a DISTINCT, which must be plain columns."""
        node, items = self._block.node, self._items
        keys = selects.group_keys(node, items, lambda item: not _has_aggregate(item))
        if keys is None:
            raise UnsureError
        if not keys and not _has_aggregate([*items, node.get("having", {})]):
            keys = items if self._block.modifier("DISTINCT") else []
            if not keys or {"having", "qualify", "group_sets"} & {*node}:
                raise UnsureError
        plain = []
        for key in keys:
            if key["class"] == "COLUMN_REF" and not self._block.owners(key):
                key = self._aliases.get(".".join(key["column_names"]).lower(), key)
            if key["class"] != "COLUMN_REF":
                raise UnsureError
            plain.append(self._value(key).ordered)
        return plain

    def _output(self, sql: str, node: Node | None = None, cast: str = "") -> Node:
        """Add a column to the server's answer, and refer to it. `node` gives it its type."""
        if sql in self._outputs:
            return self._outputs[sql]
        name = f"c{len(self._outputs)}"
        read = blocks.parse(f"SELECT answer.{name}::{cast}") if cast else None
        self._outputs[sql] = read["select_list"][0] if read else selects.reference("answer", name)
        if node and (kind := self._returned_type(node)):
            self._types[name] = kind
        return self._outputs[sql]

    def _returned_type(self, node: Node) -> pa.DataType | None:
        """Find the type in which a column must come back, if the driver might choose another."""
        source, column = self._owner(node)
        side = self._query.remote.get(blocks.name_of(source))
        kind = side.type_of(column.name) if side else column.type
        zone = getattr(kind, "tz", None)
        if not side and zone is None and kind not in sides.RETURNED:
            raise UnsureError
        if zone not in (None, "UTC"):
            raise UnsureError  # the island finds a zone by its column's name
        return kind

    def _aggregate(self, call: Node) -> Node:
        name, given = call["function_name"].lower(), dialect.arguments(call)
        if "orders" in call["order_bys"] or call["export_state"]:
            raise UnsureError
        only = f" FILTER (WHERE {self._dialect.test(call['filter'])})" if "filter" in call else ""
        if name == "count_star" and not given:
            return self._output(f"count(*){only}")
        if len(given) != 1 or (value := self._dialect.value(given[0])).type is None:
            raise UnsureError
        distinct = "DISTINCT " if call["distinct"] else ""
        inside = f"({distinct}{value.ordered}){only}"
        if name == "count":
            return self._output(f"count{inside}")
        if (
            name in ("min", "max")
            and given[0]["class"] == "COLUMN_REF"
            and value.type != pa.bool_()
        ):
            return self._output(f"{name}{inside}", given[0])
        if pa.types.is_floating(value.type):
            total = f"sum({distinct}{value.sql}::float8){only}"
        elif pa.types.is_integer(value.type) or (pa.types.is_decimal(value.type) and name != "sum"):
            total = f"sum{inside}"
        else:
            raise UnsureError
        if name in ("avg", "mean"):
            return self._output(f"{total}::float8 / count{inside}")
        if name != "sum":
            raise UnsureError
        if pa.types.is_integer(value.type):
            return self._output(f"({total})::text", cast="HUGEINT")
        return self._output(total)

    def _read(self, node: Node, listed: bool = False) -> Node | None:
        """Make what stands for a node in DuckDB's half. `listed` is for one in the select list."""
        if self._aggregating and _is_aggregate(node):
            return self._aggregate(node)
        if node.get("class") == "COLUMN_REF":
            alias = self._aliases.get(".".join(node["column_names"]).lower())
            if alias and not self._block.owners(node):
                return node
            if alias and not listed:  # each clause has its own rule for which of the two is meant
                raise UnsureError
            value = self._value(node)
            if self._aggregating and value.ordered not in self._keys:
                raise UnsureError
            return self._output(value.ordered if self._aggregating else value.sql, node)
        if node.get("class") == "FUNCTION" and not self._aggregating:
            dialect.arguments(node)
        elif node.get("class") != "WINDOW" and not blocks.is_scalar(node):
            raise UnsureError
        return None

    def _rest(self, name: str) -> Node:
        """Make DuckDB's half of the SELECT."""
        node = selects.without(self._block.node, "where_clause")
        names = list(map(self._name, self._items))
        words = [label.lower() for label in names]
        if self._aggregating:
            node["aggregate_handling"] = "STANDARD_HANDLING"
            for clause in "group_expressions", "group_sets":
                node.pop(clause, None)
            if "having" in node:
                node["where_clause"] = node.pop("having")

        def key(order: Node) -> Node | None:
            found = order.get("expression", {}) if "null_order" in order else {}
            word = ".".join(found.get("column_names", ())).lower()
            if word in words and words.count(word) > 1:
                raise UnsureError
            return order if selects.is_all(found) or (word and word in words) else self._read(order)

        for clause in "where_clause", "group_expressions", "having", "qualify", "modifiers":
            if clause in node:
                node[clause] = selects.changed(node[clause], key)
        items = selects.changed(self._items, lambda item: self._read(item, listed=True))
        node["select_list"] = [
            item | {"alias": label} for item, label in zip(items, names, strict=True)
        ]
        return node | {"from_table": selects.table(name, "answer")}

    def _name(self, item: Node) -> str:
        if "alias" in item:
            return str(item["alias"])
        if item["class"] == "COLUMN_REF":
            return self._owner(item)[1].name
        return blocks.unparse(selects.select([item])).removeprefix("SELECT ")
