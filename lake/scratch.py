"""Scratch folders: private to one run, and removed when it ends."""

import contextlib
import tempfile
import uuid
from collections.abc import Iterator

from omicwb.lake import files


def new_folder(parent: files.PathLike | None) -> str:
    """Make a private folder in `parent`, or else in the system's temporary folder."""
    parent = files.resolve(parent or tempfile.gettempdir())
    folder = f"{parent}/_omicwb-{uuid.uuid4().hex[:12]}"
    with files.explained(f"make a scratch folder in {parent}", "choose another with --scratch"):
        files.make_folder(folder, private=True)
    return folder


@contextlib.contextmanager
def scratch_folder(parent: files.PathLike | None) -> Iterator[str]:
    folder = new_folder(parent)
    try:
        yield folder
    finally:
        files.remove_tree(folder)
