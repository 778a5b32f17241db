"""Save a plot to a file that the user names."""

import os
from typing import TYPE_CHECKING, BinaryIO

from omicwb.errors import UsageError
from omicwb.lake.export.outputs import check_output, open_output
from omicwb.lake.fs import files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LARGEST_PLOT_BYTES = 1 << 26
DOTS_PER_INCH = 150
_AUTHOR = "Plotted by omicwb"
_AUTHOR_FIELDS = {"png": "Software", "svg": "Creator", "pdf": "Creator"}


def _is_ours(old: BinaryIO) -> bool:
    return _AUTHOR.encode() in old.read(LARGEST_PLOT_BYTES)


def check(output: files.PathLike, force: bool) -> str:
    """Refuse now what `save` would, and give the format."""
    kind = os.path.splitext(output)[1][1:].lower()
    if kind not in _AUTHOR_FIELDS:
        raise UsageError(
            f"{files.redact(os.fspath(output))}: end a plot's name in .png, .svg or .pdf"
        )
    check_output(output, force, _is_ours)
    return kind


def save(figure: "Figure", output: files.PathLike, force: bool) -> None:
    """Write a figure in the format of its file's extension."""
    kind = check(output, force)
    with open_output(output, force, _is_ours) as file:
        figure.savefig(
            file, format=kind, dpi=DOTS_PER_INCH, metadata={_AUTHOR_FIELDS[kind]: _AUTHOR}
        )
