"""The array island: compute on cells along dimensions, with xarray and Dask, stored as Zarr.

The rest of the polystore uses `engine`, and the planner also reads queries with `syntax`.
"""

from typing import TYPE_CHECKING

from omicwb.lazy import on_first_use

if TYPE_CHECKING:
    from omicwb.polystore.arrays.calls import (
        aggregate,
        apply,
        between,
        cross_join,
        exact,
        filter,
        from_table,
        open,
        project,
        read,
        redimension,
        save,
        scan,
        sort,
        to_batches,
        to_pandas,
        window,
    )

__all__ = [
    "aggregate",
    "apply",
    "between",
    "cross_join",
    "exact",
    "filter",
    "from_table",
    "open",
    "project",
    "read",
    "redimension",
    "save",
    "scan",
    "sort",
    "to_batches",
    "to_pandas",
    "window",
]
__getattr__, __dir__ = on_first_use(__name__, __all__, dict.fromkeys(__all__, "calls"))
