"""Narrow the casts of an array scope, and estimate its size."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from omicwb.errors import OmicwbError
from omicwb.lake.stored import LakeTable
from omicwb.polystore.arrays import engine, syntax
from omicwb.polystore.arrays.syntax import Node
from omicwb.polystore.islands import Context
from omicwb.polystore.planning import blocks, pushdown, signatures
from omicwb.polystore.planning.dialect import MIRRORED
from omicwb.polystore.tree import Cast, Condition, Scope, Text

_ROW_NUMBERS = {"i", "i_2"}  # the dimension of a cast that has no schema


class Need(NamedTuple):
    """What the operators above an array take from it."""

    words: frozenset[str] | None = None
    """Every name that they use, or None if they take all attributes."""
    where: tuple[Condition, ...] = ()
    shape: bool = True
    """Whether they show its dimensions, which fewer rows would number or label anew."""


def _nodes(*roots: Node) -> Iterator[Node]:
    stack = list(roots)
    while stack:
        node = stack.pop()
        yield node
        stack += node.args


def _calls(root: Node, operator: str) -> Iterator[Node]:
    return (node for node in _nodes(root) if node.op == "call" and node.value == operator)


def _words(*nodes: Node) -> frozenset[str]:
    """Gather the names under some nodes, in lower case, with and without their qualifiers."""
    words = set()
    for node in _nodes(*nodes):
        if node.op == "name":
            words |= {".".join(node.value).lower(), node.value[-1].lower()}
    return frozenset(words)


def _condition(test: Node) -> Condition | None:
    """Read a comparison of one attribute with plain constants."""
    op, sides = test.op, test.args
    if op not in ("=", "in", *MIRRORED):
        return None
    if sides[0].op == "value" and op != "in":
        op, sides = MIRRORED.get(op, op), sides[::-1]
    subject, *others = sides
    values = [other.value if other.op == "value" else None for other in others]
    is_plain = set(map(type, values)) in ({int}, {float}, {str})
    if subject.op == "name" and len(subject.value) == 1 and is_plain:
        return Condition.of(subject.value[0].lower(), op, values)
    return None


def _conditions(test: Node) -> Iterator[Condition]:
    """Find the comparisons that a filter joins by `and`."""
    stack = [test]
    while stack:
        node = stack.pop()
        if node.op == "and":
            stack += node.args
        elif condition := _condition(node):
            yield condition


def _below(call: Node, need: Need) -> Need:
    """Work out what an operator needs of its first argument."""
    rest, words = call.args[1:], _words(*call.args[1:])
    both = None if need.words is None else need.words | words
    match call.value:
        case "scan":
            return need
        case "filter" if len(rest) == 1:
            return Need(both, (*need.where, *_conditions(rest[0])), need.shape)
        case "project":
            return Need(words | (need.words or set()), need.where, need.shape)
        case "apply":
            made = _words(*rest[::2])
            where = tuple(test for test in need.where if test.column not in made)
            return Need(both, where, need.shape)
        case "aggregate":
            is_grouped = any(argument.op not in ("call", "as") for argument in rest)
            return Need(words, (), is_grouped)
    return Need()


def _needs(root: Node) -> Iterator[tuple[str, Need]]:
    """Find each array that a query names, with what is needed of it there."""
    stack = [(root, Need())]
    while stack:
        node, need = stack.pop()
        if node.op == "name":
            yield ".".join(node.value).lower(), need
        elif node.op == "as":
            stack.append((node.args[0], Need()))
        elif node.op == "call" and node.args:
            stack.append((node.args[0], _below(node, need)))
            if node.value == "cross_join":
                stack += [(other, Need()) for other in node.args[1:2]]


def _narrowed(cast: Cast, need: Need, made: frozenset[str]) -> Cast:
    schema = syntax.parse_schema(cast.schema) if cast.schema else None
    dims = {dim.name.lower() for dim in schema.dims} if schema else _ROW_NUMBERS
    # A schema's own bounds are kept, but which of its dimensions are columns is not known here.
    is_free = not need.shape and need.words is not None and not need.words & dims
    where = need.where if is_free else ()
    if cast.schema and schema and schema.attributes:
        declared: dict[str, Text | None] = {}
        for attribute in schema.attributes:
            start, kind = attribute.type_at, attribute.type
            written = cast.schema.piece(start, start + len(kind)) if kind else None
            declared[attribute.name.lower()] = written
        return replace(cast, where=tuple(pushdown.under_types(where, declared)))
    expected = tuple(sorted((need.words or set()) - dims - made))
    if need.words is None or (schema and not expected):  # an array needs an attribute
        return replace(cast, where=where)
    columns = need.words | (dims if schema else {"i"})
    return replace(cast, columns=tuple(sorted(columns)), where=where, expected=expected)


def narrowed(scope: Scope, context: Context) -> Scope:
    """Make an array scope's casts carry only what it may need."""
    root = syntax.parse(scope.text)
    made = _words(*(name for call in _calls(root, "apply") for name in call.args[1::2]))
    needs = defaultdict(list)
    for name, need in _needs(root):
        needs[name].append(need)
    casts = []
    for name in sorted(needs):
        if len(needs[name]) == 1 and (cast := pushdown.cast_of(scope, name, context)):
            casts.append(_narrowed(cast, needs[name][0], made))
    return pushdown.with_casts(scope, casts)


def cells(scope: Scope, context: Context) -> int:
    """Estimate how many cells a scope reads. A cast counts as the lake objects behind it."""
    root = syntax.parse(scope.text)
    boxes = {}
    for call in _calls(root, "between"):
        if call.args and call.args[0].op == "name":
            ends = [end.value for end in call.args[1:] if end.op == "value"]
            boxes[".".join(call.args[0].value).lower()] = ends
    total = 0
    for name in {*signatures.objects(signatures.shape(scope)), *dict(_needs(root))}:
        if (data := context.given.get(name)) is not None:
            sizes = getattr(data, "sizes", None)
            total += math.prod(sizes.values()) if sizes else getattr(data, "shape", [0])[0]
        for stored in context.stored(name) if blocks.is_lake_name(name) else ():
            total += _box(stored, boxes.get(name, [])) if stored.kind == "array" else stored.rows
    return total


def _box(stored: LakeTable, ends: list[Any]) -> int:
    """Count the cells of a stored array between two corners, or else all of them."""
    if ends:
        with contextlib.suppress(OmicwbError):  # which the query itself reports
            return engine.cells_between(stored, ends)
    return engine.open(stored).size
