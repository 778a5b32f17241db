"""Find samples without a sheet: from the names of files, or from each FASTA record."""

import contextlib
import logging
import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from omicwb.errors import InputError, UsageError, some_of
from omicwb.kmers.filtering.mate_pairs import pair_name
from omicwb.kmers.samples.sheets import Entry
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.records import read_records
from omicwb.lake.readers.sequences.sources import Source, unpacked_name
from omicwb.lake.scratch.receipts import SCRATCH_REMEDY

log = logging.getLogger("omicwb")

MOST_SAMPLES = 100_000
LONGEST_PAIRED_READ = 600
_USE_A_SHEET = "say which files make each sample in a sheet, with --samples"
_EXTENSIONS = r"\.(fastq|fq|fasta|fas?|fna|faa|ffn|fsa|bam|cram|txt)$"
_READS_EXTENSIONS = ".fastq", ".fq", ".bam", ".cram"
_MATES = (
    r"(?P<stem>.+)[._-](?:R|read_?|pair_?)(?P<mate>[12])(?:_\d{3})?(?P<rest>[._-].*)?",
    r"(?P<stem>.+)[._-](?P<mate>forward|reverse|fwd|rev)(?P<rest>[._-].*)?",
    r"(?P<stem>.+?)[._-](?P<mate>[12])(?P<bare>)(?P<rest>[PU]|[._-][A-Z].*)?",
    r"(?P<stem>.+)[._-](?P<mate>[FR])(?P<bare>)(?P<rest>)",
    r"(?P<stem>.+)(?-i:(?<![A-Z])R)(?P<mate>[12])(?P<bare>)(?P<rest>)",
)
# After the mate's number, these tell the parts of a sample apart, and not its versions.
_PARTS = r"^[PU]$|[._-]((un)?paired|L00\d|00\d|val_[12])(?![^._-])"
_LANE = r"(?<=.)_L00\d$"
_NOT_READS = r"_I[12]_\d{3}$|\.(md5|fai|gzi|bai|crai)$"


@dataclass(frozen=True)
class _File:
    """A file's name in parts. `stem` precedes the mate's number, `bare` if it may be a sample's."""

    source: Source
    whole: str
    stem: str
    mate: int = 0
    bare: bool = False
    version: str = ""


_Groups = dict[tuple[str, str], list[_File]]
"""Files by their folder and a name."""


def _parse(source: Source) -> _File:
    if source.size is None:
        raise UsageError(f"{source.name} is a pipe, which has no name to give a sample")
    whole = re.sub(_EXTENSIONS, "", unpacked_name(os.path.basename(source.name)), flags=re.I)
    for pattern in _MATES:
        if found := re.fullmatch(pattern, whole, re.I):
            mate = 1 if found["mate"][0] in "1fF" else 2
            version = re.sub(_PARTS, "", found["rest"] or "", flags=re.I)
            return _File(source, whole, found["stem"], mate, "bare" in found.groupdict(), version)
    return _File(source, whole, whole)


class _Read(NamedTuple):
    pair_name: str
    is_fastq: bool
    length: int


def _first_read(source: Source) -> _Read | None:
    """Read a file's first record, or give None if that fails: counting will name the fault."""
    batches = read_records(source, ReadOptions(block_size=1 << 12), 1)
    with contextlib.suppress(InputError), contextlib.closing(batches):
        for records in batches:
            name = pair_name(records.ids()[0].as_py())
            return _Read(name, records.qualities is not None, len(records.sequences[0].as_buffer()))
    return None


def _are_mates(group: list[_File], wholes: set[str]) -> bool:
    """Tell mates from samples 1 and 2 (`x_1`, `x_2`) and from replicates (`x_R1`, `x_R2`)."""
    ones, twos = ([file for file in group if file.mate == mate] for mate in (1, 2))
    if not ones or not twos:
        return not group[0].bare
    first, second = (min(mates, key=lambda file: file.whole) for mates in (ones, twos))
    third = first.stem + re.sub(r"^(\D*)1", r"\g<1>3", first.whole[len(first.stem) :])
    if third != first.whole and third in wholes:
        if first.bare:
            return False
        raise InputError(f"{first.whole} to {third} may be mates or replicates; {_USE_A_SHEET}")
    one, two = _first_read(first.source), _first_read(second.source)
    if one is None or two is None or re.search(r"R1_\d{3}$", first.whole):
        return True
    # Two assemblies may both begin with contig_1, but that is longer than a paired read.
    if not one.is_fastq and one.length > LONGEST_PAIRED_READ:
        return False
    if one.pair_name == two.pair_name and one.is_fastq == two.is_fastq:
        return True
    # A clear R1 and R2 may have that number anywhere in their reads' names.
    if not first.bare and one.pair_name.replace("2", "1") == two.pair_name.replace("2", "1"):
        return True
    if first.bare and not one.is_fastq:
        return False
    raise InputError(
        f"{first.source.name} and {second.source.name} are named as mates, but their first"
        f" reads are {one.pair_name} and {two.pair_name}; {_USE_A_SHEET}"
    )


def _refuse_repeats(group: list[_File]) -> None:
    """Refuse files that may hold the same reads.

    Such are raw and trimmed reads, or lanes beside their merger. SRA's `x` goes with `x_1`.
    """
    mated = [file for file in group if file.mate]
    if (
        len({file.whole for file in group}) < len(group)
        or len({(file.version, file.bare, "_L00" in file.whole) for file in mated}) > 1
        or (0 < len(mated) < len(group) and not mated[0].bare)
    ):
        shown = _shown(group)
        raise InputError(
            f"{shown} may hold the same reads, or be no pair; name fewer, or {_USE_A_SHEET}"
        )


def _path(source: Source) -> str:
    """Give the path as the user gave it. A URL's name will not do, as it lacks any password."""
    return source.url if files.is_remote(source.name) else source.name


def _shown(group: list[_File]) -> str:
    return some_of([file.source.name for file in group])


def _by_sample(stems: _Groups, wholes: set[str]) -> _Groups:
    """Join the lanes of each stem, and part the files that only look like mates."""
    samples: _Groups = defaultdict(list)
    for (folder, stem), group in stems.items():
        mated = [file for file in group if file.mate]
        apart = mated if mated and not _are_mates(mated, wholes) else []
        mates = Counter(file.mate for file in group if file not in apart)
        if mates[2] and mates[2] != mates[1]:
            lost = "first" if mates[2] > mates[1] else "second"
            raise InputError(
                f"among {_shown(mated)}, a file has no {lost} mate; add it, or {_USE_A_SHEET}"
            )
        for file in group:
            name = file.whole if file in apart else re.sub(_LANE, "", stem)
            samples[folder, name].append(file)
    return samples


def _sample_names(samples: _Groups) -> list[str]:
    names = [name for _, name in samples]
    if len(names) > 1 and len(set(names)) == 1:  # as a/reads.fq and b/reads.fq
        names = [os.path.basename(os.path.abspath(folder)) for folder, _ in samples]
    if twice := [name for name, uses in Counter(names).items() if uses > 1]:
        raise InputError(f"several folders have files of {some_of(twice)}; {_USE_A_SHEET}")
    # Illumina's software puts a sample's row number before the lane or the read.
    short = []
    for name, group in zip(names, samples.values(), strict=True):
        is_illumina = re.search(r"_R[12]_\d{3}$", group[0].whole)
        short.append(re.sub(r"(?<=.)_S\d+$", "", name) if is_illumina else name)
    return short if len(set(short)) == len(short) else names


def by_name(sources: list[Source]) -> list[Entry]:
    """Infer samples from file names. Mates and lanes join; any other file is a sample alone."""
    parsed = [_parse(source) for source in sources]
    if indexes := [file for file in parsed if re.search(_NOT_READS, file.whole)]:
        log.warning("Left out index reads, indexes and checksums: %s.", _shown(indexes))
        parsed = [file for file in parsed if file not in indexes]
    if not parsed:
        raise InputError("no file of reads is left")
    stems: _Groups = defaultdict(list)
    for file in parsed:
        stems[os.path.dirname(file.source.name), file.stem].append(file)
    samples = _by_sample(stems, {file.whole for file in parsed})
    for group in samples.values():
        _refuse_repeats(group)
    # Among pairs, a lone R1 is more likely a lost file than single reads.
    lone = [
        group[0]
        for group in stems.values()
        if all(file.mate == 1 and not file.bare for file in group)
    ]
    if lone and any(file.mate == 2 for file in parsed):
        raise InputError(f"{_shown(lone)} has no second mate; add it, or {_USE_A_SHEET}")
    return [
        Entry(name, [_path(file.source) for file in group])
        for name, group in zip(_sample_names(samples), samples.values(), strict=True)
    ]


def _sample_of(whole: str) -> str:
    """Take the mate and the lane off a file's name: `gut` for `gut_L001_R1`."""
    matches = (re.fullmatch(pattern, whole, re.I) for pattern in _MATES)
    stem = next((found["stem"] for found in matches if found), whole)
    return re.sub(_LANE, "", stem)


def pooled_name(sources: list[Source], paired: bool) -> str:
    """Name the one sample that some files make, and warn if their names suggest several."""
    firsts = sources[::2] if paired else sources
    wholes = [os.path.splitext(unpacked_name(os.path.basename(one.name)))[0] for one in firsts]
    if len(sources) == 1:
        return wholes[0]
    names = list(dict.fromkeys(map(_sample_of, wholes)))
    if len(names) > 1:
        log.warning(
            "%s are pooled as one sample. To keep them apart, give a sheet with --samples.",
            some_of(names),
        )
    return names[0]


def is_named_as_reads(path: str) -> bool:
    """Tell by its extension that a file holds reads, without opening it."""
    return unpacked_name(path).lower().endswith(_READS_EXTENSIONS)


def by_record(sources: list[Source], folder: str) -> list[Entry]:
    """Write each record to a file of its own in `folder`, where a worker can read it."""
    entries: dict[str, Entry] = {}
    for source in sources:
        for records in read_records(source):
            if records.qualities is not None or len(entries) + len(records) > MOST_SAMPLES:
                raise InputError(
                    f"{source.name}: a sample for each record is for FASTA, with up to"
                    f" {MOST_SAMPLES:,} records in all; count reads without --per-record"
                )
            titles = records.ids().to_pylist(), records.descriptions().to_pylist()
            for row, (name, description) in enumerate(zip(*titles, strict=True)):
                place = f"{source.name}, record {records.first + row + 1}"
                if not name or name in entries:
                    cause = f"{name} is in {entries[name].label} too" if name else "it has no name"
                    raise InputError(f"{place}: {cause}; give each record a name of its own")
                url = f"{folder}/{len(entries)}.fa"
                sequence = records.sequences[row].as_buffer()
                with (
                    files.explained(f"write scratch file {url}", SCRATCH_REMEDY),
                    files.open_write(url) as file,
                ):
                    file.writelines([b">\n", memoryview(sequence), b"\n"])
                metadata = {"description": description or None, "length": len(sequence)}
                entries[name] = Entry(name, [url], metadata, place)
    if not entries:
        raise InputError("the input holds no records")
    return list(entries.values())
