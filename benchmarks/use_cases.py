"""The `cases` of biology.py: the lake's three use cases, and the same as queries for Trino."""

import statistics
from pathlib import Path

import numpy as np
import pyarrow as pa

import lake_inputs as inputs
import omicwb as ow
from lake_races import ROUNDS, first, report, with_all_tables
from timing import timed
from trino_server import trino_on_orc

A, B = "interactor_a_id", "interactor_b_id"


def in_tissue(lake: ow.Lake, tissue: str, _: list[str]) -> set[object]:
    """Use case 1. The tissue table is keyed by gene, so each protein is mapped through UniProt."""
    proteins = lake.table("project.string_proteins").to_arrow()
    found = ow.biology.tissue(lake, tissue, among=proteins, min_score=10, to="ensembl_protein")
    return set(found["ensembl_protein"].tolist())


def top_with_interactors(lake: ow.Lake, tissue: str, _: list[str]) -> object:
    return ow.biology.tissue(lake, tissue, top=100, interactors=True)


def induced(lake: ow.Lake, _: str, ids: list[str]) -> object:
    return ow.biology.network(lake, ids).edges


def neighbours(lake: ow.Lake, _: str, ids: list[str]) -> object:
    return ow.biology.network(lake, ids, neighbours=1).edges


# Trino has no statistics here, so each join has its larger side on the left, as Trino wants it.
_LINK = "(SELECT to_id {0}, from_id uniprot FROM master.idmapping WHERE to_id_type = 'ensembl_{0}')"
_GENES, _PROTEINS = _LINK.format("gene"), _LINK.format("protein")
_EDGES = f"SELECT {A}, {B}, directed, sign, score FROM master.string WHERE {A} IN ({{ids}})"
_TOP = f"""WITH best AS (SELECT molecule_id gene, max(score) score FROM master.hpa
        WHERE tissue_name = '{{tissue}}' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 100),
    genes AS (SELECT * FROM {_GENES} g JOIN best USING (gene)),
    proteins AS (SELECT * FROM {_PROTEINS} p JOIN genes USING (uniprot))"""
_JOINED = f"SELECT gene, p.score, {A}, {B}, e.score FROM master.string e"
# Where there are two ways to write a query, the faster counts.
QUERIES = {
    in_tissue: [
        f"""SELECT DISTINCT protein FROM (SELECT * FROM {_PROTEINS} p JOIN
        (SELECT uniprot FROM {_GENES} g JOIN master.hpa ON molecule_id = gene
         WHERE tissue_name = '{{tissue}}' AND score >= 10) t USING (uniprot)) x
        JOIN master.string_proteins USING (protein)"""
    ],
    top_with_interactors: [
        f"""{_TOP} {_JOINED} JOIN proteins p ON {A} = protein
        UNION ALL {_JOINED} JOIN proteins p ON {B} = protein""",
    ],
    induced: [f"{_EDGES} AND {B} IN ({{ids}})"],
    neighbours: [f"{_EDGES} OR {B} IN ({{ids}})"],
}


def cases(folder: Path, home: Path, format: str, prepare: bool) -> None:
    from pyarrow import orc

    lake = with_all_tables(folder, format)
    proteins = inputs.ensembl("P", np.arange(inputs.PROTEINS))
    if not lake.exists("project.string_proteins"):
        lake.save(pa.table({"protein": proteins}), "project.string_proteins")
    copies = {
        "master.idmapping": ({"from_id_type": "uniprot"}, ["to_id_type", "from_id", "to_id"]),
        "master.string": (None, [A, B, "directed", "sign", "score"]),
        "master.hpa": (None, ["molecule_id", "tissue_name", "score"]),
        "project.string_proteins": (None, None),
    }
    tables = {name.split(".")[1]: folder / "trino-tables" / name for name in copies}
    for (name, selection), place in zip(copies.items(), tables.values(), strict=True):
        if not place.exists():
            place.mkdir(parents=True)
            orc.write_table(lake.table(name).read(*selection), place / "0.orc", compression="zstd")
    if prepare:
        return
    chance = np.random.default_rng(0)
    with trino_on_orc(home, tables) as ask:
        for task, queries in QUERIES.items():
            ours, warm = [], 3 if task in (in_tissue, top_with_interactors) else 10
            theirs = {f"Trino {i + 1}": [] for i in range(len(queries))}
            for tissue in inputs.TISSUES[: warm + (3 if task is top_with_interactors else ROUNDS)]:
                ids = proteins.take(chance.choice(len(proteins), 4, replace=False)).to_pylist()
                seconds, found = timed(task, lake, tissue, ids)
                ours.append(seconds)
                count = len(found) if task is in_tissue else found[A].count()
                for query, times in zip(queries, theirs.values(), strict=True):
                    text = query.format(tissue=tissue, ids=", ".join(map(repr, ids)))
                    seconds, expected = timed(ask, text)
                    times.append(seconds)
                    assert count == len(expected), (task.__name__, count, len(expected))
            peers = {x: statistics.median(y[warm:]) for x, y in theirs.items()}
            report(task.__name__, "first", first(task, lake, tissue, ids), peers)
            report(task.__name__, "again", statistics.median(ours[warm:]), peers)
