"""Run kernels as other systems and CPUs do, while the rest of omicwb runs here as usual.

The kernels are built for the target, and omicwb's loader links them in a process of their own. On
Arm, that is an x86-64 Python under qemu-user for the x86-64 targets; `.ci/x86-python` unpacks one.
Linux can run a Mac's kernels, because they call nothing but a few functions of C.
"""

import contextlib
import ctypes
import functools
import json
import mmap
import os
import pickle
import platform
import subprocess
import sys
import tempfile
import threading
import types
from pathlib import Path
from unittest import mock

import pytest

import support
from omicwb.kernels import loader
from omicwb.kernels.loader import Target

TARGETS = {
    # Not every Arm server has the M1's SHA-3 instructions.
    "mac-arm64": Target("arm64-apple-darwin23.0.0", "apple-m1", "-sha3"),
    "mac-x86-64": Target("x86_64-apple-darwin23.0.0", "haswell"),
    "x86-64-avx2": Target("x86_64-unknown-linux-gnu", "haswell"),
    "x86-64-sse2": Target("x86_64-unknown-linux-gnu", "x86-64"),
}
QEMU_CPUS = {"haswell": "Haswell-noTSX,-pcid,-x2apic,-tsc-deadline,-invpcid", "x86-64": "qemu64"}
SHARED_BYTES = 1 << 30
PAGE = 4096


class Host(subprocess.Popen):
    """A process of `kernel_host.py`."""

    def __init__(self, python=(sys.executable,), **variables):
        command = [*python, "-P", support.ROOT / "tests/kernel_host.py"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        super().__init__(command, env=os.environ | variables, **pipes)

    def ask(self, function, *args):
        pickle.dump((function, args), self.stdin)
        self.stdin.flush()
        assert self.stdout.peek(), f"{function} ended its process with status {self.wait()}"
        return pickle.load(self.stdout)


class Builder(contextlib.ExitStack):
    """Builds kernels, with a process for each variant, so that Numba reads a module only once."""

    def __init__(self):
        super().__init__()
        if sys.platform != "linux":
            pytest.skip("other systems' kernels are tried on Linux")
        self._hosts, self._builds = {}, {}

    def build(self, module, target, bits=2, words=1):
        variant = json.dumps({"bits": bits, "words": words})
        if variant not in self._hosts:
            host = Host(OMICWB_KERNEL_VARIANT=variant, NUMBA_OPT="0")
            self._hosts[variant] = self.enter_context(host)
        if (key := (module, target, variant)) not in self._builds:
            self._builds[key] = self._hosts[variant].ask("build", module, target)
        return self._builds[key]


def is_x86(target):
    return target.triple.startswith("x86_64")


def host_for(target):
    """Start a process that can run the target's code."""
    if is_x86(target) == (platform.machine() == "x86_64"):
        if target.cpu == "haswell" and "+avx2" not in loader.this_machine().features:
            pytest.skip("this CPU has no AVX2")
        return Host()
    if not is_x86(target):
        pytest.skip("code for Arm is run only on Arm")
    root = os.environ.get("OMICWB_TEST_X86") or support.absent("needs .ci/x86-python")
    qemu = [support.program("qemu-x86_64"), "-cpu", QEMU_CPUS[target.cpu], "-L", root]
    paths = [Path(root, "site"), support.ROOT / "workbench"]
    return Host([*qemu, f"{root}/usr/bin/python3"], PYTHONPATH=os.pathsep.join(map(str, paths)))


def places_of(arrays):
    """Lay arrays out in the shared memory. Each keeps its alignment, and its overlaps."""
    places, shift, end = {}, 0, 0
    for array in sorted(arrays, key=lambda array: array.ctypes.data):
        start = array.ctypes.data
        if start > end:
            shift -= (start - end) // PAGE * PAGE
        places[id(array)] = start + shift
        end = max(end, start + array.nbytes)
    assert end + shift <= SHARED_BYTES
    return places


class Machine(contextlib.ExitStack):
    """Takes the place of the loader's libraries, and passes each call on to another process."""

    def __init__(self, builder, target, host):
        super().__init__()
        self.target, self.called = target, set()
        self._builder, self._host = builder, self.enter_context(host)
        self._turn, self._libraries = threading.Lock(), {}
        file = self.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        file.truncate(SHARED_BYTES)
        self._shared = mmap.mmap(file.fileno(), 0)
        self._here = ctypes.addressof(ctypes.c_char.from_buffer(self._shared))
        self._there = host.ask("prepare", file.name)
        self.enter_context(mock.patch.object(loader, "_libraries", self))

    def __contains__(self, key):
        return True

    def __getitem__(self, key):
        if key not in self._libraries:
            module, variant = key
            constants = {name: x for name, x in json.loads(variant).items() if name != "checked"}
            code = self._builder.build(module, self.target, **constants)
            with self._turn:
                self._host.ask("link", key, code, self.target)
            kernels = {
                kernel: functools.partial(self._call, key, kernel, sizes)
                for kernel, sizes in json.loads(code.partition(b"\n")[0]).items()
            }
            self._libraries[key] = types.SimpleNamespace(**kernels)
        return self._libraries[key]

    def _call(self, key, kernel, sizes, *args):
        arrays = [arg for size, arg in zip(sizes, args, strict=True) if size]
        places, words = places_of(arrays), []
        for size, arg in zip(sizes, args, strict=True):
            words += [self._there + places[id(arg)], len(arg)] if size else [int(arg)]
        with self._turn:
            for array in arrays:
                ctypes.memmove(self._here + places[id(array)], array.ctypes.data, array.nbytes)
            result = self._host.ask("call", key, kernel, words)
            for array in arrays:
                if array.flags.writeable:
                    ctypes.memmove(array.ctypes.data, self._here + places[id(array)], array.nbytes)
        self.called.add((key[0], kernel))
        return result
