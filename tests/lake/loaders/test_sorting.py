import json
from collections import defaultdict
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omicwb.lake.loaders import texts
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.loaders.stages import block_sort, json_lines

words = st.tuples(st.sampled_from(["", "ENSG", "x" * 70]), st.text("\0aAb-é9", max_size=40)).map(
    "".join
)


@pytest.fixture(autouse=True, scope="module")
def kernels_for_any_size():
    with mock.patch.object(texts, "FEW", 1):
        yield


@given(st.lists(words, min_size=2), st.randoms())
def test_texts_sort_and_gather_as_in_python(values, chance):
    array, values = pa.array(values)[1:], values[1:]
    order = sorted(range(len(values)), key=lambda i: values[i].encode())
    assert texts.order(array).tolist() == order
    rows = chance.choices(order, k=20)
    taken = texts.take(array, np.array(rows))
    taken.validate(full=True)
    assert taken.to_pylist() == [values[i] for i in rows]


ids = st.sampled_from(["a", "A", "B", "b1", "C3orf70", "C3ORF70"])
scores = st.sampled_from([None, 0.1, 0.5, 0.9])


@given(st.lists(st.tuples(ids, ids, scores, st.lists(st.integers(0, 5))), min_size=2))
def test_merged_rows_keep_the_best_score_and_every_item(rows):
    types = {"a": pa.string(), "b": pa.string(), "score": pa.float64(), "l": pa.list_(pa.int32())}
    columns = zip(types.items(), zip(*rows, strict=True), strict=True)
    block = Block({name: pa.array(x, kind) for (name, kind), x in columns}, len(rows))
    groups = defaultdict(list)
    for a, b, *rest in rows:
        groups[a.upper(), a, b.upper(), b].append(rest)
    expected = [
        {
            "a": a,
            "b": b,
            "score": max(filter(None, (x for x, _ in group)), default=None),
            "l": sorted({y for _, x in group for y in x}),
        }
        for (_, a, _, b), group in sorted(groups.items())
    ]
    assert pa.table(block_sort.merged(block, ["a", "b"], "ab").values).to_pylist() == expected


cells = st.sampled_from(
    [
        st.text(),
        st.text("ab"),
        st.none() | st.text("ab"),
        st.integers(-9, 9),
        st.floats(allow_nan=False, allow_infinity=False),
        st.booleans(),
        st.lists(st.text(), max_size=2),
    ]
)


@settings(max_examples=60)
@given(st.data(), st.lists(cells, min_size=1, max_size=3), st.integers(1, 4))
def test_json_lines_hold_the_rows(data, kinds, count):
    columns = [data.draw(st.lists(kind, min_size=count, max_size=count)) for kind in kinds]
    table = pa.table(columns, ['a "b', "rows", "é"][: len(columns)])
    lines = b"".join(map(bytes, json_lines.encode(Block.of(table)))).splitlines()
    empty = dict.fromkeys(table.column_names)
    assert [empty | json.loads(line) for line in lines] == table.to_pylist()
