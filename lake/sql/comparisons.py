"""Find what a query compares: for each side, the columns and constants that it is made of."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from omicwb.lake.engine import syntax
from omicwb.lake.engine.syntax import Node, Scope
from omicwb.lake.sql.id_columns import Stored
from omicwb.lake.stored import LakeTable

# Functions by what they do with their arguments. Any other is taken to keep some of their letters.
_TUPLES = ("row", "struct_pack")
_HOLDING = (*_TUPLES, "list_value", "unnest", "ifnull", "if")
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
    name: str
    origins: list[Origin]
    table: str = ""


class Comparison(NamedTuple):
    node: Node
    left: list[Origin]
    right: list[Origin]
    is_pattern: bool = False


class _Names(NamedTuple):
    """What an expression can name: lists of columns, the nearest first, and WITH's tables."""

    levels: Sequence[list[Column]]
    withs: dict[str, list[Column]]

    def inside(self, *levels: list[Column]) -> "_Names":
        return self._replace(levels=[*levels, *self.levels])

    def find(self, words: Sequence[str]) -> list[Origin]:
        *table, name = (word.lower() for word in words)
        for level in self.levels:
            if found := [x for x in level if x.name == name and table[-1:] in ([], [x.table])]:
                return _origins(found)
        return []


def _origins(columns: Iterable[Column]) -> list[Origin]:
    return list({id(x): x for column in columns for x in column.origins}.values())


def _renamed(columns: list[Column], names: Sequence[str]) -> list[Column]:
    first = [x._replace(name=name.lower()) for x, name in zip(columns, names, strict=False)]
    return first + columns[len(names) :]


def _is_constant(node: Node) -> bool:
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
    """Whether an argument is such as a separator or a key, and so no id."""
    return _is_constant(argument) and not syntax.arguments(argument, "list_value")


class _Tracer:
    """Works out each relation's columns from the inside out, and notes comparisons on the way."""

    def __init__(self, columns_of: Callable[[Scope, Node], list[Column]]) -> None:
        self._columns_of = columns_of
        self.found: list[Comparison] = []

    def query(self, node: Node, names: _Names) -> list[Column]:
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
        clauses = [node[x] for x in node if x not in ("cte_map", "from_table", "select_list")]
        for expression in syntax.expressions(clauses):
            self._value(expression, names)
        return outputs

    def _set_operation(self, node: Node, names: _Names) -> list[Column]:
        sides = node.get("children") or [node[x] for x in ("left", "right") if x in node]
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
        replaced = {
            x["key"].lower(): self._value(x["value"], names) for x in star.get("replace_list", ())
        }
        renamed = {x["key"]["column"].lower(): x["value"] for x in star.get("rename_list", ())}
        return [
            Column(renamed.get(x.name, x.name).lower(), replaced.get(x.name, x.origins))
            for x in sources
            if table in ("", x.table) and x.name not in excluded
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
                Column(f"col{at}", [x for cell in cells for x in self._value(cell, names)])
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
            shared = {x.name for x in left} & {x.name for x in right}
        for name in sorted(shared):
            ours, theirs = (_origins(x for x in side if x.name == name) for side in (left, right))
            self.found.append(Comparison(node, ours, theirs))
        return left + right

    def _pivot(self, node: Node, names: _Names) -> list[Column]:
        columns = self._source(node["source"], Scope.of({"from_table": node["source"]}), names)
        names = names.inside(columns)
        for aggregate in node.get("aggregates", ()):
            self._value(aggregate, names)
        melted = []
        for pivot in node["pivots"]:
            values = list(syntax.expressions(pivot.get("entries", [])))
            if "pivot_expressions" in pivot:
                self._compare(node, pivot["pivot_expressions"], values, names)
            else:
                melted += [x for value in values for x in self._value(value, names)]
        return columns + [Column(name.lower(), melted) for name in node.get("unpivot_names", ())]

    def _compare(self, node: Node, fields: list[Node], others: list[Node], names: _Names) -> None:
        """Note that a value, or each field of a tuple, is compared with any of `others`."""
        if len(fields) == 1 and not syntax.arguments(fields[0], *_TUPLES):
            theirs = [x for other in others for x in self._value(other, names)]
            self.found.append(Comparison(node, self._value(fields[0], names), theirs))
            return
        items = [y for x in others for y in syntax.arguments(x, "list_value") or [x]]
        rows = [syntax.arguments(item, *_TUPLES) or [] for item in items]
        for at, field in enumerate(syntax.arguments(fields[0], *_TUPLES) or fields):
            self._compare({}, [field], [row[at] for row in rows if at < len(row)], names)

    def _value(self, node: Node, names: _Names) -> list[Origin]:
        kind, function = node["class"], node.get("function_name", "").lower()
        if kind == "COLUMN_REF":
            return names.find(node["column_names"])
        if kind == "STAR":  # as in COLUMNS('gene.*') = 'tp53'
            return _origins(names.levels[0]) if node["columns"] and names.levels else []
        if kind == "SUBQUERY":
            return self._subquery(node, names)
        if function not in _HOLDING and _is_constant(node):
            return [Constant(node)]
        operands = syntax.operands(node)
        for clause in syntax.expressions([node.get("filter"), node.get("filter_expr")]):
            self._value(clause, names)
        if kind in ("COMPARISON", "BETWEEN") or node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN"):
            self._compare(node, operands[:1], operands[1:], names)
            return []
        if len(operands) > 1 and (function in _SEARCHING or _searches_list(node, names)):
            self._compare(node, operands[1:2], operands[:1], names)
            return names.find(operands[0].get("column_names", [""])) if function == "nullif" else []
        if len(operands) > 1 and function in _MATCHING:
            text, pattern = (self._value(x, names) for x in operands[:2])
            self.found.append(Comparison(node, text, pattern, is_pattern=True))
            return []
        is_holding = kind == "CASE" or function in _HOLDING or "COALESCE" in node["type"]
        found: list[Origin] = []
        for operand in operands:
            if operand["class"] == "LAMBDA":
                item = syntax.of_type(operand["lhs"], "COLUMN_REF")[0]["column_names"][0]
                inner = names.inside([Column(item.lower(), found)])
                found = self._value(operand["expr"], inner) or found
            elif is_holding or not _is_option(operand):
                found = found + self._value(operand, names)
        if kind == "COLLATE":
            return []
        if function in _RECASING:
            return [Recased(function, origin) for origin in found]
        if is_holding:
            return found
        return [x._replace(is_whole=False) if isinstance(x, Stored) else x for x in found]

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
        found = names.find(given[0]["column_names"])
        return any(isinstance(x, Stored) and x.is_list for x in found)
    return _is_constant(given[0]) or "list" in given[0].get("function_name", "").lower()


def comparisons(tree: Node, columns_of: Callable[[Scope, Node], list[Column]]) -> list[Comparison]:
    """`columns_of` gives the columns of a table or file in a FROM, or none if they are unknown."""
    tracer = _Tracer(columns_of)
    tracer.query(tree, _Names([], {}))
    return tracer.found


def stored_columns(tables: Iterable[LakeTable], scope: Scope, source: Node) -> list[Column]:
    """The columns of a name that stands for some tables, one for each species."""
    origins: dict[str, list[Origin]] = {}
    for table in tables:
        for name in table.schema.names:
            origins.setdefault(name.lower(), []).append(Stored(table, name, scope, source))
    return list(itertools.starmap(Column, origins.items()))
