"""Race `kmers ploidy` against Smudgeplot's search for pairs, on a simulated tetraploid.

Needs FastK, Logex, Symmex and Fastrm, and Smudgeplot's `hetmers`, on PATH. Neither side's count is
timed. Ours includes the inference, and Smudgeplot's does not.
"""

import json
import shutil
import sys

import numpy as np

import omicwb as ow
from timing import CORES, OMICWB, ROOT, Racer, clocks, omicwb, parser, shell

sys.path.append(str(ROOT / "tests"))
from polyploids import haplotypes, write_reads

COVERAGE, PLOIDY, K = 15, 4, 31
SMUDGEPLOT_MOST_SUM = 1000


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--gbp", type=float, default=0.5, help="of reads")
    arguments.add_argument("--memory", default="2GB", help="our limit")
    arguments.add_argument("--rounds", type=int, default=3)
    arguments.add_argument("--no-peer", action="store_true")
    given = arguments.parse_args()
    folder = given.folder / f"{given.gbp:g}"
    table = folder / "reads.kmers"
    if not table.exists():
        folder.mkdir(exist_ok=True)
        size = int(given.gbp * 1e9 / (PLOIDY * COVERAGE * 1.37))  # read ends and errors cost 37%
        genome = haplotypes(size, [2, 2], 0.01, divergence=0.03, paralogs=0.1, repeats=0.1)
        write_reads(folder / "reads.fa", genome, COVERAGE, K, bias=0.1)
        omicwb("kmers", "count", folder / "reads.fa", "-k", K, "-o", table)
    if not given.no_peer and not (folder / "fastk.ktab").exists():
        shell(f"FastK -k{K} -t1 -T{CORES} -P. -Nfastk reads.fa", folder)

    ours = ow.kmers.ploidy(table, memory=given.memory, progress=False)
    print(ours.summary())
    command = f"{OMICWB} kmers ploidy {table} --json --memory {given.memory} --scratch . > result"
    racers = [Racer("omicwb", command, lambda at: json.loads((at / "result").read_text())["pairs"])]
    if not given.no_peer:
        command = f"hetmers -e{ours.threshold} -T{CORES} -P. -oresult {folder}/fastk"
        racers.append(Racer("Smudgeplot", command, lambda at: compare(ours, at / "result.smu")))
    cpu = {racer.name: [] for racer in racers}
    for _ in range(given.rounds):
        for racer in racers:
            before = clocks()
            racer.run(folder / "run", limit=36_000)
            cpu[racer.name].append((clocks() - before)[1])
    shutil.rmtree(folder / "run")
    for racer in racers:
        seconds = f"{racer.median:.2f} s, CPU {np.median(cpu[racer.name]):.2f} s"
        print(f"{racer.name}: {racer.note or seconds}, {racer.peak_mb:.0f} MB")


def compare(ours, path):
    """Print how Smudgeplot's pairs differ from ours. It lists each pair once for each strand."""
    theirs = {(minor, major): pairs / 2 for minor, major, pairs in np.loadtxt(path, int).tolist()}
    mine = {
        (minor, major): pairs
        for minor, major, pairs in np.transpose(ours.pair_counts).tolist()
        if minor + major <= SMUDGEPLOT_MOST_SUM
    }
    unlike = sum(abs(mine.get(cell, 0) - theirs.get(cell, 0)) for cell in mine | theirs)
    print(f"pairs: {sum(mine.values()):,} and {sum(theirs.values()):,.0f}, {unlike:,.0f} unlike")
    return sum(theirs.values())


if __name__ == "__main__":
    main()
