"""Run every candidate, see that all give the same rows, and time them."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from omicwb.errors import OmicwbError
from omicwb.lake.engine import connections
from omicwb.lake.fs import files
from omicwb.polystore import executor
from omicwb.polystore.islands import Context
from omicwb.polystore.planning.monitor import Migration, Timing
from omicwb.polystore.tree import Cast, Scope

log = logging.getLogger("omicwb")

MOST_REPEATS = 3
ENOUGH_SECONDS = 2.0
"""A plan that has run for so long is not repeated: noise and first imports matter little then."""
_ROUNDING = {pa.float32(): 1e-5, pa.float64(): 1e-9}


def migrations(steps: Sequence[executor.Step]) -> list[Migration]:
    return [
        Migration(x.node.name, x.source, x.target, x.rows, x.bytes, x.seconds)
        for x in steps
        if isinstance(x.node, Cast)
    ]


def _run(name: str, scope: Scope, context: Context, path: str | None = None) -> Timing:
    """With a `path`, the rows are kept there."""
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
    return Timing(
        name, time.perf_counter() - started - writing, True, migrations(executor.steps(run))
    )


def same_rows(ours: pa.Table, theirs: pa.Table, context: Context) -> bool:
    """In any order, and but for the last digits of floats, which depend on the order of a sum."""
    if len(ours) != len(theirs) or not ours.schema.equals(theirs.schema):
        return False
    names = [f"c{at}" for at in range(ours.num_columns)]
    floats = {
        x: _ROUNDING[y] for x, y in zip(names, ours.schema.types, strict=True) if y in _ROUNDING
    }
    exact = [x for x in names if x not in floats]
    with connections.borrow(context.threads, context.memory, context.scratch) as connection:
        connection.register("a", ours.rename_columns(names))
        connection.register("b", theirs.rename_columns(names))
        digest = f"SELECT sum(hash({', '.join(names)})) FROM "
        if connection.sql(f"SELECT ({digest} a) IS NOT DISTINCT FROM ({digest} b)").fetchall()[0][
            0
        ]:
            return True
        tests = [f"a.{x} IS NOT DISTINCT FROM b.{x}" for x in exact] + [
            f"(a.{x} IS NOT DISTINCT FROM b.{x} OR isfinite(a.{x}) AND isfinite(b.{x})"
            f" AND abs(a.{x} - b.{x}) <= {share} * greatest(abs(a.{x}), abs(b.{x}),"
            f" (SELECT max(abs({x})) / 1000 FROM a WHERE isfinite({x}))))"
            for x, share in floats.items()
        ]
        a, b = (f"(FROM {x} ORDER BY {', '.join([*exact, *floats])}) AS {x}" for x in "ab")
        unlike = f"FROM {a} POSITIONAL JOIN {b} WHERE ({' AND '.join(tests)}) IS NOT TRUE LIMIT 1"
        return not connection.sql(unlike).fetchall()


def train(plans: Mapping[str, Scope], context: Context) -> list[Timing]:
    """The first plan is the one that the others must agree with, and its errors are the query's."""
    timings: dict[str, Timing] = {}
    with context.branch() as scratch:
        folder, expected = scratch.folder(), None
        for at, (name, scope) in enumerate(plans.items()):
            try:
                timings[name] = _run(name, scope, context, path := f"{folder}/{at}.arrows")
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
                timings[name] = min(best, again, key=lambda x: x.seconds or 0)
    return list(timings.values())
