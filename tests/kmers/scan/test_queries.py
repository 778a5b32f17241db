"""Look-ups of k-mers, and of each position of sequences."""

import io
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings

import naive
import omicwb as ow
import tables
from omicwb.cli import main
from omicwb.kmers.model import pages
from omicwb.kmers.scan import lookup
from support import TINY, count_bytes, dna, fasta, sizes


@settings(max_examples=25)
@given(tables.kinds, tables.chances)
def test_look_ups_equal_the_naive_counts(tmp_path_factory, kind, chance):
    folder, k = tmp_path_factory.mktemp("queries"), kind["k"]
    table, counts = tables.simulated(folder, chance, kind)
    sequences = tables.related(chance, kind)
    asked = list(naive.count(sequences, k, kind["alphabet"], False))
    if kind["alphabet"] == "dna":
        asked += [naive.reverse_complement(kmer).lower().replace("t", "u") for kmer in asked[::2]]
    asked += asked[::3]
    expected = [tables.along(counts, sequence, kind) for sequence in sequences]
    with mock.patch.object(lookup, "batch_size", return_value=chance.choice([333, 10**6])):
        assert table[asked].tolist() == [tables.along(counts, x, kind)[0] for x in asked]
        assert [found.tolist() for found in table.counts_along(sequences)] == expected

    (folder / "asked.fa").write_bytes(fasta(sequences, 60))
    with tables.shrunk(chance):
        table.query_sequences(folder / "asked.fa", text := io.StringIO(), positions=True)
    assert text.getvalue().splitlines() == [
        f"{sequence[at : at + k].upper()}\t{n}\tr{i}\t{at + 1}"
        for i, sequence in enumerate(sequences)
        for at, n in enumerate(expected[i])
    ]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return tables.from_counts(tmp_path_factory.mktemp("small"), "t", {"AACGT": 7, "ACGTA": 2**40})


def test_the_forms_of_a_question(table):
    import pandas as pd
    import pyarrow as pa

    assert (table["ACGTT"], table[b"aacgt"], table["GGGGG"]) == (7, 7, 0)
    assert type(table["ACGTT"]) is int
    assert "TACGT" in table
    assert "GGGGG" not in table
    asked = ["TACGT", "GGGGG", "AACGT"]
    for form in tuple, iter, np.array, lambda x: np.array(x, "S"), pd.Series, pa.array:
        assert table[form(asked)].tolist() == [2**40, 0, 7]
    assert table[pa.chunked_array([asked])].tolist() == [2**40, 0, 7]
    assert table[[]].tolist() == table.counts_along("ACG").tolist() == []
    assert table.counts_along("AACG\nTANAACGT").tolist() == [7, 2**40, 0, 0, 0, 0, 0, 7]
    with pytest.raises(TypeError):
        iter(table)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("ACGT", "'ACGT' has 4 letters, but the table holds 5-mers"),
        (["AACGT", "AACG", "TAACGT"], r"'AACG' \(k-mer 2\) has 4 letters"),
        ("AACGTA", "counts_along"),
        (["AACGT", "AANGT"], r"\(k-mer 2\) holds 'N'"),
        ("AAÇGT", "no dna k-mer"),
        (5, "must be text"),
        (["AACGT", None], "must be text"),
    ],
)
def test_what_is_no_kmer_is_refused(table, asked, message):
    with pytest.raises(ow.UsageError, match=message):
        table[asked]


def test_the_command(table, tmp_path, capsys):
    (tmp_path / "list").write_text("Title\r\nk-mer,n\r\nacgtt,1\r\n\r\nGGGGG\r\nacgtt")
    (tmp_path / "plain").write_text("ACGTT\nGGGGG\nACGTT\n")
    (tmp_path / "wide").write_text("ACGTT\r\nGGGGG\r\nACGTT\r\n", "utf-16")
    (tmp_path / "s.fa").write_text(">s\nAACGTN\n")
    (tmp_path / "bad").write_text("ACGTT\nACG\n")
    answer = "ACGTT\t7\nGGGGG\t0\nACGTT\t7\n"
    for args, status, out in [
        (["acgtt", "GGGGG", "ACGTT"], 0, answer),
        (["--kmers", f"{tmp_path}/list"], 0, answer),
        (["--kmers", f"{tmp_path}/plain"], 0, answer),
        (["--kmers", f"{tmp_path}/wide"], 1, ""),
        (["--sequences", f"{tmp_path}/s.fa"], 0, "AACGT\t7\nACGTN\t0\n"),
        (["--kmers", f"{tmp_path}/bad"], 1, ""),
        (["ACGTT", "ACG"], 2, ""),
        ([], 2, ""),
    ]:
        assert main(["kmers", "query", table.path, *args]) == status
        assert capsys.readouterr().out == out


def test_force_never_costs_an_input_or_a_genome(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = {"one.fa": ">1\nAACGT\n", "genome.fa": ">1\nAACGT\nAACGT\n", "list": "AACGT\t1\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    for args, status in [
        ("--sequences one.fa -o ./one.fa", 2),
        ("--kmers list -o list", 2),
        ("AACGT -o genome.fa", 1),
    ]:
        assert main(["kmers", "query", table.path, "--force", *args.split()]) == status
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == texts


def test_a_few_look_ups_read_a_small_part_of_the_table(tmp_path):
    genome = dna(30_000)
    (tmp_path / "gene.fa").write_text(f">gene\n{genome[:40]}\n")
    with sizes(**TINY | {"least_task_records": 1500, "piece_bytes": 10**6, "run_records": 10**4}):
        table = count_bytes(tmp_path, fasta([genome]), 31)
        with mock.patch.object(pages, "read_pages", side_effect=pages.read_pages) as read:
            assert table[genome[:31]] == 1
            assert [len(call.args[1]) for call in read.call_args_list] == [1]  # row groups
            table.query_sequences(tmp_path / "gene.fa", io.StringIO())
    assert sum(len(call.args[3]) for call in read.call_args_list) < len(table) / 20
