"""Race a load through every zone against a script that only writes the JSON Lines.

    python benchmarks/loading.py FOLDER [LOADER...] [--format orc] [--rows N] [--no-peer]

FOLDER keeps the simulated inputs, 300 MB. Times are the wall time of whole processes. omicwb's
is the median of three runs. The script runs once, and its output goes to a pipe, not to a disk.
"""

import json
import shlex
import shutil
import sys
from pathlib import Path

import lake_inputs
import timing
from timing import Racer

SCRIPT = Path(__file__).resolve().with_name("line_by_line.py")


def _records(folder: Path) -> int:
    manifest = json.loads(next(folder.glob("lake/landing/*/_manifests/*.json")).read_text())
    return sum(part["rows"] for part in manifest["parts"])


def _lines(folder: Path) -> int:
    return int((folder / "out").read_text())


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("loaders", nargs="*", default=["uniprot-idmapping", "string-links"])
    parser.add_argument("--format", default="parquet")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true")
    args = parser.parse_args()
    work = args.folder / "work"
    for loader in args.loaders:
        source = str(lake_inputs.get(args.folder, loader, args.rows))
        load = [*timing.OMICWB_WORDS, "lake", "load", loader, source]
        load += ["--lake", "lake", "--version", "1", "--format", args.format]
        script = [sys.executable, str(SCRIPT), loader, source, "/dev/stdout"]
        racers = [
            Racer("omicwb", shlex.join(load), _records, args.rounds),
            Racer("script", f"{shlex.join(script)} | wc -l > out", _lines, int(not args.no_peer)),
        ]
        counts = {racer.run(work, 3600) for racer in racers for _ in range(racer.rounds)}
        assert len(counts) == 1 and None not in counts, f"the records differ: {counts}"
        for racer in filter(lambda x: x.seconds, racers):
            print(f"{loader}\t{racer.name}\t{racer.median:.1f} s\t{racer.peak_mb:.0f} MB")
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
