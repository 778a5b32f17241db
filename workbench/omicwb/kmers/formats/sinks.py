"""Open an output of k-mers or reads: a path, an open file, or standard output."""

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

from omicwb.errors import UsageError
from omicwb.lake.export.outputs import codec_of, compressing, open_output, starts_as
from omicwb.lake.fs import files

if TYPE_CHECKING:
    from omicwb.lake.readers.sequences.sources import Source


class _Sink:
    """Any stream as a taker of bytes. A notebook's wants text, and a raw one may write part."""

    def __init__(self, stream: Any) -> None:
        self._stream = getattr(stream, "buffer", stream)

    def write(self, data: memoryview) -> None:
        if hasattr(self._stream, "encoding"):
            self._stream.write(str(data, "utf-8", "replace"))
        elif isinstance(self._stream, io.RawIOBase):
            while data:
                data = data[self._stream.write(data) or 0 :]
        else:
            self._stream.write(data)


is_dump = starts_as(rb"[!-~]+\t\d+(\n|\t\S*\t\d+\n)|>\d+\n[A-Z]{1,256}\n(>\d|\Z)|KFF\x01")


def url_of(output: Any) -> str | None:
    """Resolve an output's path, or give None for a device, an open file or standard output."""
    if not isinstance(output, str | os.PathLike) or output == "-":
        return None
    is_device = os.fspath(output).startswith(("/dev/std", "/dev/fd/", "/dev/null"))
    return None if is_device else files.resolve(output)


def is_terminal(output: Any) -> bool:
    """Tell whether an output is standard output, and that is a terminal."""
    return output in (None, "-") and sys.stdout.isatty()


def _is_same_file(one: str, other: str) -> bool:
    """Compare files and not only names, as a Mac's disk takes `R1.fq` for `r1.fq`."""
    with contextlib.suppress(OSError):
        status = os.stat(one)
        if status.st_ino:  # some network and FUSE file systems number no files
            return os.path.samestat(status, os.stat(other))
    return one == other


def refuse_inputs(sources: "Iterable[Source]", *outputs: Any) -> None:
    """Refuse to write over a file that is being read."""
    urls = set(filter(None, map(url_of, outputs)))
    for source in sources:
        if any(_is_same_file(source.url, url) for url in urls):
            raise UsageError(f"{source.name} is both an input and an output; choose another name")


def codec_for(output: Any) -> str | None:
    """Name the compression that an output's extension asks for, if any."""
    return codec_of(output) if url_of(output) else None


@contextlib.contextmanager
def open_sink(output: Any, force: bool, is_ours: Callable[[BinaryIO], bool]) -> Iterator[Any]:
    """Open a binary sink on a path, an open file, or None or `-` for standard output."""
    if isinstance(output, str | os.PathLike) and output != "-":
        with open_output(output, force, is_ours) as file:
            yield file
        return
    stream = sys.stdout if output in (None, "-") else output
    with files.explained("write the output", result=True):
        stream.flush()
        yield _Sink(stream)
        stream.flush()


@contextlib.contextmanager
def open_text(output: Any, force: bool) -> Iterator[Any]:
    """Open a sink for k-mers and counts, compressed as the extension asks."""
    with open_sink(output, force, is_dump) as file, compressing(file, codec_for(output)) as sink:
        yield sink
