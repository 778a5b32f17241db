"""What a machine derives from library files once, and keeps: checksums and indexes."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from omicwb.clusters.progress import advance
from omicwb.errors import InputError, StorageError
from omicwb.kernels.loader import cache_folder
from omicwb.lake import files
from omicwb.lake.sequences.blocks import open_blocks
from omicwb.lake.sequences.sources import Source

_REMEDY = "set OMICWB_CACHE to a folder with room"
_SETTLED = 2.0  # seconds. A file that changed since may change again within one tick of its clock.


def folder(name: str) -> Path:
    if (kernels := cache_folder()) is None:
        raise StorageError(f"there is no cache folder to write to; {_REMEDY}")
    return kernels.parent / name


def derived(name: str, build: Callable[[Path], None]) -> Path:
    """A folder that `build` fills, unless it is there. One process builds while others wait."""
    path = folder("libraries") / name
    if path.exists():
        return path
    with files.explained(f"write {path}", _REMEDY):
        path.parent.mkdir(0o700, exist_ok=True)
        with open(f"{path}.lock", "w") as lock:
            # Some cluster file systems have no locks. Each process then builds, and one wins.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
                for abandoned in path.parent.glob(f"{name}.draft-*"):
                    shutil.rmtree(abandoned, ignore_errors=True)
            if not path.exists():
                draft = Path(f"{path}.draft-{os.urandom(8).hex()}")
                draft.mkdir()
                try:
                    build(draft)
                    for written in draft.iterdir():
                        files.sync_folder(str(written))
                    with contextlib.suppress(OSError):
                        draft.rename(path)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    return path


def _stamp(url: str) -> str | None:
    """Text that changes whenever the file does, or None if that is not sure."""
    stamp: Any = files.stamp(url)
    is_settled = files.is_remote(url) or time.time() - stamp[-1] / 1e9 > _SETTLED
    return f"{url} {stamp}" if is_settled else None


def checksum(url: str) -> str:
    """The SHA-256 of a file. It is read again only if it has been touched."""
    with files.explained(f"read {url}", kind=InputError):
        stamp = _stamp(url)
        note = folder("checksums") / hashlib.sha256(ascii(stamp).encode()).hexdigest()
        with contextlib.suppress(OSError):
            if stamp and len(known := note.read_text()) == 64:
                return known
        with files.open_read(url, sequential=True) as file:
            digest = hashlib.file_digest(cast(Any, file), "sha256")
    if stamp:
        with contextlib.suppress(OSError):
            note.parent.mkdir(0o700, exist_ok=True)
            note.write_text(digest.hexdigest())
    return digest.hexdigest()


@dataclass(frozen=True)
class DataFile:
    """A library's file, compressed or not, as it was when the run began."""

    url: str
    sha256: str

    @classmethod
    def at(cls, url: str) -> "DataFile":
        return cls(url, checksum(url))

    def __str__(self) -> str:
        return files.redact(self.url)

    def blocks(self) -> Iterator[bytes]:
        with files.explained(f"read {self}", kind=InputError):
            source = Source(0, self.url, str(self), files.size(self.url))
        with open_blocks(source) as stream:
            for block in stream:
                advance(0)
                yield block
        if checksum(self.url) != self.sha256:
            raise InputError(f"{self} changed during the run, or differs among the machines")

    def copy_to(self, path: Path) -> None:
        with path.open("wb") as copy:
            copy.writelines(self.blocks())

    def text(self) -> str:
        return b"".join(self.blocks()).decode("utf-8-sig", "replace")

    def rows(self, separator: str | None = None) -> Iterator[tuple[int, list[str]]]:
        """The number and the fields of each line that is not blank."""
        for number, line in enumerate(self.text().splitlines(), 1):
            if line.strip():
                yield number, [field.strip().strip('"') for field in line.split(separator)]

    def damaged(self, cause: object, line: int = 0) -> InputError:
        place = f"{self}, line {line}" if line else self
        return InputError(f"{place}: {cause}; use the file as its library distributes it")
