"""Make scratch folders: private, removed on success, and kept only for a run that can resume.

Whoever makes one also clears its parent of what killed runs left. A temporary folder's name says
which process made it, and when, so this works from the moment that the folder exists.
"""

import atexit
import contextlib
import functools
import hashlib
import logging
import os
import re
import shutil
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from omicwb.clusters import identity
from omicwb.errors import DiskFullError, OmicwbError, StorageError
from omicwb.lake.fs import files
from omicwb.lake.scratch import receipts
from omicwb.lake.store import leases

if TYPE_CHECKING:
    from omicwb.clusters.graphs.runner import Runner

log = logging.getLogger("omicwb")

KEPT_DAYS = 7  # for which the work of a failed run waits to be resumed
DAY = 86400
MOST_CHECKED = 8  # folders from each end of a long list, which each worker must see
_PREFIX = "_omicwb-scratch-"
_RESUMABLE = re.compile(_PREFIX + r"(?P<output>[0-9a-f]{12})-[0-9a-f]{20}(?P<old>-old)?")
_TEMPORARY = re.compile(
    _PREFIX + r"(?P<machine>[0-9a-f]{12})-(?P<pid>\d+)-(?P<made>\d+)-[0-9a-f]{8}(-old)?"
)

HEARTBEAT = 3600.0  # seconds between the signs of life in a temporary folder
LONGEST_SILENCE = 24 * HEARTBEAT  # of a run on another machine, whose job may only be suspended
_HEARTBEAT_FILE = "_heartbeat"

_held: dict[int, set[str]] = {}
"""The temporary folders in use, by process id, since a fork does not own its parent's."""


def default_parent(
    scratch: files.PathLike | None, output: str | None, runner: "Runner", otherwise: str = ""
) -> str:
    """Choose where a scratch folder goes: the user's choice, or else beside the `output`.

    Every worker must reach the output's place. `otherwise` is for when that takes no folder.
    """
    if scratch is not None:
        return files.resolve(scratch)
    on_cluster = runner.client is not None
    system_folder = files.resolve(tempfile.gettempdir())
    if output is None:
        return os.getcwd() if on_cluster and os.access(".", os.W_OK) else system_folder
    parent = os.path.dirname(output)
    if files.is_remote(output):
        # An object store is slow, so it is used only where nothing else is shared.
        if not on_cluster:
            return system_folder
        is_bucket = not files.is_remote(parent)
        return (otherwise or output) if is_bucket else parent
    is_read_only = os.path.isdir(parent) and not os.access(parent, os.W_OK)
    if is_read_only or os.path.ismount(output):
        return otherwise or system_folder
    return parent


def room_in(folder: str) -> int | None:
    """Give the free bytes on a folder's disk, or None on an object store."""
    if files.is_remote(folder):
        return None
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    return shutil.disk_usage(folder).free


def _see(urls: list[str]) -> None:
    remedy = "inputs, output and --scratch must be on a shared disk, or on S3 with credentials"
    for url in urls:
        with files.explained(f"see {url}", remedy):
            files.reach(url)


def with_access_check(runner: "Runner", urls: Iterable[str]) -> "Runner":
    """Make a runner that names any worker which cannot see these files and folders."""
    if runner.client is None:
        return runner
    one_each = list({os.path.dirname(url): url for url in urls}.values())
    sample = one_each[:MOST_CHECKED] + one_each[MOST_CHECKED:][-MOST_CHECKED:]
    return runner.needing(functools.partial(_see, sample))


def with_write_check(runner: "Runner", folder: str) -> "Runner":
    """Do the same for a new folder of parts. On S3 that is not there until it has a file."""
    return runner if files.is_remote(folder) else with_access_check(runner, [folder])


def _making(parent: str) -> contextlib.AbstractContextManager[None]:
    return files.explained(f"make a scratch folder in {parent}", "choose another with --scratch")


def new_name(parent: files.PathLike | None, owner: int | None = None) -> str:
    """Name a temporary folder in `parent`, or else in the system's, for `hold` or `held` to make.

    This also removes dead runs' folders from there, as later runs will remove this one once
    the process `owner`, by default this one, has ended.
    """
    parent = files.resolve(parent or tempfile.gettempdir())
    with _making(parent):
        _sweep(parent)
    maker = f"{_this_machine()}-{owner or os.getpid()}"
    return f"{parent}/{_PREFIX}{maker}-{int(time.time())}-{uuid.uuid4().hex[:8]}"


@functools.cache
def _this_machine() -> str:
    return _digest(identity.machine(), 12)


def _beat(folder: str) -> None:
    files.write_bytes(f"{folder}/{_HEARTBEAT_FILE}", str(int(time.time())).encode())


def _keep_beating(folders: set[str]) -> None:
    while True:
        time.sleep(HEARTBEAT)
        for folder in list(folders):
            with contextlib.suppress(Exception):  # it has just been removed, or its disk is full
                _beat(folder)


def _claim(folder: str) -> None:
    """Count a folder as this process's, to keep its heartbeat going and to `release` it."""
    first: set[str] = set()
    folders = _held.setdefault(os.getpid(), first)
    folders.add(folder)
    if folders is first:
        threading.Thread(
            target=_keep_beating, args=[folders], name="omicwb-heartbeat", daemon=True
        ).start()


def _make(folder: str) -> None:
    files.make_folder(folder, private=True)
    if files.is_remote(folder):  # where a folder exists only if it holds something
        _beat(folder)


def hold(folder: str) -> None:
    """Make a folder that `new_name` named, and show other machines that it is in use."""
    _make(folder)
    _claim(folder)


def release(folder: str) -> None:
    """Remove a folder, if this process holds it."""
    folders = _held.get(os.getpid(), set())
    if folder in folders:
        folders.discard(folder)
        with contextlib.suppress(StorageError), files.explained(f"remove {folder}"):
            files.remove_tree(folder)


@contextlib.contextmanager
def held(folder: str) -> Iterator[str]:
    """Have a folder that `new_name` named for the length of a block. The name may be used again."""
    with _making(os.path.dirname(folder)):
        hold(folder)
    try:
        yield folder
    finally:
        release(folder)


def reserve(parent: files.PathLike | None) -> str:
    """Name a temporary folder that tasks will make, and remove it when Python exits."""
    # A pool's process may return the folder to its parent, which then needs it for longer.
    multiprocessing = sys.modules.get("multiprocessing")
    pool_owner = multiprocessing and multiprocessing.parent_process()
    folder = new_name(parent, pool_owner.pid if pool_owner else None)
    _claim(folder)
    if not pool_owner:
        atexit.register(release, folder)
    return folder


def new_folder(parent: files.PathLike | None) -> str:
    """Choose the place of a table that is kept until Python exits."""
    folder = reserve(parent)
    with _making(os.path.dirname(folder)):
        _make(folder)
    return f"{folder}/table"


def is_temporary(url: str) -> bool:
    """Tell whether `new_folder` chose this place for a table."""
    return bool(_TEMPORARY.fullmatch(os.path.basename(os.path.dirname(url))))


def has_lost_owner(folder: str, silence: float = LONGEST_SILENCE) -> bool:
    """Tell whether this is a temporary folder of a dead run, or of a silent one elsewhere."""
    name = _TEMPORARY.fullmatch(os.path.basename(folder))
    if name is None:
        return False
    if name["machine"] == _this_machine():
        return int(name["pid"]) != os.getpid() and not identity.is_running(int(name["pid"]))
    heard_at = int(name["made"])
    with contextlib.suppress(FileNotFoundError, ValueError):
        heard_at = int(files.read_bytes(f"{folder}/{_HEARTBEAT_FILE}"))
    return time.time() > heard_at + max(silence, 2 * HEARTBEAT)


def _will_not_resume(folder: str, is_superseded: bool) -> bool:
    """Tell whether a failed run's work can go.

    `is_superseded` says that this run makes the same output from other inputs or options.
    """
    idle = leases.idle_time(folder)
    if idle is None:
        # On a disk, a folder is there a moment before its lease.
        return files.is_remote(folder) or is_superseded
    return idle > (0 if is_superseded else KEPT_DAYS * DAY)


def _sweep(parent: str, own_name: str = "") -> None:
    """Remove what dead runs left, except for other outputs' recent work."""
    own = _RESUMABLE.fullmatch(own_name)
    try:
        names = {name for name in files.names_in(parent) if name.startswith(_PREFIX)} - {own_name}
    except PermissionError:
        return
    for name in names:
        folder = f"{parent}/{name}"
        with contextlib.suppress(OSError):
            if _is_foreign(folder):
                continue
            if other := _RESUMABLE.fullmatch(name):
                is_superseded = own is not None and own["output"] == other["output"]
                is_dead = bool(other["old"]) or _will_not_resume(folder, is_superseded)
            else:
                is_dead = has_lost_owner(folder)
            if is_dead:
                files.remove_tree(folder)


def _digest(value: object, length: int) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:length]


def _is_foreign(folder: str) -> bool:
    """Tell whether a folder is another user's, who can make first a name that a rerun finds."""
    return os.path.lexists(folder) and os.lstat(folder).st_uid != os.getuid()


@contextlib.contextmanager
def scratch_folder(
    parent: files.PathLike | None, output: str | None = None, work: object = None
) -> Iterator[str]:
    """Have a private folder in `parent`, or else in the system's, for the length of a block.

    With an `output`, and `work` that says all that decides it, a rerun gets the same folder.
    That folder outlives an interrupt or a passing fault, if it holds finished work.
    """
    parent = files.resolve(parent or tempfile.gettempdir())
    name = f"{_PREFIX}{_digest((os.getuid(), output), 12)}-{_digest(work, 20)}"
    folder = f"{parent}/{name}"
    if output is None or work is None or _is_foreign(folder):
        with held(new_name(parent)) as folder:
            yield folder
        return
    try:
        with contextlib.ExitStack() as stack:
            with _making(parent):
                files.make_folder(folder, private=True)
                stack.enter_context(leases.leased(folder))
                _sweep(parent, name)
            yield folder
    except BaseException as error:
        with contextlib.suppress(StorageError), files.explained(f"remove {folder}"):
            _after_failure(folder, output, error)
        raise
    files.remove_tree(folder, on_threads=True)


def _adds_to_full_disk(folder: str, output: str, error: BaseException) -> bool:
    if not isinstance(error, DiskFullError) or files.is_remote(folder):
        return False
    beside = os.path.dirname(output)
    is_same_disk = os.path.isdir(beside) and os.stat(beside).st_dev == os.stat(folder).st_dev
    return is_same_disk or folder in str(error)


def _after_failure(folder: str, output: str, error: BaseException) -> None:
    if leases.idle_time(folder) == 0:
        return  # the same command is running elsewhere, and shares the folder
    would_recur = isinstance(error, OmicwbError) and error.lasting
    if would_recur or _adds_to_full_disk(folder, output, error) or not receipts.any_in(folder):
        files.remove_tree(folder)
    else:
        log.warning("To resume, run this again. Its finished work is in %s", files.redact(folder))
