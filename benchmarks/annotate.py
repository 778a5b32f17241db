"""Race `omicwb annotate` against HMMER's hmmsearch and hmmscan, which must be on PATH.

    python benchmarks/annotate.py FOLDER PFAM_HMM PFAM_DAT [CASE...]

PFAM_HMM has 2,766 or more of Pfam's models, in any format. The proteins are the first
distinct ones in Debian's mmseqs2-examples. The full-sized library repeats the models under new
names. Times are the wall time of whole processes. HMMER gets pressed models and writes only its
table; omicwb has its index built, and also filters, stores and writes. Each program's hits must
be the same after Pfam's filter. For `--fast`, the share of the exact rows is given instead.
"""

import itertools
import os
import shutil
from collections import defaultdict
from pathlib import Path

from pyhmmer import plan7

import inputs
import timing
from omicwb.annotate.hmm import hmmer3
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.libraries import find
from timing import CORES, Racer

OMICWB = f"{timing.OMICWB} annotate -q"
HMMER = "-Z 61295632 --cut_ga --noali -o /dev/null"
FULL_SIZE = 24_424
# Models, proteins, and who runs.
CASES = {
    "small": (700, 5000, ["omicwb", "fast", "rerun", "hmmsearch", "hmmsearch, split", "hmmscan"]),
    "medium": (2766, 5000, ["omicwb", "fast", "rerun", "hmmsearch"]),
    "full": (FULL_SIZE, 500, ["omicwb", "fast", "rerun"]),
    "one": (FULL_SIZE, 1, ["omicwb", "fast", "rerun", "hmmsearch", "hmmscan"]),
}


def make_library(folder: Path, source: Path, dat: Path, count: int) -> Path:
    if not (library := folder / f"pfam-{count}").exists():
        (draft := folder / "draft").mkdir(exist_ok=True)
        models = list(itertools.islice(plan7.HMMFile(source), 2766))
        with (draft / "pfam_a.hmm").open("wb") as file:
            for at in range(count):
                hmm = models[at * max(len(models) // count, 1) % len(models)].copy()
                if at >= len(models):
                    hmm.name = hmm.accession = f"COPY{at}"
                hmm.write(file)
        shutil.copy(dat, draft / f"pfam_a.dat{'.gz' * (dat.suffix == '.gz')}")
        timing.run("hmmpress", draft / "pfam_a.hmm")
        draft.rename(library)
    hmmer3.seed_index(hmmer3.index(find("pfam", library, {}).files["models"]))
    return library


def make_proteins(folder: Path, count: int) -> Path:
    distinct = dict.fromkeys(x.decode() for x in inputs.example_proteins())
    records = [f">p{at}\n{x}\n" for at, x in enumerate(itertools.islice(distinct, count))]
    for core in range(CORES):
        (folder / f"{count}.faa.{core}").write_text("".join(records[core::CORES]))
    (folder / f"{count}.faa").write_text("".join(records))
    return folder / f"{count}.faa"


def our_hits(folder: Path) -> frozenset[tuple]:
    rows = (line.split("\t") for line in (folder / "out.tsv").read_text().splitlines())
    return frozenset((x[0], x[4], int(x[6]), int(x[7]), float(x[8])) for x in rows)


def their_hits(folder: Path, library: Path, scan: bool) -> frozenset[tuple]:
    raw, pfam = defaultdict(list), find("pfam", library, {})
    lines = (line for path in folder.glob("table*") for line in path.read_text().splitlines())
    for x in (line.split() for line in lines if line[0] != "#"):
        protein, model = (x[3], x[1]) if scan else (x[0], x[4])
        model, numbers = model.split(".")[0], (int(x[17]), int(x[18]), float(x[12]), float(x[13]))
        raw[protein].append(Hit("", model, model, None, None, *numbers, 0, 0, 0, 0, 0))
    kept = ((protein, x) for protein, hits in raw.items() for x in pfam.filter(sorted(hits), ""))
    return frozenset((protein, x.accession, x.start, x.end, x.evalue) for protein, x in kept)


def racers(folder: Path, library: Path, proteins: Path) -> dict[str, Racer]:
    lake, models = folder / f"lake-{library.name}-{proteins.stem}", library / "pfam_a.hmm"
    ours = f"{OMICWB} {proteins} -l pfam={library} --lake {lake} -o out.tsv"
    split = f"hmmsearch {HMMER} --cpu 0 --domtblout table{{}} {models} {proteins}.{{}}"
    commands = {
        "omicwb": f"rm -rf {lake}; {ours}",
        "fast": f"rm -rf {lake}-fast; {ours} --lake {lake}-fast --fast",
        "rerun": ours,
        "hmmsearch": f"hmmsearch {HMMER} --cpu {CORES} --domtblout table {models} {proteins}",
        "hmmsearch, split": f"seq 0 {CORES - 1} | xargs -P {CORES} -I{{}} {split}",
        "hmmscan": f"hmmscan {HMMER} --cpu {CORES} --domtblout table {models} {proteins}",
    }

    def reader(name: str):
        return (lambda x: their_hits(x, library, "scan" in name)) if "hmm" in name else our_hits

    return {name: Racer(name, command, reader(name)) for name, command in commands.items()}


def main() -> None:
    parser = timing.parser(__doc__)
    for name in "models", "dat":
        parser.add_argument(name, type=timing.absolute)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=3, help="0 only makes the inputs")
    parser.add_argument("--only", action="append", help="a program to run; may be repeated")
    parser.add_argument("--limit", type=float, default=3600, help="seconds for one run")
    given = parser.parse_args()
    for case in given.cases or CASES:
        models, proteins, names = CASES[case]
        library = make_library(given.folder, given.models, given.dat, models)
        field = racers(given.folder, library, make_proteins(given.folder, proteins))
        running = [field[name] for name in names if name in (given.only or names)] * given.rounds
        answers, fast, cpu = set(), set(), defaultdict(float)
        for racer in running:
            before = sum(os.times()[2:4])
            rows = racer.run(given.folder / "run", given.limit)
            (fast if racer.name == "fast" else answers).add(rows)
            cpu[racer.name] += (sum(os.times()[2:4]) - before) / given.rounds
        print(f"{case}: {models:,} models, {proteins:,} proteins, same hits: {len(answers) < 2}")
        for found, exact in itertools.product(fast - {None}, answers - {None}):
            others = len(found - exact)
            print(f"  fast has {len(found & exact):,} of {len(exact):,} rows, and {others} others")
        for racer in (x for x in field.values() if x.seconds or x.note):
            print(
                f"  {racer.name:18}",
                racer.note
                or f"{racer.median:.2f} s, {cpu[racer.name]:.2f} s of CPU, {racer.peak_mb:.0f} MB",
            )


if __name__ == "__main__":
    main()
