import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import orc

import omicwb as ow
from omicwb.lake.layout import Layout
from omicwb.lake.tables import sort_order, sorted_parts

FORMATS = ["parquet", "orc"]


@pytest.fixture
def lake(tmp_path):
    return ow.Lake(tmp_path / "lake [1]")


def one(value):
    return pa.table({"x": [value]})


def rows_of(table):
    return sorted(map(repr, table.to_pylist()))


def test_newest_is_by_natural_order_within_a_species(lake):
    for version in "10.0", "9.1", "v9.10", "9.9":
        lake.save(one(version), "master.string", version=version, taxon=9606)
    lake.save(one("old mouse"), "master.string", version="2", taxon=10090)
    lake.save(one("other"), "master.string_links", version="99", taxon=9606, role="links")
    assert lake.table("master.string", taxon=9606).version == "10.0"
    assert lake.table("Master.String_v9_10").to_arrow()["x"].to_pylist() == ["v9.10"]
    assert lake.table("master.string", "9.1").id == "master.string_9_1"
    assert lake.sql("FROM master.string ORDER BY x").fetchall() == [("10.0",), ("old mouse",)]
    assert lake.sql("FROM master.string", taxon=9606).fetchall() == [("10.0",)]
    assert [x.id for x in lake.find(role="links")] == ["master.string_links_99"]
    assert [x.id for x in lake.find(taxon=10090)] == ["master.string_2"]
    assert list(lake.ls("master.string")["version"]) == ["9.1", "9.9", "v9.10", "10.0", "2"]
    with pytest.raises(ow.UsageError, match="9606, 10090; choose one with --taxon"):
        lake.table("master.string")
    with pytest.raises(ow.StorageError, match=r"no table master.strng; it has master.string_10_0"):
        lake.table("master.strng")


def test_master_only_gains_versions_and_names_stay_apart(lake):
    lake.save(one(1), "master.go", version="2019-07", taxon=9606)
    for name, options, message in [
        ("master.go", {"version": "2019.07", "taxon": 9606, "force": True}, "only gains"),
        ("master.go", {"version": "2019-07", "taxon": 9606, "mode": "append"}, "only gains"),
        ("master.go", {"taxon": 9606}, "needs a version"),
        ("master.go", {"version": "2020"}, "one has a --taxon"),
        ("master.go_2019", {"version": "07"}, "both as master.go_2019_07"),
        ("master.../go", {"version": "1"}, "not a table's name"),
        ("raw.go", {"version": "2019-07", "force": True}, "only `omicwb lake load`"),
        ("temp.go", {}, "keeps the namespace"),
        ("project.go", {"taxon": "human"}, "NCBI taxon"),
        ("project.go", {"sort": "y"}, "no column 'y'"),
    ]:
        with pytest.raises(ow.OmicwbError, match=message):
            lake.save(one(2), name, **options)
    assert list(lake.ls()["table"]) == ["master.go_2019_07"]


def test_project_tables_have_owners_and_namespaces(lake):
    lake.save(one(1), "sampledata.main", owner="ana")
    with pytest.raises(ow.ConflictError, match="exists"):
        lake.save(one(2), "sampledata.main", owner="ana")
    with pytest.raises(ow.ConflictError, match="belongs to ana"):
        lake.save(one(2), "sampledata.main", owner="ben", force=True)
    with pytest.raises(ow.ConflictError, match="belongs to ana"):
        lake.remove("sampledata.main", owner="ben")
    lake.save("SELECT x + 10 AS x FROM sampledata.main", "sampledata.main", owner="ana", force=True)
    assert lake.save(one(3), "sampledata.main", owner="ben", mode="append").owner == "ana"
    assert lake.sql("FROM sampledata.main ORDER BY x").fetchall() == [(3,), (11,)]
    lake.remove("sampledata.main", owner="ana")
    assert "sampledata.main" not in lake


def test_a_mistyped_lake_is_not_an_empty_one(tmp_path, monkeypatch):
    monkeypatch.delenv("OMICWB_LAKE", raising=False)
    with pytest.raises(ow.UsageError, match="--lake or OMICWB_LAKE"):
        ow.Lake()
    monkeypatch.setenv("OMICWB_LAKE", str(tmp_path / "typo"))
    for call in ow.Lake().ls, ow.Lake().verify, lambda: ow.Lake().sql("FROM master.x"):
        with pytest.raises(ow.StorageError, match="there is no lake at"):
            call()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_of_racing_writers_one_wins_and_all_appends_count(place, lake, request):
    lake = ow.Lake(request.getfixturevalue("bucket")) if place == "s3" else lake

    def create(number):
        try:
            return lake.save(one(number), "master.x", version=1).to_arrow()
        except ow.ConflictError:
            return None

    with ThreadPoolExecutor(5) as pool:
        winners = [x for x in pool.map(create, range(5)) if x is not None]
        list(pool.map(lambda x: lake.save(one(x), "project.log", mode="append"), range(5)))
    assert winners == [ow.Lake(lake.url).table("master.x").to_arrow()]
    assert lake.sql("FROM project.log ORDER BY x").fetchall() == [(x,) for x in range(5)]
    assert lake.verify(progress=False) == lake.clean(0) == []


def test_an_append_takes_the_tables_columns_or_nothing(lake):
    lake.save({"a": ["x"], "n": [1.5]}, "project.t", sort="a", format="orc")
    table = lake.save("SELECT 2 AS n, 'y' AS a", "project.t", mode="append")
    for rows in {"a": ["z"]}, {"a": ["z"], "n": ["many"]}, "SELECT 'z' AS a, 2 AS other":
        with pytest.raises(ow.InputError):
            lake.save(rows, "project.t", mode="append")
    assert lake.table("project.t").manifest == table.manifest
    assert table.read({"a": "y"}).to_pylist() == [{"a": "y", "n": 2.0}]


def test_an_append_changes_no_value(lake, tmp_path):
    lake.save("SELECT 'A1' AS id, 1.5 AS x, true AS ok", "project.t")
    (tmp_path / "more.csv").write_text("id,x,ok\n1.10,2.3,1\n1e5,4,0\n")
    lake.save(tmp_path / "more.csv", "project.t", mode="append")
    frame = pd.DataFrame({"ok": [True], "x": [0.7], "id": ["B"]})
    lake.save(dd.from_pandas(frame, 1), "project.t", mode="append", progress=False)
    for changed in frame.assign(x=2.345), frame.assign(ok=5):
        with pytest.raises(ow.InputError, match="would change these values"):
            lake.save(changed, "project.t", mode="append")
    assert lake.sql("SELECT id, x::TEXT FROM project.t ORDER BY id").fetchall() == [
        *(("1.10", "2.3"), ("1e5", "4.0"), ("A1", "1.5"), ("B", "0.7"))
    ]


def test_what_cannot_be_stored_gets_one_clear_error(lake, tmp_path):
    (tmp_path / "x.parquet").write_text("text")
    for data, options, message in [
        ({"x": [1, "a"]}, {}, "cannot be a table"),
        (tmp_path / "x.parquet", {}, "not whole Parquet"),
        (tmp_path, {}, "lake register"),
        (one([1]), {"sort": "x"}, "cannot sort"),
        (one(datetime.datetime(9999, 12, 31)), {"format": "orc"}, "orc cannot hold"),
    ]:
        with pytest.raises(ow.OmicwbError, match=message):
            lake.save(data, "project.t", **options)


def test_lineage_does_not_follow_a_name_that_was_used_again(lake):
    lake.save("SELECT 1 AS x", "project.a")
    lake.save("project.a", "project.b")
    assert lake.show("project.b")["lineage"]["inputs"][0]["query"] == "SELECT 1 AS x"
    lake.remove("project.a")
    lake.save("SELECT 2 AS x", "project.a")
    assert "query" not in lake.show("project.b")["lineage"]["inputs"][0]


@pytest.mark.parametrize("format", FORMATS)
def test_types_survive(lake, format):
    when = datetime.datetime(2020, 10, 4, 1, 2, 3, 456, datetime.UTC)
    rows = pa.table(
        {
            "a.b": ["é", None],
            "big": [2**62 + 1, None],
            "small": pa.array([200, 0], pa.uint8()),
            "kind": pa.array(["x", "x"]).dictionary_encode(),
            "nothing": [None, None],
            "when": [when, None],
            "day": [when.date(), None],
            "hits": [[{"start": 1, "names": ["n"]}], []],
            "raw": [b"\0\xff", None],
        }
    )
    table = lake.save(rows, "project.t", format=format, sort="big", partition="kind")
    assert table.to_arrow().to_pylist() == rows.to_pylist()
    assert lake.sql("FROM project.t").arrow().to_pylist() == rows.to_pylist()
    assert table.to_pandas()["big"][0] == lake.sql("FROM project.t").df()["big"][0] == 2**62 + 1
    empty = lake.save(rows[:0], "project.none", format=format, sort="big")
    assert lake.sql("FROM project.none").arrow().shape == empty.to_arrow().shape == (0, 9)
    assert empty.to_dask().compute().shape == (0, 9)


def test_a_dataframe_keeps_its_labels(lake):
    frame = pd.DataFrame({"n": [1, 2]}, index=pd.Index(["NA", "TP53"], name="gene"))
    assert lake.save(frame, "project.t").to_arrow().to_pydict() == {
        "gene": ["NA", "TP53"],
        "n": [1, 2],
    }
    with pytest.raises(ow.InputError, match="two columns are named 'N'"):
        lake.save(frame.assign(N=1), "project.u")


@pytest.mark.parametrize("format", FORMATS)
def test_a_stream_is_sorted_twice_and_cut_at_partitions(lake, format):
    query = """SELECT 'type' || range % 3 AS kind, 'Pp'[1 + range % 2] || hash(range) % 900 AS a,
        (hash(-range) % 900)::INTEGER AS b FROM range(6000)"""
    layout = Layout([("a", "-b"), ("b",)], ["kind"], ["a"], format, 100, 1500)
    table = lake.save(duckdb.sql(query), "project.t", layout=layout)
    read = pq.read_table if format == "parquet" else orc.read_table
    expected = duckdb.sql(query).to_arrow_table().to_pylist()
    for order, key in enumerate([lambda x: (x["a"].upper(), -x["b"]), lambda x: x["b"]]):
        parts = [read(file.url).to_pylist() for file in table.parts(order)]
        assert [(x[0]["kind"], x[-1]["kind"], len(x)) for x in parts] == [
            (f"type{kind}", f"type{kind}", size) for kind in range(3) for size in (1500, 500)
        ]
        stored = [(row["kind"], key(row)) for part in parts for row in part]
        assert stored == sorted((row["kind"], key(row)) for row in expected)
    assert table.distinct("kind") == ["type0", "type1", "type2"]
    if format == "parquet":
        assert len(pd.read_parquet(table.url)) == 6000


def test_a_sort_spills_and_many_small_partitions_share_files(lake, tmp_path):
    query = "SELECT range % 5000 AS p, md5(range::VARCHAR) AS a FROM range(1000000)"
    (scratch := tmp_path / "scratch").mkdir()
    table = lake.save(query, "project.t", sort="a", partition="p", memory="60MB", scratch=scratch)
    assert table.rows == 1_000_000
    assert len(table.files) < 1000
    found = table.read({"p": 4321})["a"].to_pylist()
    assert found == [
        x for (x,) in duckdb.sql(f"SELECT a FROM ({query}) WHERE p = 4321 ORDER BY a").fetchall()
    ]
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("key", ["word", "-word", "n", "own"])
def test_a_sort_is_the_same_in_memory_and_in_duckdb(lake, monkeypatch, key):
    query = """SELECT nullif('aAbé'[range % 5] || range % 3, '0') word, nullif(range % 7, 2) n,
        md5(range::VARCHAR) own FROM range(20000)"""
    column, way = key.lstrip("-"), "DESC" * key.startswith("-")
    expected = duckdb.sql(f"SELECT {column} FROM ({query}) ORDER BY 1 {way}").fetchall()
    monkeypatch.setattr(sort_order, "SMALL_SORT_ROWS", 10)
    for held in 100, 20_000:
        monkeypatch.setattr(sort_order, "HELD_ROWS", held)
        table = lake.save(query, f"project.t{held}", sort=[key])
        assert [(x,) for x in table.to_arrow()[column].to_pylist()] == expected


WORDS = st.none() | st.text("aAbB_é", max_size=3) | st.just("b" * 70 + "a") | st.just("b" * 71)
NUMBERS = st.none() | st.integers(-3, 3)


@settings(max_examples=40)
@given(
    st.lists(st.fixed_dictionaries({"a": WORDS, "b": WORDS, "n": NUMBERS}), max_size=40),
    st.lists(
        st.fixed_dictionaries(
            {},
            optional={
                "a": st.lists(WORDS, max_size=4),
                "b": st.lists(WORDS, max_size=4),
                "n": st.builds(slice, NUMBERS, NUMBERS) | st.lists(NUMBERS),
            },
        ),
        max_size=3,
    ),
    st.sampled_from(FORMATS),
    st.sampled_from([(), ("n",)]),
    st.booleans(),
)
def test_a_keyed_read_equals_a_scan(tmp_path_factory, rows, where, format, partition, fold):
    def meets(row, column, wanted):
        if (value := row[column]) is None:
            return False
        if isinstance(wanted, slice):
            low, high = (y if x is None else x for x, y in [(wanted.start, -9), (wanted.stop, 9)])
            return low <= value <= high
        if fold and column == "a":
            return value.encode().upper() in [x.encode().upper() for x in wanted if x is not None]
        return value in wanted

    schema = pa.schema({"a": pa.string(), "b": pa.string(), "n": pa.int8()})
    layout = Layout([("a",), ("b",)], partition, ["a"], format, 3, 12)
    lake = ow.Lake(tmp_path_factory.mktemp("lake"))
    table = lake.save(pa.Table.from_pylist(rows, schema), "project.t", layout=layout)
    expected = [x for x in rows if any(all(meets(x, *y) for y in z.items()) for z in where)]
    assert rows_of(table.read(where, fold=fold)) == sorted(
        repr({x: y[x] for x in "abn"}) for y in expected
    )


def test_tasks_write_parts_and_read_by_key(client, bucket):
    lake, layout = ow.Lake(bucket), Layout(["x"])
    with lake.writer("master.t", version=1) as writer:
        tasks = [
            client.submit(sorted_parts.write_sorted, writer.destination, x, one(x), layout)
            for x in range(3)
        ]
        parts = [part for some in client.gather(tasks) for part in some]
        table = writer.finish(parts, one(0).schema, layout=layout)
    assert client.submit(table.read, {"x": [2, 7]}).result() == one(2)
    assert pickle.loads(pickle.dumps(lake)).table("master.t").rows == 3


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_dask_dataframes_in_and_out(lake, where, request):
    if where == "cluster":
        request.getfixturevalue("client")
    rows = pa.table({"n": range(90), "m": [None, 1, 2] * 30, "l": [None] * 60 + [[1]] * 30})
    table = lake.save(
        rows, "project.a", layout=Layout(["n"], format="orc", group_rows=10, part_rows=30)
    )
    frame = table.to_dask()
    assert (frame.npartitions, len(frame), frame["m"].sum().compute()) == (3, 90, 90)
    assert table.to_dask(["m"], {"n": slice(4, 5)}).compute()["m"].tolist() == [1, 2]
    saved = lake.save(frame[frame["n"] % 2 == 0], "project.b", sort="n", progress=False)
    assert saved.to_arrow().to_pylist() == rows.to_pylist()[::2]
