"""Turn Arrow rows into cells, for casts and for `redimension`."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError
from omicwb.lake.scratch.spill import SpilledBatch
from omicwb.polystore import types
from omicwb.polystore.arrays import blocks, chunking, model
from omicwb.polystore.arrays.blocks import Block, Column, Values
from omicwb.polystore.arrays.convert import to_rows
from omicwb.polystore.arrays.model import Array, Dimension, InMemory
from omicwb.polystore.arrays.plans import Execution
from omicwb.polystore.arrays.spill import PLACE, RowBuffer, Spilled, read_rows
from omicwb.polystore.arrays.syntax import INT64_MAX, Axis, Schema
from omicwb.polystore.tree import Text

MOST_CELLS = 100_000_000
MOST_CELLS_A_ROW = 100
"""An array is dense, so one past both limits is nearly all gaps, and probably a mistake."""
INDEX_BYTES = 8  # for each cell, while rows are put in their places


def _sources(spec: Schema, given: list[str], text: Text, dropping: bool) -> dict[str, str]:
    """Find the column that each attribute comes from, and each dimension that has one."""
    names = [axis.name for axis in spec.dims] + [column.name for column in spec.attributes or ()]
    sources = {name: source for name in names if (source := model.match(name, given))}
    spare = [name for name in given if name not in sources.values()]
    lacking = [column for column in spec.attributes or () if column.name not in sources]
    counters = [axis for axis in spec.dims if axis.name not in sources]
    listed = f"the rows have {', '.join(given)}"
    if spec.attributes is None:
        sources |= {name: name for name in spare}
    elif not dropping and len(spare) == len(lacking):
        sources |= {column.name: name for column, name in zip(lacking, spare, strict=True)}
    elif lacking:
        raise text.error(f"there is no {lacking[0].name}; {listed}", lacking[0].at)
    elif not dropping:
        at = counters[0].at if counters else 0
        raise text.error(f"the schema lacks {spare[0]}; {listed}", at)
    # Only bounds, or standing alone beside listed attributes, tell a row number from a slip.
    stands_alone = len(spec.dims) == 1 and spec.attributes
    for axis in counters:
        if axis is not counters[0] or not (axis.numbered or stands_alone):
            remedy = "and one dimension such as i=0:* may number them"
            raise text.error(f"there is no {axis.name}; {listed}, {remedy}", axis.at)
    return {name: sources[name] for name in [*names, *spare] if name in sources}


def _conformed(
    batches: Iterable[pa.RecordBatch], sources: Mapping[str, str], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        columns = []
        for field in schema:
            column = blocks.without_nan(batch[sources[field.name]])
            if column.type != field.type:
                column = blocks.without_nan(types.exact(column, field.type, field.name))
            columns.append(column)
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


@dataclass(frozen=True)
class _Scale:
    """How the values of a column become positions along a dimension."""

    dim: Dimension
    labels: pa.Array | None = None
    counts_rows: bool = False

    def positions(self, rows: pa.Table, first: int) -> Values:
        if self.counts_rows:
            return np.arange(first, first + len(rows))
        if self.labels is None:
            numbers = blocks.raw(rows[self.dim.name]).astype(np.int64, copy=False)
            return numbers - self.dim.low if self.dim.low else numbers
        return blocks.raw(pc.index_in(_as_labels(rows[self.dim.name]), self.labels))

    def describe(self, at: int) -> str:
        return f"{self.dim.name}={self.dim.low + at if self.labels is None else self.labels[at]}"


def _as_labels(column: Column) -> Column:
    """Make -0.0 and 0.0 one label."""
    is_float = pa.types.is_floating(column.type)
    return blocks.arrow(blocks.raw(column) + 0, column.type) if is_float else column


def _labelled_scale(axis: Axis, rows: RowBuffer, text: Text) -> _Scale:
    kind = rows.schema.field(axis.name).type
    if pa.types.is_nested(kind):
        raise text.error(f"{axis.name} holds {kind}, which cannot label a dimension", axis.at)
    of_runs = [pc.unique(_as_labels(run[axis.name])) for run in rows.runs()]
    labels = pc.unique(blocks.concatenate(of_runs, kind)).sort()
    if axis.high is not None and len(labels) > axis.high - (axis.low or 0) + 1:
        cause = f"{axis.name} has {len(labels):,} labels, more than its bounds allow"
        raise text.error(f"{cause}; write it without bounds", axis.at, InputError)
    return _Scale(Dimension(axis.name, len(labels)), labels)


def _extent(axis: Axis, rows: RowBuffer) -> tuple[int, int]:
    """Find the least and the greatest number along a dimension."""
    if not rows.rows:
        least = axis.low or min(axis.high or 0, 0)
        return least, least - 1
    ends = []
    for run in rows.runs():
        numbers = blocks.raw(run[axis.name])
        ends += [int(numbers.min()), int(numbers.max())]
    return min(ends), max(ends)


def _scale(axis: Axis, rows: RowBuffer, text: Text) -> _Scale:
    counts_rows = axis.name not in rows.schema.names
    if counts_rows:
        least = axis.low or 0
        most = least + rows.rows - 1
    elif axis.name in rows.with_nulls:
        cause = f"{axis.name} has missing values, and such rows have no cell; filter them out first"
        raise text.error(cause, axis.at, InputError)
    elif axis.numbered and pa.types.is_integer(rows.schema.field(axis.name).type):
        least, most = _extent(axis, rows)
    else:
        return _labelled_scale(axis, rows, text)
    low = least if axis.low is None else axis.low
    high = max(most, low - 1) if axis.high is None else axis.high
    if least < low or most > min(high, INT64_MAX):
        cause = f"{axis.name} goes from {least} to {most}, which is outside its bounds"
        raise text.error(f"{cause}; widen them, or write *:*", axis.at, InputError)
    return _Scale(Dimension(axis.name, high - low + 1, low), counts_rows=counts_rows)


def _repeated_place(places: Values) -> int | None:
    counts = np.bincount(places, minlength=1)
    return int(counts.argmax()) if counts.max() > 1 else None


def _repeated_place_in(spilled: Sequence[SpilledBatch]) -> int | None:
    return _repeated_place(blocks.raw(read_rows(spilled, {PLACE: pa.int64()}).columns[PLACE]))


def _refuse_collision(scales: Sequence[_Scale], cell: Iterable[Any]) -> NoReturn:
    place = ", ".join(scale.describe(int(at)) for scale, at in zip(scales, cell, strict=True))
    raise InputError(
        f"several rows fall in the cell {place}; add a dimension that tells them apart, or"
        " aggregate them first"
    )


def _flat(positions: Iterable[Values], sizes: Iterable[Any]) -> Values:
    """Compute row-major places. A size may differ from row to row, as chunks at the edges do."""
    (flat, _), *rest = zip(positions, sizes, strict=True)
    for inner, size in rest:
        flat = flat.astype(np.int64, copy=False) * size
        flat += inner
    return flat.astype(np.int64, copy=False)


def _place_in_memory(rows: RowBuffer, scales: Sequence[_Scale]) -> Array:
    dims = [scale.dim for scale in scales]
    shape = tuple(dim.size for dim in dims)
    attributes = rows.attributes(without=dims)
    places = _flat((scale.positions(rows.table, 0) for scale in scales), shape)
    block = Block(shape, {name: rows.table[name] for name in attributes})
    if len(places) != block.size or not (places[1:] > places[:-1]).all():
        block = blocks.scatter(block, places, shape)
    if block.count < rows.rows:
        _refuse_collision(scales, np.unravel_index(_repeated_place(places) or 0, shape))
    return InMemory(dims, block).changed(attributes=attributes)  # as gaps are not nulls


def _place_in_scratch(rows: RowBuffer, scales: Sequence[_Scale], units: Sequence[int]) -> Array:
    dims = [scale.dim for scale in scales]
    shape = [dim.size for dim in dims]
    attributes = rows.attributes(without=dims)
    most = chunking.cells_within(rows.execution.resources, rows.schema.types, len(attributes))
    steps = chunking.chunk_shape(shape, len(attributes), units, most)
    edges = chunking.edges_of(shape, steps)
    lengths = [np.diff(own_edges) for own_edges in edges]
    grid = list(map(len, lengths))
    routed = 0

    def chunk_sides(index: Iterable[Any]) -> list[Any]:
        return [own_lengths[at] for own_lengths, at in zip(lengths, index, strict=True)]

    def route(run: pa.Table) -> tuple[pa.Table, Values]:
        nonlocal routed
        positions = (scale.positions(run, routed) for scale in scales)
        index, within = zip(*map(np.divmod, positions, steps), strict=True)
        routed += len(run)
        places = blocks.arrow(_flat(within, chunk_sides(index)))
        return run.select(list(attributes)).append_column(PLACE, places), _flat(index, grid)

    chunks = rows.partition(route)
    repeats = rows.execution.map(
        lambda plan, spilled: plan.add(_repeated_place_in, spilled),
        chunks.values(),
        rows.rows,
        [rows.folder.url],
        "Checking",
    )
    for number, place in zip(chunks, repeats, strict=True):
        if place is not None:
            index = np.unravel_index(number, grid)
            within = np.unravel_index(place, chunk_sides(index))
            _refuse_collision(scales, np.multiply(index, steps) + within)
    array = Spilled(dims, edges, attributes, rows.folder, chunks, has_places=True)
    return array.changed(sparse=rows.rows < array.size)


def _place(rows: RowBuffer, spec: Schema, text: Text) -> Array:
    scales = [_scale(axis, rows, text) for axis in spec.dims]
    sizes = [scale.dim.size for scale in scales]
    cells = math.prod(sizes)
    if len(scales) == 1 and scales[0].counts_rows and cells == rows.rows:
        return rows.numbered(scales[0].dim)
    if max(cells, *sizes) > max(MOST_CELLS, MOST_CELLS_A_ROW * rows.rows):
        shown = " by ".join(f"{scale.dim.size:,} {scale.dim.name}" for scale in scales)
        cause = f"{shown} are too many cells for {rows.rows:,} rows"
        remedy = "use fewer dimensions, or leave out bounds so that only labels in use get cells"
        raise text.error(f"{cause}; {remedy}", spec.dims[0].at, InputError)
    cell_bytes = INDEX_BYTES + rows.bytes / max(rows.rows, 1)
    if rows.table is not None and rows.execution.fits_in_memory(cells * cell_bytes):
        array = _place_in_memory(rows, scales)
    else:
        array = _place_in_scratch(rows, scales, [axis.chunk or 1 for axis in spec.dims])
    for scale in scales:
        if scale.labels is not None:
            array.coords[scale.dim.name] = model.labels(scale.dim, scale.labels)
    return array


def build(
    given: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    execution: Execution,
    spec: Schema | None,
    text: Text,
    dropping: bool = False,
) -> tuple[Array, int]:
    """Make an array of rows, and count the cells that they fill. `spec` was parsed from `text`.

    Unless `dropping`, every column must have a place in the array.
    """
    sources = {name: name for name in given.names}
    if spec:
        sources = _sources(spec, given.names, text, dropping)
    kinds = {name: given.field(source).type for name, source in sources.items()}
    declared = (spec and spec.attributes) or ()
    for column in declared:
        if column.type:
            word = text.piece(column.type_at, column.type_at + len(column.type))
            kinds[column.name] = types.parse_type(word, kinds[column.name])
    schema = pa.schema(kinds.items())
    rows = RowBuffer(schema, _conformed(batches, sources, schema), execution)
    for column in declared:
        if column.required and column.name in rows.with_nulls:
            raise text.error(f"{column.name} has missing values", column.at, InputError)
    if spec is None:
        return rows.numbered(Dimension(model.unused("i", kinds), rows.rows)), rows.rows
    return _place(rows, spec, text), rows.rows


def with_notes_of(array: Array, source: Array) -> Array:
    """Give an array the units and other notes that its attributes had in `source`."""
    attributes = dict(array.attributes)
    for name in attributes.keys() & source.names:
        attributes[name] = replace(attributes[name], notes=source.attribute(name).notes)
    return array.changed(attributes=attributes, notes=source.notes)


def redimension(array: Array, spec: Schema, text: Text, execution: Execution) -> Array:
    """Give an array's cells other dimensions. What `spec` leaves out is dropped."""
    columns = dict.fromkeys(_sources(spec, array.names, text, dropping=True).values())
    schema, batches = to_rows.read(array, execution, list(columns))
    result, _ = build(schema, batches, execution, spec, text, dropping=True)
    return with_notes_of(result, array)
