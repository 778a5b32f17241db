"""Time the count of one compressed file, a pipe, BAM and CRAM, each beside its limit.

    python benchmarks/compressed.py FOLDER [CASE...]

The limit is the longer of inflating alone, and all CPU time over the threads. Times are those of
whole commands, which take turns, and the fastest is reported. `processes` includes their start.
"""

import itertools
import shlex
import shutil
import time
from pathlib import Path

import pysam

import scaling
import timing
from omicwb.lake.readers.sequences import blocks
from omicwb.lake.readers.sequences.sources import find_sources

PACKERS = {"gzip": "gzip -4", "zstd": "zstd -1", "bzip2": "bzip2", "xz": "xz -0 -T1"}
CASES = "plain", "pipe", "processes", *PACKERS, "bam", "cram"
ENDINGS = {"gzip": "gz", "zstd": "zst", "bzip2": "bz2"}


def write_alignments(reads: Path, path: Path, form: str) -> None:
    header = {"HD": {"VN": "1.6"}}
    with pysam.AlignmentFile(path, f"w{form[0]}", header=header) as out:
        for read in pysam.FastxFile(str(reads)):
            line = f"{read.name}\t4\t*\t0\t0\t*\t*\t0\t0\t{read.sequence}\t{read.quality}"
            out.write(pysam.AlignedSegment.fromstring(line, out.header))


def input_of(case: str, reads: Path) -> Path:
    if case in ("plain", "pipe", "processes"):
        return reads
    path, draft = Path(f"{reads}.{ENDINGS.get(case, case)}"), reads.with_name("unfinished")
    if not path.exists():
        if case in PACKERS:
            timing.shell(f"{PACKERS[case]} < {shlex.quote(str(reads))} > unfinished", reads.parent)
        else:
            write_alignments(reads, draft, case)
        draft.rename(path)
    return path


def inflating_alone(path: Path) -> float:
    start = time.process_time()
    with blocks.open_blocks(find_sources(path)[0]) as text:
        for _ in text:
            pass
    return time.process_time() - start


def command_of(case: str, path: Path, threads: int) -> str:
    count, name = f"{timing.OMICWB} kmers count -k31 -q -o compressed-out", shlex.quote(str(path))
    if case == "pipe":
        return f"cat {name} | {count} - -t{threads}"
    if case == "processes":
        return f"{count} {name} --cluster processes --jobs {threads} -t1"
    return f"{count} {name} -t{threads}"


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=" ".join(CASES))
    parser.add_argument("--reads", type=int, default=7_500_000, help="of the simulated mixture")
    parser.add_argument("--threads", type=int, default=timing.CORES)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_intermixed_args()
    reads = scaling.first_reads(given.folder, given.reads)
    paths = {case: input_of(case, reads) for case in ("plain", *(given.cases or CASES))}
    runs = {case: [] for case in paths}
    for _, case in itertools.product(range(given.rounds), paths):
        start = timing.clocks()
        timing.shell(command_of(case, paths[case], given.threads), given.folder)
        runs[case].append(tuple(timing.clocks() - start))
        shutil.rmtree(given.folder / "compressed-out")
    print(
        "| Case | Time | CPU | Inflating alone | Over the limit | Over plain |\n" + "|---" * 6 + "|"
    )
    for case, path in paths.items():
        wall, cpu = min(runs[case])
        alone = inflating_alone(path) if case in PACKERS else 0
        ratios = wall / max(alone, cpu / given.threads), wall / min(runs["plain"])[0]
        cells = [f"{x:.2f} s" for x in (wall, cpu, alone)] + [f"{x:.2f}x" for x in ratios]
        print(f"| {case} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
