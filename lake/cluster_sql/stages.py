"""Describe the workers' half of one SELECT, and let a connection read its sources or its answer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from omicwb.lake.cluster_sql import halves
from omicwb.lake.cluster_sql.locality import Keys
from omicwb.lake.cluster_sql.sources import SCHEMA, Source
from omicwb.lake.sql.views import Scan, Views

Share = Mapping[str, Sequence[Scan | pa.Table]]
"""What one task has of each large source: pieces to read, or rows that a shuffle has brought."""


@dataclass(frozen=True)
class Stage:
    """A query that each task runs on its share of the large sources, and on all of the others."""

    answer: str
    """The name by which the driver reads the rows of all tasks."""
    sql: str
    width: int
    """How many columns it gives."""
    sources: dict[str, Source]
    words: set[str] | None
    """The names of the columns that it may read, or None for all."""
    large: list[str]
    """The sources that are shared out. Without `keys`, the parts of the first decide the shares."""
    keys: list[Keys]
    """For a shuffle, each large source's columns that together decide a row's share."""
    merging: str

    def for_tasks(self) -> "Stage":
        """Leave out the pieces of the large sources, as each task is given its own."""
        emptied = {name: self.sources[name].emptied() for name in self.large}
        return replace(self, sources=self.sources | emptied)

    def describe(self) -> str:
        """Say how the tables reach the tasks."""
        first, *others = labels = [self.sources[name].label for name in self.large]
        if self.keys:
            shuffled = [
                f"{label} by {', '.join(dict.fromkeys(keys[name] for keys in self.keys))}"
                for name, label in zip(self.large, labels, strict=True)
            ]
            text = f"shuffle {' and '.join(shuffled)}"
        elif others:
            text = f"join {' and '.join(labels)} by their k-mers' places"
        else:
            text = f"share out the parts of {first}"
        whole = (source.label for name, source in self.sources.items() if name not in self.large)
        if small := ", ".join(dict.fromkeys(whole)):
            text += f", and each read all that is needed of {small}"
        return text


def add_source(
    views: Views,
    name: str,
    source: Source,
    given: Sequence[Scan | pa.Table],
    words: set[str] | None,
) -> None:
    """Create the view of one source, with the rows that are `given` and any that it holds."""
    if source.held is not None:
        given = [source.held]
    selects = [
        views.scanned(rows, words)
        if isinstance(rows, Scan)
        else views.stream(rows.schema, rows.to_batches)
        for rows in given
    ]
    # Whichever rows a task has, it must see every table's columns, in their order and types.
    if not given or len(source.scans) > 1 or not isinstance(given[0], Scan):
        selects[:0] = [views.stream(scan.table.schema, list) for scan in source.scans]
    views.create(SCHEMA, name, selects)


def add_empty_sources(views: Views, sources: Mapping[str, Source]) -> None:
    """Create the views of some sources with no rows, to bind a query."""
    for name, source in sources.items():
        add_source(views, name, source.emptied(), [], None)


def add_answer(views: Views, stage: Stage, batches: Callable[[], Iterable[Any]]) -> None:
    """Let SQL name the rows of all tasks. The stage's sources must have views, which are not read.

    Arrow has no type for an aggregate's state, so each column is cast back to its type in SQL.
    """
    names = [halves.column_name(at) for at in range(stage.width)]
    types = f"{stage.answer}_types"
    views.connection.execute(
        f"CREATE TEMP TABLE {types} AS FROM ({stage.sql}) AS half({', '.join(names)}) LIMIT 0"
    )
    schema = views.connection.table(types).to_arrow_table().schema
    rows = views.stream(schema, lambda: (batch.rename_columns(names) for batch in batches()))
    columns = (f"cast_to_type({name}, (SELECT {name} FROM {types})) AS {name}" for name in names)
    views.connection.execute(
        f"CREATE TEMP VIEW {stage.answer} AS SELECT {', '.join(columns)} FROM ({rows})"
    )
