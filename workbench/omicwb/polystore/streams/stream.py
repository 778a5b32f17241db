"""Offer a stream as a Python object."""

import html
import logging
import os
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from omicwb.clusters.resources import Resources
from omicwb.errors import InputError, UsageError, as_list
from omicwb.lake.arrow import frames
from omicwb.lake.facade import Lake
from omicwb.lake.fs import files
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.polystore.streams import appends, batch_schema, snapshot, times
from omicwb.polystore.streams.appends import Batch, Target
from omicwb.polystore.streams.feeds import growing_files, repeats, whole_files
from omicwb.polystore.streams.snapshot import Scan, Snapshot
from omicwb.polystore.streams.times import Moment, Span
from omicwb.polystore.streams.windows import Windows

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("omicwb")


def _table(data: Any) -> pa.Table:
    if isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    return frames.to_table(data).replace_schema_metadata()


def _table_options(texts: Collection[str], options: dict[str, Any]) -> TableOptions:
    table_options = TableOptions(**options)
    return replace(table_options, text=[*table_options.text, *as_list(texts)])


def _frame(data: Any) -> "pd.DataFrame":
    return frames.to_pandas(_table(data))


class Stream:
    """The stream `name` in a lake. Its first batch makes it, and each read sees it as it is then.

    `time` names the event time's column, if several hold times. A row is late if one that arrived
    before it is newer by more than `lateness` (by default 0). Late rows are kept, and marked.
    """

    def __init__(
        self,
        lake: Lake | files.PathLike | None,
        name: str,
        time: str | None = None,
        lateness: Span | None = None,
    ) -> None:
        self.lake, self.name = Lake(lake), name
        self._target = Target(self.lake, name, time, lateness)

    def __repr__(self) -> str:
        return f"<Stream {self.name} in {files.redact(self.lake.url)}>"

    def _repr_html_(self) -> str:
        return f"<code>{html.escape(repr(self))}</code>"

    def snapshot(self) -> Snapshot:
        """Open the stream as of its current commit."""
        if stream := self._target.snapshot():
            return stream
        raise self.lake.missing(self.name)

    def offset(self, source: str) -> int:
        """Count the rows of `source` that the stream has: where to go on from after a crash."""
        stream = self._target.snapshot()
        return int(stream.state["sources"].get(source, {"rows": 0})["rows"]) if stream else 0

    def append(self, data: Any, *, source: str | None = None, offset: int | None = None) -> int:
        """Add a DataFrame, an Arrow table, a result or a list of dicts, whole or not at all.

        `offset` is how many rows of `source` come before these. Rows that the stream has by that
        count are left out, so a batch can be sent again. Returns the number added.
        """
        if (source is None) != (offset is None) or (offset or 0) < 0:
            raise UsageError("give both `source` and an `offset` of 0 or more, or neither")
        given = _table(data)

        def make(stream: Snapshot | None) -> Batch | None:
            rows = batch_schema.fit(given, batch_schema.Columns.of(stream)) if stream else given
            batch = Batch(rows) if source is None else self._rest(rows, stream, source, offset or 0)
            return batch if len(batch.rows) or not stream else None

        return self._commit(make) or 0

    def _rest(self, rows: pa.Table, stream: Snapshot | None, source: str, offset: int) -> Batch:
        """Leave out the rows that the stream has by its count of `source`."""
        place = (stream.state["sources"] if stream else {}).get(source)
        known, newest = (place["rows"], place["newest"]) if place else (0, times.FIRST)
        timed, time = (rows, stream.time) if stream else batch_schema.first(rows, self._target.time)
        at = times.micros(timed[time])
        if offset > known or at[: known - offset].max(initial=newest) > newest:
            cause = "rows would be missing" if offset > known else "these rows are not among them"
            raise InputError(
                f"{self.name} has {known:,} rows of {source}, and the offset is {offset:,}:"
                f" {cause}; go on from offset {known}, or name another source"
            )
        place = {"rows": max(known, offset + len(rows)), "newest": int(at.max(initial=newest))}
        return Batch(rows[known - offset :], sources={str(source): place})

    def _commit(self, make: Callable[[Snapshot | None], Batch | None]) -> int | None:
        batch = appends.commit(self._target, make)
        return None if batch is None else len(batch.rows)

    def load(
        self,
        path: files.PathLike,
        *,
        texts: Collection[str] = (),
        changed: str = "stop",
        memory: int | str | None = None,
        scratch: files.PathLike | None = None,
        **options: Any,
    ) -> int:
        """Add the rows of a finished file that the stream lacks, and return their number.

        The columns in `texts` stay text. `changed` is what to do with a row whose time the stream
        has with other values: `stop`, `skip` or `add`. With `all`, every row is added, even one
        that the stream has, as for a second instrument. `options` settle what the file leaves in
        doubt, as in `Lake.save`.
        """
        repeats.check_rule(changed)
        table_options = _table_options(texts, options)
        return whole_files.load(self._target, path, changed, table_options, memory, scratch)

    def follow(
        self,
        path: files.PathLike,
        *,
        once: bool = False,
        every: Span = "1s",
        stop: threading.Event | None = None,
        on_batch: Callable[[int], object] | None = None,
        texts: Collection[str] = (),
        changed: str = "stop",
        skip_bad: bool = False,
        memory: int | str | None = None,
        **options: Any,
    ) -> int:
        """Add each whole line of a growing text file, from where the last run ended.

        Looks at the file `every` so often until `stop` is set, or with `once` until it has all.
        `on_batch` is given the number of rows of each commit. Returns their sum. The other
        arguments are as in `load`.
        """
        repeats.check_rule(changed)
        url = files.resolve(path)
        if "://" not in os.fspath(path):  # a link may be pointed at each day's file
            url = os.path.abspath(os.path.expanduser(path))
        follower = growing_files.Follower(
            url,
            self._target.time,
            _table_options(texts, options),
            changed,
            skip_bad,
            waits=not once,
            piece_bytes=whole_files.piece_bytes(Resources.given(memory=memory)),
        )
        pause = times.span(every) / times.SECOND
        stop = stop or threading.Event()
        total = 0
        seen: object = ()
        while True:
            if ending := once or stop.is_set():
                follower.check_at = 0
            if (stamp := follower.stamp()) != seen or ending:
                if stamp is None and not once:
                    log.warning("waiting for %s, which does not exist", follower.name)
                while (added := self._commit(follower)) is not None:
                    total += added
                    if added and on_batch:
                        on_batch(added)
            if ending:
                if follower.unfinished:
                    log.warning("%s: its last line has no end yet, and is left", follower.name)
                return total
            seen = stamp
            stop.wait(pause)

    def read(
        self,
        start: Moment | None = None,
        end: Moment | None = None,
        *,
        last: Span | None = None,
        only_late: bool = False,
    ) -> "pd.DataFrame":
        """Read the rows from `start` up to `end`, or within `last` of the newest, as they came."""
        stream = self.snapshot()
        return _frame(Scan(stream, *snapshot.bounds(stream, start, end, last), only_late))

    def late(self, *args: Any, **options: Any) -> "pd.DataFrame":
        """Read the late rows alone, with the arguments of `read`."""
        return self.read(*args, only_late=True, **options)

    def latest(self, count: int = 1) -> "pd.DataFrame":
        """Read the rows with the greatest event times, oldest first."""
        return _frame(snapshot.latest(self.snapshot(), count))

    def status(self) -> "pd.DataFrame":
        """Count the rows and the late rows, and give their times and the watermark."""
        return _frame(snapshot.status(self.snapshot()))

    def tumble(self, size: Span, *aggregates: str, **options: Any) -> "pd.DataFrame":
        """Compute windows that lie end to end; see `windows`."""
        return _frame(self.windows(size, None, *aggregates, **options))

    def slide(self, size: Span, step: Span, *aggregates: str, **options: Any) -> "pd.DataFrame":
        """Compute windows that overlap, one beginning every `step`; see `windows`."""
        return _frame(self.windows(size, step, *aggregates, **options))

    def windows(
        self,
        size: Span,
        step: Span | None = None,
        *aggregates: str,
        by: str | Sequence[str] = (),
        where: str | None = None,
        late: str = "include",
        start: Moment | None = None,
        end: Moment | None = None,
        last: Span | None = None,
    ) -> Windows:
        """Give a row for each window that has rows, as a result to read or to save.

        `aggregates`, `by` and `where` are SQL; by default each numeric column gives its mean.
        """
        stream = self.snapshot()
        bounds = snapshot.bounds(stream, start, end, last)
        spans = times.span(size), times.span(size if step is None else step)
        return Windows(stream, *spans, aggregates, as_list(by), where, late, *bounds)


def open(lake: Lake | files.PathLike | None, name: str) -> Stream:
    """Open a stream that must exist."""
    stream = Stream(lake, name)
    stream.snapshot()
    return stream
