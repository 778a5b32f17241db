"""Run SQL over the tables of a lake."""

from typing import TYPE_CHECKING

from omicwb.lazy import on_first_use

if TYPE_CHECKING:
    from omicwb.lake.sql.query import Result

__all__ = ["Result"]
__getattr__, __dir__ = on_first_use(__name__, __all__, {"Result": "query"})
