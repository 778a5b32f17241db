"""Give each read its taxon from those of its minimizers, and write what is kept of the reads."""

import io
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import UsageError, whole_number
from omicwb.kernels import layout
from omicwb.kernels.loader import load
from omicwb.kmers.taxa.database.taxonomy import NO_TAXON
from omicwb.kmers.taxa.shuffle.ranges import Answered
from omicwb.lake.export.outputs import compressing
from omicwb.lake.readers.sequences.records import Records, unpack

BEST_QUALITY = 93
LINE_BYTES = 80  # the most that a line has beside its name and its stretches


@dataclass(frozen=True)
class Rules:
    """The evidence that a read needs to get a taxon, as in Kraken 2."""

    confidence: float
    minimum_hit_groups: int
    min_quality: int

    @classmethod
    def checked(cls, confidence: float, minimum_hit_groups: int, min_quality: int) -> "Rules":
        """Check a user's choices."""
        if not isinstance(confidence, numbers.Real) or not 0 <= float(confidence) <= 1:
            raise UsageError(f"--confidence must be from 0 to 1, not {confidence!r}")
        return cls(
            float(confidence),
            whole_number("--minimum-hit-groups", minimum_hit_groups, 0),
            whole_number("--min-quality", min_quality, 0, BEST_QUALITY),
        )


class Stretches(NamedTuple):
    """Neighbouring k-mers of one taxon, as `kernels.kraken_calls` has them."""

    nodes: NDArray[np.int64]
    ends: NDArray[np.int64]
    edges: NDArray[np.int64]


def find_stretches(answered: Answered) -> tuple[Stretches, NDArray[np.int64]]:
    """Join the runs of reads into stretches, and count each read's hit groups."""
    nodes, ends = np.empty(len(answered.runs), np.int64), np.empty(len(answered.runs), np.int64)
    edges = np.empty_like(answered.run_edges)
    groups = np.empty(len(edges) - 1, np.int64)
    count = load("kraken_calls").find_stretches(*answered, nodes, ends, edges, groups)
    return Stretches(nodes[:count], ends[:count], edges), groups


class Verdicts(NamedTuple):
    """What became of some reads."""

    nodes: NDArray[np.int64]
    """Those that got a read, or only a minimizer. Both decide the order of a report."""
    reads: NDArray[np.int64]
    """How many reads, or pairs, each of them got."""
    totals: NDArray[np.int64]
    """The number of sequences, with a pair as two, and of their letters."""
    blocks: list[Any]
    """The lines, and each mate's extracted reads, compressed as their files are."""


def _packed(text: Any, codec: str | None) -> Any:
    if codec is None:
        return text
    with compressing(packed := io.BytesIO(), codec) as sink:
        sink.write(memoryview(text))
    return packed.getvalue()


@dataclass(frozen=True, eq=False)
class Caller:
    """All that a task needs to judge reads, once their minimizers have been looked up."""

    k: int
    parents: NDArray[np.uint32]
    ids: NDArray[np.int64]
    rules: Rules
    writes_lines: bool
    extracted: NDArray[np.bool_] | None
    """Marks the nodes whose reads are extracted, if any are to be."""
    codecs: Sequence[str | None]
    """Of each of the blocks."""

    def __call__(self, mates: Sequence[Records], answered: Answered) -> Verdicts:
        """Judge a batch of reads, or of pairs."""
        lengths = np.stack([np.diff(unpack(records.sequences)[0]) for records in mates])
        stretches, groups = find_stretches(answered)
        calls, was_hit = self._call(stretches, lengths)
        calls[groups.reshape(lengths.shape).sum(axis=0) < self.rules.minimum_hit_groups] = NO_TAXON
        texts = [self._lines(mates[0], lengths, stretches, calls) if self.writes_lines else b""]
        if self.extracted is not None:
            kept = self.extracted[calls]
            texts += [records.filter(kept).text() if kept.any() else b"" for records in mates]
        reads = np.bincount(calls, minlength=len(self.ids))
        was_hit[calls] = True
        nodes = np.flatnonzero(was_hit)
        totals = np.array([lengths.size, lengths.sum()])
        return Verdicts(nodes, reads[nodes], totals, list(map(_packed, texts, self.codecs)))

    def _call(
        self, stretches: Stretches, lengths: NDArray[np.int64]
    ) -> tuple[NDArray[np.uint32], NDArray[np.bool_]]:
        """Give each read's node, and mark every node that any minimizer has."""
        kmers = np.maximum(lengths - self.k + 1, 0).sum(axis=0)
        needed = np.ceil(self.rules.confidence * kmers).astype(np.int64)
        hits, found = np.zeros(len(self.ids), np.int64), np.empty(len(self.ids), np.uint32)
        calls, was_hit = np.empty(len(kmers), np.uint32), np.zeros(len(self.ids), np.bool_)
        load("kraken_calls").call_reads(
            *stretches, needed, self.parents, hits, found, was_hit, calls
        )
        return calls, was_hit

    def _lines(
        self,
        records: Records,
        lengths: NDArray[np.int64],
        stretches: Stretches,
        calls: NDArray[np.uint32],
    ) -> NDArray[np.uint8]:
        offsets, titles = unpack(records.titles)
        stretch_bytes = len(f"{self.ids.max()}:{lengths.max()} ")
        room = len(titles) + LINE_BYTES * len(calls) + stretch_bytes * len(stretches.nodes)
        text = np.empty(room + layout.PADDING, np.uint8)
        size = load("kraken_calls").format_lines(
            titles, offsets, lengths.reshape(-1), *stretches, calls, self.ids, text
        )
        return text[:size]
