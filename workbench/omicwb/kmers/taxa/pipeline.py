"""Classify the reads of one sample, or of a sheet of them."""

import os
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.progress import announce
from omicwb.clusters.resources import Resources
from omicwb.errors import ConflictError, UsageError
from omicwb.kmers.counting.resumption import Stamps
from omicwb.kmers.formats import sinks
from omicwb.kmers.samples import file_names, set_index
from omicwb.kmers.samples.sheets import read_sheet
from omicwb.kmers.taxa import samples as sample_files
from omicwb.kmers.taxa.calls import Caller, Rules
from omicwb.kmers.taxa.database.folder import Database
from omicwb.kmers.taxa.lanes import lanes_of
from omicwb.kmers.taxa.passes import Pass, stamps_of
from omicwb.kmers.taxa.report import Counts
from omicwb.kmers.taxa.results import Classification
from omicwb.kmers.taxa.samples import Sample
from omicwb.lake.export.outputs import refuse_inside_table
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import find_sources

Taxa = int | str | Iterable[int | str]

LOOKS_AT_ONCE, LOOKS_AHEAD = 8, 64  # at samples' files, since each may be a request to S3


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    return list(given) if is_many and not hasattr(given, "write") else [given]


@dataclass(frozen=True)
class _Request:
    """A checked database, and how its reads are to be judged."""

    database: Database
    rules: Rules
    keep: list[Any]
    drop: list[Any]

    @classmethod
    def checked(cls, db: Any, rules: Rules, keep: Taxa, drop: Taxa) -> "_Request":
        database = db if isinstance(db, Database) else Database.open(db)
        taxonomy = database.taxonomy
        kept, dropped = (
            sorted(int(taxonomy.ids[taxonomy.find(taxon)]) for taxon in _listed(taxa))
            for taxa in (keep, drop)
        )
        for taxon in kept:
            if taxonomy.clades(dropped)[taxonomy.find(taxon)]:
                raise UsageError(f"--drop leaves nothing of the taxon {taxon}, which is to be kept")
        return cls(database, rules, kept, dropped)

    @property
    def extracts(self) -> bool:
        return bool(self.keep or self.drop)

    def work(self) -> object:
        """Give all that decides the results, but for the reads."""
        stamps = [stamp[:-1] for stamp in Stamps(self.database.urls).values]
        return stamps, self.rules, self.keep, self.drop

    def _caller(self, samples: list[Sample]) -> Caller:
        taxonomy, extracted = self.database.taxonomy, None
        if self.extracts:
            extracted = taxonomy.clades(self.keep or [0, taxonomy.ids[1]])
            extracted &= ~taxonomy.clades(self.drop)
        widest = max(samples, key=lambda sample: len(sample.extracts))
        codecs = [sinks.codec_for(output) for output in (widest.lines, *widest.extracts)]
        tree = taxonomy.parents, taxonomy.ids
        writes_lines = widest.lines is not None
        return Caller(self.database.scheme.k, *tree, self.rules, writes_lines, extracted, codecs)

    def run(
        self,
        samples: list[Sample],
        runner: Runner,
        given: Resources,
        scratch: files.PathLike | None,
        force: bool,
    ) -> list[Counts]:
        """Classify samples in one pass."""
        caller = self._caller(samples)
        work = self.work(), caller.writes_lines, caller.codecs
        return Pass(self.database, caller, runner, work, force).run(samples, given, scratch)


def classify(
    reads: files.PathLike | Iterable[files.PathLike],
    db: files.PathLike,
    output: Any = None,
    *,
    paired: bool = False,
    confidence: float = 0,
    minimum_hit_groups: int = 2,
    min_quality: int = 0,
    report: Any = None,
    extract: Any = None,
    keep: Taxa = (),
    drop: Taxa = (),
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> Classification:
    """Give each read a taxon as Kraken 2 does, with the same lines and report.

    A database that fits in memory is loaded. Any other, and every one on a cluster, is read a
    range at a time; that needs scratch space, and resumes if it is interrupted.

    Args:
        reads: Paths, URLs or globs, as for `count`. Together they are one sample.
        db: The folder or URL of a Kraken 2 database of DNA.
        output: For a line on each read, in order: a path, which its extension may compress, an
            open file, or `-` for standard output.
        paired: Take the files as R1 and R2 in turn. A pair then counts as one read.
        confidence: The share of a read's k-mers that its taxon's clade must have.
        minimum_hit_groups: The minimizers with a taxon that a read needs.
        min_quality: A base of lower quality, in Phred+33, counts as ambiguous.
        report: For the reads of each clade.
        extract: For the reads that `keep` and `drop` choose, unchanged; two outputs for pairs.
        keep: The taxa, by id or name, whose clades are extracted. `unclassified` is one too.
        drop: The taxa whose clades are not. Without `keep`, all other reads are extracted.
    """
    rules = Rules.checked(confidence, minimum_hit_groups, min_quality)
    runner = Runner.current(threads, memory, progress)
    extracts = _listed(extract)
    if bool(extracts) != bool(_listed(keep) or _listed(drop)):
        raise UsageError("to extract reads, give --extract for the file, and --keep or --drop")
    if extracts and len(extracts) != (2 if paired else 1):
        raise UsageError("give --extract once for single reads, and twice with --paired")
    if any(str(name).endswith((".bam", ".cram", ".sam")) for name in extracts):
        raise UsageError("reads are extracted as FASTQ or FASTA; name the file like reads.fq.gz")
    sources = find_sources(reads)
    lanes = lanes_of(sources, bool(paired))
    sample = Sample(file_names.pooled_name(sources, paired), lanes, output, report, extracts)
    sample.check_outputs(force)
    request = _Request.checked(db, rules, keep, drop)
    sample_files.check_reads(sample, rules.min_quality, request.extracts)
    counts = request.run([sample], runner, Resources.given(threads, memory), scratch, force)
    return Classification(request.database, rules, [sample], counts)


def _make_folder(output: files.PathLike) -> str:
    folder, name = files.resolve(output), files.redact(os.fspath(output))
    with files.explained(f"write {name}"):
        if files.exists(folder) and not files.is_folder(folder):
            raise ConflictError(f"{name} is a file; name a folder for the samples' files")
        refuse_inside_table(f"{folder}/{sample_files.RECEIPTS}")
        files.make_folder(f"{folder}/{sample_files.RECEIPTS}")
    return folder


def classify_samples(
    samples: Any,
    db: files.PathLike,
    output: files.PathLike,
    *,
    paired: bool = False,
    confidence: float = 0,
    minimum_hit_groups: int = 2,
    min_quality: int = 0,
    lines: bool = True,
    keep: Taxa = (),
    drop: Taxa = (),
    header: bool | None = None,
    skip: int | None = None,
    text: str | Sequence[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
    suspect_rows: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> Classification:
    """Classify many samples in one pass over the database. Run again, this does only new ones.

    The other arguments are those of `classify` and, from `header` to `suspect_rows`, those that
    read a table.

    Args:
        samples: A sheet or a DataFrame with columns `sample`, `r1`, `r2` and any others, or a
            dict from each name to its files. A row with an `r2` is of pairs.
        output: The folder or URL for each sample's `NAME.kreport`, its lines in `NAME.kraken` and,
            with `keep` or `drop`, its extracted reads.
        paired: Take the files of a dict as R1 and R2 in turn.
        lines: Whether to write the lines, which are about a third as large as the reads.
        force: Classify the finished samples again too.
    """
    rules = Rules.checked(confidence, minimum_hit_groups, min_quality)
    runner = Runner.current(threads, memory, progress)
    reading = {"header": header, "skip": skip, "text": text, "decimal": decimal, "dates": dates}
    entries = read_sheet(samples, suspect_rows=suspect_rows, **reading)
    stems = sample_files.file_stems(entry.name for entry in entries)
    request = _Request.checked(db, rules, keep, drop)
    folder, work = files.resolve(output), request.work()

    def prepare(named: tuple[set_index.SampleFiles, str]) -> Sample:
        sample = sample_files.of_sheet(named[0], bool(paired))
        is_fasta = sample_files.check_reads(sample, rules.min_quality, request.extracts)
        extract_as = ("fa" if is_fasta else "fq") if request.extracts else None
        stamps = [stamp[:-1] for stamp in stamps_of(sample).values]
        own_work: object = work, list(map(len, sample.lanes)), stamps
        if len(stamps) < len(sample.sources):
            own_work = uuid.uuid4()  # a pipe may give other reads next time
        return sample_files.in_folder(sample, folder, named[1], bool(lines), extract_as, own_work)

    named = zip(set_index.find_all(entries), stems, strict=True)
    found = list(map_ahead(prepare, named, LOOKS_AT_ONCE, LOOKS_AHEAD))
    _make_folder(output)
    counts = {} if force else {x.name: done for x in found if (done := x.finished())}
    if waiting := [sample for sample in found if sample.name not in counts]:
        for sample in waiting:
            sample.check_outputs(force)
        if counts and progress:
            announce(f"{len(counts):,} of {len(found):,} samples were classified before.")
        new = request.run(waiting, runner, Resources.given(threads, memory), scratch, force)
        counts |= {sample.name: own for sample, own in zip(waiting, new, strict=True)}
    return Classification(request.database, rules, found, [counts[x.name] for x in found])
