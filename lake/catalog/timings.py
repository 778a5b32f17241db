"""Keep the polystore's measured times in a lake. Files never change, and a name holds a CRC."""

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
    """List the URLs of the timing files in a folder."""
    return [f"{folder}/{name}" for name in files.names_in(folder) if name.endswith(".json")]


def write(folder: str, data: bytes) -> None:
    """Add a file to a folder, under a new name that ends in its checksum."""
    files.write_bytes(f"{folder}/{uuid.uuid4().hex}{_ending(data)}", data)


def read(url: str) -> bytes | None:
    """Read a file, or give None if it is damaged."""
    data = files.read_bytes(url)
    return data if url.endswith(_ending(data)) else None


def damaged(lake: str) -> Iterator[str]:
    """Describe each of a lake's training files that is damaged."""
    with files.explained(f"read {lake}/{TRAINING}"):
        for url in listed(f"{lake}/{TRAINING}"):
            with contextlib.suppress(FileNotFoundError):  # merged meanwhile
                if read(url) is None:
                    yield f"{files.redact(url)} does not match its checksum"


def _copy_file(url: str, folder: str) -> bool:
    """Copy a sound file unless the folder has it whole, and tell whether it did."""
    new = f"{folder}/{url.rpartition('/')[2]}"
    with contextlib.suppress(FileNotFoundError):  # merged meanwhile
        if files.exists(new) and read(new):
            return False
        if data := read(url):
            files.make_folder(folder)
            files.write_bytes(new, data)
            return True
    return False


def copy(source: str, target: str) -> str | None:
    """Give the lake `target` the trainings that it lacks. Return a status, if there are any."""
    copied: dict[str, bool] = {}
    with files.explained(f"copy {FOLDER}"):
        # Listed again, as a writer may meanwhile merge the files into a new one.
        while urls := set(listed(f"{source}/{TRAINING}")) - set(copied):
            copied |= {url: _copy_file(url, f"{target}/{TRAINING}") for url in urls}
    if cause := next(damaged(source), None):
        raise StorageError(f"{cause}; restore or delete it")
    if not copied:
        return None
    return "copied" if any(copied.values()) else "unchanged"


def forget(lake: str) -> None:
    """Remove all of a lake's measured times."""
    folder = f"{lake}/{FOLDER}"
    files.remove_tree(folder)
    if files.exists(folder):
        raise StorageError(f"cannot remove {files.redact(folder)}; check its permissions")
