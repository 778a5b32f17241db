"""Store the counts of many samples together, by k-mer."""

import contextlib
import logging
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.errors import UsageError, whole_number
from omicwb.kmers.model.hash_join import LARGEST_COUNT
from omicwb.kmers.model.sample_tables import Tables, samples_of
from omicwb.kmers.model.spec import MOST_SCALED
from omicwb.kmers.samples import matrix_cells
from omicwb.kmers.samples.kmer_groups import Filters, Grouped, grouped_windows, plan
from omicwb.kmers.samples.matrices import KmerMatrix
from omicwb.kmers.samples.matrix_cells import KIND, VERSION
from omicwb.kmers.samples.matrix_zarr import check_free
from omicwb.kmers.scan.aligned_ranges import Walk
from omicwb.kmers.scan.placement import aligned
from omicwb.lake.fs import files
from omicwb.lake.scratch.temporary import (
    default_parent,
    new_folder,
    scratch_folder,
    with_access_check,
)
from omicwb.lake.store.commit import Commit
from omicwb.lake.store.manifest import Manifest, Part
from omicwb.lake.store.parts import Destination
from omicwb.lake.store.table import Table, committed

log = logging.getLogger("omicwb")

LEAST_GROUP_ROWS = 1 << 16


def _joined(many: list[Grouped]) -> Grouped:
    if len(many) == 1:
        return many[0]
    starts = np.cumsum(np.concatenate([[0], *(np.diff(one.starts) for one in many)]))
    kmers = np.concatenate([one.kmers for one in many])
    samples = np.concatenate([one.samples for one in many])
    return Grouped(kmers, starts, samples, np.concatenate([one.counts for one in many]))


def _groups(walk: Walk, filters: Filters) -> Iterator[tuple[int, Grouped]]:
    """Gather windows into worthwhile row groups, since filters may leave little of each."""
    held, size = [], 0
    for last, rows in grouped_windows(walk, filters):
        held.append(rows)
        size += len(held[-1].counts)
        if size >= LEAST_GROUP_ROWS:
            yield last, _joined(held)
            held, size = [], 0
    if held:
        yield walk.last, _joined(held)


def _tabulate(
    walk: Walk, names: list[str], filters: Filters, destination: Destination, number: int
) -> Part:
    places = walk.first, walk.last
    return matrix_cells.write_cells(
        walk.spec, names, _groups(walk, filters), places, destination, number
    )


def _samples_meant(option: str, value: int | str, samples: int) -> Fraction:
    given = re.fullmatch(r"(\d{1,9})|(100|\d?\d(?:\.\d+)?) ?%", str(value).strip())
    if not given:
        raise UsageError(f"{option} must be a number of samples or a share like 10%, not {value!r}")
    return Fraction(given[1]) if given[1] else Fraction(given[2]) * samples / 100


def matrix(
    *tables: Tables,
    output: files.PathLike | None = None,
    min_samples: int | str = 1,
    max_samples: int | str = "100%",
    min_count: int = 1,
    scaled: int = 1,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> KmerMatrix:
    """Store a row of k-mer, sample and count for each k-mer that each sample has.

    Args:
        tables: Tables, sets, their paths or globs, or a dict of tables by name.
        output: The matrix's folder or URL. Without it the matrix lasts until Python exits.
        min_samples: Leave out k-mers that fewer samples have: a number, or a share like `"10%"`.
        max_samples: Leave out k-mers that more samples have.
        min_count: A sample has a k-mer only if it was seen this often there.
        scaled: Keep one k-mer in this many, by a fixed hash: the same ones in every matrix.
    """
    samples = samples_of(tables)
    runner = Runner.current(threads, memory, progress)
    if not samples:
        raise UsageError("a matrix needs at least one sample")
    filters = Filters(
        whole_number("--min-count", min_count, 1, LARGEST_COUNT),
        max(math.ceil(_samples_meant("--min-samples", min_samples, len(samples))), 1),
        min(math.floor(_samples_meant("--max-samples", max_samples, len(samples))), len(samples)),
        whole_number("--scaled", scaled, 1, MOST_SCALED),
    )
    if filters.min_samples > filters.max_samples:
        raise UsageError(
            f"no k-mer can be in at least {filters.min_samples} and at most {filters.max_samples}"
            f" of {len(samples)} samples; change --min-samples or --max-samples"
        )
    if output is None:
        output = new_folder(default_parent(scratch, None, runner))
    with (
        Commit(output, "replace" if force else "create", kind=KIND) as commit,
        aligned([sample.table for sample in samples], runner, scratch) as placed,
    ):
        # A run's folder on S3 exists only once it holds a part.
        own = [] if files.is_remote(commit.url) else [commit.destination.folder]
        runner = with_access_check(runner, [*own, *(sample.table.files[0] for sample in samples)])
        graph = Graph()
        walks = plan(placed, runner)
        settings = graph.share([sample.name for sample in samples]), filters, commit.destination
        results = [graph.add(_tabulate, walk, *settings, i) for i, walk in enumerate(walks)]
        parts = runner.run(graph, results, "Tabulating", sum(map(len, placed)), " k-mers")
        spec = walks[0].spec
        properties = {
            "version": VERSION,
            **spec.properties,
            **asdict(filters),
            "scaled": max(filters.scaled, spec.scaled),
            "samples": [{"name": sample.name, "metadata": sample.metadata} for sample in samples],
        }
        inputs = [
            {"name": each.table.name, "run": each.table.provenance["run"]} for each in samples
        ]
        provenance = {"operation": "kmers.matrix", "inputs": inputs}
        schema = matrix_cells.schema(spec, pa.string())
        columns = [{"name": field.name, "type": str(field.type)} for field in schema]
        manifest = commit.publish(Manifest(KIND, columns, parts, properties, provenance=provenance))
    if not any(part.rows for part in parts):
        log.warning("No k-mer passes the filters, so the matrix is empty.")
    return KmerMatrix(Table(commit.url, manifest))


@contextlib.contextmanager
def save_or_stream(
    tables: Sequence[str], output: str | None, **settings: Any
) -> Iterator[pa.RecordBatchReader | None]:
    """Make a matrix as `output`, as Zarr if it is so named, or else as a stream of wide rows.

    `tables` may be one stored matrix, which is then only converted.
    """
    is_zarr = output is not None and output.rstrip("/").lower().endswith(".zarr")
    if output is not None and re.search(r"\.(tsv|csv|txt|xlsx)(\.gz)?$", output, re.I):
        raise UsageError("-o makes a folder of Parquet or Zarr; for text, leave it out and use >")
    if output is not None and is_zarr:
        check_free(output, settings.get("force", False))
    stored = committed(files.resolve(tables[0])) if len(tables) == 1 else None
    with contextlib.ExitStack() as stack:
        if stored and stored.manifest.kind == KIND:
            filtered = any(settings.get(name, 1) != 1 for name in asdict(Filters()))
            if filtered or (output is not None and not is_zarr):
                raise UsageError(
                    f"{files.redact(tables[0])} is a matrix, which can only be printed or saved as"
                    " NAME.zarr; to filter it, make it again from its samples"
                )
            result = KmerMatrix(stored)
        elif output is None or is_zarr:
            runner = Runner.current(settings.get("threads"), settings.get("memory"))
            parent = default_parent(
                settings.get("scratch"), output and files.resolve(output), runner
            )
            folder = stack.enter_context(scratch_folder(parent))
            result = matrix(tables, output=f"{folder}/matrix", **settings)
        else:
            result = matrix(tables, output=output, **settings)
        if output is not None and is_zarr:
            shared = settings.keys() & {"threads", "memory", "force", "progress"}
            result.to_zarr(output, **{name: settings[name] for name in shared})
        yield result.to_batches() if output is None else None
