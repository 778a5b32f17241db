"""Encode the rows of one part as a Parquet or an ORC file."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.arrow import frames
from omicwb.lake.store import checksums
from omicwb.lake.store.parts import Sink
from omicwb.lake.tables import key_ranges

ORC_SPAN = 1 << 12  # Arrow does not tell where the columns of a stripe lie
TAIL_GUESSES = [1 << bits for bits in range(14, 19)]  # what DuckDB reads in search of a footer
SAMPLE_ROWS = 1024
DICTIONARY_SHARE = 1 / 8  # of distinct values in the sample, up to which a dictionary pays
SPREAD_ROWS = 1 << 16  # in a group that repays a second sample
SPREAD_SHARE = 1 / 4  # of distinct values in such a group, up to which a dictionary pays
ORC_DICTIONARY_SHARE = 0.5  # of distinct values in a stripe, up to which ORC keeps a dictionary
WRITE_BATCH_ROWS = 1 << 13


def _with_dictionaries(rows: pa.Table, constant: set[str]) -> pa.Table:
    """Dictionary-encode the text columns that hold one value, which Arrow would hash row by row.

    Such a file cannot store Arrow's schema, so all its types must be Parquet's own.
    """
    kinds = [kind.value_type if pa.types.is_list(kind) else kind for kind in rows.schema.types]
    if not all(re.fullmatch(r"string|bool|double|int\d+", str(kind)) for kind in kinds):
        return rows
    zeros = frames.from_numpy(np.zeros(len(rows), np.int32))
    for number, (field, column) in enumerate(zip(rows.schema, rows.columns, strict=True)):
        if field.name in constant and pa.types.is_string(field.type) and not column.null_count:
            coded = pa.DictionaryArray.from_arrays(zeros, column[:1].combine_chunks(), safe=False)
            rows = rows.set_column(number, field.with_type(coded.type), coded)
    return rows


def _likely_distinct(sample: pa.ChunkedArray) -> float:
    """Estimate a column's distinct values: of K, about n * n / 2K repeat among n rows."""
    repeats = len(sample) - len(sample.unique())
    return len(sample) ** 2 / (2 * repeats) if repeats else math.inf


def _gains_by_dictionary(group: pa.ChunkedArray, is_constant: bool) -> bool:
    """Guess whether a column repeats enough within a row group. If not, a dictionary is slow."""
    sample = group[:SAMPLE_ROWS]
    if sample.type == pa.float64():
        return _likely_distinct(sample) <= len(group)
    if not key_ranges.has_ranges(sample.type):
        return True
    if is_constant:  # one number throughout is compressed faster than it is hashed
        return not pa.types.is_integer(sample.type)
    if pc.count_distinct(sample).as_py() <= len(sample) * DICTIONARY_SHARE:
        return True
    if len(group) < SPREAD_ROWS:
        return False
    # Neighbours may repeat where a column is sorted, so this sample is spread over the group.
    spread = group.take(frames.from_numpy(np.arange(0, len(group), len(group) // SAMPLE_ROWS)))
    return _likely_distinct(spread) <= len(group) * SPREAD_SHARE


def _chunk_ends(footer: Any) -> Iterator[int]:
    """Find the offset after each column chunk of a Parquet file that Arrow wrote."""
    end = len(b"PAR1")
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            end += chunk.total_compressed_size
            yield end


def store_parquet(sink: Sink, data: pa.Buffer, footer: Any) -> None:
    """Write a Parquet file so that each column of each group can be verified alone."""
    ends = [0, *_chunk_ends(footer)]
    tails = [len(data) - guess for guess in TAIL_GUESSES if guess < len(data)]
    sink.write(data, sorted([*checksums.cuts_between(ends), ends[-1], *tails]))


def write_parquet(
    sink: Sink, rows: pa.Table, group_rows: int, indexed: list[str], constant: set[str]
) -> int:
    """Write rows with statistics on the `indexed` columns, and count the bytes of the footer."""
    import pyarrow.parquet as pq

    first_group = rows[:group_rows]
    flat, with_dictionary = [], []
    for name, column in zip(first_group.column_names, first_group.columns, strict=True):
        if pa.types.is_nested(column.type):
            with_dictionary.append(f"{name}.list.element")
            continue
        flat.append(name)
        if _gains_by_dictionary(column, name in constant):
            with_dictionary.append(name)
    file = pa.BufferOutputStream()  # which, unlike the sink, takes small writes without the GIL
    rows = _with_dictionaries(rows, constant)
    footers: list[Any] = []
    with pq.ParquetWriter(
        file,
        rows.schema,
        store_schema=rows.schema == first_group.schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=with_dictionary,
        write_statistics=indexed or flat,
        write_page_checksum=True,
        write_batch_size=WRITE_BATCH_ROWS,
        metadata_collector=footers,
    ) as writer:
        writer.write_table(rows, row_group_size=group_rows)
        end_of_groups = int(file.tell())
    store_parquet(sink, file.getvalue(), footers[0])
    return sink.size - end_of_groups


class Stripes(NamedTuple):
    """How many groups each stripe of an ORC file took, and where each but the last ends."""

    groups: list[int]
    ends: list[int]


def _has_few_texts(sample: pa.ChunkedArray) -> bool:
    if sample.type != pa.string():
        return False
    return bool(1 < pc.count_distinct(sample).as_py() <= len(sample) * DICTIONARY_SHARE)


def _check_orc_times(rows: pa.Table) -> None:
    """Raise for a time that does not fit in nanoseconds, as which ORC's are read back."""
    for column in rows.columns:
        if pa.types.is_timestamp(column.type):
            column.cast(pa.timestamp("ns", column.type.tz))


def write_orc(sink: Sink, groups: list[pa.Table]) -> Stripes:
    """Write each group as a stripe, but for those that compress to nothing and join the next."""
    from pyarrow import orc

    # ORC tries a dictionary for every text or for none.
    tries_dictionary = any(map(_has_few_texts, groups[0][:SAMPLE_ROWS].columns))
    counts, ends = [0], []
    file = pa.BufferOutputStream()  # which, unlike the sink, takes small writes without the GIL
    with orc.ORCWriter(
        file,
        stripe_size=1,  # which ends a stripe after each write
        batch_size=len(groups[0]),
        row_index_stride=len(groups[0]),
        compression="zstd",
        dictionary_key_size_threshold=ORC_DICTIONARY_SHARE if tries_dictionary else 0.0,
    ) as writer:
        for rows in groups:
            _check_orc_times(rows)
            before = max(file.tell(), len(b"ORC"))
            writer.write(rows.combine_chunks())
            counts[-1] += 1
            if file.tell() > before:
                counts.append(0)
                ends.append(file.tell())
    data = file.getvalue()
    stripes = itertools.pairwise([0, *ends, len(data)])
    sink.write(data, [cut for start, stop in stripes for cut in range(start, stop, ORC_SPAN)])
    return Stripes([count for count in counts if count], ends)
