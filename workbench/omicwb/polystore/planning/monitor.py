"""Keep the times of plans and casts in the lake.

Each writer adds a file of its own that never changes, so writers need no lock. Now and then one of
them merges the files; every run has an id, so a run that is read twice counts once.
"""

import datetime
import functools
import json
import logging
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from omicwb.errors import refuse_newer
from omicwb.lake.catalog import Catalog
from omicwb.lake.catalog import timings as timing_files
from omicwb.lake.fs import files
from omicwb.polystore.planning.signatures import NEAR, Signature

log = logging.getLogger("omicwb")

FORMAT_VERSION = 1
MOST_FILES = 32
MOST_RUNS = 500
Mode = Literal["training", "production"]

_unstored: dict[tuple[str, str], list["Run"]] = {}


class Migration(NamedTuple):
    """What one cast moved, and how long it took."""

    name: str
    source: str
    target: str
    rows: int
    bytes: int
    seconds: float


@dataclass(frozen=True)
class Timing:
    """One measured run of a plan. It `agrees` if it gave the same rows as the first plan."""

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
        """The quickest of the timings that gave the right rows."""
        usable = (timing for timing in self.timings if timing.agrees and timing.seconds is not None)
        return min(usable, key=lambda timing: timing.seconds or 0)


def _decode_run(stored: dict[str, Any]) -> Run:
    timings = []
    for timing in stored["timings"]:
        casts = [Migration(*cast) for cast in timing["casts"]]
        timings.append(Timing(timing["plan"], timing["seconds"], timing["agrees"], casts))
    return Run(Signature(**stored["signature"]), timings, stored["time"], stored["id"])


@functools.lru_cache(4 * MOST_FILES)
def _read(url: str) -> list[Run]:
    """Read the runs in one file, which never changes. A damaged file has none."""
    try:
        content = json.loads(timing_files.read(url) or "")
        refuse_newer(files.redact(url), content["format_version"], FORMAT_VERSION)
        found = list(map(_decode_run, content["runs"]))
        for run in found:  # all that will be asked of it, so that damage shows here
            _ = run.signature.key, run.signature.distance(run.signature), run.fastest
            datetime.datetime.fromisoformat(run.time)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        log.warning(
            "%s is damaged, and its times are left out; restore or delete it", files.redact(url)
        )
        return []
    return found


def _gather(lake: Catalog, urls: list[str]) -> list[Run]:
    found = {run.id: run for some in lake.map(_read, urls) for run in some}
    return sorted(found.values(), key=lambda run: run.time)


def runs(lake: Catalog, mode: Mode) -> list[Run]:
    """Read the lake's runs of one mode, oldest first."""
    folder = f"{lake.url}/{timing_files.FOLDER}/{mode}"
    with files.explained(f"read {folder}"):
        urls = timing_files.listed(folder)
        while True:
            try:
                return _gather(lake, urls) + _unstored.get((lake.url, mode), [])
            except FileNotFoundError:  # merged meanwhile, into a file that is now listed
                tried, urls = urls, timing_files.listed(folder)
                if urls == tried:
                    raise


def remember(lake: Catalog, run: Run) -> None:
    """Keep a training that the lake would not take."""
    _unstored.setdefault((lake.url, "training"), []).append(run)


def _write(folder: str, some: Sequence[Run]) -> None:
    content = {"format_version": FORMAT_VERSION, "runs": list(map(asdict, some))}
    timing_files.write(folder, json.dumps(content).encode())


def record(lake: Catalog, mode: Mode, run: Run) -> None:
    """Store a run, or raise StorageError if the lake cannot be written."""
    folder = f"{lake.url}/{timing_files.FOLDER}/{mode}"
    lake.require()
    with files.explained(f"store times in {folder}"):
        files.make_folder(folder)
        _write(folder, [run])
        if len(urls := timing_files.listed(folder)) > MOST_FILES:
            try:
                _write(folder, _gather(lake, urls)[-MOST_RUNS:])
            except FileNotFoundError:  # another writer is merging them
                return
            lake.map(files.remove, urls)


def nearest(trained: Sequence[Run], signature: Signature) -> tuple[Run, float] | None:
    """Find the training that is most like `signature`, if any is near. The newest wins a tie."""
    newest = {run.signature.key: run for run in trained}
    found = [(run, signature.distance(run.signature)) for run in reversed(newest.values())]
    near = [(run, distance) for run, distance in found if distance <= NEAR]
    return min(near, key=lambda pair: pair[1], default=None)


_SHARED_COLUMNS = {
    "time": pa.timestamp("us", "UTC"),
    **dict.fromkeys(["mode", "signature", "query", "plan"], "string"),
}


def _measurements(lake: Catalog) -> Iterator[tuple[dict[str, Any], Run, Timing]]:
    """Yield each timing, oldest first, with the cells that both tables have for it."""
    modes: tuple[Mode, ...] = "training", "production"
    found = [(run, mode) for mode in modes for run in runs(lake, mode)]
    for run, mode in sorted(found, key=lambda pair: pair[0].time):
        cells = {
            "time": datetime.datetime.fromisoformat(run.time),
            "mode": mode,
            "signature": run.signature.key,
            "query": run.signature.query,
        }
        for timing in run.timings:
            yield cells | {"plan": timing.plan}, run, timing


def timings(lake: Catalog) -> pa.Table:
    """Make a table with a row for each time that a plan was measured."""
    rows = []
    for row, run, timing in _measurements(lake):
        row |= {"seconds": timing.seconds, "agrees": timing.agrees, "chosen": timing is run.fastest}
        row["objects"] = ", ".join(run.signature.objects)
        row["sizes"] = json.dumps(run.signature.sizes)
        rows.append(row)
    columns = {"seconds": "double", "agrees": "bool", "chosen": "bool"}
    columns |= {"objects": "string", "sizes": "string"}
    return pa.Table.from_pylist(rows, pa.schema((_SHARED_COLUMNS | columns).items()))


def migrations(lake: Catalog) -> pa.Table:
    """Make a table with a row for each cast that was measured."""
    rows = [row | cast._asdict() for row, _, timing in _measurements(lake) for cast in timing.casts]
    columns = dict.fromkeys(["name", "source", "target"], "string")
    columns |= {"rows": "int64", "bytes": "int64", "seconds": "double"}
    return pa.Table.from_pylist(rows, pa.schema((_SHARED_COLUMNS | columns).items()))
