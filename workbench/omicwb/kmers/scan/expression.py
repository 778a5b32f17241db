"""Offer set operations and lazy counts as Dask collections."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

from dask.base import tokenize
from dask.delayed import Delayed

from omicwb.clusters.graphs.collection import Collection, as_delayed
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.kmers.model.spec import KmerCodec
from omicwb.kmers.model.stored import KIND, StoredKmers
from omicwb.kmers.scan.formula import Formula
from omicwb.kmers.scan.lazy_output import LazyOutput, identity_of, refer_to
from omicwb.kmers.scan.operand import Operand
from omicwb.kmers.scan.operations import (
    COMBINING,
    IDENTITY,
    Combination,
    combine,
    limit,
    write_result,
)
from omicwb.kmers.scan.placement import AnyTable, PendingTable, align_in, aligned, common_spec
from omicwb.kmers.shuffle import repartition
from omicwb.lake.fs.files import PathLike, is_remote, redact
from omicwb.lake.scratch.temporary import default_parent, with_access_check
from omicwb.lake.store.commit import Commit
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.parts import Destination
from omicwb.lake.store.table import Table

TableType = TypeVar("TableType", bound=StoredKmers)


def likely_rows(tables: Sequence[AnyTable]) -> int:
    """Add up the tables' rows, with a guess for each that is not made yet."""
    return sum(
        table.likely_rows if isinstance(table, PendingTable) else len(table) for table in tables
    )


def _align_and_write(
    formula: Formula, runner: Runner, destination: Destination, scratch: str, *tables: StoredKmers
) -> Manifest:
    placed = align_in(scratch, tables, common_spec(tables), runner)
    return write_result(formula, tables, placed, runner, destination)


class Expression(Combination, Operand["Expression[TableType]"], Collection, Generic[TableType]):
    """A table that is not made yet: set operations, or a count with `compute=False`.

    `save` runs all its operations in one pass over the tables. It is also a Dask collection,
    whose `compute` gives a `KmerTable`.
    """

    def __init__(self, combination: Combination, table_type: type[TableType]) -> None:
        """`table_type` is `KmerTable`, which is passed in because it makes expressions itself."""
        super().__init__(combination.formula, combination.tables)
        self._table_type = table_type
        self.codec = KmerCodec(self.k, self.alphabet, self.canonical)

    @classmethod
    def of(cls, table: AnyTable, table_type: type[TableType]) -> "Expression[TableType]":
        """Make the expression that stands for one table."""
        return cls(Combination(IDENTITY, [table]), table_type)

    def _combine(
        self, operation: str, others: tuple[Any, ...], rule: str
    ) -> "Expression[TableType]":
        return Expression(combine(operation, [self, *others], rule), self._table_type)

    def where(self, min_count: int = 1, max_count: int | None = None) -> "Expression[TableType]":
        """Take the k-mers with counts from `min_count` to `max_count`."""
        return Expression(limit(self, min_count, max_count), self._table_type)

    def __repr__(self) -> str:
        text = textwrap.shorten(str(self), 600)
        return f"<Expression, to be run by .save(path) or .compute(): {text}>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            message = f"an expression has no attribute {name!r}"
            if hasattr(self.__dict__.get("_table_type"), name):
                message += "; call .save(path) or .compute() first, which give a table"
            raise AttributeError(message)

    @overload
    def save(
        self, output: PathLike, *, compute: Literal[True] = True, **options: Any
    ) -> TableType: ...
    @overload
    def save(
        self, output: PathLike, *, compute: Literal[False], **options: Any
    ) -> "Expression[TableType]": ...
    def save(  # type: ignore[misc]
        self,
        output: PathLike,
        *,
        threads: int | None = None,
        memory: int | str | None = None,
        scratch: PathLike | None = None,
        force: bool = False,
        progress: bool = True,
        compute: bool = True,
    ) -> Any:
        """Store the result as a table. Only unlike orderings or sketches need `scratch` space.

        With `compute=False`, this gives a Dask collection that stores the table when computed.
        """
        runner = Runner.current(threads, memory, progress)
        if not compute:
            return Expression.of(self._pending(output, scratch, force, runner), self._table_type)
        with Commit(output, "replace" if force else "create", kind=KIND) as commit:
            tables = self._computed_tables(runner)
            urls = [table.files[0] for table in tables]
            if not is_remote(commit.url):  # a folder on S3 exists only once it holds a part
                urls.insert(0, commit.destination.folder)
            runner = with_access_check(runner, urls)
            with aligned(tables, runner, default_parent(scratch, commit.url, runner)) as placed:
                content = write_result(self.formula, tables, placed, runner, commit.destination)
            return self._table_type(Table(commit.url, commit.publish(content)))

    def _computed_tables(self, runner: Runner) -> list[StoredKmers]:
        if not any(isinstance(table, PendingTable) for table in self.tables):
            return self.stored_tables()
        graph = Graph()
        tables = [refer_to(graph, table) for table in self.tables]
        return runner.run(graph, tables, "Computing", None, "")

    def _pending(
        self, output: PathLike | None, scratch: PathLike | None, force: bool, runner: Runner
    ) -> PendingTable:
        work = self.formula, [identity_of(table) for table in self.tables]
        target = LazyOutput.choose(work, output, scratch, force, runner, self._table_type)
        graph = target.new_graph(runner)
        inputs = [refer_to(graph, table) for table in self.tables]
        specs = [table.spec for table in self.tables]
        copies = sum(not spec.hashed or spec != self.spec for spec in specs)  # at most
        stages = [*repartition.STAGES * copies, COMBINING]
        write = partial(_align_and_write, self.formula)
        value = target.table(graph, write, stages, runner, *inputs)
        name = str(self) if output is None else redact(target.url)
        return PendingTable(value, self.spec, name, likely_rows(self.tables))

    def _build(self) -> Delayed:
        table = self.tables[0]
        if self.formula.terms != IDENTITY.terms or self.formula.limited:
            return self._pending(None, None, False, Runner.current()).value
        if isinstance(table, PendingTable):
            return table.value
        graph = Graph(tokenize(identity_of(table)))
        return as_delayed(graph, graph.share(self._table_type(table.table, table.given_path)))

    def _like(self, value: Delayed) -> "Expression[TableType]":
        table = PendingTable(value, self.spec, str(self), likely_rows(self.tables))
        return Expression.of(table, self._table_type)
