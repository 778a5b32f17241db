"""Whole records come back as they were written, however the text is cut into blocks."""

import gzip
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omicwb.errors import InputError
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.records import in_step, pack, read_records, unpack
from omicwb.lake.readers.sequences.sources import find_sources
from support import dna, fasta, fastq, reads, wrapped


def source_of(folder, data, name="input"):
    (folder / name).write_bytes(data)
    return find_sources(folder / name)[0]


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.text("ab >@+\té", max_size=70), st.text("ACgt*-", max_size=150))),
    st.booleans(),
    st.sampled_from([0, 7, 60]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 300),
    st.integers(1, 900),
)
def test_any_cuts(tmp_path, records, scored, width, line_end, block, batch):
    rows = [(t, s, dna(len(s), i, "@+I>")) for i, (t, s) in enumerate(records)]
    form = "@{}\n{}\n+\n{}\n" if scored else ">{}\n{}\n"
    text = "".join(form.format(t, wrapped(s, width), wrapped(q, width)) for t, s, q in rows)
    source = source_of(tmp_path, text.replace("\n", line_end).encode())
    batches = list(read_records(source, ReadOptions(block_size=block), batch))
    assert all(batches)
    assert [b.first for b in batches] == np.cumsum([0, *map(len, batches)])[:-1].tolist()
    assert b"".join(b.text() for b in batches).decode() == "".join(form.format(*r) for r in rows)


def test_columns(tmp_path):
    data = gzip.compress(b"> a  b c \nAC\ngt\n>\n>d\xff\te\nN")
    (batch,) = read_records(source_of(tmp_path, data))
    batch = pickle.loads(pickle.dumps(batch))
    assert batch.ids().to_pylist() == ["a", "", "d\ufffd"]
    assert batch.descriptions().to_pylist() == ["b c", "", "e"]
    assert batch.qualities is None
    letters, size = batch.letters()
    assert letters[:size].tobytes() == b"\nACgt\n\nN"
    assert batch[1:].first == 1
    assert pack(*unpack(batch[1:].sequences)).to_pylist() == [b"", b"N"]
    assert batch.filter(np.array([True, False, True])).sequences.to_pylist() == [b"ACgt", b"N"]
    assert not batch.filter(np.zeros(3, bool)).text()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"@a\nACGT\n+\nIIIII\n", "line 4, record 1, a: the sequence has 4 letters"),
        (b"@a\nACGT\n+\nII", "ends inside this record"),
        (b">a\nAC\n>b\nA1\n", "line 4, record 2, b: '1' is not a letter"),
        (gzip.compress(fasta(reads(50)))[:-20], "cut short"),
    ],
)
def test_faults(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        list(read_records(source_of(tmp_path, data)))


def test_mates_stay_in_step(tmp_path):
    texts = fastq(reads(90, 100)), fastq(reads(90, 31)), fastq(reads(89))
    one, two, short = (source_of(tmp_path, text, str(i)) for i, text in enumerate(texts))
    pairs = list(in_step([one, two], ReadOptions(block_size=200), 1000))
    assert len(pairs) > 10
    assert all(a.ids() == b.ids() and a.first == b.first for a, b in pairs)
    assert b"".join(b.text() for _, b in pairs) == texts[1]
    with pytest.raises(InputError, match=r"2 ends after 89 records, but .*0 has more"):
        list(in_step([one, short]))


def test_bam_keeps_names_and_qualities(tmp_path):
    pysam = pytest.importorskip("pysam")
    with pysam.AlignmentFile(tmp_path / "r.bam", "wb", header={"HD": {"VN": "1.6"}}) as bam:
        for flag in 0x45, 0x95:
            line = f"r\t{flag}\t*\t0\t0\t*\t*\t0\t0\tAAC\t123"
            bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
    (batch,) = read_records(find_sources(tmp_path / "r.bam")[0])
    assert bytes(batch.text()) == b"@r/1\nAAC\n+\n123\n@r/2\nGTT\n+\n321\n"
