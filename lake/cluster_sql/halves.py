"""Split a SELECT into the half that every task runs, and the half that merges their answers."""

from collections.abc import Callable
from typing import NamedTuple

from omicwb.lake.cluster_sql import allowed
from omicwb.lake.cluster_sql.allowed import UnsplittableError
from omicwb.lake.engine import selects, syntax
from omicwb.lake.engine.syntax import Node

ANSWER = "answer"  # what the driver's half calls the rows of all tasks
MOST_TOP_ROWS = 1 << 62  # that a LIMIT and its OFFSET may add up to


class Halves(NamedTuple):
    """Two SELECTs. The driver's names the workers' columns by `column_name`, and has no FROM."""

    workers: Node
    driver: Node
    merging: str
    """What the driver does with the answers, in words. Empty if they are the result as they are."""


def column_name(number: int) -> str:
    """Name a column of the workers' answer. They are numbered from 0."""
    return f"_c{number}"


def _column(number: int) -> Node:
    return selects.reference(ANSWER, column_name(number))


def _number(value: int) -> Node:
    literal = {"kind": "INTEGER", "text": str(value)}
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": literal}


def _call(function: str, *arguments: Node) -> Node:
    return {
        "class": "FUNCTION",
        "type": "FUNCTION",
        "function_name": function,
        "qualified_name": {"path": [function]},
        "arguments": [{"expression": argument} for argument in arguments],
        "order_bys": {"type": "ORDER_MODIFIER"},
    }


def _place_among(items: list[Node], wanted: Node) -> int | None:
    """Find the item that is the same expression, under any alias."""
    outline = selects.outline(selects.without(wanted, "alias"))
    for at, item in enumerate(items):
        is_alike = syntax.function_name(item) == syntax.function_name(wanted)  # a quick first test
        if is_alike and selects.outline(selects.without(item, "alias")) == outline:
            return at
    return None


def _word(node: Node) -> str:
    """Give the name that a node is, in lower case, if it is a name of one word."""
    words = node.get("column_names", ())
    return str(words[0]).lower() if len(words) == 1 else ""


def _is_surely_named(select: Node, word: str) -> bool:
    """Tell whether ORDER BY takes a word for the result's column, and not for one of the FROM."""
    tables = syntax.Scope.of(select).sources
    prefixes = [
        [],
        *([selects.alias_of(node).lower()] for node in tables if selects.is_named(node)),
    ]
    for item in select["select_list"]:
        if (selects.output_name(item) or "").lower() == word:  # unless it is a struct's field
            return "alias" in item or [one.lower() for one in item["column_names"][:-1]] in prefixes
    several = filter(allowed.multiplies, select["select_list"])
    return all(item["class"] == "STAR" and not item["columns"] for item in several)


def _place_in_result(key: Node, select: Node, names: list[str]) -> int | None:
    """Find the column of the result that the key of an ORDER BY means by its number or name."""
    if isinstance(number := syntax.constant(key), int):
        return number - 1
    words = [name.lower() for name in names]
    if (word := _word(key)) not in words:
        return None
    if words.count(word) > 1 or not _is_surely_named(select, word):
        raise UnsplittableError(f"ORDER BY {word} may mean several columns")
    return words.index(word)


def _with_orders(select: Node, change: Callable[[Node], Node]) -> list[Node]:
    """Give a SELECT's modifiers, with each key of its ORDER BY changed, unless that is ALL."""

    def changed(order: Node) -> Node:
        key = order["expression"]
        return order if selects.is_all(key) else order | {"expression": change(key)}

    return [
        modifier | {"orders": list(map(changed, modifier["orders"]))}
        if "orders" in modifier
        else modifier
        for modifier in select.get("modifiers", ())
    ]


def _top_rows(limit: Node) -> int | None:
    """Count the rows that each task must give for a LIMIT, if it is plain."""
    counts = [syntax.constant(limit[name]) for name in ("limit", "offset") if name in limit]
    numbers = [count for count in counts if isinstance(count, int) and count >= 0]
    if "limit" not in limit or limit["limit_type"] != "ROW_COUNT" or numbers != counts:
        return None
    return sum(numbers) if sum(numbers) < MOST_TOP_ROWS else None


def of_rows(select: Node, names: list[str]) -> Halves:
    """Split a SELECT that has no aggregates, and whose columns have these `names`."""
    distinct, order, limit = (
        selects.modifier(select, kind) for kind in ("DISTINCT", "ORDER", "LIMIT")
    )
    if limit and not order:
        raise UnsplittableError(
            "its LIMIT has no ORDER BY, so the driver can stop at the first rows"
        )
    items, extras = select["select_list"], list[Node]()

    def place(key: Node) -> int:
        if (found := _place_in_result(key, select, names)) is not None:
            return found
        if allowed.multiplies(key) or (distinct and not is_selected(key)):
            raise UnsplittableError("it is ordered by what it does not select")
        extras.append(key | {"alias": f"_order{len(extras)}"})
        return len(names) + len(extras) - 1

    def is_selected(key: Node) -> bool:
        return _place_among(items, key) is not None

    numbered = {"modifiers": _with_orders(select, lambda key: _number(place(key) + 1))}
    on_workers = [distinct] if distinct else []
    merging = ["drops repeated rows"] if distinct else []
    if limit and (rows := _top_rows(limit)) is not None:
        top = selects.without(limit, "offset") | {"limit": _number(rows)}
        on_workers += [selects.modifier(numbered, "ORDER") or {}, top]
        merging.append("takes the top rows")
    elif order:
        merging.append("sorts the rows")
    workers = select | {"select_list": items + extras, "modifiers": on_workers}
    driver = selects.select([_column(at) | {"alias": name} for at, name in enumerate(names)])

    def merged(key: Node) -> Node:
        at = int(key["literal"]["text"]) - 1
        if at < len(names):
            return key
        return _column(at)

    driver["modifiers"] = _with_orders(numbered, merged)
    return Halves(workers, driver, " and ".join(merging))


class _Aggregation:
    """Builds the halves of a SELECT with aggregates.

    Workers export the states of DuckDB's own aggregates for each group, and the driver combines
    them. Workers also compute whatever is made of keys alone, so DuckDB decides what a key is.
    """

    def __init__(self, select: Node, is_column: Callable[[str], bool]) -> None:
        self._select, self._is_column = select, is_column
        self._outputs: list[Node] = []
        self._grouped: list[int] = []
        """The outputs that workers group by: the keys, and the arguments of DISTINCT aggregates."""
        self._items = [self._spelled_out(item) for item in select["select_list"]]
        if allowed.multiplies(self._items):
            raise UnsplittableError("it has a star or unnest() beside aggregates")
        keys = selects.group_keys(select, self._items, self._is_plain)
        if keys is None or select.get("group_sets") == [[]]:
            raise UnsplittableError("it has grouping sets")
        self._is_by_all = select["aggregate_handling"] != "STANDARD_HANDLING"
        classes = {node.get("class") for node in syntax.walk(self._items)}
        is_grouped = keys or allowed.aggregates_in(self._items)
        if self._is_by_all and (classes & {"SUBQUERY", "WINDOW", "LAMBDA"} or not is_grouped):
            raise UnsplittableError("the keys of its GROUP BY ALL are in doubt")
        self._keys = [self._group_by(self._spelled_out(key)) for key in keys]

    def _spelled_out(self, tree: Node, after_grouping: bool = False) -> Node:
        """Replace the aliases of the select list by what they stand for."""

        def spelled(node: Node) -> Node | None:
            if "cte_map" in node or node.get("class") == "LAMBDA":
                return node  # where an alias is left to fail to bind
            if after_grouping and allowed.is_aggregate(node):
                return self._spelled_out(node)
            word = _word(node)
            items = self._select["select_list"]
            meant = [item for item in items if word and item.get("alias", "").lower() == word]
            if not meant or all(_word(item) == word for item in meant):
                return None
            if self._is_column(word) and not after_grouping:
                return None
            if self._is_column(word) or len(meant) > 1:
                raise UnsplittableError(f"{word} may mean several columns")
            return self._spelled_out(meant[0])

        spelled_out: Node = selects.changed(selects.without(tree, "alias"), spelled)
        return spelled_out

    @staticmethod
    def _is_plain(node: Node) -> bool:
        """Tell whether an expression is made of columns, with no aggregate, window or subquery."""
        classes = {part.get("class") for part in syntax.walk(node)}
        is_mixed = classes & {"WINDOW", "SUBQUERY"} or allowed.aggregates_in(node)
        return allowed.names_columns(node) and not is_mixed

    def _output(self, node: Node) -> int:
        if allowed.multiplies(node):
            raise UnsplittableError("it has a star or unnest() beside aggregates")
        if (at := _place_among(self._outputs, node)) is not None:
            return at
        self._outputs.append(node)
        return len(self._outputs) - 1

    def _group_by(self, node: Node) -> int:
        if (at := self._output(node)) not in self._grouped:
            self._grouped.append(at)
        return at

    def _aggregate(self, call: Node) -> Node:
        name = syntax.function_name(call)
        if name in ("min", "max") and len(syntax.operands(call)) == 1:  # of any type
            return _call(name, _column(self._output(call)))
        if not call["distinct"]:
            state = _column(self._output(call | {"export_state": True}))
            return _call("finalize", _call("combine_aggr", state))
        # Workers give each group's distinct arguments, and the driver aggregates those.
        arguments = [_column(self._group_by(given)) for given in syntax.operands(call)]
        merged = call | {"arguments": _call("", *arguments)["arguments"]}
        if "filter" in call:
            merged["filter"] = _column(self._group_by(call["filter"]))
        return merged

    def _merged(self, node: Node) -> Node | None:
        """Make what stands for a node in the driver's half."""
        if "cte_map" in node:
            return node
        if "class" not in node:
            return None
        if allowed.is_aggregate(node):
            return self._aggregate(node)
        is_constant = not allowed.names_columns(node)
        if not is_constant and (at := _place_among(self._outputs, node)) in self._keys:
            return _column(at)
        if self._keys and self._is_plain(node):
            if self._is_by_all:  # which would group by this too
                raise UnsplittableError("the keys of its GROUP BY ALL are in doubt")
            return _call("first", _column(self._output(node)))
        if node["class"] in ("LAMBDA", "COLUMN_REF") or syntax.owner(node):
            raise UnsplittableError("it has a lambda or a method beside an aggregate")
        if allowed.multiplies(node):
            raise UnsplittableError("it has a star or unnest() beside aggregates")
        return None

    def _in_driver(self, tree: Node, after_grouping: bool = False) -> Node:
        merged: Node = selects.changed(self._spelled_out(tree, after_grouping), self._merged)
        return merged

    def halves(self, names: list[str]) -> Halves:
        """Give both halves. The result's columns have these `names`."""
        select = self._select

        def merged_key(key: Node) -> Node:
            at = _place_in_result(key, select, names)
            return self._in_driver(key) if at is None else _number(at + 1)

        items = [selects.changed(item, self._merged) for item in self._items]
        driver = selects.select(
            [item | {"alias": name} for item, name in zip(items, names, strict=True)]
        )
        driver["modifiers"] = _with_orders(select, merged_key)
        for clause in {"having", "qualify"} & {*select}:
            driver[clause] = self._in_driver(select[clause], after_grouping=True)
        if not self._outputs or "distinct_on_targets" in (
            selects.modifier(select, "DISTINCT") or {}
        ):
            raise UnsplittableError("it aggregates nothing, or has DISTINCT ON")
        tests = [self._spelled_out(select["where_clause"])] if "where_clause" in select else []
        workers = selects.select(self._outputs, select["from_table"], tests)
        workers |= _grouped_by([_number(at + 1) for at in self._grouped])
        driver |= _grouped_by([_column(at) for at in dict.fromkeys(self._keys)])
        return Halves(workers, driver, "merges the groups")


def _grouped_by(keys: list[Node]) -> Node:
    return {"group_expressions": keys, "group_sets": [list(range(len(keys)))]} if keys else {}


def of_groups(select: Node, names: list[str], is_column: Callable[[str], bool]) -> Halves:
    """Split a SELECT with aggregates. `is_column` tells whether its FROM has a name."""
    return _Aggregation(select, is_column).halves(names)
