"""One attempt at one batch: the task that workers run.

A task leaves its results and the record of its attempt in the run's scratch folder, from where
the driver moves them to the lake. So workers never commit, and need not reach the lake.
"""

import itertools
import json
import os
import socket
import time
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from typing import Any

from omicwb.annotate.libraries.base import Library
from omicwb.annotate.search import lookup
from omicwb.errors import OmicwbError
from omicwb.lake.fs import files
from omicwb.lake.scratch import checksummed

PIECES = 4


@dataclass(frozen=True, order=True)
class Step:
    """An attempt at `sequences` proteins of a batch, from its protein number `first`."""

    key: str
    batch: int
    first: int
    sequences: int
    attempt: int = 1

    @property
    def name(self) -> str:
        """Names sort as the proteins' keys and checksums do."""
        return f"{self.key}-{self.batch:09d}-{self.first:09d}-{self.sequences}-{self.attempt}"

    @staticmethod
    def sequences_in(name: str) -> int:
        return int(name.split("-")[-2])

    def pieces(self) -> list["Step"]:
        cuts = [self.first + self.sequences * i // PIECES for i in range(PIECES + 1)]
        pairs = itertools.pairwise(cuts)
        return [replace(self, first=a, sequences=b - a, attempt=1) for a, b in pairs if a < b]


def proteins_of(step: Step, folder: str) -> list[list[str]]:
    """The checksum and sequence of each."""
    lines = str(checksummed.read(f"{folder}/{step.batch}.batch"), "utf-8").splitlines()
    return [line.split() for line in lines[step.first : step.first + step.sequences]]


def _search(step: Step, library: Library, folder: str) -> None:
    md5s, sequences = zip(*proteins_of(step, folder), strict=True)
    results = zip(md5s, library.annotate(sequences), strict=True)
    rows = (row for md5, hits in results for row in lookup.rows_of(library, md5, hits))
    checksummed.write(f"{folder}/{step.name}.rows", lookup.json_lines(rows))


def attempt(step: Step, library: Library, folder: str, run: str) -> tuple[str, Any]:
    """Returns the outcome, and the error: as text, or as itself if no protein is to blame."""
    record = vars(step) | {"run": run, "library": library.name, "started": lookup.now()}
    record["worker"] = f"{socket.gethostname()}:{os.getpid()}"
    stem, start = f"{folder}/{step.name}", time.monotonic()

    def end(outcome: str, error: str | None = None) -> tuple[str, Any]:
        checksummed.write(
            f"{stem}.attempt", lookup.json_lines([record | {"outcome": outcome, "error": error}])
        )
        return outcome, error

    with files.explained(f"write in {folder}"):
        if not files.create(f"{stem}.begun", json.dumps(record).encode()):
            # Dask runs a task again when its worker dies. Not searching again keeps a protein
            # that kills workers from ending the whole graph.
            record = json.loads(files.read_bytes(f"{stem}.begun"))
            if files.exists(f"{stem}.attempt"):
                record = json.loads(bytes(checksummed.read(f"{stem}.attempt")))
                return record["outcome"], record["error"]
            if files.exists(f"{stem}.rows"):
                return end("done")
            return end("lost", "its worker died, as from lack of memory or time")
    try:
        _search(step, library, folder)
    except Exception as error:
        record["seconds"] = time.monotonic() - start
        if isinstance(error, CancelledError):
            end("stopped")
            raise
        end("failed", text := files.redact(str(error) or type(error).__name__))
        if getattr(error, "lasting", False):
            raise
        return "failed", error if isinstance(error, OmicwbError) else text
    record["seconds"] = time.monotonic() - start
    return end("done")
