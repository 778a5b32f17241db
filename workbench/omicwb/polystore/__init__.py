"""Run one query across tables, arrays, text and streams, all kept in one lake."""

from typing import TYPE_CHECKING

from omicwb.lazy import on_first_use

if TYPE_CHECKING:
    from omicwb.polystore import arrays, postgres, streams, text
    from omicwb.polystore.results import Result, cast, query

__all__ = ["Result", "arrays", "cast", "postgres", "query", "streams", "text"]
_HOMES = dict.fromkeys(["Result", "cast", "query"], "results")
__getattr__, __dir__ = on_first_use(__name__, __all__, _HOMES)
