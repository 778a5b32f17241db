"""Read PROSITE's flat files, in which each line begins with a code of two letters."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from omicwb.annotate.cache import DataFile

_LONGEST_LINE = 1 << 20


class Entry(NamedTuple):
    """One pattern or profile."""

    accession: str
    name: str
    kind: str
    """`PATTERN` or `MATRIX`."""
    lines: dict[str, list[str]]
    """The lines of each code, without it."""

    def text(self, code: str) -> str:
        """Join the lines of one code."""
        return " ".join(self.lines.get(code, ()))

    @property
    def description(self) -> str | None:
        """Its description, without the full stop."""
        return self.text("DE").removesuffix(".") or None


def _lines(source: DataFile) -> Iterator[str]:
    """Read a line at a time, since HAMAP's profiles take about 100 MB."""
    rest = ""
    for text in codecs.iterdecode(source.blocks(), "utf-8-sig", "replace"):
        *lines, rest = (rest + text).split("\n")
        if len(rest) > _LONGEST_LINE:
            raise source.damaged("it is not in PROSITE's format")
        yield from lines
    yield rest


def _entry(source: DataFile, lines: dict[str, list[str]], number: int) -> Entry:
    match lines.get("ID"), lines.get("AC"):
        case [title], [accession] if ";" in title and len(accession.strip("; ").split()) == 1:
            name, _, kind = title.partition(";")
            return Entry(accession.strip("; "), name, kind.strip(" ."), lines)
    raise source.damaged(f"entry {number} needs one ID line and one AC line")


def read_entries(source: DataFile, kind: str) -> Iterator[Entry]:
    """Read the entries of one kind, and refuse a file that has none."""
    lines: dict[str, list[str]] = {}
    accessions: set[str] = set()
    number = 0
    for line in _lines(source):
        if not line.startswith("//"):
            if line.strip():
                lines.setdefault(line[:2], []).append(line[2:].strip())
            continue
        if lines.keys() - {"CC"}:  # a release begins with an entry of comments
            number += 1
            entry = _entry(source, lines, number)
            if entry.kind not in ("PATTERN", "MATRIX", "RULE"):
                raise source.damaged(f"{entry.accession} is neither a PATTERN nor a MATRIX")
            if entry.accession in accessions:
                raise source.damaged(f"it has {entry.accession} twice")
            if entry.kind == kind:
                accessions.add(entry.accession)
                yield entry
        lines = {}
    if lines:
        raise source.damaged(
            "it is cut short or not in PROSITE's format, as it does not end in `//`"
        )
    if not accessions:
        raise source.damaged(f"it has no entry of the type {kind}")
