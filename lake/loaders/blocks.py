"""Rows on their way through a load. A column that is the same in every row is held once."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.engine import connections
from omicwb.lake.loaders import texts

JSON_BYTES = 1 << 21  # of text, which stays in the cache until it is compressed
JSON_COLUMNS = 256  # in one query, since DuckDB plans wider ones in more than linear time


@dataclass(frozen=True)
class Block:
    values: dict[str, Any]
    """An array or a scalar for each column. Ids that repeat may be `texts.coded`."""
    rows: int

    @classmethod
    def of(cls, table: pa.Table) -> "Block":
        columns = zip(table.column_names, table.columns, strict=True)
        return cls({name: _once(x.combine_chunks()) for name, x in columns}, len(table))

    @functools.cached_property
    def arrays(self) -> dict[str, pa.Array]:
        return {name: x for name, x in self.values.items() if isinstance(x, pa.Array)}

    @property
    def types(self) -> dict[str, pa.DataType]:
        return {x: pa.string() if texts.is_coded(y) else y.type for x, y in self.values.items()}

    def __or__(self, values: Mapping[str, Any]) -> "Block":
        return Block(self.values | dict(values), self.rows)

    def __getitem__(self, rows: Any) -> "Block":
        """By a slice, or by row numbers."""
        if isinstance(rows, slice):
            taken = {name: x[rows] for name, x in self.arrays.items()}
            return Block(self.values | taken, len(range(self.rows)[rows]))
        rows = np.asarray(rows)
        taken = {name: texts.take(x, rows) for name, x in self.arrays.items()}
        return Block(self.values | taken, len(rows))

    def column(self, name: str) -> pa.Array:
        value = self.values[name]
        if isinstance(value, pa.Array):
            return texts.decoded(value)
        if pa.types.is_list(value.type):  # which `repeat` builds slowly
            return pa.repeat(value, 1).take(np.zeros(self.rows, np.int32))
        return pa.repeat(value, self.rows)

    def select(self, names: Sequence[str]) -> "Block":
        return Block({name: self.values[name] for name in names}, self.rows)

    def split(self, names: Sequence[str]) -> Iterator["Block"]:
        """A block for each combination of these columns' values."""
        name = next((x for x in names if x in self.arrays), None)
        if name is None:
            yield self
            return
        encoded = pc.dictionary_encode(self.column(name), null_encoding="encode")
        codes = encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
        order, ends = np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()
        for value, rows in zip(encoded.dictionary, np.split(order, ends[:-1]), strict=False):
            if len(rows):
                yield from (self | {name: value})[rows].split(names)

    def distinct(self, names: Sequence[str]) -> set[tuple[Any, ...]]:
        blocks = self.select(names).split(names)
        return {tuple(x.values[name].as_py() for name in names) for x in blocks}

    def json_lines(self) -> Iterator[Any]:
        """The rows as JSON Lines, a few at a time. Columns with no value are left out."""
        arrays = self.arrays
        same = {x: y.as_py() for x, y in self.values.items() if x not in arrays and y.is_valid}
        text = json.dumps(same, separators=(",", ":"), default=str)[1:-1]
        end = f"{',' * bool(arrays and same)}{text}}}\n"
        if not arrays:
            yield pa.py_buffer(f"{{{end}".encode() * self.rows)
            return
        if all(map(_needs_no_escapes, arrays.values())):
            fixed, cells, before = [], [], "{"
            for name, array in arrays.items():
                quote = '"' * (pa.types.is_string(array.type) or texts.is_coded(array))
                fixed.append(f"{before}{json.dumps(name)}:{quote}")
                cells.append(array if quote else pc.dictionary_encode(array))
                before = f"{quote},"
            yield from _filled([*fixed, before[:-1] + end], cells, self.rows)
        else:
            groups = list(_member_texts(self))
            yield from _filled(["{", *[","] * (len(groups) - 1), end], groups, self.rows)


def _member_texts(block: Block) -> Iterator[pa.Array]:
    """Write each row's members as JSON without the braces, for a few columns at a time."""
    names = list(block.arrays)
    for at in range(0, len(names), JSON_COLUMNS):
        some = names[at : at + JSON_COLUMNS]
        # A column may have the name that SQL has for its table, so the fields are listed.
        fields = ", ".join(f"{connections.literal(x)}: {connections.identifier(x)}" for x in some)
        rows = pa.table({name: block.column(name) for name in some})
        objects = query(f"SELECT to_json({{{fields}}})::VARCHAR FROM rows", rows)[0]
        encoded = objects.combine_chunks().cast(pa.binary())
        yield pc.binary_slice(encoded, 1, -1).view(pa.string())


def _filled(fixed: list[str], cells: list[pa.Array], rows: int) -> Iterator[Any]:
    """Each row's cells between the `fixed` texts. A coded cell is spelled once for all its rows."""
    words, picks = list[pa.Array](), list[Any]()
    count = 0

    def add(some: pa.Array, numbers: Any) -> None:
        nonlocal count
        picks.append(np.broadcast_to(numbers + count, rows))
        words.append(some)
        count += len(some)

    before = fixed[0]
    for array, after in zip(cells, fixed[1:], strict=True):
        if texts.is_coded(array) and 4 * len(array.dictionary) < rows:  # with the texts beside it
            spelled = array.dictionary.cast(pa.string())
            add(pc.binary_join_element_wise(before, spelled, after, ""), array.indices.to_numpy())
            after = ""
        else:
            if before:
                add(pa.array([before]), 0)
            coded = texts.is_coded(array)
            numbers = array.indices.to_numpy() if coded else np.arange(rows, dtype=np.int32)
            add(array.dictionary.cast(pa.string()) if coded else array, numbers)
        before = after
    if before:
        add(pa.array([before]), 0)
    every = pa.concat_arrays(words)
    step = max(JSON_BYTES // int(sum(x.nbytes / len(x) for x in words)), 1)
    grid = np.empty((step, len(picks)), np.uint32)
    for at in range(0, rows, step):
        some = grid[: rows - at]
        for i, numbers in enumerate(picks):
            some[:, i] = numbers[at : at + step]
        yield texts.letters_of(texts.take(every, some.ravel()))


def _needs_no_escapes(array: pa.Array) -> bool:
    if array.null_count:
        return False
    if texts.is_coded(array):
        return _needs_no_escapes(array.dictionary)
    if pa.types.is_string(array.type):
        letters = texts.letters_of(array)
        return not (letters.min(initial=32) < 32 or (letters == 34).any() or (letters == 92).any())
    if pa.types.is_floating(array.type):
        return bool(np.isfinite(array.to_numpy()).all())
    return bool(pa.types.is_integer(array.type) or pa.types.is_boolean(array.type))


def _once(array: pa.Array) -> Any:
    """The array's one value, if it has only one."""
    if not len(array):
        return array
    if pa.types.is_nested(array.type) or array.null_count:
        is_list = pa.types.is_list(array.type) and not array.null_count
        same = array.null_count == len(array) or (is_list and not len(array.flatten()))
    else:
        same = all(pc.all(pc.equal(x, array[0])).as_py() for x in (array[:64], array))
    return array[:1].take([0])[0] if same else array  # a copy, which lets the array be freed


def join(blocks: Sequence[Block]) -> Block:
    values = {}
    for name, first in blocks[0].values.items():
        each = [block.values[name] for block in blocks]
        if len(blocks) == 1 or all(isinstance(x, pa.Scalar) and x.equals(first) for x in each):
            values[name] = first
        else:
            values[name] = texts.concat(
                [x.values[name] if name in x.arrays else x.column(name) for x in blocks]
            )
    return Block(values, sum(block.rows for block in blocks))


def query(sql: str, rows: pa.Table, **params: Any) -> pa.Table:
    """Run SQL on one thread over a table named `rows`. `params` fill each `$name` that it has."""
    with connections.borrow(threads=1) as connection:
        connection.register("rows", rows)
        used = {name: value for name, value in params.items() if f"${name}" in sql}
        return connection.sql(sql, params=used or None).to_arrow_table()
