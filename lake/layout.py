"""Say how a table's rows are sorted, and cut into files and groups."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from omicwb.errors import UsageError

FORMATS = ("parquet", "orc")
KEYED_GROUP_ROWS = 1 << 13
PLAIN_GROUP_ROWS = 1 << 17
GROUPS_IN_A_PART = 128  # a look-up reads the footer of a part, which grows with its groups


@dataclass(frozen=True)
class Layout:
    """How a table is stored.

    Each of `orders` is a sorted copy of the rows; `-score` sorts downwards.

    An order's leading columns that are in `partition` cut its files, and the next is its key.
    `ids` are text columns that sort without regard to case, so that any spelling is found fast.
    """

    orders: Sequence[Sequence[str]] = ()
    partition: Sequence[str] = ()
    ids: Sequence[str] = ()
    format: str = "parquet"
    group_rows: int | None = None
    part_rows: int | None = None

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise UsageError(f"--format must be parquet or orc, not {self.format!r}")
        partition = _tuple(self.partition)
        orders = []
        for order in _tuple(self.orders) or [()]:
            terms = _tuple(order)
            orders.append(terms if set(terms) & set(partition) else partition + terms)
        for name, value in ("orders", orders), ("partition", partition), ("ids", self.ids):
            object.__setattr__(self, name, _tuple(value))

    def columns(self, order: int) -> list[str]:
        """List the columns by which an order is sorted."""
        return [term.removeprefix("-") for term in self.orders[order]]

    def partition_of(self, order: int) -> list[str]:
        """List the columns that cut an order's files."""
        return list(itertools.takewhile(lambda name: name in self.partition, self.columns(order)))

    def key(self, order: int) -> str | None:
        """Name the column by which the rows within a partition are found fast."""
        return next((name for name in self.columns(order) if name not in self.partition), None)

    @property
    def rows_in_a_group(self) -> int:
        """The most rows in a group."""
        return self.group_rows or (KEYED_GROUP_ROWS if self.key(0) else PLAIN_GROUP_ROWS)

    @property
    def rows_in_a_part(self) -> int:
        """The most rows in a part."""
        return self.part_rows or self.rows_in_a_group * GROUPS_IN_A_PART

    def check(self, names: Sequence[str]) -> None:
        """Refuse a table that lacks one of the columns named here."""
        sorted_by = itertools.chain(*map(self.columns, range(len(self.orders))))
        for column in *sorted_by, *self.partition, *self.ids:
            if column not in names:
                raise UsageError(f"there is no column {column!r}; there are {', '.join(names)}")

    def encode(self) -> dict[str, Any]:
        """Give the layout as a manifest records it."""
        lists = {"partition": list(self.partition), "ids": list(self.ids)}
        return dataclasses.asdict(self) | lists | {"orders": list(map(list, self.orders))}

    @classmethod
    def decode(cls, content: dict[str, Any]) -> Self:
        """Read what `encode` gave."""
        known = {field.name for field in dataclasses.fields(cls)}
        return cls(**{name: value for name, value in content.items() if name in known})


def _tuple(names: Any) -> tuple[Any, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
