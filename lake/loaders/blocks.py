"""Hold rows on their way through a load. A column that is the same in every row is held once."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.clusters.resources import Resources
from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections
from omicwb.lake.loaders import texts

_FIRST_ROWS = 64  # which show at once that most columns vary


@dataclass(frozen=True)
class Block:
    """Some rows, as named columns. `block | columns` adds or replaces columns."""

    values: dict[str, Any]
    """An array or a scalar for each column. Ids that repeat may be `texts.coded`."""
    rows: int

    @classmethod
    def of(cls, table: pa.Table) -> "Block":
        """Make a block of a table, finding the columns that have one value."""
        columns = zip(table.column_names, table.columns, strict=True)
        return cls(
            {name: _scalar_if_constant(column.combine_chunks()) for name, column in columns},
            len(table),
        )

    @functools.cached_property
    def arrays(self) -> dict[str, pa.Array]:
        """The columns that have a value for each row."""
        return {name: value for name, value in self.values.items() if isinstance(value, pa.Array)}

    @property
    def constants(self) -> dict[str, Any]:
        """The columns that have one value."""
        return {name: value for name, value in self.values.items() if name not in self.arrays}

    @property
    def types(self) -> dict[str, pa.DataType]:
        """The type of each column, once decoded."""
        return {
            name: pa.string() if texts.is_coded(value) else value.type
            for name, value in self.values.items()
        }

    def __or__(self, values: Mapping[str, Any]) -> "Block":
        return Block(self.values | dict(values), self.rows)

    def __getitem__(self, rows: Any) -> "Block":
        """Take rows by a slice, or by their numbers."""
        if isinstance(rows, slice):
            taken = {name: array[rows] for name, array in self.arrays.items()}
            return Block(self.values | taken, len(range(self.rows)[rows]))
        rows = np.asarray(rows)
        taken = {name: texts.take(array, rows) for name, array in self.arrays.items()}
        return Block(self.values | taken, len(rows))

    def column(self, name: str) -> pa.Array:
        """Give any column as a plain array."""
        value = self.values[name]
        if isinstance(value, pa.Array):
            return texts.decoded(value)
        if pa.types.is_list(value.type):  # which `repeat` builds slowly
            return pa.repeat(value, 1).take(np.zeros(self.rows, np.int32))
        return pa.repeat(value, self.rows)

    def select(self, names: Sequence[str]) -> "Block":
        """Keep only these columns."""
        return Block({name: self.values[name] for name in names}, self.rows)

    def split(self, names: Sequence[str]) -> Iterator["Block"]:
        """Split into a block for each combination of these columns' values."""
        name = next((x for x in names if x in self.arrays), None)
        if name is None:
            yield self
            return
        encoded = pc.dictionary_encode(self.column(name), null_encoding="encode")
        codes = encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
        order = np.argsort(codes, kind="stable")
        ends = np.bincount(codes).cumsum()
        for value, rows in zip(encoded.dictionary, np.split(order, ends[:-1]), strict=False):
            if len(rows):
                yield from (self | {name: value})[rows].split(names)

    def distinct(self, names: Sequence[str]) -> set[tuple[Any, ...]]:
        """Find the combinations of values that these columns have."""
        blocks = self.select(names).split(names)
        return {tuple(block.values[name].as_py() for name in names) for block in blocks}


def _scalar_if_constant(array: pa.Array) -> Any:
    """Give an array's one value, or else the array."""
    if not len(array):
        return array
    if pa.types.is_nested(array.type) or array.null_count:
        is_list = pa.types.is_list(array.type) and not array.null_count
        same = array.null_count == len(array) or (is_list and not len(array.flatten()))
    else:
        same = all(pc.all(pc.equal(x, array[0])).as_py() for x in (array[:_FIRST_ROWS], array))
    return array[:1].take([0])[0] if same else array  # a copy, which lets the array be freed


def join(blocks: Sequence[Block]) -> Block:
    """Join blocks that have the same columns, one below the other."""
    values = {}
    for name, first in blocks[0].values.items():
        parts = (block.values[name] for block in blocks)
        if len(blocks) == 1 or all(isinstance(x, pa.Scalar) and x.equals(first) for x in parts):
            values[name] = first
        else:
            arrays = [x.arrays[name] if name in x.arrays else x.column(name) for x in blocks]
            values[name] = texts.concat(arrays)
    return Block(values, sum(block.rows for block in blocks))


def query(sql: str, rows: pa.Table, **params: Any) -> pa.Table:
    """Run SQL on one thread over a table named `rows`. `params` fill each `$name` that it has."""
    with connections.borrow(Resources(1)) as connection:
        # Given a table, DuckDB would import Arrow's datasets, and they pandas.
        connection.register("rows", frames.Stream(rows.schema, rows.to_batches))
        used = {name: value for name, value in params.items() if f"${name}" in sql}
        return connection.sql(sql, params=used or None).to_arrow_table()
