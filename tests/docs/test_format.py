"""What outsider.py makes of docs/format.md, set beside what went in, or what omicwb reads."""

import shutil
import subprocess
import sys
from collections import Counter
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr

import naive
import omicwb as ow
import outsider
from omicwb.lake.layout import Layout
from outsider import manifest_of, read_kmers, read_rows, spelled
from support import ROOT, TINY, count_bytes, counts_of, dna, fasta, reads, sizes

FORMAT_1, POLYSTORE = ROOT / "tests/format-1", ROOT / "tests/polystore"


def bag(table):
    return Counter(map(repr, table.to_pylist()))


def test_the_outsider_needs_no_omicwb():
    code = "import sys; sys.modules['omicwb'] = None; import outsider"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "tests", check=True)


@pytest.mark.parametrize("canonical", [True, False])
def test_a_new_kmer_table_of_many_parts(canonical, tmp_path):
    sequences = reads(30)
    with sizes(**TINY):
        table = count_bytes(tmp_path, fasta(sequences), 21, canonical=canonical)
    assert len(table.files) > 1
    assert read_kmers(tmp_path / "input.kmers") == naive.count(sequences, 21, canonical=canonical)


@pytest.mark.parametrize("name", [x.name for x in sorted(FORMAT_1.glob("[dp]*"))])
def test_a_released_kmer_table(name):
    folder = FORMAT_1 / name
    assert read_kmers(folder) == counts_of(ow.kmers.open(folder))


@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_a_table_in_two_orders_after_an_append(format, tmp_path):
    lake = ow.Lake(tmp_path)
    rows = pa.table(
        {"gene": ["TP53", "é", None], "site": ["a", "b", "a"], "pmids": [[1], [], None]}
    )
    layout = Layout(["gene", "site"], ["site"], ["gene"], format)
    lake.save(rows, "cruise.genes", layout=layout, taxon=9606)
    lake.save(rows, "cruise.genes", mode="append", taxon=9606)
    for order in 0, 1:
        found = read_rows(tmp_path / "project/cruise/genes--9606", order)
        assert bag(found) == bag(pa.concat_tables([rows, rows]))


def test_a_load_in_landing_and_master(tmp_path):
    lake = ow.Lake(tmp_path)
    lake.load("sif", ROOT / "examples/biology/signalling.sif", version="1.0-RC", taxon=9606)
    for zone in "landing", "master":
        found = read_rows(tmp_path / zone / "sif-1_0_rc-9606")
        assert found and bag(found) == bag(lake.table(f"{zone}.sif").to_arrow())


@pytest.mark.parametrize("folder", ["master/edges-9", "master/edges-10", "landing/edges-9"])
def test_a_released_lake_table(folder):
    table = ow.Lake(ROOT / "tests/lake-1").table(folder.replace("/", ".").replace("-", "_"))
    assert bag(read_rows(ROOT / f"tests/lake-1/{folder}-9606")) == bag(table.to_arrow())


def test_a_released_table_of_many_appends():
    rows = read_rows(ROOT / "tests/lake-2/project/project/t")
    assert rows["n"].to_pylist() == list(range(18))


def test_a_released_table_that_has_grown():
    rows = read_rows(ROOT / "tests/lake-3/project/project/t")
    assert rows.to_pydict() == {"n": [1, 2.5], "gene": [None, "TP53"]}


def test_checks_of_a_large_part(tmp_path):
    table = ow.Lake(tmp_path).save("SELECT hash(range) AS n FROM range(9000)", "project.t")
    assert "checks" in table.manifest.parts[0].properties
    assert bag(read_rows(tmp_path / "project/project/t")) == bag(table.to_arrow())


def test_a_registered_folder(tmp_path):
    (tmp_path / "old/tax_id=9606").mkdir(parents=True)
    pq.write_table(pa.table({"id": ["p1"]}), tmp_path / "old/tax_id=9606/x.parquet")
    ow.Lake(tmp_path).register(tmp_path / "old", "project.old")
    [folder] = tmp_path.glob("project/project/old*")
    assert read_rows(folder).to_pylist() == [{"id": "p1", "tax_id": 9606}]


def test_a_set_of_samples_in_a_lake(tmp_path):
    sequences = {"ana": dna(60, 1), "ben": dna(60, 2)}
    for name, text in sequences.items():
        (tmp_path / name).write_bytes(fasta([text]))
    (tmp_path / "sheet.csv").write_text("sample,r1,ph\nana,ana,6.5\nben,ben,7\n")
    study = ow.kmers.count_samples(tmp_path / "sheet.csv", 21, tmp_path / "study")
    ow.Lake(tmp_path).save(study, "project.study")
    folder = tmp_path / "project/project/study"
    properties = manifest_of(folder)["properties"]
    found = {
        (row["sample"], row["ph"], spelled(row["kmer"], properties)): row["count"]
        for row in read_rows(folder).to_pylist()
    }
    assert found == {
        (name, ph, kmer): count
        for name, ph in [("ana", 6.5), ("ben", 7)]
        for kmer, count in naive.count([sequences[name]], 21).items()
    }


def test_the_released_set_and_its_matrix():
    expected = {name: counts_of(x) for name, x in ow.kmers.open(FORMAT_1 / "set").items()}
    assert len(expected) == 2 and outsider.read_set(FORMAT_1 / "set") == expected
    assert outsider.read_matrix(FORMAT_1 / "matrix") == expected


def test_a_new_scaled_matrix(tmp_path):
    sequences = {"ana": reads(20), "ben": reads(20)[10:] + reads(5, seed=1)}
    tables = {x: count_bytes(tmp_path, fasta(y), 31, x) for x, y in sequences.items()}
    ow.kmers.matrix(tables, output=tmp_path / "matrix", scaled=3)
    place = outsider.placer(manifest_of(tmp_path / "matrix")["properties"])
    assert outsider.read_matrix(tmp_path / "matrix") == {
        name: {x: n for x, n in naive.count(some, 31).items() if place(x) % 2**32 < 2**32 // 3}
        for name, some in sequences.items()
    }


def test_the_released_array():
    found = outsider.read_array(POLYSTORE / "arrays-1/project/project/casts")
    assert found["cell count"].to_pylist() == [7, None, 2**60]
    assert found == ow.polystore.query(POLYSTORE / "arrays-1", "bdarray(project.casts)").arrow()


def test_a_new_array_of_every_type(tmp_path):
    values = {
        pa.bool_(): True,
        pa.int8(): -128,
        pa.uint32(): 2**32 - 1,
        pa.int64(): -(2**63),
        pa.uint64(): 2**64 - 1,
        pa.float32(): 0.5,
        pa.string(): "",
        pa.decimal128(5, 2): Decimal("-1.50"),
        pa.date32(): date(1969, 7, 20),
        pa.date64(): date(2018, 6, 25),
        pa.time32("s"): time(6, 30),
        pa.duration("ms"): timedelta(-1.5),
        pa.timestamp("ns"): datetime(2018, 6, 25, 20, 30),
    }
    columns = {f"a {x}": pa.array([y, None, y], x) for x, y in values.items()}
    rows = pa.table({"x": [-2, 0, 0], "y": [0.5, 0.5, 7.0]} | columns)
    ow.polystore.arrays.save(tmp_path, rows, "project.all", "[x=-2:1, y]")
    assert outsider.read_array(tmp_path / "project/project/all") == rows


def test_a_new_array_of_several_chunks_with_a_coordinate(tmp_path):
    heat = np.arange(2_400_000.0).reshape(1200, 2000)
    data = xr.Dataset({"heat": (["y", "x"], heat)}, {"lat": ("y", np.arange(1200) / 20)})
    kept = ow.polystore.arrays.filter(data, "heat % 99991 = 0")
    ow.polystore.arrays.save(tmp_path, kept, "project.grid")
    assert len(list(tmp_path.glob("project/project/grid/*/heat/c.*"))) > 1
    assert outsider.read_array(tmp_path / "project/project/grid").to_pylist() == [
        {"y": x // 2000, "x": x % 2000, "lat": x // 2000 / 20, "heat": x}
        for x in range(0, heat.size, 99991)
    ]


def test_the_released_text(tmp_path):
    # A query with a cast writes its times into the lake.
    lake, text = shutil.copytree(POLYSTORE / "text-1", tmp_path / "lake"), ow.polystore.text
    folder = lake / "project/project/log"
    assert read_rows(folder) == ow.polystore.query(lake, "bdrel(FROM project.log)").arrow()
    found = outsider.search_text(folder, "blooms")
    assert [x["depth"] for x in found] == [25]
    assert found[0]["score"] == pytest.approx(
        text.search(lake, "project.log", "blooms")["score"][0]
    )


def test_a_new_text_with_typeset_signs(tmp_path):
    rows = pa.table({"Rank": ["low NO\u2083", None, "\ufb01l\xadter"], "depth": [5, None, 75]})
    ow.polystore.text.save(tmp_path, rows, "project.log")
    assert read_rows(folder := tmp_path / "project/project/log") == rows
    for word, depth in ("NO3", 5), ("NO\u2083", 5), ("filter", 75):
        assert [x["depth"] for x in outsider.search_text(folder, word)] == [depth]


def test_the_released_stream():
    rows = outsider.read_stream(folder := POLYSTORE / "stream-1/project/cruise/feed")
    assert rows["n"].to_pylist() == [0, 100, 5, *range(100, 170)]
    assert rows.filter(rows["_late"])["n"].to_pylist() == [5]
    history = outsider.history_of(folder)
    assert {at: (x["number"], x["operation"]) for at, x in history.items()} == {
        at: (at, "revise" if at > 1 else "create") for at in range(1, 73)
    }


def test_a_new_stream_of_several_segments_that_widened(tmp_path):
    stream = ow.polystore.streams.Stream(tmp_path, "cruise.ctd", lateness="5s")
    seconds = np.arange(70_000) + np.random.default_rng(0).integers(10, size=70_000)
    rows = pa.table({"t": seconds.astype("M8[s]"), "depth": [*range(69_999), 0.5]})
    stream.append(rows[:10].cast(pa.schema({"t": pa.timestamp("s"), "depth": pa.int64()})))
    for some in (
        rows[10:69_000],
        rows[69_000:69_900],
        rows[69_900:],
    ):
        stream.append(some)
    stream.append(rows[:1])
    found = outsider.read_stream(folder := tmp_path / "project/cruise/ctd")
    assert len(manifest_of(folder)["parts"]) > 1 and found["_late"][-1].as_py()
    assert found.select(["t", "depth"]).cast(rows.schema) == pa.concat_tables([rows, rows[:1]])
