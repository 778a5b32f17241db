"""Simulated genomes whose genes are known, and their gene models in several dialects."""

import itertools
import random
from typing import NamedTuple

from annotating import DOMAINS, protein

RESIDUES = "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG"
CODE = dict(zip(map("".join, itertools.product("TCAG", repeat=3)), RESIDUES, strict=True))
CODONS = {residue: codon for codon, residue in CODE.items()} | {"*": "TAA"}


def other_strand(bases):
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def encode(residues):
    return "".join(map(CODONS.get, residues))


def decode(bases):
    return "".join(CODE[bases[at : at + 3]] for at in range(0, len(bases) - 2, 3))


class Model(NamedTuple):
    name: str
    strand: str
    bases: list
    """The position of each coding base, in the order of translation."""
    phase: int
    has_stop: bool
    residues: str


def runs(positions):
    """Stretches of neighbouring positions, in the order given."""
    found = []
    for position in positions:
        if found and abs(position - found[-1][-1]) == 1:
            found[-1].append(position)
        else:
            found.append([position])
    return [(min(run), max(run)) for run in found]


def eukaryote(seed, genes=12):
    """A contig, and genes on both strands with introns anywhere. Some lack a start or a stop."""
    chance, contig, models = random.Random(seed), "", []
    for number in range(genes):
        residues = "M" + protein(9, (seed, number)) + chance.choice(list(DOMAINS.values()))
        phase, has_stop = chance.choice([0, 0, 1, 2]), chance.random() < 0.8
        coding = "C" * phase + encode(residues + "*" * has_stop)
        cuts = set(chance.sample(range(3, len(coding)), chance.randrange(4)))
        if has_stop and chance.random() < 0.4:
            cuts.add(len(coding) - chance.randint(1, 3))
        text, places = "", []
        for at, base in enumerate(coding):
            text += "GTAAGTTTCAG" * (at in cuts) + base
            places.append(len(text))
        strand = chance.choice("+-")
        if strand == "-":
            text, places = other_strand(text), [len(text) + 1 - at for at in places]
        contig += "C" * 20
        places = [len(contig) + at for at in places]
        models.append(Model(f"g{number}", strand, places, phase, has_stop, residues))
        contig += text
    return contig + "C" * 20, models


# The attributes of a gene, of its transcript, and of its CDS; and the name of the protein.
DIALECTS = {
    "ncbi": (
        "ID=gene-{g};Name=sym{g};locus_tag={g}",
        "ID=rna-{g}.t;Parent=gene-{g};transcript_id={g}.t",
        "ID=cds-{g}.p;Parent=rna-{g}.t;protein_id={g}.p;product=a%2C b%3B c",
        "{g}.p",
    ),
    "ensembl": (
        "ID=gene:{g};gene_id={g}",
        "ID=transcript:{g}.t;Parent=gene:{g}",
        "ID=CDS:{g}.p;Parent=transcript:{g}.t;protein_id={g}.p",
        "{g}.p",
    ),
    "maker": ("ID={g}", "ID={g}.t;Parent={g}", "ID={g}.cds{n};Parent={g}.t", "{g}.t"),
    "ensembl.gtf": (
        'gene_id "{g}";',
        'gene_id "{g}"; transcript_id "{g}.t";',
        'gene_id "{g}"; transcript_id "{g}.t"; protein_id "{g}.p"; tag "a"; tag "b";',
        "{g}.p",
    ),
    "augustus.gtf": ("{g}", "{g}.t", 'transcript_id "{g}.t"; gene_id "{g}";', "{g}.t"),
}


def gff_lines(models, dialect, contig="chr"):
    gene, transcript, cds, _ = DIALECTS[dialect]
    for model in models:
        extent = min(model.bases), max(model.bases)
        rows = [("gene", *extent, ".", gene), ("mRNA", *extent, ".", transcript)]
        bases, done = model.bases, 0
        if dialect == "ensembl.gtf" and model.has_stop:
            bases = bases[:-3]
            rows += [("stop_codon", *run, 0, transcript) for run in runs(model.bases[-3:])]
        for start, end in runs(bases):
            rows.append(("CDS", start, end, (model.phase - done) % 3, cds))
            done += end - start + 1
        for n, (kind, start, end, phase, about) in enumerate(rows):
            about = about.format(g=model.name, n=n)
            yield f"{contig}\tsim\t{kind}\t{start}\t{end}\t.\t{model.strand}\t{phase}\t{about}\n"


def prokaryote(seed, genes):
    """Genes of about 900 bases with a ribosome binding site. Gene i has domain i mod 4, if any."""
    chance, parts = random.Random(seed), []
    for number in range(genes):
        domain = [*DOMAINS.values(), ""][number % 4]
        coding = encode("M" + protein(230, (seed, number)) + domain + "*")
        gene = "TTAATTAATTAAAGGAGGTTTAAT" + coding
        parts.append(chance.choice([gene, other_strand(gene)]))
        parts.append("".join(chance.choices("AATTGC", k=40)))
    return "".join(parts)
