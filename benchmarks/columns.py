"""Show that storing a table takes time in proportion to its columns.

    python benchmarks/columns.py FOLDER [COLUMNS...]

FOLDER keeps the simulated inputs: 20 genes by COLUMNS samples, with counts, fractions and missing
values. Times are the CPU seconds of whole processes, in one run each.
"""

import random
import tempfile
from pathlib import Path

import timing

GENES = 20
MISSING_SHARE = 0.01


def simulate(path: Path, columns: int) -> None:
    draw = random.Random(1)

    def cell(column: int) -> str:
        if draw.random() < MISSING_SHARE:
            return "NA"
        return str(draw.randrange(500)) if column % 2 else f"{draw.random():.4f}"

    rows = [["gene", *(f"sample{i}" for i in range(columns))]]
    rows += [[f"GENE{gene}", *map(cell, range(columns))] for gene in range(GENES)]
    path.write_text("".join("\t".join(row) + "\n" for row in rows))


def cpu_seconds(*words: object) -> float:
    with tempfile.TemporaryDirectory() as lake:
        before = timing.clocks()
        timing.omicwb("lake", *words, "--lake", lake)
        return float((timing.clocks() - before)[1])


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("columns", nargs="*", type=int, default=[5_000, 20_000, 50_000])
    args = parser.parse_args()
    print("columns\tload table\tsave")
    for columns in args.columns:
        simulate(path := args.folder / f"wide{columns}.tsv", columns)
        load = cpu_seconds("load", "table", path, "--version", 1)
        save = cpu_seconds("save", path, "project.wide")
        print(f"{columns}\t{load:.1f}\t{save:.1f}", flush=True)


if __name__ == "__main__":
    main()
