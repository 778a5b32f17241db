"""Publish a simulated lake on loopback S3, and check that a real Trino answers as omicwb does.

moto serves both the bucket and the Glue catalog. The queries are the lake's three use cases.
"""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa

import lake_inputs as inputs
import omicwb as ow
import timing
from trino_server import Ask, trino
from use_cases import QUERIES, A, B, in_tissue, top_with_interactors

LOADS = {"idmapping": "uniprot-idmapping", "string": "string-links", "hpa": "hpa"}
PROTEINS = inputs.ensembl("P", np.arange(inputs.PROTEINS))


def fill(lake: ow.Lake, folder: Path, rows: int) -> None:
    for name, loader in LOADS.items():
        path = inputs.get(folder, loader, rows)
        lake.load(loader, path, name=name, version=1, taxon=9606, progress=False)
    lake.save(pa.table({"protein": PROTEINS}), "project.string_proteins")
    lake.save({"n": [1], "tags": [["a"]]}, "project.grown")


def connector_options() -> str:
    endpoint, region = os.environ["AWS_ENDPOINT_URL"], os.environ["AWS_DEFAULT_REGION"]
    key, secret = timing.servers().KEY, timing.servers().SECRET
    glue = f"endpoint-url={endpoint} region={region} aws-access-key={key} aws-secret-key={secret}"
    s3 = f"endpoint={endpoint} region={region} aws-access-key={key} aws-secret-key={secret}"
    options = [f"hive.metastore.glue.{option}" for option in glue.split()]
    options += [f"hive.s3.{option}" for option in s3.split()]
    return " ".join(["iceberg.catalog.type=glue hive.s3.path-style-access=true", *options])


def check_use_cases(lake: ow.Lake, ask: Ask) -> None:
    tissue = inputs.TISSUES[0]
    ids = sorted(
        {
            x
            for edge in lake.sql(f"SELECT {A}, {B} FROM master.string LIMIT 3").fetchall()
            for x in edge
        }
    )
    for task, [query] in QUERIES.items():
        ours = task(lake, tissue, ids)
        theirs = ask(query.format(tissue=tissue, ids=", ".join(map(repr, ids))))
        if task is in_tissue:
            assert ours == {protein for [protein] in theirs}
        else:
            start = 2 if task is top_with_interactors else 0
            edges = ours[[A, B]].dropna().to_numpy().tolist()
            assert sorted(map(sorted, edges)) == sorted(
                sorted(x[start : start + 2]) for x in theirs
            )
        print(f"{task.__name__}: Trino gives the same {len(theirs):,} rows", flush=True)


def check_changes(lake: ow.Lake, ask: Ask) -> None:
    """Trino must see each kind of commit, and its DROP TABLE must spare the lake's files."""
    for rows in {"gene": ["ATM"], "n": [2]}, {"gene": ["TP53"], "n": [0.5]}:
        lake.save(rows | {"tags": [["b"]]}, "project.grown", mode="append")
        query = "SELECT n, gene, tags FROM {}.grown ORDER BY n"
        theirs = list(map(tuple, ask(query.format("master"))))
        assert theirs == lake.sql(query.format("project")).fetchall()
    lake.save({"text": ["x"]}, "project.grown", force=True)
    assert ask("SELECT * FROM master.grown") == [["x"]]
    ask("DROP TABLE master.grown")
    assert lake.verify(progress=False) == []
    print("Trino follows appends, new columns, a wider type and a replacement")


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument("trino", type=timing.absolute, metavar="TRINO_HOME")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with timing.s3("moto") as bucket:
        lake = ow.Lake(f"{bucket}/lake")
        fill(lake, options.folder, options.rows)
        names = [f"master.{name}" for name in LOADS] + ["project.string_proteins", "project.grown"]
        seconds, tables = timing.timed(
            lambda: lake.publish(*names, catalog="glue", namespace="master")
        )
        print(f"Published in {seconds:.2f} s, with {sum(x.copied for x in tables)} files copied")
        with trino(options.trino, "iceberg", connector_options()) as ask:
            check_use_cases(lake, ask)
            check_changes(lake, ask)
