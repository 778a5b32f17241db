"""InterProScan 5's output formats. Each module's `text` yields a file piece by piece."""

import contextlib
import importlib
import io
import itertools
import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

from isal import igzip

from omicwb.errors import UsageError
from omicwb.lake import files
from omicwb.lake.outputs import open_output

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
    name = os.fspath(path).lower()
    kind = (format or name.removesuffix(".gz").rpartition(".")[2]).lower()
    if (kind := "gff3" if kind == "gff" else kind) not in _STARTS:
        raise UsageError(
            f"{files.redact(os.fspath(path))}: end the name in .tsv, .gff3, .json or .xml"
        )

    def is_ours(old: BinaryIO) -> bool:
        head = old.read(1 << 16)
        if head.startswith(b"\x1f\x8b"):
            with contextlib.suppress(Exception):  # what does not inflate is not ours
                head = igzip.open(io.BytesIO(head)).read(1 << 12)
        return not head or re.match(_STARTS[kind], head) is not None

    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(open_output(path, force, is_ours))
        if name.endswith(".gz"):
            file = stack.enter_context(igzip.IGzipFile("", "wb", fileobj=file, mtime=0))
        yield lambda matches: write_to(file, matches, kind)
