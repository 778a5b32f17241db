"""Commit a batch together with its source's position, so that a crash can never part the two."""

import itertools
import random
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from omicwb.errors import ConflictError, StorageError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Catalog
from omicwb.lake.catalog.revisions import Revision
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.store import names
from omicwb.lake.store.manifest import Part
from omicwb.lake.stored import LakeTable
from omicwb.polystore.streams import batch_schema, segments, times
from omicwb.polystore.streams.snapshot import LATE, VERSION, Snapshot

ATTEMPTS = 200
PAUSE_STEP, LONGEST_PAUSE = 0.005, 0.5  # seconds before another attempt
MOST_SOURCES = 1000
FILES_KEPT = 32  # the position in a file that is forgotten is found again from its rows


def refuse_fixed_zone(name: str) -> None:
    """Refuse a name in a zone whose objects never change."""
    if (zone := names.zone_of(names.split(name)[0])) != "project":
        raise UsageError(f"what is in {zone} never changes; name a stream like cruise.seaflow")


@dataclass(frozen=True)
class Target:
    """A stream, which need not exist yet. `time` and `lateness` are for its first batch."""

    lake: Catalog
    name: str
    time: str | None = None
    lateness: times.Span | None = None

    def snapshot(self) -> Snapshot | None:
        """Open the stream as it is now, or give None if it does not exist."""
        refuse_fixed_zone(self.name)
        key = names.Name.of(self.name)
        if not (table := self.lake.open(key)):
            return None
        stream = Snapshot(table)
        if self.time is not None and times.time_column(stream.schema, self.time) != stream.time:
            raise UsageError(f"the event time of {key} is {stream.time}, and cannot change")
        if self.lateness is not None and times.span(self.lateness, 0) != stream.lateness:
            allowed = stream.lateness * times.MICROSECOND
            raise UsageError(f"the lateness of {key} is {allowed}, and cannot change")
        return stream


@dataclass(frozen=True)
class Batch:
    """Rows that fit the stream, if it exists, and the positions that follow them."""

    rows: pa.Table
    sources: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Any] = field(default_factory=dict)
    more: Iterable[pa.Table] = ()
    """Further rows of the same types, which are not held in memory."""
    more_rows: int = 0

    @property
    def size(self) -> int:
        """The number of its rows."""
        return len(self.rows) + self.more_rows

    def tables(self, blank: list[str]) -> Iterator[pa.Table]:
        """Give all the rows, and take from `blank` each column in which they have a value."""
        for rows in itertools.chain([self.rows], self.more):
            blank[:] = batch_schema.without_values(rows, blank)
            yield rows


def _finish(
    writer: Writer, parts: list[Part], schema: pa.Schema, state: dict[str, Any], **options: Any
) -> LakeTable:
    return writer.finish(parts, schema, kind="stream", properties={"stream": state}, **options)


def create(
    target: Target,
    batch: Batch,
    force: bool = False,
    provenance: dict[str, Any] | None = None,
    owner: str | None = None,
) -> LakeTable:
    """Begin a stream with `batch`."""
    refuse_fixed_zone(target.name)
    head, name = batch_schema.first(batch.rows, target.time)
    clock = segments.Clock(name, times.span(target.lateness or "0", 0), None)
    blank = batch_schema.untyped(batch.rows)
    tables = (clock.stamp(batch_schema.first(rows, name)[0]) for rows in batch.tables(blank))
    operation: Any = "replace" if force else "create"
    with target.lake.writer(target.name, None, None, operation, owner) as out:
        parts = segments.write(out.destination, out.counted(tables), name)
        state = {
            "version": VERSION,
            "time": name,
            "lateness": clock.lateness,
            "newest": clock.newest,
            "untyped": blank,
            "sources": batch.sources,
            "files": batch.files,
        }
        return _finish(out, parts, head.schema, state, provenance=provenance)


def _extend(lake: Catalog, stream: Snapshot, batch: Batch) -> None:
    rows, old, state = batch.rows, stream.table.manifest.parts, stream.state
    if len(sources := state["sources"] | batch.sources) > MOST_SOURCES:
        raise UsageError(
            f"{stream.name} has {MOST_SOURCES:,} sources; name a source for each instrument or"
            " program, not for each batch"
        )
    # All segments have one schema, so a new column or type has them all written again.
    keep = segments.kept(old, batch.size) if rows.schema.equals(stream.schema) else 0
    merged = {part.path for part in old[keep:]}
    groups = [group for group in stream.groups if group.file.part.path in merged] if merged else []
    clock = segments.Clock(stream.time, stream.lateness, stream.newest)
    added = list(rows.schema)[len(stream.schema) :]
    untyped = state["untyped"] + [column.name for column in added]
    earlier = stream.load(groups, pa.schema([*stream.schema, *added, LATE]))
    tables = itertools.chain(
        (frames.conform(table, rows.schema.append(LATE)) for table in earlier),
        map(clock.stamp, batch.tables(untyped)),
    )
    followed = {name: place for name, place in state["files"].items() if name not in batch.files}
    followed |= batch.files  # last, as the most recent are kept
    with Revision(lake, stream.table) as out:
        parts = segments.write(out.destination, tables, stream.time)
        state = state | {
            "newest": clock.newest,
            "untyped": untyped,
            "sources": sources,
            "files": dict(list(followed.items())[-FILES_KEPT:]),
        }
        _finish(out, old[:keep] + parts, rows.schema, state)


def commit(target: Target, make: Callable[[Snapshot | None], Batch | None]) -> Batch | None:
    """Append what `make` gives for the stream as it is. If it changes meanwhile, ask again."""
    stream = target.snapshot()
    for attempt in range(ATTEMPTS):
        if (batch := make(stream)) is None:
            return None
        try:
            if stream:
                _extend(target.lake, stream, batch)
            else:
                create(target, batch)
            return batch
        except ConflictError:
            time.sleep(random.uniform(0, min(PAUSE_STEP * attempt, LONGEST_PAUSE)))
            before, stream = stream, target.snapshot()
            if (before and before.table.reference) == (stream and stream.table.reference):
                raise
    raise StorageError(f"other runs kept changing {target.name}; append fewer, larger batches")
