"""Write packed k-mers and their counts as a Parquet file.

pyarrow's writer takes longer to copy k-mers and encode counts than counting an assembly does.
Here k-mers go to the file from where they lie, since they do not compress, and a kernel encodes
the counts. The numbers that key each `dict` are the field ids of Parquet's `parquet.thrift`.
"""

import struct
from collections import Counter
from typing import Any

import numpy as np
from isal.isal_zlib import crc32, crc32_combine
from numpy.typing import NDArray

from omicwb.kernels.layout import HISTOGRAM_ROWS, PADDING
from omicwb.kernels.loader import load
from omicwb.kmers.model.spec import Spec
from omicwb.lake.store.parts import Sink

MAGIC = b"PAR1"
FORMAT_VERSION = 2
MOST_CODE_BITS = 16

# Parquet's types, page types, encodings and other choices.
INT64, FIXED_LEN_BYTE_ARRAY = 2, 7
DATA_PAGE, DICTIONARY_PAGE = 0, 2
PLAIN, RLE, RLE_DICTIONARY = 0, 3, 8
REQUIRED, UNCOMPRESSED, UINT_64 = 0, 0, 14

Struct = dict[int, Any]


class Long(int):
    """A Thrift `i64`. A plain int is an `i32`."""


_THRIFT_TYPES = {int: 5, Long: 6, str: 8, list: 9, dict: 12}
_SHORT_LIST = 15


def _varint(number: int) -> bytearray:
    data = bytearray()
    while number > 127:
        data.append(number & 127 | 128)
        number >>= 7
    data.append(number)
    return data


def _thrift(value: Any) -> bytearray:
    """Encode a value in Thrift's compact protocol. A struct's ids must rise, by at most 15."""
    if isinstance(value, int):
        return _varint(2 * value)  # the zigzag form, for a number that is not negative
    if isinstance(value, str):
        return _varint(len(value.encode())) + value.encode()
    data = bytearray()
    if isinstance(value, list):
        item_type = _THRIFT_TYPES[type(value[0]) if value else dict]
        data.append(min(len(value), _SHORT_LIST) << 4 | item_type)
        if len(value) >= _SHORT_LIST:
            data += _varint(len(value))
        return data + b"".join(map(_thrift, value))
    previous = 0
    for number, field in value.items():
        data.append((number - previous) << 4 | _THRIFT_TYPES[type(field)])
        data += _thrift(field)
        previous = number
    return data + b"\0"


def _data_header(size: int, rows: int, encoding: int) -> bytearray:
    return _thrift({1: DATA_PAGE, 2: size, 3: size, 5: {1: rows, 2: encoding, 3: RLE, 4: RLE}})


def _dictionary_page(entries: NDArray[np.int64]) -> bytearray:
    size = entries.nbytes
    header = _thrift({1: DICTIONARY_PAGE, 2: size, 3: size, 7: {1: len(entries), 2: PLAIN}})
    return header + entries.data


class KmerParquet:
    """A file of the columns `kmer` and `count`, written one row group at a time."""

    def __init__(self, spec: Spec, sink: Sink) -> None:
        self._sink = sink
        self._kernels = load("pages")
        self._count_column: Struct = {1: INT64, 3: REQUIRED, 4: "count"}
        self._kmer_column: Struct = {1: INT64, 3: REQUIRED, 4: "kmer", 6: UINT_64}
        if spec.words > 1:
            size = spec.stored_bytes
            self._kmer_column = {1: FIXED_LEN_BYTE_ARRAY, 2: size, 3: REQUIRED, 4: "kmer"}
        self._groups: list[Struct] = []
        self._low_counts = np.zeros(HISTOGRAM_ROWS + 1, np.int64)
        self._high_counts: Counter[int] = Counter()
        self._dictionary = np.empty(1 << MOST_CODE_BITS, np.int64)
        sink.write(MAGIC)

    @property
    def histogram(self) -> Counter[int]:
        """How many of the rows written have each count."""
        low = self._low_counts[:HISTOGRAM_ROWS]
        occurring = {int(count): int(low[count]) for count in np.flatnonzero(low)}
        return self._high_counts + Counter(occurring)

    def write(self, stored: NDArray[np.uint8], counts: NDArray[np.int64]) -> int:
        """Write a row group, and give the CRC-32 of its k-mers and then its counts."""
        sink, rows = self._sink, len(counts)
        kmers_start = sink.size
        sink.write(_data_header(len(stored), rows, PLAIN))
        before = sink.crc32
        sink.write(stored.data)
        # The k-mers' own checksum follows from the file's, so they are read only once for both.
        checksum = sink.crc32 ^ crc32_combine(before, 0, len(stored))
        kmer_chunk = self._chunk(self._kmer_column, rows, kmers_start, 0)
        counts_start = sink.size
        dictionary_page, data_page = self._count_pages(counts)
        sink.write(dictionary_page + data_page)
        count_chunk = self._chunk(self._count_column, rows, counts_start, len(dictionary_page))
        size = sink.size - kmers_start
        self._groups.append({1: [kmer_chunk, count_chunk], 2: Long(size), 3: Long(rows)})
        return crc32(counts.data, checksum)

    def _count_pages(self, counts: NDArray[np.int64]) -> tuple[bytearray, bytearray]:
        """Encode a dictionary page and a data page. Too many different counts need no first."""
        rows = len(counts)
        self._low_counts[HISTOGRAM_ROWS] = 0
        listed = self._kernels.list_low_counts(counts, self._low_counts, self._dictionary)
        entries = listed + int(self._low_counts[HISTOGRAM_ROWS])
        if entries > len(self._dictionary):
            self._add_high(counts[counts >= HISTOGRAM_ROWS])
            return bytearray(), _data_header(counts.nbytes, rows, PLAIN) + counts.data
        width = max(entries - 1, 1).bit_length()
        eights = -(-rows // 8)
        packed = np.empty(eights * width + PADDING, np.uint8)
        size = self._kernels.pack_codes(counts, self._dictionary, listed, width, packed)
        if entries > listed:
            self._add_high(self._dictionary[listed:entries])
        # The codes' width, and then one bit-packed run.
        data = bytes([width]) + _varint(2 * eights + 1) + packed[:size].data
        data_page = _data_header(len(data), rows, RLE_DICTIONARY) + data
        return _dictionary_page(self._dictionary[:entries]), data_page

    def _add_high(self, counts: NDArray[np.int64]) -> None:
        self._high_counts.update(counts.tolist())

    def _chunk(self, column: Struct, rows: int, start: int, dictionary_bytes: int) -> Struct:
        """Describe the pages of a column that were written from `start` on."""
        size = Long(self._sink.size - start)
        encodings = [PLAIN, RLE_DICTIONARY] if dictionary_bytes else [PLAIN]
        described = {1: column[1], 2: encodings, 3: [column[4]], 4: UNCOMPRESSED}
        described |= {5: Long(rows), 6: size, 7: size, 9: Long(start + dictionary_bytes)}
        if dictionary_bytes:
            described[11] = Long(start)
        return {2: Long(0), 3: described}

    def finish(self, metadata: dict[str, str]) -> None:
        """Write the footer, with these keys and values."""
        schema = [{4: "schema", 5: 2}, self._kmer_column, self._count_column]
        rows = Long(sum(group[3] for group in self._groups))
        pairs = [{1: key, 2: value} for key, value in metadata.items()]
        described = {1: FORMAT_VERSION, 2: schema, 3: rows, 4: self._groups, 5: pairs, 6: "omicwb"}
        footer = _thrift(described)
        self._sink.write(footer + struct.pack("<I", len(footer)) + MAGIC)
