"""Add a finished file to a stream, a piece at a time and in one commit."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from omicwb.clusters.resources import Resources
from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.readers import tabular
from omicwb.lake.readers.tabular import cells, headers, margins
from omicwb.lake.readers.tabular.batches import read_cells
from omicwb.lake.readers.tabular.column_types import Survey
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.readers.tabular.rows import Rows
from omicwb.lake.scratch.spill import Spill
from omicwb.polystore.islands import cast_spill
from omicwb.polystore.streams import appends, batch_schema
from omicwb.polystore.streams.appends import Batch, Target
from omicwb.polystore.streams.batch_schema import Columns
from omicwb.polystore.streams.feeds import lines, repeats
from omicwb.polystore.streams.snapshot import Snapshot

PIECE_COPIES = 64  # how many times its size a piece of text takes, until its memory is reused


def piece_bytes(resources: Resources) -> int | None:
    """Choose how much text to read at a time under a limit on memory, if there is one."""
    return None if resources.limit is None else resources.working_memory // PIECE_COPIES


@dataclass
class _File:
    """A file's rows, kept so that a commit can be tried again although a pipe is read once."""

    spill: Spill
    places: list[Rows]
    """For each batch of `spill`, its lines and layout, without its cells."""
    is_text: bool

    def pieces(self) -> Iterator[tuple[pa.Table, Rows]]:
        for batch, place in zip(self.spill, self.places, strict=True):
            yield pa.Table.from_batches([batch]), place


def _read_parquet(path: files.PathLike, spill: Spill) -> _File:
    with frames.reading([files.resolve(path)]) as (schema, batches):
        spill.extend(batch.replace_schema_metadata() for batch in batches)
    if not spill.sizes():
        spill.extend([pa.RecordBatch.from_pylist([], schema.remove_metadata())])
    places, first = [], 1
    for size in spill.sizes():
        places.append(lines.numbered(files.redact(os.fspath(path)), range(first, first + size)))
        first += size
    return _File(spill, places, is_text=False)


def _read_text(
    path: files.PathLike, options: TableOptions, expect: list[str], size: int | None, spill: Spill
) -> _File:
    source, options = tabular.locate(path, **vars(options))
    layout, pieces = read_cells(source, options, expect, size)
    headers.warn_if_unnamed(source.name, layout, options)
    places, aside = [], list(layout.aside)
    for piece in pieces:
        own_layout, found = cells.gathered(source.name, layout, [piece])
        aside += found.aside
        if len(found.lines):
            table = margins.without_empty_columns(found).columns
            spill.extend([pa.record_batch(list(map(frames.whole, table.columns)), table.schema)])
            places.append(Rows(source.name, pa.table({}), found.lines, own_layout, [], options))
    headers.report_set_aside(source.name, aside)
    return _File(spill, places, is_text=True)


def _keep_labels(file: _File, stream: Snapshot | None) -> bool:
    """Keep as text each new column that has labels in any piece. Tell whether there is one."""
    if not file.is_text or len(file.places) < 2:
        return False
    options = file.places[0].options
    survey = Survey(options)
    known = stream.schema.names if stream else []
    for rows, place in file.pieces():
        new = [name for name in rows.column_names if not headers.find(known, [name])]
        survey.add(place.name, place.layout, cells.Cells(rows.select(new), place.lines))
    labels = [name for name, readings in survey.found.items() if not readings]
    options = replace(options, text=[*options.text, *labels])
    file.places = [replace(place, options=options) for place in file.places]
    return bool(labels)


def _new_rows(
    file: _File, target: Target, stream: Snapshot | None, changed: str, kept: Spill
) -> Columns | None:
    """Put in `kept` the rows that the stream lacks, and give the columns that hold them all."""
    columns, repeated = Columns.of(stream) if stream else None, 0
    for rows, place in file.pieces():
        if file.is_text:
            rows = lines.typed(replace(place, columns=rows), columns, target.time)
        elif columns:
            rows = batch_schema.fit(rows, columns)
        columns = columns.after(rows) if columns else Columns.first(target.name, rows, target.time)
        rows = batch_schema.fit(rows, columns)
        new = repeats.sift(rows, place, stream, stream.table.rows, changed) if stream else rows
        repeated += len(rows) - len(new)
        kept.extend(new.to_batches())
    if stream and file.is_text and file.places:
        lines.warn_of_columns(file.places[0].name, file.spill.batch(0).schema.names, stream)
    if repeated:
        repeats.warn_left_out(file.places[0].name, repeated, target.name)
    return columns


def load(
    target: Target,
    path: files.PathLike,
    changed: str,
    options: TableOptions,
    memory: int | str | None,
    scratch: files.PathLike | None,
) -> int:
    """Add the rows of a file that the stream lacks, and return their number."""
    with contextlib.ExitStack() as stack:
        spill = stack.enter_context(cast_spill(scratch, memory))
        if os.fspath(path).lower().endswith(".parquet"):
            file = _read_parquet(path, spill)
        else:
            expect = stream.schema.names if (stream := target.snapshot()) else []
            file = _read_text(
                path, options, expect, piece_bytes(Resources.given(memory=memory)), spill
            )

        def make(stream: Snapshot | None) -> Batch | None:
            kept = stack.enter_context(cast_spill(scratch, memory))
            try:
                columns = _new_rows(file, target, stream, changed, kept)
            except InputError:  # the first piece may have shown only numbers in a column of labels
                if not _keep_labels(file, stream):
                    raise
                kept = stack.enter_context(cast_spill(scratch, memory))
                columns = _new_rows(file, target, stream, changed, kept)
            if not columns or (stream and not sum(kept.sizes())):
                return None
            tables = (columns.filled(pa.Table.from_batches([batch])) for batch in kept)
            head = next(tables, None)
            head = frames.empty(columns.schema) if head is None else head
            return Batch(head, more=tables, more_rows=sum(kept.sizes()) - len(head))

        batch = appends.commit(target, make)
        return batch.size if batch else 0
