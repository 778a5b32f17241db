"""Find input files from paths, URLs and globs, each only once."""

import io
import logging
import os
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

from omicwb.clusters.prefetch import map_ahead
from omicwb.errors import InputError, UsageError, some_of
from omicwb.lake.fs import files

log = logging.getLogger("omicwb")

STDIN = "-"
BLOCK_SIZE = 1 << 19
BGZF_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00", re.DOTALL)
_BGZF_HEADER_BYTES = 16
_EMPTY_BLOCK_END = bytes(8)  # the checksum and the length of no text
_PACKED = ".gz", ".bgz", ".bz2", ".xz", ".zst"
_COMPRESSED = *_PACKED, ".bam", ".cram"
_LIKELY_INFLATION = 4
_LIKELY_PIPE_BYTES = 8 << 30
_THREADS, _AHEAD = 16, 64  # for looking at many files, since each may be a request to S3


def unpacked_name(name: str) -> str:
    """Remove an ending such as `.gz` from a file's name."""
    return name.rpartition(".")[0] if name.lower().endswith(_PACKED) else name


@dataclass(frozen=True)
class Source:
    """One input. A pipe has no size, and can be read only once."""

    number: int
    url: str
    name: str
    size: int | None
    is_sealed: bool = False
    """Whether this is our own copy in scratch, made of checksummed pages."""
    is_end_checked: bool = False
    """Whether `warn_if_cut` has seen it. If not, whoever reads it to its end calls that."""

    @property
    def likely_text_size(self) -> int:
        """A guess, used only to size buffers and tasks."""
        if self.size is None:
            return _LIKELY_PIPE_BYTES
        return self.size * (_LIKELY_INFLATION if self.name.lower().endswith(_COMPRESSED) else 1)


@dataclass(frozen=True)
class Piece:
    """A whole source or, given its record `marker`, the records from byte `start` to `stop`."""

    source: Source
    start: int = 0
    stop: int = 0
    marker: int | None = None
    bgzf: bool = False
    references: int = 0
    """How many the header names, if this is BAM."""


def _names(item: str) -> list[str]:
    if item.startswith(("http://", "https://", "ftp://")):
        raise UsageError(f"{files.redact(item)}: download it first, or pipe it in as the input `-`")
    if os.path.exists(item) or not any(sign in item for sign in "*?["):
        return [item]
    if matches := files.expand(item.removeprefix("file://")):
        return matches
    raise InputError(files.redact(f"no file matches {item}"))


def warn_if_cut(name: str, head: bytes, tail: bytes) -> None:
    """Warn of BGZF without its empty last block. Only that shows a cut between two blocks."""
    if BGZF_HEADER.match(head) and not tail.endswith(_EMPTY_BLOCK_END):
        log.warning(
            "%s has no BGZF end marker, so it may be cut short. Illumina's bcl2fastq writes none;"
            " for any other file, compare its checksum with the original's.",
            name,
        )


def _with_end_checked(source: Source) -> Source:
    """Check a file's end in the user's own process, as a worker's warning would not be seen."""
    if source.size is None:
        return source
    if source.size >= _BGZF_HEADER_BYTES:
        head, tail = bytearray(_BGZF_HEADER_BYTES), bytearray(len(_EMPTY_BLOCK_END))
        with files.explained(f"read {source.name}", kind=InputError):
            files.read_ranges([(source.url, 0, memoryview(head))])
            if BGZF_HEADER.match(head):
                files.read_ranges([(source.url, source.size - len(tail), memoryview(tail))])
        warn_if_cut(source.name, bytes(head), bytes(tail))
    return replace(source, is_end_checked=True)


def file_identity(source: Source) -> Hashable:
    """Find what is equal for all names of one file, with hard links and a redirected stdin."""
    if files.is_remote(source.url):
        return source.url.replace("s3a://", "s3://", 1)
    with files.explained(f"read {source.name}", kind=InputError):
        status = os.stat(0 if source.url == STDIN else source.url)
    # Some network and FUSE file systems number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else source.url


def each_once(sources: Iterable[Source]) -> list[Source]:
    """Keep the first name of each file, and number the files afresh."""
    firsts: dict[Hashable, Source] = {}
    repeats = []
    for source in sources:
        identity = file_identity(source)
        if (first := firsts.get(identity)) is None:
            firsts[identity] = replace(source, number=len(firsts))
        elif first.size is None and source.size is None:
            raise UsageError("a pipe can be read only once, but one is given twice")
        elif first.name == source.name:
            repeats.append(source.name)
        else:
            repeats.append(f"{source.name} (which is {first.name})")
    if repeats:
        log.warning("Named more than once, and read once: %s.", some_of(repeats))
    return list(firsts.values())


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


def find_sources(
    inputs: files.PathLike | Iterable[files.PathLike], check_ends: bool = True
) -> list[Source]:
    """Find the files of paths, URLs, globs and `-`, in order, and each only once."""
    names: list[str] = []
    for item in [inputs] if isinstance(inputs, str | bytes | os.PathLike | io.IOBase) else inputs:
        if not isinstance(item, str | os.PathLike):
            raise UsageError(f"an input must be a path, a URL or a glob, not {type(item).__name__}")
        with files.explained(f"read {os.fspath(item)}", kind=InputError):
            names += _names(os.fspath(item))
    sources = each_once(map_ahead(_source, enumerate(names), _THREADS, _AHEAD))
    if not sources:
        raise UsageError("no input was given")
    return list(map_ahead(_with_end_checked, sources, _THREADS, _AHEAD)) if check_ends else sources


def byte_ranges(whole: Piece, count: int) -> Iterator[Piece]:
    """Cut a file into `count` pieces of equal size, with no regard to its records."""
    size = whole.source.size or 0
    for i in range(count):
        yield replace(whole, start=size * i // count, stop=size * (i + 1) // count)
