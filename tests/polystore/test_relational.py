import datetime
import math
import os
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import omicwb as ow
from omicwb.cli import main
from omicwb.lake.catalog.writer import Writer
from omicwb.polystore import islands, relational, types
from omicwb.polystore.tree import Text
from support import cli

query = ow.polystore.query
NOON = datetime.datetime(2020, 1, 1, 12)
HAWAII = pa.timestamp("us", "Pacific/Honolulu")


@pytest.fixture
def lake(tmp_path):
    lake = ow.Lake(tmp_path / "lake")
    times = pa.array([NOON, None, NOON + datetime.timedelta(1)], HAWAII)
    lake.save({"station": [1, 2, 3], "time": times, "depth": [5.5, None, 80]}, "cruise.casts")
    return lake


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT station, sum(depth) OVER (ORDER BY station) AS s FROM {} QUALIFY s > 1 ORDER BY 1",
        "SELECT a.station, b.depth FROM {0} a ASOF JOIN {0} b ON a.station > b.station ORDER BY 1",
        "PIVOT (SELECT station, depth FROM {}) ON station USING max(depth)",
        "WITH RECURSIVE r(n) AS (SELECT max(station) FROM {} UNION SELECT n // 2 FROM r) FROM r",
        "SELECT list(station ORDER BY station) AS l, {{'n': count(depth)}} AS s FROM {}",
    ],
)
def test_a_scope_has_all_of_duckdb_on_tables_and_on_casts(lake, sql):
    expected = lake.sql(sql.format("cruise.casts")).fetchall()
    for source in "cruise.casts", "bdcast(bdrel(FROM cruise.casts), _Moved)":
        assert query(lake, f"bdrel({sql.format(source)})").fetchall() == expected


def test_a_cast_runs_once_however_often_it_is_read(lake):
    text = "bdrel(FROM bdcast(bdrel(SELECT uuid() AS u FROM range(9)), a) JOIN a b USING (u))"
    assert len(query(lake, text).fetchall()) == 9


def test_great_circle_distance(lake):
    def km(*ends):
        return query(lake, f"bdrel(SELECT great_circle_km({', '.join(ends)}))").fetchall()[0][0]

    degree = 6371.0088 * math.pi / 180
    assert km("0", "179.5", "0", "-179.5") == pytest.approx(degree)
    assert km("22.75", "-158", "-22.75", "22") == pytest.approx(180 * degree)
    assert km("60", "0", "60", "180") == pytest.approx(60 * degree)
    assert km("1", "2", "1", "2") == 0
    assert km("1", "2", "NULL", "2") is None


def test_times_keep_their_zone_and_do_not_depend_on_the_machines(lake):
    moved = query(lake, "bdrel(FROM bdcast(bdrel(FROM cruise.casts), c))").arrow()
    assert moved.equals(lake["cruise.casts"].to_arrow())
    text = "bdrel(SELECT hour(time) AS h FROM cruise.casts WHERE time = '2020-01-01 12:00')"
    done = cli("query", text, "--lake", lake.url, env=os.environ | {"TZ": "Asia/Tokyo"})
    assert done.stdout == "h\n12\n"


@pytest.mark.parametrize(
    ("given", "kind", "kept", "refused"),
    [
        (pa.float64(), "int64", (3.0, 3), 3.5),
        (pa.float64(), "int64", (3.0, 3), math.nan),
        (pa.float64(), "float", (0.5, 0.5), 0.1),
        (pa.float64(), "real", (math.inf, math.inf), 1e300),
        (pa.float64(), "decimal(6, 2)", (34.9, Decimal("34.90")), 34.901),
        (pa.decimal128(30, 20), "double", (Decimal("34.9"), 34.9), Decimal("0." + "1" * 20)),
        (pa.decimal128(5, 1), "int", (Decimal(7), 7), Decimal("7.5")),
        (pa.int64(), "numeric(3)", (999, Decimal(999)), 1000),
        (pa.int64(), "double", (2**53, 2.0**53), 2**53 + 1),
        (pa.int64(), "uint8", (255, 255), -1),
        (pa.int64(), "bool", (1, True), 2),
        (pa.string(), "smallint", ("12", 12), "12 m"),
        (pa.string(), "datetime", ("2020-01-01 12:00", NOON), "2020-01-01T12:00-10:00"),
        (pa.timestamp("s"), "date", (NOON.replace(hour=0), NOON.date()), NOON),
        (pa.list_(pa.float64()), "real[]", ([0.5, None], [0.5, None]), [0.1]),
    ],
)
def test_a_conversion_is_exact_or_names_the_value(given, kind, kept, refused):
    kind = types.parse_type(Text(kind), given)
    assert types.exact(pa.array([kept[0], None], given), kind, "x").to_pylist() == [kept[1], None]
    column = pa.array([kept[0], None, kept[0], refused, kept[0]], given)
    with pytest.raises(ow.InputError) as raised:
        types.exact(column, kind, "x")
    assert f"column x holds {column[3]}," in str(raised.value)


@pytest.mark.parametrize(
    ("column", "schema", "cause"),
    [
        (pa.array([NOON]), "(x timestamptz)", "only one has a time zone"),
        (pa.array([1]), "(x datetime)", "cannot become"),
        (pa.array([1, None]), "(x int not null)", "missing values"),
        (pa.array([1], pa.duration("ns")), None, "cannot hold exactly"),
    ],
)
def test_a_cast_refuses_to_lose_or_invent(lake, column, schema, cause):
    with pytest.raises(ow.InputError, match=cause):
        ow.polystore.cast(lake, pa.table({"x": column}), "relational", schema)


def test_a_schema_matches_by_name_or_renames_by_position(lake):
    def row(schema):
        return ow.polystore.cast(lake, {"a": [1], "b": [2]}, "relational", schema).to_dict("list")

    assert row("(B text, a int)") == {"B": ["2"], "a": [1]}
    assert row('(a int, "depth, m" double precision)') == {"a": [1], "depth, m": [2.0]}
    for unclear in "(b int, c int)", "(a int)", "(a int, a int)":
        with pytest.raises(ow.UsageError, match="the rows have a, b"):
            row(unclear)


@pytest.mark.linux
@pytest.mark.parametrize("last", ["n", "error('broken')"])
def test_a_large_cast_spills_and_leaves_nothing(lake, tmp_path, monkeypatch, last):
    monkeypatch.setattr(islands, "CAST_IN_MEMORY", 1000)

    def is_spilling():
        links = map(os.path.realpath, Path("/proc/self/fd").iterdir())
        return any(x.startswith(str(tmp_path / "scratch")) for x in links)

    inner = f"SELECT if(n < 499999, n, {last}) AS n FROM range(500000) t(n)"
    result = query(lake, f"bdrel(SELECT sum(n) FROM bdrel({inner}))", scratch=tmp_path / "scratch")
    if last == "n":
        with result.reading() as (_, batches):
            assert next(batches)[0][0].as_py() == sum(range(500_000))
            assert is_spilling()
    else:
        with pytest.raises(ow.InputError, match="broken"):
            result.arrow()
    assert not is_spilling() and not os.listdir(tmp_path / "scratch")


def test_a_writer_that_loses_rows_is_caught(lake, monkeypatch):
    monkeypatch.setattr(relational, "write", lambda rows, *_: (rows.read_all()[1:], 2))
    with pytest.raises(ow.StorageError, match="3 rows went out, but 2 came in"):
        query(lake, "bdrel(FROM bdcast(bdrel(FROM cruise.casts), c))").arrow()


def test_the_catalog_lists_objects_and_joins_like_any_table(lake):
    assert query(lake, "bdcatalog(objects name, fields engine rows)").fetchall() == [
        ("cruise.casts", "station,time,depth", "duckdb", 3)
    ]
    joined = """bdrel(SELECT scope_name FROM bdcatalog(
        SELECT scope_name FROM catalog.objects JOIN shims ON physical_db = engine_id
        JOIN islands ON iid = island_id))"""
    assert query(lake, joined).fetchall() == [("bdrel",)]


def test_a_result_is_lazy_and_says_what_it_read(lake):
    wanted = pd.DataFrame({"station": [3]})
    text = "bdrel(SELECT depth FROM bdrel(FROM cruise.casts) JOIN Wanted USING (station))"
    result = query(lake, text + " " * 5000 + "-- x" * 500, tables={"wanted": wanted})
    assert len(repr(result)) < 200 and not result.steps
    for saved in result.save("project.a"), lake.save(result, "project.b"):
        assert saved.to_arrow().to_pydict() == {"depth": [80]}
        assert [x["table"] for x in saved.provenance["inputs"]] == ["cruise.casts"]
    assert [step.rows for step in result.steps] == [3, 1, 1]


def test_the_command_prints_writes_and_saves(lake, tmp_path, capfd):
    def run(*args):
        return main(["query", *args, "--lake", lake.url]), *capfd.readouterr()

    text = "bdrel(SELECT station FROM cruise.casts WHERE depth > 9)"
    assert run(text) == (0, "station\n3\n", "Used cruise.casts.\n")
    assert run(text, "-qo", str(tmp_path / "deep.csv")) == (0, "", "")
    assert (tmp_path / "deep.csv").read_text() == "station\n3\n"
    saving = text, "--save", "project.deep", "--schema", "(n int16)"
    assert [run(*saving)[0], run(*saving)[0], run(*saving, "--force")[0]] == [0, 1, 0]
    assert lake["project.deep"].schema == pa.schema({"n": pa.int16()})
    assert run(text, "--to", "array")[0] == run("bdrel(")[0] == 2


def test_the_catalog_takes_several_commands(lake):
    text = "bdcatalog(objects name; SELECT ';' AS name, count(*) AS n FROM islands;)"
    assert query(lake, text).fetchall() == [(1, "cruise.casts", None), (2, ";", 4)]


@pytest.mark.parametrize(
    "value", ["union_value(a := 1)", "{a: '101'::BIT}", "[1::BIGNUM]", "1::VARIANT"]
)
def test_a_value_that_cannot_leave_sql_is_refused_by_name(lake, value):
    with pytest.raises(ow.InputError, match=r" odd .*VARCHAR"):
        query(lake, f"bdrel(SELECT 1 AS n, {value} AS odd)").df()


@pytest.mark.parametrize("island", ["relational", "text", "stream"])
def test_a_save_that_loses_a_row_commits_nothing(lake, monkeypatch, island):
    counted = Writer.counted
    monkeypatch.setattr(Writer, "counted", lambda *args: (x[1:] for x in counted(*args)))
    rows = query(lake, "bdrel(SELECT to_timestamp(range) AS time FROM range(3))")
    with pytest.raises(ow.StorageError, match="3 rows went out, but 2 came in"):
        rows.save("project.short", island)
    assert "project.short" not in lake
