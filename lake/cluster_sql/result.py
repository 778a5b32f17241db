"""Give the result of a query whose work on large tables runs on the current cluster."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from omicwb.clusters import current
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.resources import PROCESS_MEMORY, Resources
from omicwb.lake.arrow import frames
from omicwb.lake.cluster_sql import parts, places, planner, shuffle, stages, workers
from omicwb.lake.cluster_sql.planner import Conditions, Plan
from omicwb.lake.cluster_sql.sources import Tables
from omicwb.lake.cluster_sql.stages import Stage
from omicwb.lake.cluster_sql.workers import Job, Rows, Settings
from omicwb.lake.engine import syntax
from omicwb.lake.layout import Layout
from omicwb.lake.scratch.spill import SpilledBatch
from omicwb.lake.scratch.temporary import (
    default_parent,
    scratch_folder,
    with_access_check,
    with_write_check,
)
from omicwb.lake.sql.query import Result, connected
from omicwb.lake.sql.views import Views
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination
from omicwb.lake.tables import lookup

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    from dask.task_spec import TaskRef

TASK_ROWS = 1 << 25  # that a task streams. With fewer, starting it takes much of its time.
JOINED_ROW_BYTES = 64  # that a k-mer takes in a task that joins it
ANSWER_BYTES = 64 << 20  # that all tasks together give the driver directly, and not in scratch

Batches = Callable[[], Iterable[pa.RecordBatch]]
"""Gives a stage's answer, as often as it is called."""


def _read_back(spilled: Sequence[Sequence[SpilledBatch]]) -> Iterator[pa.RecordBatch]:
    return (batch.read() for of_task in spilled for batch in of_task)


def _job(
    graph: Graph, stage: Stage, runner: Runner, settings: Settings, task_rows: int
) -> tuple["TaskRef", list[Any]]:
    """Cut a stage into shares. Give what its tasks have in common, and what each is given."""
    given: list[Any]
    share_of: Callable[[Any], stages.Share]
    name = stage.large[0]
    if stage.keys:
        share_of, given = shuffle.share_of, shuffle.shuffled(graph, stage, runner, settings)
    elif len(stage.large) > 1:
        rows = sum(stage.sources[name].rows for name in stage.large)
        share_rows = min(runner.task_memory // JOINED_ROW_BYTES, rows // runner.threads + 1)
        share_of, given = places.share_of, list(places.ranges(stage, share_rows))
    else:
        shares = parts.shares(stage.sources[name], runner.threads, task_rows)
        share_of, given = dict, [{name: scans} for scans in shares]
    return graph.share(Job(stage.for_tasks(), settings, share_of)), given


class ClusterResult(Result):
    """A query, bound to the versions that were newest when it was made. Each read runs it.

    It uses the cluster that is current when it is read, where `explain` says that it can.
    """

    progress = True
    """Whether work on a cluster shows a bar."""
    _answers: Sequence[tuple[Stage, Batches]] = ()

    def _plan(self, keeps_rows: bool = False) -> Plan:
        tables = Tables(self._named, self._held)
        if self._prefix:
            return Plan(["it is an EXPLAIN"])
        if not tables.has_large():
            return Plan([])
        if self._tree is None:
            return Plan(["a PIVOT or a table function hides what it reads"])
        may_shuffle = True
        if current.client():
            task_memory = Runner.current(None, self._resources.limit).task_memory
            may_shuffle = task_memory >= shuffle.LEAST_TASK_MEMORY
        with connected(self._query, self._resources, self._scratch, self._setup) as views:
            for name, stored in self._named.items():
                views.create(*name, [views.stream(table.schema, list) for table in stored])
            self._create_own_views(views)
            return planner.plan(views, tables, self._tree, Conditions(keeps_rows, may_shuffle))

    def explain(self, saved: bool = False) -> str:
        """Say what would run on a cluster's workers, what in the driver, and why.

        `saved` asks about saving the result, and not about reading it.
        """
        _ = self.schema  # which raises any error in the query
        plan = self._plan(keeps_rows=saved)
        if plan.stages and current.client() is None:
            return (
                f"No cluster is in use, so the query runs in the driver. On one:\n{plan.explain()}"
            )
        return plan.explain()

    @functools.cached_property
    def schema(self) -> pa.Schema:
        """The result's columns, found without computing any row."""
        names: list[str] = []

        def no_rows(relation: Any) -> Any:
            names.extend(relation.columns)  # which DuckDB would now make distinct
            return relation.limit(0)

        with self._reading(no_rows) as (schema, _):
            return pa.schema(zip(names, schema.types, strict=True))

    def _runner(self, plan: Plan) -> Runner:
        """Choose the current cluster, whose workers must see the tables."""
        import duckdb

        sources = [source for stage in plan.stages for source in stage.sources.values()]
        scans = [scan for source in sources for scan in source.scans]
        urls = [scan.pieces[0].file.url for scan in scans if scan.pieces]
        runner = Runner.current(None, self._resources.limit, self.progress)
        runner = runner.needing(functools.partial(workers.check_duckdb, duckdb.__version__))
        return with_access_check(runner, urls)

    def _settings(self, runner: Runner) -> Settings:
        # DuckDB's threads for reading would spin on the cores of other tasks.
        setup = f"{self._setup}; SET async_threads = 0"
        return Settings(Resources(1, runner.task_memory + PROCESS_MEMORY), self._scratch, setup)

    def _merging(self, plan: Plan, answers: Sequence[Batches]) -> Self:
        """Copy the query, as the driver's half of a plan that reads the stages' answers."""
        merging = copy.copy(self)
        if plan.stages:
            merging._query, merging._tree = plan.sql, plan.tree
            merging._answers = list(zip(plan.stages, answers, strict=True))
        return merging

    def _create_views(self, views: Views) -> None:
        still_read = copy.copy(self)
        if self._answers:
            named = set(map(syntax.table_name, syntax.of_type(self._tree, "BASE_TABLE")))
            still_read._named = {name: self._named[name] for name in named & {*self._named}}
        Result._create_views(still_read, views)
        for stage, batches in self._answers:
            stages.add_empty_sources(views, stage.sources)
            stages.add_answer(views, stage, batches)

    def _in_driver(self) -> contextlib.AbstractContextManager[Rows]:
        return super().reading()

    @contextlib.contextmanager
    def reading(self) -> Iterator[Rows]:
        """Run the query, and give its schema and its batches while the context lasts."""
        plan = self._plan() if current.client() else Plan([])
        with contextlib.ExitStack() as stack:
            answers = self._run_stages(plan, stack) if plan.stages else []
            yield stack.enter_context(self._merging(plan, answers)._in_driver())

    def _run_stages(self, plan: Plan, stack: contextlib.ExitStack) -> list[Batches]:
        """Run the workers' halves. Large answers lie in scratch while the `stack` lasts."""
        runner, graph = self._runner(plan), Graph()
        settings = self._settings(runner)
        folder = stack.enter_context(scratch_folder(default_parent(self._scratch, None, runner)))
        jobs = [_job(graph, stage, runner, settings, TASK_ROWS) for stage in plan.stages]
        in_memory = ANSWER_BYTES // sum(len(given) for _, given in jobs)
        tasks = [
            graph.add(workers.spill_answer, job, share, folder, in_memory)
            for job, given in jobs
            for share in given
        ]
        spilled = iter(runner.run(graph, tasks, "Querying", len(tasks), " tasks"))
        return [functools.partial(_read_back, [next(spilled) for _ in given]) for _, given in jobs]

    def parts_by_workers(
        self, destination: Destination, layout: Layout, columns: pa.Schema | None
    ) -> tuple[pa.Schema, list[Part]] | None:
        """Have the workers write the result as parts, or give None if it is not theirs to write.

        Any `columns` are those that the parts must have.
        """
        plan = self._plan(keeps_rows=True) if current.client() else Plan([])
        if not plan.is_final:
            return None
        stored = frames.stored_schema(self.schema, layout.format)
        if columns is not None and columns != stored:
            return None
        runner, graph = with_write_check(self._runner(plan), destination.folder), Graph()
        job, given = _job(graph, plan.stages[0], runner, self._settings(runner), TASK_ROWS)
        tasks = [
            graph.add(workers.write_result, job, share, number, self.schema, destination, layout)
            for number, share in enumerate(given)
        ]
        written = runner.run(graph, tasks, "Saving", len(tasks), " tasks")
        return stored, [part for of_task in written for part in of_task]

    def to_dask(self) -> "dd.DataFrame":
        """Make a lazy DataFrame. It has one partition, unless the tasks' rows need no merging."""
        import dask.dataframe as dd

        meta = frames.to_pandas(frames.empty(self.schema), nullable=True)
        plan, graph = self._plan(keeps_rows=True), Graph()
        runner = self._runner(plan)
        settings = self._settings(runner)
        task_rows = lookup.PIECE_ROWS if plan.is_final else TASK_ROWS
        jobs = [_job(graph, stage, runner, settings, task_rows) for stage in plan.stages]
        if plan.is_final:
            [(job, given)] = jobs
            names = self.schema.names
            tasks = [graph.add(workers.frame_of_result, job, share, names) for share in given]
        else:
            in_task = copy.copy(self)
            in_task._resources, in_task._setup = settings.resources, settings.setup
            held = [
                graph.add(workers.hold_answer, job, one) for job, given in jobs for one in given
            ]
            counts = [len(given) for _, given in jobs]
            tasks = [graph.add(in_task._merged_frame, plan, counts, *held)]
        keys = [task.key for task in tasks]
        frame: dd.DataFrame = dd.from_graph(
            graph.nodes, meta, (None,) * (len(keys) + 1), keys, "sql"
        )
        return frame

    def _merged_frame(
        self, plan: Plan, counts: list[int], *held: list[pa.RecordBatch]
    ) -> "pd.DataFrame":
        """Run the driver's half as a task. Each stage has so many of the `held` answers."""
        rest = iter(held)
        answers = [[batch for _ in range(count) for batch in next(rest)] for count in counts]
        merging = self._merging(plan, [batches.copy for batches in answers])
        with merging._in_driver() as (schema, batches):
            return frames.to_pandas(pa.Table.from_batches(batches, schema), nullable=True)
