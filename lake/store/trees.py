"""List whole folders and copy their files, on a disk or on S3."""

import shutil
from typing import NamedTuple

from omicwb.lake.fs import files
from omicwb.lake.store.parts import Sink
from omicwb.lake.store.table import PartFile
from omicwb.lake.store.verified_file import MISMATCH

COPY_BLOCK = 8 << 20


class File(NamedTuple):
    """The size of a file, and when it was last written."""

    size: int
    changed: float


def files_under(folder: str) -> dict[str, File]:
    """List the files at any depth, by their paths within the folder."""
    store = files.store(folder)
    root = store._strip_protocol(folder)
    listed = {}
    for path, info in store.find(root, detail=True).items():
        if not path.endswith("/"):
            changed = info["mtime"] if "mtime" in info else info["LastModified"].timestamp()
            listed[path.removeprefix(f"{root}/")] = File(info["size"], changed)
    return listed


def copy(file: PartFile, sink: Sink) -> None:
    """Copy a part, and raise if its bytes are not those that were committed."""
    with files.explained(f"read {file.url}"), files.open_read(file.url, sequential=True) as source:
        shutil.copyfileobj(source, sink, COPY_BLOCK)
    if (sink.size, sink.crc32) != (file.part.bytes, file.part.crc32):
        raise file.damaged(MISMATCH)
