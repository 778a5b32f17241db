"""Keep mates together: those in two files, and those that follow each other in one."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError, UsageError
from omicwb.kmers.filtering.record_output import Mates, joined
from omicwb.kmers.formats.sinks import refuse_inputs
from omicwb.kmers.model.spec import Spec
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.records import Records, read_records, unpack
from omicwb.lake.readers.sequences.sources import Source

Flags = NDArray[np.bool_]

TAIL_READS = 6  # at the end of a batch, whose names decide where it may be cut
_MATE_NUMBER = re.compile(r"/[123]([^\d/].*)?$|[._-][123]$")
_NUMBERED_MATE = re.compile(rb"[SED]RR\d+\.\d+\.[123]")
"""As from `fastq-dump -I`. In other names, .1 and .2 may be two reads or two isoforms."""


def pair_name(read_name: str) -> str:
    """Strip a read's name of its mate's number, and of a suffix such as a UMI after that."""
    return _MATE_NUMBER.sub("", read_name)


def _alike(spec: Spec, one: Records, two: Records, loose: bool) -> Flags:
    """Tell, for each record of `two`, whether it is named as the mate of that of `one`."""
    offsets, titles = unpack(one.titles)
    others, other_titles = unpack(two.titles)
    alike = np.empty(len(two), np.bool_)
    loose = loose or bool(_NUMBERED_MATE.match(titles[:40].tobytes()))
    spec.kernels("probes").match_names(titles, offsets, other_titles, others, loose, alike)
    return alike


def first_mates(spec: Spec, records: Records) -> NDArray[np.intp]:
    """Find the reads whose name the next one has too, and no other neighbour."""
    alike = np.pad(_alike(spec, records, records[1:], False), 1)
    return np.flatnonzero(alike[1:-1] & ~alike[:-2] & ~alike[2:])


def _uncut(spec: Spec, batches: Iterator[Mates]) -> Iterator[Mates]:
    """Cut the batches of one file anew, only where that neither parts a pair nor makes one."""
    held = None
    for [records] in batches:
        if held:
            records = joined([held, records])
        tail = records[-TAIL_READS:]
        namesakes = 1 + int(np.cumprod(_alike(spec, tail, tail[1:], False)[::-1]).sum())
        # A long run of one name holds no pair, as long as each side of the cut keeps three.
        end = len(records) - (TAIL_READS // 2 if namesakes == TAIL_READS else namesakes)
        held = records[end:]
        if end:
            yield (records[:end],)
    if held:
        yield (held,)


def refuse_out_of_step(spec: Spec, sources: Sequence[Source], mates: Mates) -> None:
    """Refuse a batch from two files, unless each read is named as the mate of the other's."""
    if len(mates) == 2 and not (alike := _alike(spec, mates[0], mates[1], True)).all():
        at = int(alike.argmin())
        one, two = (records[at : at + 1].ids()[0].as_py() for records in mates)
        raise InputError(
            f"record {mates[0].first + at + 1:,} is {one} in {sources[0].name}, but {two} in"
            f" {sources[1].name}; give files that hold the two mates in the same order"
        )


class Checker:
    """A check that mates are in step, and that no output gets both FASTA and FASTQ."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._first: dict[int, tuple[str, bool]] = {}
        """For each output, the name of its first source, and whether that is FASTA."""

    def __call__(self, sources: Sequence[Source], batches: Iterator[Mates]) -> Iterator[Mates]:
        """Pass on the batches of one file, or of two files of mates, as each is checked."""
        checked = (self._checked(sources, mates) for mates in batches)
        return _uncut(self._spec, checked) if len(sources) == 1 else checked

    def _checked(self, sources: Sequence[Source], mates: Mates) -> Mates:
        for number, (source, records) in enumerate(zip(sources, mates, strict=True)):
            is_fasta = records.qualities is None
            name, was_fasta = self._first.setdefault(number, (source.name, is_fasta))
            if is_fasta != was_fasta:
                raise InputError(
                    f"{name} and {source.name} are not both FASTQ or both FASTA, so they cannot"
                    " share an output; filter them one at a time"
                )
        refuse_out_of_step(self._spec, sources, mates)
        return mates


def find_mates(sources: Sequence[Source]) -> tuple[Source, Source] | None:
    """Find two files that start with the same read name, as those of a pair do."""
    seen: dict[str, Source] = {}
    for source in sources:
        if not source.size:
            continue
        with contextlib.closing(read_records(source, batch_bytes=1)) as batches:
            records = next(batches, None)
        if records is None:
            continue
        # As in `_alike`, a colon may stand before the mate's number.
        name = pair_name(records[:1].ids()[0].as_py().replace(":", "."))
        mate = seen.setdefault(name, source)
        if mate is not source:
            return mate, source
    return None


def pair_up(sources: list[Source], outputs: list[Any]) -> list[list[Source]]:
    """Check the outputs, and put the sources in groups of one for each output."""
    # On a Mac's disk, names that differ only in letter case are one file.
    named = [files.resolve(o).lower() if isinstance(o, str | os.PathLike) else o for o in outputs]
    if len(outputs) not in (1, 2) or len(set(named)) < len(named):
        raise UsageError("give one output, or two different ones for pairs, in any letter case")
    refuse_inputs(sources, *outputs)
    if any(str(name).endswith((".bam", ".cram", ".sam")) for name in named):
        raise UsageError("reads are written as FASTQ or FASTA; name the output like reads.fq.gz")
    if len(sources) % len(outputs):
        raise UsageError("two outputs are for pairs; give the inputs as R1 R2, or R1 R2 R1 R2 ...")
    # Filtering the two files of a pair as single reads would part the mates.
    if len(outputs) == 1 and len(sources) > 1 and (mates := find_mates(sources)):
        raise UsageError(
            f"{mates[0].name} and {mates[1].name} start with the same read name, as mates"
            " do; give an output for each, with -o twice, or join them with cat"
        )
    return [sources[at : at + len(outputs)] for at in range(0, len(sources), len(outputs))]
