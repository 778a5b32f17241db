"""Race `kmers snps` against SKA and phylonium, and count the simulated SNPs that each finds.

    python benchmarks/snps.py FOLDER [assemblies|reads|real|thousand]...

FOLDER keeps the inputs, which are simulated from a genome of Staphylococcus aureus in Debian's
ragout-examples. `ska`, `phylonium` and `art_illumina` must be on PATH. Each program has two cores.
"""

import contextlib
import gzip
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import inputs
import timing
from sketches import bases_of, frame, race
from timing import OMICWB

EXAMPLES = Path("/usr/share/doc/ragout/examples/S.Aureus/references")
ASSEMBLIES = 12
READ_SETS = 2
SNPS_PER_GENOME = 500
SPACING = 100  # bases between the places where a SNP may be, so that each is isolated
FLANK = 15
DEPTH = 30
SMALL_GENOME = 200_000


def ancestor() -> np.ndarray:
    lines = gzip.decompress((EXAMPLES / "COL.fasta.gz").read_bytes()).splitlines()
    return np.frombuffer(b"".join(lines[1:]), np.uint8)


def with_snps(bases: np.ndarray, places: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    copy = bases.copy()
    codes = np.searchsorted(inputs.BASES, bases[places]) + chance.integers(1, 4, len(places))
    copy[places] = inputs.BASES[codes % 4]
    return copy


def write(path: str, bases: np.ndarray) -> None:
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(b">simulated\n%s\n" % bases.tobytes())


def isolates() -> None:
    """The first is the ancestor, and each other has SNPs of its own."""
    chance, bases = np.random.default_rng(1), ancestor()
    places = chance.permutation(np.arange(SPACING, len(bases) - SPACING, SPACING))
    write("isolates/i00.fa", bases)
    for number in range(1, ASSEMBLIES):
        own = places[number * SNPS_PER_GENOME :][:SNPS_PER_GENOME]
        write(f"isolates/i{number:02}.fa", with_snps(bases, own, chance))


def ska_command(splits: list[str]) -> str:
    """SKA has one thread, so two samples are split at a time."""
    Path("splits.txt").write_text("\n".join(splits))
    return "rm -f *.skf; xargs -P2 -L1 ska < splits.txt; ska distance -c -o ska *.skf"


def by_pair(rows: pd.DataFrame) -> pd.Series:
    return pd.Series(rows["snps"].array, map(" ".join, np.sort(rows[["a", "b"]].to_numpy())))


def ska_snps() -> pd.Series:
    rows = pd.read_csv("ska.distances.tsv", sep="\t")
    return by_pair(rows.rename(columns={"Sample 1": "a", "Sample 2": "b", "SNPs": "snps"}))


def snps_outside_repeats(names: list[str]) -> dict[str, int]:
    """Count each isolate's SNPs whose flanks the ancestor has only once, on either strand."""
    bases = ancestor()
    text = bases.tobytes()

    def flanks(strand: bytes, at: int) -> bytes:
        return strand[at - FLANK : at] + strand[at + 1 : at + 1 + FLANK]

    planted = {}
    for name in names:
        places = np.flatnonzero(bases_of(Path(f"isolates/{name}.fa")) != bases)
        planted[name] = [flanks(text, at) for at in places]
    wanted = set().union(*planted.values())
    strands = text, text[::-1].translate(bytes.maketrans(b"ACGT", b"TGCA"))
    everywhere = (flanks(strand, at) for strand in strands for at in range(FLANK, len(text)))
    copies = Counter(filter(wanted.__contains__, everywhere))
    return {name: sum(copies[each] == 1 for each in own) for name, own in planted.items()}


def report(ours: str) -> None:
    found = pd.DataFrame({"omicwb": by_pair(frame(ours)), "SKA": ska_snps()})
    members = [name for pair in found.index for name in pair.split()]
    planted = SNPS_PER_GENOME * (len(members) - members.count("i00"))
    unique = sum(map(snps_outside_repeats(sorted(set(members))).get, members))
    print(f"{len(found)} pairs have {planted} SNPs, of which {unique} are outside repeats")
    for name, snps in found.sum().items():
        print(f"{name} finds {snps}: {snps / planted:.2%} of all, {snps / unique:.2%} of those")
    print(f"The two differ by at most {(found['omicwb'] - found['SKA']).abs().max()} SNPs a pair")


def false_snps(files: str, names: list[str]) -> None:
    """Compare each sample with the genome that it came from, from which no SNP is true."""
    for name in names:
        truth = f"truth-{name}.fa"
        Path(truth).write_bytes(Path(f"isolates/{name}.fa").read_bytes())
        rows = frame(timing.shell(f"{OMICWB} kmers snps {truth} {files.format(name)}"))
        print(f"{name}: {rows['snps'][0]} false SNPs, at {rows['overlap'][0]:.2%} of the sites")


def assemblies() -> None:
    isolates()
    paths = sorted(Path("isolates").glob("*.fa"))
    commands = {
        "omicwb snps": f"{OMICWB} kmers snps isolates/*.fa -t2",
        "SKA": ska_command([f"fasta -o {path.stem} {path}" for path in paths]),
        "phylonium": "phylonium -t2 isolates/*.fa",
    }
    printed = race(commands, rounds=1)
    report(printed["omicwb snps"])
    rates = np.array(printed["phylonium"].splitlines()[1].split()[2:], float)
    print(f"phylonium's distances come to {rates.mean() * len(ancestor()) / SNPS_PER_GENOME:.2%}")


def reads() -> None:
    isolates()
    names = [f"i{number:02}" for number in range(READ_SETS)]
    Path("reads").mkdir(exist_ok=True)
    for seed, name in enumerate(names, 1):
        if not Path(f"reads/{name}_R2.fq").exists():
            library = f"-ss HS25 -p -l 150 -m 400 -s 50 -f {DEPTH} -rs {seed} -na"
            timing.shell(f"art_illumina {library} -i isolates/{name}.fa -o reads/{name}_R")
    commands = {
        "omicwb snps": f"{OMICWB} kmers snps reads/*.fq -t2",
        "SKA": ska_command([f"fastq -o {x} reads/{x}_R1.fq reads/{x}_R2.fq" for x in names]),
    }
    report(race(commands, rounds=1)["omicwb snps"])
    false_snps("reads/{}_R?.fq", names)


def real() -> None:
    """Five real genomes, with their repeats, indels and clustered SNPs."""
    paths = sorted(EXAMPLES.glob("*.fasta.gz"))
    commands = {
        "omicwb snps": f"{OMICWB} kmers snps {EXAMPLES}/*.fasta.gz --min-overlap 0 -t2",
        "SKA": ska_command([f"fasta -o {path.name.split('.')[0]} {path}" for path in paths]),
    }
    ours = by_pair(frame(race(commands, rounds=1)["omicwb snps"]))
    print(pd.DataFrame({"omicwb": ours, "SKA": ska_snps()}))


def thousand() -> None:
    """Each sample descends from an earlier one, and lacks a stretch as a draft assembly would."""
    chance, genomes = np.random.default_rng(1), [ancestor()[:SMALL_GENOME]]
    for number in range(1000):
        parent = genomes[chance.integers(len(genomes))]
        genomes.append(with_snps(parent, chance.integers(0, SMALL_GENOME, 3), chance))
        gap = chance.integers(SMALL_GENOME) + np.arange(SMALL_GENOME // 100)
        write(f"thousand/s{number:03}.fa", np.delete(genomes[-1], gap % SMALL_GENOME))
    for samples, pattern in (100, "s0??"), (1000, "s???"):
        words = f"kmers snps thousand/{pattern}.fa --alignment sites.fa --tree tree.nwk -t2 --force"
        race({f"{samples} samples": f"command time -f%M -opeak {OMICWB} {words}"}, rounds=1)
        print(f"Peak memory: {int(Path('peak').read_text()) * 1024 / 1e6:.0f} MB")


RACES = {each.__name__: each for each in (assemblies, reads, real, thousand)}

if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument("races", nargs="*", default=list(RACES))
    arguments = parser.parse_args()
    with contextlib.chdir(arguments.folder):
        for name in arguments.races:
            RACES[name]()
