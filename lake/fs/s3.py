"""Send S3 requests that any server takes, with keys or without, and explain each refusal."""

import asyncio
import contextlib
import errno
import glob
import os
import uuid
from typing import Any

from fsspec.asyn import sync_wrapper
from s3fs import S3FileSystem

from omicwb.clusters import aws_keys
from omicwb.clusters.aws_keys import PAYER_VARIABLE, Keys
from omicwb.errors import StorageError, redact
from omicwb.lake.fs import stalls

CONFLICT_PAUSES = 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2  # seconds
_PROBE_WRITES = 3  # two would do, but a rival's commit may clear the folder between them
_READS = "get_object", "head_object", "head_bucket", "list_objects_v2", "list_object_versions"

# S3's error codes. A reply to HEAD has no body, and so only its status for a code.
_EXPIRED = "ExpiredToken", "TokenRefreshRequired"
_WRONG_KEYS = "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken"
_DENIED = "AccessDenied", "AllAccessDisabled", "403"
_WRONG_REGION = (
    "PermanentRedirect",
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
    "301",
)
_ABOUT_KEYS = *_EXPIRED, *_WRONG_KEYS, *_DENIED
_ABOUT_THE_OBJECT = "404", "NoSuchKey", "InvalidRange", "PreconditionFailed"
_RENEW = (
    "renew them and run again; for a long job, use an AWS_PROFILE that renews itself, by a role,"
    " `aws sso login` or credential_process"
)

_proven: set[tuple[object, ...]] = set()


def _reply_behind(error: OSError) -> dict[str, Any]:
    return getattr(error.__cause__, "response", None) or {}


def _code_of(error: OSError) -> str:
    return str(_reply_behind(error).get("Error", {}).get("Code", ""))


def _with_remedy(error: OSError, cause: str, remedy: str, number: int = errno.EACCES) -> OSError:
    """Make an error that has its own remedy, to which `files.explained` adds no other."""
    refusal = OSError(number, f"{cause}; {remedy}")
    refusal.has_remedy = True  # type: ignore[attr-defined]
    refusal.__cause__ = error.__cause__
    return refusal


def _explain(error: OSError, bucket: str, is_signed: bool) -> OSError:
    """Give a refusal its cause and its remedy. Any other error keeps its type."""
    code = _code_of(error)
    if code == "NoSuchBucket":  # as a FileNotFoundError, it would pass for an empty folder
        remedy = "check its name and AWS_ENDPOINT_URL, or create it"
        return _with_remedy(error, f"there is no bucket {bucket}", remedy, errno.ENXIO)
    if code in _EXPIRED or isinstance(error, aws_keys.ExpiredKeysError):
        return _with_remedy(error, "the AWS keys have expired (ExpiredToken)", _RENEW)
    if code in _WRONG_KEYS:
        remedy = "check them, and that AWS_ENDPOINT_URL names the server that issued them"
        return _with_remedy(error, f"the server does not accept the AWS keys ({code})", remedy)
    if code in _WRONG_REGION:
        reply = _reply_behind(error)
        headers = reply.get("ResponseMetadata", {}).get("HTTPHeaders", {})
        region = headers.get("x-amz-bucket-region") or reply["Error"].get("Region") or "its region"
        cause = f"the bucket {bucket} is in another region ({code})"
        remedy = f"set AWS_DEFAULT_REGION to {region}, and match any AWS_ENDPOINT_URL to it"
        return _with_remedy(error, cause, remedy, errno.ENXIO)
    if code in _DENIED and not is_signed:
        cause = "access is denied, and no AWS keys were found (AccessDenied)"
        remedy = "check the name, or give keys with `aws configure` or AWS_PROFILE"
        return _with_remedy(error, cause, remedy)
    if code in _DENIED:
        remedy = "check the name, and what the keys may do"
        if not _pays_for(bucket):
            remedy += f"; if the requester pays, accept the charges with {PAYER_VARIABLE}={bucket}"
        return _with_remedy(error, "access is denied to these AWS keys (AccessDenied)", remedy)
    if code and error.args[-1:] == (None,):  # Ceph gives most errors a code and no message
        error.args = (*error.args[:-1], code)
        error.strerror = code
    return error


def _pays_for(bucket: str) -> bool:
    return bucket in os.environ.get(PAYER_VARIABLE, "").replace(",", " ").split()


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


class S3Store(S3FileSystem):
    """An s3fs file system that chooses the keys for each request, and takes names literally.

    It sends nothing itself. Each request goes through a plain file system with those keys.
    """

    def _client(self, keys: Keys | None) -> Any:
        """Give the plain file system for these keys, which fsspec keeps between calls."""
        # Since botocore 1.36, uploads over HTTPS carry a checksum that Ceph and others reject.
        checksums = {
            name: os.environ.get(f"AWS_{name.upper()}", "when_required")
            for name in ("request_checksum_calculation", "response_checksum_validation")
        }
        options = self.storage_options | {"config_kwargs": checksums | stalls.settings()}
        if self._finds_keys:
            options |= keys._asdict() if keys else {"anon": True}
        return S3FileSystem(**options)

    @property
    def _finds_keys(self) -> bool:
        """Whether the user's settings for fsspec leave the choice of keys to us."""
        return not (self.anon or self.key or self.client_kwargs.get("aws_access_key_id"))

    def _keyring(self) -> aws_keys.Keyring:
        return aws_keys.keyring(self.kwargs.get("profile"))

    def _keys(self, is_needed: bool) -> Keys | None:
        if not self._finds_keys:
            return None
        keys = self._keyring().current()
        return self._keyring().renewed(None) if is_needed and not keys else keys

    async def _send(self, keys: Keys | None, method: str, *defaults: Any, **arguments: Any) -> Any:
        """Send a request with these keys, or with none."""
        client, pauses = self._client(keys), list(CONFLICT_PAUSES)
        while True:
            try:
                return await client._call_s3(method, *defaults, **arguments)
            except OSError as error:
                code = _code_of(error)
                if method == "head_object" and code in ("301", "400", "403"):
                    # The same request as a GET fails with the reason.
                    first_byte = arguments | {"Range": "bytes=0-0"}
                    reply = await client._call_s3("get_object", *defaults, **first_byte)
                    reply["Body"].close()
                if code != "ConditionalRequestConflict" or not pauses:
                    raise
            await asyncio.sleep(pauses.pop(0))

    async def _call_s3(self, method: str, *defaults: Any, **arguments: Any) -> Any:
        """Send a request. If it is refused, try newer keys, and then, for a read, no keys."""
        bucket = arguments.get("Bucket", "")
        if _pays_for(bucket):
            arguments["RequestPayer"] = "requester"
        keys = None
        try:
            keys = self._keys(is_needed=method not in _READS)
            return await self._send(keys, method, *defaults, **arguments)
        except OSError as error:
            refusal = error
        # To a request without keys, some servers deny that a private bucket exists.
        curable = (*_EXPIRED, *_WRONG_KEYS) if keys else (*_DENIED, "NoSuchBucket")
        if self._finds_keys and _code_of(refusal) in curable:
            try:
                if (renewed := self._keyring().renewed(keys)) != keys:
                    keys = renewed
                    return await self._send(keys, method, *defaults, **arguments)
            except OSError as error:
                refusal = error
        # A public bucket refuses keys that it does not know, or that are not allowed to read it.
        if keys and method in _READS and _code_of(refusal) in _ABOUT_KEYS:
            try:
                return await self._send(None, method, *defaults, **arguments)
            except OSError as error:
                if _code_of(error) in _ABOUT_THE_OBJECT:
                    raise
        is_signed = keys is not None if self._finds_keys else not self.anon
        raise _explain(refusal, bucket, is_signed)

    call_s3 = sync_wrapper(_call_s3)

    async def _glob(self, path: str, **options: Any) -> Any:
        """Match a pattern, unless something has that very name, as `run[1].fa` may."""
        if glob.escape(path) != path:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                info = await self._info(path)
                return {info["name"]: info} if options.get("detail") else [info["name"]]
        return await super()._glob(path, **options)

    def _walk(self, *args: Any, **options: Any) -> Any:
        """Walk a folder. fsspec would leave out, in silence, any folder whose listing fails."""
        return super()._walk(*args, **options | {"on_error": _raise_unless_missing})


def prove_conditional_writes(store: S3Store, folder: str) -> None:
    """Raise unless a store refuses to create an object twice. A process tries each bucket once."""
    bucket, key, _ = store.split_path(f"{folder}/_probe-{uuid.uuid4().hex}")
    server = os.environ.get("AWS_ENDPOINT_URL_S3"), os.environ.get("AWS_ENDPOINT_URL")
    place = bucket, *server, os.environ.get("AWS_PROFILE")
    if place in _proven:
        return
    is_written = False
    try:
        for _ in range(_PROBE_WRITES):
            store.call_s3("put_object", Bucket=bucket, Key=key, Body=b"", IfNoneMatch="*")
            is_written = True
    except OSError as error:
        if _code_of(error) == "PreconditionFailed":
            is_written = True  # even by a first try whose reply was lost
            _proven.add(place)
            return
        if _code_of(error) != "NotImplemented":
            raise
    finally:
        if is_written:
            with contextlib.suppress(OSError):
                store.call_s3("delete_object", Bucket=bucket, Key=key)
    failure = StorageError(
        f"the server of s3://{redact(bucket)} does not honour If-None-Match, so runs that write at"
        " once would lose each other's rows; upgrade it, or write to another store or to a disk"
    )
    failure.lasting = True
    raise failure
