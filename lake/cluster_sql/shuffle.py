"""Bring the rows of large tables together by key, with Dask DataFrame's shuffle.

DuckDB hashes the keys, and Dask moves packed Arrow rows, so no value passes through pandas' types.
"""

import functools
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from omicwb.clusters.graphs import tasks
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.lake.cluster_sql import parts, stages
from omicwb.lake.cluster_sql.sources import SCHEMA, Source
from omicwb.lake.cluster_sql.stages import Share, Stage
from omicwb.lake.cluster_sql.workers import Settings
from omicwb.lake.engine import connections
from omicwb.lake.engine.connections import identifier
from omicwb.lake.scratch import spill
from omicwb.lake.sql.views import Scan

if TYPE_CHECKING:
    import pandas as pd
    from dask.task_spec import TaskRef

# That each task must have. The shuffle's libraries and buffers alone kill a worker of 600 MB.
LEAST_TASK_MEMORY = 350_000_000
COPIES = 16  # of a share's rows that a task may hold, as they are read, packed, sent and joined
LEAST_TEXT_BYTES = 16  # that a text or a list is taken to have
COMPRESSION = 4  # by which such values are taken to grow as they are read
BATCH_ROWS = 1 << 20  # so that each share gets many rows of a batch
HASH_SHIFT = 32  # DuckDB's hash tables use a hash's low bits, which must differ within a share

_PACKED = pa.schema({"share": pa.int64(), "source": pa.string(), "rows": pa.binary()})


class _Sender(NamedTuple):
    """A task that reads some of one source, and packs its rows by share."""

    number: int
    name: str
    source: Source
    scans: list[Scan]
    keys: list[str]
    words: set[str] | None
    shares: int
    settings: Settings


def _row_bytes(source: Source, words: set[str] | None) -> float:
    """Guess the memory of a row of the columns that are read."""

    def is_fixed(field: pa.Field) -> bool:
        return bool(pa.types.is_primitive(field.type) or pa.types.is_fixed_size_binary(field.type))

    varied = {field.name for field in source.fields() if not is_fixed(field)}
    text = max(COMPRESSION * source.bytes / source.rows / max(len(varied), 1), LEAST_TEXT_BYTES)
    fields = {field.name: field for field in source.fields(words)}.values()
    return sum(field.type.bit_width / 8 if is_fixed(field) else text for field in fields)


def _share_sql(sender: _Sender) -> str:
    """Write SQL for a row's share. A row with a null key meets no other, and so can be anywhere."""
    values = []
    for key in sender.keys:
        is_integer = pa.types.is_integer(sender.source.fields({key})[0].type)
        values.append(identifier(key) + ("::HUGEINT" if is_integer else ""))
    has_null = " OR ".join(f"{identifier(key)} IS NULL" for key in sender.keys)
    hashed = f"hash({', '.join(values)}) >> {HASH_SHIFT}"
    return f"(CASE WHEN {has_null} THEN {sender.number} ELSE {hashed} END % {sender.shares})::INT"


def _packed(batches: list[pa.RecordBatch]) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batches[0].schema) as stream:
        for batch in batches:
            stream.write_batch(batch)
    return bytes(sink.getvalue().to_pybytes())


def _send(sender: _Sender) -> "pd.DataFrame":
    names = dict.fromkeys(field.name.lower() for field in sender.source.fields(sender.words))
    columns = ", ".join([_share_sql(sender), *map(identifier, names)])
    by_share = defaultdict(list)
    with sender.settings.connected() as views:
        stages.add_source(views, sender.name, sender.source, sender.scans, sender.words)
        relation = views.connection.sql(f"SELECT {columns} FROM {SCHEMA}.{sender.name}")
        with connections.streaming(views.connection, relation, BATCH_ROWS) as (_, batches):
            for batch in batches:
                shared = spill.partitioned(batch.remove_column(0), np.asarray(batch[0]))
                for share, rows in shared.items():
                    by_share[share].append(rows)
    shares = sorted(by_share)
    packed = [_packed(by_share.pop(share)) for share in shares]
    return pa.table([shares, [sender.name] * len(shares), packed], _PACKED).to_pandas()


def _send_as_task(graph: str, sender: _Sender) -> "pd.DataFrame":
    return tasks.run(graph, _send, sender)


def share_of(received: "pd.DataFrame") -> Share:
    """Unpack what the shuffle has brought to one task."""
    tables = defaultdict(list)
    for name, packed in zip(received["source"], received["rows"], strict=True):
        tables[name].append(pa.ipc.open_stream(packed).read_all())
    return {name: [pa.concat_tables(pieces)] for name, pieces in tables.items()}


def shuffled(graph: Graph, stage: Stage, runner: Runner, settings: Settings) -> list["TaskRef"]:
    """Add the tasks that shuffle a stage's large sources, and give what each share receives."""
    import dask
    from dask.task_spec import TaskRef

    from omicwb.lake.tables import dask_frames  # which loads dask.dataframe

    share_bytes = runner.task_memory // COPIES
    row_bytes = {name: _row_bytes(stage.sources[name], stage.words) for name in stage.large}
    total = sum(stage.sources[name].rows * size for name, size in row_bytes.items())
    count = parts.task_count(int(total), runner.threads, share_bytes)
    senders: list[_Sender] = []
    for name in stage.large:
        source, keys = stage.sources[name], [keys[name] for keys in stage.keys]
        rows = max(int(share_bytes / row_bytes[name]), 1)
        for scans in parts.shares(source, runner.threads, rows):
            senders.append(
                _Sender(
                    len(senders), name, source.emptied(), scans, keys, stage.words, count, settings
                )
            )
    send = functools.partial(_send_as_task, graph.name)
    frame = dask_frames.from_map(send, senders, _PACKED, "send")
    with dask.config.set({"dataframe.convert-string": False}):
        frame = frame.set_index(
            "share",
            divisions=list(range(count + 1)),
            shuffle_method="p2p" if runner.client else "disk",
        ).optimize()
    graph.nodes |= dict(frame.__dask_graph__())
    return [TaskRef(key) for key in frame.__dask_keys__()]
