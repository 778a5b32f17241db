"""Give a piece's cells their types, and set its malformed rows apart."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.arrow import frames
from omicwb.lake.loaders.blocks import query
from omicwb.lake.loaders.loader import NUMBER, TRUTH, Column, Kind, Loader
from omicwb.lake.readers.tabular import values
from omicwb.lake.readers.tabular.cells import Cells
from omicwb.lake.readers.tabular.headers import Layout
from omicwb.lake.readers.tabular.text import Fault

_SAMPLE_ROWS = 1 << 14
_FEWEST_ROWS_PER_VALUE = 1.1  # at which it pays to find the distinct values


def _has_repeats(cells: pa.Array) -> bool:
    return len(cells.unique()) * _FEWEST_ROWS_PER_VALUE <= len(cells)


def _converted(cells: pa.Array, kind: Kind) -> pa.Array:
    if kind == TRUTH:
        return pc.match_substring_regex(cells, "^[1tT]")
    typed = (cells.cast(pa.float64()) if kind.type == pa.int32() else cells).cast(kind.type)
    if kind != NUMBER or values.out_of_range(cells) is None:
        return typed
    is_lost = [values.is_out_of_range(cell or "") for cell in cells.to_pylist()]
    return pc.if_else(pa.array(is_lost), None, typed)


def _fits_unless_all(cells: pa.Array, kind: Kind) -> pa.Array | None:
    """Mark the cells that are of a kind, or give None if all are."""
    is_one_line = kind.type != pa.string()  # as a number is
    if is_one_line and values.all_match(cells, str(kind.pattern)):
        return None
    fits = pc.match_substring_regex(cells, f"^({kind.pattern})$")
    return None if pc.all(fits, min_count=0).as_py() else fits


def _typed(cells: pa.Array, column: Column, separator: str) -> pa.Array:
    """Convert a column, with null where a cell is empty or is not of its kind."""
    kind, encoded = column.kind, None
    if kind.pattern is None:
        return cells
    # Ids come in runs, or from a few thousand, so each is matched and converted once.
    if column.coded or _has_repeats(cells[:_SAMPLE_ROWS]):
        encoded = pc.dictionary_encode(cells)
    distinct = cells if encoded is None else encoded.dictionary
    if (fits := _fits_unless_all(distinct, kind)) is not None:
        if kind == NUMBER and separator != ",":
            found = values.readings(cells, ["number,", "number."])
            if "number," in found and (separator == ";" or "number." not in found):
                return values.convert(cells, "number,")
        cells = pc.if_else(fits if encoded is None else fits.take(encoded.indices), cells, None)
    elif encoded is not None and kind.type != pa.string():
        return _converted(distinct, kind).take(encoded.indices)
    elif column.coded:
        return encoded
    return _converted(cells, kind)


def _rows_where(mask: Any) -> list[int]:
    return list(pc.indices_nonzero(frames.whole(mask)).to_pylist())


def check(piece: Cells, loader: Loader, layout: Layout) -> tuple[pa.Table, list[Fault]]:
    """Give the sound rows, with all of the loader's columns, and the faults of the others."""
    given, columns = piece.columns, {}
    causes: dict[int, str] = {}  # the first fault of each malformed row
    if not loader.columns:
        return given, piece.faults

    # As among commas, no number has a decimal comma beside a workbook's own fractions.
    separator = "," if layout.pointed else layout.separator

    places = {name: at for at, name in reversed(list(enumerate(layout.names)))}
    for name, column in loader.columns.items():
        if name not in places:
            columns[name] = pa.nulls(len(given), column.kind.type)
            continue
        cells = given.column(places[name]).combine_chunks()
        columns[name] = typed = _typed(cells, column, separator)
        if column.required and cells.null_count:
            causes = dict.fromkeys(_rows_where(cells.is_null()), f"{name} is empty") | causes
        if typed.null_count > cells.null_count:
            filled = (cells if column.required else values.present(cells)).is_valid()
            for row in _rows_where(pc.and_(filled, typed.is_null())):
                cause = f"{name} is {cells[row].as_py()[:60]!r}, which is not {column.kind.noun}"
                if column.kind == NUMBER and values.is_out_of_range(cells[row].as_py()):
                    cause += " that can be held: it is too small or too large"
                causes.setdefault(row, cause)
    table = pa.table(columns)
    if loader.checks:
        found = query(f"SELECT {', '.join(loader.checks.values())} FROM rows", table)
        for cause, wrong in zip(loader.checks, found.columns, strict=True):
            causes = dict.fromkeys(_rows_where(wrong), cause) | causes
    if not causes:
        return table, piece.faults
    rows = list(causes)
    texts = zip(*(x.fill_null("").to_pylist() for x in given.take(rows).columns), strict=True)
    faults = [
        layout.fault(int(piece.lines[row]), causes[row], text)
        for row, text in zip(rows, texts, strict=True)
    ]
    return table.take(np.delete(np.arange(len(table)), rows)), piece.faults + faults
