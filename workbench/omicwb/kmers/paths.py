"""`open`: a table, a set or a matrix, whichever a path holds."""

from typing import Any

from omicwb.kmers.samples.sets import open_set
from omicwb.kmers.table import KmerTable
from omicwb.lake.fs.files import PathLike
from omicwb.lake.store.sample_sets import is_set
from omicwb.lake.store.table import Table


def open(path: PathLike) -> Any:
    """The `KmerTable`, `KmerSet` or `KmerMatrix` in a folder or at a URL. This reads no rows."""
    if is_set(path):
        return open_set(path)
    table = Table.open(path)
    if table.manifest.kind == "kmer-matrix":
        from omicwb.kmers.samples.matrices import KmerMatrix

        return KmerMatrix(table)
    return KmerTable(table, path)
