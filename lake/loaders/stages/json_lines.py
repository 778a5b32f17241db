"""Write a block as JSON Lines, the form of the landing zone.

Most rows need no escapes, and are put together from their cells and the fixed texts between
them. DuckDB encodes any others.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.engine import connections
from omicwb.lake.loaders import texts
from omicwb.lake.loaders.blocks import Block, query

BUFFER_BYTES = 1 << 21  # of text, which stays in the cache until it is compressed
QUERY_COLUMNS = 256  # DuckDB plans wider queries in more than linear time
_FEWEST_REPEATS = 4  # of a coded text, for it to be joined to its neighbours once for all rows


class _Segment(NamedTuple):
    """One stretch of every line: the texts that it can have, and which of them each row has."""

    words: pa.Array
    picks: Any = 0


def encode(block: Block) -> Iterator[Any]:
    """Give the lines as buffers, a few at a time. Columns with no value are left out."""
    arrays = block.arrays
    constants = {name: value.as_py() for name, value in block.constants.items() if value.is_valid}
    shared = json.dumps(constants, separators=(",", ":"), default=str)[1:-1]
    end = f",{shared}}}\n" if arrays and constants else f"{shared}}}\n"
    if not arrays:
        yield pa.py_buffer(f"{{{end}".encode() * block.rows)
        return
    if all(map(_needs_no_escapes, arrays.values())):
        fixed, cells = [], []
        before, quote = "{", ""
        for name, array in arrays.items():
            quote = '"' if pa.types.is_string(array.type) or texts.is_coded(array) else ""
            fixed.append(f"{before}{json.dumps(name)}:{quote}")
            cells.append(array if quote else pc.dictionary_encode(array))
            before = f"{quote},"
        fixed.append(quote + end)
    else:
        cells = list(_encoded_members(block))
        fixed = ["{", *[","] * (len(cells) - 1), end]
    yield from _lines(list(_segments(fixed, cells)), block.rows)


def _needs_no_escapes(array: pa.Array) -> bool:
    if array.null_count:
        return False
    if texts.is_coded(array):
        return _needs_no_escapes(array.dictionary)
    if pa.types.is_string(array.type):
        letters = texts.letters_of(array)
        if len(letters) and letters.min() < ord(" "):
            return False
        return not ((letters == ord('"')).any() or (letters == ord("\\")).any())
    if pa.types.is_floating(array.type):
        return bool(np.isfinite(array.to_numpy()).all())
    return bool(pa.types.is_integer(array.type) or pa.types.is_boolean(array.type))


def _encoded_members(block: Block) -> Iterator[pa.Array]:
    """Write each row's members as JSON without the braces, for a few columns at a time."""
    all_names = list(block.arrays)
    for at in range(0, len(all_names), QUERY_COLUMNS):
        names = all_names[at : at + QUERY_COLUMNS]
        # A column may have the name that SQL has for its table, so the fields are listed.
        fields = ", ".join(f"{connections.literal(x)}: {connections.identifier(x)}" for x in names)
        rows = pa.table({name: block.column(name) for name in names})
        objects = query(f"SELECT to_json({{{fields}}})::VARCHAR FROM rows", rows)[0]
        encoded = objects.combine_chunks().cast(pa.binary())
        yield pc.binary_slice(encoded, 1, -1).view(pa.string())


def _segments(fixed: list[str], cells: list[pa.Array]) -> Iterator[_Segment]:
    """Lay out a line, in which each of `cells` stands between two of the `fixed` texts."""
    before = fixed[0]
    for array, after in zip(cells, fixed[1:], strict=True):
        if texts.is_coded(array):
            segment = _Segment(array.dictionary.cast(pa.string()), array.indices.to_numpy())
        else:
            segment = _Segment(array, np.arange(len(array), dtype=np.int32))
        if _FEWEST_REPEATS * len(segment.words) < len(array):
            joined = pc.binary_join_element_wise(before, segment.words, after, "")
            yield _Segment(joined, segment.picks)
            before = ""
            continue
        if before:
            yield _Segment(pa.array([before]))
        yield segment
        before = after
    if before:
        yield _Segment(pa.array([before]))


def _lines(segments: list[_Segment], rows: int) -> Iterator[Any]:
    """Gather the segments of each row from one array of all their words."""
    words = pa.concat_arrays([segment.words for segment in segments])
    picks, first_word = [], 0
    for segment in segments:
        picks.append(np.broadcast_to(segment.picks + first_word, rows))
        first_word += len(segment.words)
    line_bytes = int(sum(segment.words.nbytes / len(segment.words) for segment in segments))
    step = max(BUFFER_BYTES // line_bytes, 1)
    grid = np.empty((step, len(segments)), np.uint32)
    for at in range(0, rows, step):
        lines = grid[: rows - at]
        for place, numbers in enumerate(picks):
            lines[:, place] = numbers[at : at + step]
        yield texts.letters_of(texts.take(words, lines.ravel()))
