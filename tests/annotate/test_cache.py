"""A damaged index is built again, and costs no hit."""

import random

import pytest

import omicwb as ow
from annotating import proteins, write_models
from omicwb.annotate import cache
from omicwb.annotate.downloads import fetched
from omicwb.lake.store.parts import write_file


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(cache, "folder", lambda name: tmp_path / "cache" / name)


def flip(path, seed=0):
    data = bytearray(path.read_bytes() or b"\0")
    data[random.Random(seed).randrange(len(data))] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["models", "tiles", "groups", "names", "checksums"])
@pytest.mark.parametrize("spoil", [flip, lambda path: path.unlink()], ids=["flipped", "lost"])
def test_a_damaged_index_is_built_again(tmp_path, name, spoil):
    models = write_models(tmp_path / "families.hmm")

    def hits(lake):
        return ow.annotate.scan(proteins(8), models, lake=tmp_path / lake).to_pandas()

    expected = hits("first")
    [path] = (tmp_path / "cache/libraries").glob(f"*/{name}")
    whole = path.read_bytes()
    spoil(path)
    assert len(expected) == 12 and hits("second").equals(expected)
    assert path.read_bytes() == whole


def test_a_damaged_download_is_refused(tmp_path):
    lake = ow.Lake(tmp_path / "lake")
    with lake.writer("raw.pfam", "37") as writer:
        with write_file(writer.destination, "pfam_a.dat") as sink:
            sink.write(b"#=GF ID   Simulated\n")
        writer.finish([sink.part()], kind="files", provenance={"operation": "annotate.fetch"})
    assert fetched(lake, "pfam")[1] == "37"
    flip(next(tmp_path.rglob("pfam_a.dat")))
    with pytest.raises(ow.StorageError, match="dat is damaged"):
        fetched(lake, "pfam")


def test_nodes_whose_locks_are_their_own_destroy_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.fcntl, "flock", lambda *_: None)

    def overtaken(draft):
        (draft / "begun").write_text("slow")
        cache.derived("index", lambda other: (other / "begun").write_text("quick"))
        assert (draft / "begun").read_text() == "slow"

    index = cache.derived("index", overtaken)
    assert (index / "begun").read_text() == "quick"
    assert sorted(path.name for path in index.parent.iterdir()) == ["index", "index.lock"]
