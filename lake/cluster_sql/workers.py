"""Run a stage's query on one share, as a task on a worker."""

import contextlib
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from omicwb.clusters.progress import advance
from omicwb.clusters.resources import Resources
from omicwb.errors import ClusterError, refuse_loss
from omicwb.lake.arrow import frames
from omicwb.lake.cluster_sql import stages
from omicwb.lake.cluster_sql.stages import Share, Stage
from omicwb.lake.engine import connections
from omicwb.lake.fs import files
from omicwb.lake.layout import Layout
from omicwb.lake.scratch.spill import MemoryAllowance, SpilledBatch, write_batches
from omicwb.lake.sql.query import connected
from omicwb.lake.sql.views import Views
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination
from omicwb.lake.tables import sorted_parts

if TYPE_CHECKING:
    import pandas as pd

Rows = tuple[pa.Schema, Iterator[pa.RecordBatch]]


@dataclass(frozen=True)
class Settings:
    """How every task of a query opens its connection."""

    resources: Resources
    scratch: files.PathLike | None
    setup: str
    """SQL that it runs first."""

    def connected(self, sql: str = "") -> contextlib.AbstractContextManager[Views]:
        """Open a connection for some SQL, locked as the driver's is."""
        return connected(sql, self.resources, self.scratch, self.setup)


@dataclass(frozen=True)
class Job:
    """What all the tasks of one stage share."""

    stage: Stage
    settings: Settings
    share_of: Callable[[Any], Share]
    """Makes a task's share of what the task is given."""


def check_duckdb(version: str) -> None:
    """Refuse another DuckDB than the driver's, whose hashes and aggregates' states may differ."""
    import duckdb

    if duckdb.__version__ != version:
        raise ClusterError(
            f"DuckDB {duckdb.__version__}, but the driver has {version}; install the same on both"
        )


def _stoppable(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        advance(0)
        yield batch


@contextlib.contextmanager
def _running(job: Job, given: Any, as_result: bool = False) -> Iterator[Rows]:
    """Run the stage, and give its rows: as DuckDB can read them again, or else as users do."""
    stage, share = job.stage, job.share_of(given)
    with job.settings.connected(stage.sql) as views:
        for name, source in stage.sources.items():
            rows = share.get(name, []) if name in stage.large else source.scans
            stages.add_source(views, name, source, rows, stage.words)
        relation = connections.read_only(views.connection, stage.sql)
        stream = connections.result_of if as_result else connections.streaming
        with stream(views.connection, relation, frames.BATCH_ROWS) as (schema, batches):
            yield schema, _stoppable(batches)
    advance(1)


def spill_answer(job: Job, given: Any, folder: str, in_memory: int) -> list[SpilledBatch]:
    """Give the first `in_memory` bytes of a share's answer, and write the rest to `folder`."""
    with _running(job, given) as (_, batches):
        return write_batches(f"{folder}/{uuid.uuid4().hex}", batches, MemoryAllowance(in_memory))


def hold_answer(job: Job, given: Any) -> list[pa.RecordBatch]:
    """Give all of a share's answer."""
    with _running(job, given) as (_, batches):
        return list(batches)


def frame_of_result(job: Job, given: Any, names: list[str]) -> "pd.DataFrame":
    """Give a share of the result as a partition of a Dask DataFrame."""
    with _running(job, given, as_result=True) as (schema, batches):
        rows = pa.Table.from_batches(batches, schema)
    return frames.to_pandas(rows.rename_columns(names), nullable=True)


def write_result(
    job: Job, given: Any, number: int, schema: pa.Schema, destination: Destination, layout: Layout
) -> list[Part]:
    """Write a share of the result as parts of a table."""
    sizes = []

    def counted(batch: pa.RecordBatch) -> pa.RecordBatch:
        sizes.append(len(batch))
        return batch.rename_columns(schema.names)

    settings = job.settings
    with _running(job, given, as_result=True) as (_, batches):
        rows = pa.RecordBatchReader.from_batches(schema, map(counted, batches))
        parts = sorted_parts.write_sorted(
            destination, number, rows, layout, settings.resources, settings.scratch
        )
    refuse_loss(sum(sizes), sum(part.rows for part in parts if not part.properties["order"]))
    return parts
