"""Write strains/ and interpro/: two simulated genomes, and GO terms for the simulated families."""

import gzip
import itertools
import json
import random
from pathlib import Path

from pyhmmer import plan7

chance, here = random.Random(2), Path(__file__).parent
RESIDUES = "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG"
CODONS = dict(zip(RESIDUES, map("".join, itertools.product("TCAG", repeat=3)), strict=True))
UPSTREAM = "TTAATTAATTAAAGGAGGTTTAAT"  # stops in every frame, and a ribosome binding site
TERMS = {
    "Sensor": ("GO:0006950", "response to stress"),
    "Linker": ("GO:0007010", "cytoskeleton organization"),
    "Enzyme": ("GO:0006974", "DNA damage response"),
}

with gzip.open(here / "families.hmm.gz") as file, plan7.HMMFile(file) as models:
    families = {hmm.name: hmm for hmm in models}


def gene(family):
    protein = "M" + "".join(chance.choices("ACDEFGHIKLMNPQRSTVWY", k=100))
    protein += families[family].consensus.upper() + "*"
    bases = UPSTREAM + "".join(map(CODONS.get, protein))
    return chance.choice([bases, bases[::-1].translate(str.maketrans("ACGT", "TGCA"))])


# The second strain has gained a plasmid of enzymes.
chromosome = "".join(map(gene, ["Sensor", "Linker", "Linker"] * 10 + ["Enzyme"] * 2))
plasmid = "".join(map(gene, ["Enzyme"] * 7 + ["Sensor"]))
strains = {"wild": f">chr simulated\n{chromosome}\n"}
strains["hardy"] = f"{strains['wild']}>plasmid simulated\n{plasmid}\n"
(here / "strains").mkdir(exist_ok=True)
for name, fasta in strains.items():
    (here / f"strains/{name}.fna.gz").write_bytes(gzip.compress(fasta.encode(), mtime=0))

entries, terms_of_entries = {}, {}
for name, hmm in families.items():
    entry = hmm.accession.replace("SIM", "SIMIPR")
    entries[hmm.accession] = {"integrated": entry}
    entries[entry] = {"name": name, "description": hmm.description, "type": "Domain"}
    terms_of_entries[entry] = [TERMS[name][0]]
mappings = {
    "entries": entries,
    "goterms.ipr": terms_of_entries,
    "goterms": {term: [name, "P"] for term, name in TERMS.values()},
    "pathways.ipr": {},
    "pathways": {},
}
(here / "interpro").mkdir(exist_ok=True)
for name, content in mappings.items():
    (here / f"interpro/{name}.json").write_text(json.dumps(content) + "\n")
