"""Lend the driver's S3 settings to workers while a graph runs, and only over TLS."""

import contextlib
import os
import sys
import uuid
from collections.abc import Iterator
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin

SECRET = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_ADDRESS = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION")
RECALL_TIME = 30  # seconds to wait for a cluster to forget the keys; a suspended one does so later

Settings = dict[str, str | None]

_loans: list["_Loan"] = []
_own: Settings = {}


def _apply(settings: Settings) -> None:
    if all(os.environ.get(name) == value for name, value in settings.items()):
        return
    for name, value in settings.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if s3fs := sys.modules.get("s3fs"):
        s3fs.S3FileSystem.clear_instance_cache()


class _Loan(WorkerPlugin):
    """Sets the variables on each worker, even one that joins later, before its first task."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def setup(self, worker: Any) -> None:
        for name in self._settings:
            _own.setdefault(name, os.environ.get(name))
        _loans.append(self)
        _apply(self._settings)

    def teardown(self, worker: Any) -> None:
        _loans.remove(self)
        _apply(_loans[-1]._settings if _loans else _own)


class _Recall(SchedulerPlugin):
    """Ends a loan whose driver was killed, so that a shared cluster does not keep the keys."""

    def __init__(self, client: str, loan: str) -> None:
        self._client, self._loan = client, loan

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self._loan)
            scheduler.remove_plugin(self._loan)


def _is_private(client: Any) -> bool:
    """Tell whether all connections are encrypted, even those that pass a plugin on."""
    info = client.scheduler_info(n_workers=-1)
    addresses = client.scheduler.address, info["address"], *info["workers"]
    return all(address.startswith(("tls://", "gateway://", "wss://")) for address in addresses)


@contextlib.contextmanager
def lent(client: Any) -> Iterator[None]:
    # A driver that has not loaded s3fs has named nothing on S3.
    """Give the workers the driver's S3 keys for the length of a block, if that is safe."""
    if "s3fs" not in sys.modules or not os.environ.get(SECRET[0]) or not _is_private(client):
        yield
        return
    # A token that is unset here is unset there too, since it would not fit our key.
    settings: Settings = {name: os.environ.get(name) for name in SECRET}
    settings |= {name: os.environ[name] for name in _ADDRESS if name in os.environ}
    name = f"omicwb-s3-{uuid.uuid4().hex}"
    # A worker that dies meanwhile fails these calls, but must not fail the run.
    with contextlib.suppress(OSError):
        client.register_plugin(_Recall(client.id, name), name)
        client.register_plugin(_Loan(settings), name)
    try:
        yield
    finally:
        with contextlib.suppress(Exception):
            client.sync(client.unregister_worker_plugin, name, callback_timeout=RECALL_TIME)
        with contextlib.suppress(Exception):
            client.sync(client.unregister_scheduler_plugin, name, callback_timeout=RECALL_TIME)
