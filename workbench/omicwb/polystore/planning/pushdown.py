"""Tell each cast which columns and rows the scope around it can do without."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.engine import selects, syntax
from omicwb.lake.engine.syntax import Node
from omicwb.lake.stored import LakeTable
from omicwb.polystore import islands, types
from omicwb.polystore.execution import constants
from omicwb.polystore.execution.constants import UnsureError
from omicwb.polystore.islands import Context
from omicwb.polystore.planning import blocks
from omicwb.polystore.planning.blocks import Block
from omicwb.polystore.planning.dialect import COMPARISONS, MIRRORED
from omicwb.polystore.tree import Cast, Condition, Scope, Stored, Text


def cast_of(scope: Scope, name: str, context: Context) -> Cast | None:
    """Find the cast, written or implied, that brings `name` to a scope from another engine."""
    for written in scope.casts:
        if written.name.lower() == name:
            return written
    own = islands.ISLANDS[scope.island]
    if name in context.given:
        is_foreign = frames.is_from(context.given[name], "xarray") != (own == "array")
    else:
        tables = context.stored(name) if blocks.is_lake_name(name) else []
        is_foreign = len(tables) == 1 and tables[0].kind not in vars(islands.engine(own))["KINDS"]
    return Cast(Stored(name), name) if is_foreign else None


def link_of(cast: Cast, context: Context) -> LakeTable | None:
    """Find the link to PostgreSQL that a cast reads directly, if it does."""
    name = cast.source.name if isinstance(cast.source, Stored) else ""
    found = context.stored(name) if blocks.is_lake_name(name) and name not in context.given else []
    return found[0] if len(found) == 1 and found[0].kind == "postgres" else None


def with_casts(scope: Scope, casts: Sequence[Cast]) -> Scope:
    """Give a scope these casts, in place of any with the same names."""
    by_name = {cast.name.lower(): cast for cast in (*scope.casts, *casts)}
    return replace(scope, casts=tuple(by_name.values()))


def under_types(
    where: Sequence[Condition], declared: Mapping[str, Text | None]
) -> Iterator[Condition]:
    """Keep the conditions that mean the same before and after a schema's lossless conversions."""
    for condition in where:
        column, values = condition.column, condition.values
        if column not in declared:
            continue
        with contextlib.suppress(UnsureError):
            if text := declared[column]:
                # Fitted first, so that a text is never taken for a time, nor a double for a float.
                kind = types.parse_type(text)
                values = tuple(constants.fit(value, kind) for value in values)
                if {*map(type, values)} not in ({int}, {float}, {str}) or kind == pa.float32():
                    raise UnsureError
            yield Condition.of(column, condition.op, values)


def _conditions(test: Node, block: Block, source: Node) -> list[Condition]:
    """Read a test as conditions on the columns of `source`, if it is so simple."""
    kind = test["type"]
    subject: Node
    tests: list[tuple[Any, list[Node]]]
    if test["class"] == "COMPARISON" and (op := COMPARISONS.get(kind, "<>")) != "<>":
        subject, other = test["left"], test["right"]
        if subject["class"] != "COLUMN_REF":
            subject, op, other = other, MIRRORED.get(op, op), subject
        tests = [(op, [other])]
    elif kind == "COMPARE_BETWEEN":
        subject, tests = test["input"], [(">=", [test["lower"]]), ("<=", [test["upper"]])]
    elif kind == "COMPARE_IN" and "children" in test:
        subject, tests = test["children"][0], [("in", test["children"][1:])]
    else:
        return []
    if subject["class"] != "COLUMN_REF" or not (word := block.word(subject, source)):
        return []
    constants.require_alike([node for _, nodes in tests for node in nodes])
    return [Condition.of(word, op, list(map(constants.of, nodes))) for op, nodes in tests]


def narrowed(scope: Scope, tree: Node, context: Context) -> Scope:
    """Make a relational scope's casts carry only what its query, `tree`, may need."""
    named = Counter(map(blocks.name_of, syntax.of_type(tree, "BASE_TABLE")))
    outside = {*named} - {*syntax.withs(tree)}
    casts = {name: cast for name in outside if (cast := cast_of(scope, name, context))}
    if not casts:
        return scope
    words = syntax.columns_named(tree)
    where: dict[str, list[Condition]] = {name: [] for name in casts}
    for block in blocks.blocks(tree):
        for source in block.sources:
            if (name := blocks.name_of(source)) in casts and named[name] == 1:
                for test, _ in block.filters(source):
                    with contextlib.suppress(UnsureError):
                        where[name] += _conditions(test, block, source)
    changed = []
    for name, cast in sorted(casts.items()):
        if cast.schema is None:
            columns = None if words is None else tuple(sorted(words))
            changed.append(replace(cast, columns=columns, where=tuple(where[name])))
        elif where[name]:
            # A schema may rename columns by their places, so all of them move.
            declared = {column.name.lower(): column.type for column in types.declared(cast.schema)}
            changed.append(replace(cast, where=tuple(under_types(where[name], declared))))
    return with_casts(scope, changed)


def _passed_through(block: Block) -> dict[str, Node]:
    """Find the outputs of a SELECT that are plain columns, each with a reference to it."""
    names = [(selects.output_name(item) or "").lower() for item in block.items]
    sources = {}
    for name, item in zip(names, block.items, strict=True):
        if item["class"] != "COLUMN_REF" or names.count(name) > 1:
            continue
        word = item["column_names"][-1].lower()
        if word == name or word not in block.aliases:
            sources[name] = selects.reference(*item["column_names"])
    return sources


def _as_test(subject: Node, condition: Condition) -> Node:
    others = list(map(constants.node, condition.values))
    if condition.op == "in":
        return {"class": "OPERATOR", "type": "COMPARE_IN", "children": [subject, *others]}
    kind = next(kind for kind, op in COMPARISONS.items() if op == condition.op)
    return {"class": "COMPARISON", "type": kind, "left": subject, "right": others[0]}


def inherited(tree: Node, cast: Cast | None) -> Node:
    """Add the tests of the cast around a query, unless a row or column may depend on others."""
    if cast is None or tree["type"] != "SELECT_NODE":
        return tree
    block = Block(tree)
    is_simple = block.is_row_wise and block.is_plain and len(block.sources) == 1
    if not is_simple or block.modifier("LIMIT"):
        return tree
    if len(block.items) == 1 and selects.is_star(block.items[0]):
        sources = {test.column: selects.reference(test.column) for test in cast.where}
    elif any(map(selects.is_star, block.items)):
        return tree
    else:
        sources = _passed_through(block)
    tests = selects.conjuncts(tree.get("where_clause"))
    tests += [_as_test(sources[test.column], test) for test in cast.where if test.column in sources]
    return tree | {"where_clause": selects.conjunction(tests)} if tests else tree
