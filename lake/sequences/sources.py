"""Find the inputs, and share them out among tasks."""

import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from omicwb.clusters.ahead import map_ahead
from omicwb.errors import InputError, UsageError
from omicwb.lake import files

STDIN = "-"
BLOCK_SIZE = 1 << 19
_PACKED = ".gz", ".bgz", ".bz2", ".xz", ".zst"
_COMPRESSED = *_PACKED, ".bam", ".cram"


def unpacked_name(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(_PACKED) else name


@dataclass(frozen=True)
class Source:
    """One input. A pipe has no size, and can be read only once."""

    number: int
    url: str
    name: str
    size: int | None
    is_sealed: bool = False
    """Whether this is our own copy in scratch, made of `sealed` pages."""

    @property
    def likely_text_size(self) -> int:
        """A guess, used only to size buffers and tasks."""
        if self.size is None:
            return 8 << 30
        return self.size * (4 if self.name.lower().endswith(_COMPRESSED) else 1)


@dataclass(frozen=True)
class Piece:
    """A whole source or, given its record `marker`, the records from byte `start` to `stop`."""

    source: Source
    start: int = 0
    stop: int = 0
    marker: int | None = None
    bgzf: bool = False


def _names(item: str) -> list[str]:
    if item.startswith(("http://", "https://", "ftp://")):
        raise UsageError(f"{files.redact(item)}: download it first, or pipe it in as the input `-`")
    if os.path.exists(item) or not any(sign in item for sign in "*?["):
        return [item]
    if matches := files.expand(item.removeprefix("file://")):
        return matches
    raise InputError(files.redact(f"no file matches {item}"))


def _source(numbered: tuple[int, str]) -> Source:
    number, name = numbered
    if name == STDIN:
        return Source(number, STDIN, "stdin", None)
    # A pipe's name, such as /dev/fd/63, is a link that leads nowhere once resolved.
    url = name if os.path.exists(name) and not os.path.isfile(name) else files.resolve(name)
    name = files.redact(name)
    with files.explained(f"read {name}", kind=InputError):
        size = files.size(url)
        if not size and files.is_folder(url):
            raise InputError(f"{name} is a folder; name its files, as in '{name.rstrip('/')}/*.gz'")
    return Source(number, url, name, size)


def find_sources(inputs: files.PathLike | Iterable[files.PathLike]) -> list[Source]:
    """Paths, URLs, globs and `-`, in order. A file named twice is read twice."""
    names: list[str] = []
    for item in [inputs] if isinstance(inputs, str | bytes | os.PathLike | io.IOBase) else inputs:
        if not isinstance(item, str | os.PathLike):
            raise UsageError(f"an input must be a path, a URL or a glob, not {type(item).__name__}")
        with files.explained(f"read {os.fspath(item)}", kind=InputError):
            names += _names(os.fspath(item))
    sources = list(map_ahead(_source, enumerate(names), 16, 64))
    if not sources:
        raise UsageError("no input was given")
    pipes = [source.url for source in sources if source.size is None]
    if len(set(pipes)) < len(pipes):
        raise UsageError("a pipe can be read only once, but one is given twice")
    return sources


def byte_ranges(whole: Piece, count: int) -> Iterator[Piece]:
    size = whole.source.size or 0
    for i in range(count):
        yield replace(whole, start=size * i // count, stop=size * (i + 1) // count)
