"""Kernels build, link and give right results for macOS, and for x86-64 with or without AVX2."""

import io
import re
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

import naive
import omicwb as ow
import support
import targets
from annotating import protein, write_models
from omicwb.annotate import cache
from omicwb.annotate.hmm import screen
from omicwb.kernels import loader
from omicwb.lake.loaders import texts
from support import TINY, counts_of, dna, fasta, fastq, sizes

K = 31
READS = support.reads(60, genome=1500)
OTHER_READS = [*READS[:20], *support.reads(20, seed=1)]
COUNTS, OTHER_COUNTS = naive.count(READS, K), naive.count(OTHER_READS, K)
MODULES = [
    path.stem
    for path in sorted(Path(loader.__file__).parent.glob("*.py"))
    if re.search("(?m)^@kernel", path.read_text())
]


def counted(folder, name, data, k=K, **options):
    return support.count_bytes(folder, data, k, name, threads=1, progress=False, **options)


@pytest.fixture
def table(other_machine, tmp_path):
    return counted(tmp_path, "reads", fastq(READS))


@pytest.fixture
def other(other_machine, tmp_path):
    return counted(tmp_path, "other", fasta(OTHER_READS, width=60))


@pytest.mark.parametrize("name", targets.TARGETS)
def test_every_module_builds_and_links(builder, name, tmp_path):
    target = targets.TARGETS[name]
    with targets.Machine(builder, target, targets.Host()) as machine:
        for module in MODULES:
            assert vars(loader.load(module)), module
            code = builder.build(module, machine.target).partition(b"\n")[2]
            assert code.startswith(b"\xcf\xfa\xed\xfe" if target.is_mac else b"\x7fELF")


@pytest.mark.parametrize(
    ("k", "alphabet", "ordering"),
    [
        (7, "dna", "random"),
        (K, "dna", "random"),
        (K, "dna", "frequency"),
        (127, "dna", "random"),
        (9, "protein", "random"),
    ],
)
def test_counts(other_machine, tmp_path, k, alphabet, ordering):
    letters = naive.LETTERS[alphabet]
    sequences = [dna(400, seed % 3, letters) for seed in range(5)] + ["A" * 3000, "acgtn" * 50]
    with sizes(**TINY):
        table = counted(
            tmp_path, "a", fasta(sequences, 70), k, alphabet=alphabet, ordering=ordering
        )
    expected = naive.count(sequences, k, alphabet)
    assert counts_of(table) == expected
    if ordering != "random":
        assert table.query(list(expected)[::40]).tolist() == list(expected.values())[::40]


def test_look_ups(table):
    asked = [*list(COUNTS)[::50], *list(OTHER_COUNTS)[-5:]]
    assert table.query(asked).tolist() == [COUNTS.get(kmer, 0) for kmer in asked]
    kmers = [READS[0][at : at + K] for at in range(len(READS[0]) - K + 1)]
    along = [COUNTS[min(kmer, naive.reverse_complement(kmer))] for kmer in kmers]
    assert table.counts_along(READS[0]).tolist() == along


@pytest.mark.parametrize("name", ["dump.tsv", "dump.kff"])
def test_sorted_dumps_load_again(table, tmp_path, name):
    assert list(counts_of(table, sorted=True)) == sorted(COUNTS)
    table.dump(tmp_path / name)
    assert counts_of(ow.kmers.load(tmp_path / name, tmp_path / "loaded")) == COUNTS


def test_set_operations_and_matrices(table, other, tmp_path):
    total = ow.kmers.union(table, other).save(tmp_path / "total")
    assert counts_of(total) == Counter(COUNTS) + Counter(OTHER_COUNTS)
    common = COUNTS.keys() & OTHER_COUNTS.keys()
    assert counts_of(ow.kmers.intersect(table, other).save(tmp_path / "both")).keys() == common
    rows = ow.kmers.matrix({"a": table, "b": other}, min_samples=2).to_pandas()
    assert rows.to_dict() == {
        "a": {kmer: COUNTS[kmer] for kmer in common},
        "b": {kmer: OTHER_COUNTS[kmer] for kmer in common},
    }
    jaccard = ow.kmers.compare({"a": table, "b": other}).to_pandas()["jaccard"]
    assert list(jaccard) == pytest.approx([len(common) / len(COUNTS | OTHER_COUNTS)])


def test_reads_are_filtered(table, other, tmp_path):
    def filtered(mode):
        ow.kmers.filter(table, tmp_path / "other", tmp_path / f"{mode}.fa", mode=mode, threads=1)
        return naive.sequences_of((tmp_path / f"{mode}.fa").read_bytes())

    assert filtered("keep") == filtered("trim") == READS[:20]
    assert filtered("mask") == READS[:20] + ["N" * 100] * 20
    table.query_sequences(tmp_path / "other", lines := io.BytesIO(), threads=1)
    found = sum(int(line.split()[1]) for line in lines.getvalue().splitlines())
    assert found == sum(COUNTS.get(kmer, 0) * n for kmer, n in OTHER_COUNTS.items())


def test_texts_sort_and_gather(other_machine):
    values = [dna(seed % 90, seed, "aé9") for seed in range(200)]
    with mock.patch.multiple(texts, FEW=1, _kernels=lambda: loader.load("texts")):
        order = texts.order(pa.array(values))
        assert texts.take(pa.array(values), np.array(order)).to_pylist() == sorted(values)


def test_the_protein_screen_loses_no_domain(other_machine, tmp_path, monkeypatch):
    monkeypatch.setattr(screen, "LANES", 32 if targets.is_x86(other_machine.target) else 16)
    monkeypatch.setattr(cache, "folder", lambda name: tmp_path / name)
    domains = {f"d{number}": protein(50, number) for number in range(6)}
    proteins = {name: protein(30, name) + domain for name, domain in domains.items()}
    models = write_models(tmp_path / "families.hmm", domains)
    hits = ow.annotate.scan(proteins, models, lake=tmp_path / "lake", threads=1).to_pandas()
    assert sorted(zip(hits["id"], hits["name"], strict=True)) == [(x, x) for x in domains]
    assert ("diagonals", "best_scores") in other_machine.called
