"""AFL's expressions, schemas and errors, and the Python calls."""

import re
import subprocess
import sys
from datetime import date
from decimal import Decimal

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr

import support
from omicwb.errors import InputError, OmicwbError
from omicwb.polystore import arrays, query
from omicwb.polystore.arrays.operators import afl

ROWS = pa.table(
    {
        "site": ["b", "a", "b"],
        "depth": pa.array([5.1, 5.1, 25.3], pa.float32()),
        "time": pa.array([0, 3600, 86400], pa.timestamp("s", "Pacific/Honolulu")),
        "n": pa.array([200, None, 7], pa.uint8()),
        "big": pa.array([2**64 - 1, 0, 5], pa.uint64()),
        "Ocean Temp": [-1.5, float("nan"), 2.5],
    }
)


@pytest.fixture
def ask(tmp_path):
    tables = {"t": ROWS, "a": arrays.from_table(ROWS, "[site, depth]")}
    return lambda text, **more: query(tmp_path, text, tables=tables | more)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("n + n * 2 - -1", [601, None, 22]),
        ("n / 2", [100, None, 3.5]),
        ("1 / (n - 7)", [1 / 193, None, float("inf")]),
        ("-n % 3", [-2, None, -1]),
        ("n % 0", [None, None, None]),
        ('sqrt("ocean temp" - 1.5)', [None, None, 1]),
        ('"Ocean Temp" is not null', [True, False, True]),
        ('round("Ocean Temp")', [-2, None, 3]),
        ("depth = 5.1", [True, True, False]),
        ("big > 5", [True, False, False]),
        ("big > 0.5", [True, False, True]),
        ("n > 10 or true", [True, True, True]),
        ("n > 10 AND null", [None, None, False]),
        ("n not in (7, 8)", [True, None, False]),
        ("coalesce(n, -1)", [200, -1, 7]),
        ("greatest(n, 9.5)", [200, 9.5, 9.5]),
        ("iif(n > 10, 'many', upper(site))", ["many", "A", "B"]),
        ("regex(site, '^a') or substr('it''s', 2, 1) <> ''''", [False, True, False]),
        ("time >= '1970-01-01 01:00'", [False, True, True]),
        ("time = '1969-12-31T14:00-10:00'", [True, False, False]),
        ("date(time)", [date(1969, 12, 31), date(1969, 12, 31), date(1970, 1, 1)]),
        ("seconds(time - '1970-01-01') / 3600 + hour(time)", [14, 16, 38]),
        ("pow(2, i) + log10(100) + int64('3')", [6, 7, 9]),
        ("null", [None, None, None]),
        pytest.param(" + ".join(["i"] * 1500), [0, 1500, 3000], id="long"),
    ],
)
def test_expressions(ask, formula, expected):
    assert ask(f"bdarray(apply(t, x, {formula}))").arrow()["x"].to_pylist() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("filter(a, ^nn > 1)", "no nn; it has site, depth"),
        ("filter(a, site ^> 1)", "cannot take string and int64"),
        ("^filter(a, n + 1)", "true or false"),
        ("filter(a, n > ^> 1)", "did not expect"),
        ("filter(a, time ^< '25/06/2018')", "not a time"),
        ("filter(a, ^__import__('os'))", "no function"),
        ("apply(a, x, ^sqrt(1, 2))", "takes 1 argument"),
        ("apply(a, x, n ^* 9000000000000000000)", "overflow"),
        ("apply(a, ^n, 1)", "already"),
        ("^subarray(a, 1)", "one of scan"),
        ("^filter(a)", "write it as filter(A, condition)"),
        ("aggregate(a, sum(n), ^n)", "not a dimension"),
        ("aggregate(t, ^avg(site))", "cannot take site"),
        ("aggregate(t, sum(n ^+ 1))", "apply gives"),
        ("^aggregate(t, sum(big))", "does not fit 64 bits"),
        ("^window(a, 1, 1, avg(n))", "each of site, depth"),
        ("^window(t, 1, -1, avg(n))", "from 0 up"),
        ("^between(a, 1, 2, 3, 4)", "site holds string"),
        ("^cross_join(a, t, site, i)", "cannot be matched"),
        ("cross_join(a as p, a as q, p.site, ^p.depth)", "one dimension of each"),
        ("^redimension(a, <n> [site])", "the cell site=b"),
        ("redimension(t, <site> [^n])", "missing values"),
        ("redimension(t, <site> [^big=0:9])", "outside its bounds"),
        ("redimension(t, <n> [^i=0:999999999999])", "too many cells"),
        ("redimension(t, <n> [site, ^dept])", "no dept"),
        ("redimension(t, <^n:int64 not null> [i])", "missing values"),
        ("redimension(t, '<n:^integral> [i]')", "no type"),
        ("^redimension(t, <n:int8> [i])", "cannot hold exactly"),
        ("redimension(t, <n> [i=0:*,^0,0])", "chunk,overlap"),
        ("bdcast(bdrel(select site, n from t), c, '<n:int64> [^i=0:*]', array)", "lacks site"),
        ("scan(" * afl.MOST_NESTED + "^scan(a)" + ")" * afl.MOST_NESTED, "nest more than"),
    ],
)
def test_errors_point_at_their_place(ask, text, cause):
    with pytest.raises(OmicwbError, match=re.escape(cause)) as error:
        ask(f"bdarray({text.replace('^', '')})").arrow()
    assert str(error.value).startswith(f"line 1, column {text.index('^') + 9}:")


def test_decimals_and_halves_compare_as_they_print():
    rows = pa.table({"x": [Decimal("1.10"), Decimal("2.30")], "h": np.array([1, 2], "f2")})
    assert arrays.between(arrays.from_table(rows, "[x]"), x=(1.1, 2.3)).sizes == {"x": 2}
    assert arrays.to_pandas(arrays.filter(rows, "x = 2.3 and h > 1"))["i"].tolist() == [1]


def test_what_empty_cells_hold_causes_no_error(ask):
    rows = ask("bdarray(apply(filter(t, n < 10), x, n * 1000000000000000000))").arrow()
    assert rows["x"].to_pylist() == [7 * 10**18]


@pytest.mark.parametrize(
    "schema",
    ["<v:int32> [x=1:3,2,0, y=*:*,1,1]", "<V:INT32 NULL>[x=1:*:0:2; y=-1:0]", "[x=1:3, y=-1:*]"],
)
def test_schemas(schema):
    found = arrays.from_table({"x": [3, 1], "y": [-1, 0], "v": [5, 6]}, schema)
    assert (found["x"].values.tolist(), found["y"].values.tolist()) == ([1, 2, 3], [-1, 0])
    assert next(iter(found.values())).fillna(0).values.tolist() == [[0, 6], [0, 0], [5, 0]]


def test_joins_match_labels_of_other_types_and_rename_what_clashes(ask):
    light = xr.Dataset({"n": ("z", [1, 2, 3])}, {"z": [25.3, 9, 5.1]})
    text = "bdarray(apply(cross_join(a, light as b, b.z, a.depth), x, a.n + b.n))"
    found = ask(text, light=light).arrow().select(["b_n", "x"]).to_pydict()
    assert found == {"b_n": [3, 3, 1], "x": [None, 203, 8]}
    with pytest.raises(InputError, match="twice"):
        ask(text, light=light.assign_coords(z=[5.1, 5.1, 9])).arrow()
    tides = arrays.from_table(
        {"time": pa.array([3600000], pa.timestamp("ms", "UTC")), "h": [2]}, "[time]"
    )
    joined = arrays.cross_join(arrays.from_table(ROWS, "[time]"), tides, on="time")
    assert arrays.to_pandas(joined)[["site", "h"]].values.tolist() == [["a", 2]]


def test_python_calls_agree_with_xarray_and_stay_lazy():
    times = pd.date_range("2018-06-25", periods=6)
    values = np.random.default_rng(0).normal(size=(6, 4))
    heat = xr.DataArray(values, {"time": times, "lat": [30.0, 20, 10, 0]}, name="heat")

    def refuse(*args, **options):
        raise AssertionError("computed too soon")

    with dask.config.set(scheduler=refuse):
        lazy = arrays.between(
            arrays.scan(heat.chunk(time=4)), time=(times[1], times.values[4]), lat=(10, None)
        )
        lazy = arrays.filter(arrays.apply(lazy, twice="heat * 2", more="twice + lat"), "heat > -1")
        lazy = arrays.window(arrays.project(lazy, "more"), "avg(more) as m", time=(1, 0))
    part = heat[1:5, :3]
    more = (part * 2 + part["lat"]).where(part > -1)
    expected = more.rolling(time=2, min_periods=1).mean().where(part > -1)
    xr.testing.assert_allclose(lazy["m"].drop_vars("empty", errors="ignore"), expected)
    xr.testing.assert_allclose(
        arrays.aggregate(lazy, "max(m)", by="lat")["m_max"], expected.max("time")
    )
    assert arrays.sort(heat, "heat desc")["heat"].values.tolist() == sorted(values.ravel())[::-1]
    xr.testing.assert_equal(arrays.redimension(heat, "[lat, time]")["heat"], heat.T.sortby("lat"))


@pytest.mark.parametrize(
    ("dims", "test"),
    [
        ("site, depth", "site = 'b' and depth > 6"),
        ("time", "time >= '1970-01-02 00:00+00'"),
        ("i=5:*", "i in (7, 9)"),
    ],
)
def test_tests_of_dimensions_give_the_same_rows_in_sql(ask, dims, test):
    rows = ask(f"bdrel(select n from c where {test})", c=arrays.from_table(ROWS, f"[{dims}]"))
    assert rows.arrow()["n"].to_pylist() == [7]


def test_a_small_array_needs_no_dask_zarr_or_xarray():
    code = """if 1:
        import sys, omicwb as ow
        from omicwb.polystore import islands, language
        from omicwb.polystore.execution import executor
        scope = language.parse("bdarray(aggregate(filter(project.casts, cast < 2), count(*)))")
        with executor.reading(scope, islands.Context(ow.Lake(sys.argv[1]))) as (_, batches):
            assert next(batches).to_pylist() == [{"count": 2}]
        assert not {"dask", "zarr", "xarray"} & set(sys.modules)
    """
    lake = support.ROOT / "tests/polystore/arrays-1"
    subprocess.run([sys.executable, "-c", code, lake], check=True)
