"""Lazy unions, intersections and differences of k-mer tables."""

import logging
import textwrap
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.errors import UsageError, whole_number
from omicwb.kmers.model.hash_join import LARGEST_COUNT
from omicwb.kmers.samples.sets import tables_of
from omicwb.kmers.scan.aligned_ranges import Walk, plan_walks
from omicwb.kmers.scan.formula import RULES, Formula
from omicwb.kmers.scan.operand import Operand
from omicwb.kmers.scan.placement import aligned, common_spec
from omicwb.kmers.shuffle.table_writer import TableWriter, Written
from omicwb.kmers.table import KIND, KmerTable, describe
from omicwb.lake.fs.files import PathLike, is_remote
from omicwb.lake.scratch.temporary import default_parent, with_access_check
from omicwb.lake.store.commit import Commit
from omicwb.lake.store.parts import Destination
from omicwb.lake.store.table import Table

log = logging.getLogger("omicwb")

MOST_DEPTH = 100


def _write(formula: Formula, walk: Walk, destination: Destination, number: int) -> Written:
    with TableWriter(walk.spec, destination, number, walk.first) as out:
        for rows, _, last in formula.over(walk):
            out.add(rows, last)
        return out.finish(walk.last)


class Expression(Operand):
    """Set operations that have not run yet. `save` runs them all in one pass over the tables."""

    def __init__(self, formula: Formula, tables: list[KmerTable]) -> None:
        self._spec = spec = common_spec(tables)
        if formula.depth > MOST_DEPTH:
            raise UsageError(f"operations are nested over {MOST_DEPTH} deep; save a part first")
        self.formula, self.tables = formula, tables
        self.k, self.alphabet, self.canonical = spec.k, spec.alphabet, spec.canonical

    def __str__(self) -> str:
        return self.formula.text([table._name for table in self.tables])

    def __repr__(self) -> str:
        return f"<Expression, to be run by .save(path): {textwrap.shorten(str(self), 600)}>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            hint = "; call .save(path) first, which gives a table" * hasattr(KmerTable, name)
            raise AttributeError(f"an expression has no attribute {name!r}{hint}")

    def save(
        self,
        output: PathLike,
        *,
        threads: int | None = None,
        memory: int | str | None = None,
        scratch: PathLike | None = None,
        force: bool = False,
        progress: bool = True,
    ) -> KmerTable:
        """Store the result as a table. Only tables of unlike orderings need `scratch` space."""
        runner, graph = Runner.current(threads, memory, progress), Graph()
        with Commit(output, "replace" if force else "create", kind=KIND) as commit:
            destination = commit.destination
            pending = [destination.folder] * (not is_remote(commit.url))
            runner = with_access_check(
                runner, [*pending, *(table.files[0] for table in self.tables)]
            )
            scratch = default_parent(scratch, commit.url, runner)
            with aligned(self.tables, runner, scratch) as tables:
                formula, total = graph.share(self.formula), sum(map(len, tables))
                walks = enumerate(plan_walks(tables, runner))
                parts = [graph.add(_write, formula, walk, destination, i) for i, walk in walks]
                merged = graph.reduce(Written.merge, parts)
                [written] = runner.run(graph, [merged], "Combining", total, " k-mers")
            provenance = {
                "operation": f"kmers.{self.formula.operation}",
                "parameters": {"expression": str(self)},
                "inputs": [{"name": t._name, "run": t.provenance.get("run")} for t in self.tables],
            }
            content = describe(self._spec, written.parts, written.histogram, provenance)
            manifest = commit.publish(content)
        if not written.histogram:
            log.warning("No k-mer is left, so the table is empty.")
        return KmerTable(Table(commit.url, manifest))


def _operands(things: Iterable[Any], named: set[str] | None = None) -> list[Expression]:
    """One for each table or expression. A list, a glob or a set stands for all its tables.

    A table that several paths, globs or sets give is taken once. `named` has those so far.
    """
    named = set() if named is None else named
    found = []
    for thing in things:
        if isinstance(thing, Expression):
            found.append(thing)
        elif isinstance(thing, KmerTable):
            found.append(Expression(Formula("union", "sum", (0,)), [thing]))
        elif isinstance(thing, list | tuple):
            found += _operands(thing, named)
        else:
            for table in tables_of([thing]).values():
                if table.path not in named:
                    named.add(table.path)
                    found += _operands([table])
    return found


def combine(operation: str, things: Iterable[Any], rule: str) -> Expression:
    allowed = ["left", "diff"] if operation == "subtract" else list(RULES)
    if rule not in allowed:
        choices = f"{', '.join(allowed[:-1])} or {allowed[-1]}"
        raise UsageError(f"--rule must be {choices} for {operation}, not {rule!r}")
    numbers: dict[KmerTable, int] = {}
    terms: list[Formula | int] = []
    for operand in _operands(things):
        new = [numbers.setdefault(table, len(numbers)) for table in operand.tables]
        formula = operand.formula.renumbered(new)
        # `a | b | c` is one union, however long. A k-mer that `diff` drops could come back.
        alike = (formula.operation, formula.rule) == (operation, rule)
        goes_on = alike and not terms and (operation, rule) != ("union", "diff")
        opens = not formula.limited and (goes_on or len(formula.terms) == 1)
        terms += formula.terms if opens else [formula]
    return Expression(Formula(operation, rule, tuple(terms)), list(numbers))


def limit(thing: Any, min_count: int, max_count: int | None) -> Expression:
    least = whole_number("--min-count", min_count, 1, LARGEST_COUNT)
    most = LARGEST_COUNT if max_count is None else max_count
    most = whole_number("--max-count", most, least, LARGEST_COUNT)
    whole = thing if isinstance(thing, Expression) else union(thing)
    old = whole.formula
    return Expression(
        replace(old, least=max(old.least, least), most=min(old.most, most)), whole.tables
    )


def union(*tables: Any, rule: str = "sum") -> Expression:
    """The k-mers of any of the tables, paths, sets or expressions.

    `rule` gives the count of a k-mer that several have: `sum`, `min`, `max`, that of the first
    (`left`) or last (`right`) to have it, or the first less the others (`diff`), if above 0.
    """
    return combine("union", tables, rule)


def intersect(*tables: Any, rule: str = "min") -> Expression:
    """The k-mers that all have, with a count by `rule` as in `union`."""
    return combine("intersect", tables, rule)


def subtract(*tables: Any, rule: str = "left") -> Expression:
    """The first table without the others' k-mers or, by the rule `diff`, less their counts."""
    if len(tables) == 1 and isinstance(tables[0], list | tuple):
        tables = tuple(tables[0])
    if len(first := _operands(tables[:1])) != 1 and tables:
        if len(tables) == 1:
            raise UsageError("give the table to subtract from, and then those to subtract")
        first = [union(first)]
    return combine("subtract", [*first, *tables[1:]], rule)
