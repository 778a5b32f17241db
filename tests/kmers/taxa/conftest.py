import contextlib
from unittest import mock

import pytest

import krakens
import omicwb as ow
from omicwb.kmers.taxa import passes
from omicwb.kmers.taxa.building import library as building
from omicwb.kmers.taxa.shuffle import ranges, steps
from omicwb.lake.readers.sequences.reader import ReadOptions


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """A folder of genomes, their taxonomy, and reads."""
    folder = tmp_path_factory.mktemp("library")
    krakens.write_library(folder)
    for mate in 1, 2:
        reads = krakens.fastq(krakens.sample(1500, mate), f"/{mate}")
        (folder / f"r{mate}.fq").write_bytes(reads)
    return folder


@pytest.fixture(scope="session")
def their_db(library):
    return krakens.build(library, library / "theirs")


@pytest.fixture(scope="session")
def db(library):
    given = library / "genomes.fa", library, library / "ours"
    ow.kmers.library(*given, map=library / "taxa.map", read_length=[60, 100])
    return library / "ours"


@contextlib.contextmanager
def _tiny():
    def fitting(capacity, width, runner):
        return ranges.Ranges(capacity, 12, 3000)

    with (
        mock.patch.object(passes, "NODE_BYTES", 1 << 50),
        mock.patch.object(ranges.Ranges, "fitting", fitting),
        mock.patch.object(steps, "chunk_size", lambda *_: 30_000),
        mock.patch.object(building, "ReadOptions", _small_blocks),
        mock.patch.object(passes, "ReadOptions", _small_blocks),
    ):
        yield


def _small_blocks(**options):
    return ReadOptions(block_size=2000, **options)


@pytest.fixture
def by_ranges():
    """No table fits in memory, and ranges and chunks are tiny."""
    with _tiny():
        yield


@pytest.fixture(params=["in memory", "by ranges"])
def either_way(request):
    with _tiny() if request.param == "by ranges" else contextlib.nullcontext():
        yield
