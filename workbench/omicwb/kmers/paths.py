"""Open whichever a path holds: a table, a set or a matrix."""

from typing import Any

from omicwb.kmers.samples import matrix_cells
from omicwb.kmers.samples.matrices import KmerMatrix
from omicwb.kmers.samples.sets import open_set
from omicwb.kmers.table import KmerTable
from omicwb.lake.fs.files import PathLike
from omicwb.lake.store.sample_sets import is_set
from omicwb.lake.store.table import Table


def open(path: PathLike) -> Any:
    """Open the `KmerTable`, `KmerSet` or `KmerMatrix` in a folder or at a URL, reading no rows."""
    if is_set(path):
        return open_set(path)
    table = Table.open(path)
    if table.manifest.kind == matrix_cells.KIND:
        return KmerMatrix(table)
    return KmerTable(table, path)
