"""Fill, look up and move lanes of signed bytes, in which profiles' scores are kept.

A running score is kept so that -128 stands for zero: saturation then restarts it at no cost.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from omicwb.kernels.bits import BitsType, convert, primitive

ZERO = -128
TABLE = 16
"""The entries of a table for `look_up`: as many as one instruction of any CPU can take."""
_INDEX = ir.IntType(32)


@primitive
def filled(_: Any, value: Any, lanes: Any) -> Any:
    """Put one byte in each of so many lanes."""
    kind = BitsType(8, lanes.literal_value)
    return kind(value, lanes), lambda _, builder, __, args: convert(builder, args[0], kind)


@primitive
def largest(_: Any, value: Any) -> Any:
    """Take the largest lane."""
    byte = BitsType(8)

    def emit(_: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        kind = ir.FunctionType(byte.llvm, [value.llvm])
        symbol = f"llvm.vector.reduce.smax.v{value.lanes}i8"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), args)

    return byte(value), emit


@primitive
def look_up(_: Any, table: Any, indices: Any) -> Any:
    """Give `table[index]` for each of `TABLE` lanes. Only the low four bits of an index count."""

    def emit(_: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        # LLVM knows this pattern, and makes one TBL or PSHUFB of it.
        low = builder.and_(args[1], table.llvm([TABLE - 1] * TABLE))
        found = table.llvm(ir.Undefined)
        for lane in map(_INDEX, range(TABLE)):
            entry = builder.extract_element(args[0], builder.extract_element(low, lane))
            found = builder.insert_element(found, entry, lane)
        return found

    return table(table, indices), emit


@primitive
def lanes_from(_: Any, low: Any, high: Any, start: Any) -> Any:
    """Lay two values end to end, and take one value's worth of lanes from `start` on."""
    chosen = [start.literal_value + lane for lane in range(low.lanes)]
    mask = ir.VectorType(_INDEX, low.lanes)(chosen)
    return low(low, high, start), lambda _, builder, __, args: builder.shuffle_vector(
        args[0], args[1], mask
    )
