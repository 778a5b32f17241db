"""The DataFrame of an analysis on a network. Importing this loads pandas."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from omicwb.biology.networks.result import Network
from omicwb.biology.sources.tables import Sources


class NetworkFrame(pd.DataFrame):
    """A DataFrame with the network of its genes. What pandas makes from it is a plain DataFrame."""

    _rows: pa.Table
    _build: Callable[[], Network]

    @classmethod
    def of(
        cls, sources: Sources, rows: pa.Table, build: Callable[[], Network], **facts: Any
    ) -> "NetworkFrame":
        """Label some rows, and give them their network, which is built only if it is asked for."""
        frame = sources.result(rows, **facts)
        result = cls(frame)
        result.attrs = frame.attrs
        object.__setattr__(result, "_build", build)  # pandas would look for a column
        object.__setattr__(result, "_rows", sources.result(rows, arrow=True, **facts))
        return result

    def arrow(self) -> pa.Table:
        """Return the rows, as the analysis gave them, as an Arrow table."""
        return self._rows

    @cached_property
    def network(self) -> Network:
        """The genes and their edges, to `plot`, or to `write` for Cytoscape."""
        return self._build()
