"""Write a batch as a segment, taking in the small ones before it so that their number stays low.

A segment's size gives it a level. Levels never rise along a stream's unsealed tail, and each has
fewer than `FAN` segments. So a row is written at most a few times, and a sealed segment only once.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination, write_file
from omicwb.lake.tables import encoding
from omicwb.polystore.streams import times
from omicwb.polystore.streams.snapshot import LATE

FAN = 8
LEVELS = (1 << 9, 1 << 12, 1 << 15, 1 << 18)
"""The rows at which each level after the first begins. The last level is sealed."""
SEALED_BYTES = 16 << 20
GROUP_ROWS = 1 << 16
PART_ROWS, PART_BYTES = LEVELS[-1], 32 << 20  # a part is in memory while it is written


def _level(rows: int, size: int = 0) -> int:
    return len(LEVELS) if size >= SEALED_BYTES else sum(rows >= start for start in LEVELS)


def kept(parts: list[Part], rows: int) -> int:
    """Count the `parts` that stay as they are when `rows` follow. The rest are merged with them."""
    keep = len(parts)
    levels = [_level(part.rows, part.bytes) for part in parts]
    while rows and keep and levels[keep - 1] < len(LEVELS):
        level = _level(rows)
        if levels[keep - 1] < max(level, 1):
            taken = 1
        elif levels[:keep][1 - FAN :] == [level] * (FAN - 1):
            taken = FAN - 1
        else:
            break
        rows += sum(part.rows for part in parts[keep - taken : keep])
        keep -= taken
    return keep


class Clock:
    """The newest time so far. It judges row by row, so that the cuts of batches have no say."""

    def __init__(self, time: str, lateness: int, newest: int | None) -> None:
        self.time, self.lateness, self.newest = time, lateness, newest

    def stamp(self, rows: pa.Table) -> pa.Table:
        """Add the column that marks late rows, and move the clock on."""
        at = times.micros(rows[self.time])
        newest = np.maximum.accumulate(at)
        if self.newest is not None:
            np.maximum(newest, self.newest, out=newest)
        self.newest = int(newest[-1]) if len(at) else self.newest
        return rows.append_column(LATE, frames.from_numpy(at < newest - self.lateness))


def _cut(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    pending: list[pa.RecordBatch] = []
    count = size = 0
    batches = (batch for rows in tables for batch in rows.to_batches(frames.BATCH_ROWS))
    for batch in filter(len, batches):
        pending.append(batch)
        count, size = count + len(batch), size + batch.nbytes
        if count >= PART_ROWS or size >= PART_BYTES:
            yield pa.Table.from_batches(pending)
            pending, count, size = [], 0, 0
    if pending:
        yield pa.Table.from_batches(pending)


def _write(destination: Destination, number: int, rows: pa.Table, time: str) -> Part:
    import pyarrow.parquet as pq

    file = pa.BufferOutputStream()
    # Readings hardly repeat or compress, and a small segment is soon written again.
    texts = [field.name for field in rows.schema if pa.types.is_string(field.type)]
    footers: list[Any] = []
    pq.write_table(
        rows,
        file,
        row_group_size=GROUP_ROWS,
        compression="zstd" if len(rows) >= LEVELS[-2] else "none",
        use_dictionary=texts,
        write_statistics=len(rows) > GROUP_ROWS,
        write_page_checksum=True,
        metadata_collector=footers,
    )
    # Not a name that tools pick up from a folder, which also holds segments since merged.
    with write_file(destination, f"_{number}.segment") as sink:
        encoding.store_parquet(sink, file.getvalue(), footers[0])
    at = times.micros(rows[time])
    groups = [at[start : start + GROUP_ROWS] for start in range(0, len(at), GROUP_ROWS)]
    described: dict[str, Any] = {
        "groups": {"rows": list(map(len, groups))},
        "times": [[int(group.min()), int(group.max())] for group in groups],
        "late": sum(chunk.true_count for chunk in rows[LATE.name].chunks),
    }
    return sink.part(len(rows), **described)


def write(destination: Destination, tables: Iterable[pa.Table], time: str) -> list[Part]:
    """Write rows as one segment, or as several if they are many."""
    parts: list[Part] = []
    for rows in _cut(tables):
        parts.append(_write(destination, len(parts), rows, time))
        del rows  # before the next part is gathered
    return parts
