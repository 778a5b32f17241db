"""Give a table's new files the permissions of those that they replace or join."""

import contextlib
import os
import stat

from omicwb.lake import files


def inherit(model: str, path: str) -> None:
    """Give `path` the group and mode of `model`, if both are on a disk that has such things."""
    if files.is_remote(path):
        return
    with contextlib.suppress(OSError):
        old = os.stat(model)
        with contextlib.suppress(OSError):  # this user may not be in that group
            os.chown(path, -1, old.st_gid)
        writable = stat.S_IRWXU if stat.S_ISDIR(old.st_mode) else 0
        os.chmod(path, stat.S_IMODE(old.st_mode) | writable)


def inherit_within(model: str, folder: str) -> None:
    """Do so for all that is in `folder`: files follow the file `model`, and folders `folder`."""
    for parent, folders, names in os.walk(folder):
        for name in folders:
            inherit(folder, f"{parent}/{name}")
        for name in names:
            inherit(model, f"{parent}/{name}")
