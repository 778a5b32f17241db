"""Write InterProScan 5's output formats. Each module's `text` yields a file piece by piece."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

from omicwb.annotate.annotations import Annotations
from omicwb.annotate.formats import gff3, json, tsv, xml
from omicwb.errors import UsageError
from omicwb.lake.export import outputs
from omicwb.lake.fs import files

__all__ = ["Writer", "check", "opened", "write_to"]

Writer = Callable[[Annotations], None]

_FORMATS = {"tsv": tsv, "gff3": gff3, "gff": gff3, "json": json, "xml": xml}
_PIECES_PER_WRITE = 256


def _format_of(path: files.PathLike, format: str | None) -> str:
    name = (format or outputs.format_of(path)).lower()
    if name not in _FORMATS:
        raise UsageError(
            f"{files.redact(os.fspath(path))}: end the name in .tsv, .gff3, .json or .xml"
        )
    return name


def write_to(file: Any, annotations: Annotations, format: str) -> None:
    """Write one format to an open binary file."""
    pieces = _FORMATS[format].text(annotations)
    while group := list(itertools.islice(pieces, _PIECES_PER_WRITE)):
        file.write("".join(group).encode())


def check(path: files.PathLike, force: bool) -> None:
    """Refuse now what `opened` would."""
    is_ours = outputs.starts_as(_FORMATS[_format_of(path, None)].START)
    outputs.check_output(path, force, is_ours)


@contextlib.contextmanager
def opened(path: files.PathLike, force: bool, format: str | None = None) -> Iterator[Writer]:
    """Claim a file before the work is done, and give a function that fills it."""
    name = _format_of(path, format)
    with (
        outputs.open_output(path, force, outputs.starts_as(_FORMATS[name].START)) as file,
        outputs.compressing(file, outputs.codec_of(path)) as stream,
    ):
        yield lambda annotations: write_to(stream, annotations, name)
