import datetime as dt
import os
from decimal import Decimal
from unittest import mock

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
import servers
from cells import PLAIN
from omicwb.cli import main
from omicwb.errors import ConflictError, InputError, OmicwbError, StorageError, UsageError
from omicwb.lake.arrow.frames import to_table
from omicwb.polystore import postgres as pg
from omicwb.polystore.postgres_engine import packed_columns
from support import ROOT

pytest.importorskip("adbc_driver_postgresql")

SAMPLES = """
CREATE TABLE samples (id int PRIMARY KEY, site text, nitrate numeric(6, 3), ratio numeric);
INSERT INTO samples VALUES (1, 'ALOHA', 0.125, 1.5), (2, 'BATS', NULL, -120.25), (3, 'it''s', 7, 0);
CREATE VIEW "Deep Casts" AS SELECT id FROM samples WHERE id > 1;
"""


def psql(script):
    return servers.psql(os.environ["LAB_DB"], script)


@pytest.fixture
def lake(postgres, tmp_path):
    psql(SAMPLES)
    pg.link(tmp_path / "lake", "lab", env=postgres)
    return ow.Lake(tmp_path / "lake")


def test_linked_tables_are_lake_objects_that_hold_no_secret(lake, tmp_path):
    assert list(lake.ls()["table"]) == ["lab.deep_casts", "lab.samples"]
    assert lake.show("lab.samples")["columns"]["nitrate"] == "numeric"
    stored = "".join(x.read_text() for x in (tmp_path / "lake").rglob("*.json"))
    assert "LAB_DB" in stored and servers.SECRET not in stored and "127.0.0.1" not in stored
    assert not lake.verify() and not lake.clean(0)
    lake.backup(tmp_path / "copy")
    table = pg.Linked.of(ow.Lake(tmp_path / "copy")["lab.samples"])
    assert table.schema.types[2:] == [pa.decimal128(6, 3), pa.decimal128(38, 2)]
    assert to_table(table)["ratio"].to_pylist() == [Decimal("1.5"), Decimal("-120.25"), 0]
    psql("ANALYZE samples")
    lake.remove("lab.samples")
    assert psql("SELECT count(*) FROM samples") == "3"


def test_linking_again_adds_tables_and_replaces_nothing_else(lake):
    psql("CREATE TABLE later (x int); CREATE TABLE own (x int)")
    lake.save({"x": [1]}, "lab.own")
    with pytest.raises(ConflictError, match="--force"):
        pg.link(lake, "lab", env="LAB_DB")
    assert "lab.later" not in lake
    assert len(pg.link(lake, "lab", ["LATER", "samples"], env="LAB_DB")) == 2
    with pytest.raises(UsageError, match=r"no readable table absent .*it has"):
        pg.link(lake, "lab", "absent", env="LAB_DB")


def test_awkward_types_arrive_whole(lake):
    psql("CREATE TYPE mood AS ENUM ('calm'); CREATE TYPE pair AS (a int, b numeric)")
    texts = {
        "uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "jsonb": '{"a": 1.10}',
        "inet": "10.0.0.0/8",
        "mood": "calm",
        "pair": "(1,2.50)",
        "int4range": "[1,5)",
        "timetz": "01:02:03+04",
        "bit(3)": "101",
        "point": "(1.5,2)",
    }
    cases = {f"'{y}'::{x}": y for x, y in texts.items()} | {
        "12345678901234567890.123456789012345678": Decimal(
            "12345678901234567890.123456789012345678"
        ),
        "1 / 3.0": Decimal("0.33333333333333333333"),
        "1200::numeric(2, -2)": 1200,
        "NULL::numeric": None,
        "1.25::money": Decimal("1.25"),
        "4000000000::oid": 4_000_000_000,
        "ARRAY[1, NULL]": [1, None],
        "ARRAY[1.10]": ["1.10"],
        "'2020-01-01 12:00+02'::timestamptz": dt.datetime(2020, 1, 1, 10, tzinfo=dt.UTC),
        "'1 day 2 us'::interval": dt.timedelta(1, 0, 2),
    }
    found = pg.sql(lake, f"SELECT {', '.join(cases)}", on="lab").arrow()
    assert [x[0].as_py() for x in found.columns] == list(cases.values())
    ends = "SELECT x::date AS d, x::timestamptz AS t FROM unnest('{infinity,-infinity}'::text[]) x"
    tables = {"ends": pg.sql(lake, ends, on="lab")}
    assert lake.sql("SELECT d::text, t::text FROM ends", tables=tables).fetchall() == [
        ("infinity",) * 2,
        ("-infinity",) * 2,
    ]
    for value, cause in {
        "'NaN'::numeric(4, 1)": "NaN",
        "'Infinity'::numeric": "infinity",
        "1e40": "41 digits",
        "'1 mon'::interval": "months",
        "'24:00'::time": "24:00",
        "'{12:00,NULL,24:00}'::time[]": "24:00",
        "ARRAY['3000000 hours'::interval]": "overflow",
        "'3000000 hours'::interval": "overflow",
        "ARRAY[[1], [2]]": "several dimensions",
    }.items():
        with pytest.raises(OmicwbError, match=cause):
            pg.sql(lake, f"SELECT {value} AS x", on="lab").arrow()


@pytest.mark.parametrize("writable", [False, True])
def test_native_queries_join_the_lake_and_change_nothing(lake, writable):
    psql("CREATE SEQUENCE counter")
    pg.link(lake, "lab", env="LAB_DB", writable=writable)
    lake.save({"id": [1, 3], "depth": [5.0, 25.0]}, "project.depths")
    query = """SELECT DISTINCT ON (site) site, depths.depth, 'lab.samples' AS word, note
        FROM lab.samples JOIN project.depths USING (id) JOIN Notes USING (id) ORDER BY site; -- ;"""
    notes = {"notes": pd.DataFrame({"id": [3], "note": ["'); --"]})}
    assert pg.sql(lake, query, tables=notes).df().values.tolist() == [
        ["it's", 25.0, "lab.samples", "'); --"]
    ]
    for change in (
        "DELETE FROM lab.samples",
        "WITH x AS (DELETE FROM lab.samples RETURNING id) SELECT * FROM x, notes",
        "SELECT 1 FROM notes; COMMIT; DELETE FROM lab.samples",
        "SELECT nextval('counter') FROM lab.samples, notes",
    ):
        with pytest.raises(OmicwbError):
            pg.sql(lake, change, tables=notes).arrow()
    assert psql("SELECT count(*), nextval('counter') FROM samples") == "3|1"


def test_errors_point_into_the_text(lake):
    with pytest.raises(UsageError, match=r'line 2, column 9: .*"nitrite" does not exist'):
        pg.sql(
            lake, "SELECT * FROM lab.samples, x\n  WHERE nitrite > 0", tables={"x": {"a": [1]}}
        ).df()
    with pytest.raises(OmicwbError, match="division by zero"):
        pg.sql(lake, "SELECT 1 / (x - 900000) FROM generate_series(1, 900000) x", on="lab").df()


def test_an_unread_stream_and_a_dropped_connection_do_no_harm(lake):
    with pg.sql(lake, "SELECT generate_series(1, 4000000000)", on="lab").reading() as (_, batches):
        assert next(batches)[0][0].as_py() == 1
    assert len(pg.sql(lake, "TABLE lab.samples").df()) == 3
    psql(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    assert len(pg.sql(lake, "TABLE lab.samples").df()) == 3


def test_no_failure_repeats_a_password(postgres, postgres_server, tmp_path, monkeypatch, capsys):
    place = postgres_server.partition("@")[2]
    port, link = place.partition(":")[2], ["postgres", "link", "lab", "--lake", str(tmp_path)]
    for address, cause in {
        f"postgresql://ana:hunter2@{place}/postgres": "password is wrong",
        f"postgresql://ana:hunter2%zz@{place}/postgres": "percent-encoded",
        f"host=127.0.0.1 port={port} password=my hunter2": "write the address like",
        f"{postgres_server}/hunter2": "no such database",
        "": "LAB_DB is not set",
    }.items():
        monkeypatch.setenv("LAB_DB", address)
        assert main([*link, "--env", "LAB_DB"]) == 1
        assert cause in (said := capsys.readouterr().err) and "hunter2" not in said
    assert main([*link, "--env", f"postgresql://ana:hunter2@{place}"]) == 2
    assert "hunter2" not in capsys.readouterr().err


def test_an_address_in_the_wrong_place_is_not_repeated(lake):
    for address in os.environ["LAB_DB"], f"host=127.0.0.1 password={servers.SECRET}":
        for call, words, options in [
            (pg.link, ("lab", address), {"env": "LAB_DB"}),
            (pg.link, ("lab",), {"env": "LAB_DB", "schema": address}),
            (pg.sql, ("SELECT 1",), {"on": address}),
            (pg.write, ("lab.samples", address), {}),
        ]:
            with pytest.raises(UsageError, match="an address stands") as caught:
                call(lake, *words, **options)
            assert servers.SECRET not in str(caught.value)
        linking = pg.sql(lake, f"SELECT * FROM dblink('{address}', '') AS t(x int)", on="lab")
        assert servers.SECRET not in str(linking.provenance)


def test_a_table_can_be_replaced_by_a_query_of_itself(lake, monkeypatch):
    monkeypatch.setenv("LAB_DB", os.environ["LAB_DB"] + "?options=-clock_timeout%3D20s")
    pg.write(lake, pa.table({"id": [1, 2, 3]}), "lab.own", env="LAB_DB")
    query = "bdpostgres(SELECT * FROM lab.own WHERE id > 2)"
    pg.write(lake, query, "lab.own", env="LAB_DB", force=True)
    assert psql("TABLE own; SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == "3\n2"


def test_a_service_file_and_another_encoding(postgres_server, tmp_path, monkeypatch):
    address = servers.new_database(postgres_server, "TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
    servers.psql(address, "CREATE TABLE t AS SELECT chr(181) || 'M' AS unit")
    port, name = address.rpartition(":")[2].split("/")
    (tmp_path / "services").write_text(
        f"[lab]\nhost=127.0.0.1\nport={port}\ndbname={name}\nuser=ana\npassword={servers.SECRET}\n"
    )
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    [table] = pg.link(tmp_path / "lake", "lab", service="lab")
    assert list(pg.Linked.of(table).to_pandas()["unit"]) == ["µM"]


def test_writing_is_asked_for_and_all_or_nothing(lake):
    with pytest.raises(UsageError, match="--writable"):
        pg.write(lake, {"x": [1]}, "lab.new")
    pg.link(lake, "lab", env="LAB_DB", writable=True)
    pg.write(lake, {"x": [1]}, "lab.new")
    with pytest.raises(OmicwbError, match="already exists"):
        pg.write(lake, {"x": [1]}, "lab.samples", force=True)

    def failing():
        yield pa.record_batch({"x": [2]})
        raise StorageError("the source broke")

    for rows, cause in [
        (pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), failing()), "broke"),
        ({"x": pa.array([1], pa.timestamp("ns"))}, "round it"),
        ({"x": [{"a": 1}]}, "no type"),
        ({"x": ["a\0b"]}, "0x00"),
        ({"x" * 64: [1]}, "would cut"),
    ]:
        with pytest.raises((InputError, StorageError), match=cause):
            pg.write(lake, rows, "lab.new", force=True)
    assert psql("TABLE new; SELECT count(*) FROM samples") == "1\n3"
    pg.write(lake, {"x": [5]}, "lab.new", force=True)
    assert psql("TABLE new") == "5"


WORDS = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.just("NULL")
MICROS = st.integers(-(6 * 10**16), 2 * 10**17)
VALUES = PLAIN | {
    pa.decimal128(20, 7): st.decimals(-(10**12), 10**12, places=7),
    pa.string(): WORDS,
    pa.binary(): st.binary(),
    pa.timestamp("us"): MICROS,
    pa.timestamp("us", "Pacific/Honolulu"): MICROS,
    pa.list_(pa.string()): st.lists(st.none() | WORDS, max_size=3),
    pa.list_(pa.int32()): st.lists(st.none() | st.integers(-9, 9), max_size=3),
}


def test_round_trips_keep_values_nulls_and_zones(lake):
    @settings(max_examples=20)
    @given(st.lists(st.tuples(*(st.none() | x for x in VALUES.values())), max_size=12))
    def check(rows):
        columns = {f"C {n}": pa.array([x[n] for x in rows], y) for n, y in enumerate(VALUES)}
        table = pa.table(columns)
        back = to_table(pg.Linked.of(pg.write(lake, table, "w.t", env="LAB_DB", force=True)))
        assert back.schema.types[4:] == table.schema.types[4:]
        assert back.cast(table.schema).equals(table)
        shipped = pg.sql(lake, "TABLE x", on="lab", tables={"x": table}).arrow()
        assert shipped.schema.types[4:] == table.schema.types[4:]
        assert shipped.cast(table.schema).equals(table)

    check()


def test_casts_go_both_ways_in_a_query(lake):
    inner = "bdcast(bdrel(SELECT 3 AS id, 'x' AS tag), tags, '(id int, tag text)', relational)"
    native = f"bdpostgres(SELECT site, tag, nitrate FROM lab.samples JOIN {inner} USING (id))"
    found = ow.polystore.query(lake, f"bdrel(SELECT tag, nitrate * 2 FROM bdcast({native}, n))")
    assert found.df().values.tolist() == [["x", 14]]
    found = ow.polystore.query(lake, "bdtext({op: search, table: lab.samples, query: bats})")
    assert list(found.df()["id"]) == [2]


def test_the_first_format_opens_and_a_newer_one_is_refused(lake, monkeypatch):
    stored = ow.Lake(ROOT / "tests/polystore/postgres-1")["lab.samples"]
    assert list(pg.Linked.of(stored).to_pandas()["id"]) == [1, 2, 3]
    monkeypatch.setattr(pg.links, "LINK_VERSION", 0)
    with pytest.raises(StorageError, match="upgrade"):
        pg.Linked.of(stored)


def test_packed_reads_equal_plain_ones_and_see_one_snapshot(lake, monkeypatch):
    monkeypatch.setattr(packed_columns, "RANGE_PAGES", 1)
    monkeypatch.setattr(packed_columns, "RANGES_EACH", 8)
    psql(
        """CREATE TABLE wide AS SELECT n, nullif(n % 3, 0)::int2 AS small, NULL::float8 AS absent,
            n / 7.0 AS ratio, n::money AS cost, nullif(n % 5 = 0, true) AS odd,
            '1:02'::time AS clock,
            nullif(repeat('é', n % 3), 'éé') AS word, NULL::text AS blank, n::float4 AS near,
            n::text AS whole, CASE n WHEN 7 THEN NULL WHEN 8 THEN chr(1) ELSE '' END AS tie,
            repeat(chr(1), (n = 9)::int) AS sign, n % 2 = 0 AS even, n::text::char(6) AS padded,
            md5(n::text)::uuid AS id, n::text::bytea AS raw, 'infinity'::date AS never,
            nullif(to_timestamp(n), to_timestamp(9)) AS at, '-infinity'::timestamp AS ever
        FROM generate_series(1, 4000) n; DELETE FROM wide WHERE n BETWEEN 100 AND 400;
        ANALYZE wide"""
    )
    [stored] = pg.link(lake, "lab", "wide", env="LAB_DB")
    plain = pg.sql(lake, "SELECT * FROM lab.wide ORDER BY n").arrow()
    with pg.Linked.of(stored).server.transaction() as session:
        assert packed_columns.pages_of(session, "wide", "true", pa.schema([])) > 16
    assert to_table(pg.Linked.of(stored)).equals(plain)
    with mock.patch.object(packed_columns, "stream", wraps=packed_columns.stream) as packed:
        for test in "n = 7", "small = 1 OR word = 'é'":  # the first is too rare to pack
            found = ow.polystore.query(lake, f"bdrel(FROM lab.wide WHERE {test})").arrow()
            native = pg.sql(lake, f"SELECT * FROM lab.wide WHERE {test} ORDER BY n").arrow()
            assert found.equals(native.cast(found.schema))
    assert packed.call_count == 1
    with pg.Linked.of(stored).reading(["n"]) as (schema, batches):
        psql("UPDATE wide SET n = 0")
        assert pa.Table.from_batches(batches, schema).equals(plain.select(["n"]))
    psql(
        "CREATE TABLE child () INHERITS (wide);"
        " INSERT INTO child (n) SELECT generate_series(1, 9999)"
    )
    assert len(pg.Linked.of(stored).to_pandas(["n"])) == len(plain) + 9999


def test_infinite_times_are_printed_as_such(lake, tmp_path):
    ends = "unnest('{infinity,-infinity,2020-01-02,NULL}'::text[]) x"
    result = pg.sql(lake, f"SELECT x::date AS d, x::timestamp AS t FROM {ends}", on="lab")
    for name in "out.csv", "out.jsonl":
        result.write(tmp_path / name)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[1:3] == ["infinity,infinity", "-infinity,-infinity"] and lines[4] == ","
    assert lines[3].startswith("2020-01-02,2020-01-02 00:00")
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert lines[1::2] == ['{"d":"-infinity","t":"-infinity"}', '{"d":null,"t":null}']
    with pytest.raises(InputError, match="isfinite"):
        result.df()
