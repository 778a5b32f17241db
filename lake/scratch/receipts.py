"""Keep a receipt in scratch for each finished task, so that it does nothing when run again."""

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
    """Tell whether a task has finished. Only the receipts of tasks have a `_` in their names."""
    return any(name.endswith(SUFFIX) and "_" in name for name in files.names_in(folder))


@dataclass(frozen=True)
class Receipt:
    """A task's record. The files that the task makes are named `prefix`, a hyphen, and more."""

    prefix: str

    @classmethod
    def of(cls, folder: str, step: str, *work: Any) -> "Receipt":
        """Name a task's receipt. `work` must tell it from every other task of its `step` there."""
        return cls(f"{folder}/{step}_{hashlib.sha256(ascii(work).encode()).hexdigest()[:24]}")

    @classmethod
    def behind(cls, url: str) -> "Receipt":
        """Name the receipt of the task that made a scratch file."""
        folder, name = url.rsplit("/", 1)
        return cls(f"{folder}/{name.split('-')[0]}")

    @property
    def folder(self) -> str:
        """The scratch folder."""
        return self.prefix.rsplit("/", 1)[0]

    @property
    def url(self) -> str:
        """The file of the receipt itself."""
        return self.prefix + SUFFIX

    def read(self) -> Any:
        """Read what the task recorded, or give None if that is absent or damaged."""
        with files.explained(f"read scratch file {self.url}"):
            try:
                return json.loads(zlib.decompress(files.read_bytes(self.url)))
            except (FileNotFoundError, zlib.error):
                return None

    def write(self, content: Any) -> None:
        """Record that the task has finished, with any JSON that a rerun needs."""
        with files.explained(f"write scratch file {self.url}", SCRATCH_REMEDY):
            files.write_bytes(self.url, zlib.compress(json.dumps(content).encode(), 1))

    def void(self) -> None:
        """Remove the receipt, so that the task does its work again."""
        with files.explained(f"remove scratch file {self.url}"):
            files.remove(self.url)


def keep_part(part: Part, receipt: Receipt, destination: Destination) -> dict[str, Any]:
    """Describe a part for a receipt, so that `recover_part` can find it.

    A failed run removes its parts, so scratch gets a hard link to each, where that can be.
    """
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
