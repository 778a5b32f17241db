"""The Parquet that omicwb writes by itself, as pyarrow and DuckDB read it."""

import io
import json
import zlib
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
from omicwb.kmers.model import pages
from omicwb.kmers.model.parquet import PAGES_KEY, KmerParquet
from omicwb.kmers.model.rows import Footer, Rows
from omicwb.kmers.model.spec import Spec
from omicwb.lake.store.parts import Sink
from support import TINY, count_bytes, dna, fasta, sizes
from tables import check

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


def read_back(spec, data, groups):
    """All the rows, as omicwb's own reader finds them."""
    source = SimpleNamespace(view=lambda start, stop: memoryview(data)[start:stop])
    [listing] = pages.read_metadata(source, len(data), [PAGES_KEY, "absent"]).values()
    lengths = list(map(len, groups))
    rows = Rows.blank(spec, sum(lengths))[:-1]
    listed = pages.checked_pages(listing, lengths, len(data))
    pages.read_pages(source, listed, rows.stored, rows.counts)
    return rows.to_arrow()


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
    metadata = parquet.metadata.metadata
    assert metadata.keys() == {b"key", b"omicwb.pages"}
    assert metadata[b"key"] == "é".encode() * 200
    assert parquet.num_row_groups == len(groups)
    assert parquet.read().equals(rows)
    assert not groups or read_back(spec, data, groups).equals(rows)


@pytest.mark.parametrize("spec", SPECS[:2])
def test_codes_of_every_width_and_plain_counts(spec, tmp_path):
    lengths = [2**bits + more for bits in range(17) for more in (0, 1)]
    data, rows = written(spec, [list(range(size, 0, -1)) for size in lengths])
    (path := tmp_path / "rows.parquet").write_bytes(data)
    assert pq.read_table(path).equals(rows)
    assert read_back(spec, data, list(map(range, lengths))).equals(rows)
    found = duckdb.sql(f"FROM '{path}'").fetchall()
    assert found == list(zip(*rows.to_pydict().values(), strict=True))


@pytest.mark.parametrize("field", range(2, 8))
@pytest.mark.parametrize("change", [-1, 1, 2**40, -(2**40)])
def test_pages_that_cannot_be_are_refused(field, change):
    data, _ = written(SPECS[0], [[1, 2, 3] * 5])
    [listed] = json.loads(pq.ParquetFile(io.BytesIO(data)).metadata.metadata[PAGES_KEY.encode()])
    listed[field] += change
    with pytest.raises(ValueError, match="not where"):
        pages.checked_pages(json.dumps([listed]), [15], len(data))


def test_parts_that_list_no_pages_join_those_that_do(tmp_path):
    made = []
    for name, key in ("listed", PAGES_KEY), ("unlisted", "other"):
        sequences = [dna(3000), dna(2000, len(name))]
        with sizes(**TINY), mock.patch("omicwb.kmers.model.parquet.PAGES_KEY", key):
            table = count_bytes(tmp_path, fasta(sequences), 21, name)
        assert all(bool(Footer.of(file)) == (name == "listed") for file in table.parts)
        made.append((table, Counter(naive.count(sequences, 21))))
    (listed, ours), (unlisted, theirs) = made
    with sizes(**TINY):
        check((listed | unlisted).save(tmp_path / "union"), ours + theirs)
        check((unlisted & listed).save(tmp_path / "both"), ours & theirs)
