"""Measure how evenly each ordering spreads the k-mers of some input over its minimizers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import InputError
from omicwb.kernels import layout as L
from omicwb.kmers.model import orderings
from omicwb.kmers.model.orderings import Ordering
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle.mmer_counts import sample_frequencies, survey
from omicwb.kmers.shuffle.split import chunks
from omicwb.lake.fs.files import PathLike
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.sources import Piece, find_sources
from omicwb.lake.readers.sequences.spooling import spooled
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from matplotlib.figure import Figure

BINS = 1 << orderings.MMER_BITS
BUFFER_RECORDS = 1 << 15


def _weigh(pieces: list[Piece], options: ReadOptions, specs: list[Spec]) -> NDArray[np.int64]:
    """Count, for each ordering, the k-mers in each bin, and last the number of super-mers."""
    sizes = np.zeros((len(specs), BINS + 1), np.int64)
    state = np.zeros(3, np.int64)
    records = specs[0].new_records(BUFFER_RECORDS)
    keys = np.empty(BUFFER_RECORDS, np.uint32)
    cutters = [spec.cutter() for spec in specs]
    weigh = specs[0].kernels("ranked").weigh_bins
    for letters, size in chunks(pieces, options, specs[0]):
        for spec, (cut, *settings), row in zip(specs, cutters, sizes, strict=True):
            state[L.CUT_AT] = 0
            full = True
            while full:
                state[L.CUT_RECORDS] = 0
                full = cut(letters, size, *settings, records, keys, state)
                made = state[L.CUT_RECORDS]
                weigh(records[:made], keys, _has_a_bin_each(spec), row[:BINS])
                row[BINS] += made
    return sizes


def _has_a_bin_each(spec: Spec) -> bool:
    return spec.bits * spec.m <= orderings.MMER_BITS


@dataclass(frozen=True, repr=False, eq=False)
class Balance:
    """`rows` has each ordering's statistics, and `bins` the k-mers in its bins, largest first."""

    k: int
    rows: list[dict[str, Any]]
    bins: dict[str, NDArray[np.int64]]

    def to_arrow(self) -> "pa.Table":
        """Give the statistics as an Arrow table, with a row for each ordering."""
        import pyarrow as pa

        return pa.Table.from_pylist(self.rows)

    def to_pandas(self) -> "pd.DataFrame":
        """Give the statistics as a DataFrame, indexed by ordering."""
        return self.to_arrow().to_pandas().set_index("ordering")

    def plot(self, output: PathLike | None = None, *, force: bool = False) -> "Figure":
        """Draw each ordering's bins, and save them as `output` if given."""
        from omicwb.kmers import plots  # which loads matplotlib

        return plots.saved(plots.balance_figure(self.k, self.bins), output, force)

    def __repr__(self) -> str:
        return repr(self.to_pandas())

    def _repr_html_(self) -> str:
        return str(self.to_pandas().to_html())


def balance(
    inputs: PathLike | Iterable[PathLike],
    k: int,
    *,
    alphabet: str = "dna",
    canonical: bool | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    progress: bool = True,
) -> Balance:
    """Measure the bins that `count` would make with each ordering. This reads the input twice.

    A bin is a minimizer. The default ordering's longer minimizers share 2**20 bins by hash.
    """
    spec = Spec.checked(k, alphabet, canonical)
    sources = find_sources(inputs)
    runner = Runner.current(threads, memory, progress)
    options = ReadOptions(spec.k - 1, threads=runner.threads)
    with scratch_folder(default_parent(scratch, None, runner)) as folder:
        sources = spooled(sources, folder, runner)
        runner = with_access_check(runner, [source.url for source in sources])
        sampled = replace(spec, ordering=Ordering("frequency"))
        frequencies = sample_frequencies(sampled, sources, options, runner).ordering.frequencies
        specs = [
            replace(spec, ordering=Ordering(name, frequencies if name in orderings.SAMPLED else ""))
            for name in orderings.NAMES
            if spec.alphabet == "dna" or name != "signature"
        ]
        weights = survey(_weigh, sources, options, runner, "Weighing", specs)
    rows, bins = [], {}
    for each, row in zip(specs, weights, strict=True):
        sizes = bins[each.ordering.name] = np.sort(row[np.flatnonzero(row[:BINS])])[::-1]
        if not len(sizes):
            raise InputError(f"the input has no {spec.k}-mers to balance")
        rows.append(
            {
                "ordering": each.ordering.name,
                "m": each.m,
                "bins": len(sizes),
                "largest": int(sizes[0]),
                "mean": round(float(sizes.mean()), 1),
                "largest_to_mean": round(float(sizes[0] / sizes.mean()), 2),
                "kmers_per_supermer": round(float(sizes.sum() / row[BINS]), 2),
            }
        )
    return Balance(spec.k, rows, bins)
