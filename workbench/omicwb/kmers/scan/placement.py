"""Bring tables to one placement and one hash fraction, so that they can be walked together."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.progress import advance
from omicwb.errors import UsageError
from omicwb.kmers.model.rows import Rows, read_groups
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers, describe
from omicwb.kmers.shuffle import repartition
from omicwb.lake.fs import files
from omicwb.lake.scratch.receipts import SCRATCH_REMEDY
from omicwb.lake.scratch.temporary import scratch_folder
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.parts import Destination
from omicwb.lake.store.table import PartFile, Table

if TYPE_CHECKING:
    from dask.delayed import Delayed


@dataclass(frozen=True, eq=False)
class PendingTable:
    """A table that Dask has yet to make, and what is known of it beforehand."""

    value: "Delayed"
    spec: Spec
    """It lacks the frequencies of a sampled ordering, which only the count will find."""
    name: str
    likely_rows: int


AnyTable = StoredKmers | PendingTable

_TRAITS: dict[str, Callable[[Spec], str]] = {
    "alphabet": lambda spec: spec.alphabet,
    "k": lambda spec: f"k={spec.k}",
    "strandedness": lambda spec: "canonical" if spec.canonical else "not canonical",
}


def common_spec(tables: Sequence[AnyTable]) -> Spec:
    """Find the placement that all the tables have, or else the default. Refuse unlike k-mers.

    Sketches have in common only the k-mers that the coarsest of them keeps.
    """
    if not tables:
        raise UsageError("no table was given")
    first = tables[0]
    for other in tables:
        for name, trait in _TRAITS.items():
            if trait(first.spec) != trait(other.spec):
                raise UsageError(
                    f"the tables differ in {name}: {first.name} is {trait(first.spec)}, and"
                    f" {other.name} is {trait(other.spec)}; count both with the same settings"
                )
    if all(table.spec == first.spec for table in tables):
        return first.spec
    scaled = max(table.spec.scaled for table in tables)
    return Spec(first.spec.k, first.spec.alphabet, first.spec.canonical, scaled=scaled)


def _read_part(stored: Spec, wanted: Spec, file: PartFile) -> Iterator[Rows]:
    for rows in read_groups(stored, file):
        yield rows.thinned(wanted)
        advance(len(rows))


def write_copy(
    spec: Spec, runner: Runner, destination: Destination, scratch: str, table: StoredKmers
) -> Manifest:
    """Write again the rows of a table that `spec` keeps, in its placement."""
    producers = [partial(_read_part, table.spec, spec, file) for file in table.parts]
    kept = len(table) * table.scaled // spec.scaled
    written = repartition.place_rows(
        spec, producers, runner, scratch, destination, kept, total=len(table)
    )
    return describe(spec, written.parts, written.histogram, {})


def scratch_destination(folder: str, name: str) -> Destination:
    """Make the place of a table in scratch. Nothing else will open it, so it needs no commit."""
    with files.explained(f"use the scratch folder {folder}", SCRATCH_REMEDY):
        files.make_folder(f"{folder}/{name}")
    return Destination(f"{folder}/{name}", name, durable=False)


def align_in(
    folder: str, tables: Sequence[StoredKmers], spec: Spec, runner: Runner
) -> list[StoredKmers]:
    """Give the tables in the placement of `spec`, copying into `folder` any that has another."""
    copies = {}
    for number, table in enumerate(dict.fromkeys(tables)):
        if table.spec == spec:
            continue
        destination = scratch_destination(folder, f"copy-{number}")
        spill = f"{folder}/spill-{number}"
        with files.explained(f"use the scratch folder {folder}", SCRATCH_REMEDY):
            files.make_folder(spill)
        copies[table] = StoredKmers(
            Table(folder, write_copy(spec, runner, destination, spill, table))
        )
        files.remove_tree(spill)
    return [copies.get(table, table) for table in tables]


@contextlib.contextmanager
def aligned(
    tables: Sequence[StoredKmers],
    runner: Runner,
    scratch: files.PathLike | None,
    spec: Spec | None = None,
) -> Iterator[list[StoredKmers]]:
    """Have the tables in one placement, or in that of `spec`. Any other is copied to `scratch`."""
    spec = spec or common_spec(tables)
    if all(table.spec == spec for table in tables):
        yield list(tables)
        return
    with scratch_folder(scratch) as folder:
        yield align_in(folder, tables, spec, runner)
