"""Drive the FASTA and FASTQ kernel, and put its faults into words."""

import codecs
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.kernels import layout as L
from omicwb.kernels.loader import load
from omicwb.lake.readers.sequences.qualities import ScoreRange

FASTA, FASTQ = b">@"
_RECORD_BYTES = 16  # of offsets

_CAUSES = {
    L.NOT_A_RECORD: "the next record starts with {byte}, not '{marker}'; mend or remove that line",
    L.BAD_TITLE: "a zero byte, the sign of a damaged copy; copy or download the file again",
    L.BAD_LETTER: "{byte} is not a letter or a gap sign; remove any numbers or comments",
    L.BAD_QUALITY: "white space or a non-score in the quality, at {byte}; mend the record",
    L.UNEQUAL_LENGTHS: "the sequence has {length} letters, but its quality has another length;"
    " mend or remove the record",
}


def marker_of(text: bytes) -> int | None:
    """Find the byte that starts the first record, or None if `text` is blank."""
    start = text.removeprefix(codecs.BOM_UTF8).lstrip()
    return start[0] if start else None


def _with_room(array: NDArray[Any], used: int, more: int) -> NDArray[Any]:
    """Give an array with room for `more` after its `used` items, copying only if need be."""
    if used + more + L.PADDING <= len(array):
        return array
    larger = np.empty(used * 3 // 2 + more + 1024, array.dtype)
    larger[:used] = array[:used]
    return larger


class Parser:
    """Turns blocks of text into `letters[:filled]`: each sequence after a line feed.

    With a `floor`, a letter whose quality byte is lower becomes `*`.
    """

    def __init__(self, name: str, marker: int, mode: int = L.BETWEEN, floor: int = 0) -> None:
        self.name, self.marker = name, marker
        self.letters = np.empty(L.PADDING, np.uint8)
        self._kernels = load("fastx")
        self._floor = floor
        self._state = np.zeros(L.HIGHEST_SCORE + 1, np.int64)
        self._state[[L.MARKER, L.MODE]] = marker, mode
        self._dropped = 0

    @property
    def mode(self) -> int:
        """Which part of a record the parser is in."""
        return int(self._state[L.MODE])

    @property
    def records(self) -> int:
        """The number of records begun."""
        return int(self._state[L.RECORDS])

    @property
    def symbols(self) -> int:
        """The number of letters read, with those that were dropped."""
        return self._dropped + self.filled - self.records

    @property
    def filled(self) -> int:
        """The number of bytes in use in `letters`."""
        return int(self._state[L.FILLED])

    @property
    def ready(self) -> int:
        """The letters that are final. A quality filter holds back the unfinished record."""
        waiting = self._floor and self.mode != L.BETWEEN
        return self.filled - int(self._state[L.LETTERS]) if waiting else self.filled

    @property
    def score_range(self) -> ScoreRange:
        """The range of the qualities since `forget_scores`, if there is a floor."""
        return ScoreRange(int(self._state[L.LOWEST_SCORE]), int(self._state[L.HIGHEST_SCORE]))

    def forget_scores(self) -> None:
        """Start a new range of qualities."""
        self._state[[L.LOWEST_SCORE, L.HIGHEST_SCORE]] = 0

    def drop(self, count: int) -> None:
        """Remove the first `count` bytes of `letters`, once they have been used."""
        filled = self.filled
        self.letters[: filled - count] = self.letters[count:filled]
        self._state[L.FILLED] = filled - count
        self._dropped += count

    def _parse(self, text: NDArray[np.uint8]) -> int:
        return self._kernels.parse(text, self.letters, self._state, self._floor)

    def feed(self, text: bytes | memoryview) -> None:
        """Parse the next block of text, which may end anywhere."""
        self.letters = _with_room(self.letters, self.filled, len(text))
        if fault := self._parse(np.frombuffer(text, np.uint8)):
            raise InputError(f"{self._place()}: {self._cause(fault)}")

    def finish(self) -> None:
        """Check that the text ended where a file may end."""
        place = self._place()
        self.feed(b"\n")
        if self.marker == FASTQ and self.mode != L.BETWEEN:
            is_short = self.mode == L.QUALITY
            detail = ", with its quality shorter than its sequence" if is_short else ""
            raise InputError(
                f"{place}: the file ends inside this record{detail};"
                " it may be cut short, so copy or download it again"
            )

    def _place(self) -> str:
        line = max(self._state[L.LINE_FEEDS], self._state[L.RETURNS]) + 1
        return f"{self.name}, line {line}, record {max(self.records, 1)}"

    def _cause(self, fault: int) -> str:
        byte = int(self._state[L.CULPRIT])
        printable = ord(" ") <= byte <= ord("~")
        ran_on = self._state[L.SHORT_RECORD] == self.records > 0
        if fault == L.UNEQUAL_LENGTHS or (ran_on and printable):
            cause = _CAUSES[L.UNEQUAL_LENGTHS]
        elif byte == 0:
            cause = _CAUSES[L.BAD_TITLE]
        elif fault == L.BAD_LETTER and byte in (FASTA, FASTQ):
            cause = "{byte} inside a sequence; a line or a line break is missing before it"
        else:
            cause = _CAUSES[fault]
        shown = repr(chr(byte)) if printable else f"byte 0x{byte:02x}"
        return cause.format(byte=shown, marker=chr(self.marker), length=self._state[L.LETTERS])


class WholeParser(Parser):
    """Keeps titles and qualities too. `take` hands over the records that are complete."""

    def __init__(self, name: str, marker: int, room: int) -> None:
        super().__init__(name, marker)
        self._room = room
        self.letters, self._titles, self._scores = (np.empty(room, np.uint8) for _ in range(3))
        # The counts of records and of title bytes, then where each title and sequence starts.
        self._starts = np.zeros(2, np.int64)

    @property
    def size(self) -> int:
        """The bytes held, counting some for each record so that empty ones add up too."""
        records, title_bytes = self._starts[:2].tolist()
        columns = 2 if self.marker == FASTQ else 1
        return int(self.filled * columns + title_bytes + records * _RECORD_BYTES)

    def _parse(self, text: NDArray[np.uint8]) -> int:
        records, title_bytes = self._starts[:2]
        self._titles = _with_room(self._titles, title_bytes, len(text))
        self._starts = _with_room(self._starts, 2 * records + 2, len(text) + 2)
        if self.marker == FASTQ:
            self._scores = _with_room(self._scores, self.filled, len(text))
        return self._kernels.parse_whole(
            text, self.letters, self._state, self._titles, self._scores, self._starts
        )

    def _place(self) -> str:
        records, end = self._starts[:2]
        title = self._titles[self._starts[2 * records] : end][:80] if records else self._titles[:0]
        words = title.tobytes().decode(errors="replace").split()
        named = words and words[0].isprintable() and self.mode != L.BETWEEN
        return super()._place() + (f", {words[0]}" if named else "")

    @property
    def unfinished_letters(self) -> int:
        """The letters held of the record that is still being read."""
        records = self._starts[0]
        if not records or self.mode == L.BETWEEN:
            return 0
        return self.filled - int(self._starts[2 * records + 1])

    def take(
        self, final: bool, overlap: int | None = None
    ) -> list[tuple[NDArray[np.int64], NDArray[np.uint8]]]:
        """Hand over the offsets and bytes of titles, sequences and any qualities.

        With an `overlap`, the unfinished record is given too, and goes on from that many letters
        before its end.
        """
        records, title_bytes = self._starts[:2]
        ends = np.append(self._starts[2 : 2 * records + 2], (title_bytes, self.filled))
        unfinished = int(records > 0 and not final and self.mode != L.BETWEEN)
        done = records - unfinished if overlap is None else records
        if not done:
            return []
        title_ends, letter_ends = ends[: 2 * done + 2].reshape(-1, 2).T.copy()
        columns = [(title_ends, self._titles), (letter_ends, self.letters)]
        if self.marker == FASTQ:
            columns.append((letter_ends, self._scores))
        titles = slice(title_ends[records - unfinished], title_bytes)
        letters = slice(letter_ends[-1] - (overlap or 0), self.filled)
        self._titles, self.letters, self._scores = (
            _with_room(rest, len(rest), self._room)
            for rest in (self._titles[titles], self.letters[letters], self._scores[letters])
        )
        self._starts[:4] = unfinished, titles.stop - titles.start, 0, 0
        self._state[L.FILLED] = letters.stop - letters.start
        return columns
