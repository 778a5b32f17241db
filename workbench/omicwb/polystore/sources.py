"""Forward to `results`, until its last caller has moved."""

from omicwb.polystore.results import rows_of

__all__ = ["rows_of"]
