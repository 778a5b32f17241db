"""Run every candidate, see that all give the same rows, and time them."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from omicwb.errors import OmicwbError
from omicwb.lake.engine import connections
from omicwb.lake.fs import files
from omicwb.polystore.execution import executor
from omicwb.polystore.islands import Context
from omicwb.polystore.planning.monitor import Migration, Timing
from omicwb.polystore.tree import Cast, Scope

log = logging.getLogger("omicwb")

MOST_REPEATS = 3
ENOUGH_SECONDS = 2.0
"""A plan that has run for so long is not repeated: noise and first imports matter little then."""
_ROUNDING = {pa.float32(): 1e-5, pa.float64(): 1e-9}


def migrations(steps: Sequence[executor.Step]) -> list[Migration]:
    """Pick out the casts among a run's steps."""
    return [
        Migration(step.node.name, step.source, step.target, step.rows, step.bytes, step.seconds)
        for step in steps
        if isinstance(step.node, Cast)
    ]


def _run(name: str, scope: Scope, context: Context, path: str | None = None) -> Timing:
    """Run and time one plan. With a `path`, its rows are kept there."""
    started, writing = time.perf_counter(), 0.0
    with context.branch() as run, executor.reading(scope, run) as (schema, batches):
        if path:
            with (
                files.explained(f"write {path}", "choose another folder with --scratch"),
                pa.ipc.new_stream(path, schema) as file,
            ):
                for batch in batches:
                    writing -= time.perf_counter()
                    file.write_batch(batch)
                    writing += time.perf_counter()
        for _ in batches:
            pass
    seconds = time.perf_counter() - started - writing
    return Timing(name, seconds, True, migrations(executor.steps(run)))


def _is_close(column: str, share: float) -> str:
    """Write SQL that tests if floats in the tables a and b are equal but for rounding."""
    a, b = f"a.{column}", f"b.{column}"
    floor = f"(SELECT max(abs({column})) / 1000 FROM a WHERE isfinite({column}))"
    return (
        f"({a} IS NOT DISTINCT FROM {b} OR isfinite({a}) AND isfinite({b})"
        f" AND abs({a} - {b}) <= {share} * greatest(abs({a}), abs({b}), {floor}))"
    )


def same_rows(ours: pa.Table, theirs: pa.Table, context: Context) -> bool:
    """Compare rows in any order, and but for floats' last digits, which depend on a sum's order."""
    if len(ours) != len(theirs) or not ours.schema.equals(theirs.schema):
        return False
    names = [f"c{at}" for at in range(ours.num_columns)]
    kinds = dict(zip(names, ours.schema.types, strict=True))
    floats = {name: _ROUNDING[kind] for name, kind in kinds.items() if kind in _ROUNDING}
    exact = [name for name in names if name not in floats]
    with connections.borrow(context.resources, context.scratch) as connection:
        connection.register("a", ours.rename_columns(names))
        connection.register("b", theirs.rename_columns(names))
        digest = f"SELECT sum(hash({', '.join(names)})) FROM "
        hashes_agree = connection.sql(f"SELECT ({digest} a) IS NOT DISTINCT FROM ({digest} b)")
        if hashes_agree.fetchall() == [(True,)]:
            return True
        tests = [f"a.{name} IS NOT DISTINCT FROM b.{name}" for name in exact]
        tests += [_is_close(name, share) for name, share in floats.items()]
        order = ", ".join([*exact, *floats])
        a, b = (f"(FROM {table} ORDER BY {order}) AS {table}" for table in "ab")
        unlike = f"FROM {a} POSITIONAL JOIN {b} WHERE ({' AND '.join(tests)}) IS NOT TRUE LIMIT 1"
        return not connection.sql(unlike).fetchall()


def train(plans: Mapping[str, Scope], context: Context) -> list[Timing]:
    """Time each plan. The others must agree with the first, whose errors are the query's."""
    timings: dict[str, Timing] = {}
    with context.branch() as scratch:
        folder, expected = scratch.folder(), None
        for at, (name, scope) in enumerate(plans.items()):
            path = f"{folder}/{at}.arrows"
            try:
                timings[name] = _run(name, scope, context, path)
            except OmicwbError as error:
                if expected is None:
                    raise
                log.warning("The plan %s failed, and will not be chosen: %s", name, error)
                timings[name] = Timing(name, None, False)
                continue
            rows = pa.ipc.open_stream(pa.memory_map(path)).read_all()
            if expected is None:
                expected = rows
            elif not same_rows(expected, rows, context):
                timings[name] = replace(timings[name], agrees=False)
                log.warning(
                    "The plan %s gave other rows than %s, and will not be chosen. A query may leave"
                    " its rows open, as with random() or a LIMIT among ties, or its data changed",
                    name,
                    next(iter(plans)),
                )
    # In turns, so that a busy moment does not fall on one plan alone.
    for repeat in range(1, MOST_REPEATS + 1):
        for name, best in timings.items():
            if best.agrees and (best.seconds or 0) * repeat < ENOUGH_SECONDS:
                again = _run(name, plans[name], context)
                timings[name] = min(best, again, key=lambda timing: timing.seconds or 0)
    return list(timings.values())
