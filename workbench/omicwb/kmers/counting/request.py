"""Hold what a user asked of a count, and carry it out, whether now or in a lazy graph."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import (
    InputError,
    whole_number,
)
from omicwb.kmers.counting.resumption import Stamps
from omicwb.kmers.counting.stages import Job
from omicwb.kmers.model.hash_join import LARGEST_COUNT
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import describe
from omicwb.kmers.shuffle.split import AmountRead
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.qualities import checked_encoding
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.parts import Destination

log = logging.getLogger("omicwb")

HIGHEST_QUALITY = 93  # that FASTQ can write


@dataclass(frozen=True)
class Request:
    """All that decides a count, but for its inputs."""

    spec: Spec
    min_count: int = 1
    max_count: int | None = None
    min_quality: int = 0
    reference: str | None = None
    encoding: str | None = None

    @classmethod
    def checked(
        cls,
        spec: Spec,
        min_count: int,
        max_count: int | None,
        min_quality: int,
        reference: files.PathLike | None,
        phred: int | str | None,
    ) -> "Request":
        """Check a user's options."""
        min_count = whole_number("--min-count", min_count, 1, LARGEST_COUNT)
        if max_count is not None:
            max_count = whole_number("--max-count", max_count, min_count, LARGEST_COUNT)
        min_quality = whole_number("--min-quality", min_quality, 0, HIGHEST_QUALITY)
        if reference is not None:
            reference = files.resolve(reference)
            if not os.path.isfile(reference):
                raise InputError(f"--reference {files.redact(reference)} is not a local file")
        return cls(spec, min_count, max_count, min_quality, reference, checked_encoding(phred))

    @property
    def kept(self) -> tuple[int, int]:
        """The least and the greatest count that the table keeps."""
        return self.min_count, self.max_count or LARGEST_COUNT

    @property
    def parameters(self) -> dict[str, Any]:
        """The options, as the table's provenance records them."""
        parameters: dict[str, Any] = {
            "min_count": self.min_count,
            "max_count": self.max_count,
            "min_quality": self.min_quality,
        }
        if self.encoding:
            parameters["phred"] = self.encoding
        return parameters

    def read_options(self, runner: Runner) -> ReadOptions:
        """Say how the input is to be read."""
        return ReadOptions(
            self.spec.k - 1,
            self.min_quality,
            self.reference,
            runner.threads,
            encoding=self.encoding,
        )

    def files_read(self, sources: list[Source]) -> list[str]:
        """List the URLs of the files that the count reads, which leaves out pipes."""
        urls = [source.url for source in sources if source.size is not None]
        return [*urls, self.reference] if self.reference else urls


def write_table(
    job: Job,
    sources: list[Source],
    request: Request,
    stamps: Stamps,
    destination: Destination,
    is_too_late: Callable[[], bool],
) -> Manifest:
    """Run the stages of a count, eager or lazy, and describe the table that they wrote."""
    job = replace(job, options=replace(job.options, block_size=job.sizes.block_bytes))
    split, counted = job.run(sources, request.kept, destination, is_too_late)
    stamps.refuse_changes()
    provenance = {
        "operation": "kmers.count",
        "parameters": request.parameters,
        "inputs": _account_for(sources, split.read),
        "kmers_seen": split.kmers,
    }
    if not split.kmers:
        name = sources[0].name if len(sources) == 1 else "The input"
        kept = " that the sketch keeps" if job.spec.scaled > 1 else ""
        log.warning("%s has no %d-mers%s, so the table is empty.", name, job.spec.k, kept)
    elif not counted.histogram:
        log.warning("No k-mer has a count within the limits, so the table is empty.")
    return describe(job.spec, counted.parts, counted.histogram, provenance)


def _account_for(sources: list[Source], read: list[AmountRead]) -> list[dict[str, Any]]:
    inputs: list[dict[str, Any]] = [
        {"name": source.name, "bytes": source.size, "records": 0, "letters": 0}
        for source in sources
    ]
    for amount in read:
        inputs[amount.source]["records"] += amount.records
        inputs[amount.source]["letters"] += amount.letters
    for entry in inputs:
        if not entry["records"]:
            log.warning("%s holds no sequences.", entry["name"])
    return inputs
