"""Keep in memory the blocks of rows that look-ups read again and again, as in a notebook."""

import functools
import itertools
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from omicwb.lake.store.table import PartFile
from omicwb.lake.tables import key_ranges
from omicwb.lake.tables.row_groups import read_groups

MOST_BYTES = 512 << 20
BLOCK_ROWS = 1 << 16  # a block is as many whole groups as fit in these, or one group
LARGEST_BLOCK_ROWS = 1 << 20
REMEMBERED_BLOCKS = 1 << 14


class _Key(NamedTuple):
    url: str
    checksum: int
    first_group: int
    column: pa.Field  # with its type, which an append may widen


class _Cache:
    """Columns of blocks, the least recently used first."""

    def __init__(self) -> None:
        self._columns: OrderedDict[_Key, pa.ChunkedArray] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: _Key) -> pa.ChunkedArray | None:
        with self._lock:
            if key in self._columns:
                self._columns.move_to_end(key)
            return self._columns.get(key)

    def put(self, key: _Key, column: pa.ChunkedArray) -> None:
        with self._lock:
            if key not in self._columns:
                self._columns[key] = column
                self._bytes += column.nbytes
            while self._bytes > MOST_BYTES:
                _, oldest = self._columns.popitem(last=False)
                self._bytes -= oldest.nbytes


_cache = _Cache()


@functools.lru_cache(REMEMBERED_BLOCKS)
def _visits(key: _Key) -> Iterator[int]:
    return itertools.count()


def clear() -> None:
    """Forget every block."""
    global _cache
    _cache = _Cache()


def groups_in_a_block(file: PartFile) -> int:
    """Count the groups in each block of a part."""
    return max(BLOCK_ROWS // max(key_ranges.group_rows(file.part)), 1)


def read(file: PartFile, groups: Sequence[int], schema: pa.Schema, format: str) -> pa.Table:
    """Read some groups, and keep their block if most of it has now been asked for twice.

    Most processes read a block once, and fresh memory to keep it in costs as much as reading it.
    """
    step = groups_in_a_block(file)
    first = groups[0] // step * step
    if groups[-1] >= first + step:
        return read_groups(file, groups, schema, format)
    sizes = key_ranges.group_rows(file.part)[first : first + step]
    keys = [_Key(file.url, file.part.crc32, first, field) for field in schema]
    columns = [_cache.get(key) for key in keys]
    if any(column is None for column in columns):
        is_worth_keeping = len(groups) > len(sizes) / 2 and sum(sizes) <= LARGEST_BLOCK_ROWS
        if not is_worth_keeping or next(_visits(keys[0])) == 0:
            return read_groups(file, groups, schema, format)
        columns = read_groups(file, range(first, first + len(sizes)), schema, format).columns
        for key, column in zip(keys, columns, strict=True):
            _cache.put(key, column)
    block = pa.Table.from_arrays(columns, schema=schema)
    if len(groups) == len(sizes):
        return block
    starts = [0, *itertools.accumulate(sizes)]
    places = [group - first for group in groups]
    return pa.concat_tables([block.slice(starts[place], sizes[place]) for place in places])
