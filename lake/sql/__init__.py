"""Run SQL over the tables of a lake.

`Result` is a user's query. Other packages also use `session` (the project's own SQL), `views`
(tables as SQL), and `comparisons`, `probes` and `case_joins` (ids in another letter case).
"""

from typing import TYPE_CHECKING

from omicwb.lazy import on_first_use

if TYPE_CHECKING:
    from omicwb.lake.sql.query import Result

__all__ = ["Result"]
__getattr__, __dir__ = on_first_use(__name__, __all__, {"Result": "query"})
