"""Explain each sample by few references: take the one that adds most k-mers, again and again."""

import heapq
import logging
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import UsageError, some_of, whole_number
from omicwb.kmers.model import hash_join
from omicwb.kmers.model.rows import Rows, read_parts
from omicwb.kmers.model.sample_tables import Sample
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.samples.file_names import is_named_as_reads
from omicwb.kmers.samples.given import Given, flattened, shared_spec, warn_of_small_sketches
from omicwb.kmers.screening.findings import Findings
from omicwb.lake.arrow import frames
from omicwb.lake.fs.files import PathLike, redact
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check

log = logging.getLogger("omicwb")

USUAL_K = 31
REFERENCES_PER_TASK = 500
KMER_COPIES = 3  # of each row of a sample: as read, as joined, and in its index
OTHER_BYTES = 56  # for each row: its counts, its numbers and its slots in the index

SCHEMA = pa.schema(
    {
        "sample": pa.string(),
        "reference": pa.string(),
        "shared": pa.int64(),
        "assigned": pa.int64(),
        "containment": pa.float64(),
        "ani": pa.float64(),
        "depth": pa.float64(),
        "abundance": pa.float64(),
    }
)


class _Overlap(NamedTuple):
    """A reference of `size` k-mers, and the `rows` of a sample's sketch that it has."""

    reference: str
    size: int
    rows: NDArray[np.uint32]


def _read(table: StoredKmers, spec: Spec) -> Iterator[Rows]:
    return (rows.thinned(spec) for rows in read_parts(table.spec, table.parts))


def _sketch_size(table: StoredKmers, spec: Spec) -> int:
    """Estimate how many k-mers of a table a sketch of `spec` keeps."""
    return len(table) * table.scaled // spec.scaled


def _find_overlaps(
    sample: StoredKmers, references: list[Sample], spec: Spec, min_shared: int
) -> list[_Overlap]:
    """Find the references that share enough k-mers with a sample."""
    kmers = Rows.join(spec, *_read(sample, spec)).kmers
    # In the place of its count, each k-mer has its row number from 1, since 0 means absent.
    index = hash_join.index_of(Rows(spec, kmers, np.arange(1, len(kmers) + 1)))
    overlaps = []
    for reference in references:
        size, found = 0, [np.empty(0, np.int64)]
        for rows in _read(reference.table, spec):
            numbers = hash_join.counts_in(index, rows)
            found.append(numbers[numbers > 0] - 1)
            size += len(rows)
        shared = np.concatenate(found).astype(np.uint32)
        if len(shared) >= min_shared:
            overlaps.append(_Overlap(reference.name, size, shared))
        advance(1)
    return overlaps


def _assign(
    overlaps: list[_Overlap], sample_size: int, min_shared: int
) -> Iterator[tuple[_Overlap, NDArray[np.uint32]]]:
    """Yield the references in the order chosen, each with the rows that no earlier one has.

    What a reference adds can only fall, so only the head of the queue needs reckoning again.
    Of two that add as much, the smaller is the closer match.
    """
    is_free = np.ones(sample_size, np.bool_)
    queue = [(-len(each.rows), each.size, number) for number, each in enumerate(overlaps)]
    heapq.heapify(queue)
    while queue:
        negated_gain, size, number = heapq.heappop(queue)
        overlap = overlaps[number]
        free = overlap.rows[is_free[overlap.rows]]
        if len(free) == -negated_gain:
            is_free[free] = False
            yield overlap, free
        elif len(free) >= min_shared:
            heapq.heappush(queue, (-len(free), size, number))


def _explain(sample: Sample, spec: Spec, min_shared: int, *overlaps: list[_Overlap]) -> pa.Table:
    """Make the rows of one sample."""
    counts = Rows.join(spec, *_read(sample.table, spec)).counts
    total = counts.sum(dtype=np.float64)
    columns: dict[str, list[Any]] = {name: [] for name in SCHEMA.names}
    for overlap, assigned in _assign(list(chain(*overlaps)), len(counts), min_shared):
        containment = len(overlap.rows) / overlap.size
        row = {
            "sample": sample.name,
            "reference": overlap.reference,
            "shared": len(overlap.rows),
            "assigned": len(assigned),
            "containment": containment,
            "ani": containment ** (1 / spec.k),
            "depth": float(np.median(counts[assigned])),
            "abundance": float(counts[assigned].sum(dtype=np.float64) / total),
        }
        for name, value in row.items():
            columns[name].append(value)
    arrays = [frames.array(columns[field.name], field.type) for field in SCHEMA]
    return pa.Table.from_arrays(arrays, schema=SCHEMA)


def _check_memory(samples: list[Sample], spec: Spec, runner: Runner) -> None:
    largest = max(samples, key=lambda sample: _sketch_size(sample.table, spec))
    need = _sketch_size(largest.table, spec) * (KMER_COPIES * 8 * spec.words + OTHER_BYTES)
    if need > runner.task_memory:
        raise UsageError(
            f"the sketch of {largest.name} needs {need // 10**6:,} MB a thread; raise --memory, or"
            f" raise --scaled above {spec.scaled}"
        )


def _find_references(references: Any) -> Given:
    """Find the references, and refuse reads, as a shell's glob of samples leaves among them."""
    items = list(flattened(references))
    for item in items:
        if isinstance(item, str) and is_named_as_reads(item):
            raise UsageError(
                f"{redact(item)} holds reads, but is among the references. The samples come first,"
                " as one argument; for several files, quote a pattern such as 'reads/*.fastq.gz'."
                " To use reads as a reference, count them first"
            )
    return Given.find(items)


def gather(
    sample: Any,
    references: Any,
    *,
    samples: Any = None,
    k: int | None = None,
    scaled: int | None = None,
    min_shared: int = 50,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    progress: bool = True,
) -> Findings:
    """Find few references that explain a sample, in falling order of the k-mers that they add.

    A row has the k-mers that are `shared`, and those `assigned` because no earlier reference has
    them. `containment` is the share of the reference in the sample, and `ani` its kth root, which
    is too low under a depth of about 3. `depth` is the median count of the assigned k-mers, and
    `abundance` their share of the sample's total count. Each thread holds one sample's sketch.

    Args:
        sample: Tables, sets or sequence files, or None. Files are paired by their names.
        references: Tables, sets or FASTA files. Each file is one reference.
        samples: A sheet of further samples, as for `count_samples`.
        k: By default that of the tables, or else 31.
        scaled: Use one k-mer in this many. By default 1000, or less for a reference under 1 Mbp.
        min_shared: The fewest k-mers of the sketch that a reference must add.
    """
    min_shared = whole_number("--min-shared", min_shared, 1)
    runner = Runner.current(threads, memory, progress)
    known = _find_references(references)
    asked = Given.find([] if sample is None else sample, samples)
    if not asked or not known:
        raise UsageError("give a sample, and then at least one reference")
    spec = shared_spec([*asked.tables, *known.tables], k, USUAL_K, scaled, known.fitting_scaled())

    with scratch_folder(default_parent(scratch, None, runner)) as folder:
        candidates = known.counted(spec, runner, folder)
        sizes = {each.name: _sketch_size(each.table, spec) for each in candidates}
        warn_of_small_sketches(spec, sizes)
        sketches = asked.counted(spec, runner, folder)
        _check_memory(sketches, spec, runner)

        graph = Graph()
        starts = range(0, len(candidates), REFERENCES_PER_TASK)
        batches = [graph.share(candidates[at : at + REFERENCES_PER_TASK]) for at in starts]
        results = []
        for each in sketches:
            found = [
                graph.add(_find_overlaps, each.table, batch, spec, min_shared) for batch in batches
            ]
            results.append(graph.add(_explain, each, spec, min_shared, *found))
        runner = with_access_check(runner, [one.table.files[0] for one in sketches + candidates])
        total = len(sketches) * len(candidates)
        tables = runner.run(graph, results, "Gathering", total, " references")

    names = [each.name for each in sketches]
    if unexplained := [name for name, rows in zip(names, tables, strict=True) if not len(rows)]:
        log.warning("No reference shares %d k-mers with %s.", min_shared, some_of(unexplained))
    return Findings(names, spec.k, spec.scaled, pa.concat_tables(tables))
