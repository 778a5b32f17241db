"""Batches that are kept to be read again: in memory while they are few, and then in a file."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from omicwb.clusters import resources
from omicwb.lake.fs import files

IN_MEMORY = 64 << 20
MEMORY_SHARE = 1 / 32  # of a limit on memory, since a query may have many


def local_folder(scratch: files.PathLike | None) -> str | None:
    """Where temporary files go. None is the system's choice."""
    if folder := files.on_disk(scratch):
        files.make_folder(folder)
    return folder


def writing() -> contextlib.AbstractContextManager[None]:
    return files.explained("write a temporary file", "choose another disk with --scratch")


class Spool(contextlib.ExitStack):
    """Its file has no name, so nothing is left even if the process is killed."""

    def __init__(
        self, scratch: files.PathLike | None = None, memory: int | str | None = None
    ) -> None:
        super().__init__()
        self.sizes: list[int] = []
        self._scratch, self._room = scratch, IN_MEMORY
        if memory is not None:
            self._room = min(IN_MEMORY, int(MEMORY_SHARE * resources.size_in_bytes(memory)))
        self._file: Any = None
        self._kept: list[pa.RecordBatch | tuple[int, int, pa.Schema]] = []

    @property
    def has_file(self) -> bool:
        return self._file is not None

    def extend(self, batches: Iterable[pa.RecordBatch]) -> None:
        for batch in batches:
            self.sizes.append(len(batch))
            self._room -= batch.nbytes
            self._kept.append(batch if self._room >= 0 else self._written(batch))

    def _written(self, batch: pa.RecordBatch) -> tuple[int, int, pa.Schema]:
        with writing():
            if self._file is None:
                folder = local_folder(self._scratch)
                self._file = self.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
            start, size = self._file.tell(), self._file.write(batch.serialize())
            self._file.flush()
        return start, size, batch.schema

    def batch(self, at: int) -> pa.RecordBatch:
        if not isinstance(kept := self._kept[at], tuple):
            return kept
        data = os.pread(self._file.fileno(), kept[1], kept[0])
        return pa.ipc.read_record_batch(pa.py_buffer(data), kept[2])

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return map(self.batch, range(len(self._kept)))
