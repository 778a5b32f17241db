"""A process that builds or runs kernels for `targets.py`, perhaps in an emulated x86-64 Python.

It reads pickled calls of the functions below. To run kernels, it needs only llvmlite.
"""

import ctypes
import functools
import gc
import mmap
import os
import pickle
import platform
import struct
import sys

import llvmlite.binding as llvm

from omicwb.kernels.loader import Library

FAR_AWAY = 0x10_0000_0000
JUMPS = {
    "x86_64": bytes.fromhex("ff25020000000000"),  # jmp *2(%rip)
    "aarch64": bytes.fromhex("5000005800021fd6"),  # ldr x16, 8; br x16
}
"""Code that jumps to the address that follows it."""
C_FUNCTIONS = ["bzero", "memcpy", "memmove", "memset"]

libraries = {}
memory = {}


@functools.cache
def lowered(module):
    from omicwb.kernels import jit

    return jit.lower(module)


def build(module, target):
    from omicwb.kernels import jit

    code, sizes = lowered(module)
    return jit.build(code.clone(), sizes, target)


def prepare(shared_file):
    """Map the memory for arguments, and offer C's functions as a Mac does.

    There their names begin with an underscore, and they lie too far away for a direct call.
    """
    with open(shared_file, "r+b") as file:
        memory["mapped"] = mmap.mmap(file.fileno(), 0)
    memory["start"] = ctypes.addressof(ctypes.c_char.from_buffer(memory["mapped"]))

    c = ctypes.CDLL(None)
    c.mmap.restype = ctypes.c_void_p
    rights = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    at = c.mmap(ctypes.c_void_p(FAR_AWAY), mmap.PAGESIZE, rights, flags, -1, ctypes.c_long(0))
    assert at == FAR_AWAY
    for name in C_FUNCTIONS:
        address = ctypes.cast(getattr(c, name), ctypes.c_void_p).value
        jump = JUMPS[platform.machine()] + struct.pack("<Q", address)
        ctypes.memmove(at, jump, len(jump))
        llvm.add_symbol(f"_{name}", at)
        if name == "bzero":
            llvm.add_symbol("___bzero", at)  # its name on an Intel Mac
        at += len(jump)
    return memory["start"]


def link(name, code, target):
    libraries[name] = Library(code, target)


def call(name, kernel, words):
    entry, _ = getattr(libraries[name], kernel).args
    return entry((ctypes.c_int64 * len(words))(*words))


if __name__ == "__main__":
    gc.disable()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    while sys.stdin.buffer.peek():
        function, args = pickle.load(sys.stdin.buffer)
        pickle.dump(globals()[function](*args), sys.stdout.buffer)
        sys.stdout.flush()
    os._exit(0)  # freeing Numba's objects takes seconds
