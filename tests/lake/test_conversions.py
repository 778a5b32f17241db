import sys
from unittest import mock

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from omicwb.lake.arrow import frames

KINDS = st.sampled_from([pa.bool_(), pa.int8(), pa.uint64(), pa.int32(), pa.float32()])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 100) | st.none()), KINDS, st.integers(0, 9), st.integers(0, 20))
def test_numbers_reach_numpy_as_by_arrow(numbers, kind, start, length):
    column = pa.array(numbers, pa.int64()).cast(kind).slice(start, length)
    ours, theirs = frames.to_numpy(column), column.to_numpy(zero_copy_only=False)
    assert ours.dtype == theirs.dtype
    np.testing.assert_array_equal(ours, theirs)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.text() | st.none()))
def test_texts_reach_arrow_without_pandas(texts):
    with mock.patch.dict(sys.modules):
        sys.modules.pop("pandas", None)
        made = frames.array(texts, pa.string())
    made.validate(full=True)
    assert made.to_pylist() == texts
