"""Read the row groups that `parquet` wrote, many at a time, straight into arrays.

Reading through pyarrow copies each k-mer several times, once with the GIL held. It is needed only
for a part whose footer does not list its pages.
"""

import json
import struct

import numpy as np
from numpy.typing import NDArray

from omicwb.kernels import rules as R
from omicwb.kernels.loader import load
from omicwb.kmers.model.parquet import MAGIC, MOST_CODE_BITS
from omicwb.lake.store.verified_file import CheckedFile

Pages = NDArray[np.int64]
"""A row for each row group, with the columns that `kernels.rules` names."""

_TAIL = struct.Struct(f"<I{len(MAGIC)}s")
LEAD_BYTES = 8  # which the kernel may read before a group's codes


def read_metadata(source: CheckedFile, size: int, keys: list[str]) -> dict[bytes, bytes]:
    """Read those of some keys that the footer of a file of `size` bytes has."""
    end = size - _TAIL.size
    length, _ = _TAIL.unpack(source.view(max(end, 0), size))
    footer = bytes(source.view(max(end - length, 0), end))
    metadata = {}
    for key in map(str.encode, keys):
        # Thrift follows a key with a field's header, the value's length as a varint, and the value.
        if (at := footer.rfind(key)) >= 0:
            length, start = _varint_at(footer, at + len(key) + 1)
            metadata[key] = footer[start : start + length]
    return metadata


def _varint_at(data: bytes, start: int) -> tuple[int, int]:
    """Decode a number, and give its end too."""
    number = 0
    for i, byte in enumerate(data[start : start + 5]):
        number |= (byte & 127) << 7 * i
        if byte < 128:
            return number, start + i + 1
    raise ValueError("its footer is not Parquet's")


def checked_pages(listing: bytes, rows: list[int], size: int) -> Pages:
    """Parse the list of pages, and refuse one that would lead the kernel outside the file."""
    pages = np.array(json.loads(listing), np.int64).reshape(len(rows), R.PAGE_FIELDS)
    offsets = pages[:, : R.CODES_STOP + 1]
    _, entry_bytes, code_bytes = np.diff(offsets)[:, ::2].T
    bits, sizes = pages[:, R.CODE_BITS], pages[:, R.GROUP_ROWS]
    is_coded = (bits > 0) & (bits <= MOST_CODE_BITS) & (entry_bytes == 8 << bits)
    is_coded &= code_bytes == -(-sizes // 8) * bits
    is_plain = (entry_bytes == 0) & (code_bytes == 8 * sizes)
    if not (
        sizes.tolist() == rows
        and (np.diff(offsets.ravel(), prepend=0, append=size) >= 0).all()
        and (pages[:, R.CODES_START] - pages[:, R.KMERS_START] >= LEAD_BYTES).all()
        and (is_coded | is_plain).all()
    ):
        raise ValueError("its pages are not where its footer lists them")
    return pages


def read_pages(
    source: CheckedFile, pages: Pages, stored: NDArray[np.uint8], counts: NDArray[np.int64]
) -> None:
    """Read adjacent row groups in one request, into arrays that must be of just their size."""
    if int((pages[:, R.KMERS_STOP] - pages[:, R.KMERS_START]).sum()) != len(stored):
        raise ValueError("its columns are not those of the manifest")
    start = int(pages[0, R.KMERS_START])
    data = np.frombuffer(source.view(start, int(pages[-1, R.CODES_STOP])), np.uint8)
    load("unpacking").unpack_groups(data, start, pages.ravel(), stored, counts)
