"""Arrays through xarray, Zarr, NetCDF, S3 and a cluster."""

import gc
import os
import shutil
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import fsspec
import h5netcdf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
import support
from cells import PLAIN
from omicwb.cli import main
from omicwb.errors import ConflictError, InputError, StorageError, UsageError
from omicwb.polystore import arrays, query
from omicwb.polystore.arrays import chunking, plans
from omicwb.polystore.arrays.convert import to_xarray

MOMENTS = st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1))
KINDS = PLAIN | {
    pa.string(): st.text(max_size=4),
    pa.duration("us"): st.timedeltas(timedelta(-9999), timedelta(9999)),
    pa.timestamp("ns"): MOMENTS,
    pa.timestamp("us", "Pacific/Honolulu"): MOMENTS,
    pa.decimal128(20, 3): st.decimals(-(10**16), 10**16, places=3),
}


@pytest.fixture
def lake(tmp_path):
    return ow.Lake(tmp_path / "lake")


@pytest.fixture
def large(monkeypatch):
    """A few hundred cells take every path that a billion would."""
    monkeypatch.setattr(chunking, "CHUNK_CELLS", 24)
    monkeypatch.setattr(plans, "SMALL", 10)
    monkeypatch.setattr(plans.Execution, "fits_in_memory", lambda self, size: False)


def grid():
    shape, dims = (4, 3, 5), ("time", "depth", "site")
    return xr.Dataset(
        {
            "salinity": (
                dims,
                np.linspace(30, 38, 60, dtype="f4").reshape(shape),
                {"units": "PSU"},
            ),
            "cells": (dims, np.arange(60, dtype="i4").reshape(shape)),
        },
        {
            "time": pd.date_range("2018-06-25", periods=4, freq="6h", unit="ns"),
            "depth": np.array([175.1, 25.3, 5.7], "f4"),
            "site": np.array(list("ebacd"), object),
            "lat": ("site", np.linspace(20, 24, 5)),
        },
        {"title": "simulated"},
    )


def zarr_of(stored):
    return xr.open_zarr(os.path.dirname(stored.files[-1]), consolidated=False)


@st.composite
def tables(draw):
    size, kinds = (
        draw(st.integers(0, 7)),
        draw(st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=4)),
    )
    values = [draw(st.lists(st.none() | KINDS[x], min_size=size, max_size=size)) for x in kinds]
    return pa.table(
        list(map(pa.array, values, kinds)), ["a b", "A/b", "empty", "zarr.json"][: len(kinds)]
    )


@settings(max_examples=25)
@given(tables(), st.sampled_from([2, 3, 100]), st.booleans())
def test_types_and_nulls_survive_xarray_and_zarr(tmp_path_factory, table, chunk, gaps):
    lake, schema = ow.Lake(tmp_path_factory.mktemp("lake")), "[i=-3:9]" if gaps else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunking, "CHUNK_CELLS", chunk * (1 + gaps))
        dataset = arrays.from_table(table, schema)
        stored = arrays.save(lake, dataset, "project.a")
        opened = arrays.open(lake, "project.a")
        for data in dataset, stored, opened, arrays.exact(opened).compute():
            assert arrays.to_batches(data).read_all().drop_columns("i").equals(table)


def test_empty_cells_are_not_nulls_and_whole_numbers_stay_whole(lake):
    table = pa.table({"x": [0, 1, 3], "n": [2**62 + 1, None, 7]})
    stored = arrays.save(lake, table, "project.a", "[x=0:3]")
    for source in arrays.from_table(table, "[x=0:3]"), arrays.open(lake, "project.a"), stored:
        dataset = arrays.exact(source)
        assert dataset["n"].values.tolist() == [2**62 + 1, 0, 0, 7]
        assert dataset["empty"].values.tolist() == [False, False, True, False]
        assert dataset["n_null"].values.tolist() == [False, True, True, False]
        for data in source, dataset:
            counts = arrays.aggregate(data, "count(*)", "count(n)", "sum(n)")
            assert [x.item() for x in counts.values()] == [3, 2, 2**62 + 8]
    with pytest.raises(InputError, match="a double would round"):
        arrays.open(lake, "project.a").compute()


def test_xarrays_own_mean_skips_what_is_missing(lake, tmp_path):
    table = pa.table({"x": [0, 1, 3], "n": [2, None, 7], "ok": [True, False, True]})
    table = table.append_column("byte", pa.array([255, 1, None], pa.uint8()))
    stored = arrays.save(lake, table, "project.a", "[x=0:3]")
    arrays.open(lake, "project.a").to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    for dataset in (
        arrays.open(lake, "project.a"),
        query(lake, "bdarray(project.a)").xarray(),
        zarr_of(stored),
        arrays.read(tmp_path / "a.nc"),
    ):
        assert [float(dataset[x].mean()) for x in ("n", "ok", "byte")] == pytest.approx(
            [4.5, 2 / 3, 128]
        )
        assert arrays.to_pandas(dataset.fillna(0))["n"].tolist() == [2, 0, 0, 7]
        assert arrays.to_pandas(dataset.coarsen(x=4).mean())["n"].tolist() == [4.5]
    assert float(arrays.filter(grid(), "cells > 57")["cells"].mean()) == 58.5


def test_a_stored_array_is_zarr_that_the_lake_looks_after(lake, tmp_path, large, capsys):
    stored = arrays.save(lake, grid().chunk(time=(1, 3)), "project.grid")
    xr.testing.assert_identical(zarr_of(stored), grid())
    assert arrays.open(lake, "project.grid")["salinity"].chunks
    assert main(["lake", "show", "project.grid", "--lake", lake.url]) == 0
    assert "salinity" in capsys.readouterr().out
    assert lake.ls()["kind"].tolist() == ["array"] and not lake.verify() and not lake.clean(0)
    lake.backup(tmp_path / "copy")
    first, second = [x for x in stored.files if "/cells/c" in x][:2]
    shutil.copyfile(first, f"{second}.new")
    os.replace(f"{second}.new", second)
    with pytest.raises(StorageError, match="checksum"):
        arrays.open(lake, "project.grid").compute()
    os.remove(second)
    with pytest.raises(StorageError, match="damaged, or replaced"):
        arrays.open(lake, "project.grid").compute()
    assert len(lake.verify()) == 1
    lake.restore(tmp_path / "copy")
    xr.testing.assert_identical(arrays.open(lake, "project.grid"), grid())
    lake.remove("project.grid")
    assert "project.grid" not in lake


def test_a_failed_save_leaves_the_old_array_and_no_files(lake, tmp_path, large):
    arrays.save(lake, grid(), "project.grid")
    before = sorted(Path(lake.url).rglob("c.*"))
    with pytest.raises(ConflictError):
        arrays.save(lake, grid(), "project.grid")
    with pytest.raises(InputError, match="overflow"):
        query(lake, "bdarray(apply(project.grid, x, cells * 200000000000000000))").save(
            "project.grid", force=True
        )
    (scratch := tmp_path / "scratch").mkdir()
    with pytest.raises(InputError, match="cell x=77"):
        rows = pa.table({"x": [*range(99), 77], "v": range(100)})
        arrays.save(lake, rows, "project.grid", "[x]", force=True, scratch=scratch)
    assert sorted(Path(lake.url).rglob("c.*")) == before and not os.listdir(scratch)
    arrays.save(
        lake, query(lake, "bdarray(project(project.grid, cells))"), "project.grid", force=True
    )
    xr.testing.assert_identical(arrays.open(lake, "project.grid"), grid()[["cells"]])


def test_scratch_lasts_as_long_as_a_lazy_result(tmp_path, large):
    values = arrays.sort(grid(), "cells desc", scratch=tmp_path)["cells"]
    gc.collect()
    assert values.chunks and values.values.tolist() == list(range(59, -1, -1))
    del values
    gc.collect()
    assert not os.listdir(tmp_path)


def test_on_s3_and_a_cluster(bucket, client, large, tmp_path, monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_CELLS", 30)
    lake = ow.Lake(f"{bucket}/lake")
    grid()[["cells"]].drop_vars(["depth", "site", "time"]).to_netcdf(
        tmp_path / "a.nc", engine="h5netcdf"
    )
    fsspec.filesystem("s3").put(str(tmp_path / "a.nc"), f"{bucket}/a.nc")
    arrays.save(lake, f"{bucket}/a.nc", "project.grid")
    text = (
        "bdarray(sort(window(filter(project.grid, lat > 20), 1,0, 0,0, 0,0, sum(cells) as s), s))"
    )
    found = query(lake, text, scratch=f"{bucket}/scratch").xarray()
    expected = grid()["cells"][..., 1:].rolling(time=2, min_periods=1).sum().values
    assert found["s"].values.tolist() == sorted(expected.ravel())
    assert any(
        "write_chunk" in x
        for x in client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    )
    assert not lake.verify()


WRITERS = {
    "3.nc": lambda x, path: x.to_netcdf(path, engine="scipy"),
    "4.nc": lambda x, path: x.to_netcdf(path, engine="h5netcdf"),
    "no-ending": lambda x, path: x.to_netcdf(path, engine="h5netcdf"),
    "2.zarr": lambda x, path: x.to_zarr(path, zarr_format=2),
    "3.zarr": lambda x, path: x.to_zarr(path, zarr_format=3, consolidated=False),
}


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_outside_files(lake, tmp_path, name, is_large, request, capsys):
    data = grid()
    data["cells"].encoding["_FillValue"] = 7
    data["salinity"].encoding = {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -1}
    data["salinity"][0, 0, 0] = np.nan
    WRITERS[name](data, tmp_path / name)
    if is_large:
        request.getfixturevalue("large")
    assert main(["array", "load", str(tmp_path / name), "project.a", "--lake", lake.url]) == 0
    assert "time=4, depth=3, site=5" in capsys.readouterr().out
    for found in arrays.open(lake, "project.a"), arrays.read(tmp_path / name):
        assert arrays.exact(found)["cells"].dtype == "i4"
        assert found["salinity"].attrs == {"units": "PSU"}
        assert np.flatnonzero(found["cells"].isnull()).tolist() == [7]
        xr.testing.assert_allclose(found["salinity"], data["salinity"], atol=0.13)


def test_files_are_joined_and_odd_ones_explained(lake, tmp_path):
    for at in range(4):
        grid().isel(time=[at]).to_netcdf(tmp_path / f"day{3 - at}.nc", engine="h5netcdf")
    xr.testing.assert_equal(arrays.read(tmp_path / "day*.nc"), grid())
    with pytest.raises(InputError, match="do not make one array"):
        arrays.read([tmp_path / "day0.nc"] * 2)
    grid().assign(log=("line", [1, 2])).to_netcdf(mixed := tmp_path / "mixed.nc", engine="scipy")
    with pytest.raises(UsageError, match=r"log and .*--variable"):
        arrays.save(lake, mixed, "project.a")
    assert list(arrays.read(mixed, "CELLS")) == ["cells"]
    grid().to_netcdf(tmp_path / "group.nc", group="ctd", engine="h5netcdf")
    xr.testing.assert_identical(arrays.read(tmp_path / "group.nc", group="ctd"), grid())
    (tmp_path / "cut3.nc").write_bytes(mixed.read_bytes()[:-90])
    (tmp_path / "cut4.nc").write_bytes((tmp_path / "day0.nc").read_bytes()[:-90])
    (tmp_path / "page.nc").write_text("<html>")
    (tmp_path / "folder").mkdir()
    for name in "cut3.nc", "cut4.nc", "page.nc", "absent.nc", "group.nc", "folder":
        with pytest.raises(InputError, match=name):
            arrays.save(lake, tmp_path / name, "project.a")


@pytest.mark.parametrize("is_large", [False, True])
def test_netcdf_as_instruments_write_it(tmp_path, lake, is_large, request):
    if is_large:
        request.getfixturevalue("large")
    variables = {
        "unwritten": ("f4", [4, 9.969209968386869e36], {"missing_value": np.float32(-9)}),
        "short": ("i2", [4, -32767], {}),
        "packed": ("i2", [8, -32767], {"scale_factor": 0.25, "add_offset": 2.0}),
        "wider": ("f4", [4, -9.99], {"missing_value": -9.99}),
        "spelled": ("i4", [4, -999], {"missing_value": "-999"}),
        "flagged": ("i2", [8, 250], {"valid_range": np.int16([0, 100]), "scale_factor": 0.5}),
        "unpacked": ("i2", [8, -32767], {"valid_range": [0.0, 5.0], "scale_factor": 0.5}),
        "unsigned": ("i1", [4, -2], {"_Unsigned": "true", "valid_max": np.int8(-6)}),
    }
    others = {
        "time": ("f4", [0.5, 1.5], {"units": "months since 1955-01-01"}),
        "sent": ("i4", [1, -2147483647], {"units": "days since 2000-01-01"}),
        "qc": ("S1", [b"1", b" "], {"_FillValue": np.bytes_(" ")}),
    }
    with h5netcdf.File(tmp_path / "a.nc", "w") as file:
        file.dimensions = {"time": 2}
        for name, (kind, values, notes) in (variables | others).items():
            fill = notes.pop("_FillValue", None)
            made = file.create_variable(
                name, ("time",), data=np.array(values, kind), fillvalue=fill
            )
            made.attrs.update(notes)
    stored = arrays.save(lake, tmp_path / "a.nc", "project.a")
    assert arrays.to_batches(stored).read_all().to_pydict() == {x: [4, None] for x in variables} | {
        "time": [0.5, 1.5],
        "sent": [datetime(2000, 1, 2), None],
        "qc": ["1", None],
    }


def test_a_models_calendar_is_text(tmp_path):
    times = "time", [0, 59], {"units": "days since 2000-01-01", "calendar": "360_day"}
    xr.Dataset({"v": ("time", [1, 2])}, {"time": times}).to_netcdf(
        tmp_path / "a.nc", engine="scipy"
    )
    assert arrays.read(tmp_path / "a.nc")["time"][1] == "2000-02-30 00:00:00"


@pytest.mark.parametrize("is_indexed", [True, False])
def test_a_kmer_matrix_is_an_array(lake, monkeypatch, is_indexed):
    matrix = ow.kmers.open_matrix(path := support.ROOT / "tests/format-1/matrix")
    counts = matrix.to_pandas()
    if not is_indexed:
        monkeypatch.setattr("omicwb.kmers.samples.matrix_arrays.MOST_INDEXED", 0)
        monkeypatch.setattr(to_xarray, "MOST_INDEXED", 0)
    lake.save(matrix, "project.matrix")
    arrays.save(lake, path, "project.copy")
    for name in "project.matrix", "project.copy":
        totals = query(lake, f"bdarray(aggregate({name}, sum(count) as n, sample))").df()
        assert dict(zip(totals["sample"], totals["n"], strict=True)) == counts.sum().to_dict()
        assert {*matrix.metadata} <= {*totals}
        top = query(lake, f"bdarray(sort(aggregate({name}, sum(count) as n, kmer), n desc))").df()
        assert dict(zip(top["kmer"], top["n"], strict=True)) == counts.sum(axis=1).to_dict()
    some = arrays.between(matrix, kmer=("C", "G"))
    assert sorted(some["kmer"].values) == sorted(x for x in counts.index if x[0] == "C")


def test_format_1_opens_and_a_newer_one_is_refused(monkeypatch):
    lake = ow.Lake(support.ROOT / "tests/polystore/arrays-1")
    rows = query(lake, "bdarray(project.casts)").arrow()
    assert rows.schema.field("time").type == pa.timestamp("us", "Pacific/Honolulu")
    assert rows.drop_columns("time").to_pydict() == {
        "cast": [1, 1, 2],
        "site": ["ALOHA", "Kahe", "ALOHA"],
        "cell count": [7, None, 2**60],
        "note": [None, "", "é"],
        "volume": [Decimal("1.50"), None, Decimal("2.25")],
        "day": [date(2018, 6, 25), None, date(2018, 6, 26)],
        "start": [time(6), None, time(7, 30)],
    }
    assert not lake.verify()
    monkeypatch.setattr("omicwb.polystore.arrays.storage.zarr_reader.VERSION", 0)
    with pytest.raises(StorageError, match="upgrade omicwb"):
        arrays.open(lake, "project.casts")


def test_a_sort_beyond_memory_changes_no_value(large):
    ticks = pa.array([5_000_000_001, 5_000_000_000, None, 3] * 20)
    rows = pa.table(
        {
            "time": ticks.cast(pa.timestamp("ns", "Pacific/Honolulu")),
            "wait": ticks.cast(pa.duration("ns")),
            "half": pa.array(np.arange(80, dtype="f2")),
            "cost": pa.array(map(Decimal, range(80)), pa.decimal256(40, 2)),
        }
    )
    ordered = arrays.to_batches(arrays.sort(rows, "time desc"), rows.column_names).read_all()
    assert ordered.equals(rows.sort_by([("time", "descending")]))
