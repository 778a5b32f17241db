"""Filters and projections that cross a cast must leave the answer as it was."""

import datetime
import random
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
from omicwb.errors import UsageError
from omicwb.polystore.fulltext import index, snapshot
from omicwb.polystore.streams.snapshot import Scan
from planned import check

NOON = datetime.datetime(2020, 1, 1, 12)
TIMES = [NOON + datetime.timedelta(seconds=x) for x in (0, 0.5, -3600, 86400)]
VALUES = {
    "k": (pa.int32(), [0, 1, -1, 2, 7, -7]),
    "x": (pa.float64(), [0.0, -0.0, 0.1, 2.5, -3.0, float("nan"), float("inf")]),
    "r": (pa.float32(), [0.1, 2.5, -3.0, float("nan")]),
    "s": (pa.string(), ["a", "A", "B", "é", "", "2020-01-01"]),
    "t": (pa.timestamp("ns"), TIMES),
    "z": (pa.timestamp("us", "Asia/Tokyo"), TIMES),
}
NUMBERS = ["0", "1", "-3", "0.1", "2.5", "7", "3000000000"]
MOMENTS = ["'2020-01-01 12:00:00'", "'2020-01-01'", "'2020-01-01 12:00:00.5'"]
CONSTANTS = dict.fromkeys("kxr", NUMBERS) | {"s": ["'a'", "'B'", "''", "'é'", "'2020-01-01'"]}
CONSTANTS |= {"t": MOMENTS, "z": [*MOMENTS, "'2020-01-01 21:00:00+09:00'"], "id": ["3", "20"]}
ARRAY = "'<id:int64, k:int64, x:double, r:double, s:string, t:datetime, z:datetimetz> [i=0:*,7,0]'"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake, chance = ow.Lake(tmp_path_factory.mktemp("lake")), random.Random(0)
    columns = {x: pa.array(chance.choices([*z, None], k=40), y) for x, (y, z) in VALUES.items()}
    lake.save(pa.table({"id": range(40), **columns}), "project.rows")
    ow.polystore.cast(lake, "project.rows", "array", "[id=0:*]", name="project.cells")
    timed = lake.sql("FROM project.rows WHERE z IS NOT NULL").arrow()
    ow.polystore.streams.Stream(lake, "project.feed", time="z").append(timed)
    ow.polystore.cast(lake, "project.rows", "text", name="project.notes")
    return lake


def a_test(chance, table="", sql=True):
    name = chance.choice([*CONSTANTS] if sql else "kxrs")
    one, two = chance.choices(CONSTANTS[name], k=2)
    column, op = table + name, chance.choice(["=", "<>", "<", "<=", ">", ">="])
    forms = [f"{column} {op} {one}"] * 3 + [f"{one} {op} {column}", f"{column} IN ({one}, {two})"]
    forms += [f"{column} IS NULL", f"NOT {column} {op} {one}", f"{table}k / 2 {op} 0.5"]
    if sql:
        forms += [f"{column} BETWEEN {one} AND {two}", f"{table}s COLLATE nocase {op} 'a'"]
    found = chance.choice(forms)
    joiner = chance.choice([None, None, "AND", "AND", "OR"])
    return f"{found} {joiner} {a_test(chance, table, sql)}" if joiner else found


def rows(chance):
    return chance.choice(
        [
            "bdrel(FROM project.rows)",
            "bdrel(FROM project.rows ORDER BY id DESC LIMIT 15)",
            "bdrel(SELECT * REPLACE (s COLLATE nocase AS s) FROM project.rows)",
            "bdrel(SELECT * REPLACE (count(k) OVER (ORDER BY id) AS k) FROM project.rows"
            " ORDER BY id)",
            "bdarray(scan(project.cells))",
        ]
    )


@settings(max_examples=50)
@given(st.integers(0, 2**32))
def test_into_sql(lake, seed):
    pick = (chance := random.Random(seed)).choice
    schema = "'(id int64, k double, x double, r double, s text, t timestamp, z timestamptz)'"
    cast = f"bdcast({rows(chance)}, c{pick(['', '', f', {schema}, relational'])})"
    cast, test = pick([cast, cast, "project.cells AS c"]), a_test(chance, "c.")
    kind = pick(["", "LEFT", "RIGHT", "FULL"])
    query = pick(
        [
            f"SELECT id, {pick([*VALUES])} FROM {cast} WHERE {test}",
            f"SELECT count(*) FROM {cast} WHERE {test}",
            f"FROM (FROM {cast} ORDER BY id LIMIT 9) AS c WHERE {test}",
            f"SELECT id, rank() OVER (ORDER BY id) FROM {cast} QUALIFY {test}",
            f"SELECT p.id, c.x FROM project.rows p {kind} JOIN {cast} ON p.k = c.id WHERE {test}",
            f"SELECT p.id, c.x FROM project.rows p {kind} JOIN {cast} ON p.k = c.id AND ({test})",
            f"SELECT c.id FROM project.rows p POSITIONAL JOIN {cast} WHERE {test}",
        ]
    )
    check(lake, f"bdrel({query})")


@settings(max_examples=45)
@given(st.integers(0, 2**32))
def test_into_arrays(lake, seed):
    pick = (chance := random.Random(seed)).choice
    schema = pick(["", "", f", {ARRAY}, array", ", '[id]', array"])
    array = pick([f"bdcast({rows(chance)}, c{schema})"] * 3 + ["project.rows"])
    steps = [
        *[lambda x: f"filter({x}, {a_test(chance, sql=False)})"] * 3,
        lambda x: f"apply({x}, y{len(x)}, k * 2)",
        lambda x: f"project({x}, k, x, r, s)",
        lambda x: f"between({x}, 5, 30)",
        lambda x: f"sort({x}, k, x, r, s)",
    ]
    for step in chance.choices(steps, k=pick([1, 2, 3])):
        array = step(array)
    query = pick(
        [
            array,
            f"project({array}, x)",
            f"window({array}, 1, 1, count(x))",
            f"aggregate({array}, count(*))",
            *[f"aggregate({array}, sum(k), count(x) as n, min(s))"] * 3,
        ]
    )
    assert check(lake, f"bdarray({query})", ordered=True)


def moved(lake, text):
    """The rows and bytes of the outermost cast."""
    (result := ow.polystore.query(lake, text)).arrow()
    return result.steps[-2].rows, result.steps[-2].bytes


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("bdrel(SELECT id FROM project.cells WHERE id BETWEEN 3 AND 7)", 5),
        ("bdrel(SELECT id FROM bdcast(bdarray(scan(project.cells)), c) WHERE id IN (1, 2))", 2),
        ("bdarray(aggregate(filter(bdcast(bdrel(FROM project.rows), c), id < 4), sum(id)))", 4),
        ("bdarray(project(filter(project.rows, id < 4), id))", 40),
        ("bdarray(aggregate(filter(project.rows, id > 30), max(i)))", 40),
    ],
)
def test_only_what_is_needed_moves(lake, text, count):
    rows, size = moved(lake, text)
    assert rows == count
    assert size < 10 * count


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_out_of_streams_and_text(lake, seed):
    pick = (chance := random.Random(seed)).choice
    hits = "bdtext({op: search, table: project.notes, query: 'a b e', syntax: any, limit: 12})"
    casts = [f"bdcast({x}, c)" for x in ("bdstream(scan, project.feed)", hits)]
    source = pick(["project.feed", "project.notes", *casts, *casts])
    test = pick([a_test(chance), f"z {pick('<>=')} {pick(CONSTANTS['z'])}"])
    check(lake, f"bdrel(SELECT id, {pick([*VALUES])} FROM {source} WHERE {test})")


@pytest.mark.parametrize(
    ("query", "blocks", "snippets"),
    [
        ("SELECT note FROM project.log WHERE id IN (11, 25)", 2, 0),
        ("FROM bdcast(bdtext({op: rows, table: project.log}), c) WHERE id > 85", 2, 0),
        ("FROM bdcast(bdtext({op: scan, table: project.log}), c) WHERE row = 7", 2, 0),
        ("SELECT id, score FROM bdcast(HITS, c) WHERE id < 50", 10, 0),
        ("SELECT snippet FROM bdcast(HITS, c) WHERE id < 4 AND snippet > '['", 10, 4),
    ],
)
def test_a_text_does_only_the_work_that_is_needed(lake, monkeypatch, query, blocks, snippets):
    monkeypatch.setattr(snapshot, "BLOCK_ROWS", 10)
    log = pa.table({"id": range(100), "note": ["bloom " * (1 + x % 3) for x in range(100)]})
    ow.polystore.text.save(lake, log, "project.log", key="id", force=True)
    query = query.replace("HITS", "bdtext({op: search, table: project.log, query: bloom})")
    check(lake, text := f"bdrel({query})", ordered=True)
    file, words = pq.ParquetFile, index.Words
    with (
        mock.patch.object(
            file, "read_row_group", autospec=True, side_effect=file.read_row_group
        ) as read,
        mock.patch.object(words, "snippets", autospec=True, side_effect=words.snippets) as made,
    ):
        assert ow.polystore.query(lake, text).fetchall()
    assert (read.call_count, sum(len(x.args[1]) for x in made.mock_calls)) == (blocks, snippets)
    assert "bloom" not in str(ow.polystore.query(lake, "bdcatalog(timings)").fetchall())


def test_a_scan_of_a_stream_reads_only_what_is_needed(lake):
    text = "bdrel(SELECT id FROM bdcast(bdstream(scan, project.feed), c) WHERE z > '2020-01-02')"
    with mock.patch.object(Scan, "reading", autospec=True, side_effect=Scan.reading) as read:
        assert ow.polystore.query(lake, text).fetchall()
    scan, columns = read.call_args.args
    assert columns == ["id", "z"]
    assert 0 < datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC).timestamp() - scan.start / 1e6 < 2


def test_a_misspelled_column_is_still_offered(lake):
    table = {"t": pa.table({"depth": [1], "salinity": [35.0]})}
    for text in (
        "bdrel(SELECT salinty FROM bdcast(bdrel(FROM t), c))",
        "bdarray(project(bdcast(bdrel(FROM t), c), salt))",
    ):
        with pytest.raises(UsageError, match="salinity"):
            ow.polystore.query(lake, text, tables=table).arrow()
