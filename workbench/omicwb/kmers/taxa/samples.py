"""Say which files a sample has and which it gets, and write those from its verdicts."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from omicwb.errors import ConflictError, InputError, UsageError
from omicwb.kmers.filtering.record_output import open_packed
from omicwb.kmers.formats import sinks
from omicwb.kmers.samples.set_index import SampleFiles
from omicwb.kmers.taxa.calls import Verdicts
from omicwb.kmers.taxa.database.taxonomy import Taxonomy
from omicwb.kmers.taxa.lanes import Lane, first_reads, is_interleaved, lanes_of
from omicwb.kmers.taxa.report import Counts, report_text
from omicwb.lake.export.outputs import check_output, compressing, starts_as
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source, find_sources
from omicwb.lake.scratch.receipts import Receipt

RECEIPTS = "_omicwb-finished"
RECEIPT_VERSION = 1
LONGEST_STEM = 200
_IS_LINES = starts_as(rb"[CU]\t[^\t\n]*\t\d+\t\d+(\|\d+)?\t")
_IS_REPORT = starts_as(rb" *\d+\.\d\d\t\d+\t\d+\t[A-Z]")
_IS_READS = starts_as(rb"[>@]")


def _stamp(url: str) -> str | None:
    with files.explained(f"read {url}"):
        return str(files.stamp(url)[:-1]) if files.exists(url) else None


def _unchanged(stamps: dict[str, str], report: str) -> set[str]:
    """Find the files beside a sample's report that still have the stamps in its receipt."""
    urls = {f"{os.path.dirname(report)}/{os.path.basename(x)}": y for x, y in stamps.items()}
    return {url for url, stamp in urls.items() if _stamp(url) == stamp}


@dataclass(frozen=True)
class Sample:
    """A sample's lanes, and its outputs: each a path, an open file, or None if it is not wanted."""

    name: str
    lanes: list[Lane]
    lines: Any = None
    report: Any = None
    extracts: Sequence[Any] = ()
    """One for each mate."""
    metadata: dict[str, Any] = field(default_factory=dict)
    receipt: Receipt | None = None
    """Where a sample of a sheet is noted as finished."""
    work: str = ""
    """A digest of all that decides what its outputs hold."""

    @property
    def sources(self) -> list[Source]:
        """All its files of reads."""
        return [source for lane in self.lanes for source in lane]

    @property
    def text_bytes(self) -> int:
        """A guess at the size of those, uncompressed."""
        return sum(source.likely_text_size for source in self.sources)

    def _outputs(self) -> list[tuple[Any, Any]]:
        """Pair each wanted output with the test of whether an old file is of its kind."""
        outputs = [(self.lines, _IS_LINES), (self.report, _IS_REPORT)]
        outputs += [(output, _IS_READS) for output in self.extracts]
        return [(output, is_ours) for output, is_ours in outputs if output is not None]

    @property
    def urls(self) -> list[str]:
        """The outputs that are files."""
        return [url for output, _ in self._outputs() if (url := sinks.url_of(output))]

    def check_outputs(self, force: bool) -> None:
        """Refuse now the outputs that `write` would refuse."""
        outputs = [output for output, _ in self._outputs()]
        # On a Mac's disk, names that differ only in letter case are one file.
        names = [url.lower() for url in self.urls] + [x for x in outputs if x == "-"]
        if len(set(names)) < len(names):
            raise UsageError(
                "two outputs have the same name; give each its own, in any letter case"
            )
        sinks.refuse_inputs(self.sources, *outputs)
        earlier = self.receipt.read() if self.receipt and not force else None
        if earlier and earlier["work"] != self.work and files.exists(self.urls[0]):
            raise ConflictError(
                f"{self.name} was classified before, but its reads, the database or an option have"
                " changed since; use --force, or choose another folder"
            )
        for output, is_ours in self._outputs():
            if sinks.url_of(output):
                check_output(output, force, is_ours)

    def finished(self) -> Counts | None:
        """Give the counts of an earlier run of the same work, if its outputs are unchanged."""
        done = self.receipt.read() if self.receipt else None
        if not done or done["work"] != self.work:
            return None
        is_whole = set(self.urls) <= _unchanged(done["outputs"], self.report)
        return Counts(**done["counts"]) if is_whole else None

    def _note_finished(self, receipt: Receipt, counts: Counts) -> None:
        """Write the receipt, and remove files of an earlier run that would contradict this one."""
        if earlier := receipt.read():
            for url in _unchanged(earlier["outputs"], self.report) - set(self.urls):
                with files.explained(f"remove {url}"):
                    files.remove(url)
        outputs = {os.path.basename(url): _stamp(url) for url in self.urls}
        receipt.write({"work": self.work, "counts": asdict(counts), "outputs": outputs})

    def write(self, verdicts: Iterable[Verdicts], taxonomy: Taxonomy, force: bool) -> Counts:
        """Write the outputs, which take their places only once all are whole."""
        reads, was_hit = np.zeros(len(taxonomy), np.int64), np.zeros(len(taxonomy), np.bool_)
        totals = np.zeros(2, np.int64)
        with contextlib.ExitStack() as stack:
            streams = [(self.lines, _IS_LINES), *((x, _IS_READS) for x in self.extracts)]
            opened = {
                number: stack.enter_context(open_packed(output, force, is_ours))
                for number, (output, is_ours) in enumerate(streams)
                if output is not None
            }
            for batch in verdicts:
                reads[batch.nodes] += batch.reads
                was_hit[batch.nodes] = True
                totals += batch.totals
                for number, output in opened.items():
                    output.sink.write(memoryview(batch.blocks[number]))
            nodes = np.flatnonzero(was_hit)
            counts = Counts(nodes.tolist(), reads[nodes].tolist(), *totals.tolist())
            if self.report is not None:
                file = stack.enter_context(sinks.open_sink(self.report, force, _IS_REPORT))
                with compressing(file, sinks.codec_for(self.report)) as sink:
                    sink.write(memoryview(report_text(counts, taxonomy)))
        if self.receipt:
            self._note_finished(self.receipt, counts)
        return counts


def check_reads(sample: Sample, min_quality: int, extracts: bool) -> bool:
    """Check the start of each lane, so that a slip shows before the database is loaded.

    Returns whether the sample is FASTA.
    """
    firsts = [first_reads(lane, min_quality) for lane in sample.lanes]
    formats = {records.qualities is None for mates in firsts for records in mates}
    for lane, mates in zip(sample.lanes, firsts, strict=True):
        if extracts and is_interleaved(mates):
            raise InputError(
                f"{lane[0].name} holds both mates of its pairs, and extracting single reads would"
                " part them; split it into R1 and R2, and add --paired"
            )
    if extracts and (len(formats) > 1 or len(set(map(len, sample.lanes))) > 1):
        raise InputError(
            f"the reads of {sample.name} mix FASTQ with FASTA, or pairs with single reads, so they"
            " cannot be extracted together; classify them one kind at a time"
        )
    return formats == {True}


def of_sheet(found: SampleFiles, paired: bool) -> Sample:
    """Make a sheet's sample. `paired` is for one whose entry does not say which files are mates."""
    entry = found.entry
    if found.error:
        raise found.error
    if not entry.lanes:
        return Sample(entry.name, lanes_of(found.sources, paired), metadata=entry.metadata)
    checked = {source.url: source for source in found.sources}
    lanes: list[Lane] = []
    for cells in entry.lanes:
        if paired and len(cells) == 1:
            raise UsageError(f"{entry.name} has no file in r2; give one, or leave out --paired")
        mates = [find_sources(cell, check_ends=False) for cell in cells]  # each may be a glob
        if len(mates[0]) != len(mates[-1]):
            raise InputError(
                f"{entry.name} has {len(mates[0])} files in r1, but {len(mates[-1])} in r2"
            )
        for sources in zip(*mates, strict=True):
            lanes.append([])
            for source in sources:
                if source.url not in checked:
                    raise InputError(f"{entry.name} has {source.name} twice; list each file once")
                lanes[-1].append(checked.pop(source.url))
    return Sample(entry.name, lanes, metadata=entry.metadata)


def file_stems(names: Iterable[str]) -> list[str]:
    """Make samples' names safe for files, on disks that may not tell letter cases apart."""
    owners: dict[str, str] = {}
    stems = []
    for name in names:
        stem = re.sub(r"[^\w.-]+", "_", name).lstrip(".-")[:LONGEST_STEM] or "sample"
        if (owner := owners.setdefault(stem.lower(), name)) != name:
            raise InputError(f"the samples {owner} and {name} would share files; rename one")
        stems.append(stem)
    return stems


def in_folder(
    sample: Sample, folder: str, stem: str, lines: bool, extract_as: str | None, work: object
) -> Sample:
    """Give a sheet's sample its files in a folder. `work` is all that decides what they hold."""
    mates = ["_1", "_2"] if len(sample.lanes[0]) == 2 else [""]
    start = f"{folder}/{stem}"
    return replace(
        sample,
        lines=f"{start}.kraken" if lines else None,
        report=f"{start}.kreport",
        extracts=[f"{start}.extracted{mate}.{extract_as}.gz" for mate in mates if extract_as],
        receipt=Receipt.of(f"{folder}/{RECEIPTS}", "sample", RECEIPT_VERSION, stem),
        work=hashlib.sha256(ascii(work).encode()).hexdigest(),
    )
