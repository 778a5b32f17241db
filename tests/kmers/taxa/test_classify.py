"""Lines and reports are Kraken 2's, whether the table is in memory or is read by ranges."""

import gzip
import io
import os
import random
import shutil
import struct
import subprocess
import threading
from unittest import mock

import numpy as np
import pytest

import krakens
import omicwb as ow
import support
from omicwb.cli import main
from omicwb.errors import ConflictError, InputError, StorageError, UsageError
from omicwb.kmers.taxa import passes, report, ties
from omicwb.kmers.taxa.database.folder import Database
from omicwb.kmers.taxa.shuffle import ranges
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.records import read_records
from omicwb.lake.readers.sequences.sources import find_sources


def ours(reads, db, **options):
    lines, text = io.BytesIO(), io.BytesIO()
    # Old releases sort a taxon with no hit as they do one with hits but no read.
    with mock.patch.object(report, "_NEVER_HIT", 0 if krakens.is_old() else report._NEVER_HIT):
        ow.kmers.classify(reads, db, lines, report=text, **options)
    return lines.getvalue(), krakens.comparable(text.getvalue())


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("", {"threads": 1}),
        ("--confidence 0.3 --minimum-hit-groups 0", {"confidence": 0.3, "minimum_hit_groups": 0}),
        ("--paired --minimum-base-quality 20", {"paired": True, "min_quality": 20}),
        (
            "--paired --confidence 0.1 --minimum-hit-groups 9",
            {"paired": True, "confidence": 0.1, "minimum_hit_groups": 9, "threads": 3},
        ),
    ],
)
def test_options_act_as_in_kraken(library, their_db, tmp_path, either_way, words, options):
    reads = library / "r1.fq", library / "r2.fq"
    lines, text = ours(reads, their_db, **options)
    assert (lines, text) == krakens.classify(their_db, tmp_path, *words.split(), *reads)
    assert sum(int(row.split(b"\t")[2]) for row in text.splitlines()) == lines.count(b"\n")


@pytest.mark.parametrize(
    ("more", "scheme"),
    [
        (("-M", 20_000), {}),
        (("-r", 20), {"k": 31, "length": 31, "seed": "1" * 31, "capacity": 200_000}),
        ((), {"k": 26, "length": 25, "seed": "1" * 25, "capacity": 100_000}),
        (("-T", "0"), {"k": 90, "length": 13, "seed": "1111111010101"}),
    ],
)
def test_other_databases(library, tmp_path, either_way, more, scheme):
    db = krakens.build(library, tmp_path / "db", *more, **scheme)
    assert ours(library / "r1.fq", db) == krakens.classify(db, tmp_path, library / "r1.fq")


def test_the_old_reverse_complement(library, tmp_path):
    """Such a table is made from the minimizers that we find, and Kraken 2 must find them too."""
    new = krakens.build(library, tmp_path / "new")
    (new / "opts.k2d").write_bytes((new / "opts.k2d").read_bytes()[:48])
    old = krakens.rewrite_cells(new, tmp_path / "old", 4, 6, nodes_by_hash(library, new))
    lines, text = ours(library / "r1.fq", old)
    assert (lines, text) == krakens.classify(old, tmp_path, library / "r1.fq")
    assert lines.count(b"C\t") > 400


def nodes_by_hash(library, db):
    database = Database.open(db)
    [records] = read_records(find_sources(library / "genomes.fa")[0])
    scan = database.scheme.scan([records])
    nodes = [database.taxonomy.find(taxon) for taxon in krakens.genomes()]
    owners = np.repeat(nodes, np.diff(scan.hash_edges))
    return dict(zip(scan.hashes.tolist(), owners.tolist(), strict=True))


def test_cells_of_40_bits_in_a_crowded_table(library, their_db, tmp_path, either_way):
    """Debian's Kraken 2 lacks them, so it gets the same keys in 32 bits."""
    keys = nodes_by_hash(library, their_db)
    narrow = krakens.rewrite_cells(their_db, tmp_path / "32", 4, 6, keys)
    wide = krakens.rewrite_cells(their_db, tmp_path / "40", 5, 14, keys)
    assert ours(library / "r1.fq", wide) == krakens.classify(narrow, tmp_path, library / "r1.fq")


def test_names_and_empty_reads(their_db, tmp_path, either_way):
    text = krakens.genomes()[22][300:400]
    titles = "/1", "a/1", "b/2\tc", "é|x\x01y z", "n" * 90, "c/3"
    for mate, reads in enumerate(
        [(text, "", text, "N" * 50, "", "A"), ("", text + "N", text, "", "A", "C")]
    ):
        records = zip(titles, reads, strict=True)
        rows = (f"@{title}\n{s}\n+\n{'I' * len(s)}\n" for title, s in records)
        (tmp_path / f"{mate}.fq").write_text("".join(rows))
    reads = tmp_path / "0.fq", tmp_path / "1.fq"
    assert ours(reads, their_db) == krakens.classify(their_db, tmp_path, *reads)
    assert ours(reads, their_db, paired=True) == krakens.classify(
        their_db, tmp_path, "--paired", *reads
    )
    (tmp_path / "empty.fq").touch()
    assert ours(tmp_path / "empty.fq", their_db) == (b"", b"")


def test_ranks_have_their_codes(library, db):
    ow.kmers.classify(library / "r1.fq", db, report=(text := io.BytesIO()))
    rows = (row.split("\t") for row in text.getvalue().decode().splitlines())
    codes = {int(row[4]): row[3] for row in rows}
    assert [codes[x] for x in (0, 1, 2, 20, 25, 21, 211)] == ["U", "R", "D", "G", "G1", "S", "S1"]


def test_equal_taxa_are_sorted_as_by_gnus_library(tmp_path):
    (tmp_path / "sort.cc").write_text("""
        #include <algorithm>
        #include <cstdio>
        int main() {
          int size, keys[999], places[999];
          while (scanf("%d", &size) == 1) {
            for (int i = 0; i < size; i++) scanf("%d", keys + i), places[i] = i;
            std::sort(places, places + size, [&](int a, int b) { return keys[a] < keys[b]; });
            for (int i = 0; i < size; i++) printf("%d ", places[i]);
          }
        }""")
    subprocess.run([support.program("g++"), "sort.cc"], cwd=tmp_path, check=True)
    chance = random.Random(0)
    cases = [[chance.randrange(1 + size % 9) for _ in range(size)] for size in range(300)]
    cases += [[min(x, size - x) // 2 for x in range(size)] for size in range(100, 900, 37)]
    text = " ".join(str(x) for keys in cases for x in (len(keys), *keys))
    done = subprocess.run([tmp_path / "a.out"], input=text, text=True, capture_output=True)
    with mock.patch.object(ties, "_heap_sorted", wraps=ties._heap_sorted) as heap_sort:
        assert [x for keys in cases for x in ties.order(keys)] == [*map(int, done.stdout.split())]
    assert heap_sort.called


@pytest.mark.parametrize(
    ("choice", "is_wanted"),
    [
        ({"keep": "parva  PRIMA"}, lambda path: 21 in path),
        ({"keep": [20, "unclassified"], "drop": "211"}, lambda path: not path or 20 in path),
        ({"drop": 10}, lambda path: 10 not in path),
    ],
)
def test_a_clades_pairs_are_extracted(library, db, tmp_path, either_way, choice, is_wanted):
    reads, outputs = (library / "r1.fq", library / "r2.fq"), (tmp_path / "1.gz", tmp_path / "2.fq")
    lines, _ = ours(reads, db, paired=True, extract=outputs, min_quality=20, **choice)
    calls = [int(line.split(b"\t")[2]) for line in lines.splitlines()]
    dropped = int(choice.get("drop", -1))
    kept = [x != dropped and is_wanted(krakens.lineage(x) if x else []) for x in calls]
    written = gzip.decompress(outputs[0].read_bytes()), outputs[1].read_bytes()
    for path, text in zip(reads, written, strict=True):
        rows = path.read_bytes().splitlines()
        assert text.splitlines() == [row for at, row in enumerate(rows) if kept[at // 4]]
    assert 0 < sum(kept) < len(kept)


def test_mates_out_of_step_leave_no_output(library, db, tmp_path, either_way):
    rows = (library / "r2.fq").read_bytes().splitlines(True)
    for name, text, cause in [
        ("late", rows[:5000] + rows[5004:] + rows[:4], "record 1,251 is r1250/1 in .* but r1251/2"),
        ("short", rows[:-4], "ends after 1,499 records"),
    ]:
        (tmp_path / name).write_bytes(b"".join(text))
        with pytest.raises(InputError, match=cause):
            reads = library / "r1.fq", tmp_path / name
            ow.kmers.classify(reads, db, tmp_path / "o", report=tmp_path / "r", paired=True)
    assert sorted(os.listdir(tmp_path)) == ["late", "short"]


def patched(at, data):
    return lambda old: old[:at] + data + old[at + len(data) :]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("hash.k2d", lambda old: old[:-1], "hash.k2d has .* bytes, and not"),
        ("hash.k2d", lambda old: b"", "hash.k2d is not a hash table"),
        ("hash.k2d", patched(40_000, bytes(4096)), "hash.k2d is damaged: it holds"),
        ("hash.k2d", patched(40_000, b"\xff" * 4), "hash.k2d is damaged, or .* than taxo.k2d"),
        ("hash.k2d", patched(16, struct.pack("<2Q", 28, 4)), "another database than taxo.k2d"),
        ("opts.k2d", patched(47, b"\x80"), "hash.k2d is damaged, or .* than opts.k2d"),
        ("opts.k2d", patched(32, b"\0"), "opts.k2d is of a protein database"),
        ("opts.k2d", patched(8, b"\x40"), "opts.k2d is damaged"),
        ("opts.k2d", lambda old: old[:30], "opts.k2d is not a file of"),
        ("taxo.k2d", lambda old: old[:-9], "taxo.k2d has .* bytes"),
        ("taxo.k2d", patched(32 + 56 * 3, b"\x09"), "taxo.k2d is damaged: .* tree"),
        ("taxo.k2d", None, "it lacks taxo.k2d"),
    ],
)
def test_a_damaged_database_is_named(library, db, tmp_path, either_way, name, change, cause):
    path = shutil.copytree(db, tmp_path / "db") / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(InputError, match=cause):
        ow.kmers.classify(library / "r1.fq", tmp_path / "db", lines := io.BytesIO())
    assert not lines.getvalue()


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (">p\nMEEPQSDPSVEPPLSQETFSDLWKLL\n", {}, "holds proteins"),
        (">r\nACGUUGCAUGUC\n", {}, "holds RNA"),
        (">r\nACGT\n", {"min_quality": 9}, "is FASTA, which has no qualities"),
        (">r\nACGT\n", {"paired": True}, "--paired needs two files"),
        (">r\nACGT\n", {"confidence": 5}, "--confidence must be from 0 to 1"),
        (">r\nACGT\n", {"keep": 21}, "give --extract"),
        (">r\nACGT\n", {"keep": 21, "drop": 20, "extract": "x.fa"}, "leaves nothing of"),
        (">r/1\nACGT\n>r/2\nACGT\n", {"drop": 20, "extract": "x.fa"}, "would part them"),
        (">r\nACGT\n", {"keep": "Homo", "extract": "x.fa"}, "no taxon Homo"),
        (">r\nACGT\n", {"output": "r.fa", "force": True}, "both an input and an output"),
        (">r\nACGT\n", {"output": "x", "report": "X"}, "the same name"),
    ],
)
def test_slips_show_before_the_table_is_read(db, tmp_path, monkeypatch, text, options, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(passes.Pass, "run")
    (tmp_path / "r.fa").write_text(text)
    with pytest.raises((InputError, UsageError), match=cause):
        ow.kmers.classify("r.fa", db, **options)


def test_files_of_one_mate_are_not_paired(library, db, tmp_path):
    reads = [shutil.copy(library / "r1.fq", tmp_path / f"{lane}_R1.fq") for lane in "ab"]
    with pytest.raises(UsageError, match="named as the same mate"):
        ow.kmers.classify(reads, db, paired=True)


def test_the_command(library, db, tmp_path, capfdbinary):
    reads = str(library / "r1.fq"), str(library / "r2.fq")
    words = ["kmers", "classify", *reads, "--db", str(db), "--paired"]
    assert main([*words, "--report", str(tmp_path / "report")]) == 0
    lines, summary = capfdbinary.readouterr()
    assert lines == ours(reads, db, paired=True)[0]
    assert b"Classified %b of 1,500 pairs" % f"{lines.count(b'C'):,}".encode() in summary
    assert main([*words, "--report", str(tmp_path / "report")]) == 1
    assert main([*words, "-o", str(tmp_path / "report"), "--force"]) == 1
    assert main([*words, "--report", str(tmp_path / "report"), "--force", "--no-lines"]) == 0
    assert not capfdbinary.readouterr().out
    assert main([*words, "--rank", "genus"]) == main([*words, "--samples", "x"]) == 2


def test_a_pipe(library, db, tmp_path, either_way):
    os.mkfifo(pipe := tmp_path / "pipe")
    packed = gzip.compress((library / "r1.fq").read_bytes(), 1)
    threading.Thread(target=pipe.write_bytes, args=[packed], daemon=True).start()
    assert ours(pipe, db) == ours(library / "r1.fq", db)


def test_an_interrupted_pass_resumes(library, db, tmp_path, by_ranges):
    given = library / "r1.fq", db, tmp_path / "lines"
    with (
        mock.patch.object(passes, "_read_verdicts", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        ow.kmers.classify(*given)
    assert not given[2].exists()
    with mock.patch.multiple(ranges, _ask=None, _answer=None):
        ow.kmers.classify(*given)
    assert given[2].read_bytes() == ours(*given[:2])[0]
    assert os.listdir(tmp_path) == ["lines"]
    with pytest.raises(ConflictError):
        ow.kmers.classify(*given)


@pytest.mark.parametrize("kind", ["-0$", "questions", "answers", "verdicts"])
def test_damage_in_scratch_is_an_error(library, db, tmp_path, by_ranges, kind):
    with support.damaging(kind), pytest.raises(StorageError, match=r"scratch file .* is damaged"):
        ow.kmers.classify(library / "r1.fq", db, tmp_path / "lines")


def test_a_cluster_and_s3(library, db, bucket, cluster):
    for path in library / "r1.fq", *db.iterdir():
        files.write_bytes(f"{bucket}/in/{path.name}", path.read_bytes())
    sheet = {"a": f"{bucket}/in/r1.fq", "b": library / "r2.fq"}
    with cluster.get_client():
        result = ow.kmers.classify_samples(sheet, f"{bucket}/in", f"{bucket}/out")
    assert ow.kmers.classify_samples(sheet, f"{bucket}/in", f"{bucket}/out").reads == 3000
    assert result.abundance().samples == ["a", "b"]
    assert sorted(files.names_in(bucket)) == ["in", "out"]
    lines = files.read_bytes(f"{bucket}/out/a.kraken")
    assert lines == ours(library / "r1.fq", db)[0] == ours(library / "r1.fq", f"{bucket}/in")[0]
