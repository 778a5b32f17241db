"""Read intervals from a file, a frame or a lake table, counted from 1 with both ends included."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.sources.options import Place
from omicwb.clusters.resources import Resources
from omicwb.errors import InputError, UsageError, some_of
from omicwb.lake.arrow import frames
from omicwb.lake.catalog.lineage import lineage
from omicwb.lake.export.outputs import format_of
from omicwb.lake.export.row_files import FORMATS
from omicwb.lake.facade import Lake
from omicwb.lake.fs import files
from omicwb.lake.loaders import registry
from omicwb.lake.loaders.loader import Options
from omicwb.lake.loaders.stages import validation
from omicwb.lake.readers import tabular
from omicwb.lake.readers.tabular import cells, headers, text
from omicwb.lake.readers.tabular.batches import on_threads
from omicwb.lake.scratch.spill import Spill
from omicwb.lake.store import names

ORDER = "_order"  # the column that numbers the rows as they were given
ONE = frames.array([1], pa.int64())[0]  # for a plain 1, Arrow would import pandas
BED_ENDINGS = ("bed", "bed3", "bed6", "bed12", "bedgraph", "bg", "narrowpeak", "broadpeak")
_FILE_ENDINGS = (*BED_ENDINGS, *FORMATS, "txt", "gff", "gff3", "gtf", "vcf")
_MEASURED_LINES = 100  # of a BED file, which show how many columns it has
_BED_COLUMNS = ("chr", "start", "stop", "name", "score", "strand")
_CHROMOSOME = ("chr", "chrom", "chromosome", "chromosome_name", "seqname", "seqnames", "seqid")
_START = ("start", "chromStart", "start_position")
_END = ("end", "stop", "chromEnd", "end_position")
_POINT = ("location", "pos", "position")
_REFERENCE = ("reference", "ref")

Opened = tuple[pa.Schema, Iterator[pa.RecordBatch]]


def _read_bed(path: files.PathLike, resources: Resources) -> Opened:
    """Read BED as it is written. The positions are checked, and the other columns are text."""
    source, _ = tabular.locate(path)
    bed = registry.find("bed")
    layout, pieces = bed.read(bed, source, Options())
    first = next(pieces)
    assert isinstance(first, text.Text)
    lines = first.data.split(b"\n", _MEASURED_LINES)[:_MEASURED_LINES]
    width = max([3, *(line.count(b"\t") + 1 for line in lines if not line.startswith(b"#"))])
    further = map(headers.default_name, range(len(_BED_COLUMNS), width))
    layout = replace(layout, names=(*_BED_COLUMNS, *further)[:width], least=None)
    positions = replace(
        bed,
        columns={name: bed.columns[name] for name in layout.names[:3]},
        checks={"it ends before it starts": "stop < start"},
    )
    others = dict.fromkeys(layout.names[3:], pa.string())
    schema = pa.schema({"chr": pa.string(), "start": pa.float64(), "stop": pa.float64()} | others)

    def batches(piece: cells.Piece) -> list[pa.RecordBatch]:
        given = cells.cut(piece, layout)
        checked, faults = validation.check(given, positions, layout)
        text.refuse(source.name, faults)
        columns = [*checked.columns, *given.columns.columns[3:]]
        return list(pa.Table.from_arrays(columns, schema=schema).to_batches(frames.BATCH_ROWS))

    return schema, chain.from_iterable(on_threads(batches, chain([first], pieces), resources))


def _is_bed(path: files.PathLike) -> bool:
    """Tell BED by its name. A pipe has none, and mostly comes from a tool that writes BED."""
    is_pipe = path == "-" or (os.path.exists(path) and not os.path.isfile(path))
    return is_pipe or format_of(path) in BED_ENDINGS


def _is_table_name(given: Any) -> bool:
    if not isinstance(given, str) or os.path.exists(given):
        return False
    namespace, _, word = given.lower().partition(".")
    return names.is_namespace(namespace) and word.isidentifier() and word not in _FILE_ENDINGS


class Intervals:
    """One side of a comparison, with the columns `chr`, `start`, `end`, any others, and ORDER."""

    def __init__(
        self,
        given: Any,
        label: str,
        is_zero_based: bool,
        lake: Place,
        taxon: int | None,
        spill: Spill,
        resources: Resources,
        table_options: dict[str, Any],
    ) -> None:
        if _is_table_name(given):
            given = Lake(lake).table(given, taxon=taxon)
        is_file = isinstance(given, str | os.PathLike)
        self._name = files.redact(os.fspath(given)) if is_file else label
        self.inputs: list[dict[str, Any]] = list(lineage(given).get("inputs", ()))
        """The versions of the lake tables that the rows come from."""
        with contextlib.ExitStack() as stack:
            if not is_file:
                schema, batches = stack.enter_context(frames.reading(given))
            elif _is_bed(given):
                (schema, batches), is_zero_based = _read_bed(given, resources), True
            elif format_of(given) == "parquet":
                schema, batches = stack.enter_context(frames.reading([files.resolve(given)]))
            else:
                opened = tabular.stream_table(given, resources=resources, **table_options)
                batches = stack.enter_context(opened).batches
                schema = batches.schema
            self._find_columns(schema.names, is_zero_based)
            no_rows = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema)
            self.schema = self._converted(no_rows, 0).schema
            rows = 0
            for batch in batches:
                spill.add(self._converted(batch, rows))
                rows += len(batch)

    def _find_columns(self, columns: list[str], is_zero_based: bool) -> None:
        self._chr = headers.find(columns, _CHROMOSOME)
        self._start, self._end = headers.find(columns, _START), headers.find(columns, _END)
        self._reference = headers.find(columns, _REFERENCE)
        if not self._start and not self._end:
            self._start = headers.find(columns, _POINT)
        elif not self._end:
            self._start = None
        if not self._chr or not self._start:
            raise InputError(
                f"{self._name} needs the columns chr, start and end, or chr and pos, and has"
                f" {some_of(columns)}; if it is BED, end its name with .bed"
            )
        # UCSC's own name for the column says that it counts from 0.
        self._shift = int(is_zero_based or headers.plain(self._start) == "chromstart")

    def _positions(self, batch: pa.RecordBatch, column: str | None) -> pa.Array:
        try:
            return batch[column].cast(pa.int64())
        except pa.ArrowException as error:
            raise InputError(f"{self._name}: {column} must be whole numbers ({error})") from None

    def _converted(self, batch: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        start = self._positions(batch, self._start)
        if self._shift:
            start = pc.add(start, ONE)
        if pc.any(pc.less(start, ONE)).as_py():
            raise UsageError(
                f"{self._name} has a start of {pc.min(start).as_py() - self._shift}, and tables"
                " count from 1; if it counts from 0, as BED does, use --zero-based"
            )
        if self._end:
            end = self._positions(batch, self._end)
        elif self._reference:  # a variant covers the bases that it replaces
            bases = pc.utf8_length(batch[self._reference].cast(pa.string())).fill_null(1)
            end = pc.add(start, pc.subtract(bases, ONE))
        else:
            end = start
        columns = {"chr": batch[self._chr].cast(pa.string()), "start": start, "end": end}
        for name in batch.schema.names:
            if name not in (self._chr, self._start, self._end):
                columns[name] = batch[name]
        order = frames.from_numpy(np.arange(first_row, first_row + len(batch)))
        return pa.record_batch(columns | {ORDER: order})
