"""Compute similarities and distances between every two samples, in one pass."""

import contextlib
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.errors import UsageError, whole_number
from omicwb.kmers.model.hash_join import LARGEST_COUNT
from omicwb.kmers.model.sample_tables import Tables
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.samples.given import FEW_KMERS, Given, shared_spec, warn_of_small_sketches
from omicwb.kmers.samples.kmer_groups import Filters, grouped_windows, plan
from omicwb.kmers.scan.aligned_ranges import Walk, runner_for
from omicwb.kmers.scan.placement import aligned
from omicwb.kmers.trees import Tree
from omicwb.lake.arrow.frames import array, from_numpy
from omicwb.lake.fs.files import PathLike
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Ints = NDArray[np.int64]

METRICS = {
    "jaccard": "Jaccard distance",
    "containment": "Share of the smaller sample that the other lacks",
    "bray_curtis": "Bray-Curtis dissimilarity",
    "mash": "Mash distance",
    "ani": "1 - average nucleotide identity",
}
SIMILARITIES = "jaccard", "containment", "ani"
USUAL_K = 21
FEWEST_TELLING_KMERS = 10  # two samples that share fewer may do so by chance
CELL_BYTES = 24  # two tasks' sums, as they are added


def _sum_pairs(walk: Walk, totals: Ints, min_count: int) -> Ints:
    """Sum, for each pair, the shared k-mers, and each one's counts where its share is lesser."""
    sums = np.zeros((math.comb(len(totals), 2), 3), np.int64)
    shares = np.empty_like(totals)
    for _, rows in grouped_windows(walk, Filters(min_count, min_samples=2)):
        walk.spec.kernels("grouping").add_pairs(
            rows.starts, rows.samples, rows.counts, totals, shares, sums.reshape(-1)
        )
    return sums


def checked_metric(metric: str) -> str:
    """Normalise the name of a metric, or refuse it."""
    name = str(metric).lower().replace("-", "_")
    if name not in METRICS:
        raise UsageError(f"--metric must be one of {', '.join(METRICS)}, not {metric!r}")
    return name


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Measures of every two samples, as square DataFrames. An undefined one is NaN."""

    samples: list[str]
    k: int
    scaled: int
    """The measures come from one k-mer in this many. At 1 they are exact."""
    _values: dict[str, NDArray[Any]]

    def _frame(self, values: NDArray[Any]) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(values, self.samples, self.samples)

    @property
    def shared(self) -> "pd.DataFrame":
        """The distinct k-mers that both samples have. The diagonal has each sample's own."""
        return self._frame(self._values["shared"])

    @property
    def jaccard(self) -> "pd.DataFrame":
        """The shared k-mers, as a share of those in either sample: 1 for equal sets."""
        return self._frame(self._values["jaccard"])

    @property
    def containment(self) -> "pd.DataFrame":
        """The share of the row's k-mers that the column has."""
        return self._frame(self._values["containment"])

    @property
    def bray_curtis(self) -> "pd.DataFrame":
        """The dissimilarity of counts divided by their sample's total: 0 for equal proportions."""
        return self._frame(self._values["bray_curtis"])

    @property
    def mash(self) -> "pd.DataFrame":
        """The Jaccard index as a rate of mutation per position, up to 1."""
        return self._frame(self._values["mash"])

    @property
    def ani(self) -> "pd.DataFrame":
        """The average identity: the kth root of the smaller sample's containment in the other."""
        return self._frame(self._values["ani"])

    def distances(self, metric: str = "mash") -> "pd.DataFrame":
        """Give any measure as a symmetric distance, where 0 means alike."""
        return self._frame(self._distances(metric))

    def _distances(self, metric: str) -> NDArray[Any]:
        metric = checked_metric(metric)
        values = self._values[metric]
        return 1 - np.fmax(values, values.T) if metric in SIMILARITIES else values

    def tree(self, metric: str = "mash") -> Tree:
        """Join the samples into a tree by their `distances`.

        Mash distances and ANI are capped where shared k-mers run out. One k-mer shared by chance
        changes them greatly there, which would draw unrelated samples into a clade.
        """
        metric = checked_metric(metric)
        distances, unit = self._distances(metric), METRICS[metric]
        usual_size = max(float(np.median(self._values["shared"].diagonal())), FEW_KMERS)
        identity = (FEWEST_TELLING_KMERS / usual_size) ** (1 / self.k)
        cap = {"mash": -math.log(identity), "ani": 1 - identity}.get(metric, 1)
        if (distances > cap).any():
            unit += f", capped at {cap:.2f}"
        return Tree.of(self.samples, np.minimum(distances, cap), unit)

    def to_arrow(self, metric: str | None = None) -> pa.Table:
        """Give a row for each pair or, given a `metric`, its square with a row for each sample."""
        names = array(self.samples, pa.string())
        if metric is not None:
            square = self._values[checked_metric(metric)].T
            return pa.Table.from_arrays(
                [names, *map(from_numpy, square)], ["sample", *self.samples]
            )
        a, b = np.triu_indices(len(self.samples), 1)
        values = self._values
        columns = {
            "shared": values["shared"][a, b],
            "jaccard": values["jaccard"][a, b],
            "a_in_b": values["containment"][a, b],
            "b_in_a": values["containment"][b, a],
            "bray_curtis": values["bray_curtis"][a, b],
            "mash": values["mash"][a, b],
            "ani": values["ani"][a, b],
        }
        pairs = names.take(from_numpy(a)), names.take(from_numpy(b))
        return pa.Table.from_arrays(
            [*pairs, *map(from_numpy, columns.values())], ["a", "b", *columns]
        )

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def to_pandas(self) -> "pd.DataFrame":
        """Give a row for each pair, with the columns that the command prints."""
        return self.to_arrow().to_pandas()

    def plot(
        self, output: PathLike | None = None, metric: str = "mash", *, force: bool = False
    ) -> "Figure":
        """Draw `distances` as a clustered heat map, and save it as `output` if given."""
        from omicwb.kmers import plots

        label = METRICS[checked_metric(metric)]
        figure = plots.distance_figure(self.samples, self._distances(metric), label)
        return plots.saved(figure, output, force)

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.samples)} samples by their {self.k}-mers>"

    def _repr_html_(self) -> str:
        square = self.jaccard.to_html(max_rows=12, max_cols=12, float_format="{:.3g}".format)
        return f"<p>Jaccard index of {self.k}-mers, where 1 means equal</p>{square}"


def compare(
    *tables: Tables,
    samples: Any = None,
    k: int | None = None,
    scaled: int | None = None,
    min_count: int = 1,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    progress: bool = True,
) -> Comparison:
    """Compare every two samples. A thread holds 24 bytes for each cell of the square.

    Args:
        tables: Tables, sets, their paths or globs, or a dict of tables by name. Or sequence
            files, which are paired by their names, and come after the tables.
        samples: A sheet of further samples, as for `count_samples`.
        k: By default that of the tables, or else 21.
        scaled: Use one k-mer in this many. By default that of the coarsest table. With files
            alone it is 1000, or less if one is under 1 Mbp.
        min_count: A sample has a k-mer only if it was seen this often there.
    """
    min_count = whole_number("--min-count", min_count, 1, LARGEST_COUNT)
    given = Given.find(tables, samples)
    runner = Runner.current(threads, memory, progress)
    if len(given) < 2:
        raise UsageError(
            f"compare needs two samples or more, and has {len(given)}; a table or a file is one"
            " sample, and `omicwb kmers count --per-sample` or `--per-record` divides them"
        )
    square = CELL_BYTES * len(given) ** 2
    if square > runner.task_memory:
        raise UsageError(
            f"comparing {len(given)} samples needs {square // 10**6}"
            " MB a thread; raise --memory, or lower --threads"
        )
    usual_scaled = 1 if given.tables else given.fitting_scaled()
    spec = shared_spec(given.tables, k, USUAL_K, scaled, usual_scaled)

    with contextlib.ExitStack() as stack:
        counted = given.tables
        if given.uncounted:
            folder = stack.enter_context(scratch_folder(default_parent(scratch, None, runner)))
            counted = given.counted(spec, runner, folder)
        stored = [sample.table for sample in counted]
        runner = with_access_check(runner, [table.files[0] for table in stored])
        # Whole tables may share an ordering of their own, which `aligned` then keeps.
        wanted = spec if spec.scaled > 1 else None
        placed = stack.enter_context(aligned(stored, runner, scratch, wanted))
        distinct, totals = _sizes(placed, min_count)
        runner = stack.enter_context(runner_for(placed, runner, reserved=square))
        graph = Graph()
        walks = plan(placed, runner, square, wide=True)
        results = [graph.add(_sum_pairs, walk, totals, min_count) for walk in walks]
        total = sum(map(len, placed))
        sums = runner.run(graph, [graph.add_up(results)], "Comparing", total, " k-mers")[0]

    names = [sample.name for sample in counted]
    warn_of_small_sketches(spec, dict(zip(names, distinct, strict=True)))
    return Comparison(names, spec.k, spec.scaled, _measures(spec.k, sums, distinct, totals))


def _sizes(tables: list[StoredKmers], min_count: int) -> tuple[Ints, Ints]:
    """Give each table's number of k-mers and the sum of their counts, from `min_count` up."""
    distinct = np.zeros(len(tables), np.int64)
    totals = np.zeros(len(tables), np.int64)
    for number, table in enumerate(tables):
        spectrum = {count: n for count, n in table.spectrum().items() if count >= min_count}
        distinct[number] = sum(spectrum.values())
        totals[number] = sum(count * n for count, n in spectrum.items())
    return distinct, totals


def _measures(k: int, sums: Ints, distinct: Ints, totals: Ints) -> dict[str, NDArray[Any]]:
    """Turn the sums of `_sum_pairs` into a square for each measure."""
    shared = np.diag(distinct)
    lesser = np.diag(totals / 2)
    a, b = np.tril_indices(len(totals), -1)
    shared[a, b], lesser[a, b], lesser[b, a] = sums.T
    shared[b, a] = sums[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        jaccard = shared / (distinct[:, None] + distinct - shared)
        lesser /= totals[:, None]
        containment = shared / distinct[:, None]
        return {
            "shared": shared,
            "jaccard": jaccard,
            "containment": containment,
            "bray_curtis": np.maximum(1 - (lesser + lesser.T), 0),
            "mash": np.minimum(np.log((1 + jaccard) / (2 * jaccard)) / k, 1),
            "ani": np.maximum(containment, containment.T) ** (1 / k),
        }
