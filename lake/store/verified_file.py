"""Read a stored file, so that no damaged byte reaches the library that parses it."""

import collections
import functools
import io
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from typing_extensions import override

from omicwb.errors import StorageError
from omicwb.lake.fs import files
from omicwb.lake.store import checksums
from omicwb.lake.store.checksums import Spans
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import measure

REMEDY = "the table was damaged, or replaced since it was opened"
MISMATCH = "its checksum does not match"

GAP = 1 << 13  # bytes that are worth reading to save a request
SCAN_GAP, SCAN_RANGES = 1 << 17, 32  # and where there would be many requests
LARGEST_REQUEST = 16 << 20
LARGEST_DOWNLOAD_KEPT = 32 << 20
LARGEST_RANGE_KEPT = 1 << 18


class _Block(NamedTuple):
    """Verified bytes of a file, and their offset."""

    start: int
    data: bytes


_lookups: collections.deque[tuple[Spans, _Block]] = collections.deque(maxlen=32)
"""The last small ranges fetched, as a query reads the groups where it has just sought its ids."""
_downloads: collections.deque[tuple[Spans, _Block]] = collections.deque(maxlen=3)
"""The last files that were fetched whole to be verified, so that they are not fetched twice."""


def damaged(url: str, cause: object) -> StorageError:
    """Make the error that says that a stored file is damaged."""
    return StorageError(
        files.redact(f"{url} is damaged ({cause}); restore the table or make it again")
    )


def has_spans(part: Part) -> bool:
    """Tell whether a range of the part can be verified without first reading all of it."""
    return checksums.PROPERTY in part.properties or part.bytes <= checksums.SMALL_FILE


@dataclass
class _Measured:
    lock: threading.Lock = field(default_factory=threading.Lock)
    spans: Spans | None = None


@functools.lru_cache(1024)
def _measured(url: str, size: int, checksum: int) -> _Measured:
    """Give the one place where this process keeps the spans that it measured of a file."""
    return _Measured()


def _measure(url: str, part: Part) -> Spans:
    """Verify a part that has only a checksum of the whole, and find those of its spans."""
    is_kept = files.is_remote(url) and part.bytes <= LARGEST_DOWNLOAD_KEPT
    copy = io.BytesIO()
    tally = measure(url, copy if is_kept else None)
    if (tally.size, tally.crc32) != (part.bytes, part.crc32):
        raise damaged(url, MISMATCH)
    spans = Spans.decode(tally.encode())
    if is_kept:
        _downloads.append((spans, _Block(0, copy.getvalue())))
    return spans


_decoded = functools.lru_cache(256)(Spans.decode)


def _spans_of(url: str, part: Part) -> Spans:
    if checksums.PROPERTY in part.properties:
        return _decoded(part.properties[checksums.PROPERTY])
    if has_spans(part):
        return Spans([0, part.bytes], [0, part.crc32])
    measured = _measured(url, part.bytes, part.crc32)
    with measured.lock:
        measured.spans = measured.spans or _measure(url, part)
        return measured.spans


def _joined(ranges: Sequence[tuple[int, int]]) -> list[list[int]]:
    """Join ranges that lie close, so that they take one request."""
    gap = GAP if len(ranges) < SCAN_RANGES else SCAN_GAP
    joined: list[list[int]] = []
    for start, stop in sorted(ranges):
        if joined and start <= joined[-1][1] + gap and stop - joined[-1][0] < LARGEST_REQUEST:
            joined[-1][1] = max(joined[-1][1], stop)
        else:
            joined.append([start, stop])
    return joined


class CheckedFile(io.RawIOBase):
    """A part, on a disk or S3, whose every read is verified against the manifest.

    Libraries turn an error in `read` into text of their own, so it is also added to `failures`.
    """

    _descriptor: int | None = None

    def __init__(self, url: str, part: Part, failures: list[StorageError]) -> None:
        self._url, self._size, self._failures = url, part.bytes, failures
        self.is_remote = files.is_remote(url)
        self._position = 0
        self._latest = _Block(0, b"")
        with files.explained(f"read {url}", REMEDY):
            if not self.is_remote:
                self._descriptor = os.open(url, os.O_RDONLY)
                if os.fstat(self._descriptor).st_size != part.bytes:
                    raise damaged(url, "its size is not the one in the manifest")
            self._spans = _spans_of(url, part)
        recent = *tuple(_downloads), *tuple(_lookups)  # copies, as other threads add to them
        self._fetched = [block for spans, block in recent if spans is self._spans]

    def _read_raw(self, ranges: Sequence[Sequence[int]]) -> list[bytes]:
        if self._descriptor is not None:
            return [os.pread(self._descriptor, stop - start, start) for start, stop in ranges]
        requests = [
            (self._url, start, memoryview(bytearray(stop - start))) for start, stop in ranges
        ]
        files.read_ranges(requests)
        return [bytes(buffer) for _, _, buffer in requests]

    def _load(self, ranges: Sequence[Sequence[int]]) -> list[_Block]:
        """Read and verify ranges that are whole spans."""
        try:
            contents = self._read_raw(ranges)
        except Exception:
            with files.explained(f"read {self._url}", REMEDY):  # too slow to enter for each read
                raise
        blocks = []
        for (start, stop), data in zip(ranges, contents, strict=True):
            if len(data) != stop - start or not self._spans.match(start, data):
                raise damaged(self._url, MISMATCH)
            blocks.append(_Block(start, data))
        return blocks

    def _loaded(self, start: int, stop: int) -> _Block | None:
        """Find a range among the bytes that are already verified."""
        for block in (self._latest, *self._fetched):
            if block.start <= start and stop <= block.start + len(block.data):
                return block
        return None

    def fetch(self, ranges: Iterable[Sequence[int]]) -> None:
        """Request ranges together, before a library asks for them one by one."""
        needed = []
        for start, stop in ranges:
            start, stop = max(start, 0), min(stop, self._size)
            if start < stop and not self._loaded(start, stop):
                needed.append(self._spans.around(start, stop))
        for block in self._load(_joined(needed)):
            self._fetched.append(block)
            if self.is_remote and len(block.data) <= LARGEST_RANGE_KEPT:
                _lookups.append((self._spans, block))

    def _block_around(self, start: int, stop: int) -> _Block:
        """Give verified bytes that include a range. Later reads may use them too."""
        if block := self._loaded(start, stop):
            return block
        try:
            [self._latest] = self._load([self._spans.around(start, stop)])
        except StorageError as error:
            self._failures.append(error)
            raise
        return self._latest

    def view(self, start: int, stop: int) -> memoryview:
        """Give a range of the file without copying it, as `read` must."""
        block = self._block_around(start, stop)
        return memoryview(block.data)[start - block.start : stop - block.start]

    @override
    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self._size if size < 0 else min(start + size, self._size)
        if start >= stop:
            return b""
        block = self._block_around(start, stop)
        self._position = stop
        return block.data[start - block.start : stop - block.start]

    @override
    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    @override
    def tell(self) -> int:
        return self._position

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
        super().close()
