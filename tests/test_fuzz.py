"""The fuzz targets without a fuzzer: their seeds, some changes of them, and what once failed."""

import random

import pytest

import fuzzing
import omicwb as ow
from fuzzing.annotation import HMMER2, INTERPRO, library
from fuzzing.sequences import bam_record
from omicwb.errors import OmicwbError
from omicwb.kmers.spectra.histograms import read_spectrum
from omicwb.lake.readers.tabular import read_table
from support import zipped

LONG = b"9" * 4400
TEXT, BINARY = library(False), library(True)
BED = b"chr1\t10\t90\ta\t5\t-\t10\t90\t0\t2\t%s\t%s\n"
REFUSED = [
    ("sfl", b"time,x\n20/05/2018,1\n6/5/2018,2\n", "order of day and month is in doubt"),
    ("bdtext", b"{op: scan, table: p.log, range: {start: ['\x1f4']}}", "cannot end at"),
    ("workbooks", b"sa|l1e999|n1", "not a readable workbook"),
    ("bam", bam_record(4, b"\n", b"A", b"()"), "name is damaged"),
    ("hmmer2_models", HMMER2.replace(b"SM2", b"SM1"), "model 2 has no accession of its own"),
    ("hmmer2_models", HMMER2.replace(b"SM2", b"SM 2"), "model 2 has no accession of its own"),
    ("hmmer2_models", HMMER2.replace(b"-894", b"-8g4"), "damaged line"),
    ("hmmer2_models", HMMER2.replace(b"EVD", b"EVO"), "damaged line"),
    ("hmmer2_models", HMMER2.replace(b"COM   by rule\n", b""), "hmm.*pfam"),
    ("interpro_files", INTERPRO.replace(b'"c"', b'"\\ud800"'), "misdescribes PF1"),
    ("interpro_files", INTERPRO.replace(b'"b"', b"1"), "misdescribes PF1"),
    ("interpro_files", INTERPRO.replace(b'["GO:1"]', b'"GO:1"'), "misdescribes PF1"),
    ("gene3d_columns", b'{"dc_1": {"first": ["1abcA01"]}}', "a column's number"),
    ("hmms", TEXT.replace(b"ALPH", b"ALP"), "length or alphabet"),
    ("hmms", BINARY[:12] + b"\xff" + BINARY[13:], "length or alphabet"),
    ("hmms", BINARY[:8] + b"\xff\xff\xff\x7f" + BINARY[12:], "length or alphabet"),
    ("hmms", BINARY[:16] + b"\xff" * 4 + BINARY[20:], "not probabilities"),
    ("hmms", BINARY[:14], "length or alphabet"),
    ("hmms", TEXT.replace(b"SIM1", b"SIM\xc7"), "not UTF-8"),
    ("array_queries", b"apply(a, r, round(x, 999999999999999999))", "digits"),
    ("array_queries", b"apply(a, t, substr(s, 0, 9223372036854775808))", "too large"),
    ("side_files", b"1>PIRSF1\nname\nnan 2 30 1 1\n", "five numbers"),
    ("side_files", b"2SM1 a b 100 inf 0.2 0.01 x - 2 1e-3\n", "11 columns"),
    ("sheets", b"sample,r1\na,a\0.fq\n", "line 2: a zero byte"),
    ("sheets", b'{"sample": "a", "r1": "a\\u0000.fq"}\n', "zero byte"),
    ("sfl", b"time,x\n2018-06-25 20:00,1.5\n2018-06-26 20:00,1e999\n2018-06-27,2.5\n", "line 3"),
    ("schemas", b"(i int8, x float, n numeric(9, %s), s text)" % LONG, "there is no type"),
    ("bdstream", b"tumble(a.b, 1h, avg(x), where=)", "where needs a value"),
    ("cluster_profiles", b'[a]\nkind = "slurm"\nwalltime = "%s:00:00"' % LONG, "must be like"),
    ("cluster_profiles", b'[a]\nkind = "slurm"\nwalltime = "%sh"' % LONG, "must be like"),
]
READ = [
    ("option_values", b"2147483648"),
    ("idmapping", b"P04637\t\t\t\t\t:A" + b"\t" * 16 + b"\n"),
    ("tissues", b"A1\tA1\tBTO:1\tSkin\tinf\n"),
    ("secondary", b"ID   P53\nAC   ;\n//\n"),
    ("loaded_tables", b"id,l\nvarchar,[]double\na,1e999\n"),
    ("side_files", b"3family|a|merge|" + LONG),
    ("side_files", "3family|a|merge|\xb2".encode()),
    ("tables", b'{"l": [1.5, %s]}\n' % LONG[:400]),
    ("tables", b'{"l": [1, %s]}\n' % LONG[:19]),
    ("tables", zipped({"a.csv": "a,b\n1,2\n"}).replace(b"a.csv", b"\0.csv")),
    ("written_tables", b"a \n b|c"),
    ("written_tables", b"a\tb|c|d\te|fg"),
    ("written_tables", b"\xef\xbb\xbfa|b|c"),
    ("bed", BED % (b"90,20", b"0,60")),
    ("bed", BED % (b"10,20", b"900,60")),
    ("bed", b"chr1\t1\t2\ta\t1e999\n"),
    ("bed", b"chr1\t1\t2\ta\t%s\n" % (b"9" * 400)),
]


@pytest.mark.parametrize("name", fuzzing.TARGETS)
def test_seeds_are_read_and_their_changes_are_read_or_refused(name, tmp_path):
    choose = random.Random(name)
    for seed in fuzzing.TARGETS[name][1]:
        fuzzing.run(name, seed, tmp_path)
        for _ in range(5):
            fuzzing.outcome(fuzzing.run, name, fuzzing.reworded(seed, choose), tmp_path)


@pytest.mark.parametrize(("name", "data", "cause"), REFUSED, ids=[x[0] for x in REFUSED])
def test_what_once_crashed_or_was_misread_is_refused(name, data, cause, tmp_path):
    with pytest.raises(OmicwbError, match=cause):
        fuzzing.run(name, data, tmp_path)


@pytest.mark.parametrize(("name", "data"), READ, ids=[x[0] for x in READ])
def test_what_once_failed_agrees_with_its_oracle(name, data, tmp_path):
    fuzzing.run(name, data, tmp_path)


def test_tabs_in_cells_and_marks_of_joined_files_change_nothing(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,note\na,x\ty\n\ufeffb,z\tw\n", "utf-8")
    assert read_table(path).columns.to_pydict() == {"id": ["a", "b"], "note": ["x\ty", "z\tw"]}


@pytest.mark.parametrize("cells", ["12,000 81", "12.000 81", "12000.000 81.000", "1.2e4 81"])
def test_a_mark_in_a_histogram_parts_thousands_unless_all_have_one(cells, tmp_path):
    (path := tmp_path / "a.hist").write_text("1\t{}\n2\t{}\n".format(*cells.split()))
    assert read_spectrum(path, 21).rows == {1: 12000, 2: 81}


@pytest.mark.parametrize("remark", ["", "# second\n"])
def test_the_headers_of_joined_files_are_no_rows(remark, tmp_path):
    path, header = tmp_path / "a.csv", "source,target,n\n"
    path.write_text(f"{header}TP53,MDM2,1\n{remark}{header}source,ATM,2\n")
    assert read_table(path).typed()["n"].to_pylist() == [1, 2]
    assert ow.Lake(tmp_path / "lake").load("sif", path, version=1, taxon=9606).rows == 2
