"""Look-ups by many keys and by stems, across the edges of groups and blocks."""

import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
from omicwb.lake.layout import Layout
from omicwb.lake.tables import block_cache, lookup
from omicwb.lake.tables import keys as wanted

ENDINGS = ["", "-1", "-2", "-10", "-PRO_7", "+", "0", ".1"]
IDS = [f"{'Pp'[i % 2]}{i}{x}" for i in range(40) for x in ENDINGS[i % 3 :]]


@pytest.fixture(scope="module", params=["parquet", "orc"])
def table(request, tmp_path_factory):
    layout = Layout([["id"]], ids=["id"], format=request.param, group_rows=3, part_rows=90)
    lake = ow.Lake(tmp_path_factory.mktemp("lake"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wanted, "MANY_KEYS", 3)
        patch.setattr(block_cache, "BLOCK_ROWS", 21)
        yield lake.save(pa.table({"id": IDS}), "project.ids", layout=layout)


@settings(max_examples=40)
@given(st.lists(st.integers(0, 45).map("P{}".format), max_size=40))
def test_keys_against_a_plain_filter(table, keys):
    for value, key_of in (
        (keys, str),
        (wanted.AnyCase(keys), str.upper),
        (wanted.Stems(keys), lambda x: x.upper().partition("-")[0]),
    ):
        found = table.read({"id": value})["id"].to_pylist()
        assert sorted(found) == sorted(x for x in IDS if key_of(x) in keys)


@settings(max_examples=20)
@given(st.lists(st.integers(0, 45).map("P{}".format), min_size=1, max_size=40, unique=True))
def test_rows_say_which_key_they_have(table, keys):
    for row in table.read({"id": wanted.Stems(keys, placed=True)}).to_pylist():
        assert keys[row[wanted.PLACE]] == row["id"].upper().partition("-")[0]


def test_a_changed_range_in_the_manifest_is_noticed(tmp_path):
    lake = ow.Lake(tmp_path)
    lake.save({"id": ["first", "last"]}, "project.t", sort="id")
    (path,) = tmp_path.glob("**/_manifests/*.json")
    path.write_text(json.dumps(json.loads(text := path.read_text()), indent=1))
    assert lake.table("project.t").rows == 2
    path.write_text(text.replace('"last"', '"lass"'))
    with pytest.raises(ow.StorageError, match="checksum"):
        lake.table("project.t")


@pytest.mark.parametrize("count", [1, 30])
def test_either_end_gives_each_row_once_from_two_orders_or_in_one_pass(
    tmp_path, monkeypatch, count
):
    monkeypatch.setattr(wanted, "MANY_KEYS", 100)
    rows = [{"a": i % 31, "b": i % 37} for i in range(31 * 37)]
    layout = Layout([["a"], ["b"]], group_rows=16)
    table = ow.Lake(tmp_path).save(pa.Table.from_pylist(rows), "project.t", layout=layout)
    where = [{"a": range(count)}, {"b": range(count), "a": slice(0, 30)}]
    pieces = lookup.plan(table, lookup.tests_of(table, where))
    assert lookup.size(pieces) <= (len(rows) if count > 1 else 100)
    expected = [x for x in rows if min(x.values()) < count]
    assert sorted(table.read(where).to_pylist(), key=str) == sorted(expected, key=str)
