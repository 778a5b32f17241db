"""The DataFrame that an analysis returns. Importing this loads pandas."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pandas as pd


class QueriedFrame(pd.DataFrame):
    """A DataFrame with the query for its rows. What pandas makes from it is a plain DataFrame."""

    _write_sql: Callable[[], str]

    @classmethod
    def of(cls, frame: pd.DataFrame, write_sql: Callable[[], str]) -> "QueriedFrame":
        """Give a frame its query, which is written only if it is asked for."""
        queried = cls(frame)
        object.__setattr__(queried, "_write_sql", write_sql)  # pandas would look for a column
        return queried

    @cached_property
    def sql(self) -> str:
        """The query that gives these rows in `lake.sql`."""
        return self._write_sql()

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return state | {"sql": self.sql}
