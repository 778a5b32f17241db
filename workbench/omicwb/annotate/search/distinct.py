"""Collapse identical proteins, and give each record its results again.

Records are partitioned by MD5, so that equal proteins meet, and a partition's results lie together
in the look-up. The matches are then partitioned by the chunk of the input that they belong to.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from omicwb.annotate.analysis import Analysis, Match
from omicwb.annotate.inputs.proteins import Input, Protein, Tally
from omicwb.annotate.inputs.records import Records
from omicwb.annotate.search.lookup import Lookup
from omicwb.clusters.progress import advance
from omicwb.lake.fs import files

MOST_PARTITIONS = 2048

# What is spilled for each protein is a plain tuple, which is pickled several times as fast.
Title = tuple[str, str]
"""An id and a description."""
_ByMd5 = tuple[int, int, str, str, str, str]
"""The chunk and the row in it; the id, description, MD5 and sequence."""
_ById = tuple[int, int, str, str, bool]
"""The chunk and the row in it; the id, `record_md5` and `opens_record`."""
_Flags = tuple[int, tuple[bool, bool]]
"""A row, with its `Result.repeat` and `Result.ambiguous`."""
_Answer = tuple[int, tuple[list[Match], list[Title]]]
"""A row, with its `Result.hits` and `Result.titles`."""


class Result(NamedTuple):
    """One record or ORF of the input, with its matches."""

    protein: Protein
    hits: list[Match]
    titles: list[Title]
    """Those of every record with this sequence, given with the first only."""
    repeat: bool
    """Whether an earlier record has the same id and sequence."""
    ambiguous: bool
    """Whether another sequence has the same id."""


class Missing:
    """The distinct proteins that the look-up lacks for one analysis, in the order of their MD5."""

    def __init__(self, analysis: Analysis, scratch: files.PathLike | None) -> None:
        self.analysis = analysis
        self.proteins: Records[tuple[str, str]] = Records(scratch)
        self.count = 0
        self.residues = 0

    def extend(self, proteins: list[tuple[str, str]]) -> None:
        """Add pairs of an MD5 and a sequence."""
        self.proteins.append(proteins)
        self.count += len(proteins)
        self.residues += sum(len(sequence) for _, sequence in proteins)


class Absent(NamedTuple):
    """An id for which the look-up has no result, even after the search."""

    analysis: Analysis
    md5: str
    id: str
    length: int


class Distinct:
    """The proteins of an input, sorted so that equal sequences meet, and equal ids are flagged."""

    def __init__(self, source: Input, scratch: files.PathLike | None) -> None:
        self.source = source
        self.partitions = min(source.chunks.partitions, MOST_PARTITIONS)
        self.by_md5: Records[_ByMd5] = Records(scratch)
        self.flags: Records[_Flags] = Records(scratch)
        self.repeats = 0
        self._ambiguous = Tally()
        by_id: Records[_ById] = Records(scratch)
        for chunk in range(source.chunks.partitions):
            self._distribute(chunk, by_id)
        for partition in range(self.partitions):
            self.flags.distribute(self._flag(list(by_id.read(partition))))
        self._ambiguous.warn("Ids that name more than one sequence, told apart by MD5")

    def _distribute(self, chunk: int, by_id: Records[_ById]) -> None:
        sequences, ids = [], []
        for row, protein in enumerate(self.source.chunks.read(chunk)):
            name, description, md5, sequence, _ = protein
            # Scaling an MD5's first 16 bits gives each partition one range of the look-up.
            partition = int(md5[:4], 16) * self.partitions >> 16
            sequences.append((partition, (chunk, row, name, description, md5, sequence)))
            if protein.gene:  # which its place tells from any other of the same id
                continue
            partition = zlib.crc32(name.encode()) % self.partitions
            ids.append((partition, (chunk, row, name, protein.record_md5, protein.opens_record)))
        self.by_md5.distribute(sequences)
        by_id.distribute(ids)
        advance(len(sequences))

    def _flag(self, records: list[_ById]) -> Iterator[tuple[int, _Flags]]:
        """Find the records that repeat an earlier one, or share their id with another sequence."""
        firsts = {(name, md5): (chunk, row) for chunk, row, name, md5, _ in reversed(records)}
        uses = Counter(name for name, _ in firsts)
        for name in sorted(name for name, count in uses.items() if count > 1):
            self._ambiguous.add(name)
        for chunk, row, name, md5, opens_record in records:
            is_repeat = firsts[name, md5] != (chunk, row)
            is_ambiguous = uses[name] > 1
            if is_repeat and opens_record:
                self.repeats += 1
            if is_repeat or is_ambiguous:
                yield chunk, (row, (is_repeat, is_ambiguous))

    def missing(
        self, store: Lookup, analyses: Sequence[Analysis], scratch: files.PathLike | None
    ) -> list[Missing]:
        """Find what the look-up lacks for each analysis."""
        missing = [Missing(analysis, scratch) for analysis in analyses]
        for partition in range(self.partitions):
            records = self.by_md5.read(partition)
            sequences = {md5: sequence for _, _, _, _, md5, sequence in records}
            for lacking in missing:
                known = store.known(lacking.analysis.key, list(sequences))
                lacking.extend([(md5, sequences[md5]) for md5 in sorted(sequences.keys() - known)])
            advance(len(sequences))
        return missing

    def share(self, folder: str) -> None:
        """Move all records to a folder that other processes reach."""
        self.source.chunks.share(f"{folder}/proteins")
        self.source.contigs.share(f"{folder}/contigs")
        self.by_md5.share(f"{folder}/by-md5")
        self.flags.share(f"{folder}/flags")


class Results:
    """Each protein of an input with its matches from the look-up, to be read in input order."""

    def __init__(
        self,
        distinct: Distinct,
        store: Lookup,
        analyses: Sequence[Analysis],
        scratch: files.PathLike | None,
    ) -> None:
        self._chunks = distinct.source.chunks
        self._flags = distinct.flags
        self.answers: Records[_Answer] = Records(scratch)
        self.sequences = 0
        self.matched = 0
        self.absent: list[Absent] = []
        for partition in range(distinct.partitions):
            self._join(distinct.by_md5.read(partition), store, analyses)

    def _join(self, records: Iterator[_ByMd5], store: Lookup, analyses: Sequence[Analysis]) -> None:
        places = defaultdict(list)
        titles: dict[str, dict[Title, int]] = defaultdict(dict)  # with the sequence's length
        for chunk, row, name, description, md5, sequence in records:
            places[md5].append((chunk, row))
            titles[md5][name, description] = len(sequence)
        stored = [(analysis, store.matches(analysis.key, list(places))) for analysis in analyses]
        answers = []
        for md5, rows in places.items():
            matches = []
            for analysis, known in stored:
                if md5 in known:
                    matches += known[md5]
                else:
                    lengths = {name: length for (name, _), length in titles[md5].items()}
                    self.absent += [Absent(analysis, md5, *pair) for pair in lengths.items()]
            self.matched += bool(matches)
            own_titles = list(titles[md5])
            for chunk, row in rows:
                answers.append((chunk, (row, (matches, own_titles))))
                own_titles = []
        self.answers.distribute(answers)
        self.sequences += len(places)
        advance(len(places))

    def __iter__(self) -> Iterator[Result]:
        for chunk in range(self._chunks.partitions):
            answers = dict(self.answers.read(chunk))
            flags = dict(self._flags.read(chunk))
            for row, protein in enumerate(self._chunks.read(chunk)):
                yield Result(protein, *answers[row], *flags.get(row, (False, False)))
