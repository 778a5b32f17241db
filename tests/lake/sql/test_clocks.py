"""A time leaves SQL with its value, or is refused."""

import datetime as dt

import duckdb
import pytest

import omicwb as ow
from omicwb.errors import InputError

NESTS = ["@", "[NULL, @]", "{'a''b': 1, 'c': [[@]]}", "(1, @)", "map {1: @}", "map {@: 1}"]
NESTS += ["array_value(@)", "union_value(t := @)"]


@pytest.fixture
def lake(tmp_path):
    return ow.Lake(tmp_path / "lake")


@pytest.mark.parametrize("nest", NESTS)
@pytest.mark.parametrize(
    ("fine", "wrong", "cause"),
    [
        ("to_hours(2562046)", f"to_microseconds({2**61 + 5})", "292 years"),  # wraps to 5 us
        ("to_hours(-1)", "to_hours(-3000000)", "292 years"),
        ("TIME '23:59:59.999999'", "TIME '24:00'", "24:00"),
    ],
)
def test_refused_at_any_depth(lake, nest, fine, wrong, cause):
    query = f"SELECT {nest.replace('@', 'v')} AS x FROM (VALUES ({fine}), (%s)) t(v)"
    assert len(lake.sql(query % fine).fetchall()) == 2
    with pytest.raises(InputError, match=cause):
        lake.sql(query % wrong).arrow()


def test_order_names_and_missing_values_stay(lake):
    query = """SELECT n AS "a""b", to_seconds(nullif(n, 7)) AS x, NULL::TIME AS x
        FROM range(200000) t(n) ORDER BY n DESC"""
    rows = lake.sql(query).arrow()
    assert rows.schema.names == ['a"b', "x", "x"]
    assert rows[0].to_pylist() == list(range(199999, -1, -1))
    assert rows[1][-8:-6].to_pylist() == [None, dt.timedelta(seconds=6)]


def test_days_years_and_a_relation_of_the_users(lake):
    assert lake.sql("SELECT to_days(200000)").fetchall() == [(dt.timedelta(200000),)]
    for value, cause in {
        "to_days(2000000000)": "290,000 years",
        "'24:00'::TIME_NS": "24:00",
        "DATE '20000-01-01'": "x has a time",
        "['infinity'::TIMESTAMP]": "x has a time",
    }.items():
        with pytest.raises(InputError, match=cause):
            lake.sql(f"SELECT {value} AS x").fetchall()
    with pytest.raises(InputError, match="24:00"):
        lake.save(duckdb.connect().sql("SELECT TIME '24:00' AS x"), "project.times")
