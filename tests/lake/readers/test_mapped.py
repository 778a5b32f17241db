"""Files are parsed in place only while nothing can take their pages away."""

import mmap
import os
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
import omicwb as ow
from omicwb.errors import InputError
from omicwb.lake.readers.sequences import mapped
from omicwb.lake.readers.sequences.blocks import Raw
from omicwb.lake.readers.sequences.sources import find_sources
from support import TINY, counts_of, dna, fasta, fastq, reads, sizes

pytestmark = pytest.mark.linux
DATA = dna(40 * mmap.PAGESIZE + 77).encode()


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "WINDOW", 2 * mmap.PAGESIZE)
    (tmp_path / "input").write_bytes(DATA)
    with open(tmp_path / "input", "rb") as file:
        if not list(mapped.views(file.fileno(), 0, len(DATA), len(DATA))):
            pytest.skip("the temporary folder is not on a local disk of Linux 5.14 or later")
    return find_sources(tmp_path / "input")[0]


def test_lent_blocks_are_the_bytes_of_the_range(source):
    @settings(max_examples=60)
    @given(st.integers(0, len(DATA)), st.integers(0, len(DATA)), st.integers(40, 5000))
    def check(one, other, size):
        start, stop = sorted((one, other))
        with Raw(source, start, stop) as raw:
            assert b"".join(map(bytes, raw.lend(size))) == DATA[start:stop]

    check()


def test_a_writer_waits_for_the_lent_block_and_then_fails_the_read(source):
    with Raw(source, 0, len(DATA)) as raw:
        blocks = raw.lend(1000)
        view = next(block for block in blocks if isinstance(block, memoryview))
        with pytest.raises(BlockingIOError):
            os.open(source.url, os.O_WRONLY | os.O_NONBLOCK)
        with subprocess.Popen([sys.executable, "-Sc", f"open({source.url!r}, 'w')"]) as writer:
            time.sleep(0.2)
            assert view == DATA[raw.position - len(view) : raw.position]
            with pytest.raises(InputError, match="shrank"):
                for block in blocks:
                    assert isinstance(block, bytes) and writer.wait(30) == 0


def test_a_file_that_is_open_for_writing_is_copied(source):
    with open(source.url, "ab"), Raw(source) as raw:
        blocks = list(raw.lend(1000))
    assert b"".join(blocks) == DATA and {type(block) for block in blocks} == {bytes}


def test_a_read_that_ends_early_frees_the_file(source):
    with Raw(source) as raw:
        blocks = raw.lend(1000)
        assert isinstance([next(blocks) for _ in range(2)][-1], memoryview)
        blocks.close()
        os.close(os.open(source.url, os.O_WRONLY | os.O_NONBLOCK))


@pytest.mark.parametrize("piece_bytes", [30_000, 1 << 30])
@pytest.mark.parametrize("form", [fasta, fastq])
def test_counts_in_place(source, form, piece_bytes):
    sequences = reads(900)
    with open(source.url, "wb") as file:
        file.write(form(sequences))
    with sizes(**TINY | {"piece_bytes": piece_bytes}):
        assert counts_of(ow.kmers.count(source.url, 21)) == naive.count(sequences, 21)
