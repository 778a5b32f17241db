"""Hold the SNP distances of some samples."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omicwb.kmers.trees import Tree
from omicwb.kmers.variants.pair_sums import Ints
from omicwb.lake.arrow import frames

if TYPE_CHECKING:
    import pandas as pd

MOST_SAMPLES_SHOWN = 12


def overlaps(shared: Ints) -> NDArray[np.float64]:
    """Divide each pair's shared sites by those of its larger sample.

    A fragment has all its sites in common with the whole genome, so the smaller would not do.
    """
    own = np.maximum(np.diag(shared), 1)
    shares: NDArray[np.float64] = shared / np.maximum.outer(own, own)
    return shares


@dataclass(frozen=True, repr=False, eq=False)
class SnpDistances:
    """The SNPs between every two samples. A lake saves it as a row for each pair."""

    samples: list[str]
    k: int
    min_counts: dict[str, int]
    """The count from which each sample's k-mers were trusted: 1 for an assembly."""
    min_overlap: float
    _shared: Ints
    _snps: Ints

    def _frame(self, values: NDArray[Any]) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(values, self.samples, self.samples)

    @property
    def _is_known(self) -> NDArray[np.bool_]:
        is_known: NDArray[np.bool_] = overlaps(self._shared) >= self.min_overlap
        return is_known & (self._shared > 0)

    @property
    def _distances(self) -> NDArray[np.float64]:
        return np.where(self._is_known, self._snps, np.nan)

    @property
    def snps(self) -> "pd.DataFrame":
        """The square of SNPs. A pair whose `overlap` is under `min_overlap` has no value."""
        return self._frame(self._distances).astype("Int64")

    @property
    def shared(self) -> "pd.DataFrame":
        """The sites at which both samples have one base. The diagonal has each sample's own."""
        return self._frame(self._shared)

    @property
    def overlap(self) -> "pd.DataFrame":
        """The shared sites, as a share of those of the sample that has more."""
        return self._frame(overlaps(self._shared))

    def tree(self) -> Tree:
        """Join the samples into a tree by their SNPs. Every pair must have a distance."""
        return Tree.of(self.samples, self._distances, "SNPs")

    def to_arrow(self) -> pa.Table:
        """Give a row for each pair, with the columns `a`, `b`, `snps`, `shared` and `overlap`."""
        names = frames.array(self.samples, pa.string())
        a, b = np.triu_indices(len(self.samples), 1)
        known = np.packbits(self._is_known[a, b], bitorder="little")
        buffers = [pa.py_buffer(known), pa.py_buffer(self._snps[a, b])]
        columns = {
            "a": names.take(frames.from_numpy(a)),
            "b": names.take(frames.from_numpy(b)),
            "snps": pa.Array.from_buffers(pa.int64(), len(a), buffers),
            "shared": frames.from_numpy(self._shared[a, b]),
            "overlap": frames.from_numpy(overlaps(self._shared)[a, b]),
        }
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def to_pandas(self) -> "pd.DataFrame":
        """Give a row for each pair, with the columns that the command prints."""
        return frames.to_pandas(self.to_arrow())

    def __repr__(self) -> str:
        return f"<SNP distances of {len(self.samples):,} samples, by split {self.k}-mers>"

    def _repr_html_(self) -> str:
        square = self.snps.to_html(max_rows=MOST_SAMPLES_SHOWN, max_cols=MOST_SAMPLES_SHOWN)
        return f"<p>SNPs between samples, by split {self.k}-mers</p>{square}"
