"""Race omicwb against whichever of FastK, KMC and Jellyfish are on PATH.

    python benchmarks/kmers.py FOLDER [CASE...]

FOLDER keeps the simulated inputs, about 10 GB. Times are the wall time of whole processes, with
equal threads, the input in the page cache, and every k-mer written. Programs take turns, and the
median is reported. A peer is dropped from a case if it fails, or takes twice as long as another.
"""

import argparse
import json
import shlex
import shutil
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import inputs
import timing
from timing import Racer

OMICWB = f"{timing.OMICWB} kmers"
MAPREDUCE = shlex.join([sys.executable, str(Path(__file__).resolve().with_name("mapreduce.py"))])


def _json(command: str, folder: Path) -> dict:
    return json.loads(timing.shell(command, folder))


def _lines(folder: Path) -> int:
    return int(timing.shell("wc -l < out", folder))


def _fastk_distinct(folder: Path) -> int:
    return sum(n for (n,) in struct.iter_unpack("q", (folder / "out.hist").read_bytes()[28:]))


def _jellyfish_distinct(folder: Path) -> int:
    return int(subprocess.check_output(["jellyfish", "stats", "out"], cwd=folder).split()[3])


def ours(source: Path, k: int, threads: int, more: str = "", name: str = "omicwb") -> Racer:
    command = f"{OMICWB} count {shlex.quote(str(source))} -k{k} -t{threads} -o out {more}"
    return Racer(name, command, lambda f: _json(f"{OMICWB} stats out --json", f)["distinct"])


def kmc(source: Path, k: int, threads: int) -> Racer:
    form = "-fm" if source.suffix == ".fa" else "-fq"
    options = f"-k{k} -ci1 -cs65535 -t{threads} -m2 -r {form} -jstats"
    command = f"kmc {options} {shlex.quote(str(source))} out ."
    return Racer("KMC", command, lambda f: _json("cat stats", f)["Stats"]["#Unique_k-mers"])


def counting(name: str, k: int) -> Callable[[Path, int], list[Racer]]:
    def racers(data: Path, threads: int) -> list[Racer]:
        source = inputs.get(data, name)
        path = shlex.quote(str(source))
        text = f"<(gzip -dc {path})" if source.suffix == ".gz" else path
        peers = [
            Racer("FastK", f"FastK -k{k} -t1 -T{threads} -P. -Nout {path}", _fastk_distinct),
            kmc(source, k, threads),
            Racer(
                "Jellyfish",
                f"jellyfish count -C -m{k} -s200M -t{threads} -o out {text}",
                _jellyfish_distinct,
            ),
        ]
        return [ours(source, k, threads), *(p for p in peers if shutil.which(p.command.split()[0]))]

    return racers


def dumping(our_flag: str, their_flag: str) -> Callable[[Path, int], list[Racer]]:
    def racers(data: Path, threads: int) -> list[Racer]:
        # Debian's KMC for Arm crashes on reads that hold an N, which this input lacks.
        source = inputs.get(data, "isolate.fq")
        ours(source, 31, threads).run(data / "our-table", 3600)
        dump = Racer(
            "omicwb", f"{OMICWB} dump ../our-table/out -t{threads} {our_flag} -o out", _lines
        )
        if not shutil.which("kmc_tools") or not kmc(source, 31, threads).run(
            data / "kmc-table", 3600
        ):
            return [dump]
        command = f"kmc_tools -t{threads} transform ../kmc-table/out dump {their_flag} out"
        return [dump, Racer("kmc_tools", command, _lines)]

    return racers


def proteins(k: int) -> Callable[[Path, int], list[Racer]]:
    def racers(data: Path, threads: int) -> list[Racer]:
        source = inputs.get(data, "proteins.fa")
        command = (
            f"{MAPREDUCE} map {k} < {shlex.quote(str(source))}"
            f" | LC_ALL=C sort -S2G -T. --parallel={threads} | {MAPREDUCE} reduce > out"
        )
        return [
            ours(source, k, threads, "--alphabet protein"),
            Racer("map, sort, reduce", command, _lines, rounds=1),
        ]

    return racers


def scaling(data: Path, threads: int) -> list[Racer]:
    source = inputs.get(data, "mixture.fq")
    return [ours(source, 31, threads), ours(source, 31, 1, name="omicwb, 1 thread")]


CASES = {
    **{
        f"{name}-{k}": counting(f"{name}.fq", k)
        for name in ("isolate", "mixture")
        for k in (31, 21, 55, 127)
    },
    "gzip-31": counting("mixture-gzip.fq.gz", 31),
    "bgzf-31": counting("mixture-bgzf.fq.gz", 31),
    "long-31": counting("long.fq", 31),
    "assembly-31": counting("assembly.fa", 31),
    "dump": dumping("", ""),
    "dump-sorted": dumping("--sorted", "-s"),
    "protein-3": proteins(3),
    "protein-8": proteins(8),
    "threads": scaling,
}


def race(racers: list[Racer], folder: Path, rounds: int) -> str:
    us, *peers = racers
    expected = us.run(folder, 3600)  # also warms the kernel cache and the page cache
    if expected is None:
        raise SystemExit(f"this failed: {us.command}")
    us.seconds.clear()
    us.peak_mb = 0
    for number in range(rounds):
        for racer in racers:
            best = min((min(peer.seconds) for peer in peers if peer.seconds), default=1800)
            if not racer.note and number < racer.rounds:
                distinct = racer.run(folder, 3600 if racer.seconds else 2 * best)
                if distinct not in (None, expected):
                    racer.note = f"found {distinct:,} k-mers"
    shutil.rmtree(folder)
    timed = [peer.median for peer in peers if peer.seconds]
    ratio = f"{min(timed) / us.median:.2f}x" if timed else ""
    others = "; ".join(
        f"{p.name} {f'{p.median:.1f} s ' if p.seconds else ''}{p.note}".strip() for p in peers
    )
    ours_text = f"{us.median:.2f} s {us.note}".strip()
    return f"{expected / 1e6:.2f} | {ours_text} | {us.peak_mb:.0f} MB | {others} | {ratio}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=" ".join(CASES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without", action="append", default=[], metavar="PEER")
    args = parser.parse_intermixed_args()
    data = args.folder.resolve()
    data.mkdir(parents=True, exist_ok=True)
    print("| Case | Distinct, M | omicwb | Peak memory | Peers | Speed-up |\n" + "|---" * 6 + "|")
    for name in args.cases or CASES:
        racers = [r for r in CASES[name](data, args.threads) if r.name not in args.without]
        print(f"| {name} | {race(racers, data / 'run', args.rounds)} |", flush=True)


if __name__ == "__main__":
    main()
