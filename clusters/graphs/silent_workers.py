"""Replace workers that stop answering, as those of a suspended job do.

Dask takes five to ten minutes to drop one, only logs it, and leaves its job in the queue.
"""

import contextlib
import logging
import threading
from collections.abc import Iterator
from typing import Any

from omicwb.clusters import patience
from omicwb.clusters.graphs import health
from omicwb.clusters.jobs.fleet import Fleet

log = logging.getLogger("omicwb")

LOOKS = 24  # in the longest silence. Counting them leaves out time that the driver itself slept.
RESTART_TIME = 20  # seconds


def _replace(client: Any, fleet: Fleet | None, address: str, name: str) -> None:
    log.warning(
        "Worker %s at %s has not answered for %g s; its job may be suspended."
        " Its tasks will be tried again on another.",
        name,
        address,
        patience.LONGEST_SILENCE,
    )
    if fleet:
        fleet.give_up_on(name)
        client.sync(client.scheduler.unregister, address=address, stimulus_id="omicwb-silence")
    else:
        # The client's own method refuses a worker that has no nanny; the scheduler's drops it.
        client.sync(
            client.scheduler.restart_workers,
            workers=[address],
            timeout=RESTART_TIME,
            wait_for_workers=False,
            on_error="return",
            stimulus_id="omicwb-silence",
        )


def _watch(client: Any, fleet: Fleet | None, ended: threading.Event, lost: list[str]) -> None:
    heard: dict[str, tuple[float, int]] = {}  # each worker's last heartbeat, and when we saw it
    look = 0
    while not ended.wait(patience.LONGEST_SILENCE / LOOKS):
        look += 1
        with contextlib.suppress(Exception):  # the run itself reports a lost scheduler
            for address, worker in health.workers_of(client).items():
                heartbeat, noticed_at = heard.get(address, (None, look))
                if heartbeat != worker["last_seen"]:
                    heard[address] = worker["last_seen"], look
                elif look - noticed_at >= LOOKS:
                    del heard[address]
                    lost.append(address)
                    _replace(client, fleet, address, str(worker["name"]))


@contextlib.contextmanager
def watched(client: Any, fleet: Fleet | None, lost: list[str]) -> Iterator[None]:
    """Add the address of each worker that falls silent to `lost`, and replace it.

    This takes a thread, since the driver's own may be waiting for that worker.
    """
    ended = threading.Event()
    arguments = client, fleet, ended, lost
    threading.Thread(target=_watch, args=arguments, name="omicwb-watch", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
