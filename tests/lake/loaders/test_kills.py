import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import omicwb as ow
from omicwb.errors import StorageError
from omicwb.lake.store import trees

# Each child loads into a lake of its own, and is killed once it has made that many commits.
KILLED = """
import os, signal, sys, s3fs
import omicwb as ow, omicwb.lake.loaders.pipeline
from omicwb.lake.fs import files

def create(*args, real=files.create):
    global left
    if left:
        made, left = real(*args), left - 1
    return made if left else os.kill(os.getpid(), signal.SIGKILL)

files.create = create
for commits, lake in zip(sys.argv[2::2], sys.argv[3::2]):
    if not os.fork():
        left = int(commits)
        ow.Lake(lake).load("sif", sys.argv[1], version=1, allow_rejects=True, progress=False)
    assert os.WTERMSIG(os.wait()[1]) == signal.SIGKILL
"""
TABLES = ["raw.sif_1", "landing.sif_1", "landing.sif_rejects_1", "master.sif_1"]


@pytest.mark.parametrize(("place", "early"), [("tmp_path", [0, 1, 2, 3]), ("bucket", [2])])
def test_a_killed_load_shows_all_or_nothing(place, early, request, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "odd.sif").write_text("A pp B\nC D\n")
    (tmp_path / "good.sif").write_text("A pp C\n")
    kills = [*early, 3, 4]
    lakes = [ow.Lake(f"{request.getfixturevalue(place)}/lake{i}") for i in range(len(kills))]
    pairs = [str(x) for pair in zip(kills, (x.url for x in lakes), strict=True) for x in pair]
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "odd.sif", *pairs], check=True)
    *cleaned, again, whole = lakes

    for lake in cleaned:
        assert lake.ls().empty and lake.verify() == []
        for name in TABLES[:2]:
            with pytest.raises(StorageError, match=r"has no table .*lake ls"):
                lake.show(name)
        with pytest.raises(StorageError, match="has no table"):
            lake.sql("FROM landing.sif")
    for lake in cleaned:
        assert lake.clean(dry_run=True) == lake.clean() != []
        assert not trees.files_under(lake.url) and not list(Path(lake.url).glob("*/*"))

    assert again.ls().empty
    reruns = {None: again}
    if place == "tmp_path":  # with another taxon, which the killed load's must not hinder
        reruns[9606] = ow.Lake(shutil.copytree(again.url, tmp_path / "twin"))
        restored = ow.Lake(shutil.copytree(again.url, tmp_path / "restored"))
        assert {x.status for x in restored.restore(whole.url)} == {"copied"}
        assert restored.clean() and list(restored.ls()["table"]) == TABLES and not restored.verify()
    for taxon, lake in reruns.items():
        lake.load("sif", tmp_path / "good.sif", version=1, taxon=taxon)
        assert list(lake.ls()["table"]) == [x for x in TABLES if "rejects" not in x]
        lake.clean()
        assert lake.sql("SELECT interactor_b_id FROM landing.sif").fetchall() == [("C",)]
        assert lake.verify() == [] and "landing.sif_rejects" not in lake

    assert list(whole.ls()["table"]) == TABLES
    whole.backup(tmp_path / "raw-alone", "raw")
    for lake, count in (whole, 4), (ow.Lake(tmp_path / "raw-alone"), 1):
        lake.clean()
        assert list(lake.ls()["table"]) == TABLES[:count] and lake.verify() == []
