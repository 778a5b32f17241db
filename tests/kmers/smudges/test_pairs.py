import random
from collections import Counter

import pytest

import omicwb as ow
from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import UsageError
from omicwb.kmers.smudges import pairs
from support import dna, sizes

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def reverse(kmer):
    return kmer.translate(COMPLEMENT)[::-1]


def canonical(kmer):
    return min(kmer, reverse(kmer))


def naive_pairs(counts, threshold):
    solid = {kmer for kmer, count in counts.items() if count >= threshold}
    near = {
        kmer: {canonical(kmer[:i] + b + kmer[i + 1 :]) for i in range(len(kmer)) for b in "ACGT"}
        & solid - {kmer}
        for kmer in solid
    }
    return Counter(
        tuple(sorted((counts[kmer], counts[other])))
        for kmer in solid
        for other in near[kmer]
        if kmer < other and len(near[kmer]) == len(near[other]) == 1
    )


def families(k, number, seed):
    """Chains of mutants on either strand, of k-mers that are random, palindromic or alike."""
    chance, counts = random.Random(seed), {}
    for family in range(number):
        kmer = dna(k, f"{seed} {family}")
        left, middle, right = kmer[: k // 2], kmer[k // 2 : k - k // 2], kmer[k // 2 :]
        kmer = chance.choice([kmer, left + middle + reverse(left), "A" * (k // 2) + right])
        for _ in range(chance.randint(1, 4)):
            counts[canonical(kmer)] = chance.choice([chance.randint(1, 9), chance.randint(1, 9999)])
            at = chance.choice([chance.randrange(k)] * 3 + [0, k // 2, k - 1])
            kmer = kmer[:at] + chance.choice("ACGT") + kmer[at + 1 :]
            kmer = chance.choice([kmer, reverse(kmer)])
    return counts


def found(folder, counts, threshold):
    (folder / "dump").write_text("".join(f"{kmer}\t{n}\n" for kmer, n in counts.items()))
    table = ow.kmers.load(folder / "dump", folder / "table", force=True)
    result = pairs.find_pairs(table, threshold, Runner.current(), folder / "scratch")
    assert not list((folder / "scratch").iterdir())
    return {(minor, major): n for minor, major, n in zip(*result, strict=True)}


@pytest.mark.parametrize(
    ("k", "number"),
    [(5, 8), (6, 30), (9, 400), (12, 900), (21, 900), (32, 600), (33, 300), (64, 300)],
)
def test_pairs_are_those_of_a_naive_search(tmp_path, monkeypatch, k, number):
    counts = families(k, number, seed=k)
    expected = naive_pairs(counts, 3)
    assert expected
    assert found(tmp_path, counts, 3) == expected
    monkeypatch.setattr(pairs, "BUCKET_RECORDS", 16)
    with sizes(batch_records=300, least_task_records=200, group_rows=100):
        assert found(tmp_path, counts, 3) == expected


def test_a_table_may_have_no_pairs_or_no_solid_kmers(tmp_path):
    counts = {canonical(dna(21, seed)): 5 for seed in range(20)}
    assert found(tmp_path, counts, 1) == found(tmp_path, counts, 6) == {}


def test_kmers_that_cannot_be_searched_within_memory_are_refused(tmp_path):
    with sizes(bucket_records=10), pytest.raises(UsageError, match="raise --memory"):
        found(tmp_path, families(21, 100, seed=0), 1)
