"""Know which cluster is current, without loading any part of `distributed`."""

import contextlib
import inspect
import sys
import threading
import traceback
from types import FrameType
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from omicwb.clusters.jobs.fleet import Fleet

_CAN_YIELD = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class OpenCluster(Protocol):
    """What a runner needs of the cluster that `ow.cluster` made."""

    client: Any
    fleet: "Fleet | None"
    is_entered: bool

    def close(self) -> None:
        """Stop the cluster, and make the one before it current."""


opened: list[OpenCluster] = []
"""What `ow.cluster` has made and not closed. The last is current."""


def client() -> Any:
    """Give the `Client` that work should go to, or None for this process's threads.

    A client that could never answer this caller is passed over.
    """
    cluster = opened[-1] if opened else None
    found = cluster.client if cluster else default_client()
    if found is None or not _can_answer(found):
        return None
    # A task that waits for other tasks may hold the only thread on which they could run.
    has_own_workers = cluster is not None and cluster.fleet is not None
    return None if _is_in_task() and not has_own_workers else found


def default_client() -> Any:
    """Give the `Client` that the user has made, if there is one."""
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None


def _is_in_task() -> bool:
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return False
    return True


def _can_answer(client: Any) -> bool:
    """Tell whether another thread runs the client's event loop. In a fork, none does."""
    loop = client.loop and client.loop.asyncio_loop
    thread = getattr(loop, "_thread_id", None)
    if thread is None:  # the client is closed, which its first use will say
        return True
    if thread == threading.get_ident():
        return False
    # The id proves nothing, as a fork gives the ids of the threads that it lost to new ones.
    calls = _calls_of(thread)
    loops = [call.f_locals["self"] for call in calls if call.f_code.co_name == "run_forever"]
    return loop in loops


def _calls_of(thread: int) -> list[FrameType]:
    while top := sys._current_frames().get(thread):
        calls = [frame for frame, _ in traceback.walk_stack(top)]
        if not calls[-1].f_code.co_flags & _CAN_YIELD:  # or it yielded meanwhile, and hid the rest
            return calls
    return []
