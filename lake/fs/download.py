"""Copy a file or a URL, untouched, and note where and when it came from."""

import contextlib
import hashlib
import http.client
import io
import re
import urllib.error
import urllib.request
from base64 import b64encode
from collections.abc import Generator
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

from isal.isal_zlib import crc32

from omicwb.clusters.graphs.tasks import never_repeat
from omicwb.clusters.progress import advance
from omicwb.errors import InputError, StorageError
from omicwb.lake.fs import files
from omicwb.version import __version__

WEB = ("http://", "https://", "ftp://")
_CHOICES = "datasets", "fields", "format", "genesymbols", "organisms", "query", "resources", "types"
BLOCK = 1 << 20
PATIENCE = 120  # seconds of silence from a server


@dataclass(frozen=True)
class Download:
    """Where and when a file came from. `url` has no password or signature, so it may be stored."""

    url: str
    date: str
    bytes: int
    sha256: str
    crc32: int


def _chooses_data(setting: str) -> bool:
    match = re.fullmatch(r"(\w+)=[^=?]*", unquote(setting))
    return match is not None and match[1] in _CHOICES


def _storable(url: str) -> str:
    """Strip a URL of secrets, but keep the settings that are known only to choose data."""
    settings = re.split("[&;]", urlsplit(url).query) if url.startswith(WEB) else []
    query = "&".join(filter(_chooses_data, settings))
    return f"{files.redact(url)}?{query}" if query else files.redact(url)


def _request(url: str) -> urllib.request.Request:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if parts.scheme == "ftp" or not login:
        request = urllib.request.Request(url)
    else:
        request = urllib.request.Request(parts._replace(netloc=host).geturl())
        secret = b64encode(unquote(login).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {secret}")
    request.add_header("User-Agent", f"omicwb/{__version__}")
    return request


def _from_web(url: str) -> Generator[bytes, None, None]:
    """Download in blocks. A fault that may pass is a StorageError, so the task is tried again."""
    name = files.redact(url.replace(" ", "%20"))
    try:
        with urllib.request.urlopen(_request(url), timeout=PATIENCE) as reply:
            size, promised = 0, reply.headers.get("content-length")
            while block := reply.read(BLOCK):
                size += len(block)
                yield block
        if size != int(promised or size):
            raise OSError(f"it stopped after {size:,} of {promised} bytes")
    except urllib.error.HTTPError as error:
        may_pass = error.code >= HTTPStatus.INTERNAL_SERVER_ERROR
        may_pass |= error.code == HTTPStatus.TOO_MANY_REQUESTS
        kind = StorageError if may_pass else InputError
        reason = files.redact(str(error.reason))  # which may quote a redirection
        raise kind(
            f"cannot download {name}: the server says {error.code} {reason};"
            " check the address, or try later"
        ) from None
    except (UnicodeError, http.client.InvalidURL):  # whose text quotes the address, token and all
        raise InputError(
            f"cannot download {name}: it is not a valid address; write a space as %20"
        ) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = files.redact(str(getattr(error, "reason", error)))
        raise StorageError(
            f"cannot download {name}: {cause}; try again, or fetch it on another machine"
        ) from None


def _from_file(url: str) -> Generator[bytes, None, None]:
    with files.explained(f"read {url}", kind=InputError):
        stdin = url == "-"
        if stdin or files.size(url) is None:
            never_repeat()
        with io.FileIO(0, closefd=False) if stdin else files.open_read(url, True) as file:
            while block := file.read(BLOCK):
                yield block


def download(url: str, target: str, sha256: str | None = None, md5: str | None = None) -> Download:
    """Copy a web address, object, file or `-` to `target`, which appears whole or not at all."""
    date = datetime.now(UTC).isoformat(timespec="seconds")
    wanted = {"sha256": sha256} | ({"md5": md5} if md5 else {})
    digests = {name: hashlib.new(name, usedforsecurity=False) for name in wanted}
    size = checksum = 0
    blocks = _from_web(url) if url.startswith(WEB) else _from_file(url)
    with (
        files.explained(f"write {target}"),
        files.open_write(target) as file,
        contextlib.closing(blocks),
    ):
        for block in blocks:
            file.write(block)
            size, checksum = size + len(block), crc32(block, checksum)
            for digest in digests.values():
                digest.update(block)
            advance(len(block))
        for name, expected in wanted.items():
            if expected and (found := digests[name].hexdigest()) != expected.lower():
                raise InputError(
                    f"{files.redact(url)} has the {name} checksum {found}, not {expected};"
                    " it is damaged, or another release"
                )
    return Download(_storable(url), date, size, digests["sha256"].hexdigest(), checksum)
