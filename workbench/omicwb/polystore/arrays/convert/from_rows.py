"""The Arrow writer: rows become cells. Casts and redimension both come here."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pyarrow as pa

from omicwb.errors import InputError
from omicwb.polystore.arrays import blocks, model
from omicwb.polystore.arrays.blocks import Block, Column, Values
from omicwb.polystore.arrays.model import Array, Attribute, Dimension, Held
from omicwb.polystore.arrays.plans import Means
from omicwb.polystore.arrays.spill import Piece, Pile, Spilled, collect
from omicwb.polystore.tree import Text

if TYPE_CHECKING:
    from omicwb.polystore.arrays.syntax import Axis, Schema

MOST_CELLS = 100_000_000
MOST_CELLS_A_ROW = 100
"""An array is dense, so one past both limits is nearly all gaps, and probably a mistake."""
PLACE = "\0place"


def _sources(spec: "Schema", given: list[str], text: Text, dropping: bool) -> dict[str, str]:
    """The column that each attribute comes from, and each dimension that has one."""
    names = [x.name for x in spec.dims] + [x.name for x in spec.attributes or ()]
    found = {x: model.match(x, given) for x in names}
    spare = [x for x in given if x not in found.values()]
    lacking = [x for x in spec.attributes or () if not found[x.name]]
    counted = [x for x in spec.dims if not found[x.name]]
    if spec.attributes is None:
        found |= {x: x for x in spare}
    elif not dropping and len(spare) == len(lacking):
        found |= {x.name: y for x, y in zip(lacking, spare, strict=True)}
    elif lacking or not dropping:
        cause = f"there is no {lacking[0].name}" if lacking else f"the schema lacks {spare[0]}"
        at = lacking[0].at if lacking else counted[0].at if counted else 0
        raise text.error(f"{cause}; the rows have {', '.join(given)}", at)
    # Only bounds, or standing alone beside listed attributes, tell a row number from a slip.
    for axis in counted:
        if axis is not counted[0] or not (
            axis.numbered or (len(spec.dims) == 1 and spec.attributes)
        ):
            cause = f"there is no {axis.name}; the rows have {', '.join(given)}"
            raise text.error(f"{cause}, and one dimension such as i=0:* may number them", axis.at)
    return {x: y for x, y in found.items() if y}


def _conformed(
    batches: Iterable[pa.RecordBatch], sources: Mapping[str, str], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        columns = [blocks.without_nan(batch[x]) for x in sources.values()]
        for at, field in enumerate(schema):
            if columns[at].type != field.type:
                from omicwb.polystore.types import exact

                columns[at] = blocks.without_nan(exact(columns[at], field.type, field.name))
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


@dataclass(frozen=True)
class _Scale:
    """How the values of a column become positions along a dimension."""

    dim: Dimension
    labels: pa.Array | None = None
    counts_rows: bool = False

    def positions(self, rows: pa.Table, first: int) -> Values:
        import pyarrow.compute as pc

        if self.counts_rows:
            return np.arange(first, first + len(rows))
        if self.labels is None:
            numbers = blocks.raw(rows[self.dim.name]).astype(np.int64, copy=False)
            return numbers - self.dim.low if self.dim.low else numbers
        return blocks.raw(pc.index_in(_label(rows[self.dim.name]), self.labels))

    def describe(self, at: int) -> str:
        return f"{self.dim.name}={self.dim.low + at if self.labels is None else self.labels[at]}"


def _label(column: Column) -> Column:
    """-0.0 and 0.0 are one label."""
    is_float = pa.types.is_floating(column.type)
    return blocks.arrow(blocks.raw(column) + 0, column.type) if is_float else column


def _labelled(axis: "Axis", pile: Pile, text: Text) -> _Scale:
    import pyarrow.compute as pc

    kind = pile.schema.field(axis.name).type
    if pa.types.is_nested(kind):
        raise text.error(f"{axis.name} holds {kind}, which cannot label a dimension", axis.at)
    found = [pc.unique(_label(x[axis.name])) for x in pile.runs()]
    labels = pc.unique(blocks.joined(found, kind)).sort()
    if axis.high is not None and len(labels) > axis.high - (axis.low or 0) + 1:
        cause = f"{axis.name} has {len(labels):,} labels, more than its bounds allow"
        raise text.error(f"{cause}; write it without bounds", axis.at, InputError)
    return _Scale(Dimension(axis.name, len(labels)), labels)


def _scale(axis: "Axis", pile: Pile, text: Text) -> _Scale:
    if counts_rows := axis.name not in pile.nulls:
        least = axis.low or 0
        most = least + pile.rows - 1
    elif pile.nulls[axis.name]:
        cause = f"{axis.name} has missing values, and such rows have no cell; filter them out first"
        raise text.error(cause, axis.at, InputError)
    elif not axis.numbered or not pa.types.is_integer(pile.schema.field(axis.name).type):
        return _labelled(axis, pile, text)
    else:
        ends = [
            (int(x.min()), int(x.max())) for y in pile.runs() for x in [blocks.raw(y[axis.name])]
        ]
        least = min((x for x, _ in ends), default=axis.low or min(axis.high or 0, 0))
        most = max((x for _, x in ends), default=least - 1)
    low = least if axis.low is None else axis.low
    high = max(most, low - 1) if axis.high is None else axis.high
    if least < low or most > min(high, (1 << 63) - 1):
        cause = f"{axis.name} goes from {least} to {most}, which is outside its bounds"
        raise text.error(f"{cause}; widen them, or write *:*", axis.at, InputError)
    return _Scale(Dimension(axis.name, high - low + 1, low), counts_rows=counts_rows)


def numbered(pile: Pile, dim: Dimension) -> Array:
    """A cell for each row, in order."""
    if pile.table is not None:
        return Held(
            [dim], Block((pile.rows,), dict(zip(pile.nulls, pile.table.columns, strict=True)))
        )
    buckets = {at: [piece] for at, piece in enumerate(pile.pieces)}
    return Spilled([dim], (pile.edges,), attributes_of(pile), pile.folder, buckets)


def attributes_of(pile: Pile, dims: Sequence[Dimension] = ()) -> dict[str, Attribute]:
    names = {x.name for x in dims}
    return {
        x.name: Attribute(x.type, pile.nulls[x.name]) for x in pile.schema if x.name not in names
    }


def _repeated(places: Values) -> int | None:
    counts = np.bincount(places, minlength=1)
    return int(counts.argmax()) if counts.max() > 1 else None


def _repeated_in(pieces: Sequence[Piece]) -> int | None:
    return _repeated(blocks.raw(collect(pieces, {PLACE: pa.int64()}).columns[PLACE]))


def _collide(scales: Sequence[_Scale], cell: Iterable[Any]) -> NoReturn:
    place = ", ".join(x.describe(int(y)) for x, y in zip(scales, cell, strict=True))
    raise InputError(
        f"several rows fall in the cell {place}; add a dimension that tells them apart, or"
        " aggregate them first"
    )


def _flat(positions: Iterable[Values], sizes: Iterable[Any]) -> Values:
    (flat, _), *rest = zip(positions, sizes, strict=True)
    for inner, size in rest:
        flat = flat.astype(np.int64, copy=False) * size
        flat += inner
    return flat.astype(np.int64, copy=False)


def _in_memory(table: pa.Table, scales: Sequence[_Scale], names: Iterable[str]) -> Array:
    shape = tuple(x.dim.size for x in scales)
    places = _flat((x.positions(table, 0) for x in scales), shape)
    block = Block(shape, {x: table[x] for x in names})
    if len(places) != block.size or not (places[1:] > places[:-1]).all():
        block = blocks.scatter(block, places, shape)
    if block.count < len(table):
        _collide(scales, np.unravel_index(_repeated(places) or 0, shape))
    return Held([x.dim for x in scales], block)


def _scatter(rows: Block, shape: tuple[int, ...]) -> Block:
    return blocks.scatter(rows, blocks.raw(rows.columns.pop(PLACE)), shape)


def _in_scratch(pile: Pile, scales: Sequence[_Scale], units: Sequence[int]) -> Array:
    dims, shape = [x.dim for x in scales], [x.dim.size for x in scales]
    attributes = attributes_of(pile, dims)
    most = model.cells_within(pile.means, pile.schema.types, len(attributes))
    steps = model.chunk_shape(shape, len(attributes), units, most)
    edges, first = model.edges_of(shape, steps), 0
    grid = [len(x) - 1 for x in edges]

    def route(rows: pa.Table) -> tuple[pa.Table, Values]:
        nonlocal first
        split = (np.divmod(x.positions(rows, first), y) for x, y in zip(scales, steps, strict=True))
        chunks, inner = zip(*split, strict=True)
        places = _flat(inner, (np.diff(x)[y] for x, y in zip(edges, chunks, strict=True)))
        first += len(rows)
        kept = rows.select(list(attributes)).append_column(PLACE, blocks.arrow(places))
        return kept, _flat(chunks, grid)

    buckets, _ = pile.deal(route)
    folder = pile.folder
    checks = pile.means.each(
        lambda plan, x: plan.add(_repeated_in, x),
        buckets.values(),
        pile.rows,
        [folder.url],
        "Checking",
    )
    for number, place in zip(buckets, checks, strict=True):
        if place is not None:
            chunk = [
                x[y : y + 2] for x, y in zip(edges, np.unravel_index(number, grid), strict=True)
            ]
            inner = np.unravel_index(place, [y - x for x, y in chunk])
            _collide(scales, (x[0] + y for x, y in zip(chunk, inner, strict=True)))
    array = Spilled(dims, edges, attributes, folder, buckets, _scatter, {PLACE: pa.int64()})
    return array.changed(sparse=pile.rows < array.size)


def _placed(pile: Pile, spec: "Schema", text: Text) -> Array:
    scales = [_scale(x, pile, text) for x in spec.dims]
    cells = math.prod(x.dim.size for x in scales)
    if len(scales) == 1 and scales[0].counts_rows and cells == pile.rows:
        return numbered(pile, scales[0].dim)
    if max(cells, *(x.dim.size for x in scales)) > max(MOST_CELLS, MOST_CELLS_A_ROW * pile.rows):
        sizes = " by ".join(f"{x.dim.size:,} {x.dim.name}" for x in scales)
        cause = f"{sizes} are too many cells for {pile.rows:,} rows"
        remedy = "use fewer dimensions, or leave out bounds so that only labels in use get cells"
        raise text.error(f"{cause}; {remedy}", spec.dims[0].at, InputError)
    if pile.table is not None and pile.means.holds(cells * (8 + pile.bytes / max(pile.rows, 1))):
        array = _in_memory(pile.table, scales, attributes_of(pile, [x.dim for x in scales]))
        array.attributes = attributes_of(pile, array.dims)  # gaps are not nulls
    else:
        array = _in_scratch(pile, scales, [x.chunk or 1 for x in spec.dims])
    array.coords = {
        x.dim.name: model.labels(x.dim, x.labels) for x in scales if x.labels is not None
    }
    return array


def build(
    given: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    means: Means,
    spec: "Schema | None" = None,
    text: Text = Text(""),  # noqa: B008
    dropping: bool = False,
) -> tuple[Array, int]:
    """The array, and how many cells of it are not empty. `spec` is as parsed from `text`.

    Unless `dropping`, every column must have a place in it.
    """
    sources = _sources(spec, given.names, text, dropping) if spec else {x: x for x in given.names}
    types = {x: given.field(y).type for x, y in sources.items()}
    declared = (spec and spec.attributes) or ()
    for column in declared:
        if column.type:
            from omicwb.polystore.types import parse_type

            word = text.piece(column.type_at, column.type_at + len(column.type))
            types[column.name] = parse_type(word, types[column.name])
    schema = pa.schema(types.items())
    pile = Pile(schema, _conformed(batches, sources, schema), means)
    for column in declared:
        if column.required and pile.nulls[column.name]:
            raise text.error(f"{column.name} has missing values", column.at, InputError)
    if spec is None:
        return numbered(pile, Dimension(model.unused("i", types), pile.rows)), pile.rows
    return _placed(pile, spec, text), pile.rows


def noted(array: Array, source: Array) -> Array:
    """`array`, with the units and other notes that its attributes had in `source`."""
    attributes = {
        x: replace(y, notes=source.attribute(x).notes) if x in source.names else y
        for x, y in array.attributes.items()
    }
    return array.changed(attributes=attributes, notes=source.notes)


def redimension(array: Array, spec: "Schema", text: Text, means: Means) -> Array:
    from omicwb.polystore.arrays.convert.to_rows import read

    columns = list(dict.fromkeys(_sources(spec, array.names, text, True).values()))
    return noted(build(*read(array, means, columns), means, spec, text, True)[0], array)
