"""Declare the engines, and what each gives the polystore. Arrow is the only exchange."""

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import pyarrow as pa

from omicwb.clusters.resources import Resources
from omicwb.errors import UsageError
from omicwb.lake.fs import files
from omicwb.lake.scratch.spill import Spill
from omicwb.lake.scratch.temporary import scratch_folder
from omicwb.polystore.tree import Condition, Scope, Text

if TYPE_CHECKING:
    from omicwb.lake.catalog import Taxon
    from omicwb.lake.facade import Lake
    from omicwb.lake.stored import LakeTable

Rows = tuple[pa.Schema, Iterator[pa.RecordBatch]]

CAST_IN_MEMORY = 64 << 20
CAST_MEMORY_SHARE = 1 / 32  # of a limit on memory, since a query may have many casts


class Declaration(NamedTuple):
    """All that the parser, the executor and `bdcatalog` know of an engine."""

    module: str
    """The module of this package that has the functions of `Engine`."""
    island: str
    scope: str
    """The word that opens a query for it."""
    language: str
    storage: str


ENGINES = {
    "duckdb": Declaration("relational", "relational", "bdrel", "SQL", "DuckDB over Parquet"),
    "postgres": Declaration(
        "postgres_engine.engine", "relational", "bdpostgres", "SQL", "PostgreSQL through ADBC"
    ),
    "array": Declaration(
        "arrays.engine", "array", "bdarray", "array operators", "xarray and Dask over Zarr"
    ),
    "text": Declaration(
        "fulltext.engine", "text", "bdtext", "scans and searches", "SQLite with FTS5"
    ),
    "stream": Declaration(
        "streams.engine", "stream", "bdstream", "procedures", "DuckDB over appended Parquet"
    ),
    "catalog": Declaration("catalog", "catalog", "bdcatalog", "SQL", ""),
}
"""Each engine, by the name that is also the `kind` of the objects that it stores."""


def _own_engines() -> dict[str, str]:
    own: dict[str, str] = {}
    for name, declared in ENGINES.items():
        own.setdefault(declared.island, name)
    return own


ISLANDS = _own_engines()
"""Each island's own engine, which is the first that is declared for it."""
TARGETS = tuple(island for island, name in ISLANDS.items() if ENGINES[name].storage)
"""The islands that rows can be cast to."""


def cast_spill(scratch: files.PathLike | None = None, memory: int | str | None = None) -> Spill:
    """Make a place for the rows of one cast, which stay in memory while they are few."""
    limit = Resources.given(memory=memory).limit
    room = CAST_IN_MEMORY if limit is None else min(CAST_IN_MEMORY, limit * CAST_MEMORY_SHARE)
    return Spill(scratch, int(room))


class Context(contextlib.ExitStack):
    """One run of a query. What is entered here is closed after the last row, or after a failure."""

    def __init__(
        self,
        lake: "Lake",
        taxon: "Taxon" = None,
        threads: int | None = None,
        memory: int | str | None = None,
        scratch: files.PathLike | None = None,
    ) -> None:
        super().__init__()
        self.lake, self.taxon = lake, taxon
        self.threads, self.memory, self.scratch = threads, memory, scratch
        self.used: list[LakeTable] = []
        self._stored: dict[str, list[LakeTable]] = {}
        self.given: dict[str, Any] = {}
        """The caller's own DataFrames and Datasets, by the name that any scope knows them by."""
        self.shared: dict[Any, Any] = {}
        """For engines to keep what lasts a run, such as a connection."""

    @property
    def resources(self) -> Resources:
        """The threads and memory for the work that this process does itself."""
        return Resources.given(self.threads, self.memory)

    def stored(self, name: str) -> "list[LakeTable]":
        """Find what the lake has under a name, one for each species. A run sees one commit."""
        name = name.lower()
        if name not in self._stored:
            self._stored[name] = self.lake.tables(name, taxon=self.taxon) if "." in name else []
        return self._stored[name]

    def pin(self, found: "dict[str, list[LakeTable]]") -> None:
        """See these commits under their names, whatever the lake has by now."""
        self._stored |= found

    def use(self, name: str) -> "list[LakeTable]":
        """Find objects as `stored` does, and note that the answer comes from them."""
        tables = self.stored(name)
        self.used += tables
        return tables

    def branch(self) -> "Context":
        """Start another run, on the same commits of the same objects."""
        other = Context(self.lake, self.taxon, self.threads, self.memory, self.scratch)
        other._stored, other.given = self._stored, self.given
        return other

    def folder(self) -> str:
        """Make a private folder for temporary objects, on a local disk."""
        return self.enter_context(scratch_folder(files.on_disk(self.scratch)))

    def keep(self, rows: pa.RecordBatchReader) -> Spill:
        """Keep rows for as long as the run lasts, so that they can be read again."""
        spill = self.enter_context(cast_spill(self.scratch, self.memory))
        spill.extend(rows)
        return spill


class Inputs(Protocol):
    """How an engine asks for what its query names."""

    def __call__(self, name: str, at: int = 0) -> Any:
        """Get the cast or lake object that the text names at `at`, as the asking engine's value."""


class Engine(Protocol):
    """A module with these functions. A *value* is whatever the engine likes, such as a Dataset.

    Values may be lazy, and need last only as long as their context. A module's `KINDS`, if
    any, are other kinds of lake object that its `open` takes without a cast.
    """

    def open(self, stored: "LakeTable", context: Context) -> Any:
        """Open a lake object whose kind is this engine's name."""

    def run(self, scope: Scope, inputs: Inputs, context: Context) -> Any:
        """Evaluate `scope.text`. Faults in it are raised as `scope.text.error(cause, at)`."""

    def names(self, text: Text) -> list[str]:
        """List the casts and lake objects that native text reads."""

    def read(
        self,
        value: Any,
        context: Context,
        columns: Sequence[str] | None = None,
        where: Sequence[Condition] = (),
    ) -> contextlib.AbstractContextManager[Rows]:
        """Read a value's rows. `columns` and `where` are hints: it may give more than they ask."""

    def write(
        self, rows: pa.RecordBatchReader, schema: Text | None, context: Context
    ) -> tuple[Any, int]:
        """Take all of `rows` into a temporary value, or refuse with an InputError.

        Also returns how many rows the engine now holds, by its own count.
        """

    def save(
        self,
        rows: pa.RecordBatchReader,
        schema: Text | None,
        context: Context,
        name: str,
        **options: Any,
    ) -> "LakeTable":
        """Store rows in the lake. `options` include `force`, `version` and `provenance`."""


def engine(name: str) -> Engine:
    """Import an engine by its name, or an island's own engine by the island's."""
    name = ISLANDS.get(name, name)
    if name not in ENGINES:
        raise UsageError(f"there is no island {name!r}; choose from {', '.join(TARGETS)}")
    return cast(Engine, importlib.import_module(f"{__package__}.{ENGINES[name].module}"))


def home(stored: "LakeTable") -> str:
    """Name the engine that holds a lake object."""
    return stored.kind if stored.kind in ENGINES else "duckdb"
