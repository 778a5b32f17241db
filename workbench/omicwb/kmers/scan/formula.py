"""Hold a set operation as data, and work out its value within one window of places."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from omicwb.kernels import rules
from omicwb.kmers.model.hash_join import LARGEST_COUNT, join
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.scan.aligned_ranges import Walk

RULES = {
    "sum": rules.SUM,
    "min": rules.MIN,
    "max": rules.MAX,
    "left": rules.LEFT,
    "right": rules.RIGHT,
    "diff": rules.DIFF,
}
OPERATIONS = {"union": rules.UNION, "intersect": rules.INTERSECT, "subtract": rules.SUBTRACT}
SIGNS = {"union": "|", "intersect": "&", "subtract": "-"}
USUAL_RULES = {"union": "sum", "intersect": "min", "subtract": "left"}


@dataclass(frozen=True)
class Formula:
    """Terms are formulas or the numbers of tables. Counts combine from left to right."""

    operation: str
    rule: str
    terms: tuple["Formula | int", ...]
    least: int = 1
    most: int = LARGEST_COUNT

    @property
    def limited(self) -> bool:
        """Whether some counts are left out."""
        return (self.least, self.most) != (1, LARGEST_COUNT)

    @property
    def depth(self) -> int:
        """How deeply formulas are nested, counting this one."""
        return 1 + max(0 if isinstance(term, int) else term.depth for term in self.terms)

    def renumbered(self, numbers: list[int]) -> "Formula":
        """Give table i the number `numbers[i]`."""
        terms = (
            numbers[term] if isinstance(term, int) else term.renumbered(numbers)
            for term in self.terms
        )
        return replace(self, terms=tuple(terms))

    def rows(self, window: list[Rows], first: int, last: int) -> Rows:
        """Work out the result, given each table's rows at places `first` to `last`."""
        many = [
            window[term] if isinstance(term, int) else term.rows(window, first, last)
            for term in self.terms
        ]
        if len(many) == 1:
            [rows] = many
            if not self.limited:
                return rows
            # Taking by number is twice as fast as by a mask.
            kept = np.flatnonzero((self.least <= rows.counts) & (rows.counts <= self.most))
            return replace(rows[kept], order=rows.order)
        operation, rule = OPERATIONS[self.operation], RULES[self.rule]
        if operation == rules.INTERSECT and rule in (rules.MIN, rules.MAX):
            many.sort(key=len)
        if operation == rules.SUBTRACT and rule == rules.LEFT:
            rule = rules.DROP
        return join(many, first, last, operation, rule, (self.least, self.most), repeats=False)

    def over(self, walk: Walk) -> Iterator[tuple[Rows, int, int]]:
        """Yield the result in each window, with its first and last place."""
        first = walk.first
        for last, window in walk:
            yield self.rows(window, first, last), first, last
            first = last + 1

    def text(self, names: list[str]) -> str:
        """Write the formula as it would be in Python."""
        terms = [names[term] if isinstance(term, int) else term.text(names) for term in self.terms]
        if len(terms) == 1:
            text = terms[0]
        elif self.rule == USUAL_RULES[self.operation]:
            text = "(" + f" {SIGNS[self.operation]} ".join(terms) + ")"
        else:
            text = f"{self.operation}({', '.join(terms)}, rule={self.rule!r})"
        limits = []
        if self.least > 1:
            limits.append(f"min_count={self.least}")
        if self.most < LARGEST_COUNT:
            limits.append(f"max_count={self.most}")
        return f"{text}.where({', '.join(limits)})" if limits else text
