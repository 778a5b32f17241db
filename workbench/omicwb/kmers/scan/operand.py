"""Give tables and expressions the same set operations."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


class Operand(Generic[Result]):
    """Each method returns an `Expression`, and reads nothing until that is saved or computed."""

    def _expression(self) -> Any:
        """Give this operand as an `Expression`."""
        raise NotImplementedError

    def _combine(self, operation: str, others: tuple[Any, ...], rule: str) -> Result:
        combined: Result = self._expression()._combine(operation, others, rule)
        return combined

    def union(self, *others: Any, rule: str = "sum") -> Result:
        """Take the k-mers of any table. `rule` gives the count of one that several have."""
        return self._combine("union", others, rule)

    def intersect(self, *others: Any, rule: str = "min") -> Result:
        """Take the k-mers that every table has."""
        return self._combine("intersect", others, rule)

    def subtract(self, *others: Any, rule: str = "left") -> Result:
        """Take the k-mers that no other table has or, by the rule `diff`, has as often."""
        return self._combine("subtract", others, rule)

    def where(self, min_count: int = 1, max_count: int | None = None) -> Result:
        """Take the k-mers with counts from `min_count` to `max_count`."""
        limited: Result = self._expression().where(min_count, max_count)
        return limited

    def __or__(self, other: "Operand[Any] | Mapping[str, Any]") -> Result:
        return self.union(other) if isinstance(other, Operand | Mapping) else NotImplemented

    def __and__(self, other: "Operand[Any] | Mapping[str, Any]") -> Result:
        return self.intersect(other) if isinstance(other, Operand | Mapping) else NotImplemented

    def __sub__(self, other: "Operand[Any] | Mapping[str, Any]") -> Result:
        return self.subtract(other) if isinstance(other, Operand | Mapping) else NotImplemented
