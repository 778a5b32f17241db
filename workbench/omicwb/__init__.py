"""A workbench for omics data. `import omicwb as ow`, then `ow.kmers.count(...)`."""

import contextlib
from typing import TYPE_CHECKING

from omicwb.errors import (
    ClusterError,
    ConflictError,
    InputError,
    OmicwbError,
    StorageError,
    UsageError,
)
from omicwb.lazy import on_first_use
from omicwb.version import __version__ as __version__

if TYPE_CHECKING:
    from omicwb import annotate, biology, kmers, polystore
    from omicwb.clusters.launch import cluster
    from omicwb.polystore.whole_lake import Lake

# Before pyarrow's wheel loads the system's C++ library, which may be too old for conda's SQLite.
with contextlib.suppress(ImportError):
    import _sqlite3  # noqa: F401

__all__ = [
    "ClusterError",
    "ConflictError",
    "InputError",
    "Lake",
    "OmicwbError",
    "StorageError",
    "UsageError",
    "annotate",
    "biology",
    "cluster",
    "kmers",
    "polystore",
]
_HOMES = {"Lake": "polystore.whole_lake", "cluster": "clusters.launch"}
__getattr__, __dir__ = on_first_use(__name__, [*__all__, "__version__"], _HOMES)
