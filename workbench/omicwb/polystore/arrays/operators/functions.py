"""What expressions can compute, on Arrow columns. Nulls behave as in SQL."""

import functools
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.polystore.arrays import blocks

_is = pa.types


def literal(value: Any) -> pa.Scalar:
    if isinstance(value, pa.Scalar):
        return value
    if isinstance(value, int | float):
        if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
            raise UsageError(f"{value} does not fit 64 bits; write it as {value:.6e}")
        return blocks.arrow(np.array([value]))[0]
    if value is None:
        return pa.nulls(1)[0]
    return frames.array([value], pa.string())[0] if isinstance(value, str) else pa.scalar(value)


def _time(text: pa.Scalar, kind: pa.DataType) -> pa.Scalar:
    """A time without an offset is in UTC, if the column has a zone."""
    try:
        if _is.is_time(kind):
            return pa.scalar(datetime.fromisoformat(f"2000-01-01T{text}").time())
        moment = datetime.fromisoformat(text.as_py())
    except ValueError:
        raise UsageError(f"'{text}' is not a time; write it like '2018-06-25 20:30:00'") from None
    zone = getattr(kind, "tz", None)
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return blocks.arrow(np.array([moment], "M8[us]").view(np.int64), pa.timestamp("us", zone))[0]


def _suited(value: Any, kind: pa.DataType) -> Any:
    """A value as it was meant beside a column: 35.1 must equal the float32 that prints so."""
    given, is_literal = value.type, isinstance(value, pa.Scalar)
    if _is.is_null(given):
        return value.cast(kind)
    if is_literal and _is.is_string(given) and _is.is_temporal(kind):
        return _time(value, kind)
    if is_literal and _is.is_timestamp(given) and _is.is_timestamp(kind):
        return value.cast(pa.timestamp(given.unit, kind.tz))
    if is_literal and _is.is_floating(given) and _is.is_float32(kind):
        return value.cast(kind, safe=False)
    if is_literal and _is.is_int64(given) and _is.is_uint64(kind) and (value.as_py() or 0) >= 0:
        return value.cast(kind)
    return value


def alike(*values: Any) -> list[Any]:
    found = [x.cast(pa.float32()) if _is.is_float16(x.type) else x for x in values]
    typed = [x for x in found if not _is.is_null(x.type)]
    typed.sort(key=lambda x: (_is.is_string(x.type), isinstance(x, pa.Scalar)))
    found = [_suited(x, typed[0].type if typed else pa.int64()) for x in found]
    if not any(_is.is_floating(x.type) for x in found):
        return found
    # Arrow's own conversions refuse large integers, and misround decimals.
    return [real(x) if _is.is_integer(x.type) or _is.is_decimal(x.type) else x for x in found]


def real(value: Any) -> Any:
    """A number as a double."""
    tests = _is.is_integer, _is.is_floating, _is.is_decimal, _is.is_boolean, _is.is_null
    if not any(test(value.type) for test in tests):
        raise pa.ArrowNotImplementedError
    value = value.cast(pa.string()) if _is.is_decimal(value.type) else value  # rounds correctly
    return value.cast(pa.float64(), safe=False)


def _wide(value: Any) -> Any:
    is_narrow = _is.is_integer(value.type) and value.type.bit_width < 64
    return value.cast(pa.int64()) if is_narrow or _is.is_boolean(value.type) else value


def _arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*alike(*map(_wide, values)))


def _on_alike(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*alike(*values))


def _on_reals(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(real, values))


def _on_truths(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*(_suited(x, pa.bool_()) for x in values))


def _remainder(a: Any, b: Any) -> Any:
    """It has the sign of `a`, and is null where `b` is 0."""
    pair = [pa.repeat(x, 1) if isinstance(x, pa.Scalar) else x for x in (a, b)]
    if not all(_is.is_integer(x.type) for x in pair):
        pair = [real(x) for x in pair]
    elif pair[0].type != pair[1].type:
        pair = [x.cast(pa.int64()) for x in pair]
    with np.errstate(all="ignore"):
        values = np.fmod(*map(blocks.raw, pair))
    valid = functools.reduce(blocks.both, map(blocks.validity, pair), blocks.raw(pair[1]) != 0)
    result = blocks.arrow(values, valid=np.broadcast_to(valid, values.shape))
    return result[0] if isinstance(a, pa.Scalar) and isinstance(b, pa.Scalar) else result


def _among(value: Any, *choices: Any) -> Any:
    return functools.reduce(pc.or_kleene, (pc.equal(*alike(value, x)) for x in choices))


def _constant(value: Any, kind: type) -> Any:
    if not isinstance(value, pa.Scalar) or not isinstance(value.as_py(), kind):
        raise UsageError(f"expected a constant {'number' if kind is int else 'text'} here")
    if kind is int and abs(value.as_py()) >= 1 << 61:  # so that two still add up in 64 bits
        raise UsageError(f"the number {value.as_py()} is too large here")
    return value.as_py()


def _round(value: Any, digits: Any = None) -> Any:
    places = 0 if digits is None else _constant(digits, int)
    if abs(places) > 308:  # Arrow would multiply by ten that many times
        raise UsageError(f"round takes from -308 to 308 digits, not {places}")
    return pc.round(value, places, round_mode="half_towards_infinity")


def _substring(text: Any, start: Any, length: Any) -> Any:
    first = _constant(start, int)
    return pc.utf8_slice_codeunits(text, first, first + _constant(length, int))


def _converter(kind: pa.DataType) -> Callable[..., Any]:
    return lambda value: value.cast(kind)


_COMPARISONS = {
    "=": pc.equal,
    "!=": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
}
_MATHS = "sqrt exp ln log2 log10 sin cos tan asin acos atan".split()  # noqa: SIM905
_CALENDAR = "year", "month", "day", "hour", "minute", "day_of_year"
ANY = 10_000

FUNCTIONS: dict[str, tuple[Callable[..., Any], int, int]] = {
    **{x: (_on_alike(y), 2, 2) for x, y in _COMPARISONS.items()},
    "+": (_arithmetic(pc.add_checked), 2, 2),
    "-": (_arithmetic(pc.subtract_checked), 2, 2),
    "*": (_arithmetic(pc.multiply_checked), 2, 2),
    "/": (_on_reals(pc.divide), 2, 2),
    "%": (_arithmetic(_remainder), 2, 2),
    "negate": (_arithmetic(pc.negate_checked), 1, 1),
    "and": (_on_truths(pc.and_kleene), 2, 2),
    "or": (_on_truths(pc.or_kleene), 2, 2),
    "not": (_on_truths(pc.invert), 1, 1),
    "in": (_among, 2, ANY),
    **{x: (_on_reals(getattr(pc, x)), 1, 1) for x in _MATHS},
    "log": (_on_reals(pc.ln), 1, 1),
    "pow": (_on_reals(pc.power), 2, 2),
    "atan2": (_on_reals(pc.atan2), 2, 2),
    "abs": (_arithmetic(pc.abs_checked), 1, 1),
    "floor": (_on_reals(pc.floor), 1, 1),
    "ceil": (_on_reals(pc.ceil), 1, 1),
    "round": (_round, 1, 2),
    "least": (_on_alike(pc.min_element_wise), 2, ANY),
    "greatest": (_on_alike(pc.max_element_wise), 2, ANY),
    "iif": (lambda x, *y: pc.if_else(pc.coalesce(x, literal(False)), *alike(*y)), 3, 3),
    "coalesce": (_on_alike(pc.coalesce), 2, ANY),
    "is_null": (pc.is_null, 1, 1),
    "strlen": (pc.utf8_length, 1, 1),
    "lower": (pc.utf8_lower, 1, 1),
    "upper": (pc.utf8_upper, 1, 1),
    "substr": (_substring, 3, 3),
    "regex": (lambda x, y: pc.match_substring_regex(x, _constant(y, str)), 2, 2),
    **{x: (getattr(pc, x), 1, 1) for x in _CALENDAR},
    "seconds": (lambda x: pc.divide(x, pa.scalar(1, pa.duration("s"))), 1, 1),
    "double": (lambda x: x.cast(pa.float64()) if _is.is_string(x.type) else real(x), 1, 1),
    "int64": (_converter(pa.int64()), 1, 1),
    "string": (_converter(pa.string()), 1, 1),
    "date": (_converter(pa.date32()), 1, 1),
    "datetime": (_converter(pa.timestamp("us")), 1, 1),
}
"""Each with the fewest and the most arguments that it takes."""
