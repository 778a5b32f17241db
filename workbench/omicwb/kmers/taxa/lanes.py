"""Read a lane, which is one file of reads or two of mates, and check it before the long work."""

import contextlib
import logging
import re
from collections.abc import Generator, Sequence

from omicwb.errors import InputError, UsageError
from omicwb.kmers.filtering import mate_pairs
from omicwb.kmers.filtering.record_output import Mates
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle.split import SAMPLE_LETTERS, refuse_protein
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.records import Records, in_step, unpack
from omicwb.lake.readers.sequences.sources import Source

log = logging.getLogger("omicwb")

BATCH_BYTES = 2 << 20
_ANY_SPEC = Spec(31, "dna", True)  # names are compared alike for every k
_MATE = re.compile(r"[._]R([12])(?:_\d{3})?\.f(?:ast)?[aq](?:\.\w+)?$")
_FIRST_BYTES = 1 << 15
_FIRST_LOOK = ReadOptions(block_size=_FIRST_BYTES)

Lane = list[Source]


def lanes_of(sources: list[Source], paired: bool) -> list[Lane]:
    """Take files singly, or else as R1 and R2 in turn."""
    if paired and len(sources) % 2:
        raise UsageError("--paired needs two files for each pair: R1 R2, or R1 R2 R1 R2 ...")
    if paired:
        lanes = [sources[at : at + 2] for at in range(0, len(sources), 2)]
        for one, two in lanes:
            # As from `*_R1.fq *_R2.fq`. Reads that are only numbered would not show it.
            if _MATE.findall(one.name) == _MATE.findall(two.name) != []:
                raise UsageError(
                    f"{one.name} and {two.name} are named as the same mate, but would be paired;"
                    " give the files as R1 R2 R1 R2 ..."
                )
        return lanes
    if len(sources) > 1 and (mates := mate_pairs.find_mates(sources)):
        log.warning(
            "%s and %s start with the same read name, as mates do. They are classified as single"
            " reads; for pairs, add --paired.",
            *(source.name for source in mates),
        )
    return [[source] for source in sources]


def refuse_other_than_dna(name: str, records: Records) -> None:
    """Refuse sequences in which Kraken 2's method would find nothing."""
    letters = unpack(records.sequences)[1][:SAMPLE_LETTERS].tobytes().upper()
    try:
        refuse_protein(name, letters)
    except InputError:
        raise InputError(f"{name} holds proteins, but a Kraken 2 database needs DNA") from None
    if letters.count(b"U") > len(letters) / 10:
        raise InputError(f"{name} holds RNA, but Kraken 2 takes U for no base; change each U to T")


def read_lane(
    lane: Lane, min_quality: int, options: ReadOptions, batch_bytes: int = BATCH_BYTES
) -> Generator[Mates, None, None]:
    """Read batches of reads or pairs, which `refuse_out_of_step` has yet to check."""
    with contextlib.closing(in_step(lane, options, batch_bytes)) as batches:
        for mates in batches:
            for source, records in zip(lane, mates, strict=True):
                if not records.first:
                    refuse_other_than_dna(source.name, records)
                if min_quality and records.qualities is None:
                    raise InputError(
                        f"{source.name} is FASTA, which has no qualities; leave out --min-quality"
                    )
            yield mates


def refuse_out_of_step(lane: Lane, mates: Mates) -> None:
    """Refuse mates with different names, which Kraken 2 would silently take for pairs."""
    mate_pairs.refuse_out_of_step(_ANY_SPEC, lane, mates)


def is_interleaved(mates: Sequence[Records]) -> bool:
    """Tell whether a batch is of one file, in which mates follow each other."""
    return (
        len(mates) == 1
        and len(mates[0]) > 1
        and len(mate_pairs.first_mates(_ANY_SPEC, mates[0])) > 0
    )


def first_reads(lane: Lane, min_quality: int) -> Sequence[Records]:
    """Read and check the start of a lane. Gives nothing if it is empty, or has a pipe."""
    if not all(source.size is not None for source in lane):
        return ()
    with contextlib.closing(read_lane(lane, min_quality, _FIRST_LOOK, _FIRST_BYTES)) as batches:
        mates = next(batches, ())
    refuse_out_of_step(lane, mates)
    return mates
