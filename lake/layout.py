"""How a table's rows are sorted, and cut into files and groups."""

import dataclasses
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
    """Each of `orders` is a sorted copy of the rows; `-score` sorts downwards.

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
        orders = [_tuple(order) for order in _tuple(self.orders)] or [()]
        orders = [x if set(x) & set(partition) else (*partition, *x) for x in orders]
        for name, value in ("orders", orders), ("partition", partition), ("ids", self.ids):
            object.__setattr__(self, name, _tuple(value))

    def columns(self, order: int) -> list[str]:
        return [column.removeprefix("-") for column in self.orders[order]]

    def partition_of(self, order: int) -> list[str]:
        columns = self.columns(order)
        return columns[: next((i for i, x in enumerate(columns) if x not in self.partition), None)]

    def key(self, order: int) -> str | None:
        return next((x for x in self.columns(order) if x not in self.partition), None)

    @property
    def sizes(self) -> tuple[int, int]:
        """The most rows in a group, and in a part."""
        group = self.group_rows or (KEYED_GROUP_ROWS if self.key(0) else PLAIN_GROUP_ROWS)
        return group, self.part_rows or group * GROUPS_IN_A_PART

    def check(self, names: Sequence[str]) -> None:
        used = [x for order in range(len(self.orders)) for x in self.columns(order)]
        for column in *used, *self.partition, *self.ids:
            if column not in names:
                raise UsageError(f"there is no column {column!r}; there are {', '.join(names)}")

    def encode(self) -> dict[str, Any]:
        lists = {"partition": list(self.partition), "ids": list(self.ids)}
        return dataclasses.asdict(self) | lists | {"orders": list(map(list, self.orders))}

    @classmethod
    def decode(cls, content: dict[str, Any]) -> Self:
        return cls(
            **{x.name: content[x.name] for x in dataclasses.fields(cls) if x.name in content}
        )


def _tuple(names: Any) -> tuple[Any, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
