"""Scratch files with checksums, so that damage is an error and never a result.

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

_SEAL_BYTES = 4
PAGE = 1 << 18
_SEALED_PAGE = PAGE + _SEAL_BYTES


def using(url: str) -> contextlib.AbstractContextManager[None]:
    return files.explained(f"use scratch file {url}", SCRATCH_REMEDY)


def checksum(url: str, data: Any = b"") -> int:
    return crc32(data, crc32(url.rpartition("/")[2].encode()))


def check(url: str, is_whole: bool) -> None:
    if not is_whole:
        raise StorageError(
            files.redact(f"the scratch file {url} is damaged; choose a sounder --scratch")
        )


class _Summing(io.RawIOBase):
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
    with using(url), files.open_write(url) as file:
        yield (summing := _Summing(file, checksum(url)))
        file.write(summing.sum.to_bytes(_SEAL_BYTES))


def write(url: str, data: Any) -> None:
    with writing(url) as file:
        file.write(data)


def read(url: str) -> memoryview:
    with using(url):
        whole = memoryview(files.read_bytes(url))
    data = whole[:-_SEAL_BYTES]
    check(url, whole[-_SEAL_BYTES:] == checksum(url, data).to_bytes(_SEAL_BYTES))
    return data


def blocks(url: str) -> Iterator[memoryview]:
    """For a file too large to hold. Damage shows before the last block is given."""
    total, held = checksum(url), b""
    with using(url), files.open_read(url, sequential=True) as file:
        while block := file.read(1 << 20):
            if len(block) < _SEAL_BYTES or not held:
                held += block
            else:
                total = crc32(held, total)
                yield memoryview(held)
                held = block
    data = memoryview(held)[:-_SEAL_BYTES]
    check(url, held[-_SEAL_BYTES:] == crc32(data, total).to_bytes(_SEAL_BYTES))
    yield data


class _Paging(io.RawIOBase):
    def __init__(self, url: str, file: BinaryIO) -> None:
        self._url, self._file, self._held, self._number = url, file, bytearray(), 0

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
        self._file.write(page + _seal(self._url, self._number, page))
        self._number += 1


def _seal(url: str, number: int, page: Any) -> bytes:
    return checksum(f"{url}:{number}", page).to_bytes(_SEAL_BYTES)


@contextlib.contextmanager
def writing_pages(url: str) -> Iterator[Any]:
    """For a file that is read by ranges: each page has a checksum of its own."""
    with files.open_write(url) as file:
        yield (paging := _Paging(url, file))
        paging.end_page()


class Pages:
    """Reads what `writing_pages` was given, which was `size` bytes, from `start` to `stop`."""

    def __init__(self, url: str, size: int, sequential: bool, start: int, stop: int | None) -> None:
        self._url, self._size, self._at = url, size, 0
        self._number, self._page = -1, memoryview(b"")
        first, last = (x // PAGE * _SEALED_PAGE for x in (start, (stop or size) + PAGE))
        with using(url):
            self._file = files.open_read(url, sequential, first, last)

    def seek(self, at: int) -> None:
        self._at = at

    def read(self, size: int) -> memoryview:
        if self._at >= self._size:
            return memoryview(b"")
        number, offset = divmod(self._at, PAGE)
        if number != self._number:
            length = min(PAGE, self._size - number * PAGE)
            with using(self._url):
                self._file.seek(number * _SEALED_PAGE)
                data = memoryview(self._file.read(length + _SEAL_BYTES))
            check(self._url, data[length:] == _seal(self._url, number, data[:length]))
            self._number, self._page = number, data[:length]
        self._at += len(found := self._page[offset : offset + size])
        return found

    def close(self) -> None:
        self._file.close()
