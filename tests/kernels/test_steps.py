"""Each kernel beside its naive twin, as built for this machine and for others."""

from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
from omicwb.kernels import layout as L
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle.spill import collapse_tables
from omicwb.kmers.shuffle.spillfile import bucket_sums
from omicwb.kmers.shuffle.split import new_tally
from support import dna

pytestmark = pytest.mark.usefixtures("any_machine")


def decode(spec, record):
    """A record as (symbols, weight, low bits of its key)."""
    value, bits = int.from_bytes(record.tobytes(), "little"), L.length_bits(spec.words)
    kmers, code = value >> L.KEY_BITS & 2**bits - 1, value >> L.KEY_BITS + bits & 15
    shifts = (128 * spec.words - spec.bits * (i + 1) for i in range(spec.k + kmers - 1))
    text = "".join(naive.LETTERS[spec.alphabet][value >> s & 2**spec.bits - 1] for s in shifts)
    weight = code + 1 if code < 8 else 4 ** (code - 6) if code < 15 else value >> 32 & 2**32 - 1
    return text, weight, value & 2**L.KEY_BITS - 1


def cut(spec, text):
    records, keys = spec.new_records(len(text) + 1), np.empty(len(text) + 1, np.uint32)
    masks, state = spec.new_records(spec.longest_supermer + 1), np.zeros(3, np.int64)
    letters, kernels = (
        np.frombuffer(text.encode() + bytes(L.PADDING), np.uint8),
        spec.kernels("supermers"),
    )
    kernels.fill_masks(masks, spec.k)
    assert (
        kernels.cut(letters, len(text), spec.k, spec.m, spec.canonical, masks, records, keys, state)
        == 0
    )
    return records[: state[L.CUT_RECORDS]], keys[: state[L.CUT_RECORDS]]


@settings(max_examples=60)
@given(
    spec=st.sampled_from(
        [
            Spec(12, "dna", True),
            Spec(31, "dna", True),
            Spec(32, "dna", False),
            Spec(64, "dna", True),
            Spec(8, "protein", False),
        ]
    ),
    runs=st.lists(st.tuples(st.integers(0, 150), st.sampled_from(["A", "AC", "ACGT"])), max_size=4),
)
def test_cut_makes_the_longest_runs_that_share_a_minimizer(spec, runs):
    texts, expected = [dna(size, size, letters) for size, letters in runs], []
    for text in texts:
        starts = range(len(text) - spec.k + 1)
        for key, run in groupby(
            starts,
            lambda at, t=text: (
                naive.place(t[at : at + spec.k], spec.alphabet, spec.canonical) >> 32
            ),
        ):
            run = list(run)
            for at in run[:: spec.longest_supermer]:
                end = min(at + spec.longest_supermer, run[-1] + 1) + spec.k - 1
                expected.append(((text[at:end], 1, key % 2**L.KEY_BITS), key))
    records, keys = cut(spec, "\n".join(texts))
    assert [
        (decode(spec, record), key) for record, key in zip(records, keys, strict=True)
    ] == expected


def sort(spec, records, keys, shift, bits, crowded):
    bounds, sums = np.empty(2**bits + 1, np.int64), np.empty(2**bits, np.int64)
    spare, tables = (records.copy(), keys.copy()), collapse_tables(spec)
    kept = spec.kernels("buckets").sort_into_buckets(
        records, keys, shift, *spare, crowded, *tables, bounds, sums
    )
    assert kept == bounds[-1]
    assert (sums == bucket_sums(spec, records, bounds)).all()
    return records[:kept], bounds


@pytest.mark.parametrize(("shift", "bits"), [(20, 12), (14, 18), (0, 1), (3, 7)])
def test_sorting_into_buckets_is_a_stable_sort(shift, bits):
    spec, chance = Spec(31, "dna", True), np.random.default_rng(0)
    records, keys = (
        chance.integers(0, 2**63, (5000, 2), np.uint64),
        chance.integers(0, 2**32, 5000, np.uint32),
    )
    buckets = keys >> shift & 2**bits - 1
    expected = records[np.argsort(buckets, kind="stable")]
    records, bounds = sort(spec, records, keys, shift, bits, -1)
    assert (records == expected).all()
    assert (np.diff(bounds) == np.bincount(buckets, minlength=2**bits)).all()


@pytest.mark.parametrize(
    ("copies", "most_left"),
    [([5001] + [1] * 300, 0.1), ([3] * 300, 0.34), (range(1, 70), 0.1), ([1] * 300, 1)],
)
def test_thinning_keeps_every_weight_in_its_bucket(copies, most_left):
    spec = Spec(31, "dna", True)
    records, keys = cut(spec, "".join(f"{dna(60, i)}\n" * n for i, n in enumerate(copies)))
    expected = Counter((decode(spec, x)[0], y >> 28) for x, y in zip(records, keys, strict=True))
    kept, bounds = sort(spec, records, keys, 28, 4, 1000)
    weights = Counter()
    for record, bucket in zip(kept, np.repeat(range(16), np.diff(bounds)), strict=True):
        text, weight, _ = decode(spec, record)
        weights[text, bucket] += weight
    assert weights == expected
    assert len(kept) <= len(records) * most_left


def tallied(spec, text, capacity):
    """The weight of each k-mer in the records of a tally, which are taken whenever they fill up."""
    records, keys = spec.new_records(capacity), np.empty(capacity, np.uint32)
    letters = np.frombuffer(text.encode() + bytes(L.PADDING), np.uint8)
    state, weights, kernels = np.zeros(3, np.int64), Counter(), spec.kernels("tally")
    settings = spec.k, spec.m, spec.canonical, *new_tally(max(4**spec.k, 64))
    for kernel, *inputs in (kernels.tally, letters, len(text)), (kernels.empty_tally,):
        state[L.CUT_AT], is_full = 0, True
        while is_full:
            is_full = kernel(*inputs, *settings, records, keys, state)
            for record, key in zip(records[: state[L.CUT_RECORDS]], keys, strict=False):
                kmer, weight, _ = decode(spec, record)
                assert key == naive.place(kmer, "dna", spec.canonical) >> 32
                weights[kmer] += weight
            state[L.CUT_RECORDS] = 0
    assert state[L.CUT_KMERS] == weights.total()
    return weights


@pytest.mark.parametrize("copies", [1, 9, 255, 256, 5001])
def test_a_tally_becomes_records_of_the_same_weight(copies):
    assert tallied(Spec(2, "dna", False), "GT\n" * copies, 9000) == {"GT": copies}


def test_a_paged_tally_empties_full_queues_into_few_records():
    sequences = ["A" * 30_000, dna(150, 1), "AAAAC" * 8000, "N", dna(40, 2)]
    assert tallied(Spec(11, "dna", True), "\n".join(sequences), 64) == naive.count(sequences, 11)


@pytest.mark.parametrize("length", [31, 33])
def test_thinning_weighs_very_many_copies(length):
    spec = Spec(31, "dna", True)
    kept, [key] = cut(spec, "A" * length)
    for copies in 4000, 40, 40:
        kept, _ = sort(spec, np.tile(kept, (copies, 1)), np.full(copies * len(kept), key), 28, 4, 0)
    decoded = [decode(spec, record) for record in kept]
    assert {text for text, _, _ in decoded} == {"A" * length}
    assert sum(weight for _, weight, _ in decoded) == 4000 * 40 * 40
    assert length > spec.k or len(kept) == 1


def test_only_the_letters_of_bases_make_kmers():
    spec, records = Spec(1, "dna", False), {}
    for byte in range(256):
        letters = np.frombuffer(b"\n" * (byte % 64) + bytes([byte]) + bytes(L.PADDING), np.uint8)
        made, keys, state = spec.new_records(64), np.empty(64, np.uint32), np.zeros(3, np.int64)
        kernel, *settings = spec.cutter()
        kernel(letters, byte % 64 + 1, *settings, made, keys, state)
        if state[L.CUT_RECORDS]:
            records[chr(byte)] = decode(spec, made[0])[0]
    assert records == dict(zip("ACGTUacgtu", "ACGTTACGTT", strict=True))
