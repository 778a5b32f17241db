import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
from support import count_bytes, dna, fasta

LETTERS = {"dna": "ACGT", "protein": "ABCDEFGHIJKLMNOPQRSTUVWXYZ"}


def number(text, alphabet):
    bits = 2 if alphabet == "dna" else 5
    return int("".join(f"{LETTERS[alphabet].index(x):0{bits}b}" for x in text), 2)


@pytest.mark.parametrize(
    ("k", "alphabet"), [(1, "dna"), (32, "dna"), (33, "dna"), (64, "dna"), (13, "protein")]
)
@settings(max_examples=20)
@given(data=st.data())
def test_kmers_pack_as_the_format_says_and_come_back(k, alphabet, data):
    letters = LETTERS[alphabet].replace("X", "")
    texts = data.draw(st.lists(st.text(letters, min_size=k, max_size=k), max_size=5))
    codec = ow.kmers.KmerCodec(k, alphabet)
    packed = codec.pack([text.lower() for text in texts])
    numbers = packed.tolist()
    if packed.dtype != np.uint64:
        numbers = [int.from_bytes(packed[i : i + 1].tobytes()) for i in range(len(texts))]
    assert numbers == [number(text, alphabet) for text in texts]
    assert codec.unpack(packed).tolist() == texts


@pytest.mark.parametrize("k", [32, 45])
def test_a_tables_codec_reads_its_packed_kmers(tmp_path, k):
    table = count_bytes(tmp_path, fasta([dna(300) + "A" * 50]), k)
    text, packed = table.to_pandas()["kmer"], table.to_pandas(packed=True)["kmer"]
    for column in packed, packed.to_numpy(), packed.tolist(), table.to_arrow(packed=True)["kmer"]:
        assert table.codec.unpack(column).tolist() == text.tolist()
    assert table.codec.unpack(table.codec.pack("u" * k)).tolist() == ["A" * k]


@pytest.mark.parametrize("packed", [[1 << 10], [-1], [1.5], np.array([1.0]), ["ACGTA"], [b"A" * 9]])
def test_what_no_kmer_packs_to_is_refused(packed):
    with pytest.raises(ow.UsageError, match="not 5-mers of dna"):
        ow.kmers.KmerCodec(5).unpack(packed)
