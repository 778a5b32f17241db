"""Inputs that are easy to misread: old qualities, repeated names, cut BGZF, names of mates."""

import gzip
import io
import os
import threading
from pathlib import Path

import pandas as pd
import pytest

import naive
import omicwb as ow
import support
from omicwb.annotate.inputs.proteins import Input
from omicwb.kmers.formats.kmer_lists import write_counts
from omicwb.kmers.scan import lookup
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.collections import is_collection
from omicwb.lake.readers.sequences.sources import find_sources

READS = support.reads(50, length=60)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scored(*qualities):
    """Each of the reads once for each line of qualities."""
    return "".join(f"@r\n{read}\n+\n{line}\n" for line in qualities for read in READS).encode()


def total(inputs, **options):
    return ow.kmers.count(inputs, 21, "t", force=True, **options).stats().total


def piped(data):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[data], daemon=True).start()
    return "pipe"


@pytest.mark.parametrize(
    ("good", "bad"),
    [("h", "B"), ("b", "S"), ("h", ";"), ("I", "#"), ("~", "4"), ("h", "#"), ("5", "4")],
)
def test_bad_bases_end_kmers_in_any_encoding(good, bad):
    Path("in.fq").write_bytes(scored(good * 40 + bad * 20))
    assert total("in.fq", min_quality=20) == 20 * len(READS)


@pytest.mark.parametrize("scores", ["II", "??", "~~", "~B", "SD"])
def test_good_reads_are_not_taken_for_phred_64(scores):
    Path("in.fq").write_bytes(scored(scores * 30))
    assert total("in.fq", min_quality=20) == 40 * len(READS)


def test_low_solexa_scores_are_converted():
    Path("in.fq").write_bytes(scored("h" * 30 + "A" * 10 + "@" * 10 + ";" * 10))
    # Solexa's 1, 0 and -5 are Phred's 4, 3 and 1.
    assert [total("in.fq", min_quality=q) // len(READS) for q in (1, 3, 4, 5)] == [40, 30, 20, 10]


@pytest.mark.parametrize("form", ["plain", "bgzf", "gzip", "pipe"])
def test_every_piece_has_the_encoding_of_the_file(form):
    """Old runs start with the edge of a tile, where every base is bad."""
    data = scored(*["B" * 60] * 30, "h" * 40 + "B" * 20, "J" * 60)
    pack = {"bgzf": lambda x: naive.bgzf(x, 3000), "gzip": gzip.compress}.get(form, bytes)
    Path("old").write_bytes(pack(data))
    Path("new").write_bytes(scored("J" * 60))
    with support.sizes(piece_bytes=5000, block_bytes=1000):
        found = total([piped(data) if form == "pipe" else "old", "new"], min_quality=20)
    assert found == (20 + 40) * len(READS)


def test_doubtful_qualities_are_refused_until_the_encoding_is_given():
    Path("in.fq").write_bytes(scored("X" * 40 + "D" * 20))
    with pytest.raises(ow.InputError, match="--phred 33 or --phred 64"):
        total("in.fq", min_quality=20)
    assert total("in.fq") == total("in.fq", min_quality=20, phred=33) == 40 * len(READS)
    tables = ow.kmers.count_samples({"a": "in.fq"}, 21, "set", min_quality=20, phred=64)
    assert tables["a"].stats().total == 20 * len(READS)


@pytest.mark.parametrize("order", [1, -1])
def test_files_of_two_encodings_that_were_joined_are_refused(order):
    parts = [scored("hB" * 30) * 60, scored("I#" * 30) * 60]
    Path("in.fq").write_bytes(b"".join(parts[::order]))
    with support.sizes(block_bytes=10_000), pytest.raises(ow.InputError, match="seems to mix"):
        total("in.fq", min_quality=20)


def test_a_file_is_read_once_under_any_names(caplog):
    Path("a.fq").write_bytes(scored("I" * 60))
    os.symlink("a.fq", "soft.fq")
    os.link("a.fq", "hard.fq")
    names = ["a.fq", "*.fq", os.path.abspath("a.fq"), "./a.fq"]
    assert total(names) == 40 * len(READS)
    assert "hard.fq (which is a.fq)" in caplog.text
    assert ow.kmers.filter("t", names, "out").written == len(READS)


def test_on_s3_and_workers(client, bucket, caplog):
    data = naive.bgzf(scored("h" * 40 + "B" * 20), 900, end_marker=False)
    files.write_bytes(f"{bucket}/a.fq.gz", data)
    with support.sizes(piece_bytes=2000):
        found = total([f"{bucket}/a.fq.gz", f"{bucket}/*.gz"], min_quality=20)
    assert found == 20 * len(READS)
    assert caplog.text.count("no BGZF end marker") == 1
    assert total(piped(data)) == 40 * len(READS)
    assert caplog.text.count("no BGZF end marker") == 2


def test_other_readers_of_bgzf_warn_too(caplog):
    kmer = READS[0][:21]
    Path("dump").write_bytes(naive.bgzf(f"{kmer}\t3\n".encode(), end_marker=False))
    table = ow.kmers.load("dump", "t", canonical=True)
    write_counts(table, [], piped(Path("dump").read_bytes()), "out", False)
    assert Path("out").read_text() == f"{kmer}\t3\n"
    assert caplog.text.count("no BGZF end marker") == 2


def filter_pair(one, two, interleaved):
    """Drop a pair whose first mate alone is in the table. Returns how many reads are left."""
    table = ow.kmers.count({"host": READS[0]}, 21)
    mates = [f">{one}\n{READS[0]}\n", f">{two}\n{support.dna(60, 99)}\n"]
    names = ["both"] if interleaved else ["1", "2"]
    for name, text in zip(names, ["".join(mates)] if interleaved else mates, strict=True):
        Path(name).write_text(text)
    return ow.kmers.filter(table, names, [io.BytesIO() for _ in names], mode="drop").written


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(
    "names", ["a/1_ACGT a/2_ACGT", "a/1:AC+GT a/2:TT+GA", "a/1#7 a/2#7", "SRR1.5.1_AC SRR1.5.2_AC"]
)
def test_mates_with_a_suffix_stay_together(names, interleaved):
    assert filter_pair(*names.split(), interleaved) == 0


@pytest.mark.parametrize(
    "names", ["a/1_AC b/2_AC", "a/1_01 a/2_02", "m/1/ccs m/2/ccs", "a/10 a/20", "SRR1.1.1 SRR1.2.1"]
)
def test_other_reads_are_not_taken_for_mates(names):
    assert filter_pair(*names.split(), interleaved=True) == 1
    with pytest.raises(ow.InputError, match="same order"):
        filter_pair(*names.split(), interleaved=False)


def test_files_of_mates_with_a_umi_are_one_sample_and_need_two_outputs():
    for mate in 1, 2:
        Path(f"x_{mate}.fq").write_text(f"@a/{mate}_ACGT\n{READS[mate]}\n+\n{'I' * 60}\n")
    assert list(ow.kmers.count_samples("x_*.fq", 21, "set", by="name")) == ["x"]
    with pytest.raises(ow.UsageError, match="as mates"):
        ow.kmers.filter("set", "x_*.fq", "out")


def test_a_final_dot_is_a_stop(tmp_path):
    Path("in.faa").write_text(">star\nMKWHEY*\n>dot\nMKWHEY.\n")
    found = Input(None, 1, 3, tmp_path)._proteins(*find_sources("in.faa"))
    assert [protein.sequence for protein in found] == ["MKWHEY"] * 2
    assert is_collection(pd.Series(["MKWHEY."]))


@pytest.mark.parametrize("separator", ["\n", "\r\n", ",", "\t7\n# a note\n"])
def test_a_list_of_kmers_is_answered_in_batches(separator, monkeypatch):
    table, counts = ow.kmers.count(dict(enumerate(READS)), 21), naive.count(READS, 21)
    kmers = list(counts)
    monkeypatch.setattr(lookup, "batch_size", lambda *_, **__: 500)
    monkeypatch.setattr("omicwb.lake.readers.sequences.blocks.BLOCK_SIZE", 97)
    Path("list").write_text("kmer\n" + separator.join(kmers))
    write_counts(table, [], "list", "out", False)
    assert Path("out").read_text() == "".join(f"{kmer}\t{counts[kmer]}\n" for kmer in kmers)
    for bad in "ACGT", "N" * 21:
        Path("list").write_text(separator.join([*kmers[:1200], bad]))
        with pytest.raises(ow.InputError, match="k-mer 1,201"):
            write_counts(table, [], "list", "never", False)
    assert not Path("never").exists()


@pytest.mark.parametrize(("k", "width"), [(21, 0), (21, 60), (1, 60)])
def test_long_sequences_are_looked_up_in_pieces(k, width):
    lengths = 5000, 0, 30, 2000, 3000
    sequences = [support.dna(length, seed) for seed, length in enumerate(lengths)]
    Path("a.fa").write_bytes(support.fasta(sequences, width))
    Path("b.fq").write_bytes(support.fastq(sequences[2:4]))
    table = ow.kmers.count("a.fa", k, canonical=False)
    counts = naive.count(sequences, k, canonical=False)
    with support.sizes(piece_bytes=1200, block_bytes=97):
        table.query_sequences(["a.fa", "b.fq"], "out", positions=True)
    assert Path("out").read_text().splitlines() == [
        f"{text[at : at + k]}\t{counts[text[at : at + k]]}\tr{number}\t{at + 1}"
        for number, text in [*enumerate(sequences), *enumerate(sequences[2:4])]
        for at in range(len(text) - k + 1)
    ]


@pytest.mark.parametrize(
    "text", ["kmer,n\r{0},1.0\r{1},2\r", "Hits\nn;note;K-mer\n1;x;{0}\n;;\n2;y;{1}\n", "{0}\n{1}"]
)
def test_a_header_says_which_column_has_the_kmers(text):
    kmers = READS[0][:21], READS[1][:21]
    Path("list").write_text(text.format(*kmers))
    write_counts(ow.kmers.count({"a": "A" * 30}, 21), [], "list", "out", False)
    assert Path("out").read_text() == f"{kmers[0]}\t0\n{kmers[1]}\t0\n"
