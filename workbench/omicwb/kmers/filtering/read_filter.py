"""Keep, drop, trim or mask reads by their k-mers in a table."""

import contextlib
import numbers
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import UsageError, whole_number
from omicwb.kmers.filtering import mate_pairs
from omicwb.kmers.filtering.read_lookup import FLAG_WIDTH
from omicwb.kmers.filtering.record_output import Rewriter, open_packed
from omicwb.kmers.formats import sinks
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.scan.operations import limit
from omicwb.lake.export.outputs import starts_as
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.records import Records, pack, unpack
from omicwb.lake.readers.sequences.sources import find_sources
from omicwb.lake.scratch.temporary import default_parent

MODES = "keep", "drop", "trim", "mask"


@dataclass(frozen=True)
class Filtered:
    """How many reads came in, were written, and were written trimmed or masked. A pair is two."""

    reads: int
    written: int
    changed: int


@dataclass(frozen=True)
class _Rule:
    """A renderer of the reads that pass, given a flag for each k-mer that the table has."""

    spec: Spec
    mode: str
    min_hits: int
    min_fraction: float
    both: bool
    present: bool

    def __call__(
        self, mates: list[Records], values: list[NDArray[Any]], tallies: Counter[str]
    ) -> list[Iterable[Any]]:
        tallies["reads"] += sum(map(len, mates))
        pairs = list(zip(mates, values, strict=True))
        if self.mode == "mask":
            mates = [self._masked(*pair, tallies) for pair in pairs]
        elif self.mode == "trim":
            lengths = [self._good_lengths(*pair) for pair in pairs]
            kept = self._by_pair(np.logical_and, mates, [length > 0 for length in lengths])
            mates = [
                self._trimmed(records, length, kept, tallies)
                for records, length in zip(mates, lengths, strict=True)
            ]
        else:
            matches = [self._matches(*pair) for pair in pairs]
            kept = self._by_pair(np.logical_and if self.both else np.logical_or, mates, matches)
            if self.mode == "drop":
                kept = ~kept
            if not kept.all():  # filtering would copy even a whole chromosome
                mates = [records.filter(kept) for records in mates]
        tallies["written"] += sum(map(len, mates))
        return [[records.text()] if len(records) else [] for records in mates]

    def _by_pair(self, join: np.ufunc, mates: list[Records], flags: list[Any]) -> Any:
        """Give both mates of each pair one flag, whether they are in two files or in one."""
        if len(mates) == 2:
            return join(*flags)
        [flag] = flags
        first = mate_pairs.first_mates(self.spec, mates[0])
        flag[first] = flag[first + 1] = join(flag[first], flag[first + 1])
        return flag

    def _good_lengths(self, records: Records, values: NDArray[Any]) -> NDArray[np.int64]:
        offsets, _ = unpack(records.sequences)
        lengths = np.empty(len(records), np.int64)
        self.spec.kernels("probes").find_trims(values, offsets, self.spec.k, self.present, lengths)
        return lengths

    def _matches(self, records: Records, values: NDArray[Any]) -> Any:
        offsets, _ = unpack(records.sequences)
        hits = np.empty(len(records), np.int64)
        self.spec.kernels("probes").count_hits(values, offsets, hits)
        kmers = np.maximum(np.diff(offsets) - self.spec.k + 1, 1)
        return (hits >= self.min_hits) & (hits / kmers >= self.min_fraction)

    def _masked(self, records: Records, values: NDArray[Any], tallies: Counter[str]) -> Records:
        offsets, letters = unpack(records.sequences)
        letters = letters.copy()
        blank = ord("N" if self.spec.alphabet == "dna" else "X")
        tallies["changed"] += self.spec.kernels("probes").mask(
            values, offsets, self.spec.k, self.present, blank, letters
        )
        return replace(records, sequences=pack(offsets, letters))

    def _trimmed(self, records: Records, lengths: Any, kept: Any, tallies: Counter[str]) -> Records:
        records = records.filter(kept)
        if not len(records):
            return records
        lengths = lengths[kept]
        full_lengths = np.diff(unpack(records.sequences)[0])
        tallies["changed"] += int(np.count_nonzero(lengths < full_lengths))
        ends = np.concatenate([[0], np.cumsum(lengths)])

        def prefixes(column: Any) -> Any:
            offsets, data = unpack(column)
            out = np.empty(ends[-1], np.uint8)
            self.spec.kernels("probes").take_prefixes(data, offsets, ends, out)
            return pack(ends, out)

        qualities = None if records.qualities is None else prefixes(records.qualities)
        return Records(records.titles, prefixes(records.sequences), qualities)


def filter(
    table: Any,
    reads: files.PathLike | Iterable[files.PathLike],
    output: Any = None,
    *,
    mode: str = "keep",
    min_hits: int = 1,
    min_fraction: float = 0,
    both: bool = False,
    present: bool = False,
    min_count: int = 1,
    max_count: int | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> Filtered:
    """Write reads, in their order, according to which of their k-mers a table has.

    Memory does not grow with the table or the number of reads, but holds the longest read.

    Args:
        table: A table or an expression; or a set or list of tables, which stands for their sum.
        reads: Paths, URLs or globs, as for `count`. With two outputs, R1 and R2 in turn.
        output: A path, which its extension may compress, or an open file; two for pairs. By
            default, standard output.
        mode: `keep` or `drop` the reads that match. `trim` ends each read before its first k-mer
            that the table lacks, and `mask` turns every such k-mer to N (X in proteins).
        min_hits: A read matches if the table has at least this many of its k-mers.
        min_fraction: And at least this share of them.
        both: A pair matches only if both mates do, and not if either does.
        present: Trim or mask the k-mers that the table has, and not those that it lacks.
        min_count: Take k-mers with a lower count as absent.
        max_count: Take k-mers with a higher count as absent.
    """
    if mode not in MODES:
        raise UsageError(f"--mode must be keep, drop, trim or mask, not {mode!r}")
    min_hits = whole_number("--min-hits", min_hits, 1, 1 << 62)
    if not isinstance(min_fraction, numbers.Real) or not 0 <= float(min_fraction) <= 1:
        raise UsageError(f"--min-fraction must be from 0 to 1, not {min_fraction!r}")
    if mode in ("trim", "mask") and (min_hits > 1 or min_fraction or both):
        raise UsageError("--min-hits, --min-fraction and --both are for --mode keep or drop")
    if mode in ("keep", "drop") and present:
        raise UsageError("--present is for --mode trim or mask")
    combination = limit(table, min_count, max_count)
    spec = combination.spec
    runner = Runner.current(threads, memory, progress)
    outputs = list(output) if isinstance(output, list | tuple) else [output]
    inputs = mate_pairs.pair_up(find_sources(reads), outputs)
    rule = _Rule(spec, mode, min_hits, min_fraction, bool(both), bool(present))
    with contextlib.ExitStack() as stack:
        is_ours = starts_as(rb"[>@]")
        opened = [stack.enter_context(open_packed(each, force, is_ours)) for each in outputs]
        scratch = default_parent(scratch, sinks.url_of(outputs[0]), runner)
        tallies = Rewriter(combination, rule, FLAG_WIDTH, runner).run(
            inputs, opened, scratch, mate_pairs.Checker(spec)
        )
    return Filtered(tallies["reads"], tallies["written"], tallies["changed"])
