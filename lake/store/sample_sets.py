"""Open a set of tables, one for each sample. Each commits alone, and an index lists them all."""

import logging
import os
import re
from dataclasses import dataclass
from typing import Any

from omicwb.errors import StorageError, refuse_newer, some_of
from omicwb.lake.fs import files
from omicwb.lake.store import manifest
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.table import Table, committed

log = logging.getLogger("omicwb")

KIND = "kmer-set"
INDEX = "_samples"
VERSION = 1
SKETCH_VERSION = 2  # of a set of sketches, to which an older release must not add whole tables


def is_set(path: files.PathLike) -> bool:
    """Tell whether a folder has the index of a set."""
    with files.explained(f"read {os.fspath(path)}"):
        return manifest.current_number(f"{files.resolve(path)}/{INDEX}") > 0


@dataclass(frozen=True)
class TableSet:
    """A set as it is now. `members` has the samples that are finished, in the index's order."""

    url: str
    manifest: Manifest
    members: dict[str, Table]

    @classmethod
    def open(cls, path: files.PathLike, warn: bool = True) -> "TableSet":
        """Read the index and the manifest of each sample. `warn` logs those that are missing."""
        url, name = files.resolve(path), files.redact(os.fspath(path))
        index = committed(f"{url}/{INDEX}")
        if index is None or index.manifest.kind != KIND:
            raise StorageError(f"{name} is not a set of samples")
        refuse_newer(f"the set {name}", index.manifest.properties["version"], SKETCH_VERSION)
        samples = index.manifest.properties["samples"]
        if not all(re.fullmatch(r"\w[\w.-]*", sample["folder"]) for sample in samples):
            raise StorageError(f"{name} is damaged: its index lists a table outside it")
        folders = [f"{url}/{sample['folder']}" for sample in samples]
        tables = files.map_requests(url, committed, folders)
        members = {
            sample["name"]: table
            for sample, table in zip(samples, tables, strict=True)
            if table and table.manifest.provenance["run"] != sample["replaces"]
        }
        opened = cls(url, index.manifest, members)
        if warn and opened.missing:
            log.warning(
                "%s lacks %s; run its count again to add them.", name, some_of(opened.missing)
            )
        return opened

    @property
    def samples(self) -> dict[str, dict[str, Any]]:
        """The index's entries by name, finished or not."""
        return {sample["name"]: sample for sample in self.manifest.properties["samples"]}

    @property
    def missing(self) -> list[str]:
        """The names of the samples that are not finished."""
        return [name for name in self.samples if name not in self.members]

    @property
    def metadata(self) -> dict[str, dict[str, Any]]:
        """The sample sheet's other columns, for each finished sample."""
        samples = self.samples
        return {name: samples[name]["metadata"] for name in self.members}
