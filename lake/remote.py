"""Parts on an object store, as DuckDB reads them."""

import datetime
from typing import Any

from fsspec import AbstractFileSystem

from omicwb.lake import files
from omicwb.lake.groups import Fetched
from omicwb.lake.table import PartFile


class KnownFiles(AbstractFileSystem):
    """Answers from the manifest what s3fs would ask the store three times for each read."""

    protocol = "lake"
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[str, PartFile] = {}

    def add(self, file: PartFile) -> str:
        path = f"{len(self._files)}/{file.part.path}"
        self._files[path] = file
        return f"{self.protocol}://{path}"

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        if (name := self._strip_protocol(path)) not in self._files:
            raise FileNotFoundError(path)
        return {"name": name, "type": "file", "size": self._files[name].part.bytes}

    def modified(self, path: str) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(0, datetime.UTC)

    def _open(self, path: str, *args: Any, **options: Any) -> Any:
        file = self._files[self._strip_protocol(path)]
        if ".jsonl" in file.part.path:
            return files.open_read(file.url, sequential=True)
        return Fetched(file.url, file.part.bytes)
