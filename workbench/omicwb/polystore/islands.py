"""What an engine gives the polystore, and where each engine is. Arrow is the only exchange."""

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, cast

from omicwb.errors import UsageError
from omicwb.lake.fs import files
from omicwb.lake.scratch import temporary as scratch
from omicwb.polystore.tree import Condition, Scope, Text

if TYPE_CHECKING:
    import pyarrow as pa

    from omicwb.lake.facade import Lake, Taxon
    from omicwb.lake.stored import LakeTable

Rows = tuple["pa.Schema", Iterator["pa.RecordBatch"]]

ENGINES = {
    "duckdb": "relational",
    "postgres": "postgres.engine",
    "array": "arrays.engine",
    "text": "text.engine",
    "stream": "streams.engine",
    "catalog": "catalog",
}
"""The module of this package that is each engine."""
ISLANDS = {
    "relational": "duckdb",
    "array": "array",
    "text": "text",
    "stream": "stream",
    "catalog": "catalog",
}
"""Each island's own engine."""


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

    def stored(self, name: str) -> "list[LakeTable]":
        """What the lake has under a name, one for each species. A run sees one commit of each."""
        if (name := name.lower()) not in self._stored:
            self._stored[name] = self.lake.tables(name, taxon=self.taxon) if "." in name else []
        return self._stored[name]

    def use(self, name: str) -> "list[LakeTable]":
        """As `stored`, for objects that the answer comes from."""
        self.used += (tables := self.stored(name))
        return tables

    def branch(self) -> "Context":
        """Another run, on the same commits of the same objects."""
        other = Context(self.lake, self.taxon, self.threads, self.memory, self.scratch)
        other._stored, other.given = self._stored, self.given
        return other

    def folder(self) -> str:
        """A new private folder for temporary objects, on a local disk."""
        is_remote = self.scratch is not None and files.is_remote(files.resolve(self.scratch))
        return self.enter_context(scratch.scratch_folder(None if is_remote else self.scratch))


class Inputs(Protocol):
    def __call__(self, name: str, at: int = 0) -> Any:
        """The cast or lake object that the text names at `at`, as a value of the asking engine."""


class Engine(Protocol):
    """A module with these functions. A *value* is whatever the engine likes, such as a Dataset.

    Values may be lazy, and need last only as long as their context. A module's `KINDS`, if
    any, are other kinds of lake object that its `open` takes without a cast.
    """

    def open(self, stored: "LakeTable", context: Context) -> Any:
        """The value of a lake object whose kind is this engine's name."""

    def run(self, scope: Scope, inputs: Inputs, context: Context) -> Any:
        """The value of `scope.text`. Faults in it are raised as `scope.text.error(cause, at)`."""

    def names(self, text: Text) -> list[str]:
        """The casts and lake objects that native text reads."""

    def read(
        self,
        value: Any,
        context: Context,
        columns: Sequence[str] | None = None,
        where: Sequence[Condition] = (),
    ) -> contextlib.AbstractContextManager[Rows]:
        """The reader. `columns` and `where` are hints: it may give more columns and rows."""

    def write(
        self, rows: "pa.RecordBatchReader", schema: Text | None, context: Context
    ) -> tuple[Any, int]:
        """The writer: takes all of `rows` into a temporary value, or refuses with an InputError.

        Also returns how many rows the engine now holds, by its own count.
        """

    def save(
        self,
        rows: "pa.RecordBatchReader",
        schema: Text | None,
        context: Context,
        name: str,
        **options: Any,
    ) -> "LakeTable":
        """As `write`, but into the lake. `options` include `force`, `version` and `provenance`."""


def engine(name: str) -> Engine:
    """An engine, or an island's own, imported on first use."""
    if (name := ISLANDS.get(name, name)) not in ENGINES:
        known = ", ".join(x for x in ISLANDS if x != "catalog")
        raise UsageError(f"there is no island {name!r}; choose from {known}")
    return cast(Engine, importlib.import_module(f"{__package__}.{ENGINES[name]}"))


def home(stored: "LakeTable") -> str:
    """The engine that holds a lake object."""
    return stored.kind if stored.kind in ENGINES else "duckdb"
