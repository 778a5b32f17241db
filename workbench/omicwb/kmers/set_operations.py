"""Combine k-mer tables, sets, paths and expressions."""

from typing import Any

from omicwb.errors import UsageError
from omicwb.kmers.scan.expression import Expression
from omicwb.kmers.scan.operations import combine, operands
from omicwb.kmers.table import KmerTable


def union(*tables: Any, rule: str = "sum") -> Expression[KmerTable]:
    """Take the k-mers of any of the tables, paths, sets or expressions.

    `rule` gives the count of a k-mer that several have: `sum`, `min`, `max`, that of the first
    (`left`) or last (`right`) to have it, or the first less the others (`diff`), if above 0.
    """
    return Expression(combine("union", tables, rule), KmerTable)


def intersect(*tables: Any, rule: str = "min") -> Expression[KmerTable]:
    """Take the k-mers that all have, with a count by `rule` as in `union`."""
    return Expression(combine("intersect", tables, rule), KmerTable)


def subtract(*tables: Any, rule: str = "left") -> Expression[KmerTable]:
    """Take the first table without the others' k-mers or, by the rule `diff`, less their counts."""
    if len(tables) == 1 and isinstance(tables[0], list | tuple):
        tables = tuple(tables[0])
    first = operands(tables[:1])
    if tables and len(first) != 1:  # it is a set, a glob or a list
        if len(tables) == 1:
            raise UsageError("give the table to subtract from, and then those to subtract")
        first = [union(first)]
    return Expression(combine("subtract", [*first, *tables[1:]], rule), KmerTable)
