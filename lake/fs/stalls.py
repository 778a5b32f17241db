"""Notice an S3 server that accepts requests and never answers: say so, retry, and give up.

Left alone, s3fs and botocore multiply their retries to many minutes for each request, in silence,
and an upload that the server does not read has no time limit at all.
"""

import asyncio
import copy
import errno
import inspect
import io
import logging
import time
from collections.abc import AsyncIterator, Callable
from typing import Any
from urllib.parse import urlsplit

import fsspec
from aiobotocore.httpsession import AIOHTTPSession  # type: ignore[import-untyped]
from botocore.exceptions import ConnectTimeoutError, ReadTimeoutError

from omicwb.errors import redact

log = logging.getLogger("omicwb")

STALL = 15.0  # seconds without a byte, after which a request is tried again
PATIENCE = 75.0  # seconds without any answer, after which each request gets just one try
_CHUNK = 1 << 18


async def _chunks(
    body: Any, on_progress: Callable[[], None], sent: asyncio.Event
) -> AsyncIterator[bytes]:
    """Hand out a request's body. A chunk is asked for once the server has taken the last."""
    if isinstance(body, bytes | bytearray):
        body = io.BytesIO(body)
    while True:
        chunk = body.read(_CHUNK)
        if inspect.isawaitable(chunk):  # as over HTTPS, where botocore adds a checksum
            chunk = await chunk
        if not chunk:
            sent.set()
            return
        on_progress()
        yield chunk


class Session(AIOHTTPSession):
    """The connections to one server."""

    _moved_at = 0.0  # when it last answered, or took a chunk
    _silent_since: float | None = None

    def _note_progress(self) -> None:
        self._moved_at = time.monotonic()

    async def _upload(self, request: Any) -> Any:
        """Send a request that has a body. It may wait its turn for as long as others move."""
        metered = copy.copy(request)
        sent = asyncio.Event()  # from then on, aiohttp's own limit on reading applies
        metered.body = _chunks(request.body, self._note_progress, sent)
        sending = asyncio.ensure_future(super().send(metered))
        try:
            while not (await asyncio.wait([sending], timeout=STALL))[0]:
                if not sent.is_set() and time.monotonic() >= self._moved_at + STALL:
                    raise ReadTimeoutError(endpoint_url=request.url)
            return sending.result()
        finally:
            sending.cancel()

    async def send(self, request: Any) -> Any:
        """Send a request. Warn of the first silence, and give up once it has lasted too long."""
        started = time.monotonic()
        try:
            reply = await (self._upload(request) if request.body else super().send(request))
        except (ConnectTimeoutError, ReadTimeoutError):
            server = redact(urlsplit(request.url).netloc)
            if self._silent_since is None:
                self._silent_since = started
                log.warning("The S3 server %s does not answer. Trying again.", server)
            silence = time.monotonic() - self._silent_since
            if silence < PATIENCE:
                raise
            # Neither library retries this kind of error.
            cause = f"the S3 server {server} has not answered for {silence:.0f} s"
            raise OSError(errno.EHOSTDOWN, cause) from None
        self._silent_since = None
        self._note_progress()
        return reply


def settings() -> dict[str, Any]:
    """Give s3fs's `config_kwargs`, under any that the user has set for fsspec."""
    ours = {"http_session_cls": Session, "read_timeout": STALL}
    return ours | dict(fsspec.config.conf.get("s3", {}).get("config_kwargs", {}))
