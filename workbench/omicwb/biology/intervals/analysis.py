"""Find the intervals of one set that overlap, or lie nearest to, those of another."""

import contextlib
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.intervals.inputs import ONE, ORDER, Intervals
from omicwb.biology.sources.options import Names, Place, check_choice
from omicwb.clusters.resources import Resources
from omicwb.errors import UsageError, as_list
from omicwb.lake.arrow import frames
from omicwb.lake.catalog.lineage import INPUTS
from omicwb.lake.engine import connections
from omicwb.lake.export import outputs, row_files
from omicwb.lake.fs.files import PathLike
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.scratch.spill import Spill
from omicwb.lake.sql import interval_joins
from omicwb.lake.sql.query import LIMITED_BATCH_ROWS
from omicwb.lake.sql.views import Views

_PAIRS = f"SELECT * EXCLUDE ({ORDER}, b_{ORDER}) FROM {{}}(a, b) ORDER BY {ORDER}, b_{ORDER}"
_COUNTS = f"SELECT * EXCLUDE ({ORDER}) FROM overlap_count(a, b) ORDER BY {ORDER}"
_BED_START = rb"[^\t\n]+\t\d+\t\d+\t"


@contextlib.contextmanager
def streamed(
    a: Any,
    b: Any,
    *,
    nearest: bool = False,
    count: bool = False,
    zero_based: Names = None,
    lake: Place = None,
    taxon: int | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    **table_options: Any,
) -> Iterator[pa.RecordBatchReader]:
    """Give the rows of `overlap` as a stream, in bounded memory."""
    if nearest and count:
        raise UsageError("give --nearest or --count, and not both")
    from_zero = as_list(zero_based)
    for side in from_zero:
        check_choice("zero-based", side, ["a", "b"])
    TableOptions(**table_options)  # a misspelled keyword is refused, even if no file needs it
    resources = Resources.given(threads, memory)
    query = _COUNTS if count else _PAIRS.format("nearest_join" if nearest else "overlap_join")
    with contextlib.ExitStack() as stack:
        connection = stack.enter_context(connections.borrow(resources, scratch))
        views = stack.enter_context(Views(connection))
        inputs = []
        for side, given in ("a", a), ("b", b):
            spill = stack.enter_context(Spill(scratch))
            intervals = Intervals(
                given, side.upper(), side in from_zero, lake, taxon, spill, resources, table_options
            )
            if side == "a" and "b_start" in intervals.schema.names and not count:
                raise UsageError("A has a column b_start, which B's start would take; rename it")
            views.stream(intervals.schema, spill.__iter__, side)
            inputs += intervals.inputs
        connection.execute(interval_joins.MACROS)
        rows = frames.BATCH_ROWS if resources.limit is None else LIMITED_BATCH_ROWS
        result = connections.result_of(connection, connection.sql(query), rows)
        schema, batches = stack.enter_context(result)
        schema = schema.with_metadata({INPUTS: json.dumps(inputs)})
        yield pa.RecordBatchReader.from_batches(schema, batches)


def _as_bed(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Count the starts from 0, and mark what is missing with a dot."""
    columns = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if name in ("start", "b_start"):
            column = pc.subtract(column, ONE)
        if column.null_count:
            column = pc.if_else(column.is_valid(), row_files.as_text(column), ".")
        columns.append(column)
    return pa.record_batch(columns, batch.schema.names)


def write_bed(rows: pa.RecordBatchReader, path: PathLike, force: bool = False) -> None:
    """Write the rows of `streamed` as BED, which has no header and counts from 0."""
    with (
        outputs.open_output(path, force, outputs.starts_as(_BED_START)) as file,
        outputs.compressing(file, outputs.codec_of(path)) as text,
    ):
        for block in islice(row_files.lines(rows.schema, map(_as_bed, rows)), 1, None):
            text.write(memoryview(block))


def overlap(
    a: Any,
    b: Any,
    *,
    nearest: bool = False,
    count: bool = False,
    zero_based: Names = None,
    lake: Place = None,
    taxon: int | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    arrow: bool = False,
    **table_options: Any,
) -> Any:
    """Pair each interval of `a` with those of `b` that overlap it, on either strand.

    Each is a BED file, a table's file, a DataFrame, a query's result, or a lake table or its name.
    Returns a DataFrame in the order of `a`, with the columns of `a`, those of `b` as `b_chr` and
    so on, and the bases that they share as `overlap`. Its positions count from 1, with both ends
    included, and so must those of any input but BED.

    Args:
        nearest: Give the nearest intervals, with all ties, and their `distance`. It is 0 for an
            overlap, 1 for neighbours, and missing if `b` has none on that chromosome.
        count: Give each row of `a` once, with the `count` of its overlaps.
        zero_based: `"a"`, `"b"` or both, for a table whose starts count from 0, as in BED.
        arrow: Return an Arrow table.
        table_options: How a table's file is laid out, as in `TableOptions`.
    """
    with streamed(
        a,
        b,
        nearest=nearest,
        count=count,
        zero_based=zero_based,
        lake=lake,
        taxon=taxon,
        threads=threads,
        memory=memory,
        scratch=scratch,
        **table_options,
    ) as reader:
        rows = reader.read_all()
    if arrow:
        return rows
    frame = frames.to_pandas(rows)
    inputs = json.loads(rows.schema.metadata[INPUTS])
    frame.attrs = {"tables": inputs, "omicwb": {"inputs": inputs}}
    return frame
