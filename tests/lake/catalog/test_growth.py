"""An append may add columns and widen types, and no reader then gets a changed value."""

import datetime
import json
import shutil
from decimal import Decimal
from pathlib import Path

import dask.dataframe as dd
import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.layout import Layout
from support import ROOT

NOON = datetime.datetime(2024, 5, 1, 12)


@pytest.fixture
def lake(tmp_path):
    return ow.Lake(tmp_path / "lake")


def append(lake, rows, **options):
    return lake.save(rows, "project.t", mode="append", progress=False, **options)


def column(values, kind):
    return pa.table({"n": pa.array(values, kind)})


def rows_by_every_reader(lake):
    table = lake.table("project.t")
    rows = table.to_arrow().to_pylist()
    queried = lake.sql("FROM project.t").arrow()
    assert queried.to_pylist() == rows
    assert len(table.to_dask().compute()) == len(rows)
    return rows


@pytest.mark.parametrize("format", ["parquet", "orc"])
@pytest.mark.parametrize("place", ["tmp_path", "bucket"])
def test_a_new_column_is_null_in_older_rows(request, place, format):
    lake = ow.Lake(f"{request.getfixturevalue(place)}/lake")
    append(lake, {"gene": ["TP53"], "n": [1]}, format=format, sort="gene")
    before = lake.sql("FROM project.t")
    table = append(lake, {"tags": [["a"]], "N": [2.5], "gene": ["ATM"], "site": [3]})
    assert rows_by_every_reader(lake) == [
        {"gene": "TP53", "n": 1, "tags": None, "site": None},
        {"gene": "ATM", "n": 2.5, "tags": ["a"], "site": 3},
    ]
    assert table.read({"site": 3}, ["gene"]).to_pydict() == {"gene": ["ATM"]}
    assert table.to_arrow(["site"])["site"].to_pylist() == [None, 3]
    assert lake.sql("SELECT gene FROM project.t WHERE site IS NULL").fetchall() == [("TP53",)]
    assert before.fetchall() == [("TP53", 1)]
    assert lake.verify(progress=False) == lake.clean(0) == []


def test_a_scan_of_only_older_parts_has_the_new_column(lake):
    lake.save("SELECT 1 AS site, range AS n FROM range(300000)", "project.t", partition="site")
    append(lake, {"site": [2], "n": [0.5], "gene": ["ATM"]})
    query = "SELECT count(gene), max(n), typeof(max(gene)) FROM project.t WHERE site = 1"
    assert lake.sql(query).fetchall() == [(0, 299999, "VARCHAR")]
    assert lake.sql("SELECT n FROM project.t WHERE n = 0.5").fetchall() == [(0.5,)]


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        (column([1], pa.int8()), column([100], pa.int64()), pa.int8()),
        (column([1], pa.int64()), column([2.0], pa.float64()), pa.int64()),
        (column([1], pa.int8()), column([1 << 40], pa.int64()), pa.int64()),
        (column([255], pa.uint8()), column([-1], pa.int8()), pa.int16()),
        (column([1 << 53], pa.int64()), column([0.1], pa.float64()), pa.float64()),
        (column([0.5], pa.float32()), column([0.1], pa.float64()), pa.float64()),
        (column([7], pa.int8()), column([Decimal("0.25")], None), pa.decimal128(5, 2)),
        (column([Decimal("10.5")], None), column([Decimal("0.25")], None), pa.decimal128(4, 2)),
        (
            column([NOON], pa.timestamp("s")),
            column([NOON.replace(microsecond=1)], pa.timestamp("us")),
            pa.timestamp("us"),
        ),
    ],
)
@pytest.mark.parametrize("as_stream", [False, True])
def test_a_type_widens_only_for_a_value_that_needs_it(lake, old, new, kind, as_stream):
    append(lake, old)
    assert append(lake, new.to_reader() if as_stream else new).schema.types == [kind]
    assert rows_by_every_reader(lake) == old.to_pylist() + new.to_pylist()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"n": [(1 << 53) + 1]}, {"n": [0.5]}),
        ({"n": [0.5]}, {"n": [(1 << 53) + 1]}),
        (column([1 << 63], pa.uint64()), {"n": [-1]}),
        ({"n": [1]}, {"n": ["X"]}),
        ({"n": [True]}, {"n": [2]}),
        ({"n": [Decimal("0.5")]}, {"n": [0.25]}),
        ({"n": [NOON.date()]}, {"n": [NOON]}),
        ({"n": [1], "gene": ["ATM"]}, {"m": [1], "gene": ["ATM"]}),
    ],
)
def test_any_other_change_is_refused_by_its_column(lake, old, new):
    rows = append(lake, old).to_arrow()
    with pytest.raises(ow.InputError, match=r"its columns? n\b"):
        append(lake, new)
    assert lake.table("project.t").to_arrow().equals(rows)
    assert lake.clean(0) == []


def test_a_file_that_lacks_a_text_column_is_refused_as_an_append(lake, tmp_path):
    append(lake, {"gene": ["ATM"], "note": ["old"], "n": [1]})
    (tmp_path / "more.csv").write_text("gene,n\nTP53,2\n")
    with pytest.raises(ow.InputError, match="the rows lack its columns note"):
        append(lake, tmp_path / "more.csv")


def test_the_last_batch_or_partition_may_widen_a_type(lake):
    append(lake, {"n": [1]})
    append(lake, pa.table({"n": [2.0, 3.5]}).to_reader(1))
    frame = pd.DataFrame({"n": [4.0, 5.0], "k": [1.0, 1.5]})
    lake.save({"n": [1], "k": [1]}, "project.u")
    table = lake.save(dd.from_pandas(frame, 2), "project.u", mode="append", progress=False)
    assert [row["n"] for row in rows_by_every_reader(lake)] == [1, 2, 3.5]
    assert table.to_arrow().to_pydict() == {"n": [1, 4, 5], "k": [1, 1, 1.5]}
    assert table.schema.types == [pa.int64(), pa.float64()]


def overtaken(lake, monkeypatch, slow, fast):
    """Append `slow`, and have `fast` committed while it is being written."""
    finish = Writer.finish

    def after_the_other(*args, **options):
        monkeypatch.setattr(Writer, "finish", finish)
        append(lake, fast)
        return finish(*args, **options)

    monkeypatch.setattr(Writer, "finish", after_the_other)
    return append(lake, slow)


def test_writers_at_once_may_each_change_the_columns(lake, monkeypatch):
    append(lake, {"n": [1]})
    table = overtaken(lake, monkeypatch, {"n": [2], "a": ["x"]}, {"n": [0.5], "b": [True]})
    expected = {"n": [1, 0.5, 2], "b": [None, True, None], "a": [None, None, "x"]}
    assert table.to_arrow().to_pydict() == expected
    assert pd.read_parquet(table.files)["n"].tolist() == expected["n"]


@pytest.mark.parametrize("order", [1, -1])
def test_writers_at_once_cannot_round_each_others_numbers(lake, monkeypatch, order):
    append(lake, {"n": [1]})
    slow, fast = [{"n": [(1 << 53) + 1]}, {"n": [0.5]}][::order]
    with pytest.raises(ow.InputError, match="too large for a double"):
        overtaken(lake, monkeypatch, slow, fast)
    assert lake.table("project.t").to_arrow()["n"].to_pylist() == [1, *fast["n"]]


def test_other_tools_see_the_current_columns(lake, tmp_path):
    append(lake, {"n": [1]})
    append(lake, {"n": [1.5]})
    url = append(lake, {"n": [2], "gene": ["ATM"]}).url
    lake.backup(tmp_path / "copy", progress=False)
    for folder in url, f"{tmp_path}/copy/project/project/t":
        frame = pd.read_parquet(folder)
        assert (frame["n"].tolist(), frame["gene"].count()) == ([1, 1.5, 2], 1)
        total = duckdb.sql(f"SELECT sum(n) FROM '{folder}/data-*/*.parquet'")
        assert total.fetchall() == [(4.5,)]
    table = lake.save("SELECT n::VARCHAR AS text FROM project.t", "project.t", force=True)
    assert list(pd.read_parquet(url)) == ["text"]
    assert not table.manifest.has_grown


def test_only_a_table_that_has_grown_needs_a_newer_release(lake):
    append(lake, {"n": [1]})
    append(lake, {"n": [2]})
    append(lake, {"n": [2.5]})
    url = append(lake, {"n": [3]}).url
    manifests = sorted(Path(url, "_manifests").glob("*.json"))
    assert [json.loads(path.read_text())["format_version"] for path in manifests] == [1, 1, 3, 3]


def test_the_stored_table_that_has_grown_opens():
    rows = rows_by_every_reader(ow.Lake(ROOT / "tests/lake-3"))
    assert rows == [{"n": 1, "gene": None}, {"n": 2.5, "gene": "TP53"}]


NUMBERS = st.one_of(
    st.builds(pa.scalar, st.integers(-128, 127), st.just(pa.int8())),
    st.builds(pa.scalar, st.integers(0, (1 << 32) - 1), st.just(pa.uint32())),
    st.builds(pa.scalar, st.integers(-(1 << 60), 1 << 60)),
    st.builds(pa.scalar, st.floats(allow_nan=False, width=32), st.just(pa.float32())),
    st.builds(pa.scalar, st.floats(allow_nan=False)),
)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(NUMBERS, min_size=2, max_size=6))
def test_every_accepted_number_is_read_back_exactly(tmp_path_factory, numbers):
    lake, accepted = ow.Lake(tmp_path_factory.mktemp("lake")), []
    for number in numbers:
        try:
            append(lake, pa.table({"n": pa.repeat(number, 1)}), layout=Layout(["n", "-n"]))
            accepted.append(number.as_py())
        except ow.InputError:
            assert accepted
    assert [row["n"] for row in rows_by_every_reader(lake)] == accepted
    shutil.rmtree(lake.url)


@pytest.mark.parametrize("old", [1, 0.5, Decimal("0.5")])
@pytest.mark.parametrize("text", ["007", "1E3", "3.2e-412", "0x10"])
def test_text_that_a_number_would_respell_is_refused(lake, tmp_path, old, text):
    append(lake, {"gene": ["ATM"], "n": [old]})
    (tmp_path / "new.csv").write_text(f"gene,n\nTP53,{text}\n")
    for rows in {"gene": ["TP53"], "n": [text]}, tmp_path / "new.csv":
        with pytest.raises(ow.InputError, match=r"its column n .* as text"):
            append(lake, rows)
    assert lake.table("project.t").rows == 1


def test_text_that_is_plainly_a_number_is_appended(lake):
    append(lake, {"n": [0.5]})
    table = append(lake, {"n": ["100", "2.50", "-3.0", None]})
    assert table.to_arrow()["n"].to_pylist() == [0.5, 100, 2.5, -3, None]
