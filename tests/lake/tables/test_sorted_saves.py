"""A sorted save gives the same values whether Arrow or DuckDB sorts them."""

import numpy as np
import pyarrow as pa
import pytest

import omicwb as ow
from omicwb.lake.tables import sort_order


@pytest.fixture(params=["arrow", "duckdb"])
def lake(request, tmp_path, monkeypatch):
    if request.param == "duckdb":
        monkeypatch.setattr(sort_order, "SMALL_SORT_ROWS", 1)
        monkeypatch.setattr(sort_order, "HELD_ROWS", 1)
    return ow.Lake(tmp_path)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([1001, 1, None], pa.duration("ns")),
        pa.array([1001, 1, None], pa.timestamp("ns", "Europe/Oslo")),
        pa.array([1001, 1, None], pa.time64("ns")),
        pa.array([[1001], [], None], pa.list_(pa.duration("ns"))),
        pa.array([{"t": 1001}, {"t": None}, None], pa.struct({"t": pa.timestamp("ns", "UTC")})),
        pa.array([[("t", 1001)], [], None], pa.map_(pa.string(), pa.duration("ns"))),
        pa.array(np.array([0.1, 2, 3], np.float16)),
    ],
    ids=lambda column: str(column.type),
)
def test_a_sort_changes_no_value(lake, column):
    rows = pa.table({"key": [3, 2, 1], "value": column})
    assert lake.save(rows, "project.t", sort=["key"]).to_arrow() == rows.take([2, 1, 0])
