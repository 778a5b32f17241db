"""What the races of biology.py share: their lakes, first calls, and lines of results."""

import importlib
import multiprocessing
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import lake_inputs as inputs
import omicwb as ow
import timing

ROUNDS, FIRSTS = 5, 3
# Arrow imports the last two when it first meets a list or pandas.
IMPORTS = "pandas", "pyarrow.pandas_compat", "pyarrow.vendored.version"
OURS = "omicwb.biology", "pyarrow.parquet", "pyarrow.orc"


def loaded(folder: Path, loader: str, name: str, format: str, rows: int | None = None) -> ow.Lake:
    lake = ow.Lake(folder / f"lake-{rows or 20_000_000}-{format}")
    if not lake.exists(f"master.{name}"):
        path = inputs.get(folder, loader, rows)
        lake.load(loader, path, name=name, version="1", taxon=9606, format=format)
    return lake


def with_all_tables(folder: Path, format: str) -> ow.Lake:
    for loader, name in (
        ("uniprot-idmapping", "idmapping"),
        ("string-links", "string"),
        ("hpa", "hpa"),
    ):
        lake = loaded(folder, loader, name, format)
    return lake


def first(task: Callable[..., object], *arguments: object, imports: Sequence[str] = OURS) -> float:
    """The median time of a call in a new process, where no racer's imports are timed."""
    times = []
    for _ in range(FIRSTS):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            times.append(pool.submit(_first, imports, task, *arguments).result())
    return statistics.median(times)


def _first(imports: Sequence[str], task: Callable[..., object], *arguments: object) -> float:
    for name in *IMPORTS, *imports:
        importlib.import_module(name)
    return timing.seconds(task, *arguments)


def report(name: str, when: str, ours: float, peers: dict[str, float]) -> None:
    others = "  ".join(f"{x} {y:.3f}" for x, y in peers.items())
    ratio = f"({min(peers.values()) / ours:.1f}x)" if peers else ""
    print(f"{name:<36} {when:<7} {ours:.3f} {ratio}  {others}", flush=True)
