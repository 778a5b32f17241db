"""Which cluster is current. Asking loads no part of `distributed`."""

import contextlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from omicwb.clusters.launch import Cluster

opened: list["Cluster"] = []
"""What `ow.cluster` has made and not closed. The last is current."""


def default_client() -> Any:
    """The user's own `Client`, or None."""
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None
