"""Read a table of any size in two passes: one finds its types, and one gives its rows."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import cells, column_types, headers, margins, text
from omicwb.lake.readers.tabular.cells import Cells
from omicwb.lake.readers.tabular.headers import Layout
from omicwb.lake.readers.tabular.options import TableOptions, locate
from omicwb.lake.scratch.spill import Spill

PIECE_BYTES = 2 << 20  # of text, of which a few copies are in memory at once


@dataclass(frozen=True)
class TypedRows:
    """A table that has been checked, and is ready to be read."""

    batches: pa.RecordBatchReader
    aside: list[dict[str, Any]]
    """The lines that were not read as rows, as a table's provenance keeps them."""


def read_cells(
    source: Source,
    options: TableOptions,
    expect: Sequence[str] = (),
    piece_bytes: int | None = None,
    map_pieces: Callable[..., Iterator[Cells]] = map,
) -> tuple[Layout, Iterator[Cells]]:
    """Find a table's layout, and give its rows as text, in pieces. A malformed row is an error."""
    layout, pieces = cells.open_table(source, options, expect, piece_bytes)
    if not layout.names:
        raise InputError(f"{source.name} is empty; save or export it again")

    def cut(piece: cells.Piece) -> Cells:
        rows = cells.cut(piece, layout)
        text.refuse(source.name, rows.faults)
        return rows

    return layout, map_pieces(cut, margins.settled(source.name, layout, pieces, options))


@contextlib.contextmanager
def stream_table(
    path: files.PathLike, *, scratch: str | None = None, **options: Any
) -> Iterator[TypedRows]:
    """Open a table as `read_table` does, to read typed batches of it in bounded memory.

    The cells of a pipe, or of JSON Lines, wait in `scratch` until their types are known.
    """
    source, settings = locate(path, **options)
    layout, pieces = read_cells(source, settings, piece_bytes=PIECE_BYTES)
    survey, aside = column_types.Survey(settings), list(layout.aside)
    # A pipe cannot be read twice, and JSON is slow to.
    is_read_once = not source.size or layout.separator == headers.JSON
    with Spill(scratch) as spill:
        for piece in pieces:
            survey.add(source.name, layout, piece)
            aside += piece.aside
            if is_read_once:
                spill.extend(piece.columns.to_batches())
        if not survey.found:
            raise InputError(f"{source.name} is empty; save or export it again")
        headers.warn_if_unnamed(source.name, layout, settings)
        chosen = survey.decide(source.name, layout)
        if is_read_once:
            texts = (pa.Table.from_batches([batch]) for batch in spill)
        else:
            _, pieces = read_cells(source, settings, piece_bytes=PIECE_BYTES)
            texts = (piece.columns for piece in pieces)
        tables = (column_types.typed(table, chosen) for table in texts)
        batches = (batch for table in tables for batch in table.to_batches())
        schema = column_types.typed(pa.table({}), chosen).schema
        reader = pa.RecordBatchReader.from_batches(schema, batches)
        yield TypedRows(reader, headers.report_set_aside(source.name, aside))
