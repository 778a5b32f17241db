"""Counts equal a naive counter's, whatever the k, the sizes and the workers."""

import gzip
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
import omicwb as ow
from omicwb.kmers.model.rows import Rows, list_groups
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import plan
from support import CHECKED, TINY, count_bytes, counts_of, dna, fasta, fastq, lengths, reads, sizes
from tables import check_layout

EDGES = [1, 2, 11, 12, 13, 15, 31, 32, 33, 63, 64, 65, 96, 127, 128, 129, 192, 193, 255, 256]
NOISE = {"dna": "NnRyUuacgt-.*", "protein": "Xx*-mkbz"}


@st.composite
def cases(draw, largest_k=256):
    alphabet = draw(st.sampled_from(["dna", "dna", "protein"]))
    allowed = [k for k in lengths(alphabet) if k <= largest_k]
    k = draw(st.sampled_from(allowed) | st.sampled_from([k for k in EDGES if k in allowed]))
    chance = random.Random(draw(st.integers(0, 2**32)))
    letters = naive.LETTERS[alphabet].replace("X", "")
    genome = dna(1500, chance.random(), letters[: chance.choice([2, 4, 26])])
    sequences = []
    for _ in range(draw(st.integers(0, 25))):
        length = chance.choice([0, k - 1, k, k + 1, 2 * k + 40, 600])
        at = chance.randrange(900)
        text = list(
            genome[at : at + length]
            if chance.random() < 0.7
            else (genome[: chance.randint(1, 6)] * 600)[:length]
        )
        for _ in range(chance.choice([0, 0, 1, 4]) if text else 0):
            text[chance.randrange(len(text))] = chance.choice(NOISE[alphabet])
        sequences += ["".join(text)] * chance.choice([1, 1, 1, 9])
    data = draw(st.sampled_from([fasta, fastq]))(sequences, draw(st.sampled_from([0, 0, 7, 60])))
    data = data.replace(b"\n", draw(st.sampled_from([b"\n", b"\r\n"])))
    data = draw(st.sampled_from([bytes, bytes, gzip.compress, lambda d: naive.bgzf(d, 300)]))(data)
    shrunk = {name: size * draw(st.sampled_from([1, 2, 8])) for name, size in TINY.items()}
    canonical = alphabet == "dna" and draw(st.booleans())
    return (
        sequences,
        data,
        {"k": k, "alphabet": alphabet, "canonical": canonical},
        draw(st.sampled_from([shrunk, shrunk, {}])),
    )


def check(table, expected):
    assert counts_of(table) == expected
    values = list(expected.values())
    stats = table.stats()
    assert (stats.total, stats.distinct) == (sum(values), len(values))
    assert (stats.singletons, stats.max_count) == (values.count(1), max(values, default=0))
    assert table.spectrum() == {value: values.count(value) for value in sorted(set(values))}
    check_layout(table)


@settings(max_examples=100 if CHECKED else 300)
@given(case=cases(), threads=st.integers(1, 4))
def test_threads_equal_a_naive_counter(tmp_path, case, threads):
    sequences, data, options, shrunk = case
    with sizes(**shrunk):
        table = count_bytes(tmp_path, data, threads=threads, **options)
    check(table, naive.count(sequences, **options))


@settings(max_examples=20)
@given(case=cases(largest_k=64))
def test_worker_processes_equal_a_naive_counter(tmp_path, client, case):
    sequences, data, options, shrunk = case
    with sizes(**shrunk):
        table = count_bytes(tmp_path, data, **options)
    check(table, naive.count(sequences, **options))


@pytest.mark.parametrize("alphabet", ["dna", "protein"])
def test_every_k_has_the_documented_counts_packing_and_places(tmp_path, alphabet):
    letters = naive.LETTERS[alphabet].replace("X", "")
    sequences = [dna(2300, 1, letters) + "*" + dna(300, 2, letters), "AC" * 300]
    for k in lengths(alphabet):
        canonical = alphabet == "dna" and k % 3 > 0
        table = count_bytes(
            tmp_path, fasta(sequences, 70), k, alphabet=alphabet, canonical=canonical
        )
        assert counts_of(table) == naive.count(sequences, k, alphabet, canonical), k
        check_layout(table)
        packed = table.to_arrow(packed=True).slice(0, 5)
        text = table.to_arrow()["kmer"].to_pylist()[:5]
        values = [
            x if isinstance(x, int) else int.from_bytes(x) for x in packed["kmer"].to_pylist()
        ]
        assert values == [naive.pack(kmer, alphabet) for kmer in text]
        places = Rows.from_arrow(table.spec, packed).places().tolist()
        assert places == [naive.place(kmer, alphabet, canonical) for kmer in text]


@pytest.mark.parametrize(("k", "alphabet"), [(13, "dna"), (5, "protein")])
def test_the_tally_of_a_large_input(tmp_path, k, alphabet):
    letters = naive.LETTERS[alphabet].replace("X", "")
    sequences = [dna(2000, 1, letters), "AC" * 300] * 11
    spec = Spec(k, alphabet, alphabet == "dna")
    tally = plan.choose_sizes(spec, 10**10, 2, 380 << 20).tally_bytes
    assert tally == 1 << spec.bits * k
    assert not plan.choose_sizes(spec, 10**10, 2, 100 << 20).tally_bytes
    with sizes(tally_bytes=tally):
        table = count_bytes(tmp_path, fasta(sequences), k, alphabet=alphabet)
    check(table, naive.count(sequences, k, alphabet))


def test_the_protein_example(tmp_path):
    table = count_bytes(tmp_path, b">p\nAABABAB\n", 3, alphabet="protein")
    assert counts_of(table) == {"AAB": 1, "ABA": 2, "BAB": 2}


def test_x_and_stop_end_a_protein_kmer(tmp_path):
    table = count_bytes(tmp_path, b">p\nmkUoXJZ*BZ\n", 2, alphabet="protein")
    assert counts_of(table) == dict.fromkeys(["MK", "KU", "UO", "JZ", "BZ"], 1)


def test_case_space_u_and_other_letters(tmp_path):
    table = count_bytes(tmp_path, b">r\nac g\tU\nNAC-GTEAC.G\n", 3, canonical=False)
    assert counts_of(table) == {"ACG": 1, "CGT": 1}


def barcoded(number, k):
    """Random flanks around the m-mer that every window prefers: one very large bin."""
    m = naive.minimizer_length(k, "dna")
    inverse = pow(0x9E3779B1, -1, 2**32)
    code = next(c for rank in range(1, 10**6) if (c := rank * inverse % 2**32 ^ 0xA5C3965A) < 4**m)
    core = "".join("ACGT"[code >> 2 * i & 3] for i in reversed(range(m)))
    return [dna(k - m, 2 * i) + core + dna(k - m, 2 * i + 1) for i in range(number)]


@pytest.mark.parametrize("k", [31, 55])
@pytest.mark.parametrize("where", ["in the task", "by the driver"])
def test_an_oversized_bin_is_split_by_the_second_hash(tmp_path, k, where):
    sequences = barcoded(700, k) * 2 + reads(50)
    roomy = {"bucket_records": 10**6, "least_task_records": 10**6} if where == "in the task" else {}
    with sizes(**TINY | {"piece_bytes": 20_000} | roomy):
        table = count_bytes(tmp_path, fasta(sequences), k, canonical=False)
    check(table, naive.count(sequences, k, canonical=False))
    groups = [group for file in table.parts for group in list_groups(file)]
    assert max(group.rows for group in groups) <= TINY["group_rows"] + TINY["bin_rows"]
    assert sum(group.first >> 32 == group.last >> 32 for group in groups) > 10
    assert (len(table.files) > 10) == (where == "by the driver")


@pytest.mark.parametrize("k", [4, 31])
def test_counts_pass_two_to_the_32(tmp_path, k, monkeypatch):
    # One file stands for 215, which would fill 4 GB.
    monkeypatch.setattr(
        "omicwb.lake.readers.sequences.sources.file_identity", lambda source: source.number
    )
    (tmp_path / "poly").write_bytes(fasta(["A" * 10**7, "T" * 10**7]))
    table = ow.kmers.count([tmp_path / "poly"] * 215, k)
    copies = 430 * (10**7 - k + 1)
    assert copies > 2**32
    check(table, {"A" * k: copies})
    assert table.to_pandas()["count"].tolist() == [copies]


@pytest.mark.parametrize("k", [5, 21, 60])
def test_count_limits_drop_and_never_clip(tmp_path, k):
    sequences = reads(300)
    table = count_bytes(tmp_path, fasta(sequences), k, min_count=3, max_count=40 if k == 5 else 6)
    counts = naive.count(sequences, k).items()
    check(table, {kmer: n for kmer, n in counts if 3 <= n <= (40 if k == 5 else 6)})


@pytest.mark.parametrize("shrunk", [{}, TINY])
@pytest.mark.parametrize("width", [0, 23])
def test_low_quality_ends_a_kmer(tmp_path, shrunk, width):
    sequences, scores = [*reads(40), dna(5000)], "I" * 20 + "54!~"
    masked = [
        "".join(
            x if ord(q) - 33 >= 20 else "N" for x, q in zip(s, dna(len(s), i, scores), strict=True)
        )
        for i, s in enumerate(sequences)
    ]
    with sizes(**shrunk):
        table = count_bytes(tmp_path, fastq(sequences, width, scores), 11, min_quality=20)
    check(table, naive.count(masked, 11))


@pytest.mark.parametrize("data", [b"", b"\n\n", b">short\nACGT\n", b">empty", b"@r\n\n+\n\n"])
def test_no_kmers_give_a_valid_empty_table(tmp_path, data, caplog):
    table = count_bytes(tmp_path, data, 31)
    check(ow.kmers.open(table.path), {})
    assert "table is empty" in caplog.text
    assert len(table.to_pandas()) == len(table.to_dask().compute()) == len(table.top()) == 0
    assert counts_of(table, sorted=True) == {}


def test_no_kmer_crosses_records_or_files(tmp_path):
    for name, data in {
        "a.fa": b">a\nACGTA\n>b\nCC",
        "b.fa": b">c\nGGT",
        "c.fq": b"@d\nACGT\n+\nIIII",
    }.items():
        (tmp_path / name).write_bytes(data)
    table = ow.kmers.count([tmp_path / "*.fa", tmp_path / "c.fq"], 4, canonical=False)
    assert counts_of(table) == {"ACGT": 2, "CGTA": 1}
    assert [(i["records"], i["letters"]) for i in table.provenance["inputs"]] == [
        (2, 7),
        (1, 3),
        (1, 4),
    ]
