"""A set operation as data, and its value within one window of places."""

from dataclasses import dataclass, replace

from omicwb.kernels import rules
from omicwb.kmers.index import LARGEST_COUNT, Index
from omicwb.kmers.rows import Rows

RULES = {
    "sum": rules.SUM,
    "min": rules.MIN,
    "max": rules.MAX,
    "left": rules.LEFT,
    "right": rules.RIGHT,
    "diff": rules.DIFF,
}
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
        return (self.least, self.most) != (1, LARGEST_COUNT)

    @property
    def depth(self) -> int:
        return 1 + max(0 if isinstance(term, int) else term.depth for term in self.terms)

    def renumbered(self, numbers: list[int]) -> "Formula":
        terms = (numbers[t] if isinstance(t, int) else t.renumbered(numbers) for t in self.terms)
        return replace(self, terms=tuple(terms))

    def _combined(self, window: list[Rows]) -> Index:
        many = [window[t] if isinstance(t, int) else t.rows(window) for t in self.terms]
        spec, rule = many[0].spec, RULES[self.rule]
        if self.operation == "union":
            return Index.of(spec, *many, rule=rule)
        if self.operation == "intersect" and self.rule in ("min", "max"):
            many.sort(key=len)
        index = Index.of(spec, many[0])
        for rows in many[1:]:
            if self.operation == "intersect":
                index.intersect(rows, rule)
            else:
                index.update(rows, rules.DROP if rule == rules.LEFT else rule)
        return index

    def rows(self, window: list[Rows]) -> Rows:
        """The result, given each table's rows."""
        if len(self.terms) > 1:
            return self._combined(window).rows(self.least, self.most)
        [term] = self.terms
        rows = window[term] if isinstance(term, int) else term.rows(window)
        if self.limited:
            rows = rows[(self.least <= rows.counts) & (rows.counts <= self.most)]
        return rows

    def index(self, window: list[Rows]) -> Index:
        """The result, ready for look-ups."""
        if self.limited:
            return Index.of(window[0].spec, self.rows(window))
        return self._combined(window)

    def text(self, names: list[str]) -> str:
        """As it would be written in Python."""
        terms = [names[t] if isinstance(t, int) else t.text(names) for t in self.terms]
        if len(terms) == 1:
            text = terms[0]
        elif self.rule == USUAL_RULES[self.operation]:
            text = "(" + f" {SIGNS[self.operation]} ".join(terms) + ")"
        else:
            text = f"{self.operation}({', '.join(terms)}, rule={self.rule!r})"
        limits = [f"min_count={self.least}"] * (self.least > 1)
        limits += [f"max_count={self.most}"] * (self.most < LARGEST_COUNT)
        return f"{text}.where({', '.join(limits)})" if limits else text
