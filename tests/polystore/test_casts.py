"""Casts between engines: round trips, the slides' query, and the manual's examples."""

import datetime
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import omicwb as ow
from cells import PLAIN
from omicwb.cli import main

query, cast = ow.polystore.query, ow.polystore.cast

SALINITY = """bdarray( filter( bdcast( bdrel( select bodc_sta, time_stp, interp_sal from
sampledata.main) , intrp_salinity , '<bodc_sta:int64, time_stp:datetime, interp_sal:double>
[i=0:*,1000,0]\u2018 , array) , interp_sal < 35))"""

MICROS = st.integers(-(10**16), 10**17)
WORDS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)
VALUES = PLAIN | {
    pa.int32(): st.integers(-(2**31), 2**31 - 1),
    pa.int64(): st.sampled_from([-(2**63), 2**63 - 1, 2**53 + 1]) | st.integers(-9, 9),
    pa.uint64(): st.sampled_from([0, 2**64 - 1]),
    pa.decimal128(20, 4): st.decimals(-(10**15), 10**15, places=4),
    pa.string(): st.sampled_from(["", "NA", "007", "'\\\"\n\t,"]) | WORDS,
    pa.binary(): st.binary(max_size=4),
    pa.duration("us"): st.integers(-9 * 10**15, 9 * 10**15),
    pa.timestamp("us"): MICROS,
    pa.timestamp("us", "UTC"): MICROS,
    pa.timestamp("us", "Pacific/Honolulu"): MICROS,
    pa.list_(pa.int64()): st.lists(st.none() | st.integers(-9, 9), max_size=3),
}
UNSTORED = pa.binary(), pa.list_(pa.int64())
WIDENED = {"postgres": {pa.int8(): pa.int16(), pa.uint64(): pa.decimal128(20)}}
THERE = {
    "relational": "bdrel(FROM {})",
    "array": "bdarray(scan({}))",
    "text": "bdtext({{'op': 'rows', 'table': {}}})",
    "stream": "bdstream(scan({}))",
    "postgres": "bdpostgres(SELECT * FROM {} WHERE EXISTS (SELECT FROM lab.anchor))",
}


@st.composite
def tables(draw):
    """Every type at once, with a row number and a time, which a stream needs."""
    size = draw(st.integers(0, 4))
    columns = {"n": pa.array(range(size), pa.int64())}
    columns["time"] = columns["n"].cast(pa.timestamp("us", "UTC"))
    for at, (kind, values) in enumerate(VALUES.items()):
        some = st.lists(st.none() | values, min_size=size, max_size=size)
        columns[f"c{at}"] = pa.array(draw(some), kind)
    return pa.table(columns)


@pytest.fixture
def lake(tmp_path):
    return ow.Lake(tmp_path / "lake")


@pytest.mark.parametrize("engine", THERE)
@pytest.mark.parametrize("stored", [False, True])
def test_rows_come_back_as_they_went(lake, request, engine, stored):
    options = {"stream": {"time": "time"}}.get(engine, {})
    if engine == "postgres":
        options = {"env": request.getfixturevalue("postgres")}
        cast(lake, {"x": [1]}, "postgres", name="lab.anchor", **options)

    @settings(max_examples=8 if stored else 20, phases=[Phase.generate])
    @given(tables())
    def check(rows):
        source = f"bdcast({THERE[engine].format('bdcast(bdrel(FROM given), there)')}, back)"
        if stored and engine == "array":  # Zarr has no bytes or lists
            rows = rows.select([x.name for x in rows.schema if x.type not in UNSTORED])
        if stored:
            source = cast(lake, rows, engine, name="lab.there", force=True, **options).id
        text = f"bdrel(SELECT {', '.join(rows.column_names)} FROM {source} ORDER BY n)"
        back = query(lake, text, tables={"given": rows}).arrow()
        for name, sent in zip(rows.column_names, rows.columns, strict=True):
            kind = WIDENED.get(engine, {}).get(sent.type, sent.type)
            assert back[name].equals(sent.cast(kind)), (back[name].type, sent.type)

    check()


@pytest.mark.parametrize("engine", ["relational", "array", "text", "stream"])
def test_nan_structs_and_nanoseconds_come_back(lake, engine):
    rows = {
        "x": pa.array([np.nan, None, 1.5]),
        "fine": pa.array([1, None, 10**18 + 1], pa.timestamp("ns")),
        "pair": pa.array([{"a": 1, "b": None}, None, {"a": None, "b": "x"}]),
    }
    text = f"bdrel(SELECT x, fine, pair FROM {THERE[engine].format('given')})"
    back = query(lake, text, tables={"given": rows}).arrow()
    assert back.drop("x").equals(pa.table(rows).drop("x"))
    assert str(back["x"].to_pylist()) == f"[{None if engine == 'array' else np.nan}, None, 1.5]"


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_the_slides_salinity_query_runs_as_printed(tmp_path, request, capfd, where):
    lake = ow.Lake(request.getfixturevalue("bucket") + "/lake" if where == "s3" else tmp_path)
    salinity = np.random.default_rng(0).uniform(33, 37, 2500).round(2)
    salinity[::97], salinity[1] = np.nan, 35
    times = pd.date_range("2010-05-01", periods=2500, freq="h", unit="us")
    samples = pd.DataFrame({"bodc_sta": range(2500), "time_stp": times, "interp_sal": salinity})
    lake.save(samples.assign(cruise="GA02"), "sampledata.main")
    fresh = samples[salinity < 35]

    result = query(lake, SALINITY)
    pd.testing.assert_frame_equal(result.df().set_index("i").rename_axis(None), fresh)
    masked = result.xarray()
    np.testing.assert_array_equal(masked.interp_sal, np.where(salinity < 35, salinity, np.nan))
    assert main(["query", SALINITY, "--lake", lake.url, "--save", "project.fresh"]) == 0
    assert main(["query", "bdrel(SELECT count(*) n FROM project.fresh)", "--lake", lake.url]) == 0
    assert capfd.readouterr().out == f"n\n{len(fresh)}\n"


def test_one_query_passes_through_every_island(lake):
    start = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    notes = ["bloom", "calm", "a bloom", "bloom again"]
    times = [start + datetime.timedelta(minutes=x) for x in range(4)]
    rows = {"time": times, "depth": [5, 10, 20, 400], "note": notes}
    cast(lake, rows, "stream", name="cruise.log", time="time")
    text = """bdrel(SELECT sum(twice) FROM bdarray(apply(filter(
        bdtext({'op': 'search', 'query': 'bloom', 'table': bdstream(scan(cruise.log))}),
        depth < 100), twice, 2 * depth)))"""
    assert query(lake, text).fetchall() == [(50,)]


def test_plain_calls_give_frames_and_datasets(lake):
    grid = xr.Dataset(
        {"salinity": (("station", "depth"), [[34.0, np.nan], [35.5, 36.0]])},
        {"station": ["a", "b"], "depth": [5, 75]},
    )
    frame = cast(lake, grid, "relational")
    pd.testing.assert_frame_equal(frame, grid.to_dataframe().reset_index(), check_dtype=False)
    cast(lake, frame, "array", "<salinity> [station, depth]", name="project.grid")
    xr.testing.assert_equal(cast(lake, "project.grid", "array"), grid)
    xr.testing.assert_equal(cast(lake.url + "2", lake["project.grid"], "array"), grid)
    salty = "bdrel(SELECT count(*) FROM g WHERE salinity > 35)"  # which NaN would pass
    assert query(lake, salty, tables={"g": grid.salinity}).fetchall() == [(2,)]


@pytest.mark.parametrize("island", ["relational", "array", "text", "stream"])
def test_a_failed_cast_leaves_nothing(lake, tmp_path, island):
    broken = """bdrel(SELECT to_timestamp(n) AS time, if(n < 299999, n, error('broken')) AS x
        FROM range(300000) t(n))"""
    limits = {"scratch": tmp_path / "scratch", "memory": "100MB", "threads": 1}
    options = {"time": "time"} if island == "stream" else {}
    with pytest.raises(ow.InputError, match=r"^line 1, .*broken"):
        cast(lake, broken, island, name="project.half", **limits, **options)
    with pytest.raises(ow.InputError, match=r"^line 1, .*broken"):
        query(lake, THERE[island].format(broken), **limits).arrow()
    assert "project.half" not in lake
    assert not [name for _, _, names in os.walk(tmp_path) for name in names]
