"""Keep arrays in one scratch file, from which any task can read one by its number.

The file ends with its own index, so the driver holds nothing for each section.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.lake.fs import files
from omicwb.lake.scratch import checksummed

_ENTRY = struct.Struct("<QQI")  # a section's start, size and checksum
ALL_AT_ONCE = 1 << 62


class Sections(NamedTuple):
    """A file, and where its index starts."""

    url: str
    index_at: int

    def read(self, numbers: Iterable[int]) -> list[NDArray[np.uint8]]:
        """Read some of its sections."""
        return list(read_sections([(self, number) for number in numbers]))


def _checksum(url: str, number: int, data: Any) -> int:
    return checksummed.checksum(f"{url}:{number}", data)


def write_sections(url: str, arrays: Iterable[Any]) -> Sections:
    """Write arrays or bytes as the sections of a file."""
    index, start = bytearray(), 0
    with checksummed.using(url), files.open_write(url) as file:
        for number, array in enumerate(arrays):
            data = np.frombuffer(array, np.uint8).data
            file.write(data)
            index += _ENTRY.pack(start, len(data), _checksum(url, number, data))
            start += len(data)
        file.write(index)
    return Sections(url, start)


class Group(NamedTuple):
    """Sections that lie end to end in memory, between `edges`."""

    data: NDArray[np.uint8]
    edges: NDArray[np.int64]

    def sections(self) -> list[NDArray[np.uint8]]:
        """Give each section apart."""
        return np.split(self.data, self.edges[1:-1])


def _fetch(requests: list[tuple[str, int, int]]) -> Group:
    """Read the bytes of each file, start and size."""
    edges = np.cumsum([0, *(size for _, _, size in requests)])
    group = Group(np.empty(edges[-1], np.uint8), edges)
    pairs = zip(requests, group.sections(), strict=True)
    if ranges := [(url, start, array.data) for (url, start, size), array in pairs if size]:
        with checksummed.using(ranges[0][0]):
            files.read_ranges(ranges)
    return group


def read_groups(
    wanted: Sequence[tuple[Sections, int]], at_once: int = ALL_AT_ONCE
) -> Iterator[Group]:
    """Read and verify sections of any files in order, about `at_once` bytes at a time."""
    if not wanted:
        return
    places = [(file.url, file.index_at + n * _ENTRY.size, _ENTRY.size) for file, n in wanted]
    entries = list(_ENTRY.iter_unpack(_fetch(places).data.data))
    first = 0
    while first < len(wanted):
        requests: list[tuple[str, int, int]] = []
        held = 0
        for at in range(first, len(wanted)):
            file, (start, size, _) = wanted[at][0], entries[at]
            checksummed.check(file.url, start + size <= file.index_at)
            held += size
            if requests and held > at_once:
                break
            requests.append((file.url, start, size))
        group = _fetch(requests)
        for at, data in enumerate(group.sections(), first):
            (file, number), checksum = wanted[at], entries[at][2]
            checksummed.check(file.url, _checksum(file.url, number, data) == checksum)
        yield group
        first += len(requests)


def read_sections(
    wanted: Sequence[tuple[Sections, int]], at_once: int = ALL_AT_ONCE
) -> Iterator[NDArray[np.uint8]]:
    """Read sections as `read_groups` does, and give them one by one."""
    for group in read_groups(wanted, at_once):
        yield from group.sections()
