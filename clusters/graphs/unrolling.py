"""Make one Dask graph of work that runs several, each planned from the results of the last.

Such work is an ordinary function that calls `runner.run` for each stage. A Dask collection must
know its tasks beforehand, so it gets a planning task and a fixed number of sharing tasks for each
stage that is expected. A planning task calls the function from its start, answers the stages that
are done from a record, and pauses at the next one. The sharing tasks divide that stage's tasks.

So between its stages the function must do only what can be repeated, and decide the same each
time. A stage that was not expected runs within the planning task. So does all that follows an
error, since recovering from one cannot be repeated.
"""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import dask.core
from dask.task_spec import DataNode, Task, TaskRef

from omicwb.clusters.graphs.graph import Graph
from omicwb.clusters.graphs.runner import Runner

# With two or fewer, Dask gives every share to the worker that holds their plan.
SHARES_PER_WORKER_THREAD = 3


class Work(Protocol):
    """Work in stages. It is pickled, and each method may be called in another process."""

    def earlier_result(self) -> Any:
        """Give the result if it is stored already, as when it is computed twice, or else None."""

    def begin(self) -> Any:
        """Prepare one attempt, such as by making its folders, and describe it."""

    def run(self, attempt: Any, runner: Runner, *inputs: Any) -> Any:
        """Run the stages through `runner`, and give the result."""

    def end(self, attempt: Any, error: Exception | None) -> None:
        """Clear up after an attempt, whether it succeeded or failed."""


class _Stage(NamedTuple):
    nodes: dict[Any, Any]
    keys: list[Any]

    def first_tasks(self) -> list[Any]:
        """List the keys of the tasks that wait for no other. The rest combine their results."""
        tasks = {key: node for key, node in self.nodes.items() if isinstance(node, Task)}
        return [key for key, task in tasks.items() if tasks.keys().isdisjoint(task.dependencies)]

    def compute(self, known: dict[Any, Any]) -> list[Any]:
        nodes = self.nodes | {key: DataNode(key, value) for key, value in known.items()}
        return list(dask.core.get(nodes, self.keys))


class _Pause(BaseException):
    """Leaves the work's function at a stage. No handler of errors may catch it."""


@dataclass(frozen=True)
class _Plan:
    """An attempt, as far as it has come."""

    attempt: Any
    inputs: tuple[Any, ...]
    record: tuple[list[Any], ...] = ()
    """The results of each stage that is done."""
    stage: _Stage | None = None
    """The stage to share out now, if any."""
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)


class _Finished(NamedTuple):
    result: Any


class _Share(NamedTuple):
    """The results of some of a stage's tasks, or the error that stopped them."""

    plan_identity: str
    results: dict[Any, Any]
    error: Exception | None = None


@dataclass(frozen=True)
class _Replay(Runner):
    """A runner that answers from a record, and then pauses at a stage with an expected label."""

    record: list[list[Any]] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)
    """What the stage after the record raised, if it did."""
    expected: list[str] = field(default_factory=list)
    answers: list[list[Any]] = field(default_factory=list)

    def run(
        self, graph: Graph, results: Iterable[TaskRef], label: str, total: int | None, unit: str
    ) -> list[Any]:
        stage = _Stage(graph.nodes, [result.key for result in results])
        try:
            if len(self.answers) < len(self.record):
                answer = self.record[len(self.answers)]
            elif self.errors:
                raise self.errors.pop()
            elif label in self.expected:
                raise _Pause(label, stage)
            else:
                answer = stage.compute({})
        except Exception:
            self.expected.clear()
            raise
        self.answers.append(answer)
        return answer


def _run_share(plan: _Plan | _Finished, number: int, shares: int) -> _Share | None:
    """Run every `shares`-th task of a stage. An error is returned, for the next plan to handle."""
    if isinstance(plan, _Finished) or plan.stage is None:
        return None
    nodes = plan.stage.nodes
    results = {}
    try:
        for key in plan.stage.first_tasks()[number::shares]:
            shared = {name: nodes[name]() for name in nodes[key].dependencies}
            results[key] = nodes[key](shared)
    except Exception as error:
        return _Share(plan.identity, {}, error)
    return _Share(plan.identity, results)


@dataclass(frozen=True)
class _Planner:
    work: Work
    threads: int
    task_memory: int

    def begin(self, expected: Sequence[str], *inputs: Any) -> _Plan | _Finished:
        if (result := self.work.earlier_result()) is not None:
            return _Finished(result)
        return self.resume(expected, _Plan(self.work.begin(), inputs))

    def resume(
        self, expected: Sequence[str], plan: _Plan | _Finished, *shares: _Share | None
    ) -> _Plan | _Finished:
        """Take the work up to its next expected stage, or to its end."""
        if isinstance(plan, _Finished):
            return plan
        runner = _Replay(self.threads, self.task_memory, progress=False, expected=list(expected))
        try:
            _record(plan, shares, runner)
            result = self.work.run(plan.attempt, runner, *plan.inputs)
        except _Pause as pause:
            label, stage = pause.args
            due = stage if label == expected[0] else None
            return _Plan(plan.attempt, plan.inputs, tuple(runner.answers), due)
        except Exception as error:
            # Dask may run two copies of a graph. The one that stores its result fails the other.
            if (result := self.work.earlier_result()) is None:
                self.work.end(plan.attempt, error)
                raise
        self.work.end(plan.attempt, None)
        return _Finished(result)

    def finish(self, plan: _Plan | _Finished, *shares: _Share | None) -> Any:
        finished = self.resume([], plan, *shares)
        assert isinstance(finished, _Finished)
        return finished.result


def _record(plan: _Plan, shares: Iterable[_Share | None], runner: _Replay) -> None:
    """Tell the runner what the earlier stages gave, and the one that was just shared out."""
    runner.record.extend(plan.record)
    if plan.stage is None:
        return
    results = {}
    for share in shares:
        # Dask makes a plan again if its worker dies. Shares of the lost plan do not fit the new.
        if share is None or share.plan_identity != plan.identity:
            continue
        if share.error is not None:
            runner.errors.append(share.error)
            return
        results.update(share.results)
    runner.record.append(plan.stage.compute(results))


def share_count(runner: Runner) -> int:
    """Choose how many tasks share a stage. Without a cluster, only this limits the threads."""
    return runner.threads * (SHARES_PER_WORKER_THREAD if runner.client else 1)


def unroll(
    graph: Graph, work: Work, labels: Sequence[str], runner: Runner, *inputs: Any
) -> TaskRef:
    """Add `work` to a graph, sized for `runner`, and refer to its result.

    `labels` are those of the stages that may come, in order. `inputs` may refer to other tasks.
    """
    planner = _Planner(work, runner.threads, runner.task_memory)
    count = share_count(runner)
    step, arguments = planner.begin, inputs
    for position, label in enumerate(labels):
        name = label.lower()
        plan = graph.add_plain(f"plan-{name}", step, tuple(labels[position:]), *arguments)
        shares = [graph.add_plain(name, _run_share, plan, i, count) for i in range(count)]
        step, arguments = planner.resume, (plan, *shares)
    return graph.add_plain("finish", planner.finish, *arguments)
