"""Offer users everything that a stored matrix of k-mers by samples can do."""

import html
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from omicwb.clusters.graphs.runner import Runner
from omicwb.kmers.model.rows import spelled
from omicwb.kmers.samples import matrix_arrays, matrix_zarr
from omicwb.kmers.samples.matrix_cells import StoredMatrix
from omicwb.lake.arrow import frames
from omicwb.lake.fs.files import PathLike, redact
from omicwb.lake.store.table import Table

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

BATCH_CELLS = 1 << 20


def open_matrix(path: PathLike) -> "KmerMatrix":
    """Open a matrix in a folder or at a URL. This reads only its manifest."""
    return KmerMatrix(Table.open(path))


class KmerMatrix(StoredMatrix):
    """The count of each k-mer in each sample. Zeros are not stored."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of k-mers and of samples."""
        kmers = sum(part.properties["kmers"] for part in self.table.manifest.parts)
        return kmers, len(self.samples)

    @property
    def files(self) -> list[str]:
        """The Parquet files, with columns `kmer`, `sample` and `count`."""
        return [file.url for file in self.table.parts]

    def to_xarray(
        self, *, samples: Iterable[str] | None = None, kmers: Iterable[str] | None = None
    ) -> "xr.Dataset":
        """Make a lazy Dataset of `count` over `kmer` and `sample`, with metadata as coordinates.

        `samples` and `kmers` choose and order them. K-mers may be of either strand, and only
        their row groups are read; one that the matrix lacks has zeros. The k-mers are an
        index if they were chosen, or the matrix has up to 4 M rows; else they are lazy too.
        """
        return matrix_arrays.to_xarray(self, self.reader(samples), kmers)

    def to_zarr(
        self,
        output: PathLike,
        *,
        samples: Iterable[str] | None = None,
        kmers: Iterable[str] | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        force: bool = False,
        progress: bool = True,
    ) -> None:
        """Save `to_xarray` as a Zarr store, which appears whole or not at all."""
        runner = Runner.current(threads, memory, progress)
        matrix_zarr.to_zarr(self, self.reader(samples), kmers, output, force, runner)

    def to_batches(self) -> pa.RecordBatchReader:
        """Stream a row for each k-mer: its text, then a column for each sample."""
        reader = self.reader(None)
        step = max(BATCH_CELLS // len(self.samples), 1)
        counts = ((name, pa.int64()) for name in self.samples)
        schema = pa.schema([("kmer", pa.large_string()), *counts])

        def batches() -> Iterator[pa.RecordBatch]:
            for cells in map(reader.read, self.blocks()):
                for at in range(0, len(cells.kmers), step):
                    numbers = np.arange(at, min(at + step, len(cells.kmers)))
                    text = spelled(self.spec, cells.kmers[numbers])
                    dense = np.zeros((len(numbers), len(self.samples)), np.int64, order="F")
                    reader.spread(cells, numbers, dense, numbers - at)
                    columns = map(frames.from_numpy, dense.T)
                    yield pa.record_batch([text, *columns], schema=schema)

        return pa.RecordBatchReader.from_batches(schema, batches())

    def to_pandas(self) -> "pd.DataFrame":
        """Read the whole matrix into memory, at 8 bytes a cell, with a column for each sample."""
        table = self.to_batches().read_all()
        frame = table.remove_column(0).to_pandas().rename_axis(columns="sample")
        return frame.set_axis(table[0].to_pandas().rename("kmer"))

    def verify(self) -> None:
        """Check every file against the manifest's checksum; raise `StorageError` if one fails."""
        for file in self.table.parts:
            file.verify()

    def __repr__(self) -> str:
        kmers, samples = self.shape
        return f"<KmerMatrix {redact(self.path)}: {kmers:,} {self.k}-mers by {samples} samples>"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{self.metadata.to_html(max_rows=12)}"
