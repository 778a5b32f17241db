"""Read one SELECT of DuckDB's parse, to find which filters may meet a table before the joins."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from omicwb.errors import UsageError
from omicwb.lake.engine import connections, selects, syntax
from omicwb.lake.engine.selects import alias_of, conjuncts, is_star, reference
from omicwb.lake.engine.syntax import Node
from omicwb.lake.store import names
from omicwb.polystore.execution.constants import UnsureError
from omicwb.polystore.relational import SETUP

_EXTRA_CLAUSES = "sample", "column_name_alias", "at_clause"
# By kind of join: the sides whose rows must match, and those that may be padded with NULLs.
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
    """Parse SQL with DuckDB. The tree is shared, so it must never be changed."""
    with connections.borrow(setup=SETUP) as connection:
        return syntax.parse(connection, query)


def unparse(select: Node) -> str:
    """Write a SELECT's tree as SQL."""
    with connections.borrow(setup=SETUP) as connection:
        return selects.unparse(connection, select)


def survives(tree: Node) -> bool:
    """Tell whether DuckDB reads its own text of a tree as that tree, as a rewrite needs."""
    with connections.borrow(setup=SETUP) as connection:
        return selects.survives(connection, tree)


def name_of(table: Node) -> str:
    """Give the cast or lake object that a FROM names, or an empty text."""
    return ".".join(table["qualified_name"]["path"]).lower() if "table_name" in table else ""


def is_lake_name(name: str) -> bool:
    """Tell whether a lake object could have this name."""
    try:
        return bool(names.split(name))
    except UsageError:
        return False


def quoted(name: str) -> str:
    """Quote each word of a dotted name for SQL."""
    return ".".join(map(connections.identifier, name.split(".")))


def is_scalar(node: Node) -> bool:
    """Tell whether a node is known to give one value for one row, and the same each time."""
    if node.get("class") != "FUNCTION":
        return node.get("class", "CONSTANT") in _CLASSES
    plain = node["function_name"].lower() in _SCALARS and len(node["qualified_name"]["path"]) == 1
    return bool(plain or node["is_operator"])


class Filter(NamedTuple):
    """A test that a table's rows must pass."""

    test: Node
    strict: bool
    """An outer join lies between, so the test may go first only if a row of NULLs fails it."""


def _using(join: Node) -> list[str]:
    return [word.lower() for word in join.get("using_columns", ())]


def _is_plain_join(join: Node) -> bool:
    is_usual = join["ref_type"] in ("REGULAR", "CROSS") and join["join_type"] in _MATCHED
    return is_usual and "alias" not in join


class Block:
    """One SELECT, with what is known of the tables that it reads."""

    def __init__(self, node: Node) -> None:
        self.node, self._scope = node, syntax.Scope.of(node)
        self.sources, self.joins = self._scope.sources[::-1], self._scope.joins
        self.merged = {word for join in self.joins for word in _using(join)}
        """The columns that USING makes one."""
        parts = node, *self.sources, *self.joins
        has_extras = any(clause in part for part in parts for clause in _EXTRA_CLAUSES)
        self.is_plain = not has_extras and all(map(_is_plain_join, self.joins))
        """Whether its tables are joined in the ordinary ways, under their columns' own names."""
        self.columns: dict[int, Mapping[str, Any]] = {}
        """For each source that is known, by its `id`: its columns, by their names in lower case."""

    @property
    def is_closed(self) -> bool:
        """Whether the columns of all its sources are known."""
        return len(self.columns) == len(self.sources)

    def word(self, column: Node, source: Node) -> str | None:
        """Name the column of `source` that a reference means, if `source` turns out to have it."""
        words = column["column_names"]
        merged = len(words) == 1 and words[0].lower() in self.merged
        return None if merged else self._scope.column(column, source)

    def owners(self, column: Node) -> list[Node]:
        """Find the known sources that have a column: several only if USING makes theirs one."""
        word = column["column_names"][-1].lower()
        found = [
            source
            for source in self.sources
            if word in self.columns.get(id(source), ()) and self._scope.column(column, source)
        ]
        if found and not self.word(column, found[0]):
            kinds = {self.columns[id(source)][word].type for source in found}
            sides = {join["join_type"] for join in self.joins} <= {"INNER", "LEFT"}
            using = [join for join in self.joins if word in _using(join)]
            if self.is_closed and sides and len(kinds) == 1 and len(found) == len(using) + 1:
                return found
            raise UnsureError
        if len(found) > 1:
            raise UnsureError
        return found

    def conditions(self, join: Node) -> list[Node]:
        """List the tests of an ON, or those that a USING stands for."""
        tests = conjuncts(join.get("condition"))
        for word in join.get("using_columns", ()):
            left, right = (self._column_in(join[side], word) for side in ("left", "right"))
            tests.append(
                {"class": "COMPARISON", "type": "COMPARE_EQUAL", "left": left, "right": right}
            )
        return tests

    def _column_in(self, side: Node, word: str) -> Node:
        """Refer to the one column of this name on one side of a join."""
        sources = syntax.Scope.of({"from_table": side}).sources
        if not all(id(source) in self.columns for source in sources):
            raise UnsureError
        owners = [source for source in sources if word.lower() in self.columns[id(source)]]
        if len(owners) != 1:
            raise UnsureError
        return reference(alias_of(owners[0]), word)

    def filters(self, source: Node) -> list[Filter]:
        """List the tests that a row of `source` must pass to show in the result."""
        where = [Filter(test, False) for test in conjuncts(self.node.get("where_clause"))]
        stack = [(self.node.get("from_table", {}), where)] if self.is_plain else []
        while stack:
            node, above = stack.pop()
            if node is source:
                return above
            if node.get("type") == "JOIN":
                try:
                    own = [Filter(test, False) for test in self.conditions(node)]
                except UnsureError:
                    own = []
                for side in "left", "right":
                    padded = side in _PADDED[node["join_type"]]
                    kept = [Filter(test, strict or padded) for test, strict in above]
                    if side in _MATCHED[node["join_type"]]:
                        kept += own
                    stack.append((node[side], kept))
        return []

    def modifier(self, kind: str) -> Node | None:
        """Find its ORDER, LIMIT or DISTINCT."""
        return selects.modifier(self.node, kind)

    @property
    def is_row_wise(self) -> bool:
        """Whether each row that passes WHERE gives one row, whatever the other rows are."""
        clauses = {"group_expressions", "group_sets", "having", "qualify", "sample"} & {*self.node}
        return (
            not clauses
            and self.node["aggregate_handling"] == "STANDARD_HANDLING"
            and not self.modifier("DISTINCT")
            and all(is_star(item) or all(map(is_scalar, syntax.walk(item))) for item in self.items)
            and all(map(is_scalar, syntax.walk(self.node.get("modifiers", []))))
        )

    @property
    def aliases(self) -> dict[str, Node]:
        """The items that have an alias, by that alias in lower case."""
        return {item["alias"].lower(): item for item in self.items if "alias" in item}

    @property
    def items(self) -> list[Node]:
        """The expressions of its select list."""
        return list(self.node["select_list"])


def blocks(tree: Node) -> Iterator[Block]:
    """Find every SELECT in a tree."""
    return map(Block, syntax.of_type(tree, "SELECT_NODE"))
