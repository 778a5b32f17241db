"""Which columns of lake tables a name in a query stands for."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from omicwb.lake import syntax
from omicwb.lake.stored import LakeTable
from omicwb.lake.syntax import Node, Scope

Tables = Callable[[Node], list[LakeTable]]
Rows = Callable[[Node], "list[Given] | None"]
"""The columns of a source that is the user's own table or file, or None."""

# Functions whose result is any of their arguments or items, or the first.
_OF_ALL = "least greatest ifnull list_value array_value list_concat"
_OF_FIRST = (
    "min max first last any_value arbitrary arg_min arg_max min_by max_by mode lag lead"
    " first_value last_value list array_agg unnest list_distinct list_sort list_extract"
    " list_filter array_filter nullif trim ltrim rtrim"
)
# These often leave a whole id, as when they cut off an isoform.
_CUTTING = "split_part split string_split left right substr substring regexp_extract"
_REPLACING = "replace regexp_replace translate"
_JOINING = "concat concat_ws || format printf"
MAPPING = "list_transform list_apply array_transform array_apply apply"
# Any other function is taken to keep the letters of its arguments.
_OTHER_LETTERS = re.compile("lower|upper|[lu]case|md5|sha|hash|hex|base64|typeof|map_|element_at")
_NOTHING: Node = {"class": "CONSTANT", "type": "VALUE_CONSTANT"}


class Origin(NamedTuple):
    """A table's column, and the place in a FROM that names the table."""

    table: LakeTable
    column: str
    scope: Scope
    source: Node


class Text(NamedTuple):
    """A text that the query itself spells out."""

    node: Node
    text: str


class Given(NamedTuple):
    """A column of the user's own table or file. `values` reads it as arrays.

    It may leave out what cannot be, in another letter case, an id of the columns that it is given.
    """

    column: str
    values: Callable[[list[Origin]], Iterator[Any]]


class Piece(NamedTuple):
    """What a function has cut from a column or a text, or made of it."""

    of: Origin | Text


Found = Origin | Text | Given | Piece


def operands(call: Node) -> list[Node]:
    """A function's arguments, with the `gene` of `gene.trim()` as the first."""
    *path, _ = call.get("qualified_name", {}).get("path", [""])
    owner = {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": path}
    return [owner] * (path not in ([], ["main"])) + [
        x["expression"] for x in call.get("arguments", ())
    ]


def _lambda_items(tree: Node) -> dict[int, Node]:
    """For each use of a lambda's variable, the list that it runs through."""
    found = {}
    for call in syntax.of_type(tree, "FUNCTION"):  # the innermost comes last, and wins
        for items, function in itertools.pairwise(operands(call)[:2]):
            if function["class"] == "LAMBDA":
                names = [_label(x) for x in syntax.of_type(function["lhs"], "COLUMN_REF")]
                for use in syntax.of_type(function["expr"], "COLUMN_REF"):
                    if (name := use["column_names"][0].lower()) in names:
                        found[id(use)] = items if name == names[0] else _NOTHING
    return found


def _spelled_as(node: Node) -> list[Node]:
    """The expressions whose value, or one of whose items, `node` may be."""
    if node["class"] == "CAST":
        return [node["child"]]
    if node["class"] == "CASE":
        return [*(x["then_expr"] for x in node["case_checks"]), node["else_expr"]]
    if node["type"] in ("OPERATOR_COALESCE", "ARRAY_CONSTRUCTOR"):
        return list(node.get("children", ()))
    if node["type"] == "ARRAY_EXTRACT":
        return list(node["children"][:1])
    name, given = node.get("function_name", "").lower(), operands(node)
    if name in MAPPING.split():
        return [x["expr"] for x in given[1:] if x["class"] == "LAMBDA"]
    if name in _OF_FIRST.split():
        return given[:1]
    return given[1:] if name == "if" else given if name in _OF_ALL.split() else []


def _made_of(node: Node) -> tuple[list[Node], bool]:
    """The expressions that give `node` some of its letters, and whether it may be all of one."""
    if node["type"] == "ARRAY_SLICE":
        return node["children"][:1], True
    name, given = node.get("function_name", "").lower(), operands(node)
    if name in _REPLACING.split():
        is_recased = any(re.search("[A-Za-z]", str(syntax.constant(x) or "")) for x in given[2:3])
        return [] if is_recased else given[:1], True
    if name in _CUTTING.split():
        return given[:1], True
    if name not in _JOINING.split():  # a text may be a key or an option, as in doc->>'id'
        given = [x for x in given if x["class"] != "CONSTANT"]
    return [] if _OTHER_LETTERS.search(name) else given, False


def _label(item: Node) -> str:
    return str(item.get("alias") or item.get("column_names", [""])[-1]).lower()


def branches(query: Node) -> list[Node]:
    """The SELECTs of a UNION, or of anything like one."""
    if query["type"] == "SELECT_NODE":
        return [query]
    sides = query.get("children") or [query[x] for x in ("left", "right") if x in query]
    return [branch for side in sides for branch in branches(side)]


def _keeps(star: Node, name: str) -> bool:
    changed = [x["key"] for x in (*star.get("replace_list", ()), *star.get("rename_list", ()))]
    changed = [x["column"] if isinstance(x, dict) else x for x in changed]
    return name not in map(str.lower, [*changed, *star.get("exclude_list", ())])


class Origins:
    """Follows a column through aliases, subqueries, WITH, UNION and PIVOT.

    With `rows_of` it also passes functions that keep an id's letter case.
    """

    def __init__(self, tree: Node, tables_of: Tables, rows_of: Rows | None = None) -> None:
        self.tables_of, self._rows_of, self._withs = tables_of, rows_of, syntax.withs(tree)
        self.scopes = list(map(Scope.of, syntax.of_type(tree, "SELECT_NODE")))
        self._outer = {
            id(node): scope
            for scope in self.scopes
            for node in scope.expressions()
            if node.get("type") == "SELECT_NODE" and node is not scope.node
        }
        self._pivots = {
            id(x): Scope.of({"type": "SELECT_NODE", "from_table": x["source"]})
            for x in syntax.of_type(tree, "PIVOT")
        }
        self._items = _lambda_items(tree) if rows_of and syntax.of_type(tree, "LAMBDA") else {}
        self._seen: set[tuple[int, str | int]] = set()

    def of(self, scope: Scope, expression: Node) -> list[Found]:
        self._seen.clear()
        return self._expression(scope, expression)

    def of_output(self, query: Node, key: int) -> list[Found]:
        self._seen.clear()
        return self._output(query, key)

    def of_source(self, scope: Scope, source: Node, name: str) -> list[Found]:
        self._seen.clear()
        return list(self._source(scope, source, name.lower()))

    def _expression(self, scope: Scope, node: Node) -> list[Found]:
        if id(node) in self._items:
            return self._expression(scope, self._items[id(node)])
        if node["class"] == "COLUMN_REF":
            return self._column(scope, node["column_names"])
        if self._rows_of is None:
            return []
        if isinstance(text := syntax.constant(node), str):
            return [Text(node, text)]
        if node.get("subquery_type") == "SCALAR":
            return self._output(node["subquery"]["node"], 0)
        if whole := _spelled_as(node):
            return [x for part in whole for x in self._expression(scope, part)]
        parts, may_be_whole = _made_of(node)
        found = [x for part in parts for x in self._expression(scope, part)]
        pieces = [
            x if isinstance(x, Piece) else Piece(x) for x in found if not isinstance(x, Given)
        ]
        return [*(x for x in found if may_be_whole and isinstance(x, Origin | Given)), *pieces]

    def _column(self, scope: Scope, names: Sequence[str]) -> list[Found]:
        *owner, name = names = [word.lower() for word in names]
        sources = [
            x
            for x in scope.sources
            if x.get("type") != "EMPTY"
            and owner[-1:] in ([], [(x.get("alias") or x.get("table_name", "")).lower()])
        ]
        found = [y for x in sources for y in self._source(scope, x, name)]
        if found or not all(map(self.tables_of, sources)):
            return found
        if not owner and (id(scope.node), name) not in self._seen:
            found = self._output(scope.node, name)
        outer = self._outer.get(id(scope.node))
        return found or (self._column(outer, names) if outer else [])

    def _source(self, scope: Scope, source: Node, name: str | int) -> Iterator[Found]:
        """The origins of a source's column, by its name or its position."""
        named = "schema_name" not in source and self._withs.get(
            source.get("table_name", "").lower()
        )
        given = source.get("column_name_alias") or (named or {}).get("aliases", ())
        labels = list(map(str.lower, given))
        key = labels.index(str(name)) if name in labels else name

        def matches(at: int, label: str) -> bool:
            return key == at or (key == label.lower() and at >= len(labels))

        for table in self.tables_of(source):
            for at, column in enumerate(table.manifest.columns):
                if matches(at, column["name"]):
                    yield Origin(table, column["name"], scope, source)
        if query := named["query_node"] if named else source.get("subquery", {}).get("node"):
            yield from self._output(query, key)
        elif inner := self._pivots.get(id(source)):
            melted = name in [x.lower() for x in source.get("unpivot_names", ())]
            columns = syntax.of_type(source["pivots"], "COLUMN_REF") if melted else []
            for column in [x["column_names"] for x in columns] or [[str(name)]]:
                yield from self._column(inner, column)
        elif self._rows_of is None:
            return
        elif (own := self._rows_of(source)) is not None:
            yield from (x for at, x in enumerate(own) if matches(at, x.column))
        elif key in (0, "unnest") and (id(source), key) not in self._seen:
            self._seen.add((id(source), key))
            for items in syntax.arguments(source.get("function", {}), "unnest") or ():
                yield from self._expression(scope, items)

    def _output(self, query: Node, key: str | int) -> list[Found]:
        """The origins of a result's column, by its name or its position."""
        if (id(query), key) in self._seen:
            return []
        self._seen.add((id(query), key))
        selects, found = branches(query), []
        by_name = query.get("setop_type") == "UNION_BY_NAME"
        for branch in selects:
            scope, items = Scope.of(branch), branch.get("select_list", [])
            if rows := branch.get("from_table", {}).get("values"):
                at = next((x for x in range(len(rows[0])) if key in (x, f"col{x}")), len(rows[0]))
                found += [
                    y for x in rows for z in x[at : at + 1] for y in self._expression(scope, z)
                ]
                continue
            stars = [at for at, item in enumerate(items) if item["class"] == "STAR"]
            placed = items[: min(stars, default=None)]
            if branch is selects[0] and not by_name and key in (labels := [*map(_label, placed)]):
                key = labels.index(str(key))
            plain = stars == [0] and not items[0].keys() & {"exclude_list", "replace_list", "expr"}
            if isinstance(key, int) and plain and len(scope.sources) == 1:
                found += self._source(scope, scope.sources[0], key)
            for item in placed[key : key + 1] if isinstance(key, int) else items:
                if item["class"] != "STAR" and (isinstance(key, int) or _label(item) == key):
                    found += self._expression(scope, item)
                elif item["class"] == "STAR" and _keeps(item, str(key)):
                    owner = [item["relation_name"]] if "relation_name" in item else []
                    found += self._column(scope, [*owner, str(key)])
        return found
