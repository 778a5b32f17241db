"""Adapt Dask's scheduler and worker to run behind mutual TLS, and with no HTTP."""

import asyncio
import contextlib
import os
import ssl
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask
from distributed import Scheduler, SchedulerPlugin, Security, Worker
from distributed.core import Status

KEY, CERTIFICATE = "key.pem", "certificate.pem"


def make_keys(folder: str) -> None:
    """Write a new key and its certificate, for the owner's eyes only."""
    keys = Security.temporary()
    for name, text in (KEY, keys.tls_client_key), (CERTIFICATE, keys.tls_client_cert):
        Path(folder, name).touch(0o600)
        Path(folder, name).write_text(text)


def _clearing(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **options: Any) -> Any:
        try:
            return method(*args, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with contextlib.suppress(ssl.SSLError):  # a refusal of ciphers empties the queue
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
            raise

    return call


class _Socket(ssl.SSLSocket):
    """With OpenSSL 3.4 or later, Python leaves a broken pipe in the thread's queue of errors, and
    raises it again on a sound connection: github.com/python/cpython/issues/148594.
    """

    read = _clearing(ssl.SSLSocket.read)
    send = _clearing(ssl.SSLSocket.send)
    do_handshake = _clearing(ssl.SSLSocket.do_handshake)


class _Security(Security):
    def _get_tls_context(self, *args: Any) -> Any:
        if context := super()._get_tls_context(*args):  # type: ignore[no-untyped-call]
            context.sslsocket_class = _Socket
        return context


def security_of(authority: str | None, certificate: str | None, key: str | None) -> Security:
    """Make the TLS settings in which every role uses these files."""
    roles = "client", "scheduler", "worker"
    return _Security(  # type: ignore[no-untyped-call]
        require_encryption=True,
        tls_ca_file=authority,
        **{f"tls_{role}_cert": certificate for role in roles},
        **{f"tls_{role}_key": key for role in roles},
    )


def security_in(folder: str) -> Security:
    """Make the TLS settings for the keys that `make_keys` wrote."""
    return security_of(f"{folder}/{CERTIFICATE}", f"{folder}/{CERTIFICATE}", f"{folder}/{KEY}")


class _NoHTTP:
    """Dask serves HTTP even with no dashboard, and TLS does not cover it."""

    http_server: Any

    def start_http_server(self, *args: Any, **options: Any) -> None:
        super().start_http_server([], "127.0.0.1:0")  # type: ignore[misc]
        self.http_server.stop()


class QuietScheduler(_NoHTTP, Scheduler):
    """A scheduler that serves no HTTP."""


class Arrivals(SchedulerPlugin):
    """The name of every worker that has connected, however briefly."""

    name = "omicwb-arrivals"

    def __init__(self) -> None:
        self.names: set[str] = set()

    def add_worker(self, scheduler: Any, worker: str) -> None:
        """Note a worker that has just connected."""
        self.names.add(scheduler.workers[worker].name)


class RetiringWorker(_NoHTTP, Worker):
    """At `retire_at` it takes no more tasks, and leaves once it has finished those that it has.

    Dask's own `lifetime` drops running tasks, and would loop for ever on a long one.
    """

    def __init__(self, *args: Any, retire_at: float | None, **options: Any) -> None:
        super().__init__(*args, **options)
        self._retire_at = retire_at

    async def start_unsafe(self) -> Any:
        """Start the worker, and plan its retirement."""
        started = await super().start_unsafe()  # type: ignore[no-untyped-call]
        if self._retire_at is not None:
            self.loop.add_callback(self._retire, self._retire_at)
        return started

    async def _retire(self, when: float) -> None:
        await asyncio.sleep(max(when - time.time(), 1))
        if self.status == Status.running:
            self.status = Status.paused
            while self.state.executing_count:
                await asyncio.sleep(0.1)
            # This fails while no other worker can take over the results that are held here.
            leaving = {"workers": [self.address], "close_workers": False, "remove": True}
            while not await self.scheduler.retire_workers(**leaving):
                await asyncio.sleep(1)
            await self.close(nanny=True, reason="walltime")


class LocalWorker(RetiringWorker):
    """Has no nanny, which would double its start and its idle memory. Its fleet replaces it."""

    async def start_unsafe(self) -> Any:
        """Start the worker, and watch its memory."""
        started = await super().start_unsafe()
        self.loop.add_callback(self._keep_to_limit)
        return started

    async def _keep_to_limit(self) -> None:
        share = dask.config.get("distributed.worker.memory.terminate")
        while share:
            if self.monitor.get_process_memory() > share * self.memory_manager.memory_limit:
                print(f"The worker exceeded {share:.0%} of its memory budget.", flush=True)
                os._exit(1)
            await asyncio.sleep(0.1)
