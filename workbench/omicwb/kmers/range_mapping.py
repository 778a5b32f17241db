"""Run a user's function on the aligned k-mers and counts of each range of some tables."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import tokenize
from dask.dataframe.dispatch import make_meta
from numpy.typing import NDArray

from omicwb.clusters.graphs.collection import as_delayed
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.graphs.unrolling import share_count
from omicwb.errors import UsageError
from omicwb.kmers.model.orderings import SAMPLED
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.samples import kmer_groups
from omicwb.kmers.scan.aligned_ranges import Walk, plan_walks
from omicwb.kmers.scan.expression import Expression, likely_rows
from omicwb.kmers.scan.formula import Formula
from omicwb.kmers.scan.lazy_output import LazyOutput, identity_of, refer_to
from omicwb.kmers.scan.operations import operands
from omicwb.kmers.scan.placement import AnyTable, PendingTable, common_spec, write_copy
from omicwb.kmers.shuffle import repartition
from omicwb.lake.fs.files import PathLike

PARTITION_ROWS = 1 << 23  # of all the tables, for one partition of the result
MEMORY_PER_COUNT = 64  # bytes: 8 for the count, and the rest for the function and the walk


def map_ranges(
    function: Callable[..., Any],
    *tables: Any,
    meta: Any = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
) -> dd.DataFrame:
    """Call `function(kmers, *counts)` on each range of k-mers, and gather what it returns.

    Every k-mer of any table is in exactly one call, in no fixed order. `kmers` are packed: a
    `uint64` each or, above 32 bases or 12 residues, a row of `uint8`. A table's `codec.unpack`
    turns them into text. `counts` has an `int64` array for each table, with 0 where it lacks the
    k-mer. With sketches, only the k-mers that the coarsest keeps are given. Nothing is read until
    the Dask DataFrame is computed.

    Args:
        function: Returns a DataFrame, a dict of arrays or of scalars, a tuple, an array, or a
            scalar. The last two make a column `value`. It may be compiled with Numba.
        tables: Tables, paths, sets, expressions or lazy counts, all of one kind of k-mer.
        meta: The result's columns and types, as Dask takes them. Without it, `function` is called
            at once with one made-up k-mer to find them.
        threads: By default, as many as the process may use.
        memory: A limit such as `"2GB"`; on a cluster, per worker. It does not cover the results.
        scratch: Where tables of unlike orderings are copied, until Python exits.
    """
    if not callable(function) or isinstance(function, Expression):
        raise UsageError("give the function first, and then the tables")
    numbers: dict[AnyTable, int] = {}
    formulas = [operand.formula_over(numbers) for operand in operands(tables)]
    spec = common_spec(list(numbers))
    runner = Runner.current(threads, memory)
    inputs = _in_one_placement(list(numbers), scratch, runner)
    meta = _infer_meta(function, spec, len(formulas)) if meta is None else _checked_meta(meta)
    most_kmers = max(runner.task_memory // (MEMORY_PER_COUNT * len(formulas)), 1)
    mapper = _Mapper(function, formulas, meta, most_kmers)

    count = max(share_count(runner), math.ceil(likely_rows(inputs) / PARTITION_ROWS))
    graph = Graph(tokenize(mapper, list(map(identity_of, inputs)), count, runner.task_memory))
    references = [refer_to(graph, table) for table in inputs]
    walks = graph.add_plain("plan-ranges", _plan, runner.task_memory, count, *references)
    shared = graph.share(mapper)
    results = [graph.add(_map_ranges, shared, walks, number, count) for number in range(count)]
    frame: dd.DataFrame = dd.from_delayed([as_delayed(graph, result) for result in results], meta)
    return frame


def _in_one_placement(
    tables: list[AnyTable], scratch: PathLike | None, runner: Runner
) -> list[AnyTable]:
    """Replace tables by lazy copies in the default ordering, unless all are known to line up."""
    spec = tables[0].spec
    is_known = spec.ordering.name not in SAMPLED or bool(spec.ordering.frequencies)
    if len(tables) == 1 or (is_known and all(table.spec == spec for table in tables)):
        return tables
    common = Spec(spec.k, spec.alphabet, spec.canonical, scaled=common_spec(tables).scaled)
    return [
        table if table.spec == common else _lazy_copy(table, common, scratch, runner)
        for table in tables
    ]


def _lazy_copy(
    table: AnyTable, spec: Spec, scratch: PathLike | None, runner: Runner
) -> PendingTable:
    work = "copy", identity_of(table), spec.scaled
    target = LazyOutput.choose(work, None, scratch, False, runner, StoredKmers)
    graph = target.new_graph(runner)
    write = partial(write_copy, spec)
    value = target.table(graph, write, repartition.STAGES, runner, refer_to(graph, table))
    return PendingTable(value, spec, table.name, likely_rows([table]))


def _plan(task_memory: int, count: int, *tables: StoredKmers) -> list[Walk]:
    return plan_walks(tables, Runner(count, task_memory), count)


def _for_user(spec: Spec, kmers: NDArray[Any]) -> NDArray[Any]:
    """Give wide k-mers as rows of bytes, since NumPy's own byte strings drop their last zeros."""
    return kmers if spec.words == 1 else kmers.view(np.uint8).reshape(-1, spec.stored_bytes)


def _as_column(values: Any) -> Any:
    """Make a column of wide k-mers as `KmerTable.to_pandas` does, and leave any other alone."""
    if not (isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype == np.uint8):
        return values
    rows, width = values.shape
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pd.arrays.ArrowExtensionArray(
        pa.Array.from_buffers(pa.binary(width), rows, [None, data])
    )


def _as_frame(result: Any, columns: list[Any] | None = None) -> pd.DataFrame:
    """Turn what a user's function returns into rows. `columns` name those that have no name."""
    if isinstance(result, pd.DataFrame):
        return result
    if result is None:
        raise UsageError("the function returned None; return a DataFrame, dict, array or scalar")
    if not isinstance(result, Mapping):
        result = _as_column(result)
        if isinstance(result, tuple):
            values = list(result)
        elif isinstance(result, np.ndarray) and result.ndim == 2:
            values = list(result.T)
        else:
            values = [result]
        if columns is None or len(columns) != len(values):
            columns = ["value"] if len(values) == 1 else list(range(len(values)))
        result = dict(zip(columns, values, strict=True))
    data = {name: _as_column(values) for name, values in result.items()}
    is_one_row = all(np.ndim(values) == 0 for values in data.values())
    return pd.DataFrame(data, index=[0] if is_one_row else None)


def _checked_meta(meta: Any) -> pd.DataFrame:
    empty = make_meta(meta)
    if isinstance(empty, pd.Series):
        return empty.to_frame("value" if empty.name is None else empty.name)
    if not isinstance(empty, pd.DataFrame):
        raise UsageError("give `meta` as columns and their types, such as {'shared': 'int64'}")
    return empty


def _infer_meta(function: Callable[..., Any], spec: Spec, tables: int) -> pd.DataFrame:
    kmers = _for_user(spec, np.zeros(1, spec.dtype))
    counts = np.ones((tables, 1), np.int64)
    try:
        with np.errstate(all="ignore"):
            return _as_frame(function(kmers, *counts)).iloc[:0]
    except Exception as error:
        raise UsageError(
            f"the function failed on one made-up k-mer ({type(error).__name__}: {error}). It gets"
            f" the k-mers and {tables} arrays of counts; if it is right, give its columns as `meta`"
        ) from error


@dataclass(frozen=True)
class _Mapper:
    function: Callable[..., Any]
    formulas: list[Formula]
    meta: pd.DataFrame
    most_kmers: int
    """For one call of the function."""

    def frames(self, walk: Walk) -> Iterator[pd.DataFrame]:
        first = walk.first
        for last, window in walk:
            operands = [formula.rows(window, first, last) for formula in self.formulas]
            first = last + 1
            for kmers, counts in self._aligned(walk.spec, operands):
                yield _as_frame(self.function(kmers, *counts), list(self.meta.columns))

    def _aligned(
        self, spec: Spec, operands: list[Rows]
    ) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
        """Yield a window's distinct k-mers in batches, with a row of counts for each operand."""
        if not any(map(len, operands)):
            return
        grouped = kmer_groups.group(spec, operands, kmer_groups.Filters())
        for start in range(0, len(grouped.kmers), self.most_kmers):
            kmers = grouped.kmers[start : start + self.most_kmers]
            edges = grouped.starts[start : start + len(kmers) + 1]
            cells = slice(edges[0], edges[-1])
            columns = np.repeat(np.arange(len(kmers)), np.diff(edges))
            counts = np.zeros((len(operands), len(kmers)), np.int64)
            counts[grouped.samples[cells], columns] = grouped.counts[cells]
            yield _for_user(spec, kmers), counts


def _map_ranges(mapper: _Mapper, walks: list[Walk], number: int, count: int) -> pd.DataFrame:
    """Make one of `count` partitions."""
    frames = [frame for walk in walks[number::count] for frame in mapper.frames(walk) if len(frame)]
    return pd.concat(frames) if frames else mapper.meta
