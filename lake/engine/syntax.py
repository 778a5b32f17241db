"""What a query names and asks for, read from DuckDB's own parse of it."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.lake.engine import connections

Node = dict[str, Any]
Choice = list[tuple[str, Any]]
"""Columns, each with a list of values or a slice, all of which a row must meet."""

MOST_CHOICES = 32
_MATCHED_ONLY = {"INNER": ("left", "right"), "LEFT": ("right",), "RIGHT": ("left",)}
_CURLY = "\u2018\u2019\u201c\u201d"
_QUOTED = r"""'[^']*'|"[^"]*"|\$\$.*?\$\$|--[^\n]*|/\*.*?\*/"""
TOKEN = re.compile(rf"{_QUOTED}|[\w\x80-\xff]+|\S".encode(), re.S)
_SKIPPED = r"(?:\s|--[^\n]*|/\*.*?\*/)*+"


def parse(connection: Any, query: str) -> Node | None:
    """None for a query that DuckDB can run but not describe, such as a PIVOT."""
    options = "skip_null := true, skip_empty := true"
    text = connection.execute(f"SELECT json_serialize_sql({connections.literal(query)}, {options})")
    try:
        parsed = json.loads(text.fetchall()[0][0])
    except RecursionError:
        raise UsageError("the query is nested too deeply") from None
    if re.search(f"[{_CURLY}]", re.sub(_QUOTED, "", query, flags=re.S)):
        raise UsageError("the query has curly quotes; type straight ones, as in 'brain'")
    if parsed.get("error_type") == "parser":
        connection.extract_statements(query)  # raises, and shows the place
    if parsed["error"]:
        first = re.match(rf"{_SKIPPED}(pivot|with|select|from|\()", query, re.I | re.S)
        kinds = [str(x.type).rpartition(".")[2] for x in connection.extract_statements(query)]
        if first and kinds[-1] in ("SELECT", "MULTI") and {*kinds[:-1]} <= {"CREATE"}:
            return None
        raise UsageError(connections.ONLY_QUERIES)
    if len(statements := parsed.get("statements", [])) != 1:
        raise UsageError(f"give one query, not {len(statements)}")
    tree: Node = statements[0]["node"]
    if any("query" not in node for node in of_type(tree, "SHOW_REF")):
        raise UsageError("SHOW does not see the lake; `omicwb lake ls` lists its tables")
    return tree


def explain_prefix(query: str) -> str:
    found = re.match(rf"{_SKIPPED}explain\s+(analy[sz]e\s+)?", query, re.I | re.S)
    return found[0] if found else ""


def walk(tree: Any, into: Callable[[Node], bool] = lambda node: True) -> Iterator[Node]:
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            stack += reversed(node)
        elif isinstance(node, dict):
            yield node
            if "literal" not in node and (node is tree or into(node)):
                stack += reversed([x for x in node.values() if isinstance(x, dict | list)])


def of_type(tree: Any, *types: str) -> list[Node]:
    return [node for node in walk(tree) if node.get("type") in types]


def table_name(source: Node) -> tuple[str, str]:
    return source.get("schema_name", "").lower(), source.get("table_name", "").lower()


def withs(tree: Node) -> dict[str, Node]:
    """What WITH defines, by name."""
    maps = (node["cte_map"].get("map", ()) for node in walk(tree) if "cte_map" in node)
    return {entry["key"].lower(): entry["value"] for entries in maps for entry in entries}


def hides_queries(tree: Node) -> bool:
    """Whether a table function may read a table that the query names only in a text."""
    called = (x["function"].get("function_name", "") for x in of_type(tree, "TABLE_FUNCTION"))
    return any(re.match("query|histogram|json_execute", name.lower()) for name in called)


class Edit(NamedTuple):
    """New text for the bytes of a query from `start` to `stop`."""

    start: int
    stop: int
    text: str


def span(query: str, node: Node) -> tuple[int, int]:
    """Find an expression's bytes. Its own place may be only its operator's, as for `::`."""
    placed = [x for x in walk(node) if x.get("query_location_length")]
    start = min(x["query_location"] for x in placed)
    stop = max(x["query_location"] + x["query_location_length"] for x in placed)
    if len(placed) == 1:
        return start, stop
    data = query.encode()
    steps = ((x == b"(") - (x == b")") for x in TOKEN.findall(data, start, stop))
    depths = [0, *itertools.accumulate(steps)]
    for _ in range(-min(depths)):
        start = data.rindex(b"(", 0, start)
    for _ in range(depths[-1] - min(depths)):
        stop = data.index(b")", stop) + 1
    return start, stop


def edit(query: str, edits: Iterable[Edit]) -> str:
    data, pieces, at = query.encode(), [], 0
    for start, stop, text in sorted(set(edits)):
        if start < at:
            raise UsageError("nested comparisons have ids in another letter case than is stored")
        pieces += [data[at:start], text.encode()]
        at = stop
    return b"".join([*pieces, data[at:]]).decode()


def fill(query: str, tree: Node | None, params: Sequence[Any] | Mapping[str, Any]) -> str:
    """Put values in the place of parameters, where they can prune like any other."""
    if tree is None or isinstance(params, str):
        raise UsageError("give parameters as a list or a dict, and none to a PIVOT")
    named = params.items() if isinstance(params, Mapping) else enumerate(params, 1)
    values = {str(name).lower(): value for name, value in named}
    places = of_type(tree, "VALUE_PARAMETER")
    if (wanted := {node["identifier"].lower() for node in places}) != set(values):
        raise UsageError(
            f"the query has the parameters {sorted(wanted)}, and was given {sorted(values)}"
        )
    literals = {name: f" {connections.literal(value)} " for name, value in values.items()}
    return edit(query, [Edit(*span(query, x), literals[x["identifier"].lower()]) for x in places])


def constant(node: Node) -> str | int | None:
    found = node.get("literal", {}) if node["class"] == "CONSTANT" else {}
    if found.get("kind") == "INTEGER" and re.fullmatch(r"-?\d+", found["text"]):
        return int(found["text"])
    return str(found.get("text", "")) if found.get("kind") == "STRING" else None


def expressions(tree: Any) -> Iterator[Node]:
    """The outermost expressions within a node or a list."""
    found = walk(tree, lambda node: "class" not in node)
    return (node for node in found if "class" in node and node is not tree)


def owner(call: Node) -> list[str]:
    """The `gene` of `gene.lower()`, which is parsed as a function in the schema `gene`."""
    path = call.get("qualified_name", {}).get("path", [])[:-1] if "function_name" in call else []
    return [] if path == ["main"] else path


def operands(node: Node) -> list[Node]:
    """The arguments of a function, or the parts of any other expression."""
    if "function_name" not in node:
        return list(expressions(node))
    column = {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": owner(node)}
    given = [argument["expression"] for argument in node.get("arguments", ())]
    return [column, *given] if owner(node) else given


def arguments(call: Node, *names: str) -> list[Node] | None:
    if call.get("function_name", "").lower() not in names:
        return None
    return [argument["expression"] for argument in call.get("arguments", ())]


def _list_and_item(node: Node) -> list[Node]:
    """The two sides of `item IN list` or `item = ANY(list)`."""
    if node.get("subquery_type") == "ANY" and node["comparison_type"] == "COMPARE_EQUAL":
        # A list becomes a SELECT of its own, with no place in the text.
        first = node["subquery"]["node"].get("select_list", [{}])[0]
        lists = None if first.get("query_location_length") else arguments(first, "unnest")
        return [*(lists or ()), node["child"]]
    return arguments(node, "contains", "list_contains") or []


def listed(node: Node) -> list[Node]:
    """The items of the list in `x IN (items)`, `x IN [items]` or `x = ANY([items])`."""
    if node.get("type") in ("COMPARE_IN", "COMPARE_NOT_IN"):
        return list(node["children"][1:])
    sides = _list_and_item(node)
    return (arguments(sides[0], "list_value") or []) if len(sides) == 2 else []


def _membership(node: Node) -> tuple[list[Node], list[Node]]:
    """The columns and the values of a test that one of the columns has one of the values."""
    if node["type"] == "COMPARE_EQUAL" and "left" in node:
        one, several = node["left"], [node["right"]]
    elif node["type"] != "COMPARE_NOT_IN" and (several := listed(node)):
        one = node["children"][0] if node["type"] == "COMPARE_IN" else _list_and_item(node)[1]
    else:
        return [], []
    columns, values = ([one], several) if one["class"] == "COLUMN_REF" else (several, [one])
    return (columns, values) if all(x["class"] == "COLUMN_REF" for x in columns) else ([], [])


def _bounds(node: Node) -> tuple[Node, Node | None, Node | None] | None:
    if node["type"] == "COMPARE_BETWEEN":
        return node["input"], node["lower"], node["upper"]
    if node["class"] != "COMPARISON" or not re.match("COMPARE_(LESS|GREATER)", node["type"]):
        return None
    small, large = (node["left"], node["right"])[:: 1 if "LESS" in node["type"] else -1]
    return (small, None, large) if small["class"] == "COLUMN_REF" else (large, small, None)


def choices(
    node: Node | None, column_of: Callable[[Node], tuple[str, type] | None]
) -> list[Choice]:
    """Alternatives, one of which every row that passes a filter meets. `[[]]` is any row.

    `column_of` gives a reference's column and its type, if it is one of the table in question.
    """
    if node is None:
        return [[]]
    if node["type"] == "CONJUNCTION_OR":
        found = [choice for child in node["children"] for choice in choices(child, column_of)]
        lists: dict[str, list[Any]] = {}
        others = []
        for choice in found:
            if len(choice) == 1 and isinstance(choice[0][1], list):
                lists.setdefault(choice[0][0], []).extend(choice[0][1])
            else:
                others.append(choice)
        found = [[item] for item in lists.items()] + others
        return found if all(found) and len(found) <= MOST_CHOICES else [[]]
    if node["type"] == "CONJUNCTION_AND":
        found = [[]]
        for more in (choices(child, column_of) for child in node["children"]):
            if len(found) * len(more) <= MOST_CHOICES:
                found = [a + b for a in found for b in more]
        return found
    references, items = _membership(node)
    if references:
        columns, values = list(map(column_of, references)), list(map(constant, items))
        if all(x and all(type(value) is x[1] for value in values) for x in columns):
            return [[(column[0], list(values))] for column in filter(None, columns)]
    elif (bounds := _bounds(node)) and bounds[0]["class"] == "COLUMN_REF":
        # One end can change how the other compares, as by COLLATE, so both must be plain.
        column, given = column_of(bounds[0]), filter(None, bounds[1:])
        if column and all(type(constant(end)) is column[1] for end in given):
            return [[(column[0], slice(*(end and constant(end) for end in bounds[1:])))]]
    return [[]]


@dataclass(frozen=True)
class Scope:
    """One SELECT, and what is in its FROM."""

    node: Node
    sources: list[Node]
    joins: list[Node]

    @classmethod
    def of(cls, select: Node) -> "Scope":
        sources, joins, stack = [], [], [select.get("from_table", {})]
        while stack:
            if (node := stack.pop()).get("type") == "JOIN":
                joins.append(node)
                stack += node["left"], node["right"]
            else:
                sources.append(node)
        return cls(select, sources, joins)

    def column(self, reference: Node, source: Node) -> str | None:
        """The name, in lower case, of the column of `source` that a reference could mean."""
        *table, column = (word.lower() for word in reference["column_names"])
        own = [x.lower() for x in (source.get("schema_name", ""), source.get("table_name", ""))]
        spellings = [[source["alias"].lower()]] if "alias" in source else [own, own[1:]]
        renamed = "column_name_alias" in source or any("alias" in join for join in self.joins)
        return column if not renamed and (not table or table in spellings) else None

    def needs(self, source: Node, columns: Sequence[pa.Field]) -> list[Choice]:
        """What WHERE and its own ON ask of the rows of `source`, in terms of `columns`."""
        texts = {x.name.lower(): (x.name, str) for x in columns if x.type == pa.string()}
        numbers = {x.name.lower(): (x.name, int) for x in columns if pa.types.is_integer(x.type)}

        def column_of(reference: Node) -> tuple[str, type] | None:
            name = self.column(reference, source)
            if name and self._can_filter_early(source, reference):
                return texts.get(name) or numbers.get(name)
            return None

        filters = [self.node.get("where_clause")] + [
            join.get("condition")
            for join in self.joins
            if any(join[side] is source for side in _MATCHED_ONLY.get(join["join_type"], ()))
        ]
        return choices({"type": "CONJUNCTION_AND", "children": filters}, column_of)

    def _can_filter_early(self, source: Node, reference: Node) -> bool:
        """Whether a row of `source` that a filter would drop can be dropped before the joins."""
        merged = {x.lower() for join in self.joins for x in join.get("using_columns", ())}
        natural = any(join["ref_type"] == "NATURAL" for join in self.joins)
        names = reference["column_names"]
        return (
            not any("sample" in node for node in (self.node, source, *self.joins))
            and all(join["ref_type"] in ("REGULAR", "CROSS", "NATURAL") for join in self.joins)
            and all(join["join_type"] in ("INNER", "LEFT", "RIGHT", "FULL") for join in self.joins)
            and (len(names) > 1 or not (natural or names[0].lower() in merged))
        )


def columns_named(tree: Node) -> set[str] | None:
    """Every word that could be a column which the query reads; None if it could read any."""
    words, last_words = set[str](), set[str]()
    for node in walk(tree):
        if (
            node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
            or node.get("type") == "PIVOT"
            or node.get("ref_type") == "NATURAL"
            or "column_name_alias" in node
        ):
            return None
        names = [word.lower() for word in node.get("column_names", owner(node))]
        words |= {*names, *map(str.lower, node.get("using_columns", ()))}
        last_words |= {*names[-1:]}
    tables = {(x.get("alias") or x["table_name"]).lower() for x in of_type(tree, "BASE_TABLE")}
    return None if last_words & tables else words  # a table's name stands for its whole row
