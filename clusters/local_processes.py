"""Divide a large machine's threads among processes, since one GIL cannot serve them all."""

import contextlib
import logging
import math
from collections.abc import Iterator

from omicwb.clusters import current, resources
from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import ClusterError

log = logging.getLogger("omicwb")

LEAST_THREADS = 16  # fewer seldom wait for the GIL
THREADS_PER_PROCESS = 4


def layout(runner: Runner) -> tuple[int, int, int] | None:
    """Give the processes, the threads of each and each task's memory, or None to keep threads.

    A user who has chosen a cluster, even `threads`, keeps it.
    """
    is_chosen = current.opened or current.default_client() or runner.client
    if is_chosen or runner.threads < LEAST_THREADS:
        return None
    processes = math.ceil(runner.threads / THREADS_PER_PROCESS)
    threads = runner.threads // processes
    # The driver grows by a scheduler, which takes no more than one more process would.
    memory = runner.threads * runner.task_memory - (processes + 1) * resources.PROCESS_MEMORY
    task_memory = memory // (processes * threads)
    return (processes, threads, task_memory) if task_memory >= resources.LEAST_TASK_MEMORY else None


@contextlib.contextmanager
def in_place_of(runner: Runner) -> Iterator[Runner]:
    """Give a runner with the same threads and memory in worker processes, if they are many.

    Processes take over a second to start, so this is only for long work.
    """
    with contextlib.ExitStack() as stack:
        if chosen := layout(runner):
            # These would slow the start of every small command.
            from omicwb.clusters.jobs import scheduler
            from omicwb.clusters.profiles import Profile

            jobs, cores, task_memory = chosen
            # With a limit of its own, a worker would end at a peak that threads would survive.
            profile = Profile("processes", jobs, cores=cores)
            try:
                client, fleet = scheduler.host(profile, stack, is_default=False)
            except ClusterError as error:
                stack.close()
                log.warning("Using threads, which may be slower than processes, as %s", error)
            else:
                runner = Runner(jobs * cores, task_memory, runner.progress, client, fleet)
        yield runner
