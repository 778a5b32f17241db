"""Count many samples into a set of tables, several at a time."""

import contextlib
import logging
import math
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import islice
from typing import Any

from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.progress import advance, stage
from omicwb.errors import (
    ClusterError,
    InputError,
    OmicwbError,
    UsageError,
    WorkerDiedError,
    whole_number,
)
from omicwb.kmers.counting.count import count_sources
from omicwb.kmers.counting.request import Request
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.samples import file_names, set_index
from omicwb.kmers.samples.set_index import SampleFiles
from omicwb.kmers.samples.sets import KmerSet
from omicwb.kmers.samples.sheets import read_sheet
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import find_sources
from omicwb.lake.scratch.temporary import default_parent, scratch_folder
from omicwb.lake.store.sample_sets import TableSet

log = logging.getLogger("omicwb")

MOST_AT_ONCE = 256
MOST_LISTED = 20


class SamplesError(InputError):
    """Some samples failed. `failures` has each one's error, and `finished` the set of the rest."""

    failures: dict[str, OmicwbError]
    finished: KmerSet


def _size(sample: SampleFiles) -> int:
    return sum(source.likely_text_size for source in sample.sources) + 1


def _count_all(
    request: Request,
    waiting: list[SampleFiles],
    index: TableSet,
    runner: Runner,
    scratch: files.PathLike | None,
    at_once: int | None,
) -> dict[str, OmicwbError]:
    """Count samples, and give the errors of those that failed.

    A gzip file is read by one task, so it takes many samples at once to fill the threads.
    """
    fewest_files = min(len(sample.sources) for sample in waiting)
    at_once = at_once or math.ceil(runner.threads / fewest_files) + 1
    at_once = min(at_once, len(waiting), MOST_AT_ONCE)
    # The largest go first, so that the run does not end on one of them alone.
    waiting = sorted(waiting, key=_size, reverse=True)
    entries = index.samples
    in_flight = at_once * sum(map(_size, waiting)) / len(waiting)

    def count(sample: SampleFiles) -> None:
        # Tasks are sized for twice a sample's share of the threads, so that none stand idle.
        share = math.ceil(2 * runner.threads * _size(sample) / in_flight)
        threads = min(max(share, len(sample.sources), 2), runner.threads)
        own = replace(runner, threads=threads, progress=False)
        entry = entries[sample.entry.name]
        sources = [replace(file, name=sample.entry.label or file.name) for file in sample.sources]
        output = f"{index.url}/{entry['folder']}"
        force = entry["replaces"] is not None
        resume = sample.entry.label is None
        count_sources(sources, request, own, output, scratch, force, resume)

    failures: dict[str, OmicwbError] = {}
    pool = ThreadPoolExecutor(at_once, "omicwb-sample")
    with stage("Counting", len(waiting), " samples", runner.progress):
        try:
            running: dict[Future[None], str] = {}
            queue = iter(waiting)
            while True:
                for sample in islice(queue, at_once - len(running)):
                    running[pool.submit(count, sample)] = sample.entry.name
                if not running:
                    return failures
                ended = wait(running, 1, FIRST_COMPLETED).done
                for future in ended:
                    name = running.pop(future)
                    try:
                        future.result()
                    except OmicwbError as error:
                        if isinstance(error, ClusterError) and type(error) is not WorkerDiedError:
                            raise
                        failures[name] = error
                        if running:
                            log.warning("Sample %s failed; the others go on.", name)
                advance(len(ended))
        except BaseException:
            runner.cancel()
            raise
        finally:
            pool.shutdown()


def count_found(
    found: list[SampleFiles],
    request: Request,
    runner: Runner,
    output: files.PathLike,
    scratch: files.PathLike | None = None,
    force: bool = False,
    at_once: int | None = None,
) -> tuple[KmerSet, dict[str, OmicwbError]]:
    """Count the samples that a set lacks. Give the set, and the errors of those that failed."""
    index = set_index.write_index(output, request, found, force)
    missing = [sample for sample in found if sample.entry.name not in index.members]
    failures = {sample.entry.name: sample.error for sample in missing if sample.error}
    if waiting := [sample for sample in missing if not sample.error]:
        for name, error in list(failures.items())[:MOST_LISTED]:
            log.warning("Skipping sample %s: %s", name, error)
        failures |= _count_all(request, waiting, index, runner, scratch, at_once)
    return KmerSet(TableSet.open(output, warn=False), output), failures


def count_samples(
    samples: Any,
    k: int,
    output: files.PathLike,
    *,
    by: str = "sheet",
    alphabet: str = "dna",
    canonical: bool | None = None,
    min_count: int = 1,
    max_count: int | None = None,
    min_quality: int = 0,
    phred: int | str | None = None,
    reference: files.PathLike | None = None,
    ordering: str = "random",
    scaled: int = 1,
    at_once: int | None = None,
    header: bool | None = None,
    skip: int | None = None,
    text: str | Sequence[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
    suspect_rows: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> KmerSet:
    """Count each sample into a table of its own. Run again, this counts only the missing ones.

    A bad sample stops no other. Once the rest are done, `SamplesError` names it. The other
    arguments are those of `count` and, from `header` to `suspect_rows`, those that read a table.

    Args:
        samples: A sheet or a DataFrame with columns `sample`, `r1`, `r2` and any others, or a
            dict from each name to its files. With another `by`, inputs as for `count`.
        output: The set's folder or URL.
        by: `sheet`; `name`, to infer samples and pairs from the names of files; or `record`,
            for a sample of each FASTA record.
        at_once: How many samples are counted at a time. By default, enough to fill the threads.
        force: Count these samples again. The set's other samples stay.
    """
    if by not in ("sheet", "name", "record"):
        raise UsageError(f"by must be sheet, name or record, not {by!r}")
    if at_once is not None:
        at_once = whole_number("--at-once", at_once, 1, MOST_AT_ONCE)
    spec = Spec.checked(k, alphabet, canonical, ordering, scaled)
    request = Request.checked(spec, min_count, max_count, min_quality, reference, phred)
    runner = Runner.current(threads, memory, progress)
    with contextlib.ExitStack() as stack:
        if by == "record":
            sources = find_sources(samples)
            parent = default_parent(scratch, files.resolve(output), runner)
            entries = file_names.by_record(sources, stack.enter_context(scratch_folder(parent)))
        elif by == "name":
            entries = file_names.by_name(find_sources(samples, check_ends=False))
        else:
            entries = read_sheet(
                samples,
                header=header,
                skip=skip,
                text=text,
                decimal=decimal,
                dates=dates,
                suspect_rows=suspect_rows,
            )
        found = set_index.find_all(entries)
        finished, failures = count_found(found, request, runner, output, scratch, force, at_once)
    if not failures:
        return finished
    failures = {name: failures[name] for name in finished.missing if name in failures}
    lines = "".join(f"\n  {name}: {error}" for name, error in failures.items())
    failed = SamplesError(
        f"{len(failures)} of {len(found)} samples failed, and {files.redact(finished.path)} has the"
        f" rest; mend these and run again to count only them:{lines}"
    )
    failed.failures, failed.finished = failures, finished
    raise failed
