"""Read a stored file, so that no damaged byte reaches the library that parses it."""

import collections
import functools
import io
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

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

_lookups: collections.deque[tuple[Spans, int, bytes]] = collections.deque(maxlen=32)
"""The last small ranges fetched, as a query reads the groups where it has just sought its ids."""
_downloads: collections.deque[tuple[Spans, bytes]] = collections.deque(maxlen=3)
"""The last files that were fetched whole to be verified, so that they are not fetched twice."""


def damaged(url: str, cause: object) -> StorageError:
    return StorageError(
        files.redact(f"{url} is damaged ({cause}); restore the table or make it again")
    )


def has_spans(part: Part) -> bool:
    """Whether a range of the part can be verified without first reading all of it."""
    return checksums.PROPERTY in part.properties or part.bytes <= checksums.SMALL_FILE


@dataclass
class _Measured:
    lock: threading.Lock = field(default_factory=threading.Lock)
    spans: Spans | None = None


@functools.lru_cache(1024)
def _measured(url: str, size: int, checksum: int) -> _Measured:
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
        _downloads.append((spans, copy.getvalue()))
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
        self._latest: tuple[int, bytes] = 0, b""
        with files.explained(f"read {url}", REMEDY):
            if not self.is_remote:
                self._descriptor = os.open(url, os.O_RDONLY)
                if os.fstat(self._descriptor).st_size != part.bytes:
                    raise damaged(url, "its size is not the one in the manifest")
            self._spans = _spans_of(url, part)
        self._fetched = [(0, data) for spans, data in tuple(_downloads) if spans is self._spans]
        self._fetched += [(at, data) for spans, at, data in tuple(_lookups) if spans is self._spans]

    def _load(self, ranges: Sequence[Sequence[int]]) -> list[tuple[int, bytes]]:
        """Read and verify ranges that are whole spans."""
        try:
            if self._descriptor is not None:
                found = [os.pread(self._descriptor, stop - start, start) for start, stop in ranges]
            else:
                wanted = [(self._url, a, memoryview(bytearray(b - a))) for a, b in ranges]
                files.read_ranges(wanted)
                found = [bytes(buffer) for _, _, buffer in wanted]
        except Exception:
            with files.explained(f"read {self._url}", REMEDY):  # too slow to enter for each read
                raise
        for (start, stop), data in zip(ranges, found, strict=True):
            if len(data) != stop - start or not self._spans.match(start, data):
                raise damaged(self._url, MISMATCH)
        return [(start, data) for (start, _), data in zip(ranges, found, strict=True)]

    def _held(self, start: int, stop: int) -> tuple[int, bytes] | None:
        for first, data in (self._latest, *self._fetched):
            if first <= start and stop <= first + len(data):
                return first, data
        return None

    def fetch(self, ranges: Iterable[Sequence[int]]) -> None:
        """Request ranges together, before a library asks for them one by one."""
        within = [(max(start, 0), min(stop, self._size)) for start, stop in ranges]
        needed = [self._spans.around(*x) for x in within if x[0] < x[1] and not self._held(*x)]
        loaded = self._load(_joined(needed))
        self._fetched += loaded
        if self.is_remote:
            _lookups.extend((self._spans, *x) for x in loaded if len(x[1]) <= LARGEST_RANGE_KEPT)

    def _hold(self, start: int, stop: int) -> tuple[int, bytes]:
        """Give verified bytes that include a range, and their offset. Later reads may use them."""
        if held := self._held(start, stop):
            return held
        try:
            [self._latest] = self._load([self._spans.around(start, stop)])
        except StorageError as error:
            self._failures.append(error)
            raise
        return self._latest

    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self._size if size < 0 else min(start + size, self._size)
        if start >= stop:
            return b""
        first, data = self._hold(start, stop)
        self._position = stop
        return data[start - first : stop - first]

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
        super().close()
