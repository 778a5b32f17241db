"""Simulated inputs for the notebooks and scripts. They are the same on every run."""

import gzip
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
from pyhmmer import plan7

FAMILIES = Path(__file__).with_name("families.hmm.gz")
BASES = b"ACGT"
TRIPLETS = "GCT TGC GAT GAA TTC GGT CAC ATC AAA CTG ATG AAC CCG CAG CGT TCT ACC GTT TGG TAC TAA"
CODONS = dict(zip("ACDEFGHIKLMNPQRSTVWY*", TRIPLETS.split(), strict=True))
# Resistance follows neither the lineage nor the ward.
ISOLATES = pd.DataFrame(
    {
        "sample": ["iso1", "iso2", "iso3", "iso4", "iso5", "iso6"],
        "ward": ["north", "south", "north", "south", "north", "south"],
        "resistant": [True, False, False, True, True, False],
    }
)
LINEAGES = "AABABB"


def write_file(url, data):
    with fsspec.open(str(url), "wb", auto_mkdir=True) as file:
        file.write(data)


def spelled(bases):
    return np.frombuffer(BASES, np.uint8)[bases].tobytes()


def _mutated(bases, rate, chance):
    bases = bases.copy()
    places = chance.integers(bases.size, size=round(rate * bases.size))
    bases.flat[places] = (bases.flat[places] + chance.integers(1, 4, len(places))) % 4
    return bases


def reads_of(genome, depth, chance):
    """Gzipped FASTQ of 100 bases from both strands of a circle, with 0.3% of them wrong."""
    starts = chance.integers(len(genome), size=depth * len(genome) // 100)
    reads = genome[(starts[:, None] + np.arange(100)) % len(genome)]
    reads[::2] = 3 - reads[::2, ::-1]
    text = spelled(_mutated(reads, 0.003, chance))
    record = b"@simulated.%d\n%b\n+\n" + b"I" * 100 + b"\n"
    records = (record % (at, text[at : at + 100]) for at in range(0, len(text), 100))
    return gzip.compress(b"".join(records), 1, mtime=0)


def _genes():
    """A gene for each simulated family, by its name."""
    with gzip.open(FAMILIES) as file, plan7.HMMFile(file) as models:
        proteins = {model.name: f"*M{model.consensus.upper()}*" for model in models}
    coded = {name: "".join(map(CODONS.get, x)).encode() for name, x in proteins.items()}
    return {name: np.array([*map(BASES.index, x)], np.uint8) for name, x in coded.items()}


def isolates(folder):
    """Write six bacteria's reads and assemblies, to a folder or S3. Returns their sheet.

    The two lineages are 2% apart, and isolates of one lineage 0.2%. All have a Sensor gene,
    lineage B has a Linker, and the resistant ones have an Enzyme.
    """
    chance, genes = np.random.default_rng(1), _genes()
    ancestor = chance.integers(4, size=30_000, dtype=np.uint8)
    lineages = {name: _mutated(ancestor, 0.01, chance) for name in "AB"}
    for isolate, lineage in zip(ISOLATES.itertuples(), LINEAGES, strict=True):
        names = ["Sensor"] + ["Linker"] * (lineage == "B") + ["Enzyme"] * isolate.resistant
        chromosome = _mutated(lineages[lineage], 0.001, chance)
        genome = np.concatenate([chromosome, *map(genes.get, names)])
        write_file(f"{folder}/{isolate.sample}.fastq.gz", reads_of(genome, 30, chance))
        write_file(f"{folder}/{isolate.sample}.fna", b">contig1 simulated\n%b\n" % spelled(genome))
    names = ISOLATES["sample"]
    sheet = ISOLATES.assign(r1=names + ".fastq.gz", assembly=names + ".fna")
    write_file(f"{folder}/families.hmm.gz", FAMILIES.read_bytes())
    write_file(f"{folder}/sheet.csv", sheet.to_csv(index=False).encode())
    return f"{folder}/sheet.csv"


def diploid(folder):
    """Write the reads of a 100 kb genome, 1% heterozygous, and of a 2 kb phage spiked into them.

    Returns the paths of the reads and of the phage's genome.
    """
    chance = np.random.default_rng(2)
    one, phage = (chance.integers(4, size=x, dtype=np.uint8) for x in (100_000, 2000))
    parts = (one, 25), (_mutated(one, 0.01, chance), 25), (phage, 400)
    write_file(f"{folder}/reads.fastq.gz", b"".join(reads_of(*x, chance) for x in parts))
    write_file(f"{folder}/phage.fna", b">phage simulated\n%b\n" % spelled(phage))
    return f"{folder}/reads.fastq.gz", f"{folder}/phage.fna"


def trio(folder):
    """Write the reads of a child and its parents, and an assembly of the child's two haplotypes.

    The genome has 100 kb, and is 1% heterozygous. One base in 5,000 of the assembly is wrong, and
    its last 2,000 bases are missing. Its haplotypes change places from base 20,000 to 30,000, and
    for 50 bases in every 5,000.
    """
    chance = np.random.default_rng(3)
    ancestor = chance.integers(4, size=100_000, dtype=np.uint8)
    one, two, three, four = (_mutated(ancestor, 0.005, chance) for _ in range(4))
    family = {"child": (one, two), "mother": (one, three), "father": (two, four)}
    for name, haplotypes in family.items():
        write_file(
            f"{folder}/{name}.fastq.gz", b"".join(reads_of(x, 25, chance) for x in haplotypes)
        )
    is_switched = np.arange(len(ancestor)) % 5000 < 50
    is_switched[20_000:30_000] = True
    for name, own, other in ("hap1", one, two), ("hap2", two, one):
        assembled = _mutated(np.where(is_switched, other, own), 0.0002, chance)[:-2000]
        scaffolds = enumerate(np.split(assembled, [50_000, 80_000]), 1)
        records = (b">%b_%d simulated\n%b\n" % (name.encode(), n, spelled(x)) for n, x in scaffolds)
        write_file(f"{folder}/{name}.fasta", b"".join(records))
