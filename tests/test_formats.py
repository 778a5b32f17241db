"""What a later omicwb stores is refused, and never misread."""

import json
import shutil
from dataclasses import replace

import pytest

import omicwb as ow
from omicwb.lake.store import manifest
from omicwb.lake.store.table import Table
from support import ROOT

TESTS = ROOT / "tests"
NEWER = "format version 99, .* upgrade omicwb"


@pytest.mark.parametrize(
    "folder", sorted(str(x.parent.relative_to(TESTS)) for x in TESTS.rglob(manifest.FOLDER))
)
def test_each_fixture_opens_and_a_newer_manifest_does_not(tmp_path, folder):
    url = str(shutil.copytree(TESTS / folder, tmp_path / "copy"))
    Table.open(url)
    path = tmp_path / manifest.path_of(url, manifest.current_number(url))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(ow.StorageError, match=NEWER):
        Table.open(url)


def scan(lake):
    ow.annotate.scan({"p": "MKV"}, ROOT / "examples/families.hmm.gz", lake=lake)


@pytest.mark.parametrize(
    ("fixture", "table", "key", "use"),
    [
        ("format-1/set", "_samples", "version", ow.kmers.open),
        ("format-1/matrix", "", "version", ow.kmers.open),
        ("annotate/format-1", "project/annotate/matches", "annotate_format", scan),
        ("annotate/format-1", "project/annotate/libraries", "annotate_format", scan),
    ],
)
def test_a_newer_version_of_a_kind(tmp_path, fixture, table, key, use):
    copy = shutil.copytree(TESTS / fixture, tmp_path / "copy")
    old = manifest.read(str(copy / table), 1)
    newer = replace(old, properties=old.properties | {key: 99})
    (copy / manifest.path_of(str(copy / table), 1)).write_bytes(newer.encode())
    with pytest.raises(ow.StorageError, match=NEWER):
        use(copy)
