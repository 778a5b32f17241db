"""Every plan for PostgreSQL must give the rows that DuckDB gives from the whole tables."""

import random
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
import servers
from omicwb.errors import UsageError
from omicwb.polystore import islands
from omicwb.polystore.planning import signatures
from omicwb.polystore.planning.linked import letter_case
from planned import check, every_plan

TEXTS = ["'a'", "'A'", "'B'", "'b'", "'é'", "'a '", "''", "'a\\b'", "'it''s'", "'_z'"]
TIMES = ["'2020-01-01'", "'2020-01-01 12:00:00'", "'2020-01-02 03:00:00.5'"]
NUMBERS = ["0", "1", "-1", "2", "3", "7", "-7"]
FLOATS = [*NUMBERS[:3], "0.1", "2.5", "-0.3", "1e-200"]
ARITHMETIC = ["/ 2", "/ 0", "// 2", "% 3", "+ 1", "* -2"]
COLUMNS = {
    "k": ("int4", NUMBERS),
    "n": ("int8", [*NUMBERS, "9007199254740993"]),
    "x": ("float8", [*FLOATS, "'NaN'", "'Infinity'", "'-0'"]),
    "r": ("float4", [*FLOATS[:-1], "'NaN'"]),
    "m": ("numeric(6,2)", FLOATS[:-1]),
    "u": ("numeric", ["1", "2.5", "0.125"]),
    "s": ('text COLLATE "en-x-icu"', TEXTS),
    "f": ("text COLLATE folding", TEXTS),
    "c": ("char(4)", TEXTS),
    "b": ("bool", ["true", "false"]),
    "d": ("date", ["'2020-01-01'", "'2020-01-02'"]),
    "t": ("timestamp", TIMES),
    "z": ("timestamptz", [*TIMES, "'2020-01-01 09:00:00+02'"]),
}
CONSTANTS = {x: y for x, (_, y) in COLUMNS.items()} | {
    "k": [*NUMBERS, "1.5", "1e0", "NULL"],
    "n": [*NUMBERS, "9007199254740993", "9007199254740992e0"],
    "x": [*FLOATS, "0.1000000000000000055", "'NaN'::DOUBLE"],
    "t": [*TIMES, "DATE '2020-01-02'", "TIMESTAMPTZ '2020-01-01 14:00:00+02'"],
    "z": [*TIMES, "'2020-01-01 09:00:00+02'", "TIMESTAMP '2020-01-01 03:00:00'"],
    "d": ["'2020-01-01'", "DATE '2020-01-02'", "TIMESTAMP '2020-01-01 12:00:00'"],
}


@pytest.fixture(scope="module")
def lake(postgres_server, tmp_path_factory):
    """Two linked tables and a local one, alike, on a server with its own zone and collations."""
    lake, chance = ow.Lake(tmp_path_factory.mktemp("lake")), random.Random(1)
    address = servers.new_database(postgres_server)
    script = [
        f"ALTER DATABASE {address.rpartition('/')[2]} SET timezone = 'Asia/Tokyo'",
        "CREATE COLLATION folding (provider=icu, locale='und-u-ks-level2', deterministic=false)",
    ]
    for table, size in ("a", 90), ("b", 12), ("seed", 14):
        rows = [
            f"({at}, {', '.join(chance.choice([*x, 'NULL']) for _, x in COLUMNS.values())})"
            for at in range(size)
        ]
        kinds = ", ".join(f"{x} {y}" for x, (y, _) in COLUMNS.items())
        script += [
            f"CREATE TABLE {table} (id int, {kinds})",
            *(f"INSERT INTO {table} VALUES {row}" for row in rows),
        ]
    script.append("CREATE VIEW lowered AS SELECT id, lower(s) AS s FROM a WHERE s <> 'é'")
    script.append("CREATE TABLE raised AS SELECT * FROM a WHERE s NOT IN ('a', 'b')")
    script.append(
        "CREATE TABLE late AS SELECT id, CASE id WHEN 3000 THEN 'a' ELSE 'B' END AS s"
        " FROM generate_series(1, 3000) id"
    )
    servers.psql(address, ";".join([*script, "ANALYZE"]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLANNED_DB", address)
        ow.polystore.postgres.link(lake, "lab", env="PLANNED_DB")
        ow.polystore.query(lake, "bdrel(FROM lab.seed)").save("project.b")
        genes = pa.table({"s": ["A", "B", "é"], "v": [1, 2, 3]})
        lake.save(genes, "project.genes", ids=["s"])
        yield lake


def a_test(chance, tables, depth=0):
    pick = chance.choice
    column = f"{pick(tables)}.{(name := pick([*COLUMNS]))}"
    one, two = chance.choices(CONSTANTS[name], k=2)
    op = pick(["=", "=", "<>", "<", "<=", ">", ">="])
    forms = [
        f"{column} {op} {one}",
        f"{column} {op} {one}",
        f"{one} {op} {column}",
        f"{column} {pick(['', 'NOT'])} IN ({one}, {two})",
        f"{column} BETWEEN {one} AND {two}",
        f"{column} IS {pick(['', 'NOT'])} NULL",
        f"{column} {op} {pick(tables)}.{name}",
        f"{pick(tables)}.k {pick(ARITHMETIC)} {op} {pick('0123')}",
        f"{pick(tables)}.{pick('sfc')} LIKE {pick([*TEXTS, repr('a%'), repr('_')])}",
        f"coalesce({column}, {one}) {op} {two}",
    ]
    if depth < 2 and chance.random() < 0.3:
        left, right = (a_test(chance, tables, depth + 1) for _ in "lr")
        return pick([f"({left} OR {right})", f"({left} AND {right})", f"NOT ({left})"])
    return pick(forms)


def a_query(chance):
    """The text, and whether it settles the order of its rows."""
    pick, tables, source = chance.choice, ["a"], "lab.a"
    if chance.random() < 0.65:
        other = pick(["lab.b", "project.b", "project.b", "bdcast(bdrel(FROM project.b), b)"])
        sides, key = chance.sample([source, other], 2), pick("kkknxsfcdtzmr")
        on = f"ON a.{key} = b.{key}" + pick(["", "", f" AND {a_test(chance, 'ab')}"])
        kind = pick(["", "", "", "LEFT", "LEFT", "RIGHT", "FULL"])
        tables, source = (
            "ab",
            f"{sides[0]} {kind} JOIN {sides[1]} {pick([on, on, f'USING ({key})'])}",
        )
    tests = [a_test(chance, tables) for _ in range(pick([0, 1, 1, 2]))]
    if chance.random() < 0.1:
        key = pick("ksx")
        tests.append(f"a.{key} IN (SELECT {key} FROM project.b AS e WHERE {a_test(chance, 'e')})")
    source += f" WHERE {' AND '.join(tests)}" if tests else ""
    one, two = (f"{pick(tables)}.{pick([*COLUMNS])}" for _ in "12")
    number = f"{pick(tables)}.{pick('knxrmu')}"
    aggregate = pick(
        [
            *("count(*)", f"count(DISTINCT {two})", f"min({two})", f"max({two})"),
            *(f"sum({number})", f"avg({number})", "sum(a.k) / 2", "median(a.k)", "sum(a.k // 2)"),
            f"count(*) FILTER ({a_test(chance, tables)})",
        ]
    )
    order = f"{one} {pick(['', 'DESC'])} {pick(['', 'NULLS FIRST'])}"
    order += "".join(f", {x}.id" for x in tables)
    return pick(
        [
            (f"SELECT {one}, {two} AS w FROM {source}", False),
            (f"SELECT {pick(['*', 'a.*'])} FROM {source}", False),
            (f"SELECT DISTINCT {one} FROM {source}", False),
            (f"SELECT {aggregate} FROM {source}", False),
            (
                f"SELECT {one}, {aggregate} AS w FROM {source} GROUP BY {pick([one, 1, 'ALL'])}",
                False,
            ),
            (f"SELECT {one} AS g, {aggregate} FROM {source} GROUP BY g HAVING count(*) > 2", False),
            (
                f"SELECT {one} AS g, count(*) AS w FROM {source} GROUP BY 1 ORDER BY w, g LIMIT 3",
                True,
            ),
            (
                f"SELECT a.id, {two} FROM {source} ORDER BY {order} LIMIT 4 OFFSET {pick('02')}",
                True,
            ),
            (
                f"SELECT a.id, count(*) OVER (PARTITION BY {one}) FROM {source}"
                f" ORDER BY {order} LIMIT 5",
                True,
            ),
            (f"WITH q AS (SELECT {one} AS g, {aggregate} FROM {source} GROUP BY 1) FROM q", False),
        ]
    )


@settings(max_examples=55)
@given(st.integers(0, 2**32))
def test_every_plan_gives_the_same_rows(lake, seed):
    text, ordered = a_query(random.Random(seed))
    check(lake, f"bdrel({text})", ordered)


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_an_outer_filter_reaches_the_server_unchanged(lake, seed):
    pick = random.Random(seed).choice
    columns = pick(["*", f"id, {', '.join(COLUMNS)}", "* REPLACE (k + 1 AS k)"])
    ending = pick(["", "", "WHERE k <> 1", "ORDER BY id LIMIT 30"])
    inner = pick([f"bdrel(SELECT {columns} FROM lab.a {ending})", "lab.a"])
    kinds = "id int, k double, n int64, x double, r double, m double, u double, s text, f text"
    schema = pick(["", f", '({kinds}, c text, b bool, d text, t text, z timestamptz)', relational"])
    name = pick("krrxsd" if schema else [*COLUMNS])
    test = f"{name} {pick(['=', '<', '>', '>='])} {pick(COLUMNS[name][1])}"
    check(lake, f"bdrel(SELECT id FROM bdcast({inner}, q{schema}) WHERE {test})")


def test_a_long_query(lake):
    ids, ones = ", ".join(map(str, range(5000))), " + 1" * 200
    check(lake, f"bdrel(SELECT max(k){ones} AS w FROM lab.a WHERE id IN ({ids}) AND k{ones} > 0)")


EVERY = ["pull", "keys", "postgres"]


@pytest.mark.parametrize(
    ("text", "plans"),
    [
        ("SELECT s, round(avg(x), 2) FROM lab.a WHERE k > 0 GROUP BY s", ["pull", "postgres"]),
        ("SELECT k, rank() OVER (ORDER BY count(*)) FROM lab.a GROUP BY k", ["pull", "postgres"]),
        ("SELECT count(*), median(k), product(2) FROM lab.a WHERE k = 1 GROUP BY k", ["pull"]),
        ("SELECT k, count(*) FROM lab.a GROUP BY ROLLUP (k)", ["pull"]),
        ("SELECT sum(k) AS k FROM lab.a GROUP BY s HAVING k > 1", ["pull"]),
        ("SELECT k + 1 AS k FROM lab.a ORDER BY k DESC, id LIMIT 3", ["pull"]),
        ("SELECT x.id FROM lab.a x, lab.a y WHERE x.k = 1 AND y.id = 2", ["pull", "postgres"]),
        ("SELECT id FROM lab.a WHERE k = 1 UNION ALL SELECT k FROM lab.a", ["pull"]),
        ("SELECT a.id FROM lab.a, project.b WHERE a.k = b.k AND lower(b.s) = 'a'", EVERY),
        ("SELECT a.id FROM lab.raised a JOIN project.genes g ON a.s = g.s WHERE g.s = 'b'", EVERY),
        (
            "SELECT a.id FROM lab.raised a JOIN project.genes USING (s) WHERE s = 'b'",
            ["pull", "keys"],
        ),
        ("SELECT a.id FROM lab.a ANTI JOIN project.b ON a.k = b.k AND a.n = 1", ["pull"]),
        ("SELECT id FROM lab.a WHERE k NOT IN (SELECT v FROM project.genes)", ["pull"]),
        ("SELECT id FROM bdcast(lab.a, T) WHERE k IN (SELECT v FROM project.genes)", EVERY[:2]),
        ("SELECT id FROM lab.a JOIN mine ON s = word", EVERY),
        ("SELECT id FROM lab.a JOIN odd ON s = word", ["pull"]),
    ],
)
def test_the_candidates_of_a_query(lake, text, plans):
    mine = pa.table({"word": ["it's", "a\\b", '"}', "NULL", "", None]})
    assert check(lake, f"bdrel({text})", mine=mine, odd=pa.table({"word": ["a", "\0"]})) == plans


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("bdrel(SELECT id FROM lab.a WHERE id < 10 AND sqrt(id) > 2)", 10),
        ("bdrel(FROM lab.a ORDER BY s DESC, id LIMIT 3 OFFSET 1)", 4),
        ("bdrel(SELECT b, count(*) FROM lab.a GROUP BY b)", 3),
        ("bdrel(SELECT s FROM lab.a JOIN (SELECT 1 AS one) ON true WHERE a.id = 7)", 1),
        ("bdrel(SELECT a.s FROM lab.a JOIN project.genes ON id = v)", 3),
        ("bdarray(aggregate(filter(lab.a, id < 6), count(x)))", 6),
        (
            "bdarray(aggregate(filter(bdcast(bdrel(SELECT id j FROM lab.a), c), j<6), max(j)))",
            6,
        ),
    ],
)
def test_the_server_sends_only_what_is_needed(lake, text, count):
    check(lake, text)
    (result := ow.polystore.query(lake, text)).arrow()
    assert [x.rows for x in result.steps if x.source == "postgres"] == [count]
    assert "lab.a" in [x.id for x in result.tables]


def test_an_error_in_a_rewritten_query_points_at_what_was_written(lake):
    text = "bdrel(SELECT k,\n  round(max(s), 1) FROM lab.a GROUP BY k)"
    with pytest.raises(UsageError, match="line 2, column 3"):
        ow.polystore.query(lake, text).arrow()


@pytest.mark.parametrize("items", ["id", "count(*)"])
def test_ids_in_another_case_are_refused_and_not_lost(lake, items):
    text = f"bdrel(SELECT {items} FROM lab.lowered JOIN project.genes USING (s))"
    with pytest.raises(UsageError, match=r"has a where project\.genes has A"):
        ow.polystore.query(lake, text).arrow()


@pytest.mark.parametrize("most", [0, 100])
def test_an_id_in_another_case_far_down_a_linked_table(lake, monkeypatch, most):
    monkeypatch.setattr(letter_case, "MOST_ASKED", most)
    text = "bdrel(SELECT count(*) FROM lab.late l JOIN project.genes g ON g.s = {})"
    with pytest.raises(UsageError, match=r"has a where project\.genes has A"):
        ow.polystore.query(lake, text.format("l.s")).arrow()
    for test, count in ("upper(l.s)", 3000), ("l.s WHERE l.id < 3000", 2999):
        assert ow.polystore.query(lake, text.format(test)).fetchall() == [(count,)]


def test_a_cast_that_joins_postgresql_runs_once(lake):
    drawn = "bdcast(bdrel(SELECT (random() * 80)::INT AS id FROM range(20)), drawn)"
    for rows in every_plan(lake, f"bdrel(SELECT a.k FROM {drawn} JOIN lab.a USING (id))").values():
        assert len(rows) == 20


def test_few_groups_and_many_have_different_signatures(lake):
    texts = (f"bdrel(SELECT {x}, count(*) FROM lab.a GROUP BY 1)" for x in ("b", "id"))
    few, many = (ow.polystore.query(lake, x).explain().plan.signature for x in texts)
    assert few.distance(many) > signatures.NEAR


def test_explain_shows_a_cast_that_spills(lake, monkeypatch):
    monkeypatch.setattr(islands, "CAST_IN_MEMORY", 0)
    text = "bdrel(FROM lab.a JOIN bdcast(bdrel(FROM project.genes), g) ON k = v ORDER BY random())"
    assert "3 local rows" in str(ow.polystore.query(lake, text).explain())


def test_training_times_each_side_of_a_join(lake):
    text = "bdrel(SELECT g.s, sum(a.x) FROM lab.a JOIN project.genes g ON k = v GROUP BY 1)"
    shown = str(explained := ow.polystore.query(lake, text).explain(train=True))
    [choice] = explained.plan.choices
    assert [(x.plan, x.agrees) for x in choice.run.timings] == [(x, True) for x in EVERY]
    assert choice.run.timings[0].casts[0].rows == 90
    assert "cast lab.a, postgres to duckdb: 90 rows" in shown
    stored = b"".join(x.read_bytes() for x in Path(lake.url).glob("_monitor/*/*"))
    assert b"lab.a" in stored
    assert servers.SECRET.encode() not in stored + shown.encode()
