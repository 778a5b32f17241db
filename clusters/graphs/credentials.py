"""Lend the driver's S3 settings to workers while a graph runs. Keys go only over TLS."""

import contextlib
import os
import sys
import threading
import uuid
from collections.abc import Iterator
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin

from omicwb.clusters import aws_keys

_ADDRESS = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION")
RECALL_TIME = 30  # seconds to wait for a cluster to forget the keys; a suspended one does so later
RENEWAL_TIME = 20.0  # seconds between looks for newer keys; botocore gets them 10 minutes early

Settings = dict[str, str | None]

_loans: list["_Loan"] = []
_own: Settings = {}  # a worker's values of the variables that loans have changed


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


def _apply_newest_loan() -> None:
    _apply(_own | (_loans[-1].settings if _loans else {}))


class _Loan(WorkerPlugin):
    """Sets the variables on each worker, even one that joins later, before its first task."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def setup(self, worker: Any) -> None:
        for name in self.settings:
            _own.setdefault(name, os.environ.get(name))
        _loans.append(self)
        _apply_newest_loan()

    def teardown(self, worker: Any) -> None:
        _loans.remove(self)
        _apply_newest_loan()
        if not _loans:
            _own.clear()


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


def _settings(is_private: bool) -> Settings:
    """Choose the variables that workers should have now."""
    settings: Settings = {}
    if payer := os.environ.get(aws_keys.PAYER_VARIABLE):
        settings[aws_keys.PAYER_VARIABLE] = payer
    if not is_private:
        return settings
    keyring = aws_keys.keyring()
    keys = keyring.to_lend()
    if keys:
        # A worker's own token or expiry would not fit our key, so it is unset.
        settings |= dict(zip(aws_keys.KEY_VARIABLES, keys, strict=True))
        settings[aws_keys.EXPIRY_VARIABLE] = None
    if keys or not keyring.current():
        settings |= {name: os.environ[name] for name in _ADDRESS if name in os.environ}
    return settings


class _Lender:
    """Keeps a cluster supplied with the driver's newest settings."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._lent: Settings = {}
        self._loans: list[str] = []
        self._lock = threading.Lock()
        self._ended = threading.Event()

    def renew(self) -> None:
        """Lend the settings if they have changed. The old loan ends after the new one begins."""
        # A fault in the keys is for a request to report. A worker may die during these calls.
        with contextlib.suppress(Exception):
            settings = _settings(_is_private(self._client))
            with self._lock:
                if settings == self._lent or self._ended.is_set():
                    return
                name = f"omicwb-s3-{uuid.uuid4().hex}"
                self._loans.append(name)
                self._client.register_plugin(_Recall(self._client.id, name), name)
                self._client.register_plugin(_Loan(settings), name)
                self._lent = settings
                self._recall_all_but(1)

    def keep_renewing(self) -> None:
        """Renew the loan until it is ended."""
        while not self._ended.wait(RENEWAL_TIME):
            self.renew()

    def _recall_all_but(self, kept: int) -> None:
        client = self._client
        while len(self._loans) > kept:
            name = self._loans.pop(0)
            for unregister in client.unregister_worker_plugin, client.unregister_scheduler_plugin:
                with contextlib.suppress(Exception):
                    client.sync(unregister, name, callback_timeout=RECALL_TIME)

    def end(self) -> None:
        """Take back all that was lent."""
        self._ended.set()
        # A renewal may be stuck on a suspended cluster, which `_Recall` then clears.
        if self._lock.acquire(timeout=RECALL_TIME):
            try:
                self._recall_all_but(0)
            finally:
                self._lock.release()


@contextlib.contextmanager
def lent(client: Any) -> Iterator[None]:
    """Give the workers the driver's S3 settings for the length of a block, renewing the keys."""
    if "s3fs" not in sys.modules:  # so the driver has named nothing on S3
        yield
        return
    lender = _Lender(client)
    try:
        lender.renew()
        threading.Thread(target=lender.keep_renewing, name="omicwb-keys", daemon=True).start()
        yield
    finally:
        lender.end()
