"""Define the functions of expressions, on Arrow columns. Nulls behave as in SQL."""

import functools
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.polystore.arrays import blocks

MOST_ARGUMENTS = 10_000
MOST_DIGITS = 308  # to round to; Arrow would multiply by ten that many times
LARGEST_CONSTANT = 1 << 61  # so that two still add up in 64 bits


class Function(NamedTuple):
    """A function, with the fewest and the most arguments that it takes."""

    compute: Callable[..., Any]
    fewest: int = 1
    most: int = 1


def literal(value: Any) -> pa.Scalar:
    """Convert a constant to Arrow. For the common types `pa.scalar` would import pandas."""
    if isinstance(value, pa.Scalar):
        return value
    if isinstance(value, int) and not np.iinfo(np.int64).min <= value <= np.iinfo(np.uint64).max:
        raise UsageError(f"{value} does not fit 64 bits; write it as {value:.6e}")
    if isinstance(value, int | float):
        return blocks.arrow(np.array([value]))[0]
    if value is None:
        return pa.nulls(1)[0]
    return frames.array([value], pa.string())[0] if isinstance(value, str) else pa.scalar(value)


def _parse_time(text: pa.Scalar, kind: pa.DataType) -> pa.Scalar:
    """Read a time for a column of `kind`. One with no offset is in UTC, if that has a zone."""
    try:
        if types.is_time(kind):
            return pa.scalar(datetime.fromisoformat(f"2000-01-01T{text}").time())
        moment = datetime.fromisoformat(text.as_py())
    except ValueError:
        raise UsageError(f"'{text}' is not a time; write it like '2018-06-25 20:30:00'") from None
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    ticks = np.array([moment], "M8[us]").view(np.int64)
    return blocks.arrow(ticks, pa.timestamp("us", getattr(kind, "tz", None)))[0]


def _as_meant(value: Any, kind: pa.DataType) -> Any:
    """Convert a constant for a column of `kind`: 35.1 must equal the float32 that prints so."""
    given = value.type
    if types.is_null(given):
        return value.cast(kind)
    if not isinstance(value, pa.Scalar):
        return value
    if types.is_string(given) and types.is_temporal(kind):
        return _parse_time(value, kind)
    if types.is_timestamp(given) and types.is_timestamp(kind):
        return value.cast(pa.timestamp(given.unit, kind.tz))
    if types.is_floating(given) and types.is_float32(kind):
        return value.cast(kind, safe=False)
    if types.is_int64(given) and types.is_uint64(kind) and (value.as_py() or 0) >= 0:
        return value.cast(kind)
    return value


def _leading_type(values: list[Any]) -> pa.DataType:
    """Choose the type that the others follow: not text if possible, and then not a constant's."""
    typed = [value for value in values if not types.is_null(value.type)]
    typed.sort(key=lambda value: (types.is_string(value.type), isinstance(value, pa.Scalar)))
    return typed[0].type if typed else pa.int64()


def _is_exact(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_decimal(kind))


def alike(*given: Any) -> list[Any]:
    """Convert columns and constants to types in which Arrow combines them rightly."""
    values = [value.cast(pa.float32()) if value.type == pa.float16() else value for value in given]
    leading = _leading_type(values)
    values = [_as_meant(value, leading) for value in values]
    if not any(types.is_floating(value.type) for value in values):
        return values
    # Arrow's own conversions refuse large integers, and misround decimals.
    return [real(value) if _is_exact(value.type) else value for value in values]


def real(value: Any) -> Any:
    """Convert numbers to doubles."""
    tests = _is_exact, types.is_floating, types.is_boolean, types.is_null
    if not any(test(value.type) for test in tests):
        raise pa.ArrowNotImplementedError
    if types.is_decimal(value.type):
        value = value.cast(pa.string())  # which rounds correctly
    return value.cast(pa.float64(), safe=False)


def _widened(value: Any) -> Any:
    is_narrow = types.is_integer(value.type) and value.type.bit_width < pa.int64().bit_width
    return value.cast(pa.int64()) if is_narrow or types.is_boolean(value.type) else value


def _arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*alike(*map(_widened, values)))


def _on_alike(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*alike(*values))


def _on_reals(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(real, values))


def _on_truths(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*(_as_meant(value, pa.bool_()) for value in values))


def _remainder(*operands: Any) -> Any:
    """Compute a remainder, which has the dividend's sign, and is null where the divisor is 0."""
    pair = [pa.repeat(value, 1) if isinstance(value, pa.Scalar) else value for value in operands]
    if not all(types.is_integer(column.type) for column in pair):
        pair = list(map(real, pair))
    elif pair[0].type != pair[1].type:
        pair = [column.cast(pa.int64()) for column in pair]
    dividend, divisor = map(blocks.raw, pair)
    with np.errstate(all="ignore"):
        values = np.fmod(dividend, divisor)
    valid = functools.reduce(blocks.both, map(blocks.validity, pair), divisor != 0)
    result = blocks.arrow(values, valid=np.broadcast_to(valid, values.shape))
    return result[0] if all(isinstance(value, pa.Scalar) for value in operands) else result


def _among(value: Any, *choices: Any) -> Any:
    return functools.reduce(pc.or_kleene, (pc.equal(*alike(value, one)) for one in choices))


def _constant(value: Any, kind: type) -> Any:
    if not isinstance(value, pa.Scalar) or not isinstance(value.as_py(), kind):
        raise UsageError(f"expected a constant {'number' if kind is int else 'text'} here")
    if kind is int and abs(value.as_py()) >= LARGEST_CONSTANT:
        raise UsageError(f"the number {value.as_py()} is too large here")
    return value.as_py()


def _round(value: Any, digits: Any = None) -> Any:
    places = 0 if digits is None else _constant(digits, int)
    if abs(places) > MOST_DIGITS:
        raise UsageError(f"round takes from -{MOST_DIGITS} to {MOST_DIGITS} digits, not {places}")
    return pc.round(value, places, round_mode="half_towards_infinity")


def _choose(condition: Any, *choices: Any) -> Any:
    return pc.if_else(pc.coalesce(condition, literal(False)), *alike(*choices))


def _substring(text: Any, start: Any, length: Any) -> Any:
    first = _constant(start, int)
    return pc.utf8_slice_codeunits(text, first, first + _constant(length, int))


def _matches(text: Any, pattern: Any) -> Any:
    return pc.match_substring_regex(text, _constant(pattern, str))


def _to_double(value: Any) -> Any:
    return value.cast(pa.float64()) if types.is_string(value.type) else real(value)


def _converter(kind: pa.DataType) -> Function:
    return Function(lambda value: value.cast(kind))


_COMPARISONS = {
    "=": pc.equal,
    "!=": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
}
_MATHS = "sqrt", "exp", "ln", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan"
_CALENDAR = "year", "month", "day", "hour", "minute", "day_of_year"

FUNCTIONS = {
    **{sign: Function(_on_alike(compare), 2, 2) for sign, compare in _COMPARISONS.items()},
    "+": Function(_arithmetic(pc.add_checked), 2, 2),
    "-": Function(_arithmetic(pc.subtract_checked), 2, 2),
    "*": Function(_arithmetic(pc.multiply_checked), 2, 2),
    "/": Function(_on_reals(pc.divide), 2, 2),
    "%": Function(_arithmetic(_remainder), 2, 2),
    "negate": Function(_arithmetic(pc.negate_checked)),
    "and": Function(_on_truths(pc.and_kleene), 2, 2),
    "or": Function(_on_truths(pc.or_kleene), 2, 2),
    "not": Function(_on_truths(pc.invert)),
    "in": Function(_among, 2, MOST_ARGUMENTS),
    **{name: Function(_on_reals(getattr(pc, name))) for name in (*_MATHS, "floor", "ceil")},
    "log": Function(_on_reals(pc.ln)),
    "pow": Function(_on_reals(pc.power), 2, 2),
    "atan2": Function(_on_reals(pc.atan2), 2, 2),
    "abs": Function(_arithmetic(pc.abs_checked)),
    "round": Function(_round, 1, 2),
    "least": Function(_on_alike(pc.min_element_wise), 2, MOST_ARGUMENTS),
    "greatest": Function(_on_alike(pc.max_element_wise), 2, MOST_ARGUMENTS),
    "iif": Function(_choose, 3, 3),
    "coalesce": Function(_on_alike(pc.coalesce), 2, MOST_ARGUMENTS),
    "is_null": Function(pc.is_null),
    "strlen": Function(pc.utf8_length),
    "lower": Function(pc.utf8_lower),
    "upper": Function(pc.utf8_upper),
    "substr": Function(_substring, 3, 3),
    "regex": Function(_matches, 2, 2),
    **{name: Function(getattr(pc, name)) for name in _CALENDAR},
    "seconds": Function(lambda duration: pc.divide(duration, pa.scalar(1, pa.duration("s")))),
    "double": Function(_to_double),
    "int64": _converter(pa.int64()),
    "string": _converter(pa.string()),
    "date": _converter(pa.date32()),
    "datetime": _converter(pa.timestamp("us")),
}
