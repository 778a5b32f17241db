"""Find which samples carry which genes, from only the row groups that could hold their k-mers."""

import logging
import numbers
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import InputError, UsageError, some_of, whole_number
from omicwb.kmers.model import hash_join
from omicwb.kmers.model.rows import Rows, list_groups, place_range, read_groups
from omicwb.kmers.model.sample_tables import Sample
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.samples.given import Given, shared_spec
from omicwb.kmers.scan import lookup
from omicwb.kmers.screening.findings import Findings
from omicwb.kmers.shuffle.split import SAMPLE_LETTERS, refuse_protein
from omicwb.lake.arrow.frames import array, from_numpy
from omicwb.lake.fs.files import PathLike
from omicwb.lake.readers.sequences.records import read_records
from omicwb.lake.readers.sequences.sources import find_sources
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check
from omicwb.lake.store.table import PartFile

log = logging.getLogger("omicwb")

Ints = NDArray[np.int64]

USUAL_K = 31


@dataclass(frozen=True)
class _Genes:
    """The genes' distinct `kmers` in the order of their `places`, and where each occurs.

    Positions run through all the genes, and gene g begins at `starts[g]`. For its count, each
    k-mer has a number n from 1, and it occurs at `positions[bounds[n - 1]:bounds[n]]`.
    """

    kmers: Rows
    places: NDArray[np.uint64]
    positions: Ints
    bounds: Ints
    starts: Ints
    sizes: Ints
    """The k-mers of each gene."""

    @classmethod
    def of(cls, spec: Spec, sequences: list[bytes]) -> "_Genes":
        starts = np.cumsum([0, *(len(sequence) + 1 for sequence in sequences)])
        along = lookup.kmers_along(spec, np.frombuffer(b"\n".join(sequences), np.uint8))
        sizes = np.diff(np.searchsorted(along.counts, starts))

        # Alleles share most of their k-mers, which need looking up only once.
        along = along[np.argsort(along.kmers)]
        is_first = np.ones(len(along), np.bool_)
        is_first[1:] = along.kmers[1:] != along.kmers[:-1]
        bounds = np.append(np.flatnonzero(is_first), len(along))
        kmers = Rows(spec, along.kmers[is_first], np.arange(1, len(bounds)))

        places = kmers.places()
        order = np.argsort(places)
        return cls(kmers[order], places[order], along.counts, bounds, starts, sizes)

    def within(self, first: int, last: int) -> Rows:
        """Take the k-mers at places `first` to `last`."""
        start = np.searchsorted(self.places, np.uint64(first))
        return self.kmers[start : np.searchsorted(self.places, np.uint64(last), "right")]

    def hits(self, found: Ints, counts: Ints) -> tuple[Ints, Ints]:
        """List in order each position of the k-mers numbered `found`, and the count there."""
        copies = self.bounds[found] - self.bounds[found - 1]
        owners = np.repeat(np.arange(len(found)), copies)
        shifts = self.bounds[found] - np.cumsum(copies)
        positions = self.positions[np.arange(len(owners)) + shifts[owners]]
        # Sorting both as one number is several times faster than finding their order.
        positions, owners = np.divmod(np.sort(positions * len(found) + owners), len(found))
        return positions, counts[owners]


def _found_in(genes: _Genes, file: PartFile, min_count: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield the numbers and the counts of the genes' k-mers that each row group of a part has."""
    if not len(genes.within(*place_range(file.part))):
        return
    shares = (genes.within(group.first, group.last) for group in list_groups(file))
    wanted = {number: asked for number, asked in enumerate(shares) if len(asked)}
    groups = read_groups(genes.kmers.spec, file, wanted)
    for asked, rows in zip(wanted.values(), groups, strict=True):
        # The fewer k-mers are looked up among the more.
        if len(asked) < len(rows):
            found, counts = asked.counts, hash_join.counts_of(asked, rows)
        else:
            found, counts = hash_join.counts_of(rows, asked), rows.counts
        present = np.flatnonzero((found > 0) & (counts >= min_count))
        yield found[present], counts[present]


def _median(counts: Ints) -> float:
    """Find the median, in a tenth of the time that `np.median` takes on one gene's counts."""
    in_order = np.sort(counts)
    return (int(in_order[(len(counts) - 1) // 2]) + int(in_order[len(counts) // 2])) / 2


def _search_sample(
    genes: _Genes, parts: list[PartFile], min_count: int, min_containment: float
) -> dict[str, NDArray[Any]]:
    """Measure the genes that one sample has enough of, with the best first."""
    found = [pair for file in parts for pair in _found_in(genes, file, min_count)]
    nothing = np.empty(0, np.int64)
    kmers, counts = map(np.concatenate, zip((nothing, nothing), *found, strict=True))
    positions, counts = genes.hits(kmers, counts)

    edges = np.searchsorted(positions, genes.starts)
    containment = np.diff(edges) / np.maximum(genes.sizes, 1)
    kept = np.flatnonzero((containment >= min_containment) & (containment > 0))
    kept = kept[np.argsort(-containment[kept], kind="stable")]

    # A k-mer covers the letters up to the next one that was found, or else all its own.
    k = genes.kmers.spec.k
    letters = np.minimum(np.diff(positions, append=genes.starts[-1] + k), k)
    covered = np.diff(np.concatenate([[0], np.cumsum(letters)])[edges])
    lengths = np.diff(genes.starts) - 1
    depths = [_median(counts[edges[gene] : edges[gene + 1]]) for gene in kept]
    advance(1)
    return {
        "gene": kept,
        "length": lengths[kept],
        "covered": covered[kept] / lengths[kept],
        "containment": containment[kept],
        "depth": np.array(depths, np.float64),
    }


def _read_genes(inputs: Any, spec: Spec, runner: Runner) -> dict[str, bytes]:
    """Read each sequence, by its name."""
    names: list[str] = []
    sequences: list[bytes] = []
    most_letters = lookup.batch_size(spec, runner)
    letters = 0
    for source in find_sources(inputs):
        for records in read_records(source):
            if records.qualities is not None:
                raise InputError(f"{source.name} is FASTQ; give the genes first, as FASTA")
            batch = records.sequences.to_pylist()
            if spec.alphabet == "dna":
                refuse_protein(source.name, b"".join(batch)[:SAMPLE_LETTERS])
            names += records.ids().to_pylist()
            sequences += batch
            letters += sum(map(len, batch))
            if letters > most_letters:
                raise UsageError(
                    f"{source.name}: the genes have over {most_letters:,} letters; search for"
                    " fewer, or raise --memory. For whole genomes, use `omicwb kmers gather`"
                )
    if not names:
        raise InputError("the file of genes holds no sequences")
    return dict(zip(_told_apart(names), sequences, strict=True))


def _told_apart(names: list[str]) -> Iterator[str]:
    """Add a number to each repeat of a name, which public collections of genes have."""
    seen = Counter[str]()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} ({seen[name]})"


def _search_all(
    genes: dict[str, bytes], tables: list[Sample], runner: Runner, *limits: Any
) -> list[dict[str, NDArray[Any]]]:
    """Run a task for each sample. Tables of another ordering have the k-mers at other places."""
    graph = Graph()
    specs = dict.fromkeys(sample.table.spec for sample in tables)
    placed = {spec: _Genes.of(spec, list(genes.values())) for spec in specs}
    sizes = next(iter(placed.values())).sizes
    if empty := [name for name, size in zip(genes, sizes, strict=True) if not size]:
        log.warning("%s has no %d-mers, and cannot be found.", some_of(empty), tables[0].table.k)

    shared = {spec: graph.share(one) for spec, one in placed.items()}
    tasks = [
        graph.add(_search_sample, shared[sample.table.spec], sample.table.parts, *limits)
        for sample in tables
    ]
    runner = with_access_check(runner, [sample.table.files[0] for sample in tables])
    return runner.run(graph, tasks, "Searching", len(tables), " samples")


def search(
    genes: Any,
    *tables: Any,
    samples: Any = None,
    k: int | None = None,
    min_containment: float = 0.5,
    min_count: int = 1,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    progress: bool = True,
) -> Findings:
    """Find which samples carry which genes or plasmids, with each sample's best matches first.

    A row has the gene's `length`, the share of its letters that are `covered` by k-mers of the
    sample, the `containment` or share of its k-mers that the sample has, and their median count
    as `depth`. The genes are held in memory, at about 70 bytes a letter.

    Args:
        genes: FASTA files, as paths, URLs or globs.
        tables: Whole tables, sets, or sequence files, which are first counted into scratch.
        samples: A sheet of further samples, as for `count_samples`.
        k: By default that of the tables, or else 31.
        min_containment: Leave out a gene if the sample has a lesser share of its k-mers.
        min_count: A sample has a k-mer only if it was seen this often there.
    """
    min_count = whole_number("--min-count", min_count, 1, hash_join.LARGEST_COUNT)
    if not (isinstance(min_containment, numbers.Real) and 0 <= min_containment <= 1):
        raise UsageError(f"--min-containment must be from 0 to 1, not {min_containment!r}")
    runner = Runner.current(threads, memory, progress)
    given = Given.find(tables, samples)
    if not given:
        raise UsageError("give the genes, and then at least one sample")
    for sample in given.tables:
        sample.table.refuse_sketch("a search for genes")
    spec = shared_spec(given.tables, k, USUAL_K, None, 1)
    sequences = _read_genes(genes, spec, runner)
    with scratch_folder(default_parent(scratch, None, runner)) as folder:
        counted = given.counted(spec, runner, folder)
        found = _search_all(sequences, counted, runner, min_count, min_containment)

    names = [sample.name for sample in counted]
    owners = np.repeat(np.arange(len(found)), [len(each["gene"]) for each in found])
    if not len(owners):
        log.warning("None of the genes (%s) is in %s.", some_of([*sequences]), some_of(names))
    columns = {"sample": array(names, pa.string()).take(from_numpy(owners))}
    for name in found[0]:
        columns[name] = from_numpy(np.concatenate([each[name] for each in found]))
    columns["gene"] = array(list(sequences), pa.string()).take(columns["gene"])
    return Findings(names, spec.k, 1, pa.Table.from_arrays([*columns.values()], [*columns]))
