"""Sample sheets, and Bracken's estimates as tables, arrays and plots."""

import gzip
import os
import shutil
from unittest import mock

import pytest

import krakens
import omicwb as ow
from omicwb.cli import main
from omicwb.errors import ConflictError, InputError, UsageError
from omicwb.kmers.taxa import passes
from omicwb.kmers.taxa.database import distributions
from omicwb.kmers.taxa.database.table import Table


@pytest.fixture
def sheet(library, tmp_path):
    for name in "r1.fq", "r2.fq":
        shutil.copy(library / name, tmp_path)
    for lane in 1, 2:
        (tmp_path / f"lane{lane}.fq").write_bytes(krakens.fastq(krakens.sample(300, 10 + lane)))
    rows = "sample,r1,r2,site,rank", "gut 1,r1.fq,r2.fq,gut,1", "b,lane1.fq,,skin,2"
    (tmp_path / "sheet.csv").write_text("\n".join([*rows, "b,lane2.fq,,skin,2\n"]))
    return tmp_path / "sheet.csv"


def test_files_name_their_sample_and_pooling_is_told(library, db, tmp_path, caplog):
    for stem in "gut_L001", "gut_L002", "skin":
        for mate in 1, 2:
            shutil.copy(library / f"r{mate}.fq", tmp_path / f"{stem}_R{mate}.fq")
    rows = ow.kmers.classify(tmp_path / "gut*.fq", db, paired=True).to_pandas()
    assert set(rows["sample"]) == {"gut"} and "pooled" not in caplog.text
    ow.kmers.classify(tmp_path / "*.fq", db, paired=True)
    assert "gut, skin are pooled as one sample" in caplog.text


def test_samples_share_a_pass_and_equal_single_runs(sheet, db, tmp_path, either_way):
    with mock.patch.object(Table, "check_used", autospec=True) as whole_pass:
        result = ow.kmers.classify_samples(sheet, db, tmp_path / "out", keep=krakens.GENUS)
    assert whole_pass.call_count == 1
    assert "of 2,100 reads and pairs" in result.summary
    for stem, reads, mates in ("gut_1", "r?.fq", ["_1", "_2"]), ("b", "lane?.fq", [""]):
        lines, report, *extract = (tmp_path / x for x in ("l", "r", *(f"e{y}" for y in mates)))
        options = {"report": report, "extract": extract, "paired": len(mates) == 2, "force": True}
        ow.kmers.classify(tmp_path / reads, db, lines, keep=krakens.GENUS, **options)
        assert (tmp_path / f"out/{stem}.kraken").read_bytes() == lines.read_bytes()
        assert (tmp_path / f"out/{stem}.kreport").read_bytes() == report.read_bytes()
        for mate, path in zip(mates, extract, strict=True):
            packed = (tmp_path / f"out/{stem}.extracted{mate}.fq.gz").read_bytes()
            assert gzip.decompress(packed) == path.read_bytes()
    rows = result.to_pandas()
    assert rows.groupby("sample")["reads"].sum().to_dict() == {"gut 1": 1500, "b": 600}


def test_a_second_run_does_only_what_is_missing(sheet, db, tmp_path):
    first = ow.kmers.classify_samples(sheet, db, tmp_path / "out").to_arrow()
    for path in (tmp_path / "out").glob("b.*"):
        path.unlink()
    with mock.patch.object(passes.Pass, "run", autospec=True, side_effect=passes.Pass.run) as run:
        assert ow.kmers.classify_samples(sheet, db, tmp_path / "out").to_arrow() == first
    assert [sample.name for sample in run.call_args.args[1]] == ["b"]
    with pytest.raises(ConflictError, match="--force"):
        ow.kmers.classify_samples(sheet, db, tmp_path / "out", confidence=0.5)
    (tmp_path / "lane2.fq").write_bytes(krakens.fastq(krakens.sample(5, 0)))
    with pytest.raises(ConflictError, match="--force"):
        ow.kmers.classify_samples(sheet, db, tmp_path / "out")
    assert ow.kmers.classify_samples(sheet, db, tmp_path / "out", force=True).reads == 1805
    assert ow.kmers.classify_samples(sheet, db, tmp_path / "out", lines=False).reads == 1805
    assert len([*tmp_path.glob("out/*.kraken")]) == 2
    ow.kmers.classify_samples(sheet, db, tmp_path / "out", lines=False, confidence=1, force=True)
    assert not [*tmp_path.glob("out/*.kraken")]


def test_samples_that_would_be_mixed_up_are_refused(library, db, tmp_path):
    one, two = library / "r1.fq", library / "r2.fq"
    with pytest.raises(InputError, match="would share files"):
        ow.kmers.classify_samples({"a/b": one, "A b": two}, db, tmp_path / "out")
    with pytest.raises(InputError, match="is a file of both"):
        ow.kmers.classify_samples({"a": one, "b": one}, db, tmp_path / "out")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(("rank", "threshold"), [("species", 10), ("species", 0), ("genus", 300)])
def test_estimates_follow_bayes_rule(library, db, rank, threshold):
    result = ow.kmers.classify(library / "r1.fq", db)
    direct = {x.taxon: x.reads for x in result.to_pandas().itertuples() if x.taxon}
    shares = distributions.parse((db / "database100mers.kmer_distrib").read_bytes(), "")
    expected = krakens.bracken(direct, shares, rank, threshold)
    rows = result.abundance(rank, threshold=threshold).to_pandas().set_index("taxon")
    assert rows["reads"].to_dict() == pytest.approx(
        {x: n - 0.5 for x, n in expected.items()}, abs=0.501
    )
    assert rows["fraction"].sum() == pytest.approx(1)
    assert (rows["reads"] > rows["assigned_reads"]).any()


def test_estimates_recover_a_mixture_of_close_species(db, tmp_path):
    copies = {211: 1, 22: 3, 23: 2}
    texts = [(x, krakens.genomes()[x]) for x, count in copies.items() for _ in range(count)]
    reads = [(x, text[at : at + 100]) for x, text in texts for at in range(0, len(text) - 99, 7)]
    (tmp_path / "r.fq").write_bytes(krakens.fastq(text for _, text in reads))
    rows = ow.kmers.classify(tmp_path / "r.fq", db).abundance().to_pandas().set_index("taxon")
    for genome, species in {211: 21, 22: 22, 23: 23}.items():
        true = sum(x == genome for x, _ in reads)
        assert rows.loc[species, "reads"] == pytest.approx(true, rel=0.02)
    assert rows.loc[22, "assigned_reads"] < 0.9 * rows.loc[22, "reads"]


def test_the_table_joins_the_lakes_taxonomy(sheet, library, db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = f"kmers classify --samples sheet.csv --db {db} -o out --no-lines --lake lake"
    outputs = "--save project.species --save-reports project.reports --abundance a.csv --plot a.png"
    assert main([*words.split(), *outputs.split()]) == 0
    lake = ow.Lake("lake")
    lake.load("taxonomy", library / "nodes.dmp", library / "names.dmp", version=1)
    query = """SELECT site, genus, sum(reads)::INT FROM project.species
        JOIN master.taxonomy USING (taxon) GROUP BY ALL"""
    abundance = ow.kmers.classify_samples(sheet, db, "out", lines=False).abundance()
    array = abundance.to_xarray()
    assert array["reads"].dims == ("sample", "taxon")
    assert array["sample_rank"].values.tolist() == [1, 2]
    for site, genus, reads in lake.sql(query).df().to_numpy():
        own = array["reads"][array["site"] == site, array["name"].str.startswith(genus)]
        assert own.sum() == reads > 0
    assert lake.sql("SELECT sum(reads) FROM project.reports").df().iloc[0, 0] == 2100
    assert len((tmp_path / "a.csv").read_text().splitlines()) == len(abundance.to_arrow()) + 1
    bars = abundance.plot(top=2).axes[0].containers
    assert [sum(bar.get_height() for bar in x) for x in zip(*bars, strict=True)] == pytest.approx(
        [1, 1]
    )
    assert bars[-1].get_label() == "Others"


def test_a_sample_with_nothing_stays_in_the_array(library, db, tmp_path, caplog):
    (tmp_path / "blank.fq").touch()
    result = ow.kmers.classify_samples({"blank": tmp_path / "blank.fq"}, db, tmp_path / "out")
    assert result.abundance().to_xarray()["reads"].shape == (1, 0)
    assert "blank has no species" in caplog.text
    assert not result.abundance().plot().axes[0].containers


def test_a_distribution_must_be_there_and_whole(library, db, tmp_path):
    copy = shutil.copytree(db, tmp_path / "db")
    result = ow.kmers.classify(library / "r1.fq", copy)
    with pytest.raises(UsageError, match="one that the database has: 60, 100"):
        result.abundance(read_length=150)
    path = copy / "database100mers.kmer_distrib"
    whole = path.read_bytes()
    for text, cause in (
        (whole[: whole.rindex(b"\n", 0, -1)], "cut short"),
        (whole + b"7\t8:1:1", "another"),
    ):
        path.write_bytes(text)
        with pytest.raises(InputError, match=cause):
            result.abundance()
    for path in copy.glob("*.kmer_distrib"):
        path.unlink()
    words = ["kmers", "classify", str(library / "r1.fq"), "--db", str(copy)]
    assert main([*words, "-o", str(tmp_path / "lines"), "--plot", str(tmp_path / "a.png")]) == 1
    assert os.listdir(tmp_path) == ["db"]
