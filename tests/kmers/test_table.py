import gzip
import io
import json
import os
import random
import re
import shutil
from pathlib import Path

import dask.dataframe as dd
import duckdb
import pandas as pd
import pytest

import naive
import omicwb as ow
from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.resources import Resources
from omicwb.kmers.formats import export
from omicwb.kmers.model import pages
from omicwb.kmers.scan import entries, most_frequent
from omicwb.kmers.shuffle import plan
from support import ROOT, TINY, count_bytes, counts_of, dna, fasta, parse_dump, reads, sizes
from tables import from_counts

SEQUENCES = reads(200)


@pytest.fixture(scope="module", params=[21, 41])
def table(request, tmp_path_factory):
    with sizes(**TINY):
        return count_bytes(tmp_path_factory.mktemp("table"), fasta(SEQUENCES), request.param)


@pytest.fixture
def expected(table):
    return naive.count(SEQUENCES, table.k)


@pytest.fixture
def copy(table, tmp_path):
    return ow.kmers.open(shutil.copytree(table.path, tmp_path / "copy"))


def as_dict(frame):
    return dict(zip(frame["kmer"], frame["count"], strict=True))


def test_other_tools_open_it(table, expected):
    packed = {naive.pack(kmer): count for kmer, count in expected.items()}
    if table.k > 32:
        packed = {value.to_bytes(11): count for value, count in packed.items()}
    assert len(table.files) > 1
    assert as_dict(pd.read_parquet(table.path)) == packed
    assert as_dict(dd.read_parquet(table.files).compute()) == packed
    assert dd.read_parquet(table.path)["count"].sum().compute() == table.stats().total
    assert dict(duckdb.read_parquet(f"{table.path}/data-*/*.parquet").fetchall()) == packed


def test_frames(table, expected, monkeypatch):
    monkeypatch.setattr(export, "PARTITION_BYTES", 5000)
    assert as_dict(table.to_arrow().to_pydict()) == expected
    assert as_dict(table.to_pandas()) == expected
    assert table.to_dask().npartitions > len(table.files)
    assert as_dict(table.to_dask().compute()) == expected
    assert as_dict(table.to_dask(packed=True).compute()) == as_dict(table.to_pandas(packed=True))
    assert dict(table.histogram().itertuples(index=False)) == table.spectrum()


@pytest.mark.parametrize("n", [0, 1, 7, 500, 10**9])
def test_top_breaks_ties_alphabetically(table, expected, n):
    ranked = sorted(expected.items(), key=lambda row: (-row[1], row[0]))
    assert list(table.top(n).itertuples(index=False, name=None)) == ranked[:n]


@pytest.mark.parametrize("n", [30, 500, 10**9])
def test_a_top_too_large_for_memory_comes_in_batches(table, expected, monkeypatch, n):
    runner = Runner.local(2, "300MB", progress=False)
    monkeypatch.setattr(most_frequent, "COPIES", runner.task_memory // 400)
    batches = [rows.to_text() for rows in most_frequent.top_batches(table, n, runner)]
    best = sorted(expected.items(), key=lambda row: (-row[1], row[0]))[:n]
    assert b"".join(batches).decode() == "".join(f"{kmer}\t{count}\n" for kmer, count in best)


@pytest.mark.parametrize("k", [3, 21, 32, 33, 250])
@pytest.mark.parametrize("batch", [50, 10**5])
def test_sorted_dump(tmp_path, monkeypatch, k, batch):
    monkeypatch.setattr(plan, "sorting_rows", lambda *_: batch)
    leave_room_to_sort(monkeypatch, batch)
    sequences = [dna(1500)] + ["A" * (k * 3 // 4) + dna(k // 4 + 1, i) for i in range(400)]
    table = count_bytes(tmp_path, fasta(sequences), k)
    (tmp_path / "scratch").mkdir()
    counts = counts_of(table, sorted=True, scratch=tmp_path / "scratch")
    assert list(counts.items()) == sorted(naive.count(sequences, k).items())
    assert os.listdir(tmp_path / "scratch") == []


def leave_room_to_sort(monkeypatch, rows):
    """Make a sort in memory give way if a bucket has over about so many rows."""
    room = Resources.given(2).task_memory - entries.THREAD_MEMORY
    monkeypatch.setattr(entries, "SORTING_COPIES", room // (8 * rows))


@pytest.mark.parametrize(("k", "alphabet"), [(5, "dna"), (32, "dna"), (33, "dna"), (25, "protein")])
@pytest.mark.parametrize(("room", "spills"), [(1000, False), (0, True)])
def test_a_sort_in_memory_keeps_high_counts(tmp_path, monkeypatch, k, alphabet, room, spills):
    monkeypatch.setattr(entries, "FEW_HIGH_COUNTS", room)
    monkeypatch.setattr(entries, "RUN_BYTES", 800)
    chance, letters = random.Random(k), naive.LETTERS[alphabet].replace("X", "")
    edges = [2**bits + more for bits in (12, 15, 62) for more in (-2, -1, 0)]
    choices = [1, 9, 10, 99, 100, 2**63 - 1, *edges]
    stems = [dna(k, seed, letters) for seed in range(30)]
    kmers = [stem[:cut] + dna(k, cut, letters)[cut:] for stem in stems for cut in range(k)]
    counts = {kmer: chance.choice(choices) for kmer in kmers}
    table = from_counts(tmp_path, "counts", counts, alphabet=alphabet, canonical=False)
    dumped = counts_of(table, sorted=True, scratch=tmp_path / "scratch")
    assert list(dumped.items()) == sorted(counts.items())
    assert (tmp_path / "scratch").exists() == spills


@pytest.mark.parametrize(("most", "spills"), [(10**5, False), (2000, True)])
def test_a_sort_in_memory_has_many_runs_or_gives_way(tmp_path, monkeypatch, most, spills):
    leave_room_to_sort(monkeypatch, most)
    monkeypatch.setattr(entries, "RUN_BYTES", 2400)
    sequences = [dna(1500)] + ["AAAAAAA" + dna(14, i) for i in range(2500)]
    table = count_bytes(tmp_path, fasta(sequences), 21)
    counts = counts_of(table, sorted=True, threads=2, scratch=tmp_path / "scratch")
    assert list(counts.items()) == sorted(naive.count(sequences, 21).items())
    assert (tmp_path / "scratch").exists() == spills


def test_dump_to_files(table, expected, tmp_path):
    table.dump(tmp_path / "a.tsv.gz")
    assert parse_dump(gzip.decompress((tmp_path / "a.tsv.gz").read_bytes()).decode()) == expected
    with pytest.raises(ow.ConflictError, match="--force"):
        table.dump(tmp_path / "a.tsv.gz")
    table.dump(stream := io.BytesIO(), format="fasta", threads=1)
    records = re.findall(r">(\d+)\n(\w+)\n", stream.getvalue().decode())
    assert {kmer: int(count) for count, kmer in records} == expected


@pytest.mark.parametrize("name", ["a.tsv", "a.gz", "a.zst", "a.bz2", "a.png", "a.svg", "a.pdf"])
def test_force_replaces_only_our_own_files(table, tmp_path, name):
    path = tmp_path / name
    write = table.plot_histogram if name[-3:] in ("png", "svg", "pdf") else table.dump
    write(path)
    write(path, force=True)
    path.write_bytes(precious := gzip.compress(fasta(SEQUENCES)))
    with pytest.raises(ow.ConflictError, match="not this command's"):
        write(path, force=True)
    assert path.read_bytes() == precious


def test_dump_to_a_stream_that_takes_a_little_at_a_time(table, expected):
    taken = bytearray()

    class Slow(io.RawIOBase):
        def write(self, data):
            taken.extend(data[:100])
            return len(data[:100])

    table.dump(Slow())
    assert parse_dump(taken.decode()) == expected


def test_a_name_that_is_not_utf8(copy, expected, tmp_path):
    assert counts_of(ow.kmers.open(Path(copy.path).rename(tmp_path / "l\udce9"))) == expected


def test_tables_of_very_different_sizes_line_up(tmp_path):
    genome = dna(600_000)
    small = count_bytes(tmp_path, fasta([genome[1000:1300]]), 31, "small")
    with sizes(least_task_records=1000, batch_records=1000, group_rows=2000):
        large = count_bytes(tmp_path, fasta([genome]), 31, "large")
    assert (len(small.files), len(large.files) > 10) == (1, True)
    found = rows = 0
    for first, last in large.ranges():
        ours, theirs = (t.read_range(first, last)["kmer"].to_pylist() for t in (small, large))
        assert set(ours) <= set(theirs)
        found, rows = found + len(ours), rows + len(theirs)
    assert (found, rows) == (len(small), len(large))


def test_a_place_is_read_from_one_row_group(table, expected, monkeypatch):
    reading, read = pages.read_pages, []
    monkeypatch.setattr(pages, "read_pages", lambda *a: read.extend(a[1]) or reading(*a))
    for number, (kmer, count) in enumerate(list(expected.items())[:30], 1):
        place = naive.place(kmer)
        assert table.read_range(place, place).to_pylist() == [{"kmer": kmer, "count": count}]
        assert len(read) == number


def test_the_manifest(table):
    manifest = json.loads(Path(table.path, "_manifests/00000001.json").read_text())
    assert (manifest["format_version"], manifest["kind"]) == (1, "kmers")
    assert manifest["properties"]["total"] == 200 * (101 - table.k)
    assert manifest["provenance"]["inputs"][0]["records"] == 200
    assert [f"{table.path}/{part['path']}" for part in manifest["parts"]] == table.files
    table.verify()


def test_reprs_read_no_data(copy, tmp_path):
    renamed = ow.kmers.open(Path(copy.path).rename(tmp_path / "<b>"))
    for file in renamed.files:
        os.unlink(file)
    assert f"{len(copy):,} distinct" in repr(renamed)
    assert "&lt;b&gt;" in renamed._repr_html_()
    assert renamed.to_dask().npartitions == len(renamed.files)


@pytest.mark.parametrize("damage", ["flip", "cut", "remove", "swap"])
def test_a_damaged_part_is_never_read_as_data(copy, damage):
    part = Path(copy.files[1])
    data = bytearray(part.read_bytes())
    data[200] ^= 1
    changed = {"flip": data, "cut": data[:-20], "swap": Path(copy.files[2]).read_bytes()}
    part.write_bytes(changed[damage]) if damage in changed else part.unlink()
    for read in copy.to_arrow, copy.verify, lambda: counts_of(copy), lambda: copy.top(10**6):
        with pytest.raises(ow.StorageError, match=part.name):
            read()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 99', "upgrade omicwb"),
        ('"total": ', '"total": 1', "damaged"),
        ("}\n", "", "damaged"),
    ],
)
def test_a_newer_or_damaged_manifest_is_refused(copy, old, new, message):
    path = Path(copy.path, "_manifests/00000001.json")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ow.StorageError, match=message):
        ow.kmers.open(copy.path)


@pytest.mark.parametrize(
    ("name", "k", "alphabet"),
    [("dna31", 31, "dna"), ("dna45", 45, "dna"), ("protein5", 5, "protein")],
)
def test_format_1_still_opens(name, k, alphabet):
    folder = ROOT / "tests" / "format-1"
    table = ow.kmers.open(folder / name)
    expected = naive.count(naive.sequences_of((folder / "input.fasta").read_bytes()), k, alphabet)
    table.verify()
    assert counts_of(table) == expected
    place = naive.place(kmer := min(expected), alphabet, table.canonical)
    assert table.read_range(place, place)["kmer"].to_pylist() == [kmer]
