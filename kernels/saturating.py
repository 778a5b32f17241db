"""Add and compare lanes as signed numbers. A sum that does not fit stops at the limit."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from omicwb.kernels.bits import primitive


def _signed(name: str) -> Any:
    @primitive
    def operation(_: Any, left: Any, right: Any) -> Any:
        def emit(_: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
            kind = ir.FunctionType(left.llvm, [left.llvm] * 2)
            symbol = f"llvm.{name}.v{left.lanes}i{left.width}"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), args)

        return left(left, right), emit

    return operation


add, larger = _signed("sadd.sat"), _signed("smax")
