"""Time the annotation of a genome beside Prodigal and gffread, and of ever more genomes.

Those are simulated, with 2,000 short genes each, of which a quarter have a domain.
The library is the examples' three models, which leaves the time of everything but the search.
"""

import gzip
import itertools
import os
import shlex
import time
from pathlib import Path

import numpy as np
from pyhmmer import plan7

import timing

LIBRARY = timing.ROOT / "examples/families.hmm.gz"
GENES, CODONS = 2000, 120  # in a genome, and in a gene


def measure(label: str, command: str, folder: Path) -> None:
    """Print the time and the peak memory of a command."""
    start = time.perf_counter()
    words = ["bash", "-c", f"cd {shlex.quote(str(folder))} && {command}"]
    _, status, used = os.wait4(os.posix_spawnp("bash", words, os.environ), 0)
    if status:
        raise ChildProcessError(command)
    wall, cpu = time.perf_counter() - start, used.ru_utime + used.ru_stime
    print(f"{label}: {wall:.1f} s, {cpu:.1f} s of CPU, {used.ru_maxrss >> 10} MB", flush=True)


def write_genome(seed: int, stem: Path, count: int = GENES) -> None:
    """Write a simulated genome as .fna, and its genes as .gff."""
    residues = "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG"
    code = dict(zip(map("".join, itertools.product("TCAG", repeat=3)), residues, strict=True))
    codon_of = {residue: codon for codon, residue in code.items()}
    with gzip.open(LIBRARY) as file, plan7.HMMFile(file) as models:
        domain = [codon_of[residue] for residue in next(models).consensus.upper()]
    # With only some codons, another frame would have no stop, and be one gene.
    sense = np.array([codon for codon, residue in code.items() if residue != "*"], "S3")
    genes = np.random.default_rng(seed).choice(sense, (count, CODONS))
    genes[::4, 1 : 1 + len(domain)] = domain
    genes[:, 0], genes[:, -1] = "ATG", "TAA"
    stem.with_suffix(".fna").write_bytes(b">chr\n%s\n" % genes.tobytes())
    with open(stem.with_suffix(".gff"), "w") as gff:
        for gene in range(count):
            place = 3 * CODONS * gene + 1, 3 * CODONS * (gene + 1), ".", "+", 0
            print("chr", "simulated", "CDS", *place, f"ID=g{gene}", sep="\t", file=gff)


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("counts", type=int, nargs="*", help="each number of genomes to time")
    parser.add_argument("--genome", type=timing.absolute, help="a prokaryote, as plain FASTA")
    given = parser.parse_args()
    folder = given.folder
    annotate = f"{timing.OMICWB} annotate -l {shlex.quote(str(LIBRARY))} --no-lookup --force -q"
    races = {
        "Prodigal": "prodigal -q -i genome.fna -f gff -o genes.gff -a theirs.faa",
        "--genes": f"{annotate} genome.fna --genes -o out.gff3",
        "Prodigal -p meta": "prodigal -q -p meta -i genome.fna -o meta.gbk -a theirs.faa",
        "--meta": f"{annotate} genome.fna --meta -o out.gff3",
        "gffread": "gffread -g genome.fna -y theirs.faa genes.gff",
        "--gff": f"{annotate} genome.fna --gff genes.gff -o out.gff3",
    }
    if given.genome:
        (folder / "genome.fna").write_bytes(given.genome.read_bytes())
        for label, command in races.items():
            measure(label, command, folder)
    for seed in range(max(given.counts, default=0)):
        write_genome(seed, folder / f"g{seed}")
    for count in given.counts:
        rows = "".join(f"g{seed},g{seed}.fna,g{seed}.gff\n" for seed in range(count))
        (folder / "sheet.csv").write_text(f"sample,fasta,gff\n{rows}")
        outputs = "-o 'out/{genome}.gff3' --families families.tsv"
        measure(f"{count * GENES:,} proteins", f"{annotate} --samples sheet.csv {outputs}", folder)


if __name__ == "__main__":
    main()
