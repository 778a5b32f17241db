"""Simulated inputs for the benchmarks, each made once in a folder.

Reads are simulated from the genomes in Debian's ragout-examples and kleborate-examples, by
art_illumina and pbsim. Proteins are mutated copies of those in mmseqs2-examples.
"""

import gzip
import lzma
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

BASES = np.frombuffer(b"ACGT", np.uint8)
DOCS = Path("/usr/share/doc")
E_COLI = "ragout/examples/E.Coli/references/MG1655-K12.fasta.gz"
GENOMES = "ragout/examples/*/references/*.fasta.gz", "kleborate/examples/data/*.fna.xz"


def inflated(path: Path) -> bytes:
    return (gzip if path.suffix == ".gz" else lzma).decompress(path.read_bytes())


def example_proteins() -> list[bytes]:
    records = inflated(DOCS / "mmseqs2/example-data/DB.fasta.gz").split(b"\n>")
    return [b"".join(record.splitlines()[1:]) for record in records]


def _genomes(path: Path, *patterns: str) -> None:
    files = [file for pattern in patterns for file in sorted(DOCS.glob(pattern))]
    if not files:
        raise SystemExit("install Debian's ragout-examples and kleborate-examples")
    path.write_bytes(b"".join(inflated(file).strip() + b"\n" for file in files))


def _shuffle(folder: str, reads: str, path: Path) -> None:
    """Simulators go genome by genome, which would let us collapse more than a real run does."""
    command = f"cat {reads} | paste - - - - | shuf | tr '\\t' '\\n'"
    with path.open("wb") as out:
        subprocess.run(command, shell=True, cwd=folder, stdout=out, check=True)


def _short_reads(path: Path, genomes: str, coverage: int) -> None:
    source = get(path.parent, genomes)
    options = f"-ss HS25 -l 150 -f {coverage} -na -rs 1".split()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        command = ["art_illumina", *options, "-i", source, "-o", "reads"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        _shuffle(folder, "reads.fq", path)


def _long_reads(path: Path) -> None:
    options = (
        "--data-type CLR --model_qc /usr/share/pbsim/models/model_qc_clr --depth 15 --seed 1"
        " --length-mean 12000 --length-sd 4000 --accuracy-mean 0.99 --accuracy-sd 0.005"
    )
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        command = ["pbsim", *options.split(), get(path.parent, "genomes.fa")]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        _shuffle(folder, "*.fastq", path)


def _compressed(path: Path, source: str, *command: str) -> None:
    with path.open("wb") as out:
        subprocess.run([*command, "-c", get(path.parent, source)], stdout=out, check=True)


def _assembly(path: Path) -> None:
    chance = np.random.default_rng(1)
    with path.open("wb") as out:
        for number in range(10):
            lines = BASES[chance.integers(0, 4, (300_000, 81), np.uint8)]
            lines[:, 80] = ord("\n")
            out.write(b">simulated%d\n%s" % (number, lines.tobytes()))


def _repeats(path: Path) -> None:
    """Half the mixture's bases: reads of poly-A and of a 171-base satellite, with 0.2% errors."""
    chance = np.random.default_rng(1)
    satellite = np.tile(BASES[chance.integers(0, 4, 171)], 2)
    with path.open("wb") as out:
        for _ in range(75):
            reads = satellite[chance.integers(0, 171, (50_000, 1)) + np.arange(150)]
            reads[::2] = ord("A")
            errors = chance.integers(0, reads.size, reads.size // 500)
            reads.flat[errors] = BASES[chance.integers(0, 4, len(errors))]
            out.write(b"".join(b">simulated\n%s\n" % read.tobytes() for read in reads))


def _proteins(path: Path) -> None:
    lines = np.frombuffer(b"\n".join(example_proteins()), np.uint8)
    residues, chance = lines[lines != ord("\n")], np.random.default_rng(1)
    with path.open("wb") as out:
        written = 0
        while written < 100_000_000:
            mutated = (chance.random(len(lines)) < 0.2) & (lines != ord("\n"))
            copy = np.where(mutated, chance.choice(residues, len(lines)), lines)
            for protein in copy.tobytes().split():
                if written < 100_000_000:
                    out.write(b">simulated\n%s\n" % protein)
                    written += len(protein)


RECIPES: dict[str, Callable[[Path], None]] = {
    "ecoli.fa": lambda path: _genomes(path, E_COLI),
    "genomes.fa": lambda path: _genomes(path, *GENOMES),
    "isolate.fq": lambda path: _short_reads(path, "ecoli.fa", 230),
    "mixture.fq": lambda path: _short_reads(path, "genomes.fa", 16),
    "mixture-gzip.fq.gz": lambda path: _compressed(path, "mixture.fq", "gzip", "-4"),
    "mixture-bgzf.fq.gz": lambda path: _compressed(path, "mixture.fq", "bgzip", "-@2", "-l4"),
    "long.fq": _long_reads,
    "assembly.fa": _assembly,
    "repeats.fa": _repeats,
    "proteins.fa": _proteins,
}


def get(folder: Path, name: str) -> Path:
    if not (folder / name).exists():
        print(f"Simulating {name}", flush=True)
        RECIPES[name](folder / f"unfinished-{name}")
        shutil.move(folder / f"unfinished-{name}", folder / name)
    return folder / name
