"""Write the simulated inputs of survey.py, to a folder or S3. They are the same on every run."""

import gzip
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import simulated_taxa
from simulated import BASES, reads_of, spelled, write_file

HERE = Path(__file__).parent
PATHOGEN, COMMENSAL = 11, 21
# The depths of the pathogen and of the commensal. Only the ill have the pathogen's plasmid.
PATIENTS = pd.DataFrame(
    [
        ("p1", True, 60, 15, "Fever after radiotherapy."),
        ("p2", False, 25, 100, "Recovered in a week."),
        ("p3", True, 45, 15, "Radiotherapy in May; still in hospital."),
        ("p4", False, 25, 75, "Discharged."),
    ],
    columns=["sample", "ill", "pathogen", "commensal", "notes"],
)
COPIED = {
    "isolate.fna.gz": "strains/hardy.fna.gz",
    "families.hmm.gz": "families.hmm.gz",
    "go.obo": "biology/go.obo",
    **{f"interpro/{x.name}": f"interpro/{x.name}" for x in HERE.glob("interpro/*.json")},
}


def write(folder):
    """Write the files, unless the last of them is there."""
    sheet_file = fsspec.open(f"{folder}/sheet.csv")
    if sheet_file.fs.exists(sheet_file.path):
        return
    for name, source in COPIED.items():
        write_file(f"{folder}/{name}", (HERE / source).read_bytes())
    for name, text in simulated_taxa.taxonomy().items():
        write_file(f"{folder}/taxonomy/{name}", text.encode())

    chance = np.random.default_rng(4)
    contigs = gzip.decompress((HERE / COPIED["isolate.fna.gz"]).read_bytes()).splitlines()[1::2]
    chromosome, plasmid = (np.array([*map(BASES.index, x)], np.uint8) for x in contigs)
    commensal = chance.integers(4, size=len(chromosome), dtype=np.uint8)
    references = {PATHOGEN: chromosome, COMMENSAL: commensal}
    records = (b">kraken:taxid|%d|simulated\n%b\n" % (x, spelled(y)) for x, y in references.items())
    write_file(f"{folder}/references.fa", b"".join(records))

    for patient in PATIENTS.itertuples():
        parts = [(chromosome, patient.pathogen), (commensal, patient.commensal)]
        parts += [(plasmid, patient.pathogen)] * patient.ill
        reads = b"".join(reads_of(genome, depth, chance) for genome, depth in parts)
        write_file(f"{folder}/{patient.sample}.fastq.gz", reads)
    sheet = PATIENTS[["sample", "ill", "notes"]].assign(r1=PATIENTS["sample"] + ".fastq.gz")
    write_file(f"{folder}/sheet.csv", sheet.to_csv(index=False).encode())
