"""Race sketches, `gather` and `search` against Mash, sourmash, sylph and blastn.

    python benchmarks/sketches.py FOLDER [distances|gather|search|thousand]...

FOLDER keeps the inputs, which are simulated from Debian's example genomes. `mash`, `sourmash` and
`blastn` must be on PATH, and Debian's resfinder-db installed. sylph is raced if the Python beside
`sourmash` has pysylph. Commands take turns on two threads, and times are medians.
"""

import contextlib
import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import inputs
import timing
from samples import genomes
from timing import OMICWB

ISOLATES = 96
ROUNDS = 3
READ_LENGTH = 150
READ_ERRORS = 0.005
DEPTHS = 20, 10, 5, 5, 2, 1, 0.5, 0.2
RESFINDER = Path("/usr/share/resfinder/db")
SYLPH = """
import glob, pysylph
sketcher = pysylph.Sketcher()
def sequences(path):
    return [line.strip() for line in open(path) if line[0] != ">"]
genomes = [sketcher.sketch_genome(path, sequences(path)) for path in glob.glob("genomes/*.fa")]
sample = sketcher.sketch_single("sample", sequences("sample.fa"))
print(len(pysylph.Profiler(pysylph.Database(genomes)).profile(sample)))
"""


def race(commands: dict[str, str], rounds: int = ROUNDS) -> dict[str, str]:
    """Print the time of each command, and give what each printed."""
    clocks: dict[str, list[np.ndarray]] = {name: [] for name in commands}
    printed = {}
    for _ in range(rounds):
        for name, command in commands.items():
            start = timing.clocks()
            printed[name] = timing.shell(command)
            clocks[name].append(timing.clocks() - start)
    for name, times in clocks.items():
        wall, cpu = np.median(times, axis=0)
        print(f"{name}: {wall:.2f} s, {cpu:.2f} CPU s", flush=True)
    return printed


def frame(text: str, **options: object) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(text), sep="\t", **options)


def bases_of(path: Path) -> np.ndarray:
    return np.frombuffer(b"".join(path.read_bytes().split()[1::2]), np.uint8)


def mutated(bases: np.ndarray, rate: float, chance: np.random.Generator) -> np.ndarray:
    copy = bases.copy()
    places = chance.integers(0, bases.size, int(bases.size * rate * 4 / 3))
    copy.ravel()[places] = chance.choice(inputs.BASES, len(places))
    return copy


def isolates() -> None:
    """Each is one of the genomes, with up to 2% of its bases changed."""
    if Path("isolates").exists():
        return
    Path("isolates").mkdir()
    chance, sources = np.random.default_rng(1), genomes()
    for number in range(ISOLATES):
        bases = mutated(bases_of(sources[number % len(sources)]), chance.random() / 50, chance)
        lines = bases[: len(bases) // 80 * 80].view("S80").tolist()
        Path(f"isolates/i{number:02}.fa").write_bytes(b"\n".join([b">simulated", *lines, b""]))


def distances() -> None:
    isolates()
    printed = race(
        {
            "omicwb compare": f"{OMICWB} kmers compare isolates/*.fa -t2",
            "Mash": "mash sketch -p 2 -o all isolates/*.fa; mash dist -p 2 all.msh all.msh",
        }
    )
    theirs = frame(printed["Mash"], names=["a", "b", "theirs", "p", "hashes"])
    theirs[["a", "b"]] = theirs[["a", "b"]].map(lambda path: Path(path).stem)
    related = frame(printed["omicwb compare"]).merge(theirs).query("theirs < 0.1")
    gap = (related["mash"] - related["theirs"]).abs()
    print(f"{len(related)} related pairs differ by {gap.mean():.4f}, and at most {gap.max():.4f}")


def sample() -> None:
    """Reads of eight of the genomes, each at its own depth."""
    chance = np.random.default_rng(1)
    with open("sample.fa", "wb") as out:
        for source, depth in zip(genomes()[::2], DEPTHS, strict=False):
            windows = np.lib.stride_tricks.sliding_window_view(bases_of(source), READ_LENGTH)
            starts = chance.integers(0, len(windows), int(depth * len(windows) / READ_LENGTH))
            reads = mutated(windows[starts], READ_ERRORS, chance).view(f"S{READ_LENGTH}")
            out.writelines(b">simulated\n%s\n" % read for read in reads.ravel().tolist())


def gather() -> None:
    if not Path("sample.fa").exists():
        sample()
    sketch = "sourmash sketch dna -p k=31,scaled=1000"
    python = Path(shutil.which("sourmash") or "sourmash").with_name("python")
    Path("sylph.py").write_text(SYLPH)
    commands = {
        "omicwb gather": f"{OMICWB} kmers gather sample.fa genomes/*.fa -t2",
        "sourmash": f"rm -f *.sig; {sketch} genomes/*.fa -o genomes.sig &"
        f" {sketch},abund sample.fa -o sample.sig; wait;"
        " sourmash gather -q sample.sig genomes.sig -o sourmash.csv",
    }
    if timing.shell(f"{python} -c 'import pysylph' && echo yes || true"):
        commands["sylph"] = f"{python} sylph.py"
    ours = frame(race(commands)["omicwb gather"])
    theirs = pd.read_csv("sourmash.csv")
    timing.shell("sourmash sig describe -q genomes.sig --csv described.csv")
    files = pd.read_csv("described.csv", index_col="md5")["filename"]
    theirs["reference"] = [Path(files[md5]).stem for md5 in theirs["md5"]]
    theirs = theirs[["reference", "f_match_orig", "f_unique_weighted", "median_abund"]]
    print(ours.merge(theirs, how="outer").drop(columns="sample").round(3).to_string())


def genes() -> None:
    texts = [path.read_bytes().strip() for path in sorted(RESFINDER.glob("*.fsa"))]
    records = (b"\n" + b"\n".join(texts)).split(b"\n>")[1:]
    by_name = {record.split()[0]: record for record in records}
    Path("genes.fa").write_bytes(b"".join(b">%s\n" % record for record in by_name.values()))


def search() -> None:
    genes()
    genomes()
    timing.omicwb("kmers", "count", *genomes(), "--per-sample", "-k31", "-o", "genomes.set")
    timing.run("makeblastdb", "-in", "genes.fa", "-dbtype", "nucl", "-out", "genes")
    Path("named.fa").write_bytes(
        b"".join(x.read_bytes().replace(b">x", b">" + x.stem.encode()) for x in genomes())
    )
    columns = "qseqid sseqid pident length slen"
    printed = race(
        {
            "omicwb search": f"{OMICWB} kmers search genes.fa genomes.set -t2",
            "blastn": f"blastn -db genes -query named.fa -num_threads 2 -outfmt '6 {columns}'"
            " -max_target_seqs 10000",
        }
    )
    hits = frame(printed["blastn"], names=["sample", "gene", "identity", "length", "whole"])
    hits = hits.query("identity >= 99 and length == whole")[["sample", "gene"]].drop_duplicates()
    found = hits.merge(frame(printed["omicwb search"]))
    print(f"Found {len(found)} of blastn's {len(hits)} whole genes of 99% identity or more")


def thousand() -> None:
    """Each sample is 50 kb of random bases and three of the genes."""
    genes()
    chance = np.random.default_rng(1)
    records = [x.split(b"\n", 1) for x in (b"\n" + Path("genes.fa").read_bytes()).split(b"\n>")[1:]]
    planted = set()
    with open("thousand.fa", "wb") as out:
        for number in range(1000):
            out.write(b">s%d\n%s\n" % (number, chance.choice(inputs.BASES, 50_000).tobytes()))
            for pick in chance.choice(len(records), 3):
                title, text = records[pick]
                out.write(text.strip() + b"\n")
                planted.add((f"s{number}", title.split()[0].decode()))
    timing.omicwb("kmers", "count", "thousand.fa", "--per-record", "-k31", "-o", "thousand.set")
    command = f"{OMICWB} kmers search genes.fa thousand.set -t2"
    found = frame(race({"omicwb search": command})["omicwb search"]).query("containment == 1")
    whole = set(zip(found["sample"], found["gene"], strict=True))
    print(f"Found {len(planted & whole)} of {len(planted)} planted genes")


RACES = {each.__name__: each for each in (distances, gather, search, thousand)}

if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument("races", nargs="*", default=list(RACES))
    arguments = parser.parse_args()
    with contextlib.chdir(arguments.folder):
        for name in arguments.races:
            RACES[name]()
