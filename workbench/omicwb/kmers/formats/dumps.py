"""Read text dumps: `KMER count` lines from KMC or Jellyfish, or `>count` and `KMER`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from omicwb.errors import InputError
from omicwb.kernels import rules
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.spec import ALPHABETS, Spec
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences import blocks
from omicwb.lake.readers.sequences.sources import Source

HEAD_BYTES = 1 << 16
EDGE_BYTES = 1 << 12
MOST_TITLE_LINES = 10
LONGEST_LINE = 1 << 20
_GAP = rb'[ \t,;"]'
_LETTERS = {"dna": rb"([ACGTUN]+)", "protein": rb"([A-Z]+)"}
_BLANK_OR_COMMENT = re.compile(rb"%s*(#.*)?\s*" % _GAP)
_LIKE_A_ROW = re.compile(rb'>|"?[ACGT]{5}|[^#].*[\t,;]"?\d+"?\s*$', re.I)


@dataclass(frozen=True)
class Dump:
    """A file whose first row is `start` bytes into its text."""

    source: Source
    k: int
    fasta: bool
    start: int

    @classmethod
    def of(cls, source: Source, head: bytes, alphabet: str) -> "Dump | None":
        """Find the first row in the `head` of a file's text. A file with no rows gives None."""
        row = re.compile(rb"%s*%s%s+\d" % (_GAP, _LETTERS[alphabet], _GAP), re.I)
        record = re.compile(rb">\d+\s+%s\s" % _LETTERS[alphabet], re.I)
        at = len(head) - len(blocks.unmarked(source.name, head))
        titles = []
        # What looks like a row, but is none, is damage. Reading starts there, and so reports it.
        damaged: list[int] = []
        for line in head[at:].splitlines(keepends=True):
            if first_row := row.match(line) or record.match(head + b"\n", at):
                k = len(first_row[1])
                if k > ALPHABETS[alphabet].largest_k:
                    break
                # Only k tells a first row with a wrong letter or count from a title.
                if near := re.search(rb"(?m)^[^\s#]{%d} +\S*\d\S*\s*$" % k, head[:at]):
                    damaged.append(near.start())
                return cls(source, k, line.startswith(b">"), min([at, *damaged]))
            if not _BLANK_OR_COMMENT.fullmatch(line):
                titles.append(line)
            if _LIKE_A_ROW.match(line):
                damaged.append(at)
            if len(titles) > MOST_TITLE_LINES:
                break
            at += len(line)
        else:
            if not damaged and len(titles) < 2 and not re.search(rb"\d", b"".join(titles)):
                return None
        hint = ", and give --alphabet protein for proteins" if alphabet == "dna" else ""
        raise InputError(
            f"{source.name} is neither KFF nor a dump of {alphabet} k-mers, whose rows are `KMER"
            " count`, or `>count` and `KMER`. Dump a KMC or Jellyfish database with its own tools"
            + hint
        )

    def _edge(self, text: bytes) -> int:
        """Find where the last row starts that has a line end before it in `text`, or give 0."""
        marker = b">" if self.fasta else b""
        return 1 + max(text.rfind(b"\n" + marker), text.rfind(b"\r" + marker, 0, -1))

    def ranges(self, size: int) -> list[tuple[int, int | None]]:
        """Cut the file into byte ranges of whole rows, unless it is compressed."""
        cuts = {0}
        with blocks.Raw(self.source) as raw:
            end = 0 if blocks.codec_of(raw.head) else (self.source.size or 0) - EDGE_BYTES
        for cut in range(self.start + size, end, size):
            with blocks.Raw(self.source, cut, cut + EDGE_BYTES) as raw:
                if edge := self._edge(raw.read(EDGE_BYTES)):
                    cuts.add(cut + edge)
        starts = sorted(cuts)
        return list(zip(starts, [*starts[1:], None], strict=True))

    def rows(
        self, spec: Spec, strand: int, block_bytes: int, start: int, stop: int | None
    ) -> Iterator[Rows]:
        """Parse the rows of a byte range, a block at a time."""
        parse = spec.kernels("reading").parse_dump
        state = np.zeros(rules.LINES + 1, np.int64)
        held = b""
        skip = 0 if start else self.start
        settings = spec.k, self.fasta, strand, spec.letter_codes
        with (
            files.explained(f"read {self.source.name}", kind=InputError),
            blocks.Raw(self.source, start, stop, report=True) as raw,
        ):
            codec = None if start else blocks.codec_of(raw.head)
            stream = blocks.inflate(raw, codec, block_bytes)
            head = blocks.take(stream, skip)
            state[rules.LINES] = head.count(b"\n", 0, skip)
            for block in chain(filter(None, [head[skip:]]), stream, [b""]):
                text = held + (block or b"\n")
                end = self._edge(text) if block else len(text)
                if not end and len(text) > LONGEST_LINE:
                    raise self._fault(rules.BAD_KMER, text, start, int(state[rules.LINES]))
                held = text[end:]
                out = Rows.blank(spec, end // (spec.k + 2))  # a row has a gap and a digit too
                whole = np.frombuffer(text, np.uint8, end)
                if fault := parse(whole, *settings, out.stored, out.counts, state):
                    rest = text[state[rules.AT] : end]
                    raise self._fault(fault, rest, start, int(state[rules.LINES]))
                yield out[: state[rules.ROWS]]

    def _fault(self, fault: int, text: bytes, start: int, lines: int) -> InputError:
        with blocks.Raw(self.source, 0, start) as raw:
            lines += sum(block.count(b"\n") for block in blocks.inflate(raw, None, 1 << 20))
        cause = {
            rules.BAD_KMER: f"is not a {self.k}-mer like those before it; mend or remove the line",
            rules.BAD_COUNT: "has no count at its end, as one whole number below 2^63;"
            " mend the line",
            rules.NOT_CANONICAL: "is not canonical. Give --no-canonical if one strand was counted,"
            " as Jellyfish does without -C, or --canonical to add up both strands",
        }[fault]
        line = re.split(rb"[\r\n]", text[: self.k + 40])[0].decode("latin-1")
        return InputError(f"{self.source.name}, line {lines + 1}: {line!a} {cause}")
