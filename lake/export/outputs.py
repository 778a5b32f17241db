"""Open the files that a user names for results, without overwriting anything else."""

import contextlib
import io
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from omicwb.errors import ConflictError
from omicwb.lake.fs import files
from omicwb.lake.scratch import temporary
from omicwb.lake.store.guards import refuse_inside_table as refuse_inside_table

CODECS = "gz", "bz2", "xz", "zst"
HEAD_BYTES = 4096  # that show what kind of file it is
PACKED_HEAD_BYTES = 1 << 21  # enough for any codec to give those


def _is_stream(name: str) -> bool:
    is_device = os.path.exists(name) and not os.path.isfile(name)
    return name in ("/dev/stdout", "/dev/stderr") or name.startswith("/dev/fd/") or is_device


def check_replaceable(name: str, force: bool, is_ours: Callable[[], bool]) -> None:
    """Refuse to replace what exists, unless `force` is given and it is our own output."""
    if not force:
        raise ConflictError(f"{name} exists; choose another name, or use --force")
    if not is_ours():
        raise ConflictError(f"{name} is not this command's output; remove it yourself")


def check_output(path: files.PathLike, force: bool, is_ours: Callable[[BinaryIO], bool]) -> None:
    """Refuse now what `open_output` would refuse at the end of long work.

    `force` replaces a file only if it is empty or `is_ours`, so a slip cannot cost reads.
    """
    url, name = files.resolve(path), files.redact(os.fspath(path))

    def was_ours() -> bool:
        with files.open_read(url, sequential=True) as old:
            return not files.size(url) or is_ours(old)

    with files.explained(f"write {name}"):
        if files.is_folder(url):
            raise ConflictError(f"{name} is a folder; name a file")
        if _is_stream(name):
            return
        refuse_inside_table(url)
        if files.exists(url):
            check_replaceable(name, force, was_ours)
        elif not files.is_remote(url):
            os.stat(os.path.dirname(url))


@contextlib.contextmanager
def _replacing(url: str) -> Iterator[BinaryIO]:
    """Write a file in a private folder beside its place, and move it there once it is whole."""
    if files.is_remote(url):
        with files.open_write(url) as file:
            yield file
        return
    folder = temporary.new_name(os.path.dirname(url))
    draft = f"{folder}/output{files.DRAFT}"
    try:
        temporary.hold(folder)
        with open(draft, "xb") as file:
            files.keep_access(url, draft)
            yield file
        os.replace(draft, url)
    finally:
        temporary.release(folder)


@contextlib.contextmanager
def open_output(
    path: files.PathLike, force: bool, is_ours: Callable[[BinaryIO], bool]
) -> Iterator[BinaryIO]:
    """Open a file for a result. It takes its place only once it is whole."""
    check_output(path, force, is_ours)
    url, name = files.resolve(path), files.redact(os.fspath(path))
    with (
        files.explained(f"write {name}", result=not files.is_remote(url)),
        open(name, "ab") if _is_stream(name) else _replacing(url) as file,
    ):
        yield file


def codec_of(path: files.PathLike) -> str | None:
    """Name the compression that a name's ending asks for."""
    ending = os.path.splitext(path)[1][1:].lower()
    return ending if ending in CODECS else None


def format_of(path: files.PathLike) -> str:
    """Give a name's ending in lower case, before any for compression."""
    name = os.fspath(path).lower()
    return os.path.splitext(name.rpartition(".")[0] if codec_of(name) else name)[1][1:]


@contextlib.contextmanager
def compressing(file: Any, codec: str | None) -> Iterator[Any]:
    """Give a file that compresses into this one, if there is a codec."""
    if codec is None:
        yield file
        return
    from xopen import xopen

    with xopen(file, "wb", compresslevel=1, threads=0, format=codec) as packer:
        getattr(packer, "raw", packer).write(b"")  # or else zstd makes no frame of empty text
        yield packer


def starts_as(pattern: bytes) -> Callable[[BinaryIO], bool]:
    """Make a test of whether a file, compressed or not, is empty or starts with `pattern`."""

    def test(file: BinaryIO) -> bool:
        from xopen import xopen

        try:
            with xopen(io.BytesIO(file.read(PACKED_HEAD_BYTES)), "rb", threads=0) as text:
                return re.match(pattern + rb"|\Z", text.read(HEAD_BYTES)) is not None
        except Exception:  # each codec has its own
            return False

    return test
