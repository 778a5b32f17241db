"""Load kernels as machine code, and build them when the cache lacks them.

Importing and warming up Numba takes half a second, longer than most commands. So Numba
runs once, in a process of its own, and later runs load only its output. A cache entry is
named by a hash of the sources that it is built from, the compiler's version and the CPU,
so none is ever stale.
"""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import importlib.util
import json
import logging
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

log = logging.getLogger("omicwb")

_ENTRY_POINT = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
_IMPORT = re.compile(r"^from omicwb\.kernels(?:\.(\w+) import| import (\([^)]*|.*))", re.MULTILINE)
_libraries: dict[tuple[str, str], "Library"] = {}
_loading = threading.Lock()  # one compiler at a time, since each takes 200 MB


class Target(NamedTuple):
    """A system and a CPU, by LLVM's names for them."""

    triple: str
    cpu: str
    features: str = ""

    @property
    def is_mac(self) -> bool:
        """Whether the system is macOS, whose objects are Mach-O."""
        return "-apple-" in self.triple

    def machine(self) -> llvm.TargetMachine:
        """Describe the target to LLVM, for building and for loading."""
        # The small code model reaches a constant in one instruction where the JIT's default takes
        # four. But LLVM cannot link it in a Mach-O object, so a Mac gets the default, as in Numba.
        model = "jitdefault" if self.is_mac else "small"
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.cpu, self.features, opt=3, reloc="pic", codemodel=model, jit=True
        )


@functools.cache
def this_machine() -> Target:
    """Give the target that runs this process."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


class Library:
    """The kernels of one module, as attributes. A call releases the GIL."""

    def __init__(self, build: bytes, target: Target) -> None:
        header, code = build.split(b"\n", 1)
        # llvmlite's memory manager keeps code and constants close, as the small code model needs.
        self._engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), target.machine(), use_lmm=True
        )
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        for name, sizes in json.loads(header).items():
            entry = _ENTRY_POINT(self._engine.get_function_address(f"omicwb_{name}"))
            setattr(self, name, functools.partial(_call, entry, sizes))

    def __getattr__(self, name: str) -> Callable[..., int]:
        raise AttributeError(f"there is no kernel named {name}")


def _call(entry: Callable[[Any], int], sizes: list[int], *args: Any) -> int:
    words = []
    for size, arg in zip(sizes, args, strict=True):
        if not size:
            words.append(arg)
        elif arg.flags.c_contiguous and arg.itemsize * (arg.shape[1:] or (1,))[0] == size:
            words += arg.ctypes.data, len(arg)
        else:
            raise TypeError(f"a kernel needs a contiguous array of {size}-byte elements")
    return entry((ctypes.c_int64 * len(words))(*words))


def sources_of(module: str) -> dict[str, str]:
    """Read a module of kernels, the builder, and all that they import, by their names."""
    sources: dict[str, str] = {}
    waiting = [module, "jit"]
    while waiting:
        name = waiting.pop()
        path = Path(__file__).with_name(f"{name}.py")
        if name in sources or not path.exists():  # as for the words of "layout as L"
            continue
        sources[name] = path.read_text(encoding="utf-8")
        for imported in _IMPORT.findall(sources[name]):
            waiting += re.findall(r"\w+", " ".join(imported))
    return sources


@functools.cache
def _fingerprint(module: str) -> bytes:
    digest = hashlib.sha256(repr(sorted(sources_of(module).items())).encode())
    numba: Any = importlib.util.find_spec("numba")  # its metadata would take 15 ms to find
    digest.update(Path(numba.origin).with_name("_version.py").read_bytes())
    digest.update(repr((llvmlite.__version__, this_machine())).encode())
    return digest.digest()


def cache_folder() -> Path | None:
    """Find the first cache folder that is ours alone, since its files are run as code."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    chosen = os.environ.get("OMICWB_CACHE") or os.path.join(home, "omicwb")
    for folder in Path(chosen), Path(tempfile.gettempdir(), f"omicwb-{os.getuid()}"):
        with contextlib.suppress(OSError):
            (folder / "kernels").mkdir(0o700, parents=True, exist_ok=True)
            status = (folder / "kernels").stat()
            private = status.st_uid == os.getuid() and not status.st_mode & 0o022
            if private and os.access(folder / "kernels", os.W_OK):
                return folder / "kernels"
    return None


@functools.cache
def _announce() -> None:
    text = "Compiling kernels for this machine. The first use of each feature takes a few seconds."
    if "ipykernel" in sys.modules:
        print(text, flush=True)  # a notebook shows stderr as a red alarm
    else:
        log.warning(text)


def _compile(module: str, variant: str) -> bytes:
    _announce()
    environment = os.environ | {
        "OMICWB_KERNEL_VARIANT": variant,
        "PYTHONPATH": os.pathsep.join(sys.path),
        "NUMBA_DISABLE_JIT": "0",
        "NUMBA_OPT": "0",  # `jit.build` optimises the whole module once, at the end
    }
    command = [sys.executable, "-P", "-m", "omicwb.kernels.jit", module]
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"could not compile the {module} kernels:\n{done.stderr.decode()}")
    return done.stdout


def _saved(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        saved = path.read_bytes()
        if hashlib.sha256(saved[32:]).digest() == saved[:32]:
            return saved[32:]
    return None


def _cached_build(module: str, variant: str) -> bytes:
    folder = cache_folder()
    if folder is None:
        return _compile(module, variant)
    key = hashlib.sha256(_fingerprint(module) + variant.encode()).hexdigest()[:32]
    path = folder / f"{module}-{key}"
    if build := _saved(path):
        return build
    with contextlib.ExitStack() as held:
        # Workers take turns, so that one builds and the rest read. Some disks have no locks.
        with contextlib.suppress(OSError):
            fcntl.flock(held.enter_context(path.open("ab")), fcntl.LOCK_EX)
        if not (build := _saved(path)):
            build = _compile(module, variant)
            # A full disk costs the next run a build, as does a torn write, which fails the digest.
            with contextlib.suppress(OSError):
                path.write_bytes(hashlib.sha256(build).digest() + build)
    return build


@functools.cache
def _variant(is_checked: bool, **constants: int) -> str:
    return json.dumps(constants | {"checked": is_checked})


def load(module: str, **constants: int) -> Library:
    """Load the kernels of `module`, built with the given `variant` constants."""
    variant = _variant(bool(os.environ.get("OMICWB_BOUNDSCHECK")), **constants)
    key = module, variant
    with _loading:
        if key not in _libraries:
            _libraries[key] = Library(_cached_build(module, variant), this_machine())
        return _libraries[key]
