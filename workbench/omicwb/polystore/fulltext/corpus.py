"""Describe a text: typed rows under a key, in blocks, and an index of their words."""

import contextlib
import functools
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from omicwb.errors import InputError, UsageError, as_list
from omicwb.lake.arrow import frames
from omicwb.lake.arrow.frames import from_numpy
from omicwb.lake.fs import files
from omicwb.lake.scratch.spill import Spill
from omicwb.lake.scratch.temporary import scratch_folder
from omicwb.lake.stored import Columns
from omicwb.polystore.fulltext.index import TOKENIZER, Words
from omicwb.polystore.islands import Rows
from omicwb.polystore.tree import Condition

if TYPE_CHECKING:
    import pandas as pd


class Block(NamedTuple):
    """Some rows. `read` takes names of columns; `keys` are the least and the greatest, if known."""

    rows: int
    read: Callable[[list[str]], pa.Table]
    keys: tuple[Any, Any] | None = None

    def is_outside(self, low: Any, high: Any) -> bool:
        """Tell whether no key can lie from `low` to `high`. None is an open end."""
        if not self.keys:
            return False
        least, greatest = self.keys
        return bool((low is not None and greatest < low) or (high is not None and least > high))


def key_range(
    where: Sequence[Condition], column: str | None, low: Any = None, high: Any = None
) -> tuple[Any, Any]:
    """Cut a range to the values of `column` that may pass `where`. None is an open end."""
    for name, op, value in where:
        values = value if op == "in" else [value]
        if name != column or op == "!=":
            continue
        if "<" not in op:
            low = min(values) if low is None else max(low, min(values))
        if ">" not in op:
            high = max(values) if high is None else min(high, max(values))
    return low, high


@dataclass(frozen=True)
class Selection:
    """Rows that are worked out each time that they are read."""

    schema: pa.Schema
    batches: Callable[[], Iterator[pa.RecordBatch]]
    narrowed: "Callable[[Sequence[str], Sequence[Condition]], Selection] | None" = None
    """Less work for a reader that needs just these columns, of the rows that pass."""

    @contextlib.contextmanager
    def reading(self) -> Iterator[Rows]:
        """Give the schema and the batches."""
        yield self.schema, self.batches()

    def to_pandas(self) -> "pd.DataFrame":
        """Read all rows into a DataFrame."""
        return frames.to_pandas(pa.Table.from_batches(self.batches(), self.schema))


def columns_in(schema: pa.Schema, names: Columns) -> list[str]:
    """Spell names that are given in any letter case as `schema` does."""
    known = {name.lower(): name for name in schema.names}
    names = schema.names if names is None else as_list(names)
    if absent := [name for name in names if str(name).lower() not in known]:
        raise UsageError(f"there is no column {absent[0]!r}; there are {', '.join(schema.names)}")
    return list(dict.fromkeys(known[name.lower()] for name in names))


class Shape(NamedTuple):
    """A text's columns. With no `key`, rows go by number; a search gives `body` only if asked."""

    schema: pa.Schema
    key: str | None
    words: Words
    body: str | None = None

    @classmethod
    def of(
        cls, schema: pa.Schema, key: str | None = None, search: Columns = None, stem: bool = False
    ) -> "Shape":
        """Check a user's choice of the key and of the columns to search."""
        schema = frames.stored_schema(schema)
        key = key and columns_in(schema, key)[0]
        if key and not pa.types.is_integer(kind := schema.field(key).type) and kind != pa.string():
            raise UsageError(f"a key is text or a whole number, but {key} holds {kind}; cast it")
        texts = [field.name for field in schema if field.type == pa.string()]
        searched = columns_in(schema, search or texts)
        if others := [name for name in searched if name not in texts]:
            raise UsageError(f"only text can be searched; cast {others[0]} to text first")
        tokenizer = f"porter {TOKENIZER}" if stem else TOKENIZER
        return cls(schema, key, Words(tuple(searched), tokenizer))

    def checked(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Give batches the stored types, and refuse a missing key."""
        for batch in filter(len, batches):
            if self.key and batch[self.key].null_count:
                raise InputError(f"the key {self.key} has missing values; choose another, or none")
            yield frames.conform(batch, self.schema)


class Corpus:
    """A text, whether it is stored or temporary."""

    shape: Shape

    def blocks(self) -> contextlib.AbstractContextManager[list[Block]]:
        """Open the rows, as blocks in the order in which they were written."""
        raise NotImplementedError

    def index(self) -> sqlite3.Connection:
        """Open the index of the words."""
        raise NotImplementedError

    @property
    def schema(self) -> pa.Schema:
        """The columns of its rows."""
        return self.shape.schema

    def select(self, columns: Columns = None, where: Sequence[Condition] = ()) -> Selection:
        """Select the rows as they were written, but for blocks whose keys all fail `where`."""
        names, wanted = columns_in(self.schema, columns), key_range(where, self.shape.key)

        def batches() -> Iterator[pa.RecordBatch]:
            with self.blocks() as blocks:
                for block in blocks:
                    if not block.is_outside(*wanted):
                        yield from block.read(names).to_batches()

        return Selection(pa.schema(map(self.schema.field, names)), batches, self.select)

    def reading(self, columns: Columns = None) -> contextlib.AbstractContextManager[Rows]:
        """Give the schema and the batches of these columns, or of all."""
        return self.select(columns).reading()

    def to_pandas(self, columns: Columns = None) -> "pd.DataFrame":
        """Read these columns, or all, into a DataFrame."""
        return self.select(columns).to_pandas()

    def take(self, places: Any, names: list[str]) -> Iterator[pa.Table]:
        """Read the rows at ascending `places`, a block at a time."""
        with self.blocks() as blocks:
            starts = np.cumsum([0, *(block.rows for block in blocks)])
            cuts = np.searchsorted(places, starts)
            for at in np.flatnonzero(np.diff(cuts)):
                within = places[cuts[at] : cuts[at + 1]] - starts[at]
                yield blocks[at].read(names).take(from_numpy(within))


class Temporary(Corpus, contextlib.ExitStack):
    """The target of a cast. Only a search needs the index, so the first one builds it."""

    def __init__(self, shape: Shape, spill: Spill, scratch: files.PathLike | None) -> None:
        contextlib.ExitStack.__init__(self)
        self.shape, self._spill, self._scratch = shape, spill, scratch
        self._index: sqlite3.Connection | None = None

    def _read(self, at: int, names: Sequence[str]) -> pa.Table:
        return pa.Table.from_batches([self._spill.batch(at).select(names)])

    def blocks(self) -> contextlib.AbstractContextManager[list[Block]]:
        """Give a block for each batch of the cast."""
        sizes = enumerate(self._spill.sizes())
        blocks = [Block(rows, functools.partial(self._read, at)) for at, rows in sizes]
        return contextlib.nullcontext(blocks)

    def index(self) -> sqlite3.Connection:
        """Open the index, building it if this is the first search."""
        if self._index is None:
            folder = self.enter_context(index_folder(self._scratch))
            self._index = self.shape.words.build(f"{folder}/words.sqlite", self._spill)
            self.callback(self._index.close)
        return self._index


def index_folder(scratch: files.PathLike | None) -> contextlib.AbstractContextManager[str]:
    """Make a temporary folder on a local disk, which SQLite needs."""
    return scratch_folder(files.on_disk(scratch))
