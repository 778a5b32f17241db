"""Import only what is needed: a small command spends most of its time on imports."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

# A package, and modules that import it if they can, for something that no command uses.
_SPARED = {
    "httpx": {"aiobotocore._httpx"},  # a second HTTP client
    "httpx2": {"aiobotocore._httpx"},
    "jinja2": {"dask.widgets.widgets"},  # reprs for notebooks
    "psutil": {"dask.system"},  # the cores, which `os` also knows
    "scipy": {"dask.array.chunk_types", "dask.array.fft"},
    **{f"pyarrow._{x}": {"pyarrow.fs"} for x in ("azurefs", "gcsfs", "hdfs", "s3fs")},
}
_hidden: list[str] = []


def on_first_use(
    package: str, names: Sequence[str], homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`. A name with no home is itself a submodule."""

    def find(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{homes.get(name, name)}")
        return getattr(module, name) if name in homes else module

    return find, lambda: list(names)


def _importer() -> str:
    frame = sys._getframe(2)
    while "importlib" in frame.f_globals.get("__name__", "") and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


class _Hider:
    def find_spec(self, name: str, *_: Any) -> None:
        if name in _hidden or (name in _SPARED and _importer() in _SPARED[name]):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@contextlib.contextmanager
def lean() -> Iterator[None]:
    """For a process that is ours alone. In a user's Python, libraries keep all their parts."""
    # No command multiplies matrices, and OpenBLAS's idle threads spin on the cores that we need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    usual = gc.get_threshold()
    gc.set_threshold(100_000)  # imports make many objects, and none of them garbage
    sys.meta_path.insert(0, hider := _Hider())
    try:
        yield
    finally:
        sys.meta_path.remove(hider)
        gc.freeze()
        gc.set_threshold(*usual)


@contextlib.contextmanager
def hiding(name: str) -> Iterator[None]:
    """Within `lean`, a package that is not yet loaded seems absent."""
    _hidden.append(name)
    try:
        yield
    finally:
        _hidden.remove(name)
