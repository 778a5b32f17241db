"""Sort as GNU's C++ library does, since that decides the order of equal taxa in Kraken 2's report.

Its sort is a quicksort that leaves short stretches for a last, stable pass, and turns to a heap
sort where it goes too deep. So among more than 16 taxa, equal ones do not keep their order.
"""

from collections.abc import Sequence

SHORT = 16

Item = tuple[int, int]
"""A key, and the place that the item first had. Only the key is ever compared."""


def _median(items: list[Item], a: int, b: int, c: int) -> int:
    if items[a][0] < items[b][0]:
        if items[b][0] < items[c][0]:
            return b
        return c if items[a][0] < items[c][0] else a
    if items[a][0] < items[c][0]:
        return a
    return c if items[b][0] < items[c][0] else b


def _partition(items: list[Item], start: int, stop: int) -> int:
    """Part a stretch around the median of three items, and give where its upper part starts."""
    median = _median(items, start + 1, (start + stop) // 2, stop - 1)
    items[start], items[median] = items[median], items[start]
    pivot, low, high = items[start][0], start + 1, stop - 1
    while True:
        while items[low][0] < pivot:
            low += 1
        while pivot < items[high][0]:
            high -= 1
        if low >= high:
            return low
        items[low], items[high] = items[high], items[low]
        low, high = low + 1, high - 1


def _sift(heap: list[Item], top: int, size: int, item: Item) -> None:
    """Move a hole from `top` down to a leaf, and then up to where `item` belongs."""
    hole = top
    while (child := 2 * hole + 1) < size:
        if child + 1 < size and heap[child + 1][0] >= heap[child][0]:
            child += 1
        heap[hole], hole = heap[child], child
    while hole > top and heap[parent := (hole - 1) // 2][0] < item[0]:
        heap[hole], hole = heap[parent], parent
    heap[hole] = item


def _heap_sorted(heap: list[Item]) -> list[Item]:
    for top in reversed(range(len(heap) // 2)):
        _sift(heap, top, len(heap), heap[top])
    for size in reversed(range(1, len(heap))):
        last, heap[size] = heap[size], heap[0]
        _sift(heap, 0, size, last)
    return heap


def _sort_roughly(items: list[Item], start: int, stop: int, depth: int) -> None:
    if stop - start <= SHORT:
        return
    if not depth:
        items[start:stop] = _heap_sorted(items[start:stop])
        return
    middle = _partition(items, start, stop)
    _sort_roughly(items, start, middle, depth - 1)
    _sort_roughly(items, middle, stop, depth - 1)


def order(keys: Sequence[int]) -> list[int]:
    """Give the places of the keys, from that of the least to that of the greatest."""
    items = [(key, place) for place, key in enumerate(keys)]
    _sort_roughly(items, 0, len(items), 2 * (len(items).bit_length() - 1))
    return [place for _, place in sorted(items, key=lambda item: item[0])]
