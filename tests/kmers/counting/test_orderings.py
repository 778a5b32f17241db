import base64
import json
import re
import zlib
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
import omicwb as ow
import support
from omicwb.cli import main
from omicwb.kmers.model.orderings import NAMES
from omicwb.lake.store import manifest

OTHERS = [name for name in NAMES if name != "random"]


def hashed(text, alphabet="dna"):
    return (naive.pack(text, alphabet) ^ 0xA5C3965A) * 0x9E3779B1 % 2**32


def ranker(table):
    """The rank of an m-mer, as docs/format.md defines it."""
    placement, alphabet = table.table.manifest.properties["placement"], table.alphabet
    name, packed = placement["ordering"], placement.get("frequencies")
    classes = packed and zlib.decompress(base64.b64decode(packed))

    def strands(text):
        return [text, naive.reverse_complement(text)][: 1 + table.canonical]

    def rank(mmer):
        least = min(strands(mmer))
        if name == "lexicographic":
            return naive.pack(least, alphabet)
        if name == "signature":
            barred = re.compile(".AA|^ACA|TGT$|TT.$").search
            return min(bool(barred(x)) << 20 | naive.pack(x) for x in strands(mmer))
        value = classes[naive.pack(least, alphabet)] << 20 | hashed(least, alphabet) % 2**20
        s = min(len(mmer), 3 if alphabet == "dna" else 1)
        smers = [hashed(min(strands(mmer[i : i + s])), alphabet) for i in range(len(mmer) - s + 1)]
        is_outside = name == "universal-frequency" and min(smers) not in (smers[0], smers[-1])
        return value | is_outside << 28

    m = placement["m"]
    return lambda kmer: min(rank(kmer[at : at + m]) for at in range(len(kmer) - m + 1))


def assert_placed(table):
    least_rank = ranker(table)
    for kmer in sorted(support.counts_of(table))[::7][:25]:
        rank = least_rank(kmer)
        low = naive.place(kmer, table.alphabet, table.canonical) % 2**32
        place = (rank ^ rank >> 15) * 0x85EBCA6B % 2**32 << 32 | low
        assert table.read_range(place, place)["kmer"].to_pylist() == [kmer]


@pytest.mark.parametrize("ordering", OTHERS)
@settings(max_examples=8)
@given(data=st.data(), k=st.sampled_from([1, 2, 5, 10, 11, 21, 32, 45]), canonical=st.booleans())
def test_every_ordering_gives_the_same_counts(tmp_path_factory, ordering, data, k, canonical):
    odd = data.draw(st.lists(st.text("ACGTNa", max_size=80), max_size=4))
    sequences = [*support.reads(25, seed=k), "A" * 300, "AC" * 200, *odd]
    with support.sizes(**support.TINY):
        options = {"canonical": canonical, "ordering": ordering}
        folder = tmp_path_factory.mktemp("t")
        table = support.count_bytes(folder, support.fasta(sequences), k, **options)
    assert support.counts_of(table) == naive.count(sequences, k, canonical=canonical)
    assert_placed(ow.kmers.open(table.path))


@pytest.mark.parametrize("ordering", ["lexicographic", "universal-frequency"])
@pytest.mark.parametrize("k", [3, 9])
def test_proteins(tmp_path, ordering, k):
    sequences = [support.dna(900, seed, "ACDEFGHIKLMNPQRSTVWYX") for seed in range(3)]
    options = {"alphabet": "protein", "ordering": ordering}
    table = support.count_bytes(tmp_path, support.fasta(sequences), k, **options)
    assert support.counts_of(table) == naive.count(sequences, k, "protein")
    assert_placed(table)


def test_tables_of_different_orderings_combine(tmp_path):
    reads, others = support.reads(60), support.reads(90)[40:]
    left = support.count_bytes(tmp_path, support.fasta(reads), 21, "a", ordering="frequency")
    right = support.count_bytes(tmp_path, support.fasta(others), 21, "b", ordering="frequency")
    a, b = naive.count(reads, 21), naive.count(others, 21)
    assert support.counts_of((left | right).save(tmp_path / "u")) == Counter(a) + Counter(b)
    assert ow.kmers.compare(left, right).shared.iloc[0, 1] == len(a.keys() & b.keys())
    kmer = max(a, key=a.get)
    assert left[naive.reverse_complement(kmer)] == a[kmer]
    counts = ow.kmers.matrix(left).to_xarray(kmers=[kmer])["count"]
    assert counts.values.tolist() == [[a[kmer]]]


def test_a_pipe_is_sampled_too(tmp_path):
    reads = support.reads(50)
    options = "-k", 21, "--ordering", "universal-frequency", "-o", tmp_path / "t"
    support.cli("kmers", "count", "-", *options, input=support.fastq(reads))
    assert support.counts_of(ow.kmers.open(tmp_path / "t")) == naive.count(reads, 21)


@pytest.mark.parametrize("ordering", OTHERS)
def test_stored_tables_open_and_their_placement_is_not_the_first_releases(ordering):
    folder = support.ROOT / "tests/format-1"
    table = ow.kmers.open(folder / f"dna21-{ordering}")
    sequences = naive.sequences_of((folder / "input.fasta").read_bytes())
    assert support.counts_of(table) == naive.count(sequences, 21)
    assert_placed(table)
    # The first release opens a table only if its placement is exactly this.
    assert table.table.manifest.properties["placement"] != {
        "ordering": "random",
        "version": 1,
        "m": 11,
    }


@pytest.mark.parametrize("change", [{"ordering": "future"}, {"version": 2}, {"m": 9}, {"more": 1}])
def test_an_unknown_placement_is_refused(tmp_path, change):
    table = support.count_bytes(tmp_path, b">a\nACGT\n", 21, ordering="signature")
    old = table.table.manifest
    properties = old.properties | {"placement": old.properties["placement"] | change}
    with open(manifest.path_of(table.path, 1), "wb") as file:
        file.write(replace(old, properties=properties).encode())
    with pytest.raises(ow.StorageError, match="upgrade"):
        ow.kmers.open(table.path)


def test_bad_orderings(tmp_path):
    with pytest.raises(ow.UsageError, match="must be one of"):
        support.count_bytes(tmp_path, b"", 21, ordering="best")
    with pytest.raises(ow.UsageError, match="only for DNA"):
        support.count_bytes(tmp_path, b"", 5, ordering="signature", alphabet="protein")


def test_balance_measures_the_bins_that_a_count_makes(tmp_path, capsys):
    reads = [*support.reads(40), "A" * 90]
    (tmp_path / "input").write_bytes(support.fasta(reads))
    result, counts = ow.kmers.balance(tmp_path / "input", 21), naive.count(reads, 21)
    assert list(result.bins) == list(NAMES)
    assert all(sizes.sum() == sum(counts.values()) for sizes in result.bins.values())
    for ordering in OTHERS:
        least_rank = ranker(
            support.count_bytes(tmp_path, support.fasta(reads), 21, ordering=ordering)
        )
        bins = Counter()
        for kmer, count in counts.items():
            bins[least_rank(kmer)] += count
        assert result.bins[ordering].tolist() == sorted(bins.values(), reverse=True)
    plot = tmp_path / "bins.svg"
    assert main(["kmers", "balance", f"{tmp_path}/input", "-k21", "--json", f"--plot={plot}"]) == 0
    assert json.loads(capsys.readouterr().out) == result.rows
    assert "universal-frequency" in plot.read_text()
    (tmp_path / "short").write_text(">a\nACGT\n")
    with pytest.raises(ow.InputError, match="no 21-mers"):
        ow.kmers.balance(tmp_path / "short", 21)
