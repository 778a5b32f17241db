"""The set operations that tables and lazy expressions share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from omicwb.kmers.scan.operations import Expression


class Operand:
    """Each method returns an `Expression`, and reads nothing until that is saved or used."""

    def union(self, *others: Any, rule: str = "sum") -> "Expression":
        """The k-mers of any table. `rule` gives the count of one that several have."""
        return self._with("union", others, rule)

    def intersect(self, *others: Any, rule: str = "min") -> "Expression":
        """The k-mers of every table."""
        return self._with("intersect", others, rule)

    def subtract(self, *others: Any, rule: str = "left") -> "Expression":
        """The k-mers that no other table has or, by the rule `diff`, has as often."""
        return self._with("subtract", others, rule)

    def _with(self, operation: str, others: Any, rule: str) -> "Expression":
        from omicwb.kmers.scan.operations import (
            combine,  # which imports the tables that import this
        )

        return combine(operation, [self, *others], rule)

    def where(self, min_count: int = 1, max_count: int | None = None) -> "Expression":
        """The k-mers with counts from `min_count` to `max_count`."""
        from omicwb.kmers.scan.operations import limit

        return limit(self, min_count, max_count)

    def __or__(self, other: "Operand | Mapping[str, Any]") -> "Expression":
        return self.union(other) if isinstance(other, Operand | Mapping) else NotImplemented

    def __and__(self, other: "Operand | Mapping[str, Any]") -> "Expression":
        return self.intersect(other) if isinstance(other, Operand | Mapping) else NotImplemented

    def __sub__(self, other: "Operand | Mapping[str, Any]") -> "Expression":
        return self.subtract(other) if isinstance(other, Operand | Mapping) else NotImplemented
