"""Read a query's constants, as the values that DuckDB would compare with a column."""

import datetime
import math
import re
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.lake.engine.syntax import Node

_EXACT_DIGITS = {pa.float64(): 15, pa.float32(): 7}
_DAY = r"[12]\d{3}-\d\d-\d\d"
_CLOCK = rf"{_DAY}([ T]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?"
_TIMES = {
    "DATE": _DAY,
    "TIMESTAMP": rf"{_CLOCK})?",
    "TIMESTAMPTZ": rf"{_CLOCK}(Z|[-+]\d\d(:\d\d)?)?)?",
}


class UnsureError(Exception):
    """Another engine might give this another meaning, so it stays where it is."""


class Quoted(NamedTuple):
    """SQL's text in quotes, which is a time if it has such a `type` or meets such a column."""

    text: str
    type: str = ""


def of(node: Node) -> Any:
    """Read the value of a constant in DuckDB's parse, or raise `UnsureError`."""
    if "known" in node:
        return node["known"][0]
    if node["class"] == "CAST" and not node["try_cast"]:
        kind = node.get("type_expr", {}).get("type_name", "").upper()
        kind = kind.replace(" WITH TIME ZONE", "TZ")
        inner = of(node["child"])
        plain = "children" not in node.get("type_expr", {})
        if kind in _TIMES and plain and isinstance(inner, Quoted) and not inner.type:
            return Quoted(inner.text, kind)
    found = node.get("literal", {}) if node["class"] == "CONSTANT" else {}
    text = found.get("text", "")
    match found.get("kind"):
        case "STRING" if "\0" not in text:
            return Quoted(text)
        case "BOOLEAN":
            return text == "true"
        case "INTEGER" if re.fullmatch(r"-?\d{1,18}", text):
            return int(text)
        case "NUMERIC" if re.fullmatch(r"-?\d*\.?\d*", text):
            return Decimal(text)
        case "NUMERIC" if re.fullmatch(r"-?[\d.]+e[-+]?\d+", text, re.I):
            return float(text)
    raise UnsureError


def node(value: Any) -> Node:
    """Make a constant for `of` to read back."""
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "known": (value,)}


def require_alike(nodes: list[Node]) -> None:
    """Refuse operands of IN or BETWEEN that may change each other, as DuckDB gives all one type."""
    values = list(map(of, nodes))
    kinds = {getattr(value, "type", type(value)) for value in values}
    if len(kinds) > 1 and not kinds <= {int, Decimal}:
        raise UnsureError
    if Decimal in kinds and len(nodes) > 1:  # which then all get the most decimal places
        digits = [f"{Decimal(value):f}".lstrip("-0").partition(".") for value in values]
        before_point = max(len(whole) for whole, _, _ in digits)
        after_point = max(len(fraction) for _, _, fraction in digits)
        if before_point + after_point > _EXACT_DIGITS[pa.float32()]:
            raise UnsureError


def fit(value: Any, kind: pa.DataType) -> Any:
    """Convert `value` to exactly what a column of `kind` is compared with."""
    types = pa.types
    if isinstance(value, Quoted):
        if kind == pa.string() and not value.type:
            return value.text
        if kind == pa.date32() or types.is_timestamp(kind):
            return _time(value, kind)
    elif isinstance(value, bool):
        if kind == pa.bool_():
            return value
    elif isinstance(value, str):
        if kind == pa.string() and "\0" not in value:
            return value
    elif isinstance(value, float):
        if kind == pa.float64() and math.isfinite(value):
            return value
    elif isinstance(value, int | Decimal):
        if types.is_integer(kind) or types.is_decimal(kind):
            return value
        # DuckDB divides the digits by a power of ten, which rounds once only if both are exact.
        digits = len(re.sub(r"^-?0?|\.", "", f"{Decimal(value):f}"))
        if digits <= _EXACT_DIGITS.get(kind, -1):
            return float(value)
    raise UnsureError


def _time(value: Quoted, kind: pa.DataType) -> datetime.date:
    own = "DATE"
    if kind != pa.date32():
        own = "TIMESTAMPTZ" if kind.tz else "TIMESTAMP"
    written, order = value.type or own, list(_TIMES)
    if order.index(written) > order.index(own) or not re.fullmatch(_TIMES[written], value.text):
        raise UnsureError
    try:
        time = datetime.datetime.fromisoformat(value.text)
    except ValueError:
        raise UnsureError from None
    if own == "TIMESTAMPTZ" and time.tzinfo is None:
        return time.replace(tzinfo=datetime.UTC)  # the island's zone, whatever the server's
    return time.date() if own == "DATE" else time
