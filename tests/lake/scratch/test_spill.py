import os
import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omicwb.errors import StorageError
from omicwb.lake.scratch.spill import MemoryAllowance, Spill, read_batches, write_batches

BATCHES = [
    pa.record_batch({"id": pa.array(["a", None, "a"]).dictionary_encode()}),
    pa.record_batch({"n": pa.array([], pa.int8())}),
    pa.record_batch({"n": range(1000)})[10:900],
]


@given(st.lists(st.lists(st.integers(0, 300), max_size=20), max_size=5), st.integers(0, 400))
def test_each_partition_gives_its_rows_in_order(batches, in_memory):
    expected, count = {}, 0
    with Spill(in_memory=in_memory) as spill:
        for numbers in batches:
            rows = pa.array(range(count, count + len(numbers)), pa.int64())
            spill.distribute(pa.record_batch({"row": rows}), np.array(numbers))
            for number in numbers:
                expected.setdefault(number, []).append(count)
                count += 1
        assert spill.partitions == sorted(expected)
        for number, rows in expected.items():
            assert pa.Table.from_batches(spill.read(number))["row"].to_pylist() == rows
        assert list(spill.read(301)) == []
        assert spill.has_file == (8 * count > in_memory)


def test_a_spill_leaves_no_name_and_notices_damage(tmp_path):
    with Spill(tmp_path / "new", in_memory=0) as spill:
        spill.extend(BATCHES)
        assert list(spill) == BATCHES
        assert spill.sizes() == [3, 0, 890]
        assert os.listdir(tmp_path / "new") == []
        os.pwrite(spill._file.fileno(), b"wrong", 3000)
        with pytest.raises(StorageError, match="damaged"):
            spill.batch(2)


@pytest.mark.parametrize("allowed", [0, 100, 10**6])
def test_another_task_reads_any_of_the_batches(tmp_path, allowed):
    spilled = write_batches(f"{tmp_path}/file", BATCHES, MemoryAllowance(allowed))
    assert list(read_batches(pickle.loads(pickle.dumps(spilled[::-1])))) == BATCHES[::-1]
    assert (tmp_path / "file").exists() == (allowed < 10**6)


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: bytes(len(data))])
def test_a_damaged_file_is_an_error(tmp_path, damage):
    spilled = write_batches(f"{tmp_path}/file", BATCHES)
    (tmp_path / "file").write_bytes(damage((tmp_path / "file").read_bytes()))
    with pytest.raises(StorageError, match="scratch"):
        spilled[-1].read()
