import gzip
import subprocess

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
from omicwb.cli import main
from omicwb.errors import InputError, UsageError
from support import program

LENGTHS = st.one_of(st.integers(0, 3), st.integers(0, 300))
INTERVALS = st.lists(
    st.tuples(st.sampled_from(["chr1", "chr1", "chr2", "chrX"]), st.integers(2, 90), LENGTHS),
    min_size=1,
    max_size=25,
)


def bed(path, intervals):
    lines = [f"{c}\t{at}\t{at + n}\tn{i}\n" for i, (c, at, n) in enumerate(sorted(intervals))]
    path.write_text("".join(lines))
    return path


def frame(*rows):
    return pd.DataFrame(rows, columns=["chr", "start", "end"])


def rows_of(table, *columns):
    return list(zip(*(table[name].to_pylist() for name in columns), strict=True))


@settings(max_examples=8, derandomize=True, deadline=None)
@given(INTERVALS, INTERVALS)
def test_equals_bedtools(tmp_path_factory, some, others):
    folder = tmp_path_factory.mktemp("beds")
    a, b = bed(folder / "a.bed", some), bed(folder / "b.bed", others)

    def bedtools(*words):
        command = [program("bedtools"), *words, "-a", a, "-b", b]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return [line.split("\t") for line in lines.splitlines()]

    pairs = ow.biology.overlap(a, b, arrow=True)
    expected = bedtools("intersect", "-wo")
    assert sorted(rows_of(pairs, "name", "b_name")) == sorted((x[3], x[7]) for x in expected)
    shared = {(x[3], x[7]): int(x[8]) for x in expected if x[1] != x[2] and x[5] != x[6]}
    for one, other, bases in rows_of(pairs, "name", "b_name", "overlap"):
        assert bases == shared.get((one, other), 0)
    counts = ow.biology.overlap(a, b, count=True, arrow=True)
    assert rows_of(counts, "name", "count") == [
        (x[3], int(x[4])) for x in bedtools("intersect", "-c")
    ]
    nearest = ow.biology.overlap(a, b, nearest=True, arrow=True).to_pylist()
    found = [(x["name"], x["b_name"] or ".", x["distance"] if x["b_name"] else -1) for x in nearest]
    assert sorted(found) == sorted((x[3], x[7], int(x[8])) for x in bedtools("closest", "-d"))


def test_every_kind_of_input_meets_at_the_same_base(tmp_path):
    lake = ow.Lake(tmp_path / "lake")
    (tmp_path / "a.bed.gz").write_bytes(gzip.compress(b"track name=x\r\n#c\r\nchr1 10 20\r\n"))
    (tmp_path / "a.csv").write_text("Chromosome;Start;End\n1;11;20\n")
    (tmp_path / "ucsc.tsv").write_text("chrom\tchromStart\tchromEnd\nChr1\t10\t20\n")
    frame(("1", 11, 20)).to_parquet(tmp_path / "a.parquet")
    table = lake.load("bed", tmp_path / "a.bed.gz", version=1)
    points = pd.DataFrame({"chr": "chr1", "pos": [10, 11, 20, 21, 9], "ref": [*"AAAA", "AAA"]})
    paths = [tmp_path / name for name in ("a.bed.gz", "a.csv", "ucsc.tsv", "a.parquet")]
    for a in *paths, table, table.id, lake.sql(f"FROM {table.id}"):
        found = ow.biology.overlap(a, points, lake=lake)
        assert found["b_start"].tolist() == [11, 20, 9]
        assert found.attrs["tables"] == ([] if a in paths else [table.reference])
    found = ow.biology.overlap(frame((1, 10, 20)), points, zero_based="a")
    assert found["b_start"].tolist() == [11, 20, 9]


def test_macros_take_lake_tables_whole(tmp_path):
    lake = ow.Lake(tmp_path)
    lake.save(frame(("chrM", 1, 10), ("chr2", 5, 6)), "project.a")
    lake.save(frame(("MT", 10, 10**12), ("2", 9, 9)), "project.b")
    query = "SELECT chr, distance FROM nearest_join(project.a, project.b) ORDER BY ALL"
    assert lake.sql(query).fetchall() == [("chr2", 3), ("chrM", 0)]
    query = """WITH far AS (FROM project.b WHERE start = 9)
        SELECT count(*), (SELECT count(*) FROM overlap_join(project.a, far))
        FROM overlap_join(project.a, project.b)"""
    assert lake.sql(query).fetchall() == [(1, 0)]


def test_an_empty_side_meets_nothing(tmp_path):
    empty, one = bed(tmp_path / "empty.bed", []), frame(("contig", 1, 2))
    assert ow.biology.overlap(empty, one).empty
    assert ow.biology.overlap(one, empty, count=True)["count"].tolist() == [0]
    assert ow.biology.overlap(one, empty, nearest=True)["distance"].isna().tolist() == [True]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("NC_000001.11", 1, 5)], "no chromosome is in both"),
        ([("1", 1, 5), ("chr1", 1, 5)], "several names"),
        ([("chr1", 9, 5)], "chr1:9-5 ends before"),
        ([("chr1", 1, 5), ("chr1", None, 5)], "lacks its"),
        ([("chr1", 1.5, 5)], "whole numbers"),
        ([("chr1", 0, 5)], "--zero-based"),
    ],
)
def test_doubtful_intervals_are_refused(rows, cause):
    with pytest.raises((InputError, UsageError), match=cause):
        ow.biology.overlap(frame(*rows), frame(("chr1", 1, 5)), count=True)


def test_bad_files_are_refused(tmp_path):
    (tmp_path / "a.bed").write_text("chr1\t1\t5\nchr1\tx\t5\n")
    with pytest.raises(InputError, match="line 2: start is 'x'"):
        ow.biology.overlap(tmp_path / "a.bed", frame(("chr1", 1, 5)))
    with pytest.raises(InputError, match=r"absent\.bed"):
        ow.biology.overlap("absent.bed", frame(("chr1", 1, 5)))
    with pytest.raises(InputError, match="needs the columns chr"):
        ow.biology.overlap(pa.table({"chr": ["1"], "start": [1]}), frame(("chr1", 1, 5)))


def test_command_prints_from_one_and_writes_bed_from_zero(tmp_path, capfd):
    a = str(bed(tmp_path / "a.bed", [("chr1", 0, 5), ("chr2", 3, 1)]))
    b = str(bed(tmp_path / "b.bed", [("1", 4, 2)]))
    assert main(["overlap", a, b]) == 0
    assert capfd.readouterr().out.splitlines()[1] == "chr1\t1\t5\tn0\t1\t5\t6\tn0\t1"
    assert main(["overlap", a, b, "--nearest", "-o", str(tmp_path / "out.bed")]) == 0
    lines = (tmp_path / "out.bed").read_text().replace("\t", " ").splitlines()
    assert lines == ["chr1 0 5 n0 1 4 6 n0 0", "chr2 3 4 n1 . . . . ."]


@pytest.mark.parametrize("macro", ["overlap_join", "nearest_join", "overlap_count"])
def test_a_users_names_do_not_clash_with_the_macros(tmp_path, macro):
    own = dict.fromkeys(["a", "b", "t", "x", "y", "s", "c", "n", "number", "width", "name"], 7)
    tables = {"b": frame(("chr1", 1, 10)).assign(**own), "a": frame(("1", 5, 6)).assign(**own)}
    found = ow.Lake(tmp_path).sql(f"FROM {macro}(b, a)", tables=tables).fetchall()
    sevens = tuple(own.values())
    other = ("1", 5, 6, *sevens)
    last = {"overlap_join": (*other, 2), "nearest_join": (*other, 0), "overlap_count": (1,)}
    assert found == [("chr1", 1, 10, *sevens, *last[macro])]


def test_command_takes_the_options_that_the_table_reader_asks_for(tmp_path, capfd):
    path = str(tmp_path / "a.csv")
    (tmp_path / "a.csv").write_text("chr,start,end\nchr1,1,5\nchr1,4,9\nchr2,6,7\nTotal,11,21\n")
    assert main(["overlap", path, path, "--count"]) == 1
    assert "--suspect-rows" in capfd.readouterr().err
    assert main(["overlap", path, path, "--count", "--suspect-rows", "drop"]) == 0
    assert capfd.readouterr().out.split()[7::4] == ["2", "2", "1"]
