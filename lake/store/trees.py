"""Whole folders, on a disk or on S3."""

import shutil
from typing import NamedTuple

from omicwb.lake.fs import files
from omicwb.lake.store.parts import Sink
from omicwb.lake.store.table import PartFile


class File(NamedTuple):
    size: int
    changed: float


def files_under(folder: str) -> dict[str, File]:
    """By path within the folder."""
    store = files.store(folder)
    root = store._strip_protocol(folder)
    return {
        path.removeprefix(f"{root}/"): File(
            info["size"], info["mtime"] if "mtime" in info else info["LastModified"].timestamp()
        )
        for path, info in store.find(root, detail=True).items()
        if not path.endswith("/")
    }


def copy(file: PartFile, sink: Sink) -> None:
    """Raises if the bytes are not those that were committed."""
    with files.explained(f"read {file.url}"), files.open_read(file.url, sequential=True) as source:
        shutil.copyfileobj(source, sink, 8 << 20)
    if (sink.size, sink.crc32) != (file.part.bytes, file.part.crc32):
        raise file.damaged("its checksum does not match")
