"""One SELECT of DuckDB's parse: which filters may meet which of its tables before the joins."""

import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from omicwb.errors import UsageError
from omicwb.lake.catalog import names
from omicwb.lake.engine import connections, syntax
from omicwb.lake.engine.syntax import Node
from omicwb.polystore.planning.constants import UnsureError
from omicwb.polystore.relational import SETUP

_MATCHED = {"INNER": ("left", "right"), "LEFT": ("right",), "RIGHT": ("left",), "FULL": ()}
_PADDED = {"INNER": (), "LEFT": ("right",), "RIGHT": ("left",), "FULL": ("left", "right")}
_SCALARS = {
    "abs", "ceil", "ceiling", "concat", "contains", "date_part", "date_trunc", "day", "ends_with",
    "exp", "floor", "great_circle_km", "greatest", "hour", "isnan", "least", "len", "length", "ln",
    "log", "log10", "log2", "lower", "month", "nullif", "pow", "power", "regexp_matches", "replace",
    "round", "sqrt", "starts_with", "strftime", "substr", "substring", "trim", "upper", "year",
}  # fmt: skip
_CLASSES = {
    "BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT",
    "OPERATOR", "TYPE",
}  # fmt: skip


@functools.lru_cache(32)
def parse(query: str) -> Node | None:
    """The tree is shared, so it is never changed."""
    with connections.borrow(setup=SETUP) as connection:
        return syntax.parse(connection, query)


def unparse(select: Node) -> str:
    document = json.dumps({"error": False, "statements": [{"node": select}]})
    with connections.borrow(setup=SETUP) as connection:
        text = connection.sql(f"SELECT json_deserialize_sql({connections.literal(document)})")
        return str(text.fetchall()[0][0])


def survives(tree: Node) -> bool:
    """Whether DuckDB reads its own text of a tree as that tree, so that it can be rewritten."""
    again = parse(unparse(tree))
    return bool(again) and _bare(again) == _bare(tree)


def _bare(tree: Node | None) -> list[Node]:
    return [
        {x: y for x, y in node.items() if "location" not in x and not isinstance(y, dict)}
        | {x: len(y) for x, y in node.items() if isinstance(y, list) and y and type(y[0]) is dict}
        for node in syntax.walk(tree)
    ]


def select(items: list[Node], source: Node | None = None, tests: list[Node] | None = None) -> Node:
    node = {"type": "SELECT_NODE", "cte_map": {}, "aggregate_handling": "STANDARD_HANDLING"}
    more: Node = {"select_list": items, "from_table": source or {"type": "EMPTY"}}
    return node | more | ({"where_clause": conjunction(tests)} if tests else {})


def conjunction(tests: list[Node]) -> Node:
    joined = {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": tests}
    return joined if len(tests) > 1 else tests[0]


def reference(*words: str) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": list(words)}


def name_of(table: Node) -> str:
    """The cast or lake object that a FROM names, or nothing."""
    return ".".join(table["qualified_name"]["path"]).lower() if "table_name" in table else ""


def is_lake_name(name: str) -> bool:
    try:
        return bool(names.split(name))
    except UsageError:
        return False


def quoted(name: str) -> str:
    return ".".join(map(connections.identifier, name.split(".")))


def alias_of(table: Node) -> str:
    return str(table.get("alias") or table["table_name"])


def conjuncts(test: Node | None) -> list[Node]:
    if test and test["type"] == "CONJUNCTION_AND":
        return [y for x in test["children"] for y in conjuncts(x)]
    return [test] if test else []


def is_scalar(node: Node) -> bool:
    """Whether a node is known to give one value for one row, and the same each time."""
    if node.get("class") != "FUNCTION":
        return node.get("class", "CONSTANT") in _CLASSES
    plain = node["function_name"].lower() in _SCALARS and len(node["qualified_name"]["path"]) == 1
    return bool(plain or node["is_operator"])


class Filter(NamedTuple):
    test: Node
    strict: bool
    """An outer join lies between, so the test may go first only if a row of NULLs fails it."""


class Block:
    def __init__(self, node: Node) -> None:
        self.node, self._scope = node, syntax.Scope.of(node)
        self.sources, self.joins = self._scope.sources[::-1], self._scope.joins
        self.merged = {x.lower() for join in self.joins for x in join.get("using_columns", ())}
        self.is_plain = all(
            "sample" not in x and "column_name_alias" not in x and "at_clause" not in x
            for x in (node, *self.sources, *self.joins)
        ) and all(
            x["ref_type"] in ("REGULAR", "CROSS")
            and x["join_type"] in _MATCHED
            and "alias" not in x
            for x in self.joins
        )
        self.columns: dict[int, Mapping[str, Any]] = {}
        """For each source that is known, by its `id`: its columns, by their names in lower case."""

    @property
    def is_closed(self) -> bool:
        return len(self.columns) == len(self.sources)

    def word(self, column: Node, source: Node) -> str | None:
        """The column of `source` that a reference means, if `source` turns out to have it."""
        words = column["column_names"]
        merged = len(words) == 1 and words[0].lower() in self.merged
        return None if merged else self._scope.column(column, source)

    def owners(self, column: Node) -> list[Node]:
        """The known sources that have the column; several only if USING makes theirs one."""
        word = column["column_names"][-1].lower()
        found = [
            x
            for x in self.sources
            if word in self.columns.get(id(x), ()) and self._scope.column(column, x)
        ]
        if found and not self.word(column, found[0]):
            kinds = {self.columns[id(x)][word].type for x in found}
            sides = {x["join_type"] for x in self.joins} <= {"INNER", "LEFT"}
            using = [x for x in self.joins if word in map(str.lower, x.get("using_columns", ()))]
            if self.is_closed and sides and len(kinds) == 1 and len(found) == len(using) + 1:
                return found
            raise UnsureError
        if len(found) > 1:
            raise UnsureError
        return found

    def conditions(self, join: Node) -> list[Node]:
        """The tests of an ON, or those that a USING stands for."""
        tests = conjuncts(join.get("condition"))
        for word in join.get("using_columns", ()):
            sides = [syntax.Scope.of({"from_table": join[x]}).sources for x in ("left", "right")]
            if not all(id(x) in self.columns for side in sides for x in side):
                raise UnsureError
            sides = [[x for x in side if word.lower() in self.columns[id(x)]] for side in sides]
            if any(len(side) != 1 for side in sides):
                raise UnsureError
            left, right = (reference(alias_of(side[0]), word) for side in sides)
            tests.append(
                {"class": "COMPARISON", "type": "COMPARE_EQUAL", "left": left, "right": right}
            )
        return tests

    def filters(self, source: Node) -> list[Filter]:
        """The tests that a row of `source` must pass to show in the result."""
        where = [Filter(x, False) for x in conjuncts(self.node.get("where_clause"))]
        stack = [(self.node.get("from_table", {}), where)] if self.is_plain else []
        while stack:
            node, above = stack.pop()
            if node is source:
                return above
            if node.get("type") == "JOIN":
                try:
                    own = [Filter(x, False) for x in self.conditions(node)]
                except UnsureError:
                    own = []
                for side in "left", "right":
                    padded = side in _PADDED[node["join_type"]]
                    kept = [Filter(x, strict or padded) for x, strict in above]
                    stack.append((node[side], kept + own * (side in _MATCHED[node["join_type"]])))
        return []

    def modifier(self, kind: str) -> Node | None:
        found = (x for x in self.node.get("modifiers", ()) if x["type"] == f"{kind}_MODIFIER")
        return next(found, None)

    @property
    def is_row_wise(self) -> bool:
        """Whether each row that passes WHERE gives one row, whatever the other rows are."""
        clauses = {"group_expressions", "group_sets", "having", "qualify", "sample"} & {*self.node}
        return (
            not clauses
            and self.node["aggregate_handling"] == "STANDARD_HANDLING"
            and not self.modifier("DISTINCT")
            and all(is_star(x) or all(map(is_scalar, syntax.walk(x))) for x in self.items)
            and all(map(is_scalar, syntax.walk(self.node.get("modifiers", []))))
        )

    @property
    def items(self) -> list[Node]:
        return list(self.node["select_list"])


def is_star(node: Node) -> bool:
    """A `*` or `table.*` with no EXCLUDE, REPLACE, RENAME or COLUMNS."""
    plain = {"class", "type", "columns", "relation_name", "query_location", "query_location_length"}
    return node["class"] == "STAR" and not node["columns"] and {*node} <= plain


def output_name(item: Node) -> str | None:
    """None for an expression that DuckDB names after its text."""
    name: str | None = item.get("alias") or item.get("column_names", [None])[-1]
    return name


def blocks(tree: Node) -> Iterator[Block]:
    return map(Block, syntax.of_type(tree, "SELECT_NODE"))
