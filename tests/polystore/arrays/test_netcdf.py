"""NetCDF's groups, missing values, dates and text, in memory and in chunks."""

from datetime import datetime

import h5netcdf
import h5py
import numpy as np
import pytest
import xarray as xr

import omicwb as ow
from omicwb.polystore import arrays
from omicwb.polystore.arrays import plans

UNWRITTEN = 9.969209968386869e36


@pytest.fixture(params=["small", "large"])
def loaded(request, tmp_path, monkeypatch):
    """Give a function that stores a file as an array, and returns its columns."""
    if request.param == "large":
        monkeypatch.setattr(plans, "SMALL", 0)

    def columns(name="a.nc", **options):
        stored = arrays.save(tmp_path / "lake", tmp_path / name, "project.a", force=True, **options)
        return arrays.to_batches(stored).read_all().to_pydict()

    return columns


def add(group, name, dimensions, values, kind=None, **notes):
    made = group.create_variable(name, dimensions.split(), data=np.array(values, kind))
    made.attrs.update(notes)


def test_missing_values_in_dates_and_unsigned_numbers(tmp_path, loaded):
    model = {"units": "days since 2000-01-01", "calendar": "360_day"}
    unsigned = {"_Unsigned": "true"}
    variables = {
        "float": ("f8", [-999, 59], model | {"missing_value": -999}, "2000-02-30 00:00:00"),
        "nan": ("f8", [np.nan, 59], model, "2000-02-30 00:00:00"),
        "whole": ("i4", [-2147483647, 59], model, "2000-02-30 00:00:00"),
        "early": (
            "i4",
            [-2147483647, 146097],
            {"units": "days since 1600-01-01"},
            datetime(2000, 1, 1),
        ),
        "byte": ("i1", [-1, -56], unsigned | {"missing_value": np.int16(255)}, 200),
        "short": ("i2", [-1, -2], unsigned | {"missing_value": np.int32(65535)}, 65534),
        "ranged": ("i1", [-1, -56], unsigned | {"valid_range": np.int16([0, 250])}, 200),
        "signed": ("u1", [255, 254], {"_Unsigned": "false", "missing_value": -1}, -2),
        "age": ("f4", [UNWRITTEN, 7], {"units": "days since inoculation"}, 7),
        "noon": ("f4", [UNWRITTEN, 7], {"units": "hours since 12:00"}, 7),
        "cast": ("f4", [UNWRITTEN, 7], {"units": "seconds since cast 1042 began"}, 7),
    }
    with h5netcdf.File(tmp_path / "a.nc", "w") as file:
        file.dimensions = {"x": 2}
        for name, (kind, values, notes, _) in variables.items():
            add(file, name, "x", values, kind, **notes)
    assert loaded() == {"x": [0, 1]} | {x: [None, y[-1]] for x, y in variables.items()}


@pytest.mark.parametrize(
    ("kind", "fill", "notes", "label"),
    [
        ("f4", UNWRITTEN, {}, 5),
        ("i4", -2147483647, {}, 5),
        ("f8", UNWRITTEN, {"units": "days since 2000-01-01"}, datetime(2000, 1, 6)),
        (
            "f8",
            UNWRITTEN,
            {"units": "days since 2000-01-01", "calendar": "noleap"},
            "2000-01-06 00:00:00",
        ),
    ],
)
def test_an_unwritten_coordinate_is_null(tmp_path, loaded, kind, fill, notes, label):
    with h5netcdf.File(tmp_path / "a.nc", "w") as file:
        file.dimensions = {"x": 3}
        add(file, "x", "x", [5, fill, fill], kind, **notes)
        add(file, "v", "x", [1, 2, 3])
    assert loaded() == {"x": [label, None, None], "v": [1, 2, 3]}


def test_a_group_is_chosen_and_has_its_parents_coordinates(tmp_path, loaded):
    with h5netcdf.File(tmp_path / "a.nc", "w") as file:
        file.dimensions = {"depth": 2}
        add(file, "depth", "depth", [5, 25])
        add(file, "lat", "", 22.75)
        add(file.create_group("ctd/down"), "heat", "depth", [25, 24], coordinates="/lat")
        nets = file.create_group("nets")
        nets.dimensions = {"depth": 2}
        add(nets, "krill", "depth", [3, 4])
    for group in None, "absent":
        with pytest.raises(ow.InputError, match=r"/, /ctd/down, /nets, .*--group"):
            loaded(group=group)
    assert loaded(group="ctd/down") == {"depth": [5, 25], "lat": [22.75] * 2, "heat": [25, 24]}
    assert loaded(group="/nets") == {"depth": [0, 1], "krill": [3, 4]}
    assert loaded(group="/")["lat"] == loaded(variables="lat")["lat"] == [22.75]


def test_the_groups_of_zarr_likewise(tmp_path, loaded):
    xr.Dataset({"v": ("x", [1, 2])}, {"x": [5, 25]}).to_zarr(tmp_path / "z", consolidated=False)
    xr.Dataset({"w": ("x", [3, 4])}).to_zarr(tmp_path / "z", group="g", consolidated=False)
    with pytest.raises(ow.InputError, match="--group"):
        loaded("z")
    assert loaded("z", group="g") == {"x": [5, 25], "w": [3, 4]}


def test_text_that_is_not_utf_8_loses_no_byte(tmp_path, loaded, caplog):
    letters = np.frombuffer("BaléKahe".encode("latin-1"), "S1").reshape(2, 4)
    with h5netcdf.File(tmp_path / "a.nc", "w") as file:
        file.dimensions = {"x": 2, "letter": 4}
        add(file, "site", "x letter", letters)
        add(file, "declared", "x letter", letters, _Encoding="latin-1")
        add(file, "heat", "x", [25, 24], units=np.bytes_("°C".encode("latin-1")))
    found = loaded()
    assert found["site"] == ["Bal\\xe9", "Kahe"]
    assert "--encoding" in caplog.text
    said = loaded(encoding="latin-1")
    assert found["declared"] == said["site"] == ["Balé", "Kahe"]


def test_strings_that_are_not_utf_8_lose_no_byte(tmp_path, loaded, caplog):
    with h5netcdf.File(tmp_path / "a.nc", "w") as file:
        file.dimensions = {"site": 3}
        for name in "site", "ship":
            file.create_variable(name, ["site"], h5py.string_dtype())
        file["ship"].attrs["missing_value"] = "NA"
    with h5py.File(tmp_path / "a.nc", "a") as file:
        file["site"][:] = ["Balé".encode("latin-1"), b"Kahe ", b"ALOHA"]
        file["ship"][:] = ["Håkon".encode(), b"NA", b""]
    ships = ["Håkon", None, ""]
    assert loaded() == {"site": ["Bal\\xe9", "Kahe ", "ALOHA"], "ship": ships}
    assert "--encoding" in caplog.text
    assert loaded(encoding="latin-1") == {"site": ["Balé", "Kahe ", "ALOHA"], "ship": ships}
