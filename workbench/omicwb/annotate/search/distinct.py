"""Collapse identical proteins, and give each record its results again.

Records are dealt onto piles by MD5, so that equal proteins meet, and a pile's results lie
together in the look-up. The answers are dealt back onto one pile for each chunk of the input.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.inputs.proteins import Protein, Tally
from omicwb.annotate.inputs.records import Piles
from omicwb.annotate.libraries.base import Library
from omicwb.annotate.search.lookup import Lookup
from omicwb.clusters.progress import advance
from omicwb.lake.fs import files

MOST_PILES = 2048


class Result(NamedTuple):
    protein: Protein
    hits: list[Hit]
    titles: list[tuple[str, str]]
    """The id and description of every record with this sequence, given with the first only."""
    repeat: bool
    """Whether an earlier record has the same id and sequence."""
    ambiguous: bool
    """Whether another sequence has the same id."""


class Distinct:
    def __init__(self, chunks: Piles[Protein], scratch: files.PathLike | None) -> None:
        self._chunks, self._scratch = chunks, scratch
        self._count = count = min(len(chunks), MOST_PILES)
        self._by_md5: Piles[tuple[Any, ...]] = Piles(scratch)
        self._marks: Piles[tuple[int, tuple[bool, bool]]] = Piles(scratch)
        self._answers: Piles[tuple[int, tuple[list[Hit], list[Any]]]] = Piles(scratch)
        self.sequences = self.repeats = self.matched = self.locations = 0
        self.ambiguous = Tally()
        by_id: Piles[tuple[Any, ...]] = Piles(scratch)
        for chunk in range(len(chunks)):
            proteins = list(enumerate(chunks.get(chunk)))
            self._by_md5.deal(
                (int(p.md5[:4], 16) * count >> 16, (chunk, at, *p[:4])) for at, p in proteins
            )
            by_id.deal(
                (zlib.crc32(p.id.encode()) % count, (chunk, at, p.id, p.record_md5, p.opens_record))
                for at, p in proteins
            )
            advance(len(proteins))
        for pile in range(count):
            self._marks.deal(self._mark(list(by_id.get(pile))))
        self.ambiguous.warn("Ids that name more than one sequence, told apart by MD5")

    def _mark(self, rows: list[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        firsts = {(name, content): (chunk, at) for chunk, at, name, content, _ in rows[::-1]}
        uses = Counter(name for name, _ in firsts)
        for name in sorted(name for name, count in uses.items() if count > 1):
            self.ambiguous.add(name)
        for chunk, at, name, content, opens_record in rows:
            if any(marks := (firsts[name, content] != (chunk, at), uses[name] > 1)):
                self.repeats += marks[0] and opens_record
                yield chunk, (at, marks)

    def missing(
        self, store: Lookup, libraries: Sequence[Library]
    ) -> list[tuple[Piles[tuple[str, str]], int, int]]:
        """For each library, what the look-up lacks in MD5 order, its number, and its residues."""
        lacking = [Piles[tuple[str, str]](self._scratch) for _ in libraries]
        counts, residues = [0] * len(libraries), [0] * len(libraries)
        for pile in range(self._count):
            sequences = {row[4]: row[5] for row in self._by_md5.get(pile)}
            self.sequences += len(sequences)
            for i, library in enumerate(libraries):
                new = sorted(sequences.keys() - store.known(library.key, list(sequences)))
                lacking[i].put(0, [(md5, sequences[md5]) for md5 in new])
                counts[i] += len(new)
                residues[i] += sum(len(sequences[md5]) for md5 in new)
            advance(len(sequences))
        return list(zip(lacking, counts, residues, strict=True))

    def answer(
        self, store: Lookup, libraries: Sequence[Library]
    ) -> list[tuple[Library, str, str, int]]:
        """Fetch all results. Returns the library, MD5, id and length of each that is absent."""
        absent = []
        for pile in range(self._count):
            places = defaultdict(list)
            titles: dict[str, dict[tuple[str, str], int]] = defaultdict(dict)
            for chunk, at, name, description, md5, sequence in self._by_md5.get(pile):
                places[md5].append((chunk, at))
                titles[md5][name, description] = len(sequence)
            found = [store.hits(library.key, list(places)) for library in libraries]
            answers = []
            for md5, records in places.items():
                for library, known in zip(libraries, found, strict=True):
                    if md5 not in known:
                        lengths = {name: size for (name, _), size in titles[md5].items()}
                        absent += [(library, md5, *pair) for pair in lengths.items()]
                hits = [hit for known in found for hit in known.get(md5, ())]
                self.matched += bool(hits)
                self.locations += len(hits)
                for i, (chunk, at) in enumerate(records):
                    answers.append((chunk, (at, (hits, [] if i else list(titles[md5])))))
            self._answers.deal(answers)
            advance(len(places))
        del self._by_md5
        return absent

    def __iter__(self) -> Iterator[Result]:
        """In input order."""
        for chunk in range(len(self._chunks)):
            answers, marks = dict(self._answers.get(chunk)), dict(self._marks.get(chunk))
            for at, protein in enumerate(self._chunks.get(chunk)):
                yield Result(protein, *answers[at], *marks.get(at, (False, False)))
