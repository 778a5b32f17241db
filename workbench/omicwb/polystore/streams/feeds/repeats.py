"""Leave out the rows of a file that a stream already has, as when the file is copied or grows."""

import logging

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections
from omicwb.lake.readers.tabular.rows import Rows
from omicwb.polystore.streams import times
from omicwb.polystore.streams.snapshot import Snapshot

log = logging.getLogger("omicwb")

Times = NDArray[np.int64]


def check_rule(changed: str) -> None:
    """Refuse a value of `changed` that is not known."""
    if changed not in ("stop", "skip", "add", "all"):
        raise UsageError(f"`changed` must be stop, skip, add or all, not {changed!r}")


def warn_left_out(file: str, count: int, stream: str) -> None:
    """Say how many of a file's rows the stream had."""
    log.warning("%s: left out %s rows that %s has already", file, f"{count:,}", stream)


def _unmatched(new: pa.Table, old: pa.Table) -> list[int]:
    """Find the places of the rows of `new` that `old` lacks. A row of `old` matches only once."""
    keys = [f"c{at}" for at in range(new.num_columns)]
    places = frames.array(range(len(new)), pa.int64())
    among = f"row_number() OVER (PARTITION BY {', '.join(keys)} {{}}) AS n"
    same = " AND ".join(f"a.{key} IS NOT DISTINCT FROM b.{key}" for key in [*keys, "n"])
    with connections.borrow() as connection:
        connection.register("new", new.rename_columns(keys).append_column("place", places))
        connection.register("old", old.rename_columns(keys))
        unmatched = connection.sql(
            f"SELECT place FROM (SELECT *, {among.format('ORDER BY place')} FROM new) a"
            f" ANTI JOIN (SELECT *, {among.format('')} FROM old) b ON {same}"
        )
        return list(unmatched.to_arrow_table()["place"].to_pylist())


def _among(values: Times, known: Times) -> NDArray[np.bool_]:
    """Mark the values that are in `known`. Times are nearly in order, so this beats hashing."""
    if not len(known):
        return np.zeros(len(values), bool)
    known = np.sort(known)
    is_known: NDArray[np.bool_] = known.take(known.searchsorted(values), mode="clip") == values
    return is_known


def _has_repeats(values: Times) -> bool:
    return not np.diff(np.sort(values)).all()


def sift(rows: pa.Table, read: Rows, stream: Snapshot, before: int, changed: str) -> pa.Table:
    """Leave out the rows that are among the stream's first `before`, unless `changed` is `all`.

    `changed` rules a row that has the time of one of them, and other values.
    """
    if changed == "all":
        return rows
    at = times.micros(rows[stream.time])
    near = stream.within(int(at.min()), int(at.max()) + 1) if len(at) else []
    if not (near := [group for group in near if group.before < before]):
        return rows
    alike, newest, shares_times = [], times.FIRST, False
    for group, table in zip(near, stream.load(near, rows.schema), strict=True):
        table = table[: before - group.before]
        stored_times = times.micros(table[stream.time])
        alike.append(table.filter(frames.from_numpy(_among(stored_times, at))))
        newest = max(newest, int(stored_times.max()))
        shares_times = shares_times or _has_repeats(stored_times)
    old = pa.concat_tables(alike)
    known = times.micros(old[stream.time])
    timed, new = _among(at, known), np.ones(len(at), bool)
    if not timed.any():
        return rows
    new[timed] = False
    new[np.flatnonzero(timed)[_unmatched(rows.filter(frames.from_numpy(timed)), old)]] = True
    differ = new & timed
    if shares_times or _has_repeats(known):  # the last time's rows may go on
        differ &= at != newest
    if changed == "stop" and differ.any():
        raise read.error(
            int(differ.argmax()),
            f"{stream.name} has other values for this time, and never changes a row; give"
            " --changed skip to keep only the old row, --changed add to keep both, or --changed all"
            " to take every row, as from a second instrument",
        )
    return rows.filter(frames.from_numpy(new & ~differ if changed == "skip" else new))
