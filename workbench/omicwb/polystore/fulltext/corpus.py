"""A text: typed rows under a key, in blocks, and an index of their words."""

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
from omicwb.lake.scratch.temporary import scratch_folder
from omicwb.lake.stored import Columns
from omicwb.polystore import spool
from omicwb.polystore.fulltext.index import TOKENIZER, Words
from omicwb.polystore.islands import Rows
from omicwb.polystore.tree import Condition

if TYPE_CHECKING:
    import pandas as pd


class Block(NamedTuple):
    """`read` takes names of columns. `keys` are the least and the greatest, if known."""

    rows: int
    read: Callable[[list[str]], pa.Table]
    keys: tuple[Any, Any] | None = None

    def is_outside(self, low: Any, high: Any) -> bool:
        keys = self.keys
        return bool(
            keys and ((low is not None and keys[1] < low) or (high is not None and keys[0] > high))
        )


def ends(
    where: Sequence[Condition], column: str | None, low: Any = None, high: Any = None
) -> tuple[Any, Any]:
    """A range, cut to the values of `column` that may pass `where`. None is an open end."""
    lows, highs = [low] * (low is not None), [high] * (high is not None)
    for _, op, value in (x for x in where if x.column == column):
        values = value if op == "in" else [value]
        lows += [min(values)] * ("<" not in op)
        highs += [max(values)] * (">" not in op)
    return max(lows, default=None), min(highs, default=None)


@dataclass(frozen=True)
class Found:
    """Rows that are worked out each time that they are read."""

    schema: pa.Schema
    batches: Callable[[], Iterator[pa.RecordBatch]]
    narrowed: "Callable[[Sequence[str], Sequence[Condition]], Found] | None" = None
    """Less work for a reader that needs just these columns, of the rows that pass."""

    @contextlib.contextmanager
    def reading(self) -> Iterator[Rows]:
        yield self.schema, self.batches()

    def to_pandas(self) -> "pd.DataFrame":
        return frames.to_pandas(pa.Table.from_batches(self.batches(), self.schema))


def columns_in(schema: pa.Schema, names: Columns) -> list[str]:
    """Names in any letter case, as `schema` spells them."""
    known = {name.lower(): name for name in schema.names}
    names = schema.names if names is None else as_list(names)
    if absent := [x for x in names if str(x).lower() not in known]:
        raise UsageError(f"there is no column {absent[0]!r}; there are {', '.join(schema.names)}")
    return list(dict.fromkeys(known[name.lower()] for name in names))


class Shape(NamedTuple):
    """With no `key`, a row's key is its number. A search gives the `body` only if asked."""

    schema: pa.Schema
    key: str | None
    words: Words
    body: str | None = None

    @classmethod
    def of(
        cls, schema: pa.Schema, key: str | None = None, search: Columns = None, stem: bool = False
    ) -> "Shape":
        schema = frames.stored_schema(schema)
        key = key and columns_in(schema, key)[0]
        if key and not pa.types.is_integer(kind := schema.field(key).type) and kind != pa.string():
            raise UsageError(f"a key is text or a whole number, but {key} holds {kind}; cast it")
        texts = [x.name for x in schema if x.type == pa.string()]
        searched = columns_in(schema, search or texts)
        if others := [x for x in searched if x not in texts]:
            raise UsageError(f"only text can be searched; cast {others[0]} to text first")
        return cls(schema, key, Words(tuple(searched), "porter " * stem + TOKENIZER))

    def checked(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            if self.key and batch[self.key].null_count:
                raise InputError(f"the key {self.key} has missing values; choose another, or none")
            yield frames.conform(batch, self.schema)


class Corpus:
    shape: Shape

    def blocks(self) -> contextlib.AbstractContextManager[list[Block]]:
        raise NotImplementedError

    def index(self) -> sqlite3.Connection:
        raise NotImplementedError

    @property
    def schema(self) -> pa.Schema:
        return self.shape.schema

    def select(self, columns: Columns = None, where: Sequence[Condition] = ()) -> Found:
        """The rows as they were written, but for blocks whose keys all fail `where`."""
        names, wanted = columns_in(self.schema, columns), ends(where, self.shape.key)

        def batches() -> Iterator[pa.RecordBatch]:
            with self.blocks() as blocks:
                for block in (x for x in blocks if not x.is_outside(*wanted)):
                    yield from block.read(names).to_batches()

        return Found(pa.schema(map(self.schema.field, names)), batches, self.select)

    def reading(self, columns: Columns = None) -> contextlib.AbstractContextManager[Rows]:
        return self.select(columns).reading()

    def to_pandas(self, columns: Columns = None) -> "pd.DataFrame":
        return self.select(columns).to_pandas()

    def take(self, places: Any, names: list[str]) -> Iterator[pa.Table]:
        """The rows at ascending `places`, a block at a time."""
        with self.blocks() as blocks:
            starts = np.cumsum([0, *(block.rows for block in blocks)])
            cuts = np.searchsorted(places, starts)
            for at in np.flatnonzero(np.diff(cuts)):
                some = places[cuts[at] : cuts[at + 1]] - starts[at]
                yield blocks[at].read(names).take(from_numpy(some))


class Temporary(Corpus, contextlib.ExitStack):
    """The target of a cast. Only a search needs the index, so the first one builds it."""

    def __init__(
        self,
        shape: Shape,
        batches: Iterable[pa.RecordBatch],
        scratch: files.PathLike | None = None,
        memory: int | str | None = None,
    ) -> None:
        contextlib.ExitStack.__init__(self)
        self.shape, self._scratch = shape, scratch
        self._index: sqlite3.Connection | None = None
        with contextlib.ExitStack() as failing:
            self._held = failing.enter_context(spool.Spool(scratch, memory))
            self._held.extend(shape.checked(batches))
            self.push(failing.pop_all())
        self.rows = sum(self._held.sizes)

    def _read(self, at: int, names: Sequence[str]) -> pa.Table:
        return pa.Table.from_batches([self._held.batch(at).select(names)])

    def blocks(self) -> contextlib.AbstractContextManager[list[Block]]:
        sizes = enumerate(self._held.sizes)
        return contextlib.nullcontext(
            [Block(n, functools.partial(self._read, x)) for x, n in sizes]
        )

    def index(self) -> sqlite3.Connection:
        if self._index is None:
            folder = self.enter_context(index_folder(self._scratch))
            self._index = self.shape.words.build(f"{folder}/words.sqlite", self._held)
            self.callback(self._index.close)
        return self._index


def index_folder(scratch: files.PathLike | None) -> contextlib.AbstractContextManager[str]:
    """SQLite needs a local disk."""
    with spool.writing():
        return scratch_folder(spool.local_folder(scratch))
