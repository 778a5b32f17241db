"""Ask workers whether they can do the work, before they are given any."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from omicwb.clusters import patience
from omicwb.clusters.identity import software
from omicwb.errors import ClusterError, OmicwbError

TIMEOUT = 120  # seconds
MOST_NAMED = 5

_verified: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()
"""The workers of each client that are known to have the driver's software."""


def workers_of(client: Any) -> dict[str, Any]:
    """Ask the scheduler for the state of each worker, by address."""
    if client.status != "running":
        raise ClusterError("the connection to the Dask scheduler is closed")
    for _ in range(2):  # the first wait also ends if the driver itself was suspended
        try:
            timeout = patience.LONGEST_SILENCE / 2
            state = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=timeout)
            return dict(state["workers"])
        except TimeoutError:
            continue
        except OSError as error:
            raise ClusterError(f"the connection to the Dask scheduler is lost: {error}") from None
    raise ClusterError(
        f"the Dask scheduler at {client.scheduler.address} has not answered for"
        f" {patience.LONGEST_SILENCE:g} s; its job may be suspended"
    )


def ask(
    client: Any,
    addresses: Iterable[str] | None,
    function: Callable[..., Any],
    *args: Any,
    timeout: float = TIMEOUT,
) -> dict[str, Any]:
    """Collect each worker's answer or exception. One that has gone, or is slow, gives none."""
    workers = None if addresses is None else list(addresses)
    if workers == []:
        return {}
    try:
        answers = client.sync(
            client.run,
            function,
            *args,
            workers=workers,
            on_error="return",
            callback_timeout=timeout,
        )
    except TimeoutError:
        return {}
    return {at: answer for at, answer in answers.items() if not isinstance(answer, OSError)}


def _refuse(problems: Mapping[str, str], workers: Mapping[str, Any]) -> None:
    """Raise if any worker has a problem. Workers with the same one share a line."""
    by_problem: dict[str, list[str]] = {}
    for address, problem in sorted(problems.items()):
        by_problem.setdefault(problem, []).append(f"{workers[address]['name']} at {address}")
    lines = []
    for problem, names in by_problem.items():
        more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        lines.append(f"worker {', '.join(names[:MOST_NAMED])}{more}: {problem}")
    if lines:
        raise ClusterError("\n".join(lines))


def check_versions(client: Any, workers: Mapping[str, Any]) -> None:
    """Refuse workers whose software differs from the driver's."""
    known, ours = _verified.setdefault(client, set()), software()
    problems = {}
    for address, theirs in ask(client, workers.keys() - known, software).items():
        if theirs == ours:
            known.add(address)
        else:
            has = f"cannot load omicwb ({theirs})" if isinstance(theirs, Exception) else theirs
            problems[address] = f"{has}, but the driver has {ours}; install the same on both"
    _refuse(problems, workers)


def _problem(needs: Iterable[Callable[[], None]]) -> str | None:
    try:
        for need in needs:
            need()
    except OmicwbError as error:
        return str(error)
    return None


def check(
    client: Any, workers: Mapping[str, Any], needs: tuple[Callable[[], None], ...]
) -> set[str]:
    """Refuse workers that fail a check, and give those that passed. The rest did not answer."""
    check_versions(client, workers)
    passed = workers.keys() & _verified[client]
    answers = ask(client, passed, _problem, needs) if needs else dict.fromkeys(passed)
    _refuse({address: str(problem) for address, problem in answers.items() if problem}, workers)
    return set(answers)
