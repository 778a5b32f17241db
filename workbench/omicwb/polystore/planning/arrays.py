"""Pushdown and candidates for the array island."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from omicwb.errors import OmicwbError
from omicwb.lake.stored import LakeTable
from omicwb.polystore.arrays import engine, syntax
from omicwb.polystore.arrays.operators import cellwise
from omicwb.polystore.arrays.plans import Means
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
        yield (node := stack.pop())
        stack += node.args


def _words(*nodes: Node) -> frozenset[str]:
    names = [x.value for x in _nodes(*nodes) if x.op == "name"]
    return frozenset(y.lower() for x in names for y in (".".join(x), x[-1]))


def _conditions(test: Node) -> Iterator[Condition]:
    stack = [test]
    while stack:
        op: Any
        op, sides = (node := stack.pop()).op, node.args
        if op == "and":
            stack += sides
        elif op in ("=", "in", *MIRRORED):
            if sides[0].op == "value" and op != "in":
                op, sides = MIRRORED.get(op, op), sides[::-1]
            values = tuple(x.value if x.op == "value" else None for x in sides[1:])
            is_plain = len({*map(type, values)}) == 1 and type(values[0]) in (int, float, str)
            if sides[0].op == "name" and len(sides[0].value) == 1 and is_plain:
                yield Condition(sides[0].value[0].lower(), op, values if op == "in" else values[0])


def _below(call: Node, need: Need) -> Need:
    """What an operator needs of its first argument."""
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
            where = tuple(x for x in need.where if x.column not in _words(*rest[::2]))
            return Need(both, where, need.shape)
        case "aggregate":
            return Need(words, (), any(x.op not in ("call", "as") for x in rest))
    return Need()


def _needs(root: Node) -> Iterator[tuple[str, Need]]:
    stack = [(root, Need())]
    while stack:
        node, need = stack.pop()
        if node.op == "name":
            yield ".".join(node.value).lower(), need
        elif node.op == "as":
            stack.append((node.args[0], Need()))
        elif node.op == "call" and node.args:
            stack.append((node.args[0], _below(node, need)))
            stack += [(x, Need()) for x in node.args[1:2] if node.value == "cross_join"]


def _narrowed(cast: Cast, need: Need, made: frozenset[str]) -> Cast:
    schema = syntax.parse_schema(cast.schema) if cast.schema else None
    dims = {x.name.lower() for x in schema.dims} if schema else _ROW_NUMBERS
    # A schema's own bounds are kept, but which of its dimensions are columns is not known here.
    is_free = not need.shape and need.words is not None and not need.words & dims
    where = need.where if is_free else ()
    if cast.schema and schema and schema.attributes:
        text: Text = cast.schema
        declared = {
            x.name.lower(): text.piece(x.type_at, x.type_at + len(x.type)) if x.type else None
            for x in schema.attributes
        }
        return replace(cast, where=tuple(pushdown.under_types(where, declared)))
    expected = tuple(sorted((need.words or set()) - dims - made))
    if need.words is None or (schema and not expected):  # an array needs an attribute
        return replace(cast, where=where)
    columns = need.words | (dims if schema else {"i"})
    return replace(cast, columns=tuple(sorted(columns)), where=where, expected=expected)


def narrowed(scope: Scope, context: Context) -> Scope:
    """An array scope whose casts carry only what it may need."""
    root = syntax.parse(scope.text)
    applied = (x for x in _nodes(root) if x.op == "call" and x.value == "apply")
    made, casts = _words(*(y for x in applied for y in x.args[1::2])), []
    for name, places in itertools.groupby(sorted(_needs(root), key=lambda x: x[0]), lambda x: x[0]):
        (_, need), *others = places
        if not others and (cast := pushdown.cast_of(scope, name, context)):
            casts.append(_narrowed(cast, need, made))
    return pushdown.with_casts(scope, casts)


def cells(scope: Scope, context: Context) -> int:
    """About how many cells a scope reads. A cast counts as the lake objects behind it."""
    root, total = syntax.parse(scope.text), 0
    boxes = {
        ".".join(x.args[0].value).lower(): [y.value for y in x.args[1:] if y.op == "value"]
        for x in _nodes(root)
        if x.op == "call" and x.value == "between" and x.args and x.args[0].op == "name"
    }
    for name in {*signatures.objects(signatures.shape(scope)), *(x for x, _ in _needs(root))}:
        if (data := context.given.get(name)) is not None:
            sizes = getattr(data, "sizes", None)
            total += math.prod(sizes.values()) if sizes else getattr(data, "shape", [0])[0]
        for stored in context.stored(name) if blocks.is_lake_name(name) else ():
            total += _box(stored, boxes.get(name, [])) if stored.kind == "array" else stored.rows
    return total


def _box(stored: LakeTable, ends: list[Any]) -> int:
    array = engine.open(stored)
    if len(ends) == 2 * (count := len(array.dims)):
        with contextlib.suppress(OmicwbError):  # which the query itself reports
            bounds = {x: (ends[x], ends[count + x]) for x in range(count)}
            return cellwise.between(array, bounds, Means()).size
    return array.size
