"""Read text dumps: `KMER count` lines from KMC or Jellyfish, or `>count` and `KMER`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from omicwb.errors import InputError
from omicwb.kernels import rules as R
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.spec import ALPHABETS, Spec
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences import blocks
from omicwb.lake.readers.sequences.sources import Source

HEAD_BYTES = 1 << 16
EDGE_BYTES = 1 << 12
MOST_TITLE_LINES = 10
_GAP = rb'[ \t,;"]'
_LETTERS = {"dna": rb"([ACGTUN]+)", "protein": rb"([A-Z]+)"}


@dataclass(frozen=True)
class Dump:
    """A file whose first row is `start` bytes into its text."""

    source: Source
    k: int
    fasta: bool
    start: int

    @classmethod
    def of(cls, source: Source, head: bytes, alphabet: str) -> "Dump | None":
        """From the first of its text. A file with no rows has no k, and gives None."""
        at, titles = len(head) - len(blocks.unmarked(source.name, head)), []
        row = re.compile(rb"%s*%s%s+\d" % (_GAP, _LETTERS[alphabet], _GAP), re.I)
        record, damaged = re.compile(rb">\d+\s+%s\s" % _LETTERS[alphabet], re.I), list[int]()
        for line in head[at:].splitlines(keepends=True):
            if found := row.match(line) or record.match(head + b"\n", at):
                if len(found[1]) > ALPHABETS[alphabet].largest_k:
                    break
                # So is a first row with a wrong letter or count, which only k tells from a title.
                if near := re.search(rb"(?m)^[^\s#]{%d} +\S*\d\S*\s*$" % len(found[1]), head[:at]):
                    damaged.append(near.start())
                return cls(source, len(found[1]), line.startswith(b">"), min([at, *damaged]))
            titles += [line] * (not re.fullmatch(rb"%s*(#.*)?\s*" % _GAP, line))
            # What starts like a row, but is none, is damage and not a title.
            damaged += [at] * bool(re.match(rb'>|"?[ACGT]{5}|[^#].*[\t,;]"?\d+"?\s*$', line, re.I))
            if len(titles) > MOST_TITLE_LINES:
                break
            at += len(line)
        else:
            if not damaged and len(titles) < 2 and not re.search(rb"\d", b"".join(titles)):
                return None
        raise InputError(
            f"{source.name} is neither KFF nor a dump of {alphabet} k-mers, whose rows are `KMER"
            " count`, or `>count` and `KMER`. Dump a KMC or Jellyfish database with its own tools"
            + ", and give --alphabet protein for proteins"
            * (alphabet == "dna")
        )

    def _edge(self, text: bytes) -> int:
        """Where the last row starts that has a line end before it in `text`, or 0."""
        marker = b">" * self.fasta
        return 1 + max(text.rfind(b"\n" + marker), text.rfind(b"\r" + marker, 0, -1))

    def ranges(self, size: int) -> list[tuple[int, int | None]]:
        """Byte ranges of whole rows, if the file is not compressed."""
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
        state, held, skip = np.zeros(R.LINES + 1, np.int64), b"", 0 if start else self.start
        settings = spec.k, self.fasta, strand, spec.letter_codes
        with (
            files.explained(f"read {self.source.name}", kind=InputError),
            blocks.Raw(self.source, start, stop, report=True) as raw,
        ):
            stream = blocks.plain(raw, block_bytes) if start else blocks.whole(raw, block_bytes)
            head = blocks.take(stream, skip)
            state[R.LINES] = head.count(b"\n", 0, skip)
            for block in chain(filter(None, [head[skip:]]), stream, [b""]):
                text = held + (block or b"\n")
                end = self._edge(text) if block else len(text)
                if not end and len(text) > 16 * HEAD_BYTES:
                    raise self._fault(R.BAD_KMER, text, start, int(state[R.LINES]))
                out, held = Rows.blank(spec, end // (spec.k + 2)), text[end:]
                whole = np.frombuffer(text, np.uint8, end)
                parse = spec.kernels("reading").parse_dump
                if fault := parse(whole, *settings, out.stored, out.counts, state):
                    raise self._fault(fault, text[state[R.AT] : end], start, int(state[R.LINES]))
                yield out[: state[R.ROWS]]

    def _fault(self, fault: int, text: bytes, start: int, lines: int) -> InputError:
        with blocks.Raw(self.source, 0, start) as raw:
            lines += sum(block.count(b"\n") for block in blocks.plain(raw, 1 << 20))
        cause = {
            R.BAD_KMER: f"is not a {self.k}-mer like those before it; mend or remove the line",
            R.BAD_COUNT: "has no count at its end, as one whole number below 2^63; mend the line",
            R.NOT_CANONICAL: "is not canonical. Give --no-canonical if one strand was counted, as"
            " Jellyfish does without -C, or --canonical to add up both strands",
        }[fault]
        line = re.split(rb"[\r\n]", text[: self.k + 40])[0].decode("latin-1")
        return InputError(f"{self.source.name}, line {lines + 1}: {line!a} {cause}")
