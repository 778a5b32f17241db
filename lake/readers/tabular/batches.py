"""Read a table of any size in two passes: one finds its types, and one gives its rows."""

import contextlib
import pickle
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import IO, Any

import pyarrow as pa

from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import cells, headers, margins, rows, text, values
from omicwb.lake.readers.tabular.cells import Cells
from omicwb.lake.readers.tabular.headers import Layout
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.scratch.temporary import scratch_folder

PIECE_BYTES = 2 << 20  # of text, of which a few copies are in memory at once


@dataclass
class Survey:
    """What the pieces of a table have shown of its columns so far."""

    options: TableOptions
    found: dict[str, set[str]] = field(default_factory=dict)
    """The readings that fit every value. A column with neither a name nor a value is not here."""
    order: dict[str, None] = field(default_factory=dict)

    def add(self, name: str, layout: Layout, piece: Cells) -> None:
        layout = replace(layout, strings=layout.strings | piece.strings)
        table = piece.columns
        self.order |= dict.fromkeys(table.column_names)
        for place, (heading, column) in enumerate(
            zip(table.column_names, table.columns, strict=True)
        ):
            if margins.is_unnamed(heading, place) and column.null_count == len(column):
                continue
            among = rows.candidates(layout, heading)
            among &= self.found.get(heading, among)
            self.found[heading] = values.readings(column := frames.whole(column), among)
            if "number." in among and not self.found[heading] and not self.options.text:
                values.tell_stray(name, heading, column, piece.lines)

    def decide(self, name: str, layout: Layout) -> dict[str, str]:
        found = {x: self.found[x] for x in self.order if x in self.found}
        values.text_columns(self.options, list(found))  # refuses a name that is not there
        return values.decide(name, found, layout.separator, self.options)


def typed(table: pa.Table, chosen: Mapping[str, str]) -> pa.Table:
    """Convert a piece's columns by the readings chosen. One that JSON leaves out is missing."""
    given = dict(zip(table.column_names, table.columns, strict=True))
    blank = pa.nulls(len(table), pa.string())
    columns = [values.convert(frames.whole(given.get(x, blank)), y) for x, y in chosen.items()]
    return pa.table(columns, headers.unique(list(chosen)))


@dataclass(frozen=True)
class TypedRows:
    batches: pa.RecordBatchReader
    aside: list[dict[str, Any]]
    """The lines that were not read as rows, as a table's provenance keeps them."""


def _cut(source: Source, options: TableOptions) -> tuple[Layout, Iterator[Cells]]:
    layout, pieces = cells.open_table(source, options, piece_bytes=PIECE_BYTES)
    pieces = margins.settled(source.name, layout, pieces, options)
    return layout, (cells.cut(piece, layout) for piece in pieces)


def _replay(spool: IO[bytes]) -> Iterator[Cells]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)


@contextlib.contextmanager
def stream(source: Source, options: TableOptions, scratch: str | None) -> Iterator[TypedRows]:
    """Check a whole table and find its types, and then give its rows as they are asked for."""
    layout, pieces = _cut(source, options)
    survey, aside = Survey(options), list(layout.aside)
    with contextlib.ExitStack() as stack:
        spool = None
        if not source.size or layout.separator == headers.JSON:
            # A pipe cannot be read twice, and JSON is slow to.
            folder = stack.enter_context(scratch_folder(scratch))
            spool = stack.enter_context(tempfile.TemporaryFile(dir=folder))
        for piece in pieces:
            text.refuse(source.name, piece.faults)
            survey.add(source.name, layout, piece)
            aside += piece.aside
            if spool:
                with files.explained(f"write to {folder}", "choose another --scratch"):
                    pickle.dump(piece, spool)
                    spool.flush()
        if not survey.found:
            raise InputError(f"{source.name} is empty; save or export it again")
        headers.tell_if_unnamed(source.name, layout, options)
        chosen = survey.decide(source.name, layout)
        again = _replay(spool) if spool else _cut(source, options)[1]
        batches = (x for piece in again for x in typed(piece.columns, chosen).to_batches())
        reader = pa.RecordBatchReader.from_batches(typed(pa.table({}), chosen).schema, batches)
        yield TypedRows(reader, headers.told(source.name, aside))
