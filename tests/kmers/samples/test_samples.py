import gzip
import os
import shutil
import threading
from pathlib import Path

import dask.bag
import dask.dataframe
import pandas as pd
import pytest

import naive
import omicwb as ow
import support
from omicwb.cli import main
from omicwb.kmers.samples import count_samples, file_names
from omicwb.kmers.samples.sheets import read_sheet
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import find_sources

READS = support.reads(80)
FILES = {
    f"{x}_R{mate}.fq.gz": READS[10 * (2 * i + mate) :][:10]
    for i, x in enumerate("abc")
    for mate in (1, 2)
}
SHEET = "sample,r1,r2,site,ph\n" + "".join(
    f"{x},{x}_R1.fq.gz,{x}_R2.fq.gz,gut,{i}.5\n" for i, x in enumerate("abc")
)
EXPECTED = {x: naive.count(FILES[f"{x}_R1.fq.gz"] + FILES[f"{x}_R2.fq.gz"], 21) for x in "abc"}


def put(name, reads):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(gzip.compress(support.fastq(reads), mtime=0))


def counts(tables):
    return {name: support.counts_of(table) for name, table in tables.items()}


def runs(tables):
    return {name: table.provenance["run"] for name, table in tables.items()}


def count(sheet="sheet.csv", k=21, **options):
    return ow.kmers.count_samples(sheet, k, "set", **options)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, reads in FILES.items():
        put(name, reads)
    Path("sheet.csv").write_text(SHEET)


def test_a_sheet_gives_a_table_for_each_sample(capfd):
    assert main(["kmers", "count", "--samples", "sheet.csv", "-k21", "-o", "set"]) == 0
    tables = ow.kmers.open("set")
    assert counts(tables) == EXPECTED
    assert tables.metadata.to_dict("list") == {"site": ["gut"] * 3, "ph": [0.5, 1.5, 2.5]}
    assert sorted(os.listdir("set")) == ["_samples", "a.kmers", "b.kmers", "c.kmers"]
    assert list(tables.select(["c", "a"])) == ["c", "a"]
    assert "gut" in tables._repr_html_()
    assert main(["kmers", "stats", "set"]) == 0
    assert capfd.readouterr().out.splitlines()[2].split("\t")[:2] == ["b", "21"]
    assert main(["kmers", "dump", "set"]) == 1
    assert "set/SAMPLE.kmers" in capfd.readouterr().err


def test_bad_samples_stop_no_other_and_a_rerun_counts_only_them(caplog):
    whole = Path("a_R2.fq.gz").read_bytes()
    Path("a_R2.fq.gz").write_bytes(whole[:-40])
    os.rename("c_R1.fq.gz", "away")
    with pytest.raises(
        ow.kmers.SamplesError, match=r"(?s)2 of 3.*a: a_R2.fq.gz.*c: .*c_R1"
    ) as info:
        count()
    assert list(info.value.failures) == ow.kmers.open("set").missing == ["a", "c"]
    assert "lacks a, c" in caplog.text
    assert not list(Path().rglob("_omicwb*"))
    before = runs(info.value.finished)
    Path("a_R2.fq.gz").write_bytes(whole)
    os.rename("away", "c_R1.fq.gz")
    os.remove("b_R1.fq.gz")  # counted, so no longer needed
    assert counts(count()) == EXPECTED
    assert runs(count())["b"] == before["b"]


def test_a_rerun_never_passes_old_counts_for_new():
    before = runs(count())
    with pytest.raises(ow.ConflictError, match="k 21, not 19"):
        count(k=19)
    with pytest.raises(ow.ConflictError, match="min_count 1, not 2"):
        count(min_count=2)
    put("b_R1.fq.gz", READS[:10])
    with pytest.raises(ow.ConflictError, match=r"files of b are not.*delete b\.kmers"):
        count()
    shutil.rmtree("set/b.kmers")
    Path("sheet.csv").write_text(SHEET.replace("gut", "soil"))
    tables = count()
    assert counts(tables)["b"] == naive.count(READS[:10] + FILES["b_R2.fq.gz"], 21)
    assert runs(tables)["a"] == before["a"]
    assert set(tables.metadata["site"]) == {"soil"}


def test_an_edit_in_the_middle_of_a_large_plain_file_is_noticed():
    Path("big.fa").write_text(">a\n" + "A" * 600_000)
    count({"big": "big.fa"})
    Path("big.fa").write_text(">a\n" + "A" * 300_000 + "C" + "A" * 299_999)
    os.utime("big.fa", (1, 1))
    with pytest.raises(ow.ConflictError, match="files of big"):
        count({"big": "big.fa"})


def test_so_is_one_on_s3(bucket):
    url = f"{bucket}/big.fa"
    files.write_bytes(url, b">a\n" + b"A" * 600_000)
    assert runs(count({"big": url})) == runs(count({"big": url}))
    files.write_bytes(url, b">a\n" + b"A" * 300_000 + b"C" + b"A" * 299_999)
    with pytest.raises(ow.ConflictError, match="files of big"):
        count({"big": url})


def test_a_rerun_loses_neither_metadata_nor_samples_whose_reads_are_gone():
    before = runs(count())
    os.renames("a_R1.fq.gz", "moved/a_R1.fq.gz")
    moved = {"a": ["moved/a_R1.fq.gz", "a_R2.fq.gz"]}
    assert count(moved).metadata["ph"].tolist() == [0.5, 1.5, 2.5]
    shutil.rmtree("moved")
    with pytest.raises(ow.ConflictError, match="a cannot be counted again"):
        count(moved, force=True)
    assert runs(count(moved)) == before
    shutil.rmtree("set/c.kmers")
    assert (list(count(moved)), count(moved).missing) == (["a", "b"], [])


def test_force_replaces_only_the_samples_named():
    before = runs(count())
    assert list(count({"A": "a_R1.fq.gz"})) == ["A", "a", "b", "c"]
    assert len({name.lower() for name in os.listdir("set")}) == 5
    tables = count({"b": ["a_R1.fq.gz", "a_R2.fq.gz"]}, force=True)
    assert list(tables) == ["A", "a", "b", "c"]
    assert counts(tables)["b"] == EXPECTED["a"]
    assert [runs(tables)[x] == before[x] for x in "abc"] == [True, False, True]
    assert tables.metadata.loc["b", "ph"] == 1.5
    with pytest.raises(ow.ConflictError, match=r"k 21, not 19.*including A"):
        count(k=19, force=True)
    assert runs(ow.kmers.open("set")) == runs(tables)


def test_a_file_of_two_samples_is_refused():
    os.link("a_R1.fq.gz", "linked.fq.gz")
    for second in "a_R1.fq.gz", "linked.fq.gz", "*_R1.fq.gz":
        with pytest.raises(ow.InputError, match="a file of both a and b"):
            count({"a": "a_R1.fq.gz", "b": second})
    assert counts(count({"a": ["a_R1.fq.gz", "a_*"]})) == {"a": EXPECTED["a"]}


def test_samples_are_named_after_links_and_not_their_targets():
    count()
    for link, target in ("colon.kmers", "set/a.kmers"), ("liver.kmers", "set/b.kmers"):
        os.symlink(target, link)
    for given in ["colon.kmers", "liver.kmers/"], [ow.kmers.open("colon.kmers"), "l*.kmers"]:
        assert ow.kmers.compare(given).samples == ["colon", "liver"]
    os.symlink("set", "study")
    assert ow.kmers.compare("study", "set").samples == ["a", "b", "c"]
    for job, sample in ("job1", "colon"), ("job2", "liver"):
        put(f"{job}/reads.fq.gz", READS[:2])
        os.symlink(job, sample)
    tables = ow.kmers.count_samples(["colon/*.gz", "liver/*.gz"], 21, "other", by="name")
    assert list(tables) == ["colon", "liver"]
    assert tables["colon"].provenance["inputs"][0]["name"] == "colon/reads.fq.gz"


def test_a_table_that_two_paths_give_is_added_once():
    count()
    total = ow.kmers.union("set", "set/a.kmers", "set/[ab].kmers").save("sum").stats().total
    assert total == sum(sum(x.values()) for x in EXPECTED.values())


def test_an_interrupted_recount_mixes_no_old_table_in(monkeypatch):
    count()
    run = count_samples.count_sources

    def interrupted(sources, *args):
        if "b_R1" in sources[0].name:
            raise KeyboardInterrupt
        return run(sources, *args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(count_samples, "count_sources", interrupted)
        count(k=19, force=True, at_once=1)
    assert "b" in ow.kmers.open("set").missing
    assert support.counts_of(ow.kmers.open("set/b.kmers")) == EXPECTED["b"]
    assert [table.k for table in count(k=19).values()] == [19] * 3


def test_several_samples_are_in_flight(monkeypatch):
    run, together = count_samples.count_sources, threading.Barrier(3, timeout=120)
    monkeypatch.setattr(count_samples, "count_sources", lambda *a: (together.wait(), run(*a))[1])
    assert counts(count(threads=4)) == EXPECTED


def test_on_workers_and_s3(client, bucket):
    import s3fs

    for name in [*FILES, "sheet.csv"]:
        s3fs.S3FileSystem().put(name, f"{bucket}/in/{name}")
        os.remove(name)
    tables = ow.kmers.count_samples(f"{bucket}/in/sheet.csv", 21, f"{bucket}/set")
    assert counts(tables) == EXPECTED
    again = ow.kmers.count_samples(f"{bucket}/in/*.gz", 21, f"{bucket}/set", by="name")
    assert runs(again) == runs(tables)


def test_other_outputs_are_left_alone():
    ow.kmers.count("a_R1.fq.gz", 21, "set")
    for output in "set", ".", "sheet.csv":
        with pytest.raises(ow.ConflictError, match="not a set"):
            ow.kmers.count_samples("sheet.csv", 21, output, force=True)


def test_lanes_and_paths_beside_the_sheet():
    put("in/x.gz", READS[:5])
    Path("in/sheet.tsv").write_text(
        "Run of 3 May\n\nSample ID\tLane\tfastq_1\tfastq_2\n"
        "007\t1\tx.gz\t\n../b\t1\tb_R*.gz\tNA\n007\t2\ta_R1.fq.gz\ta_R2.fq.gz\n"
    )
    tables = count("in/sheet.tsv")
    lanes = READS[:5] + FILES["a_R1.fq.gz"] + FILES["a_R2.fq.gz"]
    assert counts(tables) == {"007": naive.count(lanes, 21), "../b": EXPECTED["b"]}
    assert tables.metadata["Lane"].tolist() == ["1;2", "1"]
    assert sorted(os.listdir("set")) == ["007.kmers", "_samples", "b.kmers"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("what,r1\na,x\n", "needs the columns sample and r1"),
        ("sample,r1\n", "no samples"),
        ("sample,r1,mate\na,x.fq,y.fq\n", "mate names reads too"),
        ("sample,r1,r2\na,x,y\n,z,w\n", "line 3: sample is empty"),
        ("sample,r1,r2\na,x,y\nb,,w\n", "line 3: b has no file"),
        ("sample,sample_id,r1\na,S1,x\na,S2,y\n", "line 3: a has the sample_id S2 here and S1"),
        ("sample,r1,BioSample\na,x,SAMN1\na,y,SAMN2\n", "line 3: .* may be two samples"),
        ("sample,r1,PatientID\na,x,1\na,y,\na,z,2\n", "line 4: .* may be two samples"),
        ("sample,r1,tissue\na,x,gut\na,y,liver\n", "line 3: a has the tissue liver here and gut"),
        ("sample,r1,library_strategy\na,x,WGS\na,y,RNA-Seq\n", "lane_library_strategy"),
        ("sample,r1,r2\na,x,./x\n", "line 2: a has ./x twice"),
        ("sample,r1\na,a_R1.fq.gz\n", "both beside the sheet and here"),
    ],
)
def test_bad_sheets(text, cause):
    put("in/a_R1.fq.gz", READS[:1])
    Path("in/bad.csv").write_text(text)
    with pytest.raises(ow.InputError, match=cause):
        read_sheet("in/bad.csv")


@pytest.mark.parametrize(
    "head",
    [
        "Sample,Forward read,Reverse read",
        "sample,R1_path,R2_path",
        "sample-id,forward-absolute-filepath,reverse-absolute-filepath\n#q2:types,text,text",
    ],
)
def test_other_headers(head):
    Path("s.csv").write_text(f"{head}\na,/x.fq,/y.fq\nb,/z.fq,n/a\n")
    assert [x.inputs for x in read_sheet("s.csv")] == [["/x.fq", "/y.fq"], ["/z.fq"]]


def test_lanes_may_differ_in_their_own_ids():
    Path("s.csv").write_text(
        "sample,r1,run_accession,LibraryID,lane_id,unit_name,accession\n"
        "a,/x,R1,1,1,u1,SRR1\na,/y,R2,2,2,u2,SRR2\n"
    )
    assert [x.inputs for x in read_sheet("s.csv")] == [["/x", "/y"]]


def infer(names):
    for name in names.split():
        put(f"in/{name}" if "/" not in name else name, READS[:1])
    paths = [f"in/{name}" if "/" not in name else name for name in names.split()]
    return {entry.name: len(entry.inputs) for entry in file_names.by_name(find_sources(paths))}


@pytest.mark.parametrize(
    ("names", "samples"),
    [
        ("a_R1.fq.gz a_R2.fq.gz b.r1.FASTQ b.r2.FASTQ c.fq", {"a": 2, "b": 2, "c": 1}),
        ("SRR1_1.fastq.gz SRR1_2.fastq.gz SRR1.fastq.gz", {"SRR1": 3}),
        ("p_1_R1.fq p_1_R2.fq p_2_R1.fq p_2_R2.fq", {"p_1": 2, "p_2": 2}),
        ("p_1_1.fq p_1_2.fq p_2_1.clean.fq p_2_2.clean.fq", {"p_1": 2, "p_2": 2}),
        ("p_1.fq p_2.fq p_3.fq", {"p_1": 1, "p_2": 1, "p_3": 1}),
        ("a_1P.fq a_2P.fq a_1U.fq a_2U.fq a_1P.fq.md5", {"a": 4}),
        ("a_R1_paired.fq a_R2_paired.fq a_R1_unpaired.fq a_R2_unpaired.fq", {"a": 4}),
        ("aR1.fq aR2.fq b_F.fq b_R.fq c.pair1.fq c.pair2.fq", {"a": 2, "b": 2, "c": 2}),
        ("a_fwd_L001.fq a_rev_L001.fq a_fwd_L003.fq a_rev_L003.fq", {"a": 4}),
        ("x_R1_val_1.fq.gz x_R2_val_2.fq.gz", {"x": 2}),
        ("gut_R1_R1.fq gut_R1_R2.fq gut_R2_R1.fq gut_R2_R2.fq", {"gut_R1": 2, "gut_R2": 2}),
        (
            "x_S7_L001_R1_001.fq x_S7_L002_R1_001.fq x_S7_L002_R1_002.fq x_S7_L001_I1_001.fq",
            {"x": 3},
        ),
        ("m_S1_R1_001.fq m_S2_R1_001.fq", {"m_S1": 1, "m_S2": 1}),
        ("u/reads_R1.fq u/reads_R2.fq v/reads_R1.fq v/reads_R2.fq", {"u": 2, "v": 2}),
    ],
)
def test_samples_from_names(names, samples):
    assert infer(names) == samples


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("a_R2.fq b_R1.fq", "no first mate"),
        ("a_R1.fq a_R2.fq b_R1.fq", "no second mate"),
        ("a_R1.fq a_R1.trimmed.fq", "same reads"),
        ("a.fq a.fq.gz", "same reads"),
        ("a.fq a_R1.fq a_R2.fq", "same reads"),
        ("a_L001_R1.fq a_L002_R1.fq a_R1.fq", "same reads"),
        ("a_R1_001.fq a_R2_001.fq a_R1_002.fq", "no second mate"),
        ("wt_R1.fq wt_R2.fq wt_R3.fq", "replicates"),
        ("wt_R1_1.fq wt_R1_2.fq wt_R2_1.fq wt_R2_2.fq", "no pair"),
        ("m_R1_day0.fq m_R2_day7.fq", "no pair"),
        ("u/a.fq v/a.fq v/b.fq", "several folders"),
    ],
)
def test_ambiguous_names(names, cause):
    with pytest.raises(ow.InputError, match=cause):
        infer(names)


def test_numbered_files_are_mates_only_if_their_reads_are():
    for number in 1, 2:
        Path(f"strain_{number}.fa").write_text(f">contig_1\n{support.dna(900, number)}\n")
        Path(f"cow_{number}.fq").write_text(f"@run{number}:1\nA\n+\nI\n")
    assert list(count("strain_*.fa", by="name")) == ["strain_1", "strain_2"]
    with pytest.raises(ow.InputError, match="run1:1 and run2:1"):
        count("cow_*.fq", by="name")
    for number, read in (1, "tile:1101"), (2, "tile:1507"):
        os.rename(f"strain_{number}.fa", f"strain_R{number}.fa")
        Path(f"wt_R{number}.fq").write_text(f"@{read}\nA\n+\nI\n")
    assert len(file_names.by_name(find_sources("strain_R*.fa"))) == 2
    with pytest.raises(ow.InputError, match="named as mates"):
        count("wt_*.fq", by="name")


def test_pairs_from_the_command_line():
    assert main(["kmers", "count", "--per-sample", *FILES, "-k21", "-o", "set"]) == 0
    assert counts(ow.kmers.open("set")) == EXPECTED
    assert main(["kmers", "count", "--samples", "sheet.csv", *FILES, "-k21", "-o", "x"]) == 2
    assert main(["kmers", "count", "-k21", "-o", "x"]) == 2


def test_each_record():
    records = {"gi|1|NC_1.1|": READS[0], "chr2": READS[1], "empty": ""}
    text = "".join(f">{name} of x\n{support.wrapped(x, 30)}\n" for name, x in records.items())
    Path("all.fa").write_text(text)
    assert main(["kmers", "count", "--per-record", "all.fa", "-k21", "-o", "set"]) == 0
    tables = ow.kmers.open("set")
    assert counts(tables) == {name: naive.count([x], 21) for name, x in records.items()}
    assert tables.metadata.loc["chr2"].to_dict() == {"description": "of x", "length": 100}
    assert runs(count("all.fa", by="record")) == runs(tables)
    assert not list(Path().rglob("_omicwb*"))
    shutil.copy("all.fa", "copy.fa")
    with pytest.raises(ow.InputError, match=r"record 1: .* is in all.fa, record 1 too"):
        count(["all.fa", "copy.fa"], by="record")
    with pytest.raises(ow.InputError, match="for FASTA"):
        count("a_R1.fq.gz", by="record")


def test_count_takes_sequences_in_place_of_files():
    frame, lake = pd.DataFrame({"sequence": READS}), ow.Lake("lake")
    bag, table = dask.bag.from_sequence(READS, npartitions=3), lake.save(frame, "project.x")
    for given in (
        bag,
        frame,
        dask.dataframe.from_pandas(frame, 3),
        table,
        lake.sql("FROM project.x"),
    ):
        assert support.counts_of(ow.kmers.count(given, 21, "t", force=True)) == naive.count(
            READS, 21
        )
    assert not list(Path().glob("_omicwb*"))
