"""Find what a query compares: for each side, the columns and constants that it is made of."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from omicwb.lake.engine import syntax
from omicwb.lake.engine.syntax import Node, Scope
from omicwb.lake.sql.id_columns import Stored, holds_ids
from omicwb.lake.stored import LakeTable

# Functions by what they do with their arguments. Any other is taken to keep some of their letters.
_TUPLES = ("row", "struct_pack")
_KEEPING = (*_TUPLES, "list_value", "unnest", "ifnull", "if")
_RECASING = ("lower", "upper", "lcase", "ucase")
_SEARCHING = (
    *("list_contains", "list_has", "array_contains", "array_has", "list_position", "nullif"),
    *("list_has_any", "list_has_all", "list_intersect", "&&", "@>", "<@"),
)
_MATCHING = (
    *("~~", "!~~", "~~~", "like_escape", "not_like_escape", "regexp_matches", "regexp_full_match"),
    *("starts_with", "prefix", "^@", "ends_with", "suffix"),
    *("contains", "position", "instr", "strpos"),
)


class Constant(NamedTuple):
    """An expression with a text and no column, such as `'tp53'` or `lower('TP53')`."""

    node: Node


class Given(NamedTuple):
    """A column of the user's own table or file.

    `select` gives SQL for its values, or at least those that could misspell these columns' ids.
    """

    column: str
    select: Callable[[list[Stored]], str]


class Recased(NamedTuple):
    """What `lower` or `upper` makes of something, which is then no longer spelled as stored."""

    function: str
    of: "Origin"


Origin = Stored | Constant | Given | Recased


class Column(NamedTuple):
    """A column of a relation, where its values come from, and the name of its table in FROM."""

    name: str
    origins: list[Origin]
    table: str = ""


class Comparison(NamedTuple):
    """An expression or a join that compares two sides. A pattern is on the right."""

    node: Node
    left: list[Origin]
    right: list[Origin]
    is_pattern: bool = False


def both_ways(found: list[Comparison]) -> Iterator[Comparison]:
    """Give each comparison of values as it is, and with its sides swapped."""
    for comparison in found:
        if not comparison.is_pattern:
            yield comparison
            yield Comparison(comparison.node, comparison.right, comparison.left)


def ids_among(origins: Iterable[Origin]) -> list[Stored]:
    """Keep the origins that are stored columns of ids."""
    stored = (origin for origin in origins if isinstance(origin, Stored))
    return [origin for origin in stored if holds_ids(origin.table, origin.column)]


class _Names(NamedTuple):
    """What an expression can name: lists of columns, the nearest first, and WITH's tables."""

    levels: Sequence[list[Column]]
    withs: dict[str, list[Column]]

    def inside(self, *levels: list[Column]) -> "_Names":
        return self._replace(levels=[*levels, *self.levels])

    def find(self, words: Sequence[str]) -> list[Origin]:
        *prefix, name = (word.lower() for word in words)
        for level in self.levels:
            matches = [column for column in level if column.name == name]
            if prefix:
                matches = [column for column in matches if column.table == prefix[-1]]
            if matches:
                return _origins(matches)
        return []


def _origins(columns: Iterable[Column]) -> list[Origin]:
    """List the origins of some columns, each once."""
    return list({id(origin): origin for column in columns for origin in column.origins}.values())


def _renamed(columns: list[Column], names: Sequence[str]) -> list[Column]:
    pairs = zip(columns, names, strict=False)
    return [column._replace(name=name.lower()) for column, name in pairs] + columns[len(names) :]


def _is_constant(node: Node) -> bool:
    """Tell whether an expression has a text, and names no column."""
    if node["class"] not in ("CONSTANT", "FUNCTION", "CAST", "OPERATOR"):
        return False
    has_text = False
    for part in syntax.walk(node):
        if part.get("class") in ("COLUMN_REF", "STAR", "SUBQUERY", "COLLATE"):
            return False
        if syntax.owner(part) or syntax.arguments(part, "unnest"):
            return False
        has_text |= part.get("literal", {}).get("kind") == "STRING"
    return has_text


def _is_option(argument: Node) -> bool:
    """Tell whether an argument is a separator, a key or the like, and so no id."""
    return _is_constant(argument) and not syntax.arguments(argument, "list_value")


class _Tracer:
    """Works out each relation's columns from the inside out, and notes comparisons on the way."""

    def __init__(self, columns_of: Callable[[Scope, Node], list[Column]]) -> None:
        self._columns_of = columns_of
        self.found: list[Comparison] = []

    def query(self, node: Node, names: _Names) -> list[Column]:
        """Trace a query, and give its columns."""
        for entry in node.get("cte_map", {}).get("map", ()):
            columns = self.query(entry["value"].get("query_node", {}), names)
            table = {entry["key"].lower(): _renamed(columns, entry["value"].get("aliases", ()))}
            names = names._replace(withs=names.withs | table)
        if "select_list" not in node:
            return self._set_operation(node, names)
        sources = self._source(node["from_table"], Scope.of(node), names)
        outputs: list[Column] = []
        names = names.inside(sources, outputs)
        for item in node["select_list"]:
            if item["class"] == "STAR":
                outputs += self._star(item, sources, names)
            else:
                label = item.get("alias") or item.get("column_names", [""])[-1]
                outputs.append(Column(label.lower(), self._value(item, names)))
        traced = "cte_map", "from_table", "select_list"
        clauses = [clause for key, clause in node.items() if key not in traced]
        self._values(syntax.expressions(clauses), names)
        return outputs

    def _set_operation(self, node: Node, names: _Names) -> list[Column]:
        sides = node.get("children") or [node[side] for side in ("left", "right") if side in node]
        merged: dict[int | str, Column] = {}
        for side in sides:
            for at, column in enumerate(self.query(side, names)):
                key = column.name if node.get("setop_type") == "UNION_BY_NAME" else at
                earlier = merged.get(key, Column(column.name, []))
                if node.get("setop_type") in ("INTERSECT", "EXCEPT"):
                    self.found.append(Comparison(node, earlier.origins, column.origins))
                merged[key] = earlier._replace(origins=_origins([earlier, column]))
        return list(merged.values())

    def _star(self, star: Node, sources: list[Column], names: _Names) -> list[Column]:
        table = star.get("relation_name", "").lower()
        excluded = [name.lower() for name in star.get("exclude_list", ())]
        replaced, renamed = {}, {}
        for entry in star.get("replace_list", ()):
            replaced[entry["key"].lower()] = self._value(entry["value"], names)
        for entry in star.get("rename_list", ()):
            renamed[entry["key"]["column"].lower()] = entry["value"].lower()
        return [
            Column(renamed.get(name, name), replaced.get(name, origins))
            for name, origins, of_table in sources
            if table in ("", of_table) and name not in excluded
        ]

    def _source(self, node: Node, scope: Scope, names: _Names) -> list[Column]:
        space, word = syntax.table_name(node)
        if node["type"] == "JOIN":
            return self._join(node, scope, names)
        if node["type"] == "PIVOT":
            columns = self._pivot(node, names)
        elif "subquery" in node or "query" in node:
            columns = self.query(node.get("query") or node["subquery"]["node"], names)
        elif "values" in node:
            columns = [
                Column(f"col{at}", self._values(cells, names))
                for at, cells in enumerate(zip(*node["values"], strict=False))
            ]
        elif syntax.arguments(node.get("function", {}), "unnest"):
            columns = [Column("unnest", self._value(node["function"], names))]
        elif not space and word in names.withs:
            columns = names.withs[word]
        else:
            columns = self._columns_of(scope, node)
        table = node.get("alias", word).lower()
        columns = _renamed(columns, node.get("column_name_alias", ()))
        return [column._replace(table=table) for column in columns]

    def _join(self, node: Node, scope: Scope, names: _Names) -> list[Column]:
        left = self._source(node["left"], scope, names)
        right = self._source(node["right"], scope, names.inside(left))
        if "condition" in node:
            self._value(node["condition"], names.inside(left + right))
        shared = {name.lower() for name in node.get("using_columns", ())}
        if node["ref_type"] == "NATURAL":
            shared = {column.name for column in left} & {column.name for column in right}
        for name in sorted(shared):
            ours = _origins(column for column in left if column.name == name)
            theirs = _origins(column for column in right if column.name == name)
            self.found.append(Comparison(node, ours, theirs))
        return left + right

    def _pivot(self, node: Node, names: _Names) -> list[Column]:
        columns = self._source(node["source"], Scope.of({"from_table": node["source"]}), names)
        names = names.inside(columns)
        self._values(node.get("aggregates", ()), names)
        melted = []
        for pivot in node["pivots"]:
            values = list(syntax.expressions(pivot.get("entries", [])))
            if "pivot_expressions" in pivot:
                self._compare(node, pivot["pivot_expressions"], values, names)
            else:
                melted += self._values(values, names)
        return columns + [Column(name.lower(), melted) for name in node.get("unpivot_names", ())]

    def _compare(self, node: Node, fields: list[Node], others: list[Node], names: _Names) -> None:
        """Note that a value, or each field of a tuple, is compared with any of `others`."""
        if len(fields) == 1 and not syntax.arguments(fields[0], *_TUPLES):
            theirs = self._values(others, names)
            self.found.append(Comparison(node, self._value(fields[0], names), theirs))
            return
        rows = []
        for other in others:
            for item in syntax.arguments(other, "list_value") or [other]:
                rows.append(syntax.arguments(item, *_TUPLES) or [])
        for at, field in enumerate(syntax.arguments(fields[0], *_TUPLES) or fields):
            self._compare({}, [field], [row[at] for row in rows if at < len(row)], names)

    def _values(self, nodes: Iterable[Node], names: _Names) -> list[Origin]:
        return [origin for node in nodes for origin in self._value(node, names)]

    def _value(self, node: Node, names: _Names) -> list[Origin]:
        """Trace an expression, and give the origins of its value."""
        kind, function = node["class"], syntax.function_name(node)
        if kind == "COLUMN_REF":
            return names.find(node["column_names"])
        if kind == "STAR":  # as in COLUMNS('gene.*') = 'tp53'
            return _origins(names.levels[0]) if node["columns"] and names.levels else []
        if kind == "SUBQUERY":
            return self._subquery(node, names)
        if function not in _KEEPING and _is_constant(node):
            return [Constant(node)]
        operands = syntax.operands(node)
        self._values(syntax.expressions([node.get("filter"), node.get("filter_expr")]), names)
        if kind in ("COMPARISON", "BETWEEN") or node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN"):
            self._compare(node, operands[:1], operands[1:], names)
            return []
        if len(operands) > 1 and (function in _SEARCHING or _searches_list(node, names)):
            self._compare(node, operands[1:2], operands[:1], names)
            return names.find(operands[0].get("column_names", [""])) if function == "nullif" else []
        if len(operands) > 1 and function in _MATCHING:
            text, pattern = self._value(operands[0], names), self._value(operands[1], names)
            self.found.append(Comparison(node, text, pattern, is_pattern=True))
            return []
        return self._derived(node, operands, names)

    def _derived(self, node: Node, operands: list[Node], names: _Names) -> list[Origin]:
        """Trace an expression that compares nothing itself, and makes a value of its operands."""
        kind, function = node["class"], syntax.function_name(node)
        keeps_whole = kind == "CASE" or function in _KEEPING or "COALESCE" in node["type"]
        origins: list[Origin] = []
        for operand in operands:
            if operand["class"] == "LAMBDA":
                item = syntax.of_type(operand["lhs"], "COLUMN_REF")[0]["column_names"][0]
                inner = names.inside([Column(item.lower(), origins)])
                origins = self._value(operand["expr"], inner) or origins
            elif keeps_whole or not _is_option(operand):
                origins = origins + self._value(operand, names)
        if kind == "COLLATE":  # by which the user has chosen how to compare
            return []
        if function in _RECASING:
            return [Recased(function, origin) for origin in origins]
        if keeps_whole:
            return origins
        return [
            origin._replace(is_whole=False) if isinstance(origin, Stored) else origin
            for origin in origins
        ]

    def _subquery(self, node: Node, names: _Names) -> list[Origin]:
        columns = self.query(node["subquery"]["node"], names)
        if "child" not in node:
            return _origins(columns[:1]) if node["subquery_type"] == "SCALAR" else []
        fields = syntax.arguments(node["child"], *_TUPLES) or [node["child"]]
        for field, column in zip(fields, columns, strict=False):
            self.found.append(Comparison(node, self._value(field, names), column.origins))
        return []


def _searches_list(call: Node, names: _Names) -> bool:
    """Tell `item IN list` from the search of a text, as both are parsed to `contains`."""
    if not (given := syntax.arguments(call, "contains")):
        return False
    if "column_names" in given[0]:
        origins = names.find(given[0]["column_names"])
        return any(isinstance(each, Stored) and pa.types.is_list(each.type) for each in origins)
    return _is_constant(given[0]) or "list" in syntax.function_name(given[0])


def comparisons(tree: Node, columns_of: Callable[[Scope, Node], list[Column]]) -> list[Comparison]:
    """List a query's comparisons. `columns_of` gives the columns of a table or file."""
    tracer = _Tracer(columns_of)
    tracer.query(tree, _Names([], {}))
    return tracer.found


def stored_columns(tables: Iterable[LakeTable], scope: Scope, source: Node) -> list[Column]:
    """List the columns of a name that stands for some tables, one for each species."""
    origins: dict[str, list[Origin]] = {}
    for table in tables:
        for name in table.schema.names:
            origins.setdefault(name.lower(), []).append(Stored(table, name, scope, source))
    return [Column(name, stored) for name, stored in origins.items()]
