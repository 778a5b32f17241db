"""InterProScan 5's output formats. Each module's `text` yields a file piece by piece."""

import contextlib
import importlib
import itertools
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from omicwb.errors import UsageError
from omicwb.lake.export.outputs import codec_of, compressing, format_of, open_output, starts_as
from omicwb.lake.fs import files

if TYPE_CHECKING:
    from omicwb.annotate.results import Matches

_STARTS = {
    "tsv": rb"[^\t\n]+\t[0-9a-f]{32}\t\d+\t",
    "gff3": rb"##gff-version 3\n.*\n##interproscan-version omicwb",
    "json": rb'\{"interproscan-version": "omicwb',
    "xml": rb'<\?xml.*\n.* interproscan-version="omicwb',
}


def write_to(file: Any, matches: "Matches", format: str) -> None:
    pieces = importlib.import_module(f"{__name__}.{format}").text(matches)
    while some := list(itertools.islice(pieces, 256)):
        file.write("".join(some).encode())


@contextlib.contextmanager
def opened(
    path: files.PathLike, force: bool, format: str | None = None
) -> Iterator[Callable[["Matches"], None]]:
    """Claim a file before the work is done, and give a function that fills it."""
    kind = (format or format_of(path)).lower()
    if (kind := "gff3" if kind == "gff" else kind) not in _STARTS:
        raise UsageError(
            f"{files.redact(os.fspath(path))}: end the name in .tsv, .gff3, .json or .xml"
        )

    with (
        open_output(path, force, starts_as(_STARTS[kind])) as file,
        compressing(file, codec_of(path)) as text,
    ):
        yield lambda matches: write_to(text, matches, kind)
