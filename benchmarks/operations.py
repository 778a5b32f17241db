"""Race set operations, sorted dumps, read filtering and look-ups against kmc_tools and Jellyfish.

    python benchmarks/operations.py FOLDER [--commands] [CASE...]

FOLDER keeps the simulated inputs and the tables, about 9 GB. Each case is timed as a call from
Python, as a whole command, and as the peer's command, in turn, with equal threads and warm
caches. The median is reported, and the results must agree. `--commands` leaves out the calls.
`limit` is the time that it takes just to start, read the inputs and write as many bytes.
"""

import functools
import os
import re
import shutil
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import inputs
import omicwb as ow
import timing
from timing import clocks, shell

K = 31
OMICWB = f"{timing.OMICWB} kmers"
LOOK_UPS = 1_000_000
NO_N = "LC_ALL=C sed '2~4y/NRYKMSWBDHV/AAAAAAAAAAA/'"  # Debian's KMC for Arm crashes at these

Times = dict[str, np.ndarray]


def prepare(data: Path) -> None:
    """Table a is the mixture of genomes. Table b is one isolate and a 16th of that mixture."""
    mixture, isolate = inputs.get(data, "mixture.fq"), inputs.get(data, "isolate.fq")
    for name, text in {
        "a": f"{NO_N} {mixture}",
        "b": f"(cat {isolate}; awk 'int((NR-1)/4)%16==0' {mixture}) | {NO_N}",
    }.items():
        if not Path(f"{name}.kmers").exists():
            shell(f"{text} > input.fq")
            if not Path(f"{name}.kmc_pre").exists():
                shell(f"kmc -k{K} -ci1 -cs65535 -m4 -r input.fq {name} .")
            ow.kmers.count("input.fq", K, f"{name}.kmers")
            os.remove("input.fq")


def prepare_reads(data: Path) -> None:
    """Make the reads to filter, the k-mers to look up, and Jellyfish's table."""
    if not Path("b.jf").exists():
        shell(f"awk 'int((NR-1)/4)%12==1' {inputs.get(data, 'mixture.fq')} | {NO_N} > reads.fq")
        reads = Path("reads.fq").read_text().splitlines()[1::4]
        chance = np.random.default_rng(1)
        picks = chance.integers(0, [len(reads), 150 - K], (LOOK_UPS, 2)).tolist()
        Path("asked.txt").write_text("".join(f"{reads[i][at : at + K]}\n" for i, at in picks))
        shell("sed 's/^/>\\n/' asked.txt > asked.fa")
        # The same k-mers, each counted once: Jellyfish would take minutes over the reads.
        dump = f"{OMICWB} dump b.kmers --format fasta"
        shell(f"{dump} | jellyfish count -C -m{K} -s100M -t2 -o b.jf /dev/stdin")


def just_bytes(tables: str, files: int, threads: int) -> None:
    """Start the program, read these tables, and write the size of `command/out` to some files."""
    shell(f"{OMICWB} union empty.kmers void.kmers -o limit/empty")
    written = [Path("command/out"), *Path("command/out").rglob("*.parquet")]
    megabytes = sum(path.stat().st_size for path in written) >> 20
    parts = [path for name in tables for path in ow.kmers.open(f"{name}.kmers").files]

    def read(path: str) -> None:
        block = bytearray(1 << 20)
        with open(path, "rb", buffering=0) as file:
            while file.readinto(block):
                pass

    def write(number: int) -> None:
        with open(f"limit/{number}", "wb", buffering=0) as file:
            for block in [b"A" * (1 << 20)] * (megabytes // files):
                file.write(block)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, parts))
        list(pool.map(write, range(files)))


def race(given: Namespace, **racers: Callable[[], object] | str) -> Times:
    if given.commands:
        racers.pop("python", None)
    seconds: dict[str, list[np.ndarray]] = {name: [] for name in racers}
    for _ in range(given.rounds):
        for name, racer in racers.items():
            if sum(cpu for _, cpu in seconds[name]) > 30:
                continue
            shutil.rmtree(name, ignore_errors=True)
            os.mkdir(name)
            os.sync()
            start = clocks()
            racer() if callable(racer) else shell(racer)
            seconds[name].append(clocks() - start)
    return {name: np.median(times, axis=0) for name, times in seconds.items()}


def operation(name: str, theirs: str, threads: int, given: Namespace) -> Times:
    def call() -> None:
        getattr(ow.kmers, name)("a.kmers", "b.kmers").save("python/out", threads=threads)

    times = race(
        given,
        python=call,
        command=f"{OMICWB} {name} a.kmers b.kmers -t{threads} -o command/out",
        peer=f"kmc_tools -t{threads} simple a b {theirs} peer/out -cs65535",
        limit=lambda: just_bytes("ab", threads, threads),
    )
    total = re.search(r"total k-mers\s*:\s*(\d+)", shell("kmc_tools info peer/out"))
    assert total and int(total[1]) == len(ow.kmers.open("command/out"))
    return times


def sorted_dump(threads: int, given: Namespace) -> Times:
    times = race(
        given,
        python=lambda: ow.kmers.open("a.kmers").dump("python/out", sorted=True, threads=threads),
        command=f"{OMICWB} dump a.kmers --sorted -t{threads} -o command/out",
        peer=f"kmc_tools -t{threads} transform a dump -s peer/out",
        limit=lambda: just_bytes("a", 1, threads),
    )
    shell("cmp command/out peer/out")
    return times


def filtering(threads: int, given: Namespace) -> Times:
    def call() -> None:
        ow.kmers.filter("b.kmers", "reads.fq", "python/out", min_hits=60, threads=threads)

    times = race(
        given,
        python=call,
        command=f"{OMICWB} filter b.kmers reads.fq --min-hits 60 -t{threads} -o command/out",
        peer=f"kmc_tools -t{threads} filter b reads.fq -ci60 peer/out",
    )
    assert os.path.getsize("command/out") == os.path.getsize("peer/out")
    return times


def look_ups(threads: int, given: Namespace) -> Times:
    asked = Path("asked.txt").read_text().split()
    times = race(
        given,
        python=lambda: ow.kmers.open("b.kmers").query(asked, threads=threads),
        command=f"{OMICWB} query b.kmers --kmers asked.txt -t{threads} -o command/out",
        peer="jellyfish query -s asked.fa -o peer/out b.jf",
    )
    assert shell("grep -c '\t0$' command/out") == shell("grep -c ' 0$' peer/out")
    return times


def tiny(threads: int, given: Namespace) -> Times:
    """Whole commands on the tables of the example reads."""
    reads = timing.EXAMPLE_READS
    table = ow.kmers.count(reads, K, "tiny.kmers", force=True)
    ow.kmers.count(reads, K, "twin.kmers", force=True)
    table.dump("tiny.kff", force=True)
    commands = {
        **dict.fromkeys(["union", "intersect", "subtract"], "tiny.kmers twin.kmers"),
        "filter": f"tiny.kmers {reads}",
        "query": f"tiny.kmers {'A' * K}",
        "import": "tiny.kff",
    }
    runs = {name: f"{OMICWB} {name} {x} -t{threads} -o {name}/out" for name, x in commands.items()}
    runs["sequences"] = f"{OMICWB} query tiny.kmers --sequences {reads} -o sequences/out"
    return race(given, **runs)


CASES = {
    "union": functools.partial(operation, "union", "union"),
    "intersect": functools.partial(operation, "intersect", "intersect"),
    "subtract": functools.partial(operation, "subtract", "kmers_subtract"),
    "dump-sorted": sorted_dump,
    "filter": filtering,
    "query": look_ups,
    "tiny": tiny,
}


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="0 only makes the inputs")
    parser.add_argument("--commands", action="store_true", help="time only whole commands")
    args = parser.parse_intermixed_args()
    os.chdir(timing.folder(args.folder / "operations"))
    prepare(args.folder)
    if {"filter", "query"} & set(args.cases or CASES):
        prepare_reads(args.folder)
    Path("empty.fa").write_text(">short\nA\n")
    for name in "empty", "void":
        if not Path(f"{name}.kmers").exists():
            ow.kmers.count("empty.fa", K, f"{name}.kmers", progress=False)
    print({name: f"{len(ow.kmers.open(f'{name}.kmers')):,} k-mers" for name in "ab"})
    for case in (args.cases or CASES) if args.rounds else ():
        times = CASES[case](args.threads, args)
        for name, (wall, cpu) in times.items():
            gain = (
                "{:.1f}x, {:.1f}x".format(*times["peer"] / (wall, cpu)) if "peer" in times else ""
            )
            print(f"{case:12}{name:10}{wall:7.2f} s{cpu:7.2f} s of CPU  {gain}", flush=True)


if __name__ == "__main__":
    main()
