"""Write the count at each position of the sequences in some files, as text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Runner
from omicwb.kernels import rules
from omicwb.kmers.filtering.read_lookup import COUNT_WIDTH
from omicwb.kmers.filtering.record_output import Rewriter, open_packed
from omicwb.kmers.formats import export, sinks
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.scan.operations import limit
from omicwb.lake.fs.files import PathLike
from omicwb.lake.readers.sequences.records import Records, unpack
from omicwb.lake.readers.sequences.sources import find_sources
from omicwb.lake.scratch.temporary import default_parent


@dataclass(frozen=True)
class _Lines:
    """A renderer of `KMER<TAB>count` lines, which if `named` also say where the k-mer is."""

    spec: Spec
    named: bool

    def __call__(
        self, mates: list[Records], values: list[NDArray[Any]], tallies: Counter[str]
    ) -> list[Iterable[Any]]:
        return [self._blocks(mates[0], values[0])]

    def _blocks(self, records: Records, counts: NDArray[Any]) -> Iterator[memoryview]:
        title_offsets, titles = unpack(records.titles)
        offsets, _ = unpack(records.sequences)
        letters, _ = records.letters()
        text = np.empty(export.TEXT_BYTES + np.diff(title_offsets).max(), np.uint8)
        assert records.starts is not None
        starts = np.from_dlpack(records.starts)  # `to_numpy` would import pandas
        write = self.spec.kernels("probes").format_positions
        # Each run of records begins with the one piece in it that may continue a sequence.
        for first, stop in pairwise([0, *1 + np.flatnonzero(starts[1:]), len(records)]):
            # The kernel goes on from a position of a sequence, so it is told where that began.
            run = offsets[first : stop + 1].copy()
            run[0] -= starts[first]
            state = np.zeros(rules.ROWS + 1, np.int64)
            state[rules.AT] = starts[first]
            reads = letters[first:], counts[first:], run
            while state[rules.ROWS] < stop - first:
                size = write(
                    *reads, self.spec.k, titles, title_offsets[first:], self.named, text, state
                )
                yield text[:size].data


def write_positions(
    table: StoredKmers,
    inputs: PathLike | Iterable[PathLike],
    output: Any,
    named: bool,
    runner: Runner,
    scratch: PathLike | None,
    force: bool,
) -> None:
    """Write a line for each k-mer of each sequence, in the order of the inputs."""
    sources = find_sources(inputs)
    sinks.refuse_inputs(sources, output)
    with open_packed(output, force, sinks.is_dump) as sink:
        scratch = default_parent(scratch, sinks.url_of(output), runner)
        lines = _Lines(table.spec, named)
        rewriter = Rewriter(limit(table, 1, None), lines, COUNT_WIDTH, runner, cuts_records=True)
        rewriter.run([[source] for source in sources], [sink], scratch)
