"""`matrix` and `compare`, against plain dicts and against kmc_tools."""

import gzip
import io
import math
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
import omicwb as ow
import support
from omicwb.cli import main
from omicwb.kmers.samples import matrix_arrays, matrix_writer, matrix_zarr
from omicwb.lake.fs import files

READS = support.reads(150, 70, 1500)
SHARES = {"a": READS[:60], "b": READS[40:100] * 2, "c d": READS[90:]}
COUNTS = {name: naive.count(reads, 21) for name, reads in SHARES.items()}


def make_set(folder, samples, k, metadata=None, **options):
    for name, sequences in samples.items():
        (folder / f"{name}.fa").write_bytes(support.fasta(sequences))
    paths = [str(folder / f"{name}.fa") for name in samples]
    sheet = pd.DataFrame({"sample": list(samples), "r1": paths} | (metadata or {}))
    with support.sizes(**support.TINY):
        return ow.kmers.count_samples(sheet, k, folder / "set", **options)


def cells_of(matrix):
    return {key: count for key, count in matrix.to_pandas().stack().items() if count}


def naive_cells(counts, fewest=1, most=99, least=1):
    kept = {name: {x: n for x, n in one.items() if n >= least} for name, one in counts.items()}
    return {
        (kmer, name): count
        for name, one in kept.items()
        for kmer, count in one.items()
        if fewest <= sum(kmer in other for other in kept.values()) <= most
    }


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    metadata = {"site": ["gut", None, "gut"], "ph": [6.5, 7, None], "count": [1, 2, 3]}
    return make_set(tmp_path_factory.mktemp("study"), SHARES, 21, metadata)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(matrix_writer, "LEAST_GROUP_ROWS", 150)
    monkeypatch.setattr(matrix_arrays, "CHUNK_CELLS", 1000)
    with support.sizes(**support.TINY):
        yield


@settings(max_examples=12)
@given(
    shape=st.sampled_from([(3, "dna"), (13, "dna"), (32, "dna"), (45, "dna"), (6, "protein")]),
    picks=st.lists(st.lists(st.sampled_from(READS[:25]), max_size=12), min_size=2, max_size=5),
    least=st.integers(1, 2),
    fewest=st.integers(1, 2),
    most=st.integers(2, 5),
)
def test_against_plain_dicts(tmp_path_factory, shape, picks, least, fewest, most):
    (k, alphabet), samples = shape, {f"s{i}": reads for i, reads in enumerate(picks)}
    tables = make_set(tmp_path_factory.mktemp("t"), samples, k, alphabet=alphabet)
    counts = {name: naive.count(reads, k, alphabet) for name, reads in samples.items()}
    with support.sizes(**support.TINY):
        matrix = ow.kmers.matrix(tables, min_count=least, min_samples=fewest, max_samples=most)
        result = ow.kmers.compare(tables, min_count=least)
    assert cells_of(matrix) == naive_cells(counts, fewest, most, least)
    assert matrix.to_xarray()["count"].to_pandas().equals(matrix.to_pandas()) or not matrix.shape[0]
    counts = {name: {x: n for x, n in one.items() if n >= least} for name, one in counts.items()}
    for row in result.to_pandas().itertuples():
        a, b = counts[row.a], counts[row.b]
        assert row.shared == len(a.keys() & b.keys())
        if not a or not b:
            assert math.isnan(row.bray_curtis)
            continue
        jaccard, totals = row.shared / len(a | b), (sum(a.values()), sum(b.values()))
        gap = sum(abs(a.get(x, 0) / totals[0] - b.get(x, 0) / totals[1]) for x in a | b) / 2
        mash = min(-math.log(2 * jaccard / (1 + jaccard)) / k, 1) if jaccard else 1
        ani = (row.shared / min(len(a), len(b))) ** (1 / k)
        assert row[4:] == pytest.approx(
            (jaccard, row.shared / len(a), row.shared / len(b), gap, mash, ani), abs=1e-12
        )


def test_equal_proportions_are_exactly_no_distance(tmp_path):
    result = ow.kmers.compare(make_set(tmp_path, {"x": READS[:9], "y": READS[:9] * 3}, 21))
    for metric in "jaccard", "containment", "bray-curtis", "mash", "ani":
        assert not result.distances(metric).to_numpy().any()


def test_against_kmc_tools(tmp_path):
    kmc, tools = support.program("kmc"), support.program("kmc_tools")
    data = gzip.decompress(support.outside("reads/SRR094926_10k.fasta.gz").read_bytes())
    reads = [read for read in naive.sequences_of(data) if "N" not in read]
    tables = {}
    for name, some in ("a", reads[:6000]), ("b", reads[4000:]):
        tables[name] = support.count_bytes(tmp_path, support.fasta(some), 21, f"{name}.fa")
        command = [kmc, "-k21", "-ci1", "-fa", "-m2", "-t1", "-n64", f"{name}.fa", name, "."]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    for command in "simple a b intersect both -ci1", "transform both dump both.txt":
        subprocess.run([tools, "-t1", *command.split()], cwd=tmp_path, check=True)
    both = support.parse_dump((tmp_path / "both.txt").read_text())
    assert ow.kmers.compare(tables).shared.loc["a", "b"] == len(both) > 100_000
    assert ow.kmers.matrix(tables, min_samples="100%").to_pandas().min(axis=1).to_dict() == both


def test_scaled_keeps_the_kmers_of_a_fixed_hash(study):
    kept = {x: n for x, n in naive_cells(COUNTS).items() if naive.place(x[0]) % 2**32 < 2**32 // 7}
    assert cells_of(ow.kmers.matrix(study, scaled=7)) == kept != {}


def test_xarray_is_lazy_and_labelled(study, tmp_path, small_pieces, monkeypatch):
    matrix = ow.kmers.matrix(study, output=tmp_path / "m")
    data = ow.kmers.open(tmp_path / "m").to_xarray()
    assert len(data["count"].chunks[0]) > 2
    assert data["count"].to_pandas().equals(matrix.to_pandas())
    monkeypatch.setattr(matrix_arrays, "MOST_INDEXED", 10)
    with monkeypatch.context() as patch:
        patch.setattr(matrix_arrays.CellReader, "read", None)
        data = matrix.to_xarray()
    assert data.set_xindex("kmer")["count"].to_pandas().to_dict() == matrix.to_pandas().to_dict()
    assert data["site"].values.tolist() == ["gut", "", "gut"]
    assert data["sample_count"].values.tolist() == [1, 2, 3]
    totals = data["count"].groupby("site").sum().sum("kmer")
    assert totals.sel(site="gut") == sum(COUNTS["a"].values()) + sum(COUNTS["c d"].values())

    kmers = [*list(COUNTS["b"])[::2], "A" * 21]
    asked = [naive.reverse_complement(kmer).lower() for kmer in kmers]
    some = matrix.to_xarray(samples=["c d", "b"], kmers=asked)
    assert some["kmer"].values.tolist() == kmers
    assert some["count"].values.tolist() == [
        [COUNTS[name].get(kmer, 0) for name in ("c d", "b")] for kmer in kmers
    ]
    with pytest.raises(ow.UsageError, match="no sample z"):
        matrix.to_xarray(samples=["z"])


def test_zarr(study, tmp_path, small_pieces, monkeypatch):
    matrix, path = ow.kmers.matrix(study), tmp_path / "m.zarr"
    matrix.to_zarr(path)
    with pytest.raises(ow.ConflictError, match="--force"):
        matrix.to_zarr(path)
    with pytest.raises(ow.ConflictError, match="not this command's"):
        matrix.to_zarr(study.path, force=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(matrix_zarr, "advance", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        matrix.to_zarr(path, samples=["a"], force=True)
    assert list(tmp_path.iterdir()) == [path]
    saved, data = xr.open_zarr(path, consolidated=False), matrix.to_xarray()
    for name in "count", "kmer", "sample", "site":
        assert saved[name].values.tolist() == data[name].values.tolist()
    matrix.to_zarr(path, samples=["a"], force=True)
    assert xr.open_zarr(path, consolidated=False)["count"].sum() == sum(COUNTS["a"].values())


@pytest.mark.parametrize("remote", [False, True])
def test_a_failed_replacement_loses_no_store(study, tmp_path, bucket, monkeypatch, caplog, remote):
    def failing(*_):
        raise OSError("no room")

    def samples(store):
        saved = xr.open_zarr(store, consolidated=False)
        assert saved["count"].sum() == sum(sum(COUNTS[x].values()) for x in saved["sample"].values)
        return saved["sample"].values.tolist()

    matrix, folder = ow.kmers.matrix(study), bucket if remote else str(tmp_path)
    matrix.to_zarr(url := f"{folder}/m.zarr", samples=["a", "b"])
    rename = os.rename
    faults = [(matrix_zarr, "advance", failing)] + [
        (
            os,
            "rename",
            lambda a, b: (rename if b != url or Path(a, "count/old").exists() else failing)(a, b),
        )
    ] * (not remote)
    files.write_bytes(f"{url}/count/old", b"")
    for fault in faults:
        with monkeypatch.context() as patch, pytest.raises(ow.OmicwbError, match="no room"):
            patch.setattr(*fault)
            matrix.to_zarr(url, samples=["b"], force=True)
        assert (files.names_in(folder), samples(url)) == (["m.zarr"], ["a", "b"])
    if remote:
        with monkeypatch.context() as patch, pytest.raises(ow.StorageError):
            patch.setattr(files, "copy", failing)
            matrix.to_zarr(url, samples=["b"], force=True)
        draft = caplog.records[-1].args[1]
        assert samples(draft) == ["b"]
        files.remove_tree(os.path.dirname(draft))
    matrix.to_zarr(url, samples=["b"], force=True)
    assert (files.names_in(folder), samples(url)) == (["m.zarr"], ["b"])
    assert not files.exists(f"{url}/count/old")


def test_a_column_with_a_blank_stays_a_coordinate(study, tmp_path):
    matrix = ow.kmers.matrix(study)
    matrix._metadata = {name: {"body site": "gut"} for name in matrix.samples}
    matrix.to_zarr(tmp_path / "m.zarr")
    assert "body site" in matrix.to_xarray().coords
    assert "body_site" in xr.open_zarr(tmp_path / "m.zarr", consolidated=False).coords


def test_a_text_name_is_not_made_a_folder(study, tmp_path):
    assert main(["kmers", "matrix", study.path, "-o", str(tmp_path / "m.tsv")]) == 2


def test_an_empty_matrix(tmp_path):
    matrix = ow.kmers.matrix(make_set(tmp_path, {"a": READS[:1], "b": []}, 21), min_samples=2)
    matrix.to_zarr(tmp_path / "m.zarr")
    assert xr.open_zarr(tmp_path / "m.zarr", consolidated=False)["count"].shape == (0, 2)
    assert matrix.to_xarray(kmers=["A" * 21])["count"].values.tolist() == [[0, 0]]


def test_on_workers_and_s3(study, client, bucket, small_pieces):
    matrix = ow.kmers.matrix(study, output=f"{bucket}/m")
    assert cells_of(matrix) == naive_cells(COUNTS)
    matrix.to_zarr(f"{bucket}/m.zarr")
    saved = xr.open_zarr(f"{bucket}/m.zarr", consolidated=False)
    assert np.array_equal(saved["count"], matrix.to_xarray()["count"])
    shared = len(COUNTS["a"].keys() & COUNTS["b"].keys())
    assert ow.kmers.compare(study).shared.loc["b", "a"] == shared


def test_sql_reads_a_matrix_and_a_set(study, tmp_path):
    lake, matrix = ow.Lake(tmp_path / "lake"), ow.kmers.matrix(study, output=tmp_path / "m")
    for name, thing in ("project.m", matrix), ("project.s", study):
        lake.save(thing, name)
        frame = lake.sql(f"SELECT kmer_text(kmer, 21) AS x, sample, count FROM {name}").df()
        assert frame.set_index(["x", "sample"])["count"].to_dict() == naive_cells(COUNTS)
    assert len(pd.read_parquet(tmp_path / "m")) == len(naive_cells(COUNTS))


def test_damage_is_found(study, tmp_path):
    matrix = ow.kmers.matrix(study, output=tmp_path / "m")
    data = bytearray(Path(matrix.files[0]).read_bytes())
    data[300] ^= 1
    Path(matrix.files[0]).write_bytes(data)
    with pytest.raises(ow.StorageError, match="checksum"):
        matrix.to_pandas()


def test_the_commands(study, tmp_path, capfd):
    def run(*args, status=0):
        assert main(["kmers", *map(str, args)]) == status
        out, err = capfd.readouterr()
        return err if status else out and pd.read_csv(io.StringIO(out), sep="\t", index_col=0)

    printed = run("matrix", study.path, "--min-samples", "50%")
    assert {x: n for x, n in printed.stack().items() if n} == naive_cells(COUNTS, 2)
    run("matrix", f"{study.path}/*.kmers", "-o", tmp_path / "m")
    assert list(run("matrix", tmp_path / "m")) == ["a", "b", "c_d"]
    run("matrix", tmp_path / "m", "-o", tmp_path / "m.zarr")
    run("matrix", study.path, "-o", tmp_path / "m.zarr", "--scaled", 2, "--force")
    assert xr.open_zarr(tmp_path / "m.zarr", consolidated=False).attrs["scaled"] == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "m.zarr"]
    assert "is a matrix" in run("matrix", tmp_path / "m", "--scaled", 2, status=2)
    assert "at least 4" in run("matrix", study.path, "--min-samples", 4, status=2)
    assert "10%" in run("matrix", study.path, "--min-samples", 0.5, status=2)

    pairs = run("compare", study.path, "--plot", tmp_path / "map.svg")
    assert pairs["shared"].iloc[0] == len(COUNTS["a"].keys() & COUNTS["b"].keys())
    assert "Mash distance" in (tmp_path / "map.svg").read_text()
    square = run("compare", study.path, "--metric", "containment")
    assert square.loc["a", "b"] == pytest.approx(pairs["shared"].iloc[0] / len(COUNTS["a"]))
    assert "two samples" in run("compare", study["a"].path, status=2)
    other = support.count_bytes(tmp_path, b">a\nACGT\n", 15)
    assert "differ in k" in run("compare", study.path, other.path, status=2)


def test_the_heat_map_puts_alike_samples_together(tmp_path):
    samples = {"x1": READS[:9], "y1": READS[50:59], "x2": READS[:8], "$y_{2$": READS[50:58]}
    figure = ow.kmers.compare(make_set(tmp_path, samples, 21)).plot(tmp_path / "map.png")
    kinds = "".join(label.get_text().strip("$")[0] for label in figure.axes[1].get_xticklabels())
    assert kinds in ("xxyy", "yyxx")


def test_tables_of_one_name_are_told_apart(study, tmp_path):
    for folder in "one", "two":
        shutil.copytree(study["a"].path, tmp_path / folder / "a.kmers")
    assert ow.kmers.compare(f"{tmp_path}/*/a.kmers").samples == ["one/a", "two/a"]
    assert ow.kmers.compare(study["a"], study["a"]).samples == ["a", "a (2)"]


def test_the_stored_set_and_matrix_open():
    folder = support.ROOT / "tests/format-1"
    sequences = naive.sequences_of((folder / "input.fasta").read_bytes())
    tables, matrix = ow.kmers.open(folder / "set"), ow.kmers.open(folder / "matrix")
    counts = {name: naive.count([x], 21) for name, x in zip(tables, sequences, strict=True)}
    assert {name: support.counts_of(table) for name, table in tables.items()} == counts
    assert cells_of(matrix) == naive_cells(counts)
    assert matrix.metadata["length"].tolist() == list(map(len, sequences))
