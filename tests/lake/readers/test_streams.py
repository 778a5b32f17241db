"""One compressed file or pipe is read on many threads, with the verdict that one would give."""

import bz2
import gzip
import lzma
import os
import threading
from unittest import mock

import pytest

import naive
import omicwb as ow
from omicwb.clusters.graphs.runner import Runner
from omicwb.kmers.counting import stages
from omicwb.kmers.shuffle import plan, split
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences import blocks
from omicwb.lake.readers.sequences.reader import set_aside_for_reading
from omicwb.lake.readers.sequences.sources import find_sources
from support import count_bytes, counts_of, dna, fasta, fastq, reads, sizes

SEQUENCES = reads(400)
SMALL = {"piece_bytes": 1000, "block_bytes": 500, "run_records": 1000}
TEXT = fasta([dna(700_000)], 60)
WHOLE, MORE = gzip.compress(TEXT, 1), gzip.compress(b">more\nACGT\n")


@pytest.fixture
def splitters():
    """The calls that have spilled a share of the text."""
    with mock.patch.object(split, "SpillWriter", wraps=split.SpillWriter) as writers:
        yield writers.call_args_list


@pytest.fixture
def any_gzip_is_large(monkeypatch):
    monkeypatch.setattr(blocks, "LEAST_PARALLEL_BYTES", 1)


@pytest.mark.parametrize("k", [7, 21])
@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, blocks.zstd.compress])
def test_a_stream_is_split_on_several_threads(tmp_path, splitters, pack, k):
    sequences = [*SEQUENCES, dna(9000, 5)]
    with sizes(**SMALL):
        table = count_bytes(tmp_path, pack(fasta(sequences, 70)), k, threads=4)
    assert counts_of(table) == naive.count(sequences, k)
    assert table.provenance["inputs"][0]["records"] == len(sequences)
    assert len(splitters) > 1


@pytest.mark.parametrize("damage", [b"", b"@cut\nACGT\n+\nII"])
def test_a_pipe_is_split_on_several_threads(tmp_path, splitters, damage):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[fastq(SEQUENCES) + damage]).start()
    with sizes(**SMALL):
        if damage:
            with pytest.raises(ow.InputError, match="line 1604, record 401: the file ends"):
                ow.kmers.count(pipe, 21, threads=4)
        else:
            assert counts_of(ow.kmers.count(pipe, 21, threads=4)) == naive.count(SEQUENCES, 21)
    assert len(splitters) > 1


def test_a_stream_that_was_split_is_not_read_again_on_resuming(tmp_path, splitters):
    (path := tmp_path / "reads.gz").write_bytes(gzip.compress(fastq(SEQUENCES)))
    with sizes(**SMALL):
        interrupted = mock.patch.object(stages.Job, "_count", side_effect=KeyboardInterrupt)
        with interrupted, pytest.raises(KeyboardInterrupt):
            ow.kmers.count(path, 21, tmp_path / "out", threads=4)
        splitters.clear()
        with mock.patch.object(split, "chunks", side_effect=AssertionError):
            table = ow.kmers.count(path, 21, tmp_path / "out", threads=4)
    assert counts_of(table) == naive.count(SEQUENCES, 21)


def flipped(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def verdict(path, threads):
    try:
        with blocks.Raw(find_sources(path)[0]) as raw:
            return b"".join(blocks.whole(raw, 1 << 17, threads))
    except ow.InputError as error:
        return str(error)


SOUND = {
    "one member": WHOLE,
    "members": WHOLE + gzip.compress(b"") + MORE,
    "bgzf": naive.bgzf(TEXT),
    "nothing": gzip.compress(b""),
}
DOUBTFUL = {
    "padding": WHOLE + bytes(100),
    "padding between": WHOLE + bytes(100) + MORE,
    "checksum": flipped(WHOLE, -6),
    "length": flipped(WHOLE, -2),
    "checksum of a middle member": MORE + flipped(WHOLE, -6) + MORE,
    "body": flipped(WHOLE, len(WHOLE) // 2),
    "half": WHOLE[: len(WHOLE) // 2],
    "half of a stored block": gzip.compress(TEXT, 0)[:400_000],
    "half of bgzf": naive.bgzf(TEXT)[:100_000],
    **{f"{size} bytes short": WHOLE[:-size] for size in (1, 8, 9)},
    **{f"{size} bytes of a member": WHOLE + MORE[:size] for size in (1, 10, 15)},
    "junk": WHOLE + b">more\nACGT\n",
}


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_gzip_file_is_inflated_in_parallel(tmp_path, any_gzip_is_large, case):
    (tmp_path / "input").write_bytes(SOUND[case])
    with mock.patch.object(blocks, "inflate", side_effect=AssertionError):
        assert verdict(tmp_path / "input", 8) == gzip.decompress(SOUND[case])


@pytest.mark.parametrize("case", DOUBTFUL)
def test_many_threads_judge_a_gzip_file_as_one_does(tmp_path, any_gzip_is_large, case, capfd):
    (tmp_path / "input").write_bytes(DOUBTFUL[case])
    found = verdict(tmp_path / "input", 8)
    assert found == verdict(tmp_path / "input", 1)
    assert isinstance(found, bytes) == case.startswith("padding")
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("threads", "is_parallel"), [(7, False), (8, True)])
def test_the_threads_choose_the_inflater(bucket, any_gzip_is_large, threads, is_parallel):
    files.write_bytes(url := f"{bucket}/reads.gz", gzip.compress(fastq(SEQUENCES)))
    with sizes(**SMALL), mock.patch.object(blocks, "_rapidgzip", wraps=blocks._rapidgzip) as used:
        assert counts_of(ow.kmers.count(url, 21, threads=threads)) == naive.count(SEQUENCES, 21)
    assert used.called == is_parallel


def test_a_drivers_inflating_threads_take_their_memory_from_the_tasks():
    runner, threads = set_aside_for_reading(Runner(16, 200 << 20), 2)
    assert (threads, runner.task_memory) == (8, 155 << 20)
    runner, threads = set_aside_for_reading(Runner(16, 70 << 20), 2)
    assert (threads, runner.task_memory) == (2, 70 << 20)


@pytest.mark.parametrize("lost", [0, -1])
def test_streams_are_split_again_if_a_merged_file_is_lost(tmp_path, caplog, lost):
    """Threads share a stream differently each time, so its files are not made alike."""
    for number in range(3):
        (tmp_path / f"{number}.gz").write_bytes(gzip.compress(fasta(SEQUENCES[number::3] * 4)))
    count = stages.Job._count

    def losing_one(job, stretches, *rest):
        if "lost or damaged" not in caplog.text:
            os.remove(stretches[0][1].files[lost])
        return count(job, stretches, *rest)

    with (
        sizes(**SMALL | {"run_records": 150}),
        mock.patch.object(plan, "files_per_merge", lambda files, *_: 7 if files > 20 else 1),
        mock.patch.object(stages.Job, "_count", losing_one),
    ):
        table = ow.kmers.count(tmp_path / "*.gz", 21, tmp_path / "out", threads=9)
    assert counts_of(table) == naive.count(SEQUENCES * 4, 21)
    assert caplog.text.count("lost or damaged") == 1
