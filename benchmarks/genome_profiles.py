"""Race `kmers profile` against GenomeScope 2 as whole commands, and compare their figures.

GenomeScope's R package must be installed.
"""

import json
from pathlib import Path

import timing


def ours(histogram: Path, k: int, ploidy: int) -> tuple[int, float]:
    """Give omicwb's size and heterozygosity."""
    printed = timing.omicwb("kmers", "profile", histogram, "-k", k, "--ploidy", ploidy, "--json")
    found = json.loads(printed)
    return found["genome_size"], found["heterozygosity"]


def theirs(script: Path, folder: Path, histogram: Path, k: int, ploidy: int) -> tuple[int, float]:
    """Give GenomeScope's size and heterozygosity."""
    printed = timing.run("Rscript", script, "-i", histogram, "-o", folder, "-k", k, "-p", ploidy)
    figures = dict(word.split(":") for word in printed.splitlines()[-1].split() if ":" in word)
    return int(figures["len"]), float(figures["het"])


def main() -> None:
    """Print a line for each program and histogram."""
    parser = timing.parser(__doc__)
    parser.add_argument("script", type=timing.absolute, help="genomescope.R")
    parser.add_argument("histograms", type=timing.absolute, nargs="+")
    parser.add_argument("-k", type=int, default=21)
    parser.add_argument("--ploidy", type=int, default=2)
    given = parser.parse_args()
    racers = {"omicwb": (ours,), "GenomeScope": (theirs, given.script, given.folder)}
    for histogram in given.histograms:
        for name, (call, *arguments) in racers.items():
            start = timing.clocks()
            size, heterozygosity = call(*arguments, histogram, given.k, given.ploidy)
            wall, cpu = timing.clocks() - start
            figures = f"{size:>14,} {heterozygosity:7.3%}"
            print(f"{histogram.name:<20} {name:<12} {figures} {wall:5.1f} s, {cpu:.1f} s of CPU")


if __name__ == "__main__":
    main()
