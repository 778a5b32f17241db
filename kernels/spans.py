"""Define spans, which are how a kernel sees an array.

A span is an address and a length. Unlike Numba's arrays it has no reference count and no
negative indices, so compiled code needs nothing from Numba when it runs. Elements of up to
64 bits read as plain ints; those of a `wide` span read as `Bits`. In a checked build, any
access outside a span stops the process.
"""

import operator
from typing import Annotated, Any, Protocol

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from omicwb.kernels.bits import I64, BitsType, convert, primitive
from omicwb.kernels.variant import CHECKED

ADDRESS = ir.PointerType()
_BYTE = ir.IntType(8)
_SPAN = ir.LiteralStructType([ADDRESS, I64])


class Span(Protocol):
    """An array, as a kernel's annotations name it."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Any: ...
    def __setitem__(self, index: int, value: Any) -> None: ...


class SpanType(types.Type):
    """Numba's type for a span whose elements have `width` bits."""

    def __init__(self, width: int, wide: bool = False) -> None:
        self.element = BitsType(width)
        self.value = self.element if wide else types.int64
        super().__init__(f"Span({width}, {self.value})")

    @property
    def item_bytes(self) -> int:
        """The size of one element."""
        return self.element.width // 8


register_model(SpanType)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, _SPAN))

Bytes = Annotated[Span, SpanType(8)]
U16s = Annotated[Span, SpanType(16)]
U32s = Annotated[Span, SpanType(32)]
Ints = Annotated[Span, SpanType(64)]


def make_span(builder: ir.IRBuilder, address: ir.Value, length: ir.Value) -> ir.Value:
    """Emit a span from its address and length."""
    span = builder.insert_value(_SPAN(ir.Undefined), address, 0)
    return builder.insert_value(span, length, 1)


def _address(
    builder: ir.IRBuilder, kind: SpanType, span: ir.Value, index: ir.Value, size: ir.Value
) -> ir.Value:
    """Emit the address of `size` bytes at element `index`."""
    offset = builder.mul(convert(builder, index, BitsType(64)), I64(kind.item_bytes))
    if CHECKED:
        end = builder.mul(builder.extract_value(span, 1), I64(kind.item_bytes))
        outside = builder.or_(
            builder.icmp_unsigned(">", offset, end),
            builder.icmp_unsigned(">", size, builder.sub(end, offset)),
        )
        with builder.if_then(outside, likely=False):
            trap = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, trap, "llvm.trap"), [])
    return builder.gep(builder.extract_value(span, 0), [offset], source_etype=_BYTE)


def _pointer(builder: ir.IRBuilder, kind: SpanType, args: Any, to: BitsType) -> ir.Value:
    return _address(builder, kind, args[0], args[1], I64(to.width * to.lanes // 8))


@type_callable(operator.getitem)
def _type_get(context: Any) -> Any:
    return lambda span, index: span.value if isinstance(span, SpanType) else None


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _get(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    kind = signature.args[0]
    address = _pointer(builder, kind, args, kind.element)
    value = builder.load(address, align=1, typ=kind.element.llvm)
    return value if kind.value == kind.element else convert(builder, value, BitsType(64))


@type_callable(operator.setitem)
def _type_set(context: Any) -> Any:
    return lambda span, index, value: types.none if isinstance(span, SpanType) else None


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _set(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    kind = signature.args[0]
    value = convert(builder, args[2], kind.element)
    builder.store(value, _pointer(builder, kind, args, kind.element), align=1)
    return context.get_dummy_value()


@type_callable(len)
def _type_len(context: Any) -> Any:
    return lambda span: types.int64 if isinstance(span, SpanType) else None


lower_builtin(len, SpanType)(lambda _, builder, __, args: builder.extract_value(args[0], 1))


@primitive
def view(_: Any, span: Any, start: Any, stop: Any) -> Any:
    """Take `span[start:stop]`, without copying."""

    def emit(_: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        length = builder.sub(args[2], args[1])
        size = builder.mul(length, I64(span.item_bytes))
        return make_span(builder, _address(builder, span, args[0], args[1], size), length)

    return span(span, types.int64, types.int64), emit


@primitive
def local(_: Any, width: Any, length: Any) -> Any:
    """Make an uninitialised span on the stack. Do so in a `@kernel`, and pass it to steps."""
    kind = SpanType(width.literal_value)

    def emit(_: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        memory = cgutils.alloca_once(builder, kind.element.llvm, size=length.literal_value)
        memory.align = 64
        return make_span(builder, memory, I64(length.literal_value))

    return kind(width, length), emit


@primitive
def load(_: Any, span: Any, index: Any, width: Any, lanes: Any) -> Any:
    """Read `lanes` little-endian values of `width` bits, starting at `span[index]`."""
    kind = BitsType(width.literal_value, lanes.literal_value)

    def emit(_: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        return builder.load(_pointer(builder, span, args, kind), align=1, typ=kind.llvm)

    return kind(span, types.int64, width, lanes), emit


@primitive
def store(_: Any, span: Any, index: Any, value: Any) -> Any:
    """Write all of a `Bits` value, starting at `span[index]`."""

    def emit(context: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        builder.store(args[2], _pointer(builder, span, args, value), align=1)
        return context.get_dummy_value()

    return types.none(span, types.int64, value), emit


@primitive
def prefetch(_: Any, span: Any, index: Any) -> Any:
    """Start to bring `span[index]` into the cache. It may lie outside the span."""

    def emit(context: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # for reading, keep close, data
        kind = ir.FunctionType(ir.VoidType(), [ADDRESS, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        offset = builder.mul(args[1], I64(span.item_bytes))
        address = builder.gep(builder.extract_value(args[0], 0), [offset], source_etype=_BYTE)
        builder.call(function, [address, *flags])
        return context.get_dummy_value()

    return types.none(span, types.int64), emit
