"""The sequence around a SNP."""

import bisect
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from omicwb.biology.arrays import numbers
from omicwb.biology.ids import lists
from omicwb.biology.sources.options import Names, Place, check_count
from omicwb.biology.sources.tables import Sources, the_only
from omicwb.errors import UsageError
from omicwb.lake.tables.keys import AnyCase

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

MOST_FLANK = 10_000_000
GAP, STRETCH = 1 << 18, 1 << 24  # bases between places that share a read, and in one read
Span = tuple[str, int, int]
_VARIANT = ["snp_id", "chr", "location", "reference", "alt"]
_SCHEMA = pa.schema(
    (name, pa.int64() if name in ("location", "start", "stop") else pa.string())
    for name in ("input", "status", *_VARIANT, "start", "stop", "sequence", "alt_sequence")
)


def _spellings(chromosome: str) -> list[str]:
    """UCSC, Ensembl and RefSeq each name a human chromosome in their own way."""
    name = re.sub("(?i)^chr", "", chromosome)
    if accession := re.fullmatch(r"NC_0000(0[1-9]|1\d|2[0-4])\.\d+", name):
        name = {23: "X", 24: "Y"}.get(int(accession[1]), str(int(accession[1])))
    mitochondrion = name.upper() in ("M", "MT", "NC_012920.1")
    names = ["MT", "M"] if mitochondrion else [name, name.upper()]
    return list(dict.fromkeys([chromosome, *(x + y for y in names for x in ("", "chr", "Chr"))]))


def _near(spans: set[Span]) -> Iterator[list[Span]]:
    """Groups that are cheaper to read whole than one by one."""
    group: list[Span] = []
    for span in sorted(spans):
        if group:
            name, start, _ = group[0]
            if span[0] != name or span[1] > min(group[-1][2] + GAP, start + STRETCH):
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
        ranges = [x.part.properties.get("ranges", {}).get("length") for x in self._table.parts()]
        if not all(ranges):
            sizes = sources.read(self._table, None, ["start", "stop"])
            ranges = [numbers(sizes["stop"]) - numbers(sizes["start"])]
        self._reach = int(max((max(x, default=0) for x in ranges), default=0))

    @cached_property
    def _names(self) -> list[str]:
        return [name for (name,) in self._sources.combinations(self._table, "chr")]

    def read(self, spans: set[Span]) -> dict[Span, str]:
        """From 1, with both ends included. A text stops where its chromosome does."""
        texts = {}
        for group in _near(spans):
            chunks = self._chunks(group[0][0], group[0][1], max(stop for _, _, stop in group))
            starts = [at for at, _ in chunks]
            for name, start, stop in group:
                first = bisect.bisect_left(starts, start - self._reach)
                some = chunks[first : bisect.bisect_right(starts, stop)]
                parts = (text[max(start - at, 0) : stop - at + 1] for at, text in some)
                texts[name, start, stop] = "".join(parts).upper()
        return texts

    def _chunks(self, chromosome: str, start: int, stop: int) -> list[tuple[int, str]]:
        where = {"chr": _spellings(chromosome), "start": slice(start - self._reach, stop)}
        rows = self._sources.read(self._table, where, ["chr", "start", "sequence"]).to_pylist()
        if not rows:
            where["chr"] = [x for x in self._names if chromosome in _spellings(x)]
            rows = self._sources.read(self._table, where, ["chr", "start", "sequence"]).to_pylist()
        name = min((x["chr"] for x in rows), key=lambda x: x != chromosome, default=None)
        return sorted((x["start"], x["sequence"]) for x in rows if x["chr"] == name)


def _span(variant: dict[str, Any], flank: int) -> Span:
    location, size = variant["location"], len(variant.get("reference") or "N")
    return variant["chr"], max(location - flank, 1), location + size - 1 + flank


def _around(texts: dict[Span, str], variant: dict[str, Any], flank: int) -> dict[str, Any]:
    location, reference = variant["location"], (variant.get("reference") or "").upper()
    span = _span(variant, flank)
    start, size, text = span[1], len(reference) or 1, texts[span]
    at = location - start
    if at < 0 or len(text) < at + size:
        return variant | {"status": "outside"}
    found = variant | {"start": start, "stop": start + len(text) - 1, "sequence": text}
    if reference and text[at : at + size] != reference:
        return found | {"status": "mismatch"}
    if re.fullmatch("[ACGTNacgtn]+", variant.get("alt") or ""):
        found["alt_sequence"] = text[:at] + variant["alt"].upper() + text[at + size :]
    return found | {"status": "found", "reference": text[at : at + size]}


def snp(
    lake: Place,
    ids: Any,
    flank: int = 50,
    *,
    taxon: int | None = None,
    tables: Names = None,
    arrow: bool = False,
) -> Any:
    """`flank` bases on each side of each rs id or `chr:position`, on the forward strand.

    Returns a DataFrame with a row for each input and alternative allele. Its `status` is `found`,
    `unknown`, `outside` the genome, or `mismatch` if the genome has another reference allele.
    """
    check_count("flank", flank)
    if flank > MOST_FLANK:
        raise UsageError(f"--flank is {flank:,}, and the limit is {MOST_FLANK:,}")
    sources = Sources(lake, taxon, tables)
    genome, inputs = _Genome(sources), lists.given(ids, lambda words: {}).to_pylist()
    keys = [(x or "").strip() for x in inputs]
    variants: dict[str, list[dict[str, Any]]] = {}
    for key in keys:
        if place := re.fullmatch(r"(.+):(\d[\d,]{0,15})", key):
            variants[key] = [{"chr": place[1], "location": int(place[2].replace(",", ""))}]
    if names := [key for key in keys if key not in variants]:
        for table in sources.need("variants"):
            for row in sources.read(table, {"snp_id": AnyCase(names)}, _VARIANT).to_pylist():
                if row not in (known := variants.setdefault(row["snp_id"].lower(), [])):
                    known.append(row)
    texts = genome.read({_span(x, flank) for known in variants.values() for x in known})
    rows = [
        {"input": text} | (_around(texts, variant, flank) if variant else {"status": "unknown"})
        for text, key in zip(inputs, keys, strict=True)
        for variant in variants.get(key) or variants.get(key.lower()) or [{}]
    ]
    if wrong := sum(row["status"] == "mismatch" for row in rows):
        sources.note(f"{wrong:,} reference alleles are not the genome's; are both of one assembly?")
    return sources.result(pa.Table.from_pylist(rows, _SCHEMA), arrow)
