"""Work with files by path or URL. URLs go through fsspec, which a local run never imports."""

import contextlib
import errno
import glob
import os
import re
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO, TypeVar, cast

from omicwb.clusters.prefetch import map_ahead
from omicwb.errors import DiskFullError, OmicwbError, StorageError, UsageError
from omicwb.errors import redact as redact

T = TypeVar("T")
R = TypeVar("R")
PathLike = str | os.PathLike[str]

DRAFT = ".draft"  # ends the name of a local file that is still being written
_REQUESTS_AT_ONCE, _REPLIES_AHEAD = 16, 64
_ACCESS_LIST = "system.posix_acl_access"
_S3_LIBRARIES = "botocore", "aiobotocore", "aiohttp"
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class MissingBytesError(OSError):
    """`filename` is gone, or ends before a range that was asked of it."""

    def __init__(self, url: str) -> None:
        super().__init__(errno.ENODATA, f"{url} is missing or cut short", url)


def is_remote(url: str) -> bool:
    """Tell a URL from a local path."""
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", url) is not None


def _is_s3(url: str) -> bool:
    return url.startswith(("s3://", "s3a://"))


def resolve(path: PathLike) -> str:
    """Give a URL or an absolute path, which means the same on every worker."""
    url = os.fspath(path).removeprefix("file://")
    if not url:
        raise UsageError("a path is empty")
    return url.rstrip("/") if is_remote(url) else os.path.realpath(os.path.expanduser(url))


def store(url: str, **options: Any) -> Any:
    """Give the fsspec file system that holds a URL."""
    import fsspec

    options["use_listings_cache"] = False  # which would hide another writer's commit
    try:
        if _is_s3(url):
            from omicwb.lake.fs.s3 import S3Store

            return S3Store(**S3Store._get_kwargs_from_urls(url), **options)
        return fsspec.core.url_to_fs(url, **options)[0]
    except (ImportError, ValueError) as error:
        raise UsageError(redact(f"{url}: {error}")) from None


def check_store(folder: str) -> None:
    """Raise unless commits are safe in a folder. On S3, this writes and deletes an empty object."""
    if _is_s3(folder):
        from omicwb.lake.fs.s3 import prove_conditional_writes

        prove_conditional_writes(store(folder), folder)


@contextlib.contextmanager
def explained(
    action: str, remedy: str = "", kind: type[OmicwbError] = StorageError, result: bool = False
) -> Iterator[None]:
    """Turn what a disk or an object store raises into one message.

    The reader of a `result` may close its pipe early, which is no failure of ours.
    """
    try:
        yield
    except Exception as error:
        if result and isinstance(error, BrokenPipeError):
            raise
        if not isinstance(error, OSError) and not type(error).__module__.startswith(_S3_LIBRARIES):
            raise
        cause = getattr(error, "strerror", None) or str(error)
        if isinstance(error, FileNotFoundError):
            cause = "no such file or folder"
        if kind is StorageError and getattr(error, "errno", None) in _NO_ROOM:
            kind = DiskFullError
        if getattr(error, "errno", None) == errno.EHOSTDOWN:
            remedy = "try again when the server is back"
        if getattr(error, "has_remedy", False):
            remedy = ""
        message = f"cannot {action}: {cause}"
        failure = kind(redact(f"{message}; {remedy}" if remedy else message))
        failure.lasting = False  # the fault is in the storage, and not in what it holds
        raise failure from None


def map_requests(url: str, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Call a function that makes a small request for each item, many at once if `url` is remote."""
    if not is_remote(url):
        return list(map(function, items))
    return list(map_ahead(function, items, _REQUESTS_AT_ONCE, _REPLIES_AHEAD))


def exists(url: str) -> bool:
    """Tell whether a file, a folder or a link has this name."""
    return bool(store(url).exists(url)) if is_remote(url) else os.path.lexists(url)


def is_folder(url: str) -> bool:
    """Tell whether this is a folder or, on S3, the prefix of some object."""
    return bool(store(url).isdir(url)) if is_remote(url) else os.path.isdir(url)


def size(url: str) -> int | None:
    """Give the size of a file, or None for a pipe."""
    if is_remote(url):
        return int(store(url).size(url))
    status = os.stat(url)
    return status.st_size if os.path.isfile(url) else None


def stamp(url: str) -> tuple[object, ...]:
    """Give values that change whenever a file is written. The last may change at other times."""
    if is_remote(url):
        info = store(url).info(url)
        return info["size"], info.get("ETag") or store(url).ukey(url), str(info.get("LastModified"))
    status = os.stat(url)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def reach(url: str) -> None:
    """Raise unless this machine sees the file or folder."""
    if is_remote(url):
        store(url).info(url)
    else:
        # Opening the parent makes an NFS client forget that a new name was absent.
        with contextlib.suppress(OSError):
            os.scandir(os.path.dirname(url)).close()
        os.close(os.open(url, os.O_RDONLY | os.O_NONBLOCK))


def expand(pattern: str) -> list[str]:
    """List the paths or URLs that match a glob, in order."""
    if not is_remote(pattern):
        return sorted(glob.glob(os.path.expanduser(pattern), recursive=True))
    file_system = store(pattern)
    return sorted(map(file_system.unstrip_protocol, file_system.glob(pattern)))


def names_in(folder: str) -> list[str]:
    """List the names in a folder, in no order. A missing folder has none."""
    try:
        if is_remote(folder):
            paths = store(folder).ls(folder, detail=False)
            return [name for path in paths if (name := path.rsplit("/", 1)[-1])]
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def on_disk(scratch: PathLike | None) -> str | None:
    """Resolve a user's scratch folder for work that cannot use S3. None lets the system choose."""
    return None if not scratch or is_remote(folder := resolve(scratch)) else folder


def make_folder(folder: str, private: bool = False) -> None:
    """Make a folder and those above it. An object store needs none."""
    if not is_remote(folder):
        os.makedirs(folder, 0o700 if private else 0o777, exist_ok=True)


def _try_to_unlink(path: str) -> None:
    with contextlib.suppress(OSError):  # as for a folder
        os.unlink(path)


def remove_tree(folder: str, on_threads: bool = False) -> None:
    """Remove what can be removed. On a disk the folder first vanishes under a hidden name.

    `on_threads` is for a folder of large files, since freeing each takes the system a while.
    """
    with contextlib.suppress(OSError):
        # Never fsspec's `rm`: it takes `run[1]` for a pattern, and removes `run1`.
        if _is_s3(folder):
            from omicwb.lake.fs.transfers import remove_prefix

            remove_prefix(store(folder), folder)
            return
        if is_remote(folder):
            for path in store(folder).find(folder):
                store(folder).rm_file(path)
            return
        parent, name = os.path.split(folder)
        hidden = os.path.join(parent, f"_{name.lstrip('_').removesuffix('-old')}-old")
        os.rename(folder, hidden)
        if on_threads:
            paths = (os.path.join(hidden, name) for name in os.listdir(hidden))
            list(map_ahead(_try_to_unlink, paths, _REQUESTS_AT_ONCE, _REPLIES_AHEAD))
        shutil.rmtree(hidden, ignore_errors=True)


def remove(url: str) -> None:
    """Remove a file, if it is there."""
    with contextlib.suppress(FileNotFoundError):
        if is_remote(url):
            store(url).rm_file(url)
        else:
            os.unlink(url)


def open_read(
    url: str, sequential: bool = False, first: int = 0, stop: int | None = None
) -> BinaryIO:
    """Open a file. An object is read ahead, from `first` to `stop`, if reads are `sequential`."""
    if is_remote(url):
        from omicwb.lake.fs.transfers import ReadAhead

        cache: dict[str, Any] = {"cache_type": "none"}
        if sequential:
            cache = {"cache_type": ReadAhead.name, "cache_options": {"first": first, "stop": stop}}
        return cast(BinaryIO, store(url).open(url, "rb", **cache))
    return open(url, "rb", buffering=0)


def read_bytes(url: str) -> bytes:
    """Read a whole file."""
    if _is_s3(url):  # in one request, where opening it would first ask its size
        try:
            return bytes(store(url).cat_file(url, start=0))
        except OSError as error:
            if "InvalidRange" not in str(error.__cause__):  # as for an empty file
                raise
    with open_read(url) as file:
        return file.read()


def read_ranges(requests: Sequence[tuple[str, int, memoryview]]) -> None:
    """Fill each buffer from its file and offset. No more than one local file is open at once."""
    if requests and is_remote(requests[0][0]):
        urls, starts, buffers = map(list, zip(*requests, strict=True))
        ends = [start + len(buffer) for start, buffer in zip(starts, buffers, strict=True)]
        replies = store(urls[0]).cat_ranges(urls, starts, ends, on_error="return")
        for url, buffer, reply in zip(urls, buffers, replies, strict=True):
            if isinstance(reply, Exception) and not _is_past_the_end(reply):
                raise reply
            if isinstance(reply, Exception) or len(reply) != len(buffer):
                raise MissingBytesError(url)
            buffer[:] = reply
        return
    for url, start, buffer in requests:
        # Each system call passes the GIL on, and a file object would make twice as many.
        try:
            descriptor = os.open(url, os.O_RDONLY)
        except FileNotFoundError:
            raise MissingBytesError(url) from None
        try:
            while len(buffer) and (size := os.preadv(descriptor, [buffer], start)):
                buffer, start = buffer[size:], start + size
        finally:
            os.close(descriptor)
        if len(buffer):
            raise MissingBytesError(url)


def _is_past_the_end(error: Exception) -> bool:
    return isinstance(error, FileNotFoundError) or "InvalidRange" in str(error.__cause__)


def keep_access(old: str, new: str) -> None:
    """Give a local file or folder the owner and permissions of the one it replaces, if any."""
    try:
        status = os.stat(old)
    except FileNotFoundError:
        return
    mode = stat.S_IMODE(status.st_mode)
    with contextlib.suppress(OSError):  # only root may give a file away
        os.chown(new, status.st_uid, -1)
    with contextlib.suppress(OSError):
        os.chown(new, -1, status.st_gid)
    if os.stat(new).st_gid != status.st_gid:
        # Another group gets no more than everyone had.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if hasattr(os, "setxattr"):
        with contextlib.suppress(OSError):  # it may have inherited a list from its folder
            os.removexattr(new, _ACCESS_LIST)
        with contextlib.suppress(OSError):
            os.setxattr(new, _ACCESS_LIST, os.getxattr(old, _ACCESS_LIST))
    if stat.S_IMODE(os.stat(new).st_mode) != mode:  # some disks have one mode, and refuse chmod
        os.chmod(new, mode)


def _draft_of(path: str) -> str:
    return os.path.join(os.path.dirname(path), f"_omicwb-{uuid.uuid4().hex}{DRAFT}")


@contextlib.contextmanager
def open_write(url: str, durable: bool = False) -> Iterator[BinaryIO]:
    """Open a file that appears whole or not at all. `durable` waits until it is on the disk."""
    if _is_s3(url):
        from omicwb.lake.fs.transfers import Upload

        upload = Upload(store(url), url)
        try:
            yield cast(BinaryIO, upload)
            upload.finish()
        except BaseException:
            upload.discard()
            raise
        return
    if is_remote(url):
        file = store(url).open(url, "wb", block_size=16 << 20, autocommit=False)
        try:
            with file:
                yield file
        except BaseException:
            file.discard()
            raise
        file.commit()
        return
    draft = _draft_of(url)
    try:
        with open(draft, "xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, url)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def write_bytes(url: str, data: bytes) -> None:
    """Write a whole file, which appears all at once."""
    with open_write(url) as file:
        file.write(data)


def copy(source: str, target: str) -> None:
    """Copy within one store or disk, moving no bytes if that can be. Neither file may change."""
    if is_remote(source):
        store(source).cp_file(source, target)
        return
    draft = _draft_of(target)
    try:
        os.link(source, draft)
    except OSError:
        shutil.copyfile(source, draft)
    os.replace(draft, target)
    remove(draft)  # a rename onto another link to the same file does nothing


def create(url: str, data: bytes, durable: bool = False) -> bool:
    """Write a small file only if it is absent. Of racing writers, just one gets True."""
    if is_remote(url):
        check_store(url.rpartition("/")[0])
        try:
            store(url).pipe_file(url, data, mode="create")
        except OSError:
            # Servers name a refusal differently, and a lost reply may hide a success.
            if not exists(url):
                raise
            return read_bytes(url) == data
        return True
    draft = _draft_of(url)
    with open_write(draft, durable) as file:
        file.write(data)
    try:
        os.link(draft, url)
    except FileExistsError:
        # NFS can report a link that it has just made as one that was there before.
        return read_bytes(url) == data
    except OSError:
        # exFAT and some network shares have no hard links. Claim the name, then fill it.
        try:
            open(url, "xb").close()
        except FileExistsError:
            return False
        os.replace(draft, url)
    finally:
        remove(draft)
    return True


def sync_folder(folder: str) -> None:
    """Put a local folder's entries on the disk, where its file system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
