"""The folder of the polystore's measured times. Its files never change, and a name holds a CRC."""

import contextlib
import uuid
import zlib
from collections.abc import Iterator

from omicwb.errors import StorageError
from omicwb.lake.fs import files

FOLDER = "_monitor"
TRAINING = f"{FOLDER}/training"
"""What decides plans, and so is verified and copied. The rest is a log."""


def _ending(data: bytes) -> str:
    return f"-{zlib.crc32(data):08x}.json"


def listed(folder: str) -> list[str]:
    return [f"{folder}/{x}" for x in files.names_in(folder) if x.endswith(".json")]


def write(folder: str, data: bytes) -> None:
    files.write_bytes(f"{folder}/{uuid.uuid4().hex}{_ending(data)}", data)


def read(url: str) -> bytes | None:
    """None if the file is damaged."""
    return data if url.endswith(_ending(data := files.read_bytes(url))) else None


def damaged(lake: str) -> Iterator[str]:
    with files.explained(f"read {lake}/{TRAINING}"):
        for url in listed(f"{lake}/{TRAINING}"):
            with contextlib.suppress(FileNotFoundError):  # merged meanwhile
                if read(url) is None:
                    yield f"{files.redact(url)} does not match its checksum"


def copy(source: str, target: str) -> str | None:
    """Give the lake `target` the trainings that it lacks. Returns a status, if there are any."""
    status, done, folder = None, set[str](), f"{target}/{TRAINING}"
    with files.explained(f"copy {FOLDER}"):
        # Listed again, as a writer may meanwhile merge the files into a new one.
        while urls := {*listed(f"{source}/{TRAINING}")} - done:
            for url in urls:
                status, new = status or "unchanged", f"{folder}/{url.rpartition('/')[2]}"
                with contextlib.suppress(FileNotFoundError):
                    if not (files.exists(new) and read(new)) and (data := read(url)):
                        files.make_folder(folder)
                        files.write_bytes(new, data)
                        status = "copied"
            done |= urls
    for cause in damaged(source):
        raise StorageError(f"{cause}; restore or delete it")
    return status


def forget(lake: str) -> None:
    files.remove_tree(folder := f"{lake}/{FOLDER}")
    if files.exists(folder):
        raise StorageError(f"cannot remove {files.redact(folder)}; check its permissions")
