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
from omicwb.kmers.shuffle.split import TALLY_WORK
from support import dna

pytestmark = pytest.mark.usefixtures("any_machine")


def decode(spec, record):
    """A record as (symbols, weight, low bits of its key)."""
    value, bits = int.from_bytes(record.tobytes(), "little"), L.length_bits(spec.words)
    kmers, code = value >> L.KEY_BITS & 2**bits - 1, value >> L.KEY_BITS + bits & 15
    shifts = (128 * spec.words - spec.bits * (i + 1) for i in range(spec.k + kmers - 1))
    text = "".join(naive.LETTERS[spec.alphabet][value >> s & 2**spec.bits - 1] for s in shifts)
    return text, code + 1 if code < 8 else 4 ** (code - 6), value & 2**L.KEY_BITS - 1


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


@pytest.mark.parametrize("copies", [1, 255, 256, 5001])
def test_a_tally_becomes_records_of_the_same_weight(copies):
    spec, tally, state = Spec(2, "dna", False), np.zeros(16, np.uint8), np.zeros(3, np.int64)
    letters = np.frombuffer(b"GT\n" * copies + bytes(L.PADDING), np.uint8)
    records, keys = spec.new_records(9000), np.empty(9000, np.uint32)
    kernels = spec.kernels("tally")
    work = np.empty(TALLY_WORK, np.uint32)
    assert kernels.tally(letters, 3 * copies, 2, 2, 0, tally, work, records, keys, state) == 0
    state[L.CUT_AT] = 0
    assert kernels.empty_tally(2, 2, 0, tally, records, keys, state) == 0
    decoded = [decode(spec, record) for record in records[: state[L.CUT_RECORDS]]]
    assert {text for text, _, _ in decoded} == {"GT"}
    assert sum(weight for _, weight, _ in decoded) == copies
