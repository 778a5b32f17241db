"""The Parquet that omicwb writes by itself, as pyarrow and DuckDB read it."""

import io
import zlib
from collections import Counter

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omicwb.kmers.model.parquet import KmerParquet
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.spec import Spec
from omicwb.lake.store.parts import Sink

SPECS = [Spec(32, "dna", True), Spec(33, "dna", True), Spec(127, "dna", True)]


def written(spec, groups):
    """The file of these groups of counts and random k-mers, and all its rows."""
    file, chance, many = io.BytesIO(), np.random.default_rng(0), []
    parquet = KmerParquet(spec, Sink(file, "", ""))
    for counts in groups:
        stored = chance.integers(0, 256, len(counts) * spec.stored_bytes, np.uint8)
        rows = Rows(spec, stored.view(spec.dtype), np.array(counts, np.int64))
        assert parquet.write(stored, rows.counts) == zlib.crc32(bytes(stored) + bytes(rows.counts))
        many.append(rows)
    parquet.finish({"key": "é" * 200})
    assert parquet.histogram == Counter(count for counts in groups for count in counts)
    return file.getvalue(), Rows.join(spec, *many).to_arrow()


COUNTS = st.one_of(st.integers(1, 3), st.integers(4090, 4100), st.integers(1, 2**63 - 1))


@settings(max_examples=60)
@given(
    spec=st.sampled_from(SPECS),
    groups=st.lists(st.lists(COUNTS, min_size=1, max_size=30), max_size=17),
)
def test_pyarrow_reads_any_groups(spec, groups):
    data, rows = written(spec, groups)
    parquet = pq.ParquetFile(io.BytesIO(data))
    assert parquet.schema_arrow.equals(spec.schema)
    assert parquet.metadata.metadata == {b"key": "é".encode() * 200}
    assert parquet.num_row_groups == len(groups)
    assert parquet.read().equals(rows)


@pytest.mark.parametrize("spec", SPECS[:2])
def test_codes_of_every_width_and_plain_counts(spec, tmp_path):
    sizes = [2**bits + more for bits in range(17) for more in (0, 1)]
    data, rows = written(spec, [list(range(size, 0, -1)) for size in sizes])
    (path := tmp_path / "rows.parquet").write_bytes(data)
    assert pq.read_table(path).equals(rows)
    found = duckdb.sql(f"FROM '{path}'").fetchall()
    assert found == list(zip(*rows.to_pydict().values(), strict=True))
