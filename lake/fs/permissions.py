"""Give a table's new files the permissions of those that they replace or join."""

import contextlib
import os
import stat

from omicwb.lake.fs import files


def inherit(model: str, path: str) -> None:
    """Give `path` the permissions of `model`, if both are on a disk that has such things."""
    if files.is_remote(path):
        return
    with contextlib.suppress(OSError):
        files.keep_access(model, path)
        if os.path.isdir(path):  # which is yet to be filled, and one day emptied
            os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) | stat.S_IRWXU)


def inherit_within(model: str, folder: str) -> None:
    """Give the files in `folder` the permissions of `model`, and its folders those of `folder`."""
    for parent, folders, names in os.walk(folder):
        for name in folders:
            inherit(folder, f"{parent}/{name}")
        for name in names:
            inherit(model, f"{parent}/{name}")
