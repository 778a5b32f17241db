"""Receipts for finished tasks, kept in scratch, so that a task that is run again does nothing."""

import contextlib
import hashlib
import json
import os
import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any

from omicwb.errors import StorageError
from omicwb.lake.fs import files
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination
from omicwb.lake.store.table import PartFile

SCRATCH_REMEDY = "choose a folder with more room, which all workers can reach, with --scratch"
SUFFIX = ".done"


def any_in(folder: str) -> bool:
    """Whether a task has finished. Only the receipts of tasks have a `_` in their names."""
    return any(name.endswith(SUFFIX) and "_" in name for name in files.names_in(folder))


@dataclass(frozen=True)
class Receipt:
    """The files that its task makes are named `prefix`, a hyphen, and whatever else."""

    prefix: str

    @classmethod
    def of(cls, folder: str, step: str, *work: Any) -> "Receipt":
        """`work` must tell this task from every other of its `step` in the folder."""
        return cls(f"{folder}/{step}_{hashlib.sha256(ascii(work).encode()).hexdigest()[:24]}")

    @classmethod
    def behind(cls, url: str) -> "Receipt":
        folder, name = url.rsplit("/", 1)
        return cls(f"{folder}/{name.split('-')[0]}")

    @property
    def folder(self) -> str:
        return self.prefix.rsplit("/", 1)[0]

    @property
    def url(self) -> str:
        return self.prefix + SUFFIX

    def read(self) -> Any:
        """None if it is absent or damaged."""
        with files.explained(f"read scratch file {self.url}"):
            try:
                return json.loads(zlib.decompress(files.read_bytes(self.url)))
            except (FileNotFoundError, zlib.error):
                return None

    def write(self, content: Any) -> None:
        with files.explained(f"write scratch file {self.url}", SCRATCH_REMEDY):
            files.write_bytes(self.url, zlib.compress(json.dumps(content).encode(), 1))

    def void(self) -> None:
        with files.explained(f"remove scratch file {self.url}"):
            files.remove(self.url)


def keep_part(part: Part, receipt: Receipt, destination: Destination) -> dict[str, Any]:
    """A failed run removes its parts, so scratch gets a hard link to each, where that can be."""
    link = f"{receipt.prefix}-part"
    with contextlib.suppress(OSError):
        if not files.is_remote(destination.folder) and not files.is_remote(link):
            files.remove(link)
            os.link(destination.url_of(os.path.basename(part.path)), link)
    return {"run": os.path.basename(destination.folder), "part": asdict(part)}


def recover_part(kept: dict[str, Any], receipt: Receipt, destination: Destination) -> Part | None:
    """Bring an earlier try's part to `destination`, from scratch or from a killed run's folder."""
    name = os.path.basename(kept["part"]["path"])
    part = replace(Part(**kept["part"]), path=f"{destination.final_name}/{name}")
    url, table = destination.url_of(name), os.path.dirname(destination.folder)
    earlier = Destination(f"{table}/{kept['run']}", kept["run"].removeprefix("_"), durable=False)
    for source in earlier.url_of(name), f"{receipt.prefix}-part":
        with contextlib.suppress(StorageError), files.explained(f"copy {source}"):
            if files.is_remote(source) == files.is_remote(url):
                PartFile(source, part).verify()
                if source != url:
                    files.copy(source, url)
                return part
    return None
