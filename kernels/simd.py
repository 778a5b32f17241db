"""Provide the SIMD operations that work across lanes, or that give a mask in each.

Each is spelled in LLVM's portable terms, in the form that it turns into one instruction.
"""

from typing import Any

from llvmlite import ir

from omicwb.kernels.bits import Bits, BitsType, convert, primitive
from omicwb.kernels.jit import step

_I32 = ir.IntType(32)


@primitive
def equal(_: Any, left: Any, right: Any) -> Any:
    """Set every bit of the lanes that are equal, and clear the others."""

    def emit(_: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        is_equal = builder.icmp_unsigned("==", args[0], convert(builder, args[1], left))
        return builder.sext(is_equal, left.llvm)

    return left(left, right), emit


@primitive
def add_pairs(_: Any, value: Any) -> Any:
    """Add each even lane to the next, which leaves half as many lanes."""
    kind = BitsType(value.width, value.lanes // 2)

    def emit(_: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        picks = ir.VectorType(_I32, kind.lanes)
        even, odd = (picks(list(range(first, value.lanes, 2))) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(*args, *args, side) for side in (even, odd)))

    return kind(value), emit


@primitive
def repeating(_: Any, like: Any, pattern: Any) -> Any:
    """Fill as many byte lanes as `like` has with a constant text, over and over."""
    data = pattern.literal_value.encode("latin-1")
    lanes = [data[lane % len(data)] for lane in range(like.lanes)]
    return like(like, pattern), lambda *_: like.llvm(lanes)


@step
def bits_of(mask: Bits) -> Bits:
    """Turn each eight bytes of a mask into one, with the first in its lowest bit.

    The sum is of negative weights, since LLVM would make a slower OR of positive ones.
    """
    weights = 0 - repeating(mask, "\x01\x02\x04\x08\x10\x20\x40\x80")
    return 0 - add_pairs(add_pairs(add_pairs(mask & weights)))
