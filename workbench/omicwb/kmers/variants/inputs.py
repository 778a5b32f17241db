"""Tell reads from assemblies, and count each in its own way."""

from dataclasses import dataclass

from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.prefetch import map_ahead
from omicwb.errors import InputError, OmicwbError, UsageError
from omicwb.kmers.counting.request import Request
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.samples.count_samples import MOST_LISTED, count_found
from omicwb.kmers.samples.given import Given
from omicwb.kmers.samples.set_index import SampleFiles
from omicwb.kmers.variants import thresholds
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.reader import has_qualities
from omicwb.lake.scratch.receipts import Receipt
from omicwb.lake.store.sample_sets import TableSet, is_set

_THREADS, _AHEAD = 8, 64


@dataclass(frozen=True)
class Counted:
    """A sample's table, and the count from which its k-mers are trusted."""

    name: str
    table: StoredKmers
    min_count: int


def _is_reads(sample: SampleFiles) -> bool:
    for source in sample.sources:
        if source.size is None:
            raise UsageError(f"{source.name} is a pipe; save it as a file, or count it first")
    kinds = set(map(has_qualities, sample.sources))
    if kinds >= {True, False}:
        raise InputError(
            f"{sample.entry.name} has both an assembly and reads; list them as two samples in a"
            " sheet, with --samples"
        )
    return True in kinds


def _forget_changed(folder: str, samples: list[SampleFiles]) -> None:
    """Remove the tables that an interrupted run made from files which have changed since."""
    if not is_set(folder):
        return
    earlier = TableSet.open(folder, warn=False).samples
    for sample in samples:
        entry = earlier.get(sample.entry.name)
        if entry and entry["marks"] != sample.marks:
            files.remove_tree(f"{folder}/{entry['folder']}")


def _resumable_error(failures: dict[str, OmicwbError]) -> InputError:
    listed = list(failures.items())[:MOST_LISTED]
    lines = "".join(f"\n  {name}: {error}" for name, error in listed)
    error = InputError(f"{len(failures)} of the samples could not be counted:{lines}")
    error.lasting = False  # so the others' tables wait in scratch while these files are mended
    return error


def count_all(
    given: Given, for_reads: Request, min_count: int | None, runner: Runner, folder: str
) -> list[Counted]:
    """Count the samples that are files into `folder`, unless an earlier run has done so."""
    kinds = list(map_ahead(_is_reads, given.uncounted, _THREADS, _AHEAD))
    tables: dict[str, StoredKmers] = {}
    failures: dict[str, OmicwbError] = {}
    for is_reads, request in (False, Request(for_reads.spec)), (True, for_reads):
        some = [one for one, kind in zip(given.uncounted, kinds, strict=True) if kind == is_reads]
        if not some:
            continue
        output = f"{folder}/{'reads' if is_reads else 'assemblies'}"
        Receipt.of(folder, "counting").write(True)  # a folder with a receipt outlives an interrupt
        _forget_changed(output, some)
        finished, failed = count_found(some, request, runner, output, folder)
        tables |= finished
        failures |= failed
    if failures:
        raise _resumable_error(failures)

    samples = [(one.name, one.table, thresholds.names_reads(one.table)) for one in given.tables]
    for one, is_reads in zip(given.uncounted, kinds, strict=True):
        samples.append((one.entry.name, tables[one.entry.name], is_reads))
    return [
        Counted(name, table, thresholds.choose(name, table, is_reads, min_count))
        for name, table, is_reads in samples
    ]
