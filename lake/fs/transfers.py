"""Move large objects in large requests, several at once, while the caller computes."""

import contextlib
import functools
import io
import logging
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from fsspec.caching import BaseCache, register_cache
from typing_extensions import override

from omicwb.errors import redact

log = logging.getLogger("omicwb")

BLOCK = 8 << 20
IN_FLIGHT = 3
# Cloudflare R2 takes only equal parts, but S3 takes only 10,000. So parts grow late: after 42 GB.
EQUAL_PARTS = 5000
_PARTS_PER_DOUBLING = 600
_MOST_DELETED = 1000  # in one request
_MOST_THREADS = 256


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "omicwb-transfer")


os.register_at_fork(after_in_child=_pool.cache_clear)  # a fork has none of its threads


class ReadAhead(BaseCache):
    """An fsspec cache for reading from `first` towards `stop`, which looks ever further ahead."""

    name = "omicwb"

    def __init__(
        self,
        blocksize: int,
        fetcher: Callable[[int, int], bytes],
        size: int,
        first: int = 0,
        stop: int | None = None,
    ) -> None:
        super().__init__(blocksize, fetcher, size)
        self._first, self._stop = first, size if stop is None else min(stop, size)
        self._blocks: dict[int, Future[bytes]] = {}
        self._current = -1
        self._streak = 0

    def _request(self, start: int) -> Future[bytes]:
        if start in self._blocks:
            return self._blocks[start]
        return _pool().submit(self.fetcher, start, min(start + BLOCK, self._stop))

    def _block(self, start: int) -> bytes:
        """Give one block, and request more of those after it the longer reads have been in turn."""
        if start != self._current:
            is_next = self._blocks and start == self._current + BLOCK
            self._streak = self._streak + 1 if is_next else 0
            ahead = min(2 * self._streak, IN_FLIGHT)
            stop = min(start + BLOCK * (1 + ahead), self._stop)
            self._blocks = {at: self._request(at) for at in range(start, stop, BLOCK)}
            self._current = start
        return self._blocks[start].result()

    def _fetch(self, start: int | None, stop: int | None) -> bytes:
        start = start or 0
        stop = self.size if stop is None else min(stop, self.size)
        if start >= stop:
            return b""
        if start < self._first or stop > self._stop:
            return bytes(self.fetcher(start, stop))
        edges = range(start - (start - self._first) % BLOCK, stop, BLOCK)
        return b"".join(self._block(at)[max(start - at, 0) : stop - at] for at in edges)


register_cache(ReadAhead, clobber=True)


def part_size(sent: int) -> int:
    """Size the part of an upload that comes after `sent` others."""
    doublings = 0 if sent < EQUAL_PARTS else 1 + (sent - EQUAL_PARTS) // _PARTS_PER_DOUBLING
    return BLOCK << doublings


class Upload(io.BufferedIOBase):
    """An S3 object that appears at `finish`. A small one takes a single request."""

    def __init__(self, store: Any, url: str) -> None:
        self._store, self._url = store, url
        bucket, key, _ = store.split_path(url)
        self._target = {"Bucket": bucket, "Key": key}
        self._unsent, self._position = bytearray(), 0
        self._sending: deque[Future[Any]] = deque()
        self._tags: list[str] = []

    @override
    def writable(self) -> bool:
        return True

    @override
    def tell(self) -> int:
        return self._position

    @override
    def write(self, data: Any) -> int:
        rest = view = memoryview(data).cast("B") if len(data) else memoryview(b"")
        while rest:
            room = part_size(len(self._tags) + len(self._sending)) - len(self._unsent)
            if not room:
                self._send()
            self._unsent += rest[:room]
            rest = rest[room:]
        self._position += len(view)
        return len(view)

    def _call(self, method: str, **arguments: Any) -> Any:
        return self._store.call_s3(method, **self._target, **arguments)

    def _wait(self, left: int) -> None:
        while len(self._sending) > left:
            self._tags.append(self._sending.popleft().result()["ETag"])

    def _send(self) -> None:
        if "UploadId" not in self._target:
            self._target["UploadId"] = self._call("create_multipart_upload")["UploadId"]
        self._wait(IN_FLIGHT - 1)
        body, self._unsent = self._unsent, bytearray()
        number = len(self._tags) + len(self._sending) + 1
        self._sending.append(
            _pool().submit(self._call, "upload_part", PartNumber=number, Body=body)
        )

    def finish(self) -> None:
        """Send what is left, and make the object appear."""
        if "UploadId" not in self._target:
            self._call("put_object", Body=self._unsent)
            return
        self._send()
        self._wait(0)
        parts = [{"PartNumber": n, "ETag": tag} for n, tag in enumerate(self._tags, 1)]
        self._call("complete_multipart_upload", MultipartUpload={"Parts": parts})

    def discard(self) -> None:
        """Give up, and free the parts that were sent."""
        for part in self._sending:
            part.exception()
        if "UploadId" in self._target:
            with contextlib.suppress(Exception):
                self._call("abort_multipart_upload")


def _delete(store: Any, bucket: str, keys: list[str]) -> None:
    """Delete objects in one request, and then singly any that are left."""
    doomed = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
    # Some servers lack the request, or reject the checksum that botocore must give it.
    with contextlib.suppress(OSError):
        reply = store.call_s3("delete_objects", Bucket=bucket, Delete=doomed)
        keys = [failure["Key"] for failure in reply.get("Errors", ())]
    for key in keys:
        store.call_s3("delete_object", Bucket=bucket, Key=key)


def remove_prefix(store: Any, folder: str) -> None:
    """Delete every S3 object under a folder, and abort its unfinished uploads. Warn if any stay."""
    bucket, key, _ = store.split_path(folder)
    keys = [path.split("/", 1)[1] for path in store.find(folder)]
    try:
        for at in range(0, len(keys), _MOST_DELETED):
            _delete(store, bucket, keys[at : at + _MOST_DELETED])
    except OSError as error:
        cause = error.strerror or error
        log.warning(redact(f"Unused files remain in {folder}, as they cannot be deleted: {cause}"))
    # A killed writer's parts show in no listing, but are paid for.
    unfinished = store.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=f"{key}/")
    for upload in unfinished.get("Uploads", []):
        target = {"Bucket": bucket, "Key": upload["Key"], "UploadId": upload["UploadId"]}
        store.call_s3("abort_multipart_upload", **target)
