"""Simulated genomes and reads, Kraken 2's programs, and a plain model of its method."""

import functools
import math
import random
import re
import struct
import subprocess
from collections import Counter
from pathlib import Path

from naive import reverse_complement
from support import dna, program

ROOT, DOMAIN, WIDE_GENUS, GENUS, GROUP = 1, 2, 10, 20, 25
TREE = {
    ROOT: (ROOT, "no rank", "root"),
    DOMAIN: (ROOT, "superkingdom", "Bacteria"),
    3: (ROOT, "superkingdom", "Unused"),
    WIDE_GENUS: (DOMAIN, "genus", "Lata"),
    GENUS: (DOMAIN, "genus", "Parva"),
    GROUP: (GENUS, "species group", "Parva group"),
    21: (GROUP, "species", "Parva prima"),
    22: (GROUP, "species", "Parva secunda"),
    23: (GENUS, "species", "Parva tertia"),
    211: (21, "strain", "Parva prima é1"),
    212: (21, "strain", "Parva prima 2"),
    **{100 + n: (WIDE_GENUS, "species", f"Lata {n}") for n in range(40)},
}
SEED = "1" * 17 + "01" * 7


def mutated(text, rate, seed, letters="ACGT"):
    chance = random.Random(seed)
    return "".join(chance.choice(letters) if chance.random() < rate else x for x in text)


@functools.cache
def genomes():
    common, parva, lata = dna(200, 1), dna(6000, 2), dna(900, 3)
    prima = mutated(parva, 0.01, 4)
    made = {211: mutated(prima, 0.003, 5), 212: mutated(prima, 0.003, 6)}
    made |= {22: mutated(parva, 0.01, 7), 23: mutated(parva, 0.03, 8) + "N" + dna(300, 9).lower()}
    made |= {100 + n: mutated(lata, 0.03, n) + dna(1500, 100 + n) for n in range(40)}
    return {taxon: common + text for taxon, text in made.items()}


def write_library(folder):
    nodes = (f"{x}\t|\t{parent}\t|\t{rank}\t|\t\t|\n" for x, (parent, rank, _) in TREE.items())
    kinds = {"scientific name": "{}", "synonym": "Once {}"}
    names = (
        f"{x}\t|\t{form.format(name)}\t|\t\t|\t{kind}\t|\n"
        for x, (_, _, name) in TREE.items()
        for kind, form in kinds.items()
    )
    (folder / "nodes.dmp").write_text("".join(nodes))
    (folder / "names.dmp").write_text("".join(names))
    (folder / "genomes.fa").write_text("".join(f">g{x} a\n{s}\n" for x, s in genomes().items()))
    (folder / "taxa.map").write_text("".join(f"g{x}\t{x}\n" for x in genomes()))


def sample(count, seed):
    """Reads of both strands and many lengths, with errors, ambiguous letters and chimeras."""
    chance, texts = random.Random(seed), list(genomes().values())

    def piece(length):
        text = chance.choice(texts[:4] if chance.random() < 0.7 else texts)
        text = text[chance.randrange(len(text)) :][:length].upper()
        return reverse_complement(text) if "N" not in text and chance.random() < 0.5 else text

    def read():
        length = chance.choice([100, 100, 100, 150, 35, 36, 34, 1, 60])
        text = chance.choice(
            [piece(length)] * 5 + [piece(50) + piece(50), dna(90, chance.random())]
        )
        text = mutated(text, chance.choice([0, 0, 0.02]), chance.random(), "ACGTNNacgt")
        return text if chance.random() < 0.99 else mutated(piece(5000), 0.002, 0, "N") + "A" * 1500

    return [read() for _ in range(count)]


def fastq(sequences, mate=""):
    return "".join(
        f"@r{i}{mate} x\n{s}\n+\n{dna(len(s), i, 'I' * 40 + '#45')}\n"
        for i, s in enumerate(sequences)
    ).encode()


def build(folder, output, *more, k=35, length=31, seed=SEED, capacity=60_000):
    """With Kraken 2's own builder, which is not on PATH but beside its wrapper."""
    output.mkdir()
    builder = Path(program("kraken2")).resolve().with_name("build_db")
    files = "-H", output / "hash.k2d", "-t", output / "taxo.k2d", "-o", output / "opts.k2d"
    inputs = "-n", folder, "-m", folder / "taxa.map"
    words = builder, *files, *inputs, "-k", k, "-l", length, "-S", seed, "-c", capacity, *more
    text = (folder / "genomes.fa").read_bytes()
    subprocess.run([*map(str, words)], input=text, check=True, capture_output=True)
    return output


@functools.cache
def is_old():
    return b"version 2.1.2" in subprocess.check_output([program("kraken2"), "--version"])


def comparable(report):
    """Without the codes of ranks, if Kraken 2 is Debian's 2.1.2, which garbles them."""
    return re.sub(rb"(?m)^((?:[^\t]*\t){3})[^\t]*", rb"\1", report) if is_old() else report


def classify(db, folder, *words):
    """The lines and the report of Kraken 2."""
    words = program("kraken2"), "--db", db, "--report", folder / "theirs.kreport", *words
    lines = subprocess.run([*map(str, words)], check=True, capture_output=True).stdout
    return lines, comparable((folder / "theirs.kreport").read_bytes())


def rewrite_cells(db, output, width, taxon_bits, keys):
    """Copy a database with a table that a plain loop makes, from hashes and their nodes."""
    output.mkdir()
    for name in "opts.k2d", "taxo.k2d":
        (output / name).write_bytes((db / name).read_bytes())
    cells, key_bits = [0] * (len(keys) * 21 // 20), 8 * width - taxon_bits
    for hashed, node in keys.items():
        at = hashed % len(cells)
        while cells[at]:
            at = (at + 1) % len(cells)
        cells[at] = hashed >> 64 - key_bits << taxon_bits | node
    header = struct.pack("<4Q", len(cells), len(keys), key_bits, taxon_bits)
    data = b"".join(cell.to_bytes(width, "little") for cell in cells)
    (output / "hash.k2d").write_bytes(header + data)
    return output


def lineage(taxon):
    return [ROOT] if taxon == ROOT else [*lineage(TREE[taxon][0]), taxon]


def ancestor(taxa):
    return [level[0] for level in zip(*map(lineage, taxa), strict=False) if len(set(level)) == 1][
        -1
    ]


def call(hits):
    """The taxon of a read whose k-mers have these taxa, of which 0 is none."""
    hits = Counter(filter(None, hits))
    weights = {taxon: sum(hits[x] for x in lineage(taxon)) for taxon in hits}
    return ancestor([x for x in hits if weights[x] == max(weights.values())]) if hits else 0


def kmer_taxa(line):
    """The taxon of each k-mer of a line of Kraken 2's, with 0 for an ambiguous one."""
    words = (word.split(b":") for word in line.split(b"\t")[4].split())
    return [0 if taxon == b"A" else int(taxon) for taxon, n in words for _ in range(int(n))]


def bracken(direct, shares, rank, threshold):
    """Each taxon's likely reads, from the reads that were given to each."""

    def clade_of(taxon):
        return next((x for x in lineage(taxon) if TREE[x][1] == rank), None)

    totals = Counter()
    for taxon, reads in direct.items():
        totals[clade_of(taxon)] += reads
    totals = {x: reads for x, reads in totals.items() if x and reads >= threshold}
    priors = {
        x: n / shares.get(x, {}).get(x, 1) for x, n in direct.items() if clade_of(x) in totals
    }
    for taxon in (x for x in direct if clade_of(x) is None):
        weights = {x: prior * shares.get(taxon, {}).get(x, 0) for x, prior in priors.items()}
        for genome in (x for x in weights if weights[x]):
            totals[clade_of(genome)] += (
                direct[taxon] * weights[genome] / math.fsum(weights.values())
            )
    return totals
