"""Moved to omicwb.lake.store.names."""

from omicwb.lake.store.names import *  # noqa: F403
