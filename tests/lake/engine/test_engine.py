"""What a query's text can do to files and manifests, and what its connection leaves behind."""

import os

import numpy as np
import psutil
import pyarrow as pa
import pytest

import omicwb as ow
from omicwb.clusters.resources import Resources
from omicwb.lake.engine import connections
from omicwb.lake.engine.sorting import sorted_batches
from omicwb.lake.layout import Layout
from omicwb.lake.loaders.schemas import SCHEMAS
from omicwb.lake.sql import id_columns
from omicwb.lake.sql.session import open_session

COPY = "WITH c AS (COPY (SELECT 1) TO 'notes.csv' (USE_TMP_FILE false))"
QUOTED = COPY.replace("'", "''")


@pytest.mark.parametrize(
    "query",
    [
        *("COPY (SELECT 1) TO 'notes.csv'", "EXPORT DATABASE 'new'", "ATTACH 'new.db'"),
        *("SET profiling_output = 'notes.csv'", "PRAGMA profiling_output = 'notes.csv'"),
        *(f"{COPY} SELECT 1", f"{COPY} FROM 'notes.csv'", f"EXPLAIN ANALYZE {COPY} SELECT 1"),
        *(f"{COPY} SELECT 1 UNION SELECT 2", f"DESCRIBE {COPY} SELECT 1"),
        f"{COPY} PIVOT (SELECT 1 a) ON a",
        f"PIVOT (SELECT 1 a) ON a IN ({COPY} SELECT 1)",
        f"FROM query('{QUOTED} SELECT 1')",
        f"FROM json_execute_serialized_sql(json_serialize_sql('{QUOTED} SELECT 1'))",
        "FROM enable_logging(storage = 'file', storage_path = 'notes.csv')",
        "FROM enable_profiling(save_location = 'new.json', format = 'json')",
    ],
)
def test_a_query_writes_no_file(tmp_path, monkeypatch, query):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.csv").write_text("note\nkeep\n")
    lake = ow.Lake("lake")
    with pytest.raises(ow.OmicwbError):
        lake.sql(query).arrow()
    with pytest.raises(ow.OmicwbError):
        ow.polystore.query(lake, f"bdrel({query})").arrow()
    assert lake.sql("FROM read_csv('notes.csv')").fetchall() == [("keep",)]
    assert {*os.listdir()} <= {"notes.csv", "lake"}


def test_parameters_and_tokens_are_not_stored(tmp_path):
    lake = ow.Lake(tmp_path)
    query = "SELECT sha256($key) AS a, len('https://me:s3cret@x.org/a?token=s3cret') AS b"
    table = lake.save(lake.sql(query, {"key": "s3cret"}), "project.coded")
    assert "sha256($key)" in table.provenance["query"]
    assert not [x for x in tmp_path.rglob("*") if x.is_file() and b"s3cret" in x.read_bytes()]


def test_connections_of_many_scratch_folders_are_released(tmp_path):
    lake, threads = ow.Lake(tmp_path / "lake"), []
    for number in range(3 * connections.MOST_IDLE):
        assert lake.sql("SELECT 1", threads=4, scratch=tmp_path / str(number)).fetchall() == [(1,)]
        threads.append(psutil.Process().num_threads())
    assert threads[-1] <= threads[connections.MOST_IDLE]
    assert not list(tmp_path.glob("*/_omicwb*"))


def test_a_sort_spills_to_scratch(tmp_path):
    query = "SELECT count(*) FROM (SELECT hash(range) h FROM range(8000000) ORDER BY h OFFSET 1)"
    result = ow.Lake(tmp_path / "lake").sql(query, memory="100MB", scratch=tmp_path)
    assert result.fetchall() == [(7_999_999,)]
    assert not list(tmp_path.glob("_omicwb*"))


def test_a_pipe_is_not_read_as_empty(tmp_path):
    os.mkfifo(tmp_path / "rows")
    with pytest.raises(ow.UsageError, match="is a pipe"):
        ow.Lake(tmp_path / "lake").sql(f"FROM read_csv('{tmp_path}/rows')")


def test_the_external_sort_agrees_with_arrow_and_leaves_no_spill(tmp_path):
    numbers = np.random.default_rng(0).permutation(50_000)
    rows = pa.table({"n": numbers, "text": numbers.astype(str), "lists": [[1]] * len(numbers)})
    resources = Resources.given(1, "300MB")
    batches = sorted_batches(rows.schema, rows.to_batches(999), "text DESC", resources, tmp_path)
    assert pa.Table.from_batches(batches) == rows.sort_by([("text", "descending")])
    assert not list(tmp_path.iterdir())


def test_the_external_sort_raises_the_error_of_its_input():
    def batches():
        yield pa.record_batch({"n": [1]})
        raise KeyError("ours")

    with pytest.raises(KeyError, match="ours"):
        list(sorted_batches(pa.schema({"n": pa.int64()}), batches(), "n", Resources.given()))


def test_a_session_runs_several_statements_and_compares_ids_exactly(tmp_path):
    rows = pa.table({"gene": ["Dl", "dl", "TP53"], "n": [1, 2, 3]})
    layout = Layout([["gene"]], ids=["gene"])
    table = ow.Lake(tmp_path).save(rows, "project_a.genes", layout=layout)
    for _ in range(2):  # the second finds nothing of the first
        with open_session() as session:
            session.add_table(table, {"gene": ["Dl", "tp53"]}, ["gene", "n"])
            session.add_rows("asked", pa.table({"gene": ["Dl", "tp53"]}))
            session.execute(f"CREATE TEMP TABLE t AS FROM {table.id} SEMI JOIN asked USING (gene)")
            assert session.query("SELECT sum(n) AS n FROM t").to_pydict() == {"n": [1]}
            session.add_table(table)
            assert len(session.query(f"FROM {table.id}")) == 3


def test_the_id_columns_of_every_shared_schema_are_known_to_sql():
    assert {name for schema in SCHEMAS.values() for name in schema.ids} <= id_columns._LOADED
