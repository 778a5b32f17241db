"""Take apart and build the SELECTs of DuckDB's parse tree, so that one can be split in two.

One half runs near the rows, in PostgreSQL or on a cluster's workers. The other reads its answer.
"""

import json
from collections.abc import Callable
from typing import Any

from omicwb.lake.engine import connections, syntax
from omicwb.lake.engine.syntax import Node


def changed(tree: Any, change: Callable[[Node], Node | None]) -> Any:
    """Copy a tree, letting `change` replace any node."""
    if isinstance(tree, list):
        return [changed(item, change) for item in tree]
    if not isinstance(tree, dict):
        return tree
    return change(tree) or {key: changed(value, change) for key, value in tree.items()}


def without(node: Node, *keys: str) -> Node:
    """Copy a node, leaving out some of its clauses."""
    return {key: value for key, value in node.items() if key not in keys}


def unparse(connection: Any, query: Node) -> str:
    """Write a query's tree as SQL."""
    document = json.dumps({"error": False, "statements": [{"node": query}]})
    text = connection.sql(f"SELECT json_deserialize_sql({connections.literal(document)})")
    return str(text.fetchall()[0][0])


def outline(tree: Node | None) -> list[Node]:
    """List each node's own values and its numbers of children, without places in the text."""
    outlines = []
    for node in syntax.walk(tree):
        own: Node = {}
        for key, value in node.items():
            if isinstance(value, list) and value and isinstance(value[0], dict):
                own[key] = len(value)
            elif isinstance(value, dict):
                own[key] = value if key == "literal" else None
            elif "location" not in key:
                own[key] = value
        outlines.append(own)
    return outlines


def survives(connection: Any, tree: Node) -> bool:
    """Tell whether DuckDB reads its own text of a tree as that tree, as a rewrite needs."""
    return outline(syntax.parse(connection, unparse(connection, tree))) == outline(tree)


def select(items: list[Node], source: Node | None = None, tests: list[Node] | None = None) -> Node:
    """Make the node of a SELECT."""
    node: Node = {"type": "SELECT_NODE", "cte_map": {}, "aggregate_handling": "STANDARD_HANDLING"}
    node |= {"select_list": items, "from_table": source or {"type": "EMPTY"}}
    if tests:
        node["where_clause"] = conjunction(tests)
    return node


def conjunction(tests: list[Node]) -> Node:
    """Join one or more tests by AND."""
    joined = {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": tests}
    return joined if len(tests) > 1 else tests[0]


def conjuncts(test: Node | None) -> list[Node]:
    """Split a test into those that it joins by AND."""
    if test and test["type"] == "CONJUNCTION_AND":
        return [part for child in test["children"] for part in conjuncts(child)]
    return [test] if test else []


def reference(*words: str) -> Node:
    """Make the node of a column's name."""
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": list(words)}


def table(name: str, alias: str) -> Node:
    """Make the node of a table in a FROM."""
    path = {"path": [name]}
    return {"type": "BASE_TABLE", "table_name": name, "qualified_name": path, "alias": alias}


def is_named(source: Node) -> bool:
    """Tell whether a query can refer to an entry of its FROM by a word."""
    return "alias" in source or "table_name" in source


def alias_of(table: Node) -> str:
    """Give the word by which a query refers to a table."""
    return str(table.get("alias") or table["table_name"])


def is_star(node: Node) -> bool:
    """Tell whether an item is `*` or `table.*`, with no EXCLUDE, REPLACE, RENAME or COLUMNS."""
    plain = {"class", "type", "columns", "relation_name", "query_location", "query_location_length"}
    return node["class"] == "STAR" and not node["columns"] and {*node} <= plain


def is_all(key: Node) -> bool:
    """Tell whether the key of an ORDER BY is ALL."""
    return key.get("class") == "STAR" and key["columns"] and is_star(key | {"columns": False})


def output_name(item: Node) -> str | None:
    """Give an item's name in the result, or None if DuckDB names it after its text."""
    name: str | None = item.get("alias") or item.get("column_names", [None])[-1]
    return name


def modifier(select: Node, kind: str) -> Node | None:
    """Find a query's ORDER, LIMIT or DISTINCT."""
    for found in select.get("modifiers", ()):
        if found["type"] == f"{kind}_MODIFIER":
            return dict(found)
    return None


def group_keys(
    select: Node, items: list[Node], is_key: Callable[[Node], bool]
) -> list[Node] | None:
    """List what a SELECT groups by, with the `items` that its numbers stand for.

    `is_key` picks the items of a GROUP BY ALL. Give None if there are several sets of keys.
    """
    if select["aggregate_handling"] != "STANDARD_HANDLING":
        return list(filter(is_key, items))
    keys = select.get("group_expressions", [])
    if select.get("group_sets", []) not in ([], [list(range(len(keys)))]):
        return None
    numbered: dict[object, Node] = dict(enumerate(items, 1))
    return [numbered.get(syntax.constant(key), key) for key in keys]
