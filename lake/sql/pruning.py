"""Work out from a query's filters which rows of a table it can need."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.lake.engine import syntax
from omicwb.lake.engine.syntax import Choice, Node, Scope

MOST_CHOICES = 32
# The sides of a join whose rows count only if they meet its ON.
_MATCHED_ONLY = {"INNER": ("left", "right"), "LEFT": ("right",), "RIGHT": ("left",)}


class _Key(NamedTuple):
    """A column that can prune, and the Python type of the constants that it is compared with."""

    name: str
    type: type


class _Bounds(NamedTuple):
    value: Node
    lower: Node | None
    upper: Node | None


KeyOf = Callable[[Node], _Key | None]
"""Gives the column that an expression is, if it is one that can prune the table in question."""


def _equalities(node: Node, key_of: KeyOf) -> list[Choice] | None:
    """Read `column = 1`, `column IN (1, 2)` or `1 IN (column, other)`."""
    if node["type"] == "COMPARE_EQUAL" and "left" in node:
        one, several = node["left"], [node["right"]]
    elif node["type"] != "COMPARE_NOT_IN" and (several := syntax.listed(node)):
        one = syntax.sought(node)
    else:
        return None
    columns, items = ([one], several) if one["class"] == "COLUMN_REF" else (several, [one])
    values = list(map(syntax.constant, items))
    choices: list[Choice] = []
    for key in map(key_of, columns):
        if key is None or any(type(value) is not key.type for value in values):
            return None
        choices.append([(key.name, values)])
    return choices


def _bounds(node: Node) -> _Bounds | None:
    if node["type"] == "COMPARE_BETWEEN":
        return _Bounds(node["input"], node["lower"], node["upper"])
    if node["class"] != "COMPARISON":
        return None
    if node["type"].startswith("COMPARE_LESS"):
        small, large = node["left"], node["right"]
    elif node["type"].startswith("COMPARE_GREATER"):
        small, large = node["right"], node["left"]
    else:
        return None
    if small["class"] == "COLUMN_REF":
        return _Bounds(small, None, large)
    return _Bounds(large, small, None)


def _inequality(node: Node, key_of: KeyOf) -> list[Choice] | None:
    """Read `column < 1` or `column BETWEEN 1 AND 2`, as a slice that includes its ends."""
    if not (bounds := _bounds(node)) or not (key := key_of(bounds.value)):
        return None
    ends = bounds.lower, bounds.upper
    # One end can change how the other compares, as by COLLATE, so both must be plain.
    if any(end and type(syntax.constant(end)) is not key.type for end in ends):
        return None
    return [[(key.name, slice(*(end and syntax.constant(end) for end in ends)))]]


def _any_of(children: list[Node], key_of: KeyOf) -> list[Choice]:
    lists: dict[str, list[Any]] = {}  # so that a long chain of OR is one choice
    others = []
    for child in children:
        for choice in _choices(child, key_of):
            match choice:
                case [(column, list(values))]:
                    lists.setdefault(column, []).extend(values)
                case _:
                    others.append(choice)
    choices = [[entry] for entry in lists.items()] + others
    return choices if all(choices) and len(choices) <= MOST_CHOICES else [[]]


def _all_of(children: list[Node], key_of: KeyOf) -> list[Choice]:
    choices: list[Choice] = [[]]
    for child in children:
        more = _choices(child, key_of)
        if len(choices) * len(more) <= MOST_CHOICES:
            choices = [earlier + later for earlier in choices for later in more]
    return choices


def _choices(node: Node, key_of: KeyOf) -> list[Choice]:
    if node["type"] == "CONJUNCTION_OR":
        return _any_of(node["children"], key_of)
    if node["type"] == "CONJUNCTION_AND":
        return _all_of(node["children"], key_of)
    return _equalities(node, key_of) or _inequality(node, key_of) or [[]]


def _can_filter_early(scope: Scope, source: Node, reference: Node) -> bool:
    """Tell whether a row of `source` that a filter would drop can be dropped before the joins."""
    if any("sample" in node for node in (scope.node, source, *scope.joins)):
        return False
    first_word, *more_words = reference["column_names"]
    for join in scope.joins:
        if join["ref_type"] not in ("REGULAR", "CROSS", "NATURAL"):
            return False
        if join["join_type"] not in ("INNER", "LEFT", "RIGHT", "FULL"):
            return False
        shared = [name.lower() for name in join.get("using_columns", ())]
        may_be_merged = join["ref_type"] == "NATURAL" or first_word.lower() in shared
        if may_be_merged and not more_words:
            return False
    return True


def needed_at(scope: Scope, source: Node, columns: Sequence[pa.Field]) -> list[Choice]:
    """List alternatives, one of which each row of `source` that WHERE and ON keep must meet.

    They test only `columns`. `[[]]` stands for any row.
    """
    keys = {}
    for field in columns:
        if field.type == pa.string():
            keys[field.name.lower()] = _Key(field.name, str)
        elif pa.types.is_integer(field.type):
            keys[field.name.lower()] = _Key(field.name, int)

    def key_of(node: Node) -> _Key | None:
        if node["class"] != "COLUMN_REF" or not _can_filter_early(scope, source, node):
            return None
        return keys.get(scope.column(node, source) or "")

    filters = [scope.node.get("where_clause")]
    for join in scope.joins:
        if any(join[side] is source for side in _MATCHED_ONLY.get(join["join_type"], ())):
            filters.append(join.get("condition"))
    return _all_of([test for test in filters if test], key_of)


def needed(tree: Node | None, name: tuple[str, str], schema: pa.Schema) -> list[Choice]:
    """List what all the places that name a table need of it between them."""
    nodes = syntax.of_type(tree, "BASE_TABLE", "SELECT_NODE")
    scopes = [Scope.of(node) for node in nodes if node["type"] == "SELECT_NODE"]
    places = [
        (scope, source)
        for scope in scopes
        for source in scope.sources
        if syntax.table_name(source) == name
    ]
    if len(places) != sum(syntax.table_name(node) == name for node in nodes):
        return [[]]  # it is also named outside a SELECT's FROM, as by a PIVOT
    choices = [choice for scope, source in places for choice in needed_at(scope, source, schema)]
    return choices if choices and all(choices) else [[]]
