"""Write and read scratch files with checksums, so that damage is an error and never a result.

The checksum starts from the file's name, so neither zeros nor another file's bytes pass.
"""

import contextlib
import io
from collections.abc import Iterator
from typing import Any, BinaryIO

from zlib_ng.zlib_ng import crc32

from omicwb.errors import StorageError
from omicwb.lake.fs import files
from omicwb.lake.scratch.receipts import SCRATCH_REMEDY

_CHECKSUM_BYTES = 4
_READ_BLOCK = 1 << 20
PAGE = 1 << 18
_STORED_PAGE = PAGE + _CHECKSUM_BYTES


def using(url: str) -> contextlib.AbstractContextManager[None]:
    """Explain a failure to read or write a scratch file."""
    return files.explained(f"use scratch file {url}", SCRATCH_REMEDY)


def checksum(url: str, data: Any = b"") -> int:
    """Compute the checksum that these bytes have in this file."""
    return crc32(data, crc32(url.rpartition("/")[2].encode()))


def check(url: str, is_whole: bool) -> None:
    """Raise unless a scratch file was found whole."""
    if not is_whole:
        raise StorageError(
            files.redact(f"the scratch file {url} is damaged; choose a sounder --scratch")
        )


class _SummingWriter(io.RawIOBase):
    def __init__(self, file: BinaryIO, start: int) -> None:
        self._file, self.sum = file, start

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.sum = crc32(data, self.sum)
        self._file.write(data)
        return memoryview(data).nbytes


@contextlib.contextmanager
def writing(url: str) -> Iterator[Any]:
    """Open a file for writing. Its checksum is added at the end."""
    with using(url), files.open_write(url) as file:
        summing = _SummingWriter(file, checksum(url))
        yield summing
        file.write(summing.sum.to_bytes(_CHECKSUM_BYTES))


def write(url: str, data: Any) -> None:
    """Write a whole file, with its checksum."""
    with writing(url) as file:
        file.write(data)


def read(url: str) -> memoryview:
    """Read and verify a whole file."""
    with using(url):
        whole = memoryview(files.read_bytes(url))
    data = whole[:-_CHECKSUM_BYTES]
    check(url, whole[-_CHECKSUM_BYTES:] == checksum(url, data).to_bytes(_CHECKSUM_BYTES))
    return data


def blocks(url: str) -> Iterator[memoryview]:
    """Read a file that is too large to hold. Damage shows before the last block is given."""
    total, held = checksum(url), b""
    with using(url), files.open_read(url, sequential=True) as file:
        while block := file.read(_READ_BLOCK):
            if len(block) < _CHECKSUM_BYTES or not held:
                held += block
            else:
                total = crc32(held, total)
                yield memoryview(held)
                held = block
    data = memoryview(held)[:-_CHECKSUM_BYTES]
    check(url, held[-_CHECKSUM_BYTES:] == crc32(data, total).to_bytes(_CHECKSUM_BYTES))
    yield data


class _PageWriter(io.RawIOBase):
    def __init__(self, url: str, file: BinaryIO) -> None:
        self._url, self._file = url, file
        self._held = bytearray()
        self._number = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._held += data
        while len(self._held) >= PAGE:
            self.end_page()
        return len(data)

    def end_page(self) -> None:
        page = self._held[:PAGE]
        del self._held[:PAGE]
        self._file.write(page + _page_checksum(self._url, self._number, page))
        self._number += 1


def _page_checksum(url: str, number: int, page: Any) -> bytes:
    return checksum(f"{url}:{number}", page).to_bytes(_CHECKSUM_BYTES)


@contextlib.contextmanager
def writing_pages(url: str) -> Iterator[Any]:
    """Open for writing a file that is read by ranges: each page has a checksum of its own."""
    with files.open_write(url) as file:
        pages = _PageWriter(url, file)
        yield pages
        pages.end_page()


class Pages:
    """A reader, from `start` to `stop`, of the `size` bytes that `writing_pages` was given."""

    def __init__(self, url: str, size: int, sequential: bool, start: int, stop: int | None) -> None:
        self._url, self._size, self._at = url, size, 0
        self._number, self._page = -1, memoryview(b"")
        first_page, last_page = start // PAGE, (stop or size) // PAGE
        first, last = first_page * _STORED_PAGE, (last_page + 1) * _STORED_PAGE
        with using(url):
            self._file = files.open_read(url, sequential, first, last)

    def seek(self, at: int) -> None:
        """Move to an offset in the bytes that were given."""
        self._at = at

    def read(self, size: int) -> memoryview:
        """Read up to `size` verified bytes, but not past the end of a page."""
        if self._at >= self._size:
            return memoryview(b"")
        number, offset = divmod(self._at, PAGE)
        if number != self._number:
            length = min(PAGE, self._size - number * PAGE)
            with using(self._url):
                self._file.seek(number * _STORED_PAGE)
                data = memoryview(self._file.read(length + _CHECKSUM_BYTES))
            check(self._url, data[length:] == _page_checksum(self._url, number, data[:length]))
            self._number, self._page = number, data[:length]
        wanted = self._page[offset : offset + size]
        self._at += len(wanted)
        return wanted

    def close(self) -> None:
        """Close the file."""
        self._file.close()
