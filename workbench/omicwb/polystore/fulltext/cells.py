"""Scan rows as a key-value store: a cell for each value, ordered by (row, family, qualifier)."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.arrow.frames import from_numpy
from omicwb.lake.export import row_files
from omicwb.polystore.fulltext.corpus import Corpus, Selection, key_range
from omicwb.polystore.tree import Condition

BEFORE, WITHIN, AFTER = -1, 0, 1


class Bound(NamedTuple):
    """An end of a range, which includes it. A part that is None is open."""

    row: Any = None
    family: Any = None
    qualifier: Any = None

    def place(self, family: int, qualifier: str) -> int:
        """Tell whether a cell of this bound's row is before, within or after it."""
        for own, other in (self.family, family), (self.qualifier, qualifier):
            if own is not None and own != other:
                return AFTER if other > own else BEFORE
        return WITHIN


def _whole(value: Any, what: str) -> int | None:
    if value is not None and not re.fullmatch(r"(?a)\s*[+-]?[0-9]{1,20}\s*", str(value)):
        raise UsageError(f"{what}, so a range cannot end at {value!r}")
    return None if value is None else int(value)


def _bound(given: Any, kind: pa.DataType) -> Bound:
    parts = list(given) if isinstance(given, list | tuple) else [given]
    if len(parts) > len(Bound._fields):
        raise UsageError("an end of a range is [row, family, qualifier], or less of it")
    row, family, qualifier = Bound(*(None if part == "" else part for part in parts))
    if row is None and (family, qualifier) != (None, None):
        raise UsageError("an end of a range that has a family or a qualifier needs a row too")
    if kind != pa.string():
        row = _whole(row, "these rows' keys are numbers (name a key column for others)")
    elif row is not None:
        row = str(row)
    family = _whole(family, "a family is the number of a column")
    return Bound(row, family, None if qualifier is None else str(qualifier))


def _test(keys: Any, how: str, value: Any) -> Any:
    """Compare keys with a value, which may lie outside their type."""
    if isinstance(value, str):
        return pc.call_function(how, [keys, frames.array([value], pa.string())[0]])
    limits = np.iinfo(str(keys.type))
    if limits.min <= value <= limits.max:
        return pc.call_function(how, [keys, from_numpy(np.array([value], limits.dtype))[0]])
    return pa.repeat(bool(getattr(np, how)(0, np.sign(value))), len(keys))


def _rows_between(corpus: Corpus, low: Any, high: Any) -> Iterator[tuple[Any, pa.Table]]:
    """Read keys and their rows, in order. Rows keyed by their number need no sorting."""
    key, names = corpus.shape.key, corpus.schema.names
    first, kept = 1, []
    with corpus.blocks() as blocks:
        for block in blocks:
            start, first = first, first + block.rows
            if (block if key else block._replace(keys=(start, first - 1))).is_outside(low, high):
                continue
            keys = block.read([key])[0] if key else from_numpy(np.arange(start, first))
            inside = keys.is_valid()
            for how, end in ("greater_equal", low), ("less_equal", high):
                inside = inside if end is None else pc.and_(inside, _test(keys, how, end))
            if not pc.any(inside).as_py():
                continue
            rows = block.read(names).filter(inside)
            if key:
                kept.append(rows)
            else:
                yield keys.filter(inside), rows
    if kept:
        for rows in pa.concat_tables(kept).sort_by(key).to_batches(frames.BATCH_ROWS):
            yield rows[key], pa.Table.from_batches([rows])


def _cells(keys: Any, rows: pa.Table, start: Bound, end: Bound) -> list[pa.Array]:
    columns = [column.combine_chunks() for column in rows.columns]
    present = []
    for family, (name, column) in enumerate(zip(rows.schema.names, columns, strict=True), 1):
        wanted = column.is_valid()
        for bound, outside in (start, BEFORE), (end, AFTER):
            if bound.place(family, name) == outside:
                wanted = pc.and_(wanted, _test(keys, "not_equal", bound.row))
        present.append(np.frombuffer(wanted.cast(pa.uint8()).buffers()[1], "u1", len(rows)))
    row, column = np.nonzero(np.stack(present, 1))
    values = pa.concat_arrays(list(map(row_files.as_text, columns)))
    return [
        keys.take(from_numpy(row)),
        from_numpy(column + 1),
        frames.array(rows.schema.names, pa.string()).take(from_numpy(column)),
        values.take(from_numpy(column * len(rows) + row)),
    ]


def scan(
    corpus: Corpus, start: Any = None, end: Any = None, prefix: str | None = None
) -> Selection:
    """Select the cells from `start` to `end`, or those whose key begins with `prefix`."""
    key = corpus.shape.key
    kind = corpus.schema.field(key).type if key else pa.int64()
    if prefix is not None:
        if kind != pa.string() or (start, end) != (None, None):
            raise UsageError("a prefix is for keys that are text, and takes the place of a range")
        start, end = prefix, f"{prefix}\U0010ffff"
    low, high = _bound(start, kind), _bound(end, kind)
    schema = pa.schema({"row": kind, "family": "int64", "qualifier": "string", "value": "string"})

    def batches(where: Sequence[Condition] = ()) -> Iterator[pa.RecordBatch]:
        for keys, rows in _rows_between(corpus, *key_range(where, "row", low.row, high.row)):
            yield pa.RecordBatch.from_arrays(_cells(keys, rows, low, high), schema=schema)

    return Selection(schema, batches, lambda _, where: Selection(schema, lambda: batches(where)))
