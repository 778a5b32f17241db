"""Read a file in place, from the page cache. Copying it out takes longer than parsing it.

Touching a mapped page that another program has cut off, or that the disk cannot give, kills the
process. So pages are loaded before use, by a call that reports failure, and under a Linux lease,
which makes any writer wait for us. A lease binds only this machine, so the disk must be its own.
"""

import contextlib
import ctypes
import fcntl
import mmap
import os
import signal
from collections.abc import Generator

import numpy as np

WINDOW = 8 << 20
_POPULATE_READ = 22  # MADV_POPULATE_READ, of Linux 5.14
_LIBC = ctypes.CDLL(None)


def _load(window: mmap.mmap) -> bool:
    """Load a window's pages, and tell whether all came. `window.madvise` would hold the GIL."""
    address = ctypes.c_void_p(np.frombuffer(window, np.uint8).ctypes.data)
    return not _LIBC.madvise(address, ctypes.c_size_t(len(window)), _POPULATE_READ)


def views(descriptor: int, start: int, stop: int, size: int) -> Generator[memoryview, None, None]:
    """Give blocks of the file from `start`, each safe until the next is asked for.

    They may end anywhere before `stop`, as when a writer comes. The caller reads the rest.
    """
    if not hasattr(fcntl, "F_SETLEASE") or stop - start < WINDOW:
        return
    disk = os.fstat(descriptor).st_dev
    if not os.path.exists(f"/sys/dev/block/{os.major(disk)}:{os.minor(disk)}"):
        return
    with contextlib.suppress(OSError), open(os.dup(descriptor), "rb", buffering=0) as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the usual news of a writer is fatal
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        try:
            stop = min(stop, os.fstat(descriptor).st_size)
            for offset in range(start - start % mmap.PAGESIZE, stop, WINDOW):
                length = min(WINDOW, stop - offset)
                window = mmap.mmap(file.fileno(), length, prot=mmap.PROT_READ, offset=offset)
                if not _load(window):
                    return
                for at in range(max(start - offset, 0), length, size):
                    if fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_RDLCK:
                        return
                    yield memoryview(window)[at : at + size]
        finally:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
