"""Write packed k-mers and their counts as a Parquet file, which `pages` reads.

pyarrow's writer copies the k-mers, and is slow to encode counts.
Here k-mers go to the file from where they lie, since they do not compress, and a kernel encodes
the counts. The numbers that key each `dict` are the field ids of Parquet's `parquet.thrift`.
"""

import json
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
PLAIN_BITS = 64  # of a count in a row group that has no dictionary
PAGES_KEY = "omicwb.pages"

# Parquet's types, page types, encodings and other choices.
INT64, FIXED_LEN_BYTE_ARRAY = 2, 7
DATA_PAGE, DICTIONARY_PAGE = 0, 2
PLAIN, RLE, RLE_DICTIONARY = 0, 3, 8
REQUIRED, UNCOMPRESSED, UINT_64 = 0, 0, 14

Struct = dict[int, Any]


class Long(int):
    """A Thrift `i64`. A plain int is an `i32`."""


_THRIFT_TYPES = {int: 5, Long: 6, str: 8, list: 9, dict: 12, bytes: 12}  # bytes: an encoded struct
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
    if isinstance(value, bytes):
        return bytearray(value)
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


BLANK = (1 << 62) - 1
"""Stands for a number that a `Form` is given later."""


class Form:
    """A struct that is encoded once, since it differs between row groups only in some numbers."""

    def __init__(self, struct: Struct) -> None:
        self._template = bytes(_thrift(struct)).replace(b"%", b"%%").replace(_thrift(BLANK), b"%b")

    def filled(self, *numbers: int) -> bytes:
        """Encode the struct with these numbers in its blanks, in order."""
        return self._template % tuple(_varint(2 * number) for number in numbers)


# The blanks are the page's size, twice, and then its number of values.
_PLAIN_HEADER, _CODES_HEADER = (
    Form({1: DATA_PAGE, 2: BLANK, 3: BLANK, 5: {1: BLANK, 2: encoding, 3: RLE, 4: RLE}})
    for encoding in (PLAIN, RLE_DICTIONARY)
)
_DICTIONARY_HEADER = Form({1: DICTIONARY_PAGE, 2: BLANK, 3: BLANK, 7: {1: BLANK, 2: PLAIN}})


def _codes_header(rows: int, width: int, size: int) -> bytes:
    """Encode all that comes before `size` bytes of codes in their page."""
    if width == PLAIN_BITS:
        return _PLAIN_HEADER.filled(size, size, rows)
    run = bytes([width]) + _varint(2 * (size // width) + 1)  # one bit-packed run, of eights
    return _CODES_HEADER.filled(len(run) + size, len(run) + size, rows) + run


def _chunk(column: Struct, has_dictionary: bool) -> Struct:
    """Describe a column of a row group.

    The blanks are its rows, its size twice, and the offsets of its data and any dictionary.
    """
    blank = Long(BLANK)
    encodings = [PLAIN, RLE_DICTIONARY] if has_dictionary else [PLAIN]
    described = {1: column[1], 2: encodings, 3: [column[4]], 4: UNCOMPRESSED}
    described |= {5: blank, 6: blank, 7: blank, 9: blank} | ({11: blank} if has_dictionary else {})
    return {2: Long(0), 3: described}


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
        kmer_chunk = _chunk(self._kmer_column, False)
        self._plain_group, self._coded_group = (
            Form(
                {1: [kmer_chunk, _chunk(self._count_column, coded)], 2: Long(BLANK), 3: Long(BLANK)}
            )
            for coded in (False, True)
        )
        self._groups: list[bytes] = []
        self._low_counts = np.zeros(HISTOGRAM_ROWS + 1, np.int64)
        self._high_counts: Counter[int] = Counter()
        self._dictionary = np.empty(1 << MOST_CODE_BITS, np.int64)
        self._pages: list[list[int]] = []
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
        start = sink.size
        sink.write(_PLAIN_HEADER.filled(len(stored), len(stored), rows))
        before = sink.crc32
        kmers = self._append(stored)
        # The k-mers' own checksum follows from the file's, so they are read only once for both.
        checksum = sink.crc32 ^ crc32_combine(before, 0, len(stored))

        dictionary, width, codes = self._encoded(counts)
        if size := dictionary.nbytes:
            sink.write(_DICTIONARY_HEADER.filled(size, size, len(dictionary)))
        entries = self._append(dictionary.view(np.uint8))
        sink.write(_codes_header(rows, width, len(codes)))
        coded = self._append(codes)

        kmer_bytes, count_bytes = kmers[1] - start, sink.size - kmers[1]
        form, offsets = (self._coded_group, [entries[1]]) if size else (self._plain_group, [])
        chunks = rows, kmer_bytes, kmer_bytes, start, rows, count_bytes, count_bytes, *offsets
        self._groups.append(form.filled(*chunks, kmers[1], sink.size - start, rows))
        self._pages.append([*kmers, *entries, *coded, width, rows])
        return crc32(counts.data, checksum)

    def _append(self, data: NDArray[np.uint8]) -> tuple[int, int]:
        """Write some bytes, and give their start and stop in the file."""
        start = self._sink.size
        self._sink.write(data.data)
        return start, self._sink.size

    def _encoded(
        self, counts: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], int, NDArray[np.uint8]]:
        """Give a dictionary, the bits of a code, and the codes. Very varied counts stay plain."""
        self._low_counts[HISTOGRAM_ROWS] = 0
        listed = self._kernels.list_low_counts(counts, self._low_counts, self._dictionary)
        entries = listed + int(self._low_counts[HISTOGRAM_ROWS])
        if entries > len(self._dictionary):
            self._add_high(counts[counts >= HISTOGRAM_ROWS])
            return self._dictionary[:0], PLAIN_BITS, counts.view(np.uint8)
        width = max(entries - 1, 1).bit_length()
        packed = np.empty(-(-len(counts) // 8) * width + PADDING, np.uint8)
        size = self._kernels.pack_codes(counts, self._dictionary, listed, width, packed)
        if entries > listed:
            self._add_high(self._dictionary[listed:entries])
        self._dictionary[entries : 1 << width] = 0  # so that no code leads a reader astray
        return self._dictionary[: 1 << width], width, packed[:size]

    def _add_high(self, counts: NDArray[np.int64]) -> None:
        self._high_counts.update(counts.tolist())

    def finish(self, metadata: dict[str, str]) -> None:
        """Write the footer, with these keys and values."""
        schema = [{4: "schema", 5: 2}, self._kmer_column, self._count_column]
        rows = Long(sum(rows for *_, rows in self._pages))
        metadata = metadata | {PAGES_KEY: json.dumps(self._pages, separators=(",", ":"))}
        pairs = [{1: key, 2: value} for key, value in metadata.items()]
        described = {1: FORMAT_VERSION, 2: schema, 3: rows, 4: self._groups, 5: pairs, 6: "omicwb"}
        footer = _thrift(described)
        self._sink.write(footer + struct.pack("<I", len(footer)) + MAGIC)
