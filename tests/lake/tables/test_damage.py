"""Whichever stored bit has flipped, a read gives the true rows or is refused."""

import contextlib
import random
import shutil
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import omicwb as ow
from omicwb.kmers.model.rows import read_groups
from omicwb.lake.engine import verified_parts
from omicwb.lake.fs import files
from omicwb.lake.layout import FORMATS, Layout
from omicwb.lake.store import checksums, manifest, verified_file
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.table import PartFile, Table
from omicwb.lake.tables import block_cache, row_groups
from omicwb.lake.tables.sorted_parts import write_sorted
from support import ROOT, count_bytes, dna, fasta

ROWS = 3000


def simulated(rows=ROWS):
    numbers = np.random.default_rng(0)
    genes = [f"G{number:06d}" for number in range(rows)]
    return pa.table(
        {"gene": genes, "value": numbers.integers(0, 1 << 50, rows), "score": numbers.random(rows)}
    )


def forget_what_was_read():
    """Make the next read start as in a new process."""
    row_groups._remembered.cache_clear()
    verified_file._measured.cache_clear()
    verified_file._lookups.clear()
    block_cache.clear()


def drop_spans(url):
    """Leave a table with the checksum of each whole file only, as the first releases stored it."""
    old = Table.open(url).manifest
    parts = [
        replace(
            part, properties={k: x for k, x in part.properties.items() if k != checksums.PROPERTY}
        )
        for part in old.parts
    ]
    files.write_bytes(manifest.path_of(url, old.number), replace(old, parts=parts).encode())


@contextlib.contextmanager
def flipped(url, offset, bit):
    whole = files.read_bytes(url)
    data = bytearray(whole)
    data[offset] ^= 1 << bit
    files.write_bytes(url, bytes(data))
    forget_what_was_read()
    yield
    files.write_bytes(url, whole)


def assert_right_or_refused(url, readers, flips=12):
    """Half of the flips are near the end, where footers are. Most must be noticed."""
    expected, refused = [read() for read in readers], 0
    size, choice = files.size(url), random.Random(0)
    for number in range(flips):
        offset = choice.randrange(max(size - 1500, 0) if number % 2 else 0, size)
        with flipped(url, offset, choice.randrange(8)):
            for read, right in zip(readers, expected, strict=True):
                try:
                    assert read() == right, f"a flip at {offset} changed the result"
                except ow.StorageError as error:
                    assert url.rpartition("/")[2] in str(error)
                    refused += 1
    assert refused >= flips / 2


@given(st.lists(st.integers(0, 9000), min_size=1, max_size=8), st.data())
def test_any_range_is_read_exactly_or_its_damage_is_found(tmp_path_factory, sizes, data):
    content, tally = bytearray(), checksums.Tally()
    for size in sizes:
        content += (piece := random.Random(size).randbytes(size + 1))
        tally.add(piece, sorted(data.draw(st.sets(st.integers(0, size), max_size=3))))
    path = tmp_path_factory.getbasetemp() / "spans"
    file = PartFile(str(path), Part("spans", tally.size, 0, tally.crc32, tally.properties()))
    start = data.draw(st.integers(0, tally.size - 1))
    stop = data.draw(st.integers(start + 1, tally.size))

    def read():
        path.write_bytes(content)
        with file.reading() as source:
            source.seek(start)
            return source.read(stop - start)

    assert read() == content[start:stop]
    content[data.draw(st.integers(start, stop - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(ow.StorageError, match="checksum does not match"):
        read()


@pytest.mark.parametrize("has_spans", [True, False])
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("place", ["disk", "disk, by ranges", "s3"])
def test_rows(tmp_path, request, monkeypatch, place, format, has_spans):
    if place == "disk, by ranges":
        monkeypatch.setattr(verified_parts, "SMALL_TABLE_BYTES", 0)
    lake = ow.Lake(request.getfixturevalue("bucket") if place == "s3" else tmp_path)
    layout = Layout([["gene"]], format=format, group_rows=500)
    url = lake.save(simulated(), "project.t", layout=layout).url
    if not has_spans:
        drop_spans(url)
    table = lake["project.t"]
    readers = [
        lambda: lake.sql("SELECT sum(value), max(gene), max(score) FROM project.t").fetchall(),
        lambda: table.read({"gene": "G001234"}).to_pylist(),
    ]
    if place != "s3":
        readers += [
            lambda: lake.sql("SELECT count(*) FROM project.t WHERE score > 0.5").fetchall(),
            lambda: table.to_arrow(["value"]),
        ]
    assert_right_or_refused(table.files[0], readers, 4 if place == "s3" else 10)


def test_damage_is_neither_saved_nor_copied(tmp_path):
    lake = ow.Lake(tmp_path / "lake")
    table = lake.save(simulated(), "project.t")
    with flipped(table.files[0], table.bytes // 2, 0):
        for source in "FROM project.t ORDER BY value", table, table.to_dask():
            with pytest.raises(ow.StorageError, match="is damaged"):
                lake.save(source, "project.copy")
        assert "project.copy" not in lake
        assert [x.status for x in lake.backup(tmp_path / "copy", progress=False)] == ["failed"]


@pytest.mark.parametrize("has_spans", [True, False])
def test_kmers(tmp_path, has_spans):
    lake = ow.Lake(tmp_path / "lake")
    counted = count_bytes(tmp_path, fasta([genome := dna(4000)]), 21)
    stored = lake.save(counted, "project.kmers")
    if not has_spans:
        drop_spans(stored.url)
    table = ow.kmers.open(stored.url)
    readers = [
        lambda: table.to_arrow(),
        lambda: table[genome[:21]],
        lambda: lake.sql("SELECT sum(kmer), sum(count) FROM project.kmers").fetchall(),
    ]
    assert_right_or_refused(max(table.files, key=files.size), readers, 30)


def test_an_order_that_no_span_covers_is_verified_or_unused(tmp_path):
    table = count_bytes(tmp_path, fasta([dna(40_000)]), 21)
    stored = ow.Lake(tmp_path / "lake").save(table, "project.kmers")
    drop_spans(stored.url)
    file = Table.open(stored.url).parts[0]
    data = files.read_bytes(file.url)
    digit = data.index(b"[", data.index(b"omicwb.row_order")) + 1
    with flipped(file.url, digit, 1), pytest.raises(ow.StorageError, match="is damaged"):
        list(read_groups(table.spec, file))


def test_matrices(tmp_path):
    samples = {
        x: count_bytes(tmp_path, fasta([dna(2000, seed)]), 21, x) for seed, x in enumerate("ab")
    }
    matrix = ow.kmers.matrix(samples, output=tmp_path / "matrix")

    def read():
        return ow.kmers.open(tmp_path / "matrix").to_xarray().compute().to_dict()

    assert_right_or_refused(max(matrix.files, key=files.size), [read], 6)


@pytest.mark.parametrize("part", [0, 1], ids=["rows", "index"])
def test_texts(tmp_path, part):
    lake = ow.Lake(tmp_path)
    notes = {"note": [f"kinase {dna(30, number)}" for number in range(600)]}
    ow.polystore.text.save(lake, notes, "project.notes")

    def search():
        return ow.polystore.text.search(lake, "project.notes", "kinase").to_dict()

    assert_right_or_refused(lake["project.notes"].all_parts[part].url, [search])


def test_streams(tmp_path):
    lake = ow.Lake(tmp_path)
    rows = simulated().append_column("time", pa.array(range(ROWS), pa.timestamp("s")))
    ow.polystore.streams.Stream(lake, "project.readings", time="time").append(rows)
    readers = [lambda: lake.sql("FROM project.readings ORDER BY gene").fetchall()]
    assert_right_or_refused(lake["project.readings"].files[0], readers)


def test_json_lines(tmp_path):
    lake = ow.Lake(shutil.copytree(ROOT / "tests/lake-1", tmp_path / "lake"))
    table = lake["landing.edges"]
    assert_right_or_refused(table.files[0], [table.to_arrow], 6)


@pytest.mark.parametrize("format", FORMATS)
def test_a_look_up_on_s3_fetches_a_small_share(bucket, monkeypatch, format):
    layout = Layout([["gene"]], format=format)
    table = ow.Lake(bucket).save(simulated(400_000), "project.t", layout=layout)
    fetched, read_ranges = [], files.read_ranges

    def counted(requests):
        fetched.extend(len(buffer) for _, _, buffer in requests)
        read_ranges(requests)

    monkeypatch.setattr(files, "read_ranges", counted)
    monkeypatch.setattr(files, "open_read", None)
    assert len(table.read({"gene": "G123456"})) == 1
    assert 0 < sum(fetched) < table.bytes / 20  # ORC has 25 stripes


@pytest.mark.parametrize("format", FORMATS)
def test_a_recursive_glob_sees_each_row_once(tmp_path, format):
    lake, layout = ow.Lake(tmp_path), Layout([["gene"], ["value"]], format=format)
    lake.save(simulated(), "project.t", layout=layout)
    table = lake.save(simulated(), "project.t", layout=layout, force=True)
    assert sorted(map(str, tmp_path.rglob(f"*.{format}"))) == sorted(table.files)
    assert table.parts(1)
    with lake.writer("project.t", mode="append") as writer:
        assert write_sorted(writer.destination, 0, simulated(), layout)
        assert sorted(map(str, tmp_path.rglob(f"*.{format}"))) == sorted(table.files)
    if format == "parquet":
        query = f"SELECT count(*) FROM '{table.url}/**/*.parquet'"
        assert duckdb.connect().sql(query).fetchall() == [(ROWS,)]
