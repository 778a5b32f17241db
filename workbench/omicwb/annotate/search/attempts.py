"""Make one attempt at one batch: the task that workers run.

A task leaves its results and the record of its attempt in a scratch folder, from where its job
moves them to the lake. So these tasks never commit, and need not reach the lake.
"""

import itertools
import json
import os
import socket
import time
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from typing import NamedTuple

from omicwb.annotate.analysis import Analysis
from omicwb.annotate.search import lookup
from omicwb.errors import OmicwbError
from omicwb.lake.fs import files
from omicwb.lake.scratch import checksummed

PIECES = 4  # into which a failing batch is divided


class Workspace(NamedTuple):
    """The id of a run, the folder of its batches, and the folder for the results."""

    run: str
    batches: str
    results: str


class Outcome(NamedTuple):
    """How an attempt ended: `done`, `failed`, `lost` or `stopped`."""

    status: str
    error: str | OmicwbError | None = None
    """Text, or the error itself if no protein is to blame."""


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
        """The stem of its files. Names sort as the proteins' keys and checksums do."""
        return f"{self.key}-{self.batch:09d}-{self.first:09d}-{self.sequences}-{self.attempt}"

    @staticmethod
    def sequences_in(name: str) -> int:
        """Read the number of proteins from the name of a step's file."""
        return int(name.split("-")[-2])

    def pieces(self) -> list["Step"]:
        """Divide the proteins among several first attempts."""
        cuts = [self.first + self.sequences * i // PIECES for i in range(PIECES + 1)]
        return [
            replace(self, first=start, sequences=stop - start, attempt=1)
            for start, stop in itertools.pairwise(cuts)
            if start < stop
        ]


def write_batch(folder: str, number: int, proteins: list[tuple[str, str]]) -> None:
    """Store the MD5 and sequence of each protein of a batch."""
    text = "".join(f"{md5} {sequence}\n" for md5, sequence in proteins)
    checksummed.write(f"{folder}/{number}.batch", text.encode())


def proteins_of(step: Step, folder: str) -> dict[str, str]:
    """Read the sequences of a step, by their MD5."""
    lines = str(checksummed.read(f"{folder}/{step.batch}.batch"), "utf-8").splitlines()
    return dict(line.split() for line in lines[step.first : step.first + step.sequences])


def _search(step: Step, analysis: Analysis, workspace: Workspace) -> None:
    proteins = proteins_of(step, workspace.batches)
    results = zip(proteins, analysis.annotate(list(proteins.values())), strict=True)
    rows = (row for md5, matches in results for row in lookup.rows_of(analysis, md5, matches))
    checksummed.write(f"{workspace.results}/{step.name}.rows", lookup.json_lines(rows))


def attempt(step: Step, analysis: Analysis, workspace: Workspace) -> Outcome:
    """Search the proteins of a step, and record how that went."""
    record = vars(step) | {
        "run": workspace.run,
        "library": analysis.name,
        "started": lookup.now(),
        "worker": f"{socket.gethostname()}:{os.getpid()}",
    }
    stem = f"{workspace.results}/{step.name}"
    start = time.monotonic()

    def end(status: str, error: str | None = None) -> Outcome:
        row = record | {"outcome": status, "error": error}
        checksummed.write(f"{stem}.attempt", lookup.json_lines([row]))
        return Outcome(status, error)

    with files.explained(f"write in {workspace.results}"):
        if not files.create(f"{stem}.begun", json.dumps(record).encode()):
            # Dask runs a task again when its worker dies. Not searching again keeps a protein
            # that kills workers from ending the whole graph.
            record = json.loads(files.read_bytes(f"{stem}.begun"))
            if files.exists(f"{stem}.attempt"):
                record = json.loads(bytes(checksummed.read(f"{stem}.attempt")))
                return Outcome(record["outcome"], record["error"])
            if files.exists(f"{stem}.rows"):
                return end("done")
            return end("lost", "its worker died, as from lack of memory or time")
    try:
        _search(step, analysis, workspace)
    except Exception as error:
        record["seconds"] = time.monotonic() - start
        if isinstance(error, CancelledError):
            end("stopped")
            raise
        outcome = end("failed", files.redact(str(error) or type(error).__name__))
        if getattr(error, "lasting", False):
            raise
        return Outcome("failed", error) if isinstance(error, OmicwbError) else outcome
    record["seconds"] = time.monotonic() - start
    return end("done")
