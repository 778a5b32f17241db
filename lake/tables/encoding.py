"""The rows of one part as a Parquet or an ORC file."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.store import checksums
from omicwb.lake.store.parts import Sink
from omicwb.lake.tables import key_ranges

ORC_SPAN = 1 << 12  # Arrow does not tell where the columns of a stripe lie
TAIL_GUESSES = [1 << bits for bits in range(14, 19)]  # what DuckDB reads in search of a footer


def _with_dictionaries(rows: pa.Table, same: set[str]) -> pa.Table:
    """Arrow's writer would hash every row of a constant text.

    Such a file cannot store Arrow's schema, so all its types must be Parquet's own.
    """
    kinds = [x.value_type if pa.types.is_list(x) else x for x in rows.schema.types]
    if not all(re.fullmatch(r"string|bool|double|int\d+", str(kind)) for kind in kinds):
        return rows
    zeros = pa.Array.from_buffers(pa.int32(), len(rows), [None, pa.py_buffer(bytes(4 * len(rows)))])
    columns = [
        pa.DictionaryArray.from_arrays(zeros, column[:1].combine_chunks(), safe=False)
        if name in same and pa.types.is_string(column.type) and not column.null_count
        else column
        for name, column in zip(rows.column_names, rows.columns, strict=True)
    ]
    fields = (field.with_type(x.type) for field, x in zip(rows.schema, columns, strict=True))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, rows.schema.metadata))


def _hardly_repeats(sample: pa.ChunkedArray, rows: int) -> bool:
    """Whether most of `rows` fractions differ. Of K values, n * n / 2K repeat among the first n."""
    if sample.type != pa.float64():
        return False
    return bool(len(sample) ** 2 > rows * (len(sample) - len(sample.unique())) * 2)


def _chunk_ends(footer: Any) -> Iterator[int]:
    """The offset after each column chunk of a Parquet file that Arrow wrote."""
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
    sink: Sink, rows: pa.Table, group: int, indexed: list[str], same: set[str]
) -> int:
    """Returns the bytes that follow the last group."""
    import pyarrow.parquet as pq

    # A dictionary of values that hardly repeat is slow to write and to read. One number
    # throughout is compressed faster than it is hashed.
    sample = rows[:1024]
    unique = {
        field.name
        for field in sample.schema
        if key_ranges.has_ranges(field.type)
        and (
            pa.types.is_integer(field.type)
            if field.name in same
            else pc.count_distinct(sample[field.name]).as_py() > len(sample) / 8
        )
    }
    unique |= {
        x.name for x in sample.schema if _hardly_repeats(sample[x.name], min(group, len(rows)))
    }
    plain = [x.name for x in sample.schema if not pa.types.is_nested(x.type)]
    lists = [f"{x.name}.list.element" for x in sample.schema if pa.types.is_nested(x.type)]
    file = pa.BufferOutputStream()  # which, unlike the sink, takes small writes without the GIL
    rows = _with_dictionaries(rows, same)
    footers: list[Any] = []
    with pq.ParquetWriter(
        file,
        rows.schema,
        store_schema=rows.schema == sample.schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=[*(name for name in plain if name not in unique), *lists],
        write_statistics=indexed or plain,
        write_page_checksum=True,
        write_batch_size=1 << 13,
        metadata_collector=footers,
    ) as writer:
        writer.write_table(rows, row_group_size=group)
        end = file.tell()
    store_parquet(sink, file.getvalue(), footers[0])
    return sink.size - int(end)


def write_orc(sink: Sink, groups: list[pa.Table]) -> tuple[list[int], list[int]]:
    """Returns how many groups each stripe took, and where each ends but the last."""
    from pyarrow import orc

    # ORC tries a dictionary for every text or for none. Only a few repeated values gain by it.
    sample = groups[0][:1024]
    texts = (x for x in sample.columns if x.type == pa.string())
    repeats = any(1 < pc.count_distinct(x).as_py() <= len(sample) / 8 for x in texts)
    counts, ends = [0], []
    file = pa.BufferOutputStream()  # which, unlike the sink, takes small writes without the GIL
    # The least stripe size ends a stripe after each write, unless it has compressed to nothing.
    with orc.ORCWriter(
        file,
        stripe_size=1,
        batch_size=len(groups[0]),
        row_index_stride=len(groups[0]),
        compression="zstd",
        dictionary_key_size_threshold=0.5 * repeats,
    ) as writer:
        for rows in groups:
            for column in (x for x in rows.columns if pa.types.is_timestamp(x.type)):
                column.cast(pa.timestamp("ns", column.type.tz))  # as which ORC's are read back
            before = max(file.tell(), len(b"ORC"))
            writer.write(rows.combine_chunks())
            counts[-1] += 1
            if file.tell() > before:
                counts.append(0)
                ends.append(file.tell())
    data = file.getvalue()
    stripes = itertools.pairwise([0, *ends, len(data)])
    sink.write(data, [cut for start, stop in stripes for cut in range(start, stop, ORC_SPAN)])
    return list(filter(None, counts)), ends
