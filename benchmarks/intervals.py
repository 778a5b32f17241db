"""Race `omicwb overlap` against bedtools, which must be on PATH, on simulated BED files.

    python benchmarks/intervals.py FOLDER [--intervals N]

Both files are unsorted. `closest` and `intersect -sorted` need sorted ones, so their times include
that of `sort`. Both are then timed alone.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import timing

CHROMOSOMES = [f"chr{number}" for number in range(1, 25)]
CHROMOSOME_BASES = 125_000_000
SORT = "for x in a b; do LC_ALL=C sort -k1,1 -k2,2n $x.bed > $x.sorted.bed; done"
SWEEP = "bedtools intersect -sorted -wo -a a.sorted.bed -b b.sorted.bed"
CLOSEST = "bedtools closest -d -a a.sorted.bed -b b.sorted.bed"
RACES = {
    "": ["bedtools intersect -wo -a a.bed -b b.bed", f"{SORT}; {SWEEP}", SWEEP],
    "--count": ["bedtools intersect -c -a a.bed -b b.bed"],
    "--nearest": [f"{SORT}; {CLOSEST}", CLOSEST],
}


def simulate(path: Path, count: int, mean_length: int) -> None:
    chance = np.random.default_rng(mean_length)
    starts = chance.integers(0, CHROMOSOME_BASES, count)
    ends = starts + 1 + chance.exponential(mean_length, count).astype(int)
    rows = pd.DataFrame({"chr": chance.choice(CHROMOSOMES, count), "start": starts, "end": ends})
    rows.to_csv(path, sep="\t", header=False, index=False)


def run(command: str, folder: Path) -> int:
    before = timing.clocks()
    lines = int(timing.shell(f"{command} | wc -l", folder))
    wall, cpu = timing.clocks() - before
    print(f"{wall:6.2f} s, {cpu:6.2f} s of CPU: {command.rpartition('-m ')[2]}", flush=True)
    return lines


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument("--intervals", type=int, default=1_000_000, help="in each file")
    given = parser.parse_args()
    simulate(given.folder / "a.bed", given.intervals, 300)
    simulate(given.folder / "b.bed", given.intervals, 2000)
    for option, peers in RACES.items():
        ours = run(f"{timing.OMICWB} overlap a.bed b.bed {option}", given.folder)
        for peer in peers:
            assert ours - 1 == run(peer, given.folder)  # less the header
