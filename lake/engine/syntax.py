"""Read what a query names and asks for from DuckDB's own parse tree, and edit its text."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from omicwb.errors import UsageError
from omicwb.lake.engine import connections

Node = dict[str, Any]
Choice = list[tuple[str, Any]]
"""Columns, each with a list of values or a slice, all of which a row must meet."""

_CURLY_QUOTE = re.compile("[\u2018\u2019\u201c\u201d]")
_QUOTED = r"""'[^']*'|"[^"]*"|\$\$.*?\$\$|--[^\n]*|/\*.*?\*/"""  # or a comment
TOKEN = re.compile(rf"{_QUOTED}|[\w\x80-\xff]+|\S".encode(), re.S)
_BLANK = r"(?:\s|--[^\n]*|/\*.*?\*/)*+"


def _is_pivot(connection: Any, query: str) -> bool:
    """Tell whether a query is a SELECT, but for the types that DuckDB creates to run a PIVOT."""
    statements = connection.extract_statements(query)
    if not re.match(rf"{_BLANK}(pivot|with|select|from|\()", query, re.I | re.S):
        return False
    *preparations, last = (str(each.type).rpartition(".")[2] for each in statements)
    return last in ("SELECT", "MULTI") and set(preparations) <= {"CREATE"}


def parse(connection: Any, query: str) -> Node | None:
    """Parse one query. Give None for one that DuckDB can run but not describe, such as a PIVOT."""
    options = "skip_null := true, skip_empty := true"
    connection.execute(f"SELECT json_serialize_sql({connections.literal(query)}, {options})")
    [(serialized,)] = connection.fetchall()
    try:
        parsed = json.loads(serialized)
    except RecursionError:
        raise UsageError("the query is nested too deeply") from None
    if _CURLY_QUOTE.search(re.sub(_QUOTED, "", query, flags=re.S)):
        raise UsageError("the query has curly quotes; type straight ones, as in 'brain'")
    if parsed["error"]:
        if _is_pivot(connection, query):  # which raises a syntax error, and shows its place
            return None
        raise UsageError(connections.ONLY_QUERIES)
    if len(statements := parsed.get("statements", [])) != 1:
        raise UsageError(f"give one query, not {len(statements)}")
    tree: Node = statements[0]["node"]
    if any("query" not in node for node in of_type(tree, "SHOW_REF")):
        raise UsageError("SHOW does not see the lake; `omicwb lake ls` lists its tables")
    return tree


def explain_prefix(query: str) -> str:
    """Give the EXPLAIN or EXPLAIN ANALYZE that a query begins with, if any."""
    prefix = re.match(rf"{_BLANK}explain\s+(analy[sz]e\s+)?", query, re.I | re.S)
    return prefix[0] if prefix else ""


def walk(tree: Any, into: Callable[[Node], bool] = lambda node: True) -> Iterator[Node]:
    """Visit every node, parents first. Below the root, enter only those that pass `into`."""
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            stack += reversed(node)
        elif isinstance(node, dict):
            yield node
            if "literal" not in node and (node is tree or into(node)):
                stack += [part for part in reversed(node.values()) if type(part) in (dict, list)]


def of_type(tree: Any, *types: str) -> list[Node]:
    """List the nodes of some types, such as BASE_TABLE."""
    return [node for node in walk(tree) if node.get("type") in types]


def table_name(source: Node) -> tuple[str, str]:
    """Give the schema and the name of a table in a FROM, in lower case."""
    return source.get("schema_name", "").lower(), source.get("table_name", "").lower()


def function_name(call: Node) -> str:
    """Give the name of the function that a node calls, in lower case, or an empty text."""
    return str(call.get("function_name", "")).lower()


def withs(tree: Node) -> dict[str, Node]:
    """Give what WITH defines, by name."""
    maps = (node["cte_map"].get("map", ()) for node in walk(tree) if "cte_map" in node)
    return {entry["key"].lower(): entry["value"] for entries in maps for entry in entries}


def hides_queries(tree: Node) -> bool:
    """Tell whether a table function may read a table that the query names only in a text."""
    called = (function_name(source["function"]) for source in of_type(tree, "TABLE_FUNCTION"))
    return any(name.startswith(("query", "histogram", "json_execute")) for name in called)


class Edit(NamedTuple):
    """New text for the bytes of a query from `start` to `stop`."""

    start: int
    stop: int
    text: str


def span(query: str, node: Node) -> tuple[int, int]:
    """Find an expression's bytes. Its own place may be only its operator's, as for `::`."""
    placed = [part for part in walk(node) if part.get("query_location_length")]
    start = min(part["query_location"] for part in placed)
    stop = max(part["query_location"] + part["query_location_length"] for part in placed)
    if len(placed) == 1:
        return start, stop
    # Brackets are in no node, so the span is widened until its own are balanced.
    data = query.encode()
    steps = ({b"(": 1, b")": -1}.get(token, 0) for token in TOKEN.findall(data, start, stop))
    depths = list(itertools.accumulate(steps, initial=0))
    for _ in range(-min(depths)):
        start = data.rindex(b"(", 0, start)
    for _ in range(depths[-1] - min(depths)):
        stop = data.index(b")", stop) + 1
    return start, stop


def edit(query: str, edits: Iterable[Edit]) -> str:
    """Apply edits, which must not overlap."""
    data = query.encode()
    pieces, position = [], 0
    for start, stop, text in sorted(set(edits)):
        if start < position:
            raise UsageError("nested comparisons have ids in another letter case than is stored")
        pieces += [data[position:start], text.encode()]
        position = stop
    return b"".join([*pieces, data[position:]]).decode()


def fill(query: str, tree: Node | None, params: Sequence[Any] | Mapping[str, Any]) -> str:
    """Put values in the place of parameters, where they can prune like any other."""
    if tree is None or isinstance(params, str):
        raise UsageError("give parameters as a list or a dict, and none to a PIVOT")
    named = params.items() if isinstance(params, Mapping) else enumerate(params, 1)
    values = {str(name).lower(): value for name, value in named}
    places = [(node["identifier"].lower(), node) for node in of_type(tree, "VALUE_PARAMETER")]
    if (wanted := {name for name, _ in places}) != set(values):
        raise UsageError(
            f"the query has the parameters {sorted(wanted)}, and was given {sorted(values)}"
        )
    literals = {name: f" {connections.literal(value)} " for name, value in values.items()}
    return edit(query, [Edit(*span(query, node), literals[name]) for name, node in places])


def constant(node: Node) -> str | int | None:
    """Give the value of a plain text or whole number, and None for any other expression."""
    literal = node.get("literal", {}) if node["class"] == "CONSTANT" else {}
    if literal.get("kind") == "INTEGER" and re.fullmatch(r"-?\d+", literal["text"]):
        return int(literal["text"])
    return str(literal.get("text", "")) if literal.get("kind") == "STRING" else None


def expressions(tree: Any) -> Iterator[Node]:
    """Find the outermost expressions within a node or a list."""
    nodes = walk(tree, lambda node: "class" not in node)
    return (node for node in nodes if "class" in node and node is not tree)


def owner(call: Node) -> list[str]:
    """Give the `gene` of `gene.lower()`, which is parsed as a function in the schema `gene`."""
    path = call.get("qualified_name", {}).get("path", [])[:-1] if "function_name" in call else []
    return [] if path == ["main"] else path


def operands(node: Node) -> list[Node]:
    """List the arguments of a function, or the parts of any other expression."""
    if "function_name" not in node:
        return list(expressions(node))
    given = [argument["expression"] for argument in node.get("arguments", ())]
    if column := owner(node):
        given.insert(0, {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": column})
    return given


def arguments(call: Node, *names: str) -> list[Node] | None:
    """List the arguments of a call to one of these functions. Give None for any other node."""
    if function_name(call) not in names:
        return None
    return [argument["expression"] for argument in call.get("arguments", ())]


def _list_and_item(node: Node) -> list[Node]:
    """Give the two sides of `item IN list` or `item = ANY(list)`."""
    if node.get("subquery_type") == "ANY" and node["comparison_type"] == "COMPARE_EQUAL":
        # A list becomes a SELECT of its own, with no place in the text.
        first = node["subquery"]["node"].get("select_list", [{}])[0]
        lists = None if first.get("query_location_length") else arguments(first, "unnest")
        return [*(lists or ()), node["child"]]
    return arguments(node, "contains", "list_contains") or []


def listed(node: Node) -> list[Node]:
    """List the items in `x IN (items)`, `x IN [items]` or `x = ANY([items])`."""
    if node.get("type") in ("COMPARE_IN", "COMPARE_NOT_IN"):
        return list(node["children"][1:])
    sides = _list_and_item(node)
    return (arguments(sides[0], "list_value") or []) if len(sides) == 2 else []


def sought(node: Node) -> Node:
    """Give the `x` of a test that has `listed` items."""
    item: Node = node["children"][0] if node["type"] == "COMPARE_IN" else _list_and_item(node)[1]
    return item


@dataclass(frozen=True)
class Scope:
    """One SELECT, and what is in its FROM."""

    node: Node
    sources: list[Node]
    joins: list[Node]

    @classmethod
    def of(cls, select: Node) -> "Scope":
        """Take a SELECT's FROM apart."""
        sources, joins = [], []
        stack = [select.get("from_table", {})]
        while stack:
            node = stack.pop()
            if node.get("type") == "JOIN":
                joins.append(node)
                stack += node["left"], node["right"]
            else:
                sources.append(node)
        return cls(select, sources, joins)

    def column(self, reference: Node, source: Node) -> str | None:
        """Name, in lower case, the column of `source` that a reference could mean."""
        if "column_name_alias" in source or any("alias" in join for join in self.joins):
            return None
        *prefix, column = (word.lower() for word in reference["column_names"])
        schema, table = table_name(source)
        prefixes = [[source["alias"].lower()]] if "alias" in source else [[schema, table], [table]]
        return column if not prefix or prefix in prefixes else None


def columns_named(tree: Node) -> set[str] | None:
    """List every word that could be a column which the query reads, or None for any column."""
    words, last_words, tables = set[str](), set[str](), set[str]()
    for node in walk(tree):
        if (
            node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
            or node.get("type") == "PIVOT"
            or node.get("ref_type") == "NATURAL"
            or "column_name_alias" in node
        ):
            return None
        if node.get("type") == "BASE_TABLE":
            tables.add((node.get("alias") or node["table_name"]).lower())
        names = [word.lower() for word in node.get("column_names", owner(node))]
        words.update(names, map(str.lower, node.get("using_columns", ())))
        last_words.update(names[-1:])
    return None if last_words & tables else words  # a table's name stands for its whole row
