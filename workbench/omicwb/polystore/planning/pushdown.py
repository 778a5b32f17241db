"""Tell each cast which columns and rows the scope around it can do without."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.engine import syntax
from omicwb.lake.engine.syntax import Node
from omicwb.lake.stored import LakeTable
from omicwb.polystore import islands
from omicwb.polystore.islands import Context
from omicwb.polystore.planning import blocks, constants
from omicwb.polystore.planning.blocks import Block
from omicwb.polystore.planning.constants import UnsureError
from omicwb.polystore.planning.dialect import COMPARISONS, MIRRORED
from omicwb.polystore.tree import Cast, Condition, Scope, Stored, Text


def cast_of(scope: Scope, name: str, context: Context) -> Cast | None:
    """The cast, written or implied, that brings `name` to a scope from another engine."""
    if written := next((x for x in scope.casts if x.name.lower() == name), None):
        return written
    own = islands.ISLANDS[scope.island]
    if name in context.given:
        is_foreign = frames.is_from(context.given[name], "xarray") != (own == "array")
    else:
        tables = context.stored(name) if blocks.is_lake_name(name) else []
        is_foreign = len(tables) == 1 and tables[0].kind not in vars(islands.engine(own))["KINDS"]
    return Cast(Stored(name), name) if is_foreign else None


def link_of(cast: Cast, context: Context) -> LakeTable | None:
    """The link to PostgreSQL that a cast reads directly, if it does."""
    name = cast.source.name if isinstance(cast.source, Stored) else ""
    found = context.stored(name) if blocks.is_lake_name(name) and name not in context.given else []
    return found[0] if len(found) == 1 and found[0].kind == "postgres" else None


def with_casts(scope: Scope, casts: Sequence[Cast]) -> Scope:
    by_name = {x.name.lower(): x for x in (*scope.casts, *casts)}
    return replace(scope, casts=tuple(by_name.values()))


def under_types(
    where: Sequence[Condition], declared: dict[str, Text | None]
) -> Iterator[Condition]:
    """Those that mean the same before and after a schema's conversions, which lose nothing."""
    from omicwb.polystore import types

    for column, op, value in where:
        if column not in declared:
            continue
        values = value if op == "in" else (value,)
        with contextlib.suppress(UnsureError):
            if text := declared[column]:
                # Fitted first, so that a text is never taken for a time, nor a double for a float.
                kind = types.parse_type(text)
                values = tuple(constants.fit(x, kind) for x in values)
                if {*map(type, values)} not in ({int}, {float}, {str}) or kind == pa.float32():
                    raise UnsureError
            yield Condition(column, op, values if op == "in" else values[0])


def _conditions(test: Node, block: Block, source: Node) -> list[Condition]:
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
    values = [tuple(map(constants.of, nodes)) for _, nodes in tests]
    return [
        Condition(word, op, some if op == "in" else some[0])
        for (op, _), some in zip(tests, values, strict=True)
    ]


def narrowed(scope: Scope, tree: Node, context: Context) -> Scope:
    """A relational scope whose casts carry only what its query, `tree`, may need."""
    named = Counter(map(blocks.name_of, syntax.of_type(tree, "BASE_TABLE")))
    casts = {x: y for x in {*named} - {*syntax.withs(tree)} if (y := cast_of(scope, x, context))}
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
            from omicwb.polystore import types

            # A schema may rename columns by their places, so all of them move.
            declared: dict[str, Text | None] = {
                x.lower(): y for x, y, _ in types.declared(cast.schema)
            }
            changed.append(replace(cast, where=tuple(under_types(where[name], declared))))
    return with_casts(scope, changed)


def inherited(tree: Node, cast: Cast | None) -> Node:
    """`tree` with what the cast around it asks, unless a row or column may depend on others."""
    if cast is None or tree["type"] != "SELECT_NODE" or not (block := Block(tree)).is_row_wise:
        return tree
    if block.modifier("LIMIT") or len(block.sources) != 1 or not block.is_plain:
        return tree
    items, tests = block.items, blocks.conjuncts(tree.get("where_clause"))
    if len(items) == 1 and blocks.is_star(items[0]):
        sources = {x.column: blocks.reference(x.column) for x in cast.where}
    elif any(map(blocks.is_star, items)):
        return tree
    else:
        aliases = {x["alias"].lower() for x in items if "alias" in x}
        names = Counter((blocks.output_name(x) or "").lower() for x in items)
        sources = {
            name: blocks.reference(*x["column_names"])
            for x in items
            if x["class"] == "COLUMN_REF"
            and names[name := (blocks.output_name(x) or "").lower()] == 1
            if x["column_names"][-1].lower() not in aliases - {name}
        }
    for column, op, value in cast.where:
        if column in sources:
            nodes = [sources[column], *map(constants.node, value if op == "in" else [value])]
            if op == "in":
                tests.append({"class": "OPERATOR", "type": "COMPARE_IN", "children": nodes})
            else:
                kind = next(x for x, y in COMPARISONS.items() if y == op)
                tests.append(
                    {"class": "COMPARISON", "type": kind, "left": nodes[0], "right": nodes[1]}
                )
    return tree | {"where_clause": blocks.conjunction(tests)} if tests else tree
