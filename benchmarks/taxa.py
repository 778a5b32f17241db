"""Race `kmers library` and `kmers classify` against Kraken 2's own programs, as whole commands.

GENOMES is a FASTA file, each of whose sequences becomes a taxon. READS is FASTQ from them.
"""

import filecmp
from pathlib import Path

import numpy as np

import timing

SEED = "1" * 17 + "01" * 7
SPECIES_PER_GENUS = 4


def write_library(genomes: Path, extra_bases: int, folder: Path) -> None:
    """Name each sequence as a species, with simulated ones to make the table larger."""
    sequences = [record.partition(b"\n")[2] for record in genomes.read_bytes().split(b">")[1:]]
    chance, bases = np.random.default_rng(0), np.frombuffer(b"ACGT", np.uint8)
    for _ in range(extra_bases // 5_000_000):
        sequences.append(bases[chance.integers(0, 4, 5_000_000, np.uint8)].tobytes() + b"\n")
    nodes = {1: (1, "no rank")}
    with open(folder / "library.fa", "wb") as fasta, open(folder / "taxa.map", "w") as taxa:
        for number, sequence in enumerate(sequences):
            genus, species = 1000 + number // SPECIES_PER_GENUS, 100_000 + number
            nodes |= {genus: (1, "genus"), species: (genus, "species")}
            fasta.write(b">s%d\n%b" % (number, sequence))
            taxa.write(f"s{number}\t{species}\n")
    lines = (f"{x}\t|\t{parent}\t|\t{rank}\t|\n" for x, (parent, rank) in nodes.items())
    (folder / "nodes.dmp").write_text("".join(lines))
    lines = (f"{x}\t|\tTaxon {x}\t|\t\t|\tscientific name\t|\n" for x in nodes)
    (folder / "names.dmp").write_text("".join(lines))


def clock(name: str, command: str, folder: Path, rounds: int) -> float:
    """Print the quickest of some runs, and give its wall time."""
    runs = []
    for _ in range(rounds):
        start = timing.clocks()
        timing.shell(f"command time -f%M -opeak bash -c '{command}'", folder)
        runs.append(tuple(timing.clocks() - start))
    wall, cpu = min(runs)
    peak = int((folder / "peak").read_text()) * 1024 / 1e6
    print(f"{name:<42}{wall:7.2f} s {cpu:7.2f} CPU s {peak:6.0f} MB", flush=True)
    return wall


def race_builders(kraken: Path, threads: int, folder: Path) -> None:
    scheme = f"-k 35 -l 31 -S {SEED} -p {threads}"
    capacity = f"$(( ($({kraken}/estimate_capacity {scheme} < library.fa) + 8192) * 10 / 7 ))"
    files = "-H theirs/hash.k2d -t theirs/taxo.k2d -o theirs/opts.k2d -n . -m taxa.map"
    (folder / "theirs").mkdir(exist_ok=True)
    ours = f"{timing.OMICWB} kmers library library.fa --taxonomy . --map taxa.map -t {threads}"
    wall = clock("omicwb kmers library --no-mask", f"{ours} -o db --force --no-mask", folder, 2)
    for name, flag in ("build_db, fast", "-F"), ("build_db, as by default", ""):
        command = f"{kraken}/build_db {scheme} {files} {flag} -c {capacity} < library.fa"
        print(f"{clock(name, command, folder, 1) / wall:49.1f}x")
    wall = clock("omicwb kmers library", f"{ours} -o db --force", folder, 2)
    masking = f"{kraken}/k2mask -threads {threads} -r x -in library.fa > masked.fa"
    command = f"{kraken}/build_db {scheme} {files} -F -c {capacity} < library.fa"
    command = f"{masking}; {command.replace('library.fa', 'masked.fa')}"
    print(f"{clock('k2mask and build_db, fast', command, folder, 1) / wall:49.1f}x")


def race_classifiers(kraken: Path, reads: Path, threads: int, rounds: int, folder: Path) -> None:
    files = "-H db/hash.k2d -t db/taxo.k2d -o db/opts.k2d -O theirs.kraken -R theirs.kreport"
    theirs = f"{kraken}/classify {files} -g 2 -p {threads}"
    ours = f"{timing.OMICWB} kmers classify --db db -o ours.kraken --report ours.kreport --force"
    ours += f" -t {threads}"

    def check() -> None:
        for kind in "kraken", "kreport":
            assert filecmp.cmp(folder / f"ours.{kind}", folder / f"theirs.{kind}", shallow=False)

    text = f"<(gzip -dc {reads})" if reads.suffix == ".gz" else reads  # as its wrapper does
    peer = clock(f"Kraken 2, {reads.name}", f"{theirs} {text}", folder, rounds)
    wall = clock(f"omicwb, {reads.name}", f"{ours} {reads}", folder, rounds)
    print(f"{peer / wall:49.1f}x")
    check()
    eighth = (folder / "db/hash.k2d").stat().st_size // 8
    if eighth > 220e6:
        name = f"omicwb in {eighth / 1e6:.0f} MB, an eighth"
        by_ranges = clock(name, f"{ours} {reads} --memory {eighth}", folder, rounds)
        print(f"{by_ranges / wall:49.1f}x as long")
        check()


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument("kraken", type=timing.absolute, help="the folder of Kraken 2's programs")
    parser.add_argument("genomes", type=timing.absolute)
    parser.add_argument("reads", type=timing.absolute, nargs="*")
    parser.add_argument("--extra-bases", type=float, default=0, help="of simulated genomes")
    parser.add_argument("--threads", type=int, default=timing.CORES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--builders", action="store_true", help="race those too")
    args = parser.parse_args()
    if not (args.folder / "db").exists():
        write_library(args.genomes, int(args.extra_bases), args.folder)
        timing.shell(
            f"{timing.OMICWB} kmers library library.fa --taxonomy . --map taxa.map -o db",
            args.folder,
        )
    if args.builders:
        race_builders(args.kraken, args.threads, args.folder)
    for reads in args.reads:
        race_classifiers(args.kraken, reads, args.threads, args.rounds, args.folder)
