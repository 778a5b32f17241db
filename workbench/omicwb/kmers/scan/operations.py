"""Build unions, intersections and differences of k-mer tables, and write their results."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.errors import UsageError, whole_number
from omicwb.kmers.model.hash_join import LARGEST_COUNT
from omicwb.kmers.model.sample_tables import tables_of
from omicwb.kmers.model.stored import StoredKmers, describe
from omicwb.kmers.scan.aligned_ranges import Walk, plan_walks, runner_for
from omicwb.kmers.scan.formula import RULES, Formula
from omicwb.kmers.scan.placement import AnyTable, common_spec
from omicwb.kmers.shuffle.table_writer import TableWriter, Written
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.parts import Destination

log = logging.getLogger("omicwb")

MOST_DEPTH = 100
COMBINING = "Combining"
IDENTITY = Formula("union", "sum", (0,))
"""The formula whose result is its one table."""


class Combination:
    """A formula, and the tables that it numbers."""

    def __init__(self, formula: Formula, tables: Sequence[AnyTable]) -> None:
        self.spec = common_spec(tables)
        if formula.depth > MOST_DEPTH:
            raise UsageError(f"operations are nested over {MOST_DEPTH} deep; save a part first")
        self.k = self.spec.k
        self.alphabet = self.spec.alphabet
        self.canonical = self.spec.canonical
        self.scaled = self.spec.scaled
        self.formula = formula
        self.tables = list(tables)

    def __str__(self) -> str:
        return self.formula.text([table.name for table in self.tables])

    def stored_tables(self) -> list[StoredKmers]:
        """Give the tables for work that reads them now, and so cannot take a lazy count."""
        stored = [table for table in self.tables if isinstance(table, StoredKmers)]
        if len(stored) < len(self.tables):
            raise UsageError("a lazy table has no rows yet; call its .compute() first")
        return stored

    def formula_over(self, numbers: dict[AnyTable, int]) -> Formula:
        """Give the formula with its tables numbered as in `numbers`, which gains any new ones."""
        new = [numbers.setdefault(table, len(numbers)) for table in self.tables]
        return self.formula.renumbered(new)


def operands(things: Iterable[Any], named: set[str] | None = None) -> list[Combination]:
    """List the tables and expressions. A list, a glob or a set stands for all its tables.

    A table that several paths, globs or sets give is taken once. `named` has those so far.
    """
    named = set() if named is None else named
    combinations = []
    for thing in things:
        if isinstance(thing, Combination):
            combinations.append(thing)
        elif isinstance(thing, StoredKmers):
            combinations.append(Combination(IDENTITY, [thing]))
        elif isinstance(thing, list | tuple):
            combinations += operands(thing, named)
        else:
            for table in tables_of([thing]).values():
                if table.path not in named:
                    named.add(table.path)
                    combinations.append(Combination(IDENTITY, [table]))
    return combinations


def combine(operation: str, things: Iterable[Any], rule: str) -> Combination:
    """Apply `union`, `intersect` or `subtract` to some operands."""
    allowed = ["left", "diff"] if operation == "subtract" else list(RULES)
    if rule not in allowed:
        choices = f"{', '.join(allowed[:-1])} or {allowed[-1]}"
        raise UsageError(f"--rule must be {choices} for {operation}, not {rule!r}")
    numbers: dict[AnyTable, int] = {}
    terms: list[Formula | int] = []
    for operand in operands(things):
        formula = operand.formula_over(numbers)
        # `a | b | c` is one union, however long. A k-mer that `diff` drops could come back.
        is_alike = (formula.operation, formula.rule) == (operation, rule)
        is_chain = is_alike and not terms and (operation, rule) != ("union", "diff")
        if not formula.limited and (is_chain or len(formula.terms) == 1):
            terms.extend(formula.terms)
        else:
            terms.append(formula)
    return Combination(Formula(operation, rule, tuple(terms)), list(numbers))


def limit(thing: Any, min_count: int, max_count: int | None) -> Combination:
    """Keep the k-mers of an operand whose counts are from `min_count` to `max_count`."""
    least = whole_number("--min-count", min_count, 1, LARGEST_COUNT)
    most = LARGEST_COUNT if max_count is None else max_count
    most = whole_number("--max-count", most, least, LARGEST_COUNT)
    whole = thing if isinstance(thing, Combination) else combine("union", [thing], "sum")
    least = max(whole.formula.least, least)
    most = min(whole.formula.most, most)
    return Combination(replace(whole.formula, least=least, most=most), whole.tables)


def _write_range(formula: Formula, walk: Walk, destination: Destination, number: int) -> Written:
    with TableWriter(walk.spec, destination, number, walk.first) as out:
        for rows, _, last in formula.over(walk):
            out.add(rows, last)
        return out.finish(walk.last)


def write_result(
    formula: Formula,
    tables: Sequence[StoredKmers],
    placed: Sequence[StoredKmers],
    runner: Runner,
    destination: Destination,
) -> Manifest:
    """Write a formula's result in one pass. `placed` are the `tables` in a common placement."""
    graph = Graph()
    shared = graph.share(formula)
    with runner_for(placed, runner, destination.folder) as runner:
        parts = [
            graph.add(_write_range, shared, walk.widened(runner.task_memory), destination, number)
            for number, walk in enumerate(plan_walks(placed, runner))
        ]
        merged = graph.reduce(Written.merge, parts)
        [written] = runner.run(graph, [merged], COMBINING, sum(map(len, placed)), " k-mers")
    if not written.histogram:
        log.warning("No k-mer is left, so the table is empty.")
    if any(table.scaled != placed[0].scaled for table in tables):
        scaled = f"{placed[0].scaled:,}"
        log.warning("The result is a sketch of one k-mer in %s, as its coarsest table is.", scaled)
    provenance = {
        "operation": f"kmers.{formula.operation}",
        "parameters": {"expression": formula.text([table.name for table in tables])},
        "inputs": [{"name": table.name, "run": table.provenance.get("run")} for table in tables],
    }
    return describe(placed[0].spec, written.parts, written.histogram, provenance)
