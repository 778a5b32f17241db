"""Translate DuckDB's expressions to PostgreSQL's SQL, where they mean exactly the same in both.

Whatever is not listed here raises `UnsureError`, and is left to DuckDB. Both order NaN above all
numbers, and treat NULL alike. They differ in collation, division, overflow and the time zone.
"""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.lake.engine.syntax import Node
from omicwb.polystore.execution import constants
from omicwb.polystore.execution.constants import UnsureError

COMPARISONS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
MOST_DEPTH = 50


class Value(NamedTuple):
    """PostgreSQL's SQL, and its type in DuckDB; None if the two may not compare it alike."""

    sql: str
    type: pa.DataType | None
    bytewise: bool = False
    """Whether its own collation takes only equal bytes for equal, so that an index can serve."""
    respelled: bool = False
    """Whether the lake may respell a text that is compared with it, as it does for ids."""

    @property
    def ordered(self) -> str:
        """The SQL that sorts and groups it as DuckDB does: text by its bytes."""
        if self.type is None:
            raise UnsureError
        return f'{self.sql} COLLATE "C"' if self.type == pa.string() else self.sql


def arguments(call: Node) -> list[Node]:
    """List the arguments of a plain call, which has no named ones."""
    given = call.get("arguments", ())
    if len(call["qualified_name"]["path"]) > 1 or any(len(argument) > 1 for argument in given):
        raise UnsureError
    return [argument["expression"] for argument in given]


def _text(text: str) -> str:
    """Quote a text so that it means the same whatever `standard_conforming_strings` is."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def literal(node: Node, beside: Value) -> str:
    """Write a constant as what the value `beside` it is compared with."""
    if beside.type is None or beside.respelled:
        raise UnsureError
    value = constants.fit(constants.of(node), beside.type)
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, float):
        return f"'{value!r}'::float{beside.type.bit_width // 8}"
    if isinstance(value, datetime.datetime):
        return f"'{value.isoformat()}'::timestamp{'tz' if value.tzinfo else ''}"
    if isinstance(value, datetime.date):
        return f"'{value}'::date"
    return f"({value:f})" if isinstance(value, Decimal) else f"({value})"


def compared(left: Value, op: str, right: Value) -> str:
    """Write a comparison of two values."""
    if left.type is None or right.type is None:
        raise UnsureError
    whole = pa.types.is_integer(left.type) and pa.types.is_integer(right.type)
    if not whole and _family(left.type) != _family(right.type):
        raise UnsureError
    if op == "=" and left.bytewise and right.bytewise:
        # Two columns may have different collations, and an index has its column's: mostly this.
        return f'{left.sql} COLLATE "default" = {right.sql}'
    return f"{left.ordered} {op} {right.sql}"


def _family(kind: pa.DataType) -> Any:
    return (kind.unit, bool(kind.tz)) if pa.types.is_timestamp(kind) else kind


def _is_constant(node: Node) -> bool:
    return node["class"] in ("CONSTANT", "CAST")


class Dialect:
    """A translator, whose `column` gives the value of a reference or raises `UnsureError`.

    With `strict`, only tests that a row of NULLs fails are taken, as an outer join needs.
    """

    def __init__(self, column: Callable[[Node], Value], strict: bool = False) -> None:
        self._column, self._strict = column, strict

    def value(self, node: Node, depth: int = 0) -> Value:
        """Translate a column, or arithmetic on whole numbers."""
        if node["class"] == "COLUMN_REF":
            return self._column(node)
        op = node.get("function_name")
        if op not in ("+", "-", "*", "/", "//", "%") or node["class"] != "FUNCTION":
            raise UnsureError
        sides = arguments(node)
        if len(sides) != 2 or depth > MOST_DEPTH:
            raise UnsureError
        # Only whole numbers: PostgreSQL fails where a float overflows or underflows.
        left, right = (self._whole(side, depth + 1) for side in sides)
        if all(map(_is_constant, sides)):
            raise UnsureError
        if op in ("+", "-", "*"):
            return Value(f"({left}::int8 {op} {right})", pa.int64())
        if not _is_constant(sides[1]) or constants.of(sides[1]) <= 0:
            raise UnsureError
        if op == "/":
            return Value(f"({left}::float8 / {right}::float8)", pa.float64())
        return Value(f"({left}::int8 {op[0]} {right})", pa.int64())

    def _whole(self, node: Node, depth: int) -> str:
        if _is_constant(node) and type(number := constants.of(node)) is int:
            return f"({number})"
        found = self.value(node, depth)
        if found.type is None or not pa.types.is_signed_integer(found.type):
            raise UnsureError
        return found.sql

    def _compare(self, left: Node, op: str, right: Node) -> str:
        if _is_constant(left):
            left, op, right = right, MIRRORED.get(op, op), left
        value = self.value(left)
        if not _is_constant(right):
            return compared(value, op, self.value(right))
        plain = value.bytewise and op in ("=", "<>")
        return f"{value.sql if plain else value.ordered} {op} {literal(right, value)}"

    def _alike(self, subject: Node, others: list[Node]) -> tuple[Value, list[str]]:
        constants.require_alike(others)
        value = self.value(subject)
        return value, [literal(other, value) for other in others]

    def test(self, node: Node, depth: int = 0) -> str:
        """Translate a condition."""
        kind, parts = node["type"], node.get("children", [])
        negation = "NOT " if "NOT" in kind else ""
        if depth > MOST_DEPTH:
            raise UnsureError
        if kind in ("CONJUNCTION_AND", "CONJUNCTION_OR"):
            word = kind.partition("_")[2]
            return "(" + f" {word} ".join(self.test(part, depth + 1) for part in parts) + ")"
        if kind == "OPERATOR_NOT":
            return f"(NOT {self.test(parts[0], depth + 1)})"
        if kind in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
            if self._strict and (depth or "NOT" not in kind):
                raise UnsureError
            return f"({self.value(parts[0]).ordered} IS {negation}NULL)"
        if kind in COMPARISONS and node["class"] == "COMPARISON":
            return f"({self._compare(node['left'], COMPARISONS[kind], node['right'])})"
        if kind == "COMPARE_BETWEEN":
            value, ends = self._alike(node["input"], [node["lower"], node["upper"]])
            return f"(({value.ordered}) BETWEEN {ends[0]} AND {ends[1]})"
        if kind in ("COMPARE_IN", "COMPARE_NOT_IN") and parts:
            value, listed = self._alike(parts[0], parts[1:])
            subject = value.sql if value.bytewise else value.ordered
            return f"({subject} {negation}IN ({', '.join(listed)}))"
        if kind == "FUNCTION" and node["function_name"] in ("~~", "!~~"):
            text, pattern = arguments(node)
            if (value := self.value(text)).type != pa.string() or not value.bytewise:
                raise UnsureError
            like = "LIKE" if node["function_name"] == "~~" else "NOT LIKE"
            return f"({value.ordered} {like} {literal(pattern, value)} ESCAPE '')"
        if kind == "COLUMN_REF" and (value := self._column(node)).type == pa.bool_():
            return value.sql
        raise UnsureError
