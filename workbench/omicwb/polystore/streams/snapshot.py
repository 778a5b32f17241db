"""Read a stream as of one commit, or rows that were cast to the island."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from omicwb.clusters.prefetch import map_ahead
from omicwb.errors import UsageError, refuse_newer
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.scratch.spill import Spill
from omicwb.lake.store.table import PartFile
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables.row_groups import read_groups
from omicwb.polystore.streams import times
from omicwb.polystore.streams.times import FIRST, LAST

VERSION = 1
LATE = pa.field("_late", pa.bool_())
"""A column of every segment, and not of the stream."""
MANY_ROWS = 1 << 17  # on a disk, fewer are read before threads could be started
DISK_READERS, S3_READERS, GROUPS_AHEAD = 2, 8, 8


@dataclass(frozen=True)
class Group:
    """A row group: its least and greatest event time, and how many rows arrived before it."""

    file: PartFile
    number: int
    low: int
    high: int
    before: int
    rows: int


class Snapshot:
    """A stream as of one commit. Its times are in microseconds."""

    def __init__(self, table: LakeTable) -> None:
        if table.kind != "stream":
            raise UsageError(f"{table.key} is not a stream; choose another name")
        state = table.properties["stream"]
        refuse_newer(f"the stream {table.key}", state["version"], VERSION)
        self.table, self.name, self.state = table, str(table.key), state
        self.schema: pa.Schema = frames.decode_schema(table.properties["arrow_schema"])
        self.time: str = state["time"]
        self.lateness: int = state["lateness"]
        self.newest: int | None = state["newest"]

    @property
    def watermark(self) -> int | None:
        """The time before which a row that arrives now is late."""
        return None if self.newest is None else self.newest - self.lateness

    @functools.cached_property
    def groups(self) -> list[Group]:
        """The row groups of all segments, in the order of their arrival."""
        groups, before = [], 0
        for file in self.table.all_parts:
            described = file.part.properties
            for at, rows in enumerate(described["groups"]["rows"]):
                low, high = described["times"][at]
                groups.append(Group(file, at, low, high, before, rows))
                before += rows
        return groups

    def within(self, start: int, end: int) -> list[Group]:
        """List the row groups that meet the times from `start` up to `end`."""
        return [group for group in self.groups if group.high >= start and group.low < end]

    def load(self, groups: Sequence[Group], schema: pa.Schema) -> Iterator[pa.Table]:
        """Read row groups. A column that the stream has yet to get is null."""
        known = {*self.schema.names, LATE.name}
        stored = pa.schema([field for field in schema if field.name in known])

        def read(group: Group) -> pa.Table:
            rows = read_groups(group.file, [group.number], stored, "parquet")
            for at, field in enumerate(schema):
                if field.name not in known:
                    rows = rows.add_column(at, field, pa.nulls(len(rows), field.type))
            return rows

        is_remote = files.is_remote(self.table.url)
        if len(groups) < 2 or not (is_remote or groups[-1].before - groups[0].before > MANY_ROWS):
            return map(read, groups)
        return map_ahead(read, groups, S3_READERS if is_remote else DISK_READERS, GROUPS_AHEAD)

    def tables(self, schema: pa.Schema, start: int = FIRST, end: int = LAST) -> Iterator[pa.Table]:
        """Read at least the rows from `start` up to `end`, in the order of their arrival."""
        return self.load(self.within(start, end), schema)

    def select(self, views: Any, start: int, end: int) -> str:
        """Write SQL for at least the rows from `start` up to `end`."""
        wanted = {group.file.part.path for group in self.within(start, end)}
        content = replace(
            self.table.manifest,
            kind="table",
            parts=[part for part in self.table.manifest.parts if part.path in wanted],
            properties={"arrow_schema": frames.encode_schema(self.schema.append(LATE))},
        )
        return str(views.select(replace(self.table, manifest=content), [[]], None))


@dataclass(frozen=True)
class CastRows:
    """The rows of a cast. They came all at once, so none is late."""

    spill: Spill
    schema: pa.Schema
    named: str | None = None

    @property
    def time(self) -> str:
        """The column of the event time."""
        name = times.time_column(self.schema, self.named)
        if not pa.types.is_timestamp(kind := self.schema.field(name).type):
            raise times.ArgumentError(f"{name} holds {kind}; cast it to TIMESTAMP first", name)
        return name

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Read the rows as they came."""
        return iter(self.spill)

    @functools.cached_property
    def newest(self) -> int | None:
        """The greatest event time, or None if there are no rows."""
        newest = []
        for batch in filter(len, self.batches()):
            if batch[self.time].null_count:
                raise UsageError(f"some rows have no {self.time}; filter them out before the cast")
            newest.append(int(times.micros(batch[self.time]).max()))
        return max(newest, default=None)

    @property
    def watermark(self) -> int | None:
        """The newest time, as a cast has no lateness."""
        return self.newest

    def tables(self, schema: pa.Schema, start: int = FIRST, end: int = LAST) -> Iterator[pa.Table]:
        """Read these columns of all rows, whatever their times."""
        for batch in self.batches():
            rows = pa.Table.from_batches([batch])
            if LATE.name not in rows.schema.names:
                rows = rows.append_column(LATE, pa.nulls(len(rows), pa.bool_()))
            yield rows.select(schema.names)

    def select(self, views: Any, start: int, end: int) -> str:
        """Write SQL for all rows, whatever their times."""
        return f"SELECT *, false AS {LATE.name} FROM ({views.stream(self.schema, self.batches)})"


Source = Snapshot | CastRows


def bounds(
    source: Source, start: times.Moment | None, end: times.Moment | None, last: times.Span | None
) -> tuple[int, int]:
    """Find the first microsecond that is asked for, and the one after the last."""
    low = FIRST if start is None else times.moment(start)
    if last is not None:
        low = max(low, (source.newest or 0) - times.span(last) + 1)
    return low, LAST if end is None else times.moment(end)


@dataclass(frozen=True)
class Scan:
    """Rows in the order of their arrival, with their types untouched."""

    source: Source
    start: int = FIRST
    end: int = LAST
    only_late: bool = False

    @contextlib.contextmanager
    def reading(self, columns: Sequence[str] | None = None) -> Iterator[tuple[Any, Iterator[Any]]]:
        """Give the schema and the batches of these columns, or of all."""
        source = self.source
        timed = (self.start, self.end) != (FIRST, LAST)
        names = list(columns or source.schema.names)
        needed = pa.schema(map(source.schema.field, names))
        if timed and source.time not in names:
            needed = needed.append(source.schema.field(source.time))
        if self.only_late:
            needed = needed.append(LATE)
        if timed and source.newest is None:  # which also refuses cast rows that have no time
            yield pa.schema(map(source.schema.field, names)), iter(())
            return

        def batches() -> Iterator[pa.RecordBatch]:
            for rows in source.tables(needed, self.start, self.end):
                rows = rows.filter(rows[LATE.name]) if self.only_late else rows
                if timed:
                    at = times.micros(rows[source.time])
                    rows = rows.filter(frames.from_numpy((at >= self.start) & (at < self.end)))
                yield from rows.select(names).to_batches(frames.BATCH_ROWS)

        yield pa.schema(map(source.schema.field, names)), batches()


def latest(source: Source, count: int | str) -> pa.Table:
    """Find the rows with the greatest event times, oldest first."""
    if not isinstance(count, int) or count < 1:
        raise times.ArgumentError(f"the number of rows must be 1 or more, not {count}", count)
    start, kept = FIRST, frames.empty(source.schema)
    if source.newest is None:
        return kept
    if isinstance(source, Snapshot):
        covered = 0
        for group in sorted(source.groups, key=lambda group: -group.low):
            covered += group.rows
            if covered >= count:
                start = group.low
                break
    for rows in source.tables(source.schema, start):
        kept = pa.concat_tables([kept, rows])
        order = times.micros(kept[source.time]).argsort(kind="stable")[-count:]
        kept = kept.take(frames.from_numpy(order))
    return kept


def status(stream: Snapshot) -> pa.Table:
    """Describe a stream in one row."""
    parts = stream.table.manifest.parts
    oldest = min((group.low for group in stream.groups), default=None)
    when = pa.timestamp("us", stream.schema.field(stream.time).type.tz)
    cells = {
        "stream": (stream.table.id, pa.string()),
        "time": (stream.time, pa.string()),
        "row_count": (stream.table.rows, pa.int64()),
        "late_count": (sum(part.properties["late"] for part in parts), pa.int64()),
        "oldest": (oldest, when),
        "newest": (stream.newest, when),
        "watermark": (stream.watermark, when),
        "commits": (stream.table.manifest.number, pa.int64()),
        "segments": (len(parts), pa.int64()),
    }
    return pa.table({name: pa.array([value], kind) for name, (value, kind) in cells.items()})
