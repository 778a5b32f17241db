"""Set Numba's options, and build a kernel module into machine code.

`python -m omicwb.kernels.jit MODULE` writes one line of JSON, which gives the element size
of each kernel's arguments (0 for an int), followed by an object file.
"""

import gc
import importlib
import itertools
import json
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types

from omicwb.kernels.bits import I64, primitive
from omicwb.kernels.loader import Target, this_machine
from omicwb.kernels.spans import ADDRESS, SpanType, make_span

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False}


def step(function: F) -> F:
    """Mark a part of a kernel, which is inlined wherever it is called."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    jitted: F = numba.njit(nogil=True, forceinline=True, **wrappers, **_OPTIONS)(function)
    return jitted


@primitive
def keep_apart(_: Any) -> Any:
    """Keep the step that calls this from being inlined, so that its loop has every register."""

    def emit(context: Any, builder: ir.IRBuilder, *_: Any) -> ir.Value:
        builder.function.attributes.discard("alwaysinline")
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none(), emit


def kernel(function: F) -> F:
    """Mark a function that Python can call. It takes spans and ints, and returns an int."""
    jitted: Any = step(function)
    jitted.exported = True
    result: F = jitted
    return result


def _argument_types(function: Any) -> list[types.Type]:
    hints = get_type_hints(function.py_func, include_extras=True)
    del hints["return"]
    return [types.int64 if hint is int else hint.__metadata__[0] for hint in hints.values()]


def _entry_point(function: Any, kinds: list[types.Type]) -> Any:
    """Wrap a kernel as a C function of one array: its ints, and its spans as two words each."""
    result = types.Tuple(kinds)

    @primitive
    def unpack(_: Any, words: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
            places = (builder.gep(args[0], [I64(i)], source_etype=I64) for i in itertools.count())
            word = (builder.load(place, typ=I64) for place in places)
            values = [
                make_span(builder, builder.inttoptr(next(word), ADDRESS), next(word))
                if isinstance(kind, SpanType)
                else next(word)
                for kind in kinds
            ]
            return context.make_tuple(builder, result, values)

        return result(words), emit

    signature = types.int64(types.CPointer(types.int64))
    return numba.cfunc(signature, **_OPTIONS)(lambda words: function(*unpack(words)))


def lower(name: str) -> tuple[llvm.ModuleRef, dict[str, list[int]]]:
    """Turn a module's kernels into LLVM's code, and give the element sizes of their arguments."""
    source = importlib.import_module(f"omicwb.kernels.{name}")
    # The loader's memory manager reserves writable memory only for an object that has some. On
    # x86-64 a call to memset needs a slot there that LLVM does not count, and loading aborts.
    module = llvm.parse_assembly("@omicwb_writable = global i64 1")
    sizes = {}
    for symbol, function in vars(source).items():
        if getattr(function, "exported", False) is True and function.__module__ == source.__name__:
            kinds = _argument_types(function)
            entry = _entry_point(function, kinds)
            code = llvm.parse_assembly(entry.inspect_llvm())
            code.get_function(entry.native_name).name = f"omicwb_{symbol}"
            module.triple, module.data_layout = code.triple, code.data_layout
            module.link_in(code)
            sizes[symbol] = [getattr(kind, "item_bytes", 0) for kind in kinds]
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not value.name.startswith("omicwb_"):
            value.linkage = "internal"
    return module, sizes


def build(module: llvm.ModuleRef, sizes: dict[str, list[int]], target: Target) -> bytes:
    """Optimise what `lower` gave, in place, and compile it for `target`."""
    machine = target.machine()
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    # A call into Python or Numba, as for `raise`, would crash a process that has only the code.
    outside = [f.name for f in module.functions if f.is_declaration and f.name[:5] != "llvm."]
    if outside:
        raise TypeError(f"the kernels call {', '.join(outside)}")
    return json.dumps(sizes).encode() + b"\n" + bytes(machine.emit_object(module))


if __name__ == "__main__":
    gc.disable()  # collecting, now or at exit, takes a fifth of this short process's time
    sys.stdout.buffer.write(build(*lower(sys.argv[1]), this_machine()))
    sys.stdout.flush()
    os._exit(0)
