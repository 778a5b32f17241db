"""Time the work on many samples, and measure the orderings.

    python benchmarks/samples.py FOLDER [compare|matrix|sets|balance|orderings|tiny]...

FOLDER keeps the inputs and the tables. Everything runs on two threads, and times are the median
of three runs unless said otherwise.
"""

import gzip
import itertools
import os
import shutil
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import inputs
import omicwb as ow
import timing
from omicwb.kmers.model.orderings import NAMES
from timing import EXAMPLE_READS as EXAMPLE
from timing import run

QUIET = {"threads": 2, "progress": False}


def omicwb(*arguments: object) -> str:
    return timing.omicwb("kmers", *arguments)


def timed(label: str, work: Callable[[], object], output: str = "out", rounds: int = 3) -> float:
    seconds = []
    for _ in range(rounds):
        shutil.rmtree(output, ignore_errors=True)
        os.sync()
        seconds.append(timing.seconds(work))
    print(f"{label}: {statistics.median(seconds):.2f} s", flush=True)
    return statistics.median(seconds)


def genomes() -> list[Path]:
    """The 20 genomes, a file each. Debian's KMC crashes on N, so other letters become A."""
    Path("genomes").mkdir(exist_ok=True)
    plain = bytes(x if x in b"ACGT" else 65 for x in range(256))
    for source in (file for pattern in inputs.GENOMES for file in inputs.DOCS.glob(pattern)):
        path = Path("genomes", source.name.split(".")[0] + ".fa")
        if not path.exists():
            text = inputs.inflated(source)
            records = (x.split(b"\n", 1)[1] for x in text.upper().split(b"\n>"))
            path.write_bytes(b"".join(b">x\n%s\n" % x.translate(plain, b"\r\n") for x in records))
    return sorted(Path("genomes").glob("*.fa"))


def compare() -> None:
    tables = ow.kmers.count_samples(genomes(), 31, "genomes.set", by="name", **QUIET)
    for path in genomes():
        if not path.with_suffix(".kmc_pre").exists():
            options = "-k31 -ci1 -cs65535 -t2 -m2 -r -fm"
            run("kmc", *options.split(), path, path.with_suffix(""), ".")
    print(f"{len(tables)} genomes, {tables.stats()['distinct'].sum():,} k-mers")
    ours = timed("compare, Python", lambda: ow.kmers.compare(tables, **QUIET))
    whole = timed("compare, command", lambda: omicwb("compare", "genomes.set", "-t2"))
    pairs, shared = (
        list(itertools.combinations(tables, 2)),
        ow.kmers.compare(tables, **QUIET).shared,
    )

    def intersections() -> None:
        for a, b in pairs:
            run("kmc_tools", "-t2", "simple", f"genomes/{a}", f"genomes/{b}", "intersect", "both")

    peer = timed(f"kmc_tools, {len(pairs)} intersections, once", intersections, rounds=1)
    run("kmc_tools", "transform", "both", "dump", "both.txt")
    assert Path("both.txt").read_bytes().count(b"\n") == shared.loc[pairs[-1]]
    print(f"{peer / ours:.0f}x from Python, {peer / whole:.0f}x as a command")


def matrix() -> None:
    """Each simulated sample has ten of 200 stretches of 150 kb, with 0.5% of its bases changed."""
    if not Path("simulated.set").exists():
        chance = np.random.default_rng(1)
        pool = chance.choice(inputs.BASES, (200, 150_000))
        with open("simulated.fa", "wb") as out:
            for number in range(100):
                text = pool[chance.choice(200, 10, replace=False)].ravel()
                text[chance.integers(0, len(text), len(text) // 200)] = ord("C")
                out.write(b">s%d\n%s\n" % (number, text.tobytes()))
    tables = ow.kmers.count_samples("simulated.fa", 31, "simulated.set", by="record", **QUIET)
    for count in 10, 30, 100:
        some = tables.select(list(tables)[:count])
        rows, paths = some.stats()["distinct"].sum(), [table.path for table in some.values()]
        label = f"matrix of {count} samples, {rows:,} k-mers"
        seconds = timed(label, lambda some=some: ow.kmers.matrix(some, output="out", **QUIET))
        print(f"  {seconds / rows * 1e9:.1f} ns a k-mer")
        timed("  command", lambda paths=paths: omicwb("matrix", *paths, "-t2", "-o", "out"))
    shutil.rmtree("out", ignore_errors=True)


def sets() -> None:
    """Twelve pairs of gzip files, cut from the simulated mixture."""
    if not Path("pairs").exists():
        Path("pairs").mkdir()
        with inputs.get(Path(), "mixture.fq").open("rb") as reads:
            for sample, mate in itertools.product(range(12), (1, 2)):
                lines = list(itertools.islice(reads, 400_000))
                lines[::4] = (b"@read%d/%d\n" % (at, mate) for at in range(100_000))
                text = b"".join(lines)
                Path(f"pairs/s{sample}_R{mate}.fq.gz").write_bytes(gzip.compress(text, 1))

    def one_by_one() -> None:
        for sample in range(12):
            omicwb("count", f"pairs/s{sample}_R*", "-k31", "-t2", "-o", f"out/{sample}")

    arguments = "count", "--per-sample", "pairs/*", "-k31", "-t2", "-o", "out"
    timed("12 pairs, a command each", one_by_one)
    timed("12 pairs, one command", lambda: omicwb(*arguments))
    timed("the same again, with nothing missing", lambda: omicwb(*arguments), output="none")


def balance() -> None:
    reads = inputs.get(Path(), "mixture.fq")
    timed("balance, once", lambda: print(omicwb("balance", reads, "-k28", "-t2")), rounds=1)


def orderings() -> None:
    reads = inputs.get(Path(), "mixture.fq")
    for name in NAMES:
        arguments = "count", reads, "-k28", "-t2", "--ordering", name, "-o", "out"
        timed(f"count, {name}, once", lambda arguments=arguments: omicwb(*arguments), rounds=1)


def tiny() -> None:
    Path("tiny.csv").write_text(f"sample,r1\na,{EXAMPLE}\nb,{EXAMPLE}\nc,{EXAMPLE}\n")
    ow.kmers.count_samples("tiny.csv", 21, "tiny.set", force=True)
    for command in (
        "count --samples tiny.csv -k21 -o out",
        f"count {EXAMPLE} -k21 --ordering universal-frequency -o out",
        "compare tiny.set",
        "matrix tiny.set -o out",
        "matrix tiny.set",
        "profile tiny.set/a.kmers",
        f"balance {EXAMPLE} -k21",
        "compare tiny.set --plot out.png --force",
        "matrix tiny.set -o out.zarr --force",
    ):
        timed(command, lambda command=command: omicwb(*command.split()))


if __name__ == "__main__":
    cases = {case.__name__: case for case in (compare, matrix, sets, balance, orderings, tiny)}
    os.chdir(timing.folder(sys.argv[1]))
    for name in sys.argv[2:] or cases:
        cases[name]()
