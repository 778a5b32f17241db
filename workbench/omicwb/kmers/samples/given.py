"""Take samples as tables, sets, sequence files or a sheet, and count those that are files."""

import logging
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.errors import StorageError, UsageError, some_of, whole_number
from omicwb.kmers.counting import small_sketches
from omicwb.kmers.counting.request import Request
from omicwb.kmers.counting.resumption import likely_letters
from omicwb.kmers.model.sample_tables import Sample, expand, samples_of
from omicwb.kmers.model.spec import MOST_SCALED, Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.samples import file_names, set_index
from omicwb.kmers.samples.count_samples import count_found
from omicwb.kmers.samples.set_index import SampleFiles
from omicwb.kmers.samples.sheets import read_sheet
from omicwb.kmers.scan.placement import common_spec
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import find_sources
from omicwb.lake.scratch.temporary import with_access_check

log = logging.getLogger("omicwb")

USUAL_SCALES = 1000, 100, 10
ENOUGH_KMERS = 1000  # in a sketch, for a share of it to be known within about 1.5%
FEW_KMERS = 100
SHEET_EXTENSIONS = ".csv", ".tsv", ".xlsx"


def _is_file(item: Any) -> bool:
    """Tell a file from a table or a set, and refuse a folder that is neither."""
    if not isinstance(item, str):
        return False
    with files.explained(f"read {item}"):
        url = files.resolve(item)
        if not files.is_folder(url):
            return files.exists(url)
        if not any(name.startswith(("_", "data-")) for name in files.names_in(url)):
            name = files.redact(item).rstrip("/")
            raise StorageError(f"{name} is no table or set; name what is in it, as in '{name}/*'")
    return False


def flattened(item: Any) -> Iterator[Any]:
    """Yield each table or path of nested lists, with globs expanded."""
    if isinstance(item, str | os.PathLike):
        yield from expand(os.fspath(item))
    elif isinstance(item, list | tuple | Iterator):
        for inner in item:
            yield from flattened(inner)
    else:
        yield item


def _sketch_each(
    samples: list[SampleFiles], spec: Spec, runner: Runner, folder: str
) -> dict[str, StoredKmers]:
    """Run one task for each small sample."""
    graph = Graph()
    tasks = [
        graph.add(small_sketches.sketch, sample.sources, spec, folder, uuid.uuid4().hex)
        for sample in samples
    ]
    sources = [source for sample in samples for source in sample.sources]
    runner = with_access_check(runner, [folder, *(source.url for source in sources)])
    tables = runner.run(graph, tasks, "Sketching", sum(one.size or 0 for one in sources), "B")
    return {sample.entry.name: table for sample, table in zip(samples, tables, strict=True)}


@dataclass(frozen=True)
class Given:
    """Some samples: those that have `tables`, and those that are still `uncounted` files."""

    tables: list[Sample]
    uncounted: list[SampleFiles]

    @classmethod
    def find(cls, items: Any, sheet: Any = None) -> "Given":
        """Open the tables and sets, and group the files into samples by their names."""
        stored: list[Any] = []
        paths: list[str] = []
        for item in flattened(items):
            (paths if _is_file(item) else stored).append(item)
        for path in paths:
            if path.lower().endswith(SHEET_EXTENSIONS):
                raise UsageError(
                    f"{files.redact(path)} is no sequence file; give a sheet with --samples"
                )
        entries = file_names.by_name(find_sources(paths, check_ends=False)) if paths else []
        if sheet is not None:
            entries += read_sheet(sheet)
        given = cls(samples_of(stored), set_index.find_all(entries))

        names = {sample.name for sample in given.tables}
        for sample in given.uncounted:
            if sample.error:
                raise sample.error
            if sample.entry.name in names:
                raise UsageError(f"two samples are named {sample.entry.name}; leave one out")
            names.add(sample.entry.name)
        return given

    def __len__(self) -> int:
        return len(self.tables) + len(self.uncounted)

    def fitting_scaled(self) -> int:
        """Choose the coarsest usual sketch that leaves the smallest sample enough k-mers."""
        sizes = [len(sample.table) * sample.table.scaled for sample in self.tables]
        sizes += [sum(map(likely_letters, sample.sources)) for sample in self.uncounted]
        smallest = min(filter(None, sizes), default=0)
        return next((scaled for scaled in USUAL_SCALES if smallest >= scaled * ENOUGH_KMERS), 1)

    def counted(self, spec: Spec, runner: Runner, folder: str) -> list[Sample]:
        """Give every sample as a table. Files are counted into the scratch `folder`."""
        small = [each for each in self.uncounted if small_sketches.is_small(each.sources, spec)]
        tables = _sketch_each(small, spec, runner, folder) if small else {}
        if large := [each for each in self.uncounted if each.entry.name not in tables]:
            output = f"{folder}/{uuid.uuid4().hex}"
            finished, failures = count_found(large, Request(spec), runner, output)
            if failures:
                raise next(iter(failures.values()))
            tables |= finished
        entries = [each.entry for each in self.uncounted]
        return self.tables + [Sample(one.name, tables[one.name], one.metadata) for one in entries]


def shared_spec(
    tables: Sequence[Sample], k: int | None, usual_k: int, scaled: int | None, usual_scaled: int
) -> Spec:
    """Choose the k-mers that these tables, and any files beside them, can be compared by."""
    if scaled is not None:
        scaled = whole_number("--scaled", scaled, 1, MOST_SCALED)
    if not tables:
        return Spec.checked(usual_k if k is None else k, "dna", True, scaled=scaled or usual_scaled)
    common = common_spec([sample.table for sample in tables])
    if k not in (None, common.k):
        raise UsageError(
            f"{tables[0].table.name} holds {common.k}-mers, not {k}-mers; leave out -k"
        )
    if scaled is not None and scaled < common.scaled:
        coarsest = max(tables, key=lambda sample: sample.table.scaled).table
        raise UsageError(
            f"{coarsest.name} has only one k-mer in {common.scaled:,}; raise --scaled to that"
        )
    scaled = scaled or max(common.scaled, usual_scaled)
    return Spec(common.k, common.alphabet, common.canonical, scaled=scaled)


def warn_of_small_sketches(spec: Spec, sizes: Mapping[str, int]) -> None:
    """Name the samples whose sketches, of these sizes, say little."""
    if spec.scaled == 1:
        return
    if empty := [name for name, size in sizes.items() if not size]:
        log.warning(
            "The sketch of %s is empty; check that there are sequences, or lower --scaled.",
            some_of(empty),
        )
    if small := [name for name, size in sizes.items() if 0 < size < FEW_KMERS]:
        log.warning(
            "The sketch of %s has under %d k-mers, which is too few to rely on; lower --scaled.",
            some_of(small),
            FEW_KMERS,
        )
