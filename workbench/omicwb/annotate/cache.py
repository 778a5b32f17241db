"""Keep what a machine derives from library files: checksums and indexes."""

import contextlib
import fcntl
import hashlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from omicwb.clusters.progress import advance
from omicwb.errors import InputError, StorageError
from omicwb.kernels.loader import cache_folder
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.blocks import open_blocks
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.scratch.temporary import scratch_folder
from omicwb.lake.store.parts import measure
from omicwb.lake.store.table import PartFile

log = logging.getLogger("omicwb")

_CHECKSUMS = "checksums"
_sound: set[object] = set()
"""The stamps of the files of each folder that this process has verified."""
_REMEDY = "set OMICWB_CACHE to a folder with room"
_SETTLED = 2.0  # seconds. A file that changed since may change again within one tick of its clock.


def folder(name: str) -> Path:
    """Give the path of a folder in the user's cache."""
    if (kernels := cache_folder()) is None:
        raise StorageError(f"there is no cache folder to write to; {_REMEDY}")
    return kernels.parent / name


def _checksums(path: Path) -> bytes:
    """List the name, size and checksum of each file that was built in a folder."""
    built = sorted(file for file in path.iterdir() if file.name != _CHECKSUMS)
    lines = []
    for file in built:
        measured = measure(str(file))
        lines.append(f"{file.name} {measured.size} {measured.crc32}\n")
    return "".join(lines).encode()


def _is_sound(path: Path) -> bool:
    """Tell whether a folder is as it was built. A process reads it again only if it changed."""
    try:
        state = frozenset((file, files.stamp(str(file))) for file in path.iterdir())
        if state in _sound or (path / _CHECKSUMS).read_bytes() == _checksums(path):
            _sound.add(state)
    except (OSError, StorageError):
        return False
    return state in _sound


def _build_in_place(path: Path, build: Callable[[Path], None]) -> None:
    """Build a folder aside, and put it in place unless another process has put a sound one."""
    with scratch_folder(path.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        build(draft)
        (draft / _CHECKSUMS).write_bytes(_checksums(draft))
        for written in draft.iterdir():
            files.sync_folder(str(written))
        if path.exists() and not _is_sound(path):
            log.warning("The index %s was damaged, and has been built again.", path)
            files.remove_tree(str(path))
        with contextlib.suppress(OSError):  # a rename never replaces a folder that holds files
            draft.rename(path)


def derived(name: str, build: Callable[[Path], None]) -> Path:
    """Give a folder that `build` has filled, and build it if it is absent or damaged.

    One process builds while others wait.
    """
    path = folder("libraries") / name
    if _is_sound(path):
        return path
    with files.explained(f"write {path}", _REMEDY):
        path.parent.mkdir(0o700, exist_ok=True)
        with open(f"{path}.lock", "w") as lock:
            # The lock only saves work. On a cluster's file system it may fail, or hold on one node
            # alone. Several processes then build, and the first to finish wins.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_sound(path):
                _build_in_place(path, build)
    if not _is_sound(path):
        raise StorageError(f"{path} is damaged and cannot be built again; {_REMEDY}")
    return path


def _stamp(url: str) -> str | None:
    """Give text that changes whenever the file does, or None if that is not sure."""
    stamp: Any = files.stamp(url)
    is_settled = files.is_remote(url) or time.time() - stamp[-1] / 1e9 > _SETTLED
    return f"{url} {stamp}" if is_settled else None


def _digest(url: str) -> str:
    with (
        files.explained(f"read {url}", kind=InputError),
        files.open_read(url, sequential=True) as file,
    ):
        return hashlib.file_digest(cast(Any, file), "sha256").hexdigest()


def checksum(url: str) -> str:
    """Find the SHA-256 of a file. It is read again only if it has been touched."""
    with files.explained(f"read {url}", kind=InputError):
        stamp = _stamp(url)
        note = folder("checksums") / hashlib.sha256(ascii(stamp).encode()).hexdigest()
        with contextlib.suppress(OSError):
            # A note holds the digest twice, so that damage shows.
            known, _, again = note.read_text(errors="replace").partition(" ")
            if stamp and known and known == again:
                return known
        digest = _digest(url)
    if stamp:
        with contextlib.suppress(OSError):
            note.parent.mkdir(0o700, exist_ok=True)
            note.write_text(f"{digest} {digest}")
    return digest


def verify(file: PartFile) -> None:
    """Verify a library's file in a lake, once for each content that `checksum` finds it to have."""
    note = folder("checksums") / f"{checksum(file.url)}-{file.part.crc32:08x}"
    if not note.exists():
        file.verify()
        with contextlib.suppress(OSError):
            note.parent.mkdir(0o700, exist_ok=True)
            note.touch()


@dataclass(frozen=True)
class DataFile:
    """A library's file, compressed or not, as it was when the run began."""

    url: str
    sha256: str
    parts: tuple["DataFile", ...] = field(default=(), compare=False, repr=False)
    """If `url` is a folder, the files in it that are read as one."""

    @classmethod
    def at(cls, url: str) -> "DataFile":
        """Describe the file that is at `url` now."""
        return cls(url, checksum(url))

    @classmethod
    def of_parts(cls, folder: str, urls: Sequence[str]) -> "DataFile":
        """Describe files in a folder as one, whose checksum covers their names too."""
        parts = tuple(files.map_requests(folder, cls.at, urls))
        listing = [(part.url.removeprefix(folder), part.sha256) for part in parts]
        return cls(folder, hashlib.sha256(ascii(listing).encode()).hexdigest(), parts)

    def __str__(self) -> str:
        return files.redact(self.url)

    def blocks(self) -> Iterator[bytes]:
        """Read the content, and refuse it at the end if the file has changed."""
        if self.parts:
            for part in self.parts:
                yield from part.blocks()
                yield b"\n"
            return
        with files.explained(f"read {self}", kind=InputError):
            source = Source(0, self.url, str(self), files.size(self.url))
        with open_blocks(source) as stream:
            for block in stream:
                advance(0)
                yield block
        if _digest(self.url) != self.sha256:
            raise InputError(f"{self} changed during the run, or differs among the machines")

    def copy_to(self, path: Path) -> None:
        """Write the content, unpacked, to a local file."""
        with path.open("wb") as copy:
            copy.writelines(self.blocks())

    def text(self) -> str:
        """Read the whole content as text."""
        return b"".join(self.blocks()).decode("utf-8-sig", "replace")

    def rows(self, separator: str | None = None) -> Iterator[tuple[int, list[str]]]:
        """Read the number and the fields of each line that is not blank."""
        for number, line in enumerate(self.text().splitlines(), 1):
            if line.strip():
                yield number, [field.strip().strip('"') for field in line.split(separator)]

    def damaged(self, cause: object, line: int = 0) -> InputError:
        """Make the error that blames this file, or one line of it."""
        place = f"{self}, line {line}" if line else self
        return InputError(f"{place}: {cause}; use the file as its library distributes it")
