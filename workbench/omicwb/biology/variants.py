"""Find the sequence around a SNP."""

import bisect
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.biology.arrays import numbers
from omicwb.biology.ids import lists
from omicwb.biology.sources.options import Names, Place, check_count
from omicwb.biology.sources.tables import Sources, the_only
from omicwb.errors import UsageError
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables.keys import AnyCase

MOST_FLANK = 10_000_000
GAP, STRETCH = 1 << 18, 1 << 24  # bases between places that share a read, and in one read
_VARIANT = ["snp_id", "chr", "location", "reference", "alt"]
_SCHEMA = pa.schema(
    (name, pa.int64() if name in ("location", "start", "stop") else pa.string())
    for name in ("input", "status", *_VARIANT, "start", "stop", "sequence", "alt_sequence")
)


class _Span(NamedTuple):
    """Bases of a chromosome, counted from 1, with both ends included."""

    chromosome: str
    start: int
    stop: int


class _Chunk(NamedTuple):
    """A row of a genome table."""

    start: int
    sequence: str


def _spellings(chromosome: str) -> list[str]:
    """List the names that UCSC, Ensembl and RefSeq may have for a human chromosome."""
    name = re.sub("(?i)^chr", "", chromosome)
    if accession := re.fullmatch(r"NC_0000(0[1-9]|1\d|2[0-4])\.\d+", name):
        name = {23: "X", 24: "Y"}.get(int(accession[1]), str(int(accession[1])))
    mitochondrion = name.upper() in ("M", "MT", "NC_012920.1")
    names = ["MT", "M"] if mitochondrion else [name, name.upper()]
    prefixed = [prefix + name for name in names for prefix in ("", "chr", "Chr")]
    return list(dict.fromkeys([chromosome, *prefixed]))


def _near(spans: set[_Span]) -> Iterator[list[_Span]]:
    """Group the spans that are cheaper to read together than one by one."""
    group: list[_Span] = []
    for span in sorted(spans):
        if group:
            limit = min(group[-1].stop + GAP, group[0].start + STRETCH)
            if span.chromosome != group[0].chromosome or span.start > limit:
                yield group
                group = []
        group.append(span)
    if group:
        yield group


class _Genome:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._table: LakeTable = the_only(sources.need("genome"), "a genome")
        # A chunk that starts further before a place than its own length cannot reach it.
        ranges = [
            file.part.properties.get("ranges", {}).get("length") for file in self._table.parts()
        ]
        if not all(ranges):
            sizes = sources.read(self._table, None, ["start", "stop"])
            ranges = [numbers(sizes["stop"]) - numbers(sizes["start"])]
        self._reach = int(max((max(lengths, default=0) for lengths in ranges), default=0))

    @cached_property
    def _names(self) -> list[str]:
        return [name for (name,) in self._sources.combinations(self._table, "chr")]

    def read(self, spans: set[_Span]) -> dict[_Span, str]:
        """Read the bases of some spans. A text stops where its chromosome does."""
        texts = {}
        for group in _near(spans):
            chunks = self._chunks(*group[0]._replace(stop=max(span.stop for span in group)))
            starts = [chunk.start for chunk in chunks]
            for span in group:
                first = bisect.bisect_left(starts, span.start - self._reach)
                last = bisect.bisect_right(starts, span.stop)
                parts = [
                    sequence[max(span.start - start, 0) : span.stop - start + 1]
                    for start, sequence in chunks[first:last]
                ]
                texts[span] = "".join(parts).upper()
        return texts

    def _chunks(self, chromosome: str, start: int, stop: int) -> list[_Chunk]:
        where = {"chr": _spellings(chromosome), "start": slice(start - self._reach, stop)}
        rows = self._sources.read(self._table, where, ["chr", "start", "sequence"]).to_pylist()
        if not rows:
            where["chr"] = [name for name in self._names if chromosome in _spellings(name)]
            rows = self._sources.read(self._table, where, ["chr", "start", "sequence"]).to_pylist()
        names = [row["chr"] for row in rows]
        stored = chromosome if chromosome in names or not names else names[0]
        return sorted(_Chunk(row["start"], row["sequence"]) for row in rows if row["chr"] == stored)


def _span(variant: dict[str, Any], flank: int) -> _Span:
    location, size = variant["location"], len(variant.get("reference") or "N")
    return _Span(variant["chr"], max(location - flank, 1), location + size - 1 + flank)


def _around(texts: dict[_Span, str], variant: dict[str, Any], flank: int) -> dict[str, Any]:
    location, reference = variant["location"], (variant.get("reference") or "").upper()
    span = _span(variant, flank)
    start, text = span.start, texts[span]
    size = len(reference) or 1
    at = location - start
    if at < 0 or len(text) < at + size:
        return variant | {"status": "outside"}
    row = variant | {"start": start, "stop": start + len(text) - 1, "sequence": text}
    if reference and text[at : at + size] != reference:
        return row | {"status": "mismatch"}
    if re.fullmatch("[ACGTNacgtn]+", variant.get("alt") or ""):
        row["alt_sequence"] = text[:at] + variant["alt"].upper() + text[at + size :]
    return row | {"status": "found", "reference": text[at : at + size]}


def snp(
    lake: Place,
    ids: Any,
    flank: int = 50,
    *,
    taxon: int | None = None,
    tables: Names = None,
    arrow: bool = False,
) -> Any:
    """Find `flank` bases on each side of each rs id or `chr:position`, on the forward strand.

    Returns a DataFrame with a row for each input and alternative allele. Its `status` is `found`,
    `unknown`, `outside` the genome, or `mismatch` if the genome has another reference allele.
    """
    check_count("flank", flank)
    if flank > MOST_FLANK:
        raise UsageError(f"--flank is {flank:,}, and the limit is {MOST_FLANK:,}")
    sources = Sources(lake, taxon, tables)
    genome = _Genome(sources)
    inputs = lists.given(ids, lambda words: {}).to_pylist()
    keys = [(text or "").strip() for text in inputs]
    variants: dict[str, list[dict[str, Any]]] = {}
    for key in keys:
        if place := re.fullmatch(r"(.+):(\d[\d,]{0,15})", key):
            variants[key] = [{"chr": place[1], "location": int(place[2].replace(",", ""))}]
    if names := [key for key in keys if key not in variants]:
        for table in sources.need("variants"):
            for row in sources.read(table, {"snp_id": AnyCase(names)}, _VARIANT).to_pylist():
                known = variants.setdefault(row["snp_id"].lower(), [])
                if row not in known:
                    known.append(row)
    texts = genome.read({_span(one, flank) for known in variants.values() for one in known})
    rows = []
    for text, key in zip(inputs, keys, strict=True):
        alleles = variants.get(key) or variants.get(key.lower())
        if alleles:
            rows += [{"input": text} | _around(texts, variant, flank) for variant in alleles]
        else:
            rows.append({"input": text, "status": "unknown"})
    if wrong := sum(row["status"] == "mismatch" for row in rows):
        sources.note(f"{wrong:,} reference alleles are not the genome's; are both of one assembly?")
    return sources.result(pa.Table.from_pylist(rows, _SCHEMA), arrow)
