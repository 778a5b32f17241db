"""The peer of a load: a plain script that turns a download into the landing zone's JSON Lines.

python benchmarks/line_by_line.py LOADER INPUT.gz OUTPUT.jsonl
"""

import gzip
import json
import sys
from collections.abc import Iterator
from typing import TextIO

from omicwb.lake.loaders.schemas import ID_TYPES


def idmapping(lines: TextIO) -> Iterator[dict]:
    for line in lines:
        accession, name, other = line.rstrip("\n").split("\t")
        kind = ID_TYPES.get(name) or name.lower().replace("-", "_")
        if kind.startswith(("ensembl", "refseq")):
            other = other.partition(".")[0]
        yield {
            "from_id_type": "uniprot",
            "to_id_type": kind,
            "from_id": accession,
            "to_id": other,
            "tax_id": 9606,
        }


def string_links(lines: TextIO) -> Iterator[dict]:
    next(lines)
    for line in lines:
        a, b, score = line.split()
        (taxon_a, a), (taxon_b, b) = a.split(".", 1), b.split(".", 1)
        yield {
            "interactor_a_id": a,
            "interactor_b_id": b,
            "interactor_a_id_type": "ensembl_protein",
            "interactor_b_id_type": "ensembl_protein",
            "interactor_a_tax_id": int(taxon_a),
            "interactor_b_tax_id": int(taxon_b),
            "interactor_a_molecule_type_mi_id": 326,
            "interactor_b_molecule_type_mi_id": 326,
            "interactor_a_molecule_type_name": "protein",
            "interactor_b_molecule_type_name": "protein",
            "interaction_detection_methods_mi_id": [],
            "interaction_types_mi_id": [],
            "source_database_mi_id": [1014],
            "pmids": [],
            "directed": False,
            "sign": 0,
            "score": int(score) / 1000,
            "evidence": [],
            "combined_score": int(score),
        }


if __name__ == "__main__":
    loader, source, target = sys.argv[1:]
    records = {"uniprot-idmapping": idmapping, "string-links": string_links}[loader]
    with gzip.open(source, "rt") as lines, open(target, "w") as out:
        for record in records(lines):
            out.write(json.dumps(record) + "\n")
