"""Verify any range of a stored file without reading the rest.

A file is cut into spans. For each, the manifest has its length and the CRC-32 of the file up to its
end. A CRC can be continued, so any run of spans is verified in one pass, from the checksum before.
"""

import base64
import bisect
import itertools
import struct
from collections.abc import Iterable, Iterator
from typing import Any

PROPERTY = "checks"
"""The key of the encoded spans in a part's properties."""
LEAST_SPAN = 1 << 12  # which keeps the checks to a few thousandths of the file
SMALL_FILE = 1 << 14  # up to this size a file is one span, and its own checksum is enough

_SPAN = struct.Struct("<II")


def _crc32(data: Any, before: int) -> int:
    from isal import isal_zlib  # which a command that reads only manifests does not load

    return isal_zlib.crc32(data, before)


class Tally:
    """The size and checksum of the bytes so far, and the spans that they were cut into."""

    def __init__(self) -> None:
        self.size = self.crc32 = 0
        self._spans = bytearray()
        self._last_cut = 0

    def add(self, data: Any, cuts: Iterable[int] = ()) -> None:
        """Count `data`. A span ends at each offset in `cuts`, and after `data` unless too short."""
        view = memoryview(data).cast("B") if len(data) else b""
        start = 0
        for stop in cuts:
            self._count(view[start:stop])
            self._cut()
            start = stop
        self._count(view[start:])
        if self.size - self._last_cut >= LEAST_SPAN:
            self._cut()

    def _count(self, data: Any) -> None:
        self.size += len(data)
        self.crc32 = _crc32(data, self.crc32)

    def _cut(self) -> None:
        if self.size > self._last_cut:
            self._spans += _SPAN.pack(self.size - self._last_cut, self.crc32)
            self._last_cut = self.size

    def encode(self) -> str:
        """End the last span, and spell all of them for a manifest."""
        self._cut()
        return base64.b64encode(self._spans).decode()

    def properties(self) -> dict[str, Any]:
        """Give what a part of these bytes records about its spans."""
        return {PROPERTY: self.encode()} if self.size > SMALL_FILE else {}


def cuts_between(edges: Iterable[int]) -> Iterator[int]:
    """Choose where to cut among the edges of what is read alone, such as Parquet's column chunks.

    Short stretches share a span, but never with a long one, which would be read along with them.
    """
    last_cut = 0
    for edge, following in itertools.pairwise(edges):
        if edge - last_cut >= LEAST_SPAN or following - edge >= LEAST_SPAN:
            yield edge
            last_cut = edge


class Spans:
    """The offset of each edge of a file's spans, from 0 to its size, and the checksum there."""

    def __init__(self, edges: list[int], checksums: list[int]) -> None:
        self._edges, self._checksums = edges, checksums

    @classmethod
    def decode(cls, text: str) -> "Spans":
        """Read what `Tally.encode` wrote."""
        data = base64.b64decode(text)
        numbers = struct.unpack(f"<{len(data) // 4}I", data)
        return cls([0, *itertools.accumulate(numbers[::2])], [0, *numbers[1::2]])

    def around(self, start: int, stop: int) -> tuple[int, int]:
        """Widen a range of the file to whole spans."""
        first = bisect.bisect_right(self._edges, start) - 1
        last = bisect.bisect_left(self._edges, stop)
        return self._edges[first], self._edges[last]

    def match(self, start: int, data: Any) -> bool:
        """Tell whether `data`, which is whole spans from `start` on, is what was written."""
        before = self._checksums[bisect.bisect_left(self._edges, start)]
        after = self._checksums[bisect.bisect_left(self._edges, start + len(data))]
        return _crc32(data, before) == after
