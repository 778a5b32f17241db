import os
import random
from pathlib import Path

import pytest

import omicwb as ow
from omicwb.clusters.graphs.runner import Runner
from omicwb.lake.readers.sequences import blocks, collections, sources, spooling
from omicwb.lake.scratch import checksummed


@pytest.mark.parametrize("size", [0, 1, 2**20 - 4, 2**20 - 2, 2**20, 2**21 + 1])
@pytest.mark.parametrize("read", [checksummed.read, lambda url: b"".join(checksummed.blocks(url))])
def test_only_the_file_as_it_was_written_passes(tmp_path, size, read):
    data, path = random.Random(0).randbytes(size), tmp_path / "a"
    for name in "ab":
        checksummed.write(f"{tmp_path}/{name}", data)
    assert read(str(path)) == data
    whole = path.read_bytes()
    for wrong in b"", whole[:-1], whole + b"x", bytes(len(whole)), (tmp_path / "b").read_bytes():
        path.write_bytes(wrong)
        with pytest.raises(ow.StorageError, match="is damaged"):
            read(str(path))


@pytest.mark.parametrize("size", [0, 1, checksummed.PAGE, 2 * checksummed.PAGE + 7])
@pytest.mark.parametrize("place", ["tmp_path", "bucket"])
def test_a_copy_is_read_by_any_range(request, place, size):
    data, url = random.Random(0).randbytes(size), f"{request.getfixturevalue(place)}/a"
    with checksummed.writing_pages(url) as file:
        file.write(data[:5]), file.write(data[5:])
    source = sources.Source(0, url, "a", size, is_sealed=True)
    for start, stop in (0, None), (size // 3, size // 2), (size - size // 9, size), (size, None):
        with blocks.Raw(source, start, stop, report=True) as raw:
            assert raw.read(size + 1) == data[start:stop]


@pytest.mark.parametrize("is_pipe", [True, False])
def test_a_damaged_copy_of_a_pipe_or_a_collection_is_an_error(tmp_path, is_pipe):
    if is_pipe:
        read, write = os.pipe()
        os.write(write, b">a\nACGT\n"), os.close(write)
        [source] = spooling.spooled(
            sources.find_sources(f"/dev/fd/{read}"), str(tmp_path), Runner.local()
        )
        os.close(read)
    else:
        [source] = collections.as_sources({"a": "ACGT"}, Runner.local(), str(tmp_path), True)

    def text():
        with blocks.open_blocks(source) as stream:
            return b"".join(stream)

    assert text() == b">a\nACGT\n"
    whole = Path(source.url).read_bytes()
    for wrong in whole.replace(b"ACGT", b"AGGT"), whole[:-1], b"", bytes(len(whole)):
        Path(source.url).write_bytes(wrong)
        with pytest.raises(ow.StorageError, match="is damaged"):
            text()
