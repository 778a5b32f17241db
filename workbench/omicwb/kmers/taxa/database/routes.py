"""Sort hashes by the range of a table in which their search starts, and undo that."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.kernels.loader import load

MOST_RANGES = 1 << 16  # a trail has 16 bits for each hash
NEAR_BITS = 18  # cells that the processor reaches quickly, once it has begun on them
MOST_SORT_BITS = 9  # sorting into more ranges costs more than it saves


def modulus(capacity: int) -> tuple[int, int]:
    """Give the two numbers with which kernels take a hash modulo the capacity."""
    return capacity, ((1 << 64) - 1) // capacity


class Routes(NamedTuple):
    """The range of each of some hashes, and where each range starts once they are sorted."""

    trail: NDArray[np.uint16]
    edges: NDArray[np.int64]

    @classmethod
    def of(cls, hashes: NDArray[np.uint64], capacity: int, cells: range, bits: int) -> "Routes":
        """Route hashes whose homes are among `cells`, to ranges of `2 ** bits` of those."""
        trail = np.empty(len(hashes), np.uint16)
        sizes = np.zeros(len(cells[:: 1 << bits]) + 1, np.int64)
        load("kraken_table").find_ranges(
            hashes, cells.start, *modulus(capacity), bits, trail, sizes[1:]
        )
        return cls(trail, np.cumsum(sizes))

    @classmethod
    def nearby(cls, hashes: NDArray[np.uint64], capacity: int, cells: range) -> "Routes":
        """Route hashes so that, once they are sorted, neighbours search near each other.

        Prefetching alone takes three times as long, since each search must first find its page.
        """
        bits = max(len(cells).bit_length() - MOST_SORT_BITS, NEAR_BITS)
        return cls.of(hashes, capacity, cells, bits)

    def sort(self, values: NDArray[Any]) -> NDArray[Any]:
        """Sort the hashes, or their nodes, by range."""
        kernels = load("kraken_table")
        scatter = kernels.scatter_hashes if values.dtype == np.uint64 else kernels.scatter_taxa
        by_range = np.empty_like(values)
        scatter(values, self.trail, self.edges.copy(), by_range)
        return by_range

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Sort the hashes, or their nodes, into an array for each range."""
        return np.split(self.sort(values), self.edges[1:-1])

    def restore(self, by_range: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """Put the nodes of sorted hashes in the order that the hashes first had."""
        nodes = np.empty_like(by_range)
        load("kraken_table").gather_taxa(by_range, self.trail, self.edges.copy(), nodes)
        return nodes
