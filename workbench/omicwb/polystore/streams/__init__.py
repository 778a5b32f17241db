"""The stream island: rows that arrive in small batches, and windows over their event time.

Queries use `engine`.
"""

from omicwb.polystore.streams.stream import Stream, open

__all__ = ["Stream", "open"]
