"""Read a table of any size in two passes: one finds its types, and one gives its rows."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.resources import Resources
from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import cells, column_types, headers, margins, text
from omicwb.lake.readers.tabular.cells import Cells
from omicwb.lake.readers.tabular.headers import Layout
from omicwb.lake.readers.tabular.options import TableOptions, locate
from omicwb.lake.scratch.spill import Spill

T = TypeVar("T")

PIECE_BYTES = 2 << 20  # of text, of which a few copies are in memory at once
MOST_THREADS = 8
THREAD_BYTES = 512 << 20  # of the process's memory, as a wide table's pieces are large
HELD_SHARE = 1 / 32  # of the process's memory, since a later sort may take nearly all of it
MOST_HELD_BYTES = 512 << 20
CELL_BYTES_PER_BYTE = 2  # of text, with the cells' offsets


@dataclass(frozen=True)
class TypedRows:
    """A table that has been checked, and is ready to be read."""

    batches: pa.RecordBatchReader
    aside: list[dict[str, Any]]
    """The lines that were not read as rows, as a table's provenance keeps them."""


def on_threads(
    function: Callable[[Any], T], pieces: Iterable[Any], resources: Resources | None = None
) -> Iterator[T]:
    """Map a function over the pieces of a table, on as many threads as the memory can feed."""
    resources = resources or Resources.given()
    threads = min(resources.threads, resources.memory // THREAD_BYTES, MOST_THREADS)
    return map_ahead(function, pieces, threads, threads) if threads > 1 else map(function, pieces)


def _room_for_cells(resources: Resources) -> int:
    """Choose the bytes of cells that wait in memory for their types, and so are cut only once."""
    return min(int(resources.memory * HELD_SHARE), MOST_HELD_BYTES)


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
    path: files.PathLike,
    *,
    scratch: str | None = None,
    resources: Resources | None = None,
    known_texts: Sequence[str] = (),
    **options: Any,
) -> Iterator[TypedRows]:
    """Open a table as `read_table` does, to read typed batches of it in bounded memory.

    The cells of a pipe, or of JSON Lines, may wait in `scratch` until their types are known.
    `known_texts` are kept as the option `text` keeps columns, but the file need not have them.
    """
    source, settings = locate(path, **options)
    threaded = functools.partial(on_threads, resources=resources)
    layout, pieces = read_cells(source, settings, (), PIECE_BYTES, threaded)
    survey, aside = column_types.Survey(settings, known_texts), list(layout.aside)
    room = _room_for_cells(resources or Resources.given())
    fits_memory = CELL_BYTES_PER_BYTE * source.likely_text_size <= room
    # A pipe cannot be read twice, and JSON is slow to.
    is_read_once = fits_memory or not source.size or layout.separator == headers.JSON
    with Spill(scratch, room) as spill:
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
            _, pieces = read_cells(source, settings, (), PIECE_BYTES, threaded)
            texts = (piece.columns for piece in pieces)
        tables = threaded(functools.partial(column_types.typed, chosen=chosen), texts)
        batches = (batch for table in tables for batch in table.to_batches())
        schema = column_types.typed(pa.table({}), chosen).schema
        reader = pa.RecordBatchReader.from_batches(schema, batches)
        yield TypedRows(reader, headers.report_set_aside(source.name, aside))
