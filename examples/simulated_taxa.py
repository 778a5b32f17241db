"""Write a simulated community to FOLDER: five genomes, their taxonomy, and four samples."""

import gzip
import sys
from pathlib import Path

import numpy as np

TAXA = {
    1: (1, "no rank", "root"),
    2: (1, "domain", "Bacteria"),
    10: (2, "genus", "Exemplum"),
    11: (10, "species", "Exemplum primum"),
    12: (10, "species", "Exemplum secundum"),
    13: (10, "species", "Exemplum tertium"),
    20: (2, "genus", "Fictum"),
    21: (20, "species", "Fictum album"),
    22: (20, "species", "Fictum nigrum"),
}
# The pairs that each species gives, and last those of a genome that the database lacks.
SAMPLES = {
    "gut1": ("gut", [900, 300, 0, 500, 100, 200]),
    "gut2": ("gut", [700, 500, 50, 400, 150, 200]),
    "skin1": ("skin", [100, 0, 600, 200, 900, 200]),
    "skin2": ("skin", [50, 100, 800, 0, 850, 200]),
}
# Each patient's ward, whose strain they caught, and the SNPs that it has gained since.
PATIENTS = {
    "p1": ("east", None, 2),
    "p2": ("east", "p1", 1),
    "p3": ("east", "p2", 3),
    "p4": ("west", None, 20),
    "p5": ("west", "p4", 2),
    "p6": ("west", "p1", 2),
}
OUTBREAK_SPECIES, OUTBREAK_PAIRS, SNP_SPACING = 21, 3000, 100
GENOME, FRAGMENT, READ = 20_000, 300, 100


def _text(bases):
    return np.frombuffer(b"ACGT", np.uint8)[bases].tobytes()


def _mutated(bases, rate, chance):
    return (bases + (chance.random(bases.shape) < rate) * chance.integers(1, 4, bases.shape)) % 4


def _write_pairs(stem, genomes, pairs, chance):
    """Both ends of fragments, with 0.3% of their bases wrong."""
    sources = chance.permutation(np.repeat(range(len(genomes)), pairs))
    starts = chance.integers(GENOME - FRAGMENT, size=len(sources))
    fragments = np.stack(genomes)[sources[:, None], starts[:, None] + np.arange(FRAGMENT)]
    for mate, strand in enumerate([fragments, 3 - fragments[:, ::-1]], 1):
        reads = enumerate(_mutated(strand[:, :READ], 0.003, chance))
        records = (b"@simulated.%d\n%b\n+\n%b\n" % (n, _text(x), b"I" * READ) for n, x in reads)
        Path(f"{stem}_R{mate}.fq.gz").write_bytes(gzip.compress(b"".join(records), 1, mtime=0))


def taxonomy():
    """The text of each file of the taxonomy, as NCBI lays it out."""
    nodes = (f"{x}\t|\t{parent}\t|\t{rank}\t|\n" for x, (parent, rank, _) in TAXA.items())
    names = (f"{x}\t|\t{name}\t|\t\t|\tscientific name\t|\n" for x, (*_, name) in TAXA.items())
    return {"nodes.dmp": "".join(nodes), "names.dmp": "".join(names)}


def _write_references(folder, chance):
    """The species of a genus differ at 1% of their bases, so many reads fit several."""
    (folder / "taxonomy").mkdir(parents=True, exist_ok=True)
    for name, text in taxonomy().items():
        (folder / "taxonomy" / name).write_text(text)
    ancestors = {taxon: chance.integers(4, size=GENOME) for taxon in TAXA}
    species = {x: parent for x, (parent, rank, _) in TAXA.items() if rank == "species"}
    genomes = {x: _mutated(ancestors[genus], 0.005, chance) for x, genus in species.items()}
    records = (b">kraken:taxid|%d|simulated\n%b\n" % (x, _text(y)) for x, y in genomes.items())
    (folder / "genomes.fa").write_bytes(b"".join(records))
    return genomes, ancestors[1]


def write(folder):
    folder, chance = Path(folder), np.random.default_rng(0)
    genomes, unknown = _write_references(folder, chance)
    rows = ["sample,r1,r2,site\n"]
    for sample, (site, pairs) in SAMPLES.items():
        _write_pairs(folder / sample, [*genomes.values(), unknown], pairs, chance)
        rows.append(f"{sample},{sample}_R1.fq.gz,{sample}_R2.fq.gz,{site}\n")
    (folder / "samples.csv").write_text("".join(rows))


def write_outbreak(folder):
    """Six patients carry strains of Fictum album at 30x, among species of the other genus."""
    folder, chance = Path(folder), np.random.default_rng(0)
    genomes, _ = _write_references(folder, chance)
    others = [genome for taxon, genome in genomes.items() if TAXA[taxon][2].startswith("Exemplum")]
    places = iter(chance.permutation(range(FRAGMENT, GENOME - FRAGMENT, SNP_SPACING)))
    strains = {None: genomes[OUTBREAK_SPECIES]}
    rows = ["sample,r1,r2,ward\n"]
    for patient, (ward, source, snps) in PATIENTS.items():
        strain = strains[patient] = strains[source].copy()
        strain[[next(places) for _ in range(snps)]] ^= 1
        pairs = [OUTBREAK_PAIRS, *chance.integers(200, 2000, len(others))]
        _write_pairs(folder / patient, [strain, *others], pairs, chance)
        rows.append(f"{patient},{patient}_R1.fq.gz,{patient}_R2.fq.gz,{ward}\n")
    (folder / "samples.csv").write_text("".join(rows))


if __name__ == "__main__":
    write(sys.argv[1])
