"""Read a table of any size in two passes: one finds its types, and one gives its rows."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from omicwb.errors import InputError
from omicwb.lake import frames
from omicwb.lake.sequences.sources import Source
from omicwb.lake.tabular import cells, headers, rows, text, values
from omicwb.lake.tabular.options import TableOptions


@dataclass(frozen=True)
class TypedRows:
    batches: pa.RecordBatchReader
    aside: list[dict[str, Any]]
    """The lines that were not read as rows, as a table's provenance keeps them."""


@contextlib.contextmanager
def _rereadable(source: Source, scratch: str | None) -> Iterator[Source]:
    """Give the source itself or, as a pipe can be read only once, a copy of it."""
    if source.size:
        yield source
        return
    with tempfile.NamedTemporaryFile(dir=scratch) as copy:
        copy.writelines(text.content(source))
        copy.flush()
        yield replace(source, url=copy.name, size=copy.tell())


@contextlib.contextmanager
def stream(source: Source, options: TableOptions, scratch: str | None) -> Iterator[TypedRows]:
    with _rereadable(source, scratch) as source:
        layout, pieces = cells.open_table(source, options)
        if not layout.names:
            raise InputError(f"{source.name} is empty; save or export it again")
        found = {name: rows.candidates(layout, name) for name in layout.names}
        for piece in pieces:
            piece = cells.cut(piece, layout)
            text.refuse(source.name, piece.faults)
            for name in layout.names:
                found[name] = values.readings(frames.whole(piece.columns[name]), found[name])
        found |= {name: set() for name in options.text if name in found}
        chosen = values.decide(source.name, found, layout.separator, options.decimal, options.dates)

        def typed(table: pa.Table) -> pa.RecordBatch:
            return pa.record_batch(
                {x: values.convert(frames.whole(table[x]), y) for x, y in chosen.items()}
            )

        schema = typed(cells.gather([], layout, []).columns).schema
        again = cells.open_table(source, options, warn=False)[1]
        batches = (typed(cells.cut(piece, layout).columns) for piece in again)
        aside = headers.told(source.name, layout.aside)
        yield TypedRows(pa.RecordBatchReader.from_batches(schema, batches), aside)
