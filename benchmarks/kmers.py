"""Race omicwb against whichever of FastK, KMC and Jellyfish are on PATH.

    python benchmarks/kmers.py FOLDER [CASE...]
    python benchmarks/kmers.py FOLDER --sweep INPUT [--k K,K...]

FOLDER keeps the simulated inputs, about 10 GB. Times are the wall time of whole processes, with
equal threads, the input in the page cache, and every k-mer written. Programs take turns, and the
median is reported. A peer is dropped from a case if it fails, or takes twice as long as another.

A sweep times omicwb alone for each k, against its time at k=31. Beside each time stand the bytes
that omicwb wrote, to scratch and to its table, and the time that `dd` takes to write as many.
"""

import argparse
import json
import resource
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

USUAL_K = 31
BLOCK_BYTES = 512  # in which the system counts what a process writes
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


def _bytes_written() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock * BLOCK_BYTES


def warm_up(us: Racer, folder: Path) -> tuple[int, int]:
    """Fill the kernel cache and the page cache. Gives the distinct k-mers and the bytes written."""
    before = _bytes_written()
    distinct = us.run(folder, 3600)
    if distinct is None:
        raise SystemExit(f"this failed: {us.command}")
    us.seconds.clear()
    us.peak_mb = 0
    return distinct, _bytes_written() - before


def plain_writing(size: int, threads: int) -> Racer:
    """The least that a count can take: that of writing its bytes, with no other work."""
    one = f"dd if=/dev/zero bs=1M count={size // threads >> 20}"
    jobs = "".join(f"{one} of={number} & " for number in range(threads))
    return Racer("dd", f"{jobs}wait", lambda _: 0)


def sweep(source: Path, lengths: list[int], threads: int, folder: Path, rounds: int) -> None:
    print(f"| k | Distinct, M | omicwb | To k={USUAL_K} | Peak memory | Written | dd |")
    print("|---" * 7 + "|")
    usual = 0.0
    for k in dict.fromkeys([USUAL_K, *lengths]):
        us = ours(source, k, threads)
        distinct, written = warm_up(us, folder)
        writer = plain_writing(written, threads)
        for racer in us, writer:
            for _ in range(rounds):
                racer.run(folder, 3600)
        usual = usual or us.median
        print(
            f"| {k} | {distinct / 1e6:.2f} | {us.median:.2f} s | {us.median / usual:.2f}x"
            f" | {us.peak_mb:.0f} MB | {written / 1e9:.2f} GB | {writer.median:.2f} s |",
            flush=True,
        )
    shutil.rmtree(folder)


def race(racers: list[Racer], folder: Path, rounds: int) -> str:
    us, *peers = racers
    expected, _ = warm_up(us, folder)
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
    parser.add_argument("--peer-rounds", type=int, help="if fewer than --rounds")
    parser.add_argument("--sweep", metavar="INPUT", choices=inputs.RECIPES, help="as isolate.fq")
    parser.add_argument("--k", help="of a sweep; by default, 1 to 64")
    args = parser.parse_intermixed_args()
    data = args.folder.resolve()
    data.mkdir(parents=True, exist_ok=True)
    if args.sweep:
        lengths = list(map(int, args.k.split(",")) if args.k else range(1, 65))
        sweep(inputs.get(data, args.sweep), lengths, args.threads, data / "run", args.rounds)
        return
    print("| Case | Distinct, M | omicwb | Peak memory | Peers | Speed-up |\n" + "|---" * 6 + "|")
    for name in args.cases or CASES:
        racers = [r for r in CASES[name](data, args.threads) if r.name not in args.without]
        for peer in racers[1:]:
            peer.rounds = min(peer.rounds, args.peer_rounds or args.rounds)
        print(f"| {name} | {race(racers, data / 'run', args.rounds)} |", flush=True)


if __name__ == "__main__":
    main()
