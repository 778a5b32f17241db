"""Provide unsigned integers of any width, alone or as SIMD lanes, for use inside kernels.

A 256-mer is one 512-bit integer here, so one source serves every k. LLVM maps each
width and lane count onto whatever registers the CPU has.

Arithmetic wraps, and `>>` shifts zeros in. A plain int beside a `Bits` value takes its
width, and a single value beside lanes is copied to each. Comparing lanes gives an int
with one bit per lane. Shifting by the width or more is undefined.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

Bits = Any
"""In annotations, a value of `BitsType`."""

I64 = ir.IntType(64)


class BitsType(types.Type):
    """Numba's type for `lanes` unsigned integers of `width` bits."""

    def __init__(self, width: int, lanes: int = 1) -> None:
        self.width, self.lanes = width, lanes
        super().__init__(f"Bits{width}x{lanes}")

    @property
    def llvm(self) -> ir.Type:
        """The same type in LLVM."""
        lane = ir.IntType(self.width)
        return lane if self.lanes == 1 else ir.VectorType(lane, self.lanes)


register_model(BitsType)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, kind.llvm))


def primitive(typer: Callable[..., Any]) -> Any:
    """Declare an operation that is emitted in place and sees constants as literals."""
    return intrinsic(prefer_literal=True)(typer)


def convert(builder: ir.IRBuilder, value: ir.Value, to: BitsType) -> ir.Value:
    """Truncate or zero-extend `value`, and spread it over the lanes if it has none."""
    has_lanes = isinstance(value.type, ir.VectorType)
    width = (value.type.element if has_lanes else value.type).width
    if width != to.width:
        resize = builder.trunc if width > to.width else builder.zext
        value = resize(value, to.llvm if has_lanes else ir.IntType(to.width))
    if has_lanes or to.lanes == 1:
        return value
    first = builder.insert_element(to.llvm(None), value, I64(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), to.lanes)(None))


def _common(left: types.Type, right: types.Type) -> BitsType | None:
    wide = [kind for kind in (left, right) if isinstance(kind, BitsType)]
    if wide and all(isinstance(kind, BitsType | types.Integer) for kind in (left, right)):
        return max(wide, key=lambda kind: (kind.lanes, kind.width))
    return None


def _define(function: Any, emit: Callable[..., ir.Value], compares: bool = False) -> None:
    def typer(left: types.Type, right: types.Type) -> types.Type | None:
        kind = _common(left, right)
        if kind and compares:
            return types.boolean if kind.lanes == 1 else types.int64
        return kind

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        kind = _common(*signature.args)
        assert kind is not None
        result = emit(builder, *(convert(builder, arg, kind) for arg in args))
        if compares and kind.lanes > 1:
            return convert(builder, builder.bitcast(result, ir.IntType(kind.lanes)), BitsType(64))
        return result

    type_callable(function)(lambda context: typer)
    for pair in (BitsType, BitsType), (BitsType, types.Integer), (types.Integer, BitsType):
        lower_builtin(function, *pair)(lower)


def smaller(left: Bits, right: Bits) -> Bits:
    """Take the minimum, lane by lane."""
    raise NotImplementedError("only compiled code can call this")


_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "and": "and_", "or": "or_", "xor": "xor"}
for _name, _method in (_ARITHMETIC | {"lshift": "shl", "rshift": "lshr"}).items():
    for _in_place in "", "i":
        _define(getattr(operator, f"__{_in_place}{_name}__"), getattr(ir.IRBuilder, _method))
for _name, _sign in {"eq": "==", "ne": "!=", "lt": "<", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), lambda b, x, y, s=_sign: b.icmp_unsigned(s, x, y), True)
_define(smaller, lambda b, x, y: b.select(b.icmp_unsigned("<", x, y), x, y))


def _call(builder: ir.IRBuilder, name: str, value: ir.Value, *more: ir.Value) -> ir.Value:
    kind = ir.FunctionType(value.type, [arg.type for arg in (value, *more)])
    lanes = isinstance(value.type, ir.VectorType)
    suffix = f"v{value.type.count}{value.type.element}" if lanes else value.type
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
    return builder.call(function, [value, *more])


@primitive
def cast(_: Any, value: Any, width: Any) -> Any:
    """Convert `value` to `width` bits, in as many lanes as it has."""
    kind = BitsType(width.literal_value, getattr(value, "lanes", 1))
    return kind(value, width), lambda _, builder, __, args: convert(builder, args[0], kind)


@primitive
def number(_: Any, value: Any) -> Any:
    """Take the low 64 bits of `value` as a plain int."""
    return types.int64(value), lambda _, builder, __, args: convert(builder, args[0], BitsType(64))


@primitive
def invert(_: Any, value: Any) -> Any:
    """Flip every bit."""
    return value(value), lambda _, builder, __, args: builder.not_(args[0])


@primitive
def swap_bytes(_: Any, value: Any) -> Any:
    """Reverse the order of the bytes in each lane."""
    return value(value), lambda _, builder, __, args: _call(builder, "bswap", args[0])


@primitive
def reverse_bits(_: Any, value: Any) -> Any:
    """Reverse the order of the bits in each lane."""
    return value(value), lambda _, builder, __, args: _call(builder, "bitreverse", args[0])


@primitive
def count_ones(_: Any, value: Any) -> Any:
    """Count the set bits of an int."""
    return types.int64(types.int64), lambda _, builder, __, args: _call(builder, "ctpop", args[0])


@primitive
def trailing_zeros(_: Any, value: Any) -> Any:
    """Find the index of the lowest set bit of an int, or 64."""
    return types.int64(types.int64), lambda _, b, __, args: _call(
        b, "cttz", args[0], cgutils.false_bit
    )


@primitive
def choose(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Pick `yes` or `no` without a branch, for a condition that the CPU cannot predict."""

    def emit(_: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    kind = types.unliteral(yes)
    return kind(types.boolean, kind, kind), emit


@primitive
def rarely(_: Any, condition: Any) -> Any:
    """Mark a condition that seldom holds, so that it gets a branch and costs nothing else."""
    return types.boolean(types.boolean), lambda _, builder, __, args: _call(
        builder, "expect", args[0], cgutils.false_bit
    )
