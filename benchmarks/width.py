"""Time every feature, through the command line and Python: locally, on workers and on S3.

    python benchmarks/width.py FOLDER [FEATURE...]

FOLDER keeps the simulated inputs, 2 GB. A FEATURE is a row's name, or a glob of names. Each cell
has the seconds of a whole command and of a call in a warm Python, in one run each on all cores.
Workers are one process a core: a command starts its own, and Python has them ready. S3 has the
inputs, the lake and the output; it is Ceph on loopback or, without that, moto. A peer is a whole
process on a local disk, stopped at three times our command's time. `!` marks the widest gaps.
Off the local disk, only `--full` times the commands on large inputs, and six near repeats.
"""

import argparse
import contextlib
import fnmatch
import functools
import io
import itertools
import logging
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

import omicwb as ow
import timing
import width_inputs
from omicwb.cli import cli
from omicwb.lake.fs import files
from timing import CORES, OMICWB, PYTHON, clocks, servers, shell
from width_features import FEATURES, LIBRARIES, VARIANTS, Feature

PLACES, SIZES, WAYS = ("local", "workers", "s3"), tuple(width_inputs.SCALES), ("command", "python")
PATIENCE, MARKS = 3, 3
Cell = tuple[str, str, str, str]  # feature, place, size, way
_numbers = itertools.count()


def command_of(feature: Feature) -> click.Command:
    found, words = cli, iter(feature.command.split())
    while isinstance(found, click.Group):
        found = found.commands[next(words)]
    return found


@functools.cache
def _lines(here: Path, name: str) -> list[str]:
    return (here / f"{name}.txt").read_text().split()


def _rows(folder: Path) -> int | None:
    return int(shell("wc -l < out.tsv", folder)) if (folder / "out.tsv").exists() else None


@dataclass
class Site:
    """One size of input in one place. `root` has a copy of the inputs, which features add to."""

    place: str
    here: Path
    root: str
    clock: int
    rows: int | None = None
    wall_seconds: float = 0

    def names(self) -> dict[str, object]:
        name = f"x{os.getpid()}n{next(_numbers)}"
        return {"d": self.root, "here": self.here, "o": f"{self.root}/{name}", "n": name}

    def scope(self) -> dict[str, object]:
        scope = {"ow": ow, "store": ow.polystore, "lake": ow.Lake(f"{self.root}/lake")}
        return scope | {"lines": functools.partial(_lines, self.here)}

    def call(self, text: str, scope: dict[str, object]) -> float:
        for path in self.here.glob("*.txt"):
            if f"lines('{path.stem}')" in text:
                _lines(self.here, path.stem)
        start = clocks()
        with contextlib.redirect_stderr(io.StringIO()):
            exec(text, scope)
        return (clocks() - start)[self.clock]

    def ours(self, feature: Feature, way: str) -> float:
        names, scope = self.names(), self.scope()
        output = Path(str(names["o"]))
        if self.place != "s3":
            output.mkdir()
        self.call(feature.before.format(**names), scope)
        if way == "python":
            seconds = self.call(feature.python.format(**names), scope)
        else:
            more = f" --cluster processes --jobs {CORES} -t1" * (self.place == "workers")
            lake = f"OMICWB_LAKE={self.root}/lake"
            start = clocks()
            shell(f"{lake} {OMICWB} {feature.command.format(**names)}{more} > /dev/null")
            times, self.rows = clocks() - start, _rows(output)
            seconds, self.wall_seconds = times[self.clock], times[0]
        files.remove_tree(str(names["o"]))
        return seconds

    def peer(self, feature: Feature, ours: float) -> tuple[float, str] | None:
        """The fastest one's time over ours, and its name. Follows our command."""
        found, least = None, PATIENCE * ours
        for name, text in feature.peers.items():
            text = text.format(here=self.here, cores=CORES)
            if name in LIBRARIES:
                text = f"{PYTHON} -c {shlex.quote(LIBRARIES[name].format(text))}"
            elif not shutil.which(text.rpartition("; do ")[2].split()[0]):
                continue
            with tempfile.TemporaryDirectory(dir=self.root) as folder:
                start = clocks()
                with contextlib.suppress(TimeoutError):
                    # On a busy machine, a second of CPU time takes many on the wall.
                    limit = least * self.wall_seconds / ours * (1 + 2 * self.clock)
                    shell(text, Path(folder), limit)
                    seconds, rows = (clocks() - start)[self.clock], _rows(Path(folder))
                    assert rows in (None, self.rows), f"{name}: {rows} rows, not {self.rows}"
                    if seconds < least:
                        found, least = (seconds / ours, name), seconds
                found = found or (PATIENCE, name)
        return found


def _copied(here: Path, root: str, features: list[Feature]) -> str:
    if files.is_remote(root):
        from s3fs import S3FileSystem

        for path in here.iterdir():
            if path.name == "lake" or any(f"{{d}}/{path.name}" in x.command for x in features):
                S3FileSystem().put(str(path), f"{root}/{path.name}", recursive=True)
    else:
        shutil.copytree(here, root, copy_function=os.link)
    return root


def _cells(feature: Feature, sites: dict[str, Site], given: argparse.Namespace) -> Iterator[tuple]:
    is_warm = sites["small"].place == "s3" and "local" in given.places
    if not is_warm:
        way = "python" if feature.python and "python" in given.ways else "command"
        sites["small"].ours(feature, way)  # imports, and compiles any kernel
    for size, way in itertools.product(given.sizes, given.ways):
        site = sites[size]
        is_left_out = (way, size) == ("command", "large") and site.place != "local"
        if getattr(feature, way) and (given.full or not is_left_out):
            yield (feature.name, site.place, size, way), (seconds := site.ours(feature, way))
            if (site.place, way) == ("local", "command"):
                yield (feature.name, site.place, size, "peer"), site.peer(feature, seconds)


def measure(place: str, features: list[Feature], given: argparse.Namespace) -> Iterator[tuple]:
    """Yields each cell with its seconds. The way `peer` has a ratio and a name instead."""
    if place != "local" and not (given.full or given.features):
        features = [x for x in features if x.name not in VARIANTS]
    if place == "workers":
        features = [x for x in features if any("--jobs" in p.opts for p in command_of(x).params)]
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(dir=given.folder))
        home = stack.enter_context(timing.s3(given.s3, 12 * 10**9)) if place == "s3" else home
        if place == "workers" and features and "python" in given.ways:
            stack.enter_context(ow.cluster("processes", jobs=CORES, cores=1))
        sites = {}
        for size in SIZES if "large" in given.sizes else given.sizes:
            here = width_inputs.get(given.folder, size)
            sites[size] = Site(
                place, here, _copied(here, f"{home}/{size}", features), int(given.cpu)
            )
        for feature in features:
            try:
                yield from _cells(feature, sites, given)
            except Exception as error:  # one broken feature must not cost the others' figures
                yield (
                    (feature.name, place, "", "failure"),
                    f"{type(error).__name__}: {error}".strip(),
                )


def widest_gaps(times: dict[Cell, object]) -> set[Cell]:
    """Of each kind: against a peer, a command against Python, and a place against the disk."""
    gaps: dict[str, dict[Cell, float]] = {}
    for cell, value in times.items():
        name, place, size, way = cell
        if way == "peer":
            gap = value and size == "large" and 1 / value[0]
        elif place != "local":
            gap = value - times.get((name, "local", size, way), value)
        else:
            gap = value - times.get((name, place, size, "python"), value)
        if gap:
            gaps.setdefault(way if place == "local" else place, {})[cell] = gap
    return {cell for kind in gaps.values() for cell in sorted(kind, key=kind.get)[-MARKS:]}


def table(times: dict[Cell, object], given: argparse.Namespace) -> str:
    marked = widest_gaps(times)

    def text(*cell: str) -> str:
        if not (value := times.get(cell)):
            return "-"
        if cell[-1] != "peer":
            return f"{value:.2f}" + "!" * (cell in marked)
        ratio = f">{PATIENCE}" if value[0] >= PATIENCE else f"{value[0]:.1f}"
        return f"{ratio}x{'!' * (cell in marked)}"

    columns = list(itertools.product(given.places, given.sizes))
    rows = [["Feature", *(f"{x.capitalize()}, {y}" for x, y in columns), "Against", "Peer"]]
    for name in dict.fromkeys(cell[0] for cell in times):
        cells = [[text(name, *column, way) for way in given.ways] for column in columns]
        cells.append([text(name, "local", size, "peer") for size in given.sizes])
        peer = times.get((name, "local", given.sizes[-1], "peer"))
        rows.append([name, *(" / ".join(x) * (set(x) != {"-"}) for x in cells), peer and peer[1]])
    widths = [max(len(x or "") for x in column) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        f"| {' | '.join((x or '').ljust(width) for x, width in zip(row, widths, strict=True))} |"
        for row in rows
    )


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=" ".join(FEATURES))
    for name, choices in ("places", PLACES), ("sizes", SIZES), ("ways", WAYS):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    usual = "ceph" if shutil.which("radosgw") else "moto"
    parser.add_argument("--s3", choices=["ceph", "moto"], default=usual)
    parser.add_argument("--full", action="store_true", help="every cell, which takes longer")
    parser.add_argument("--cpu", action="store_true", help="CPU time, without workers' or S3's")
    given = parser.parse_intermixed_args()
    globs = given.features or ["*"]
    if unknown := [x for x in globs if not fnmatch.filter(FEATURES, x)]:
        parser.error(f"no feature is named {unknown[0]}")
    features = [x for x in FEATURES.values() if any(fnmatch.fnmatch(x.name, y) for y in globs)]
    logging.getLogger("omicwb").setLevel(logging.ERROR)
    times, failures = {}, []
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: print(table(times, given)))  # after Ctrl-C too
        if any("postgres" in x.name for x in features):
            os.environ["WIDTH_DB"] = f"{stack.enter_context(servers().postgres())}/postgres"
        for place in given.places:
            for cell, value in measure(place, features, given):
                if cell[-1] == "failure":
                    failures.append(f"{cell[0]}, {place}: {value}")
                else:
                    times[cell] = value
                if sys.stderr.isatty():
                    print(f"{place}: {cell[0]}".ljust(40), end="\r", file=sys.stderr)
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
