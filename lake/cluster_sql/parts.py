"""Share out the parts of one large table among tasks, in the order of its rows."""

import itertools
import math
from collections.abc import Iterator

from omicwb.lake.cluster_sql.sources import Source
from omicwb.lake.sql.views import Scan
from omicwb.lake.tables import lookup

LONGEST_PART = 2  # in tasks' shares, beyond which a part is cut at its row groups


def task_count(rows: int, threads: int, task_rows: int) -> int:
    """Choose a number of tasks that keeps all threads busy to the end."""
    return threads * max(math.ceil(rows / (threads * task_rows)), 1)


def _units(source: Source, share_rows: int) -> Iterator[Scan]:
    """Give scans of one piece each. DuckDB can read a file itself only if one task has it all."""
    for scan in source.scans:
        for piece in scan.pieces:
            if piece.rows < LONGEST_PART * share_rows:
                yield scan._replace(pieces=[piece])
            else:
                yield from (Scan(scan.table, [cut]) for cut in lookup.split([piece], share_rows))


def _joined(units: list[Scan]) -> list[Scan]:
    scans = []
    for _, run in itertools.groupby(units, lambda unit: (id(unit.table), unit.may_read_files)):
        alike = list(run)
        scans.append(alike[0]._replace(pieces=[unit.pieces[0] for unit in alike]))
    return scans


def shares(source: Source, threads: int, task_rows: int) -> list[list[Scan]]:
    """Cut a source into runs of about equal rows, of up to about `task_rows` each."""
    rows = source.rows
    count = task_count(rows, threads, task_rows)
    tasks: dict[int, list[Scan]] = {}
    before = 0
    for unit in _units(source, max(rows // count, 1)):
        size = lookup.size(unit.pieces)
        tasks.setdefault((before + size // 2) * count // rows, []).append(unit)
        before += size
    return list(map(_joined, tasks.values()))
