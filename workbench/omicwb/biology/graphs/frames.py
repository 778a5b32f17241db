"""The DataFrame of an analysis on a network. Importing this loads pandas."""

from collections.abc import Callable
from functools import cached_property

import pandas as pd

from omicwb.biology.networks.result import Network


class NetworkFrame(pd.DataFrame):
    """A DataFrame with the network of its genes. What pandas makes from it is a plain DataFrame."""

    _build: Callable[[], Network]

    @classmethod
    def of(cls, frame: pd.DataFrame, build: Callable[[], Network]) -> "NetworkFrame":
        """Give a frame its network, which is built only if it is asked for."""
        result = cls(frame)
        result.attrs = frame.attrs
        object.__setattr__(result, "_build", build)  # pandas would look for a column
        return result

    @cached_property
    def network(self) -> Network:
        """The genes and their edges, to `plot`, or to `write` for Cytoscape."""
        return self._build()
