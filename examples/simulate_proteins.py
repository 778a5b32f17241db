"""Write families.hmm.gz and proteins.faa: three simulated domains, and 40 proteins made of them."""

import gzip
import io
import random
from pathlib import Path

from pyhmmer import easel, plan7

chance, amino, here = random.Random(1), easel.Alphabet.amino(), Path(__file__).parent


def residues(size):
    return "".join(chance.choices(amino.symbols[:20], k=size))


domains = {"Sensor": residues(70), "Linker": residues(40), "Enzyme": residues(110)}
models = io.BytesIO()
for number, (name, sequence) in enumerate(domains.items(), 1):
    seed = easel.TextSequence(name=name, sequence=sequence).digitize(amino)
    hmm = plan7.Builder(amino).build(seed, plan7.Background(amino))[0]
    hmm.accession, hmm.description = f"SIM{number:05d}", f"Simulated {name.lower()} domain"
    hmm.cutoffs.gathering, hmm.creation_time, hmm.command_line = (22, 22), None, None
    hmm.write(models)
(here / "families.hmm.gz").write_bytes(gzip.compress(models.getvalue(), mtime=0))

with (here / "proteins.faa").open("w") as fasta:
    for number in range(1, 41):
        protein = "M" + residues(20)
        for domain in chance.sample(list(domains.values()), (4 - number) % 4):
            protein += "".join(residues(1) if chance.random() < 0.25 else x for x in domain)
            protein += residues(15)
        fasta.write(f">protein{number} simulated\n{protein}*\n")
