"""The times of plans and casts, kept in the lake.

Each writer adds a file of its own that never changes, so writers need no lock. Now and then one of
them merges the files; every run has an id, so a run that is read twice counts once.
"""

import datetime
import functools
import json
import logging
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from omicwb.errors import refuse_newer
from omicwb.lake.catalog import timings as store
from omicwb.lake.fs import files
from omicwb.polystore.planning.signatures import NEAR, Signature

if TYPE_CHECKING:
    import pyarrow as pa

    from omicwb.lake.facade import Lake

log = logging.getLogger("omicwb")

FORMAT_VERSION = 1
MOST_FILES = 32
MOST_RUNS = 500
Mode = Literal["training", "production"]

_unstored: dict[tuple[str, str], list["Run"]] = {}


class Migration(NamedTuple):
    name: str
    source: str
    target: str
    rows: int
    bytes: int
    seconds: float


@dataclass(frozen=True)
class Timing:
    plan: str
    seconds: float | None
    """None if the plan failed."""
    agrees: bool = True
    casts: Sequence[Migration] = ()


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class Run:
    """One training, with a timing for each candidate, or one run in production."""

    signature: Signature
    timings: Sequence[Timing]
    time: str = field(default_factory=_now)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def fastest(self) -> Timing:
        usable = (x for x in self.timings if x.agrees and x.seconds is not None)
        return min(usable, key=lambda x: x.seconds or 0)


@functools.lru_cache(4 * MOST_FILES)
def _read(url: str) -> list[Run]:
    def timing(plan: str, seconds: float | None, agrees: bool, casts: list[Any]) -> Timing:
        return Timing(plan, seconds, agrees, [Migration(*x) for x in casts])

    try:
        content = json.loads(store.read(url) or "")
        refuse_newer(files.redact(url), content["format_version"], FORMAT_VERSION)
        found = [
            Run(
                Signature(**x["signature"]), [timing(**y) for y in x["timings"]], x["time"], x["id"]
            )
            for x in content["runs"]
        ]
        for run in found:  # all that will be asked of it, so that damage shows here
            _ = run.signature.key, run.signature.distance(run.signature), run.fastest
            datetime.datetime.fromisoformat(run.time)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        log.warning(
            "%s is damaged, and its times are left out; restore or delete it", files.redact(url)
        )
        return []
    return found


def _gather(lake: "Lake", urls: list[str]) -> list[Run]:
    found = {run.id: run for some in lake.map(_read, urls) for run in some}
    return sorted(found.values(), key=lambda run: run.time)


def runs(lake: "Lake", mode: Mode) -> list[Run]:
    """Oldest first."""
    folder = f"{lake.url}/{store.FOLDER}/{mode}"
    with files.explained(f"read {folder}"):
        urls = store.listed(folder)
        while True:
            try:
                return _gather(lake, urls) + _unstored.get((lake.url, mode), [])
            except FileNotFoundError:  # merged meanwhile, into a file that is now listed
                if urls == (urls := store.listed(folder)):
                    raise


def remember(lake: "Lake", run: Run) -> None:
    """Keep a training that the lake would not take."""
    _unstored.setdefault((lake.url, "training"), []).append(run)


def _write(folder: str, some: Sequence[Run]) -> None:
    content = {"format_version": FORMAT_VERSION, "runs": list(map(asdict, some))}
    store.write(folder, json.dumps(content).encode())


def record(lake: "Lake", mode: Mode, run: Run) -> None:
    """Raises StorageError if the lake cannot be written."""
    folder = f"{lake.url}/{store.FOLDER}/{mode}"
    lake.require()
    with files.explained(f"store times in {folder}"):
        files.make_folder(folder)
        _write(folder, [run])
        if len(urls := store.listed(folder)) > MOST_FILES:
            try:
                _write(folder, _gather(lake, urls)[-MOST_RUNS:])
            except FileNotFoundError:  # another writer is merging them
                return
            lake.map(files.remove, urls)


def nearest(trained: Sequence[Run], signature: Signature) -> tuple[Run, float] | None:
    """The training that is most like `signature`, if any is near. The newest wins a tie."""
    newest = {run.signature.key: run for run in trained}
    found = [(run, signature.distance(run.signature)) for run in reversed(newest.values())]
    return min((x for x in found if x[1] <= NEAR), key=lambda x: x[1], default=None)


def _table(lake: "Lake", rows_of: Any, **columns: str) -> "pa.Table":
    import pyarrow as pa

    modes: tuple[Mode, ...] = "training", "production"
    found = sorted(((x, mode) for mode in modes for x in runs(lake, mode)), key=lambda x: x[0].time)
    shared = dict.fromkeys(["mode", "signature", "query", "plan"], "string")
    schema = pa.schema({"time": pa.timestamp("us", "UTC"), **shared, **columns}.items())
    rows = [
        (
            datetime.datetime.fromisoformat(run.time),
            mode,
            run.signature.key,
            run.signature.query,
            timing.plan,
            *more,
        )
        for run, mode in found
        for timing in run.timings
        for more in rows_of(run, timing)
    ]
    return pa.Table.from_pylist([dict(zip(schema.names, x, strict=True)) for x in rows], schema)


def timings(lake: "Lake") -> "pa.Table":
    """One row for each time that a plan was measured."""

    def rows_of(run: Run, timing: Timing) -> list[tuple[Any, ...]]:
        objects, sizes = ", ".join(run.signature.objects), json.dumps(run.signature.sizes)
        return [(timing.seconds, timing.agrees, timing is run.fastest, objects, sizes)]

    columns = {"seconds": "double", "agrees": "bool", "chosen": "bool"}
    return _table(lake, rows_of, **columns, objects="string", sizes="string")


def migrations(lake: "Lake") -> "pa.Table":
    """One row for each cast that was measured."""
    kinds = ["string"] * 3 + ["int64", "int64", "double"]
    return _table(lake, lambda _, x: x.casts, **dict(zip(Migration._fields, kinds, strict=True)))
