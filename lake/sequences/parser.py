"""Drive the FASTA and FASTQ kernel, and put its faults into words."""

import codecs

import numpy as np

from omicwb.errors import InputError
from omicwb.kernels import layout as L
from omicwb.kernels.loader import load

FASTA, FASTQ = b">@"
PHRED_OFFSET = 33

_CAUSES = {
    L.NOT_A_RECORD: "the next record starts with {byte}, not '{marker}'; mend or remove that line",
    L.BAD_TITLE: "a zero byte, the sign of a damaged copy; copy or download the file again",
    L.BAD_LETTER: "{byte} is not a letter or a gap sign; remove any numbers or comments",
    L.BAD_QUALITY: "white space or a non-score in the quality, at {byte}; mend the record",
    L.UNEQUAL_LENGTHS: "the sequence has {length} letters, but its quality has another length;"
    " mend or remove the record",
}


def marker_of(text: bytes) -> int | None:
    """The byte that starts the first record, or None if `text` is blank."""
    start = text.removeprefix(codecs.BOM_UTF8).lstrip()
    return start[0] if start else None


class Parser:
    """Turns blocks of text into `letters[:filled]`: each sequence after a line feed."""

    def __init__(self, name: str, marker: int, mode: int = L.BETWEEN, min_quality: int = 0) -> None:
        self.name, self.marker = name, marker
        self.letters = np.empty(L.PADDING, np.uint8)
        self._parse = load("fastx").parse
        self._floor = min_quality and min_quality + PHRED_OFFSET
        self._state = np.zeros(L.SHORT_RECORD + 1, np.int64)
        self._state[[L.MARKER, L.MODE]] = marker, mode
        self._dropped = 0

    @property
    def mode(self) -> int:
        return int(self._state[L.MODE])

    @property
    def records(self) -> int:
        return int(self._state[L.RECORDS])

    @property
    def symbols(self) -> int:
        return self._dropped + self.filled - self.records

    @property
    def filled(self) -> int:
        return int(self._state[L.FILLED])

    @property
    def ready(self) -> int:
        """The letters that are final. A quality filter holds back the unfinished record."""
        waiting = self._floor and self.mode != L.BETWEEN
        return self.filled - int(self._state[L.LETTERS]) if waiting else self.filled

    def drop(self, count: int) -> None:
        filled = self.filled
        self.letters[: filled - count] = self.letters[count:filled]
        self._state[L.FILLED] = filled - count
        self._dropped += count

    def feed(self, text: bytes | memoryview) -> None:
        filled = self.filled
        if filled + len(text) + L.PADDING > len(self.letters):
            kept = self.letters[:filled]
            self.letters = np.empty(filled * 3 // 2 + len(text) + 1024, np.uint8)
            self.letters[:filled] = kept
        fault = self._parse(np.frombuffer(text, np.uint8), self.letters, self._state, self._floor)
        if fault:
            raise InputError(f"{self._place()}: {self._cause(fault)}")

    def finish(self) -> None:
        """Check that the text ended where a file may end."""
        place = self._place()
        self.feed(b"\n")
        if self.marker == FASTQ and self.mode != L.BETWEEN:
            short = self.mode == L.QUALITY
            raise InputError(
                f"{place}: the file ends inside this record"
                f"{', with its quality shorter than its sequence' * short};"
                " it may be cut short, so copy or download it again"
            )

    def _place(self) -> str:
        line = max(self._state[L.LINE_FEEDS], self._state[L.RETURNS]) + 1
        return f"{self.name}, line {line}, record {max(self.records, 1)}"

    def _cause(self, fault: int) -> str:
        byte = int(self._state[L.CULPRIT])
        printable = 32 <= byte < 127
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
