"""Filter Pfam's hits to one domain for each residue, unless one family nests in the other."""
# ruff: noqa: RUF012

import functools
import re
from typing import Any, NamedTuple

from typing_extensions import override

from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.libraries.base import FIXED_Z, Library
from omicwb.annotate.spans import size

SHORTEST = 8  # residues


class Family(NamedTuple):
    """What Pfam's `.dat` file says about a family."""

    clan: str | None = None
    guests: frozenset[str] = frozenset()
    """The families that may sit inside this one."""


@functools.lru_cache(4)
def families(dat: DataFile) -> dict[str, Family]:
    """Read the clan and the nested families of each accession."""
    records: list[dict[str, list[str]]] = [{}]
    for tag, value in re.findall(r"(?m)^(?:#=GF[ \t]+(ID|AC|CL|NE)[ \t]+(\S+)|//)", dat.text()):
        if tag:
            records[-1].setdefault(tag, []).append(value)
        else:
            records.append({})
    unfinished = records.pop()
    if unfinished or not records or not all({"ID", "AC"} <= record.keys() for record in records):
        raise dat.damaged("it is cut short, or is not Pfam's file of `#=GF` records")
    accessions = {record["ID"][0]: record["AC"][0].split(".")[0] for record in records}
    return {
        accessions[record["ID"][0]]: Family(
            record["CL"][0] if "CL" in record else None,
            frozenset(accessions[name] for name in record.get("NE", ()) if name in accessions),
        )
        for record in records
    }


class Pfam(Library):
    """Pfam, searched with its gathering cutoffs."""

    NAME = "Pfam"
    FILES = {
        "models": ("pfam_a.hmm", "Pfam-A.hmm", "*.hmm"),
        "dat": ("pfam_a.dat", "Pfam-A.hmm.dat", "*.dat"),
    }
    OPTIONS = {"overlap": ("current", "clan")}
    SEARCH = {"Z": FIXED_Z, "bit_cutoffs": "gathering"}

    @override
    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        self.require_cutoff(hmm, "gathering")
        return self.SEARCH

    @override
    def listing(self) -> tuple[str, list[str]]:
        return "dat", list(families(self.files["dat"]))

    @override
    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        known, by_clan = families(self.files["dat"]), self.options["overlap"] == "clan"
        family = {hit.accession: known.get(hit.accession, Family()) for hit in hits}

        def hosts(outer: Hit, inner: Hit) -> bool:
            return inner.accession in family[outer.accession].guests

        def clash(one: Hit, other: Hit) -> bool:
            shared = one.shared_with(other)
            if not shared:
                return False
            nested = hosts(one, other) or hosts(other, one)
            if by_clan:
                clan = family[one.accession].clan
                return not nested and clan is not None and clan == family[other.accession].clan
            return not (nested and shared == min(one.length, other.length))

        kept: list[Hit] = []
        for hit in sorted(hits, key=_best_first):
            long_enough = by_clan or hit.length >= SHORTEST
            if hit.included and long_enough and not any(clash(hit, other) for other in kept):
                kept.append(hit)
        kept.sort(key=lambda hit: (hit.start, hit.end))
        reported = []
        for host in kept:
            guests = [guest for guest in kept if guest is not host and hosts(host, guest)]
            if remainder := _around(host, guests, by_clan):
                reported.append(remainder)
        return reported


def _best_first(hit: Hit) -> tuple[float, ...]:
    return hit.evalue, -hit.score, -hit.length, hit.start, hit.end


def _around(host: Hit, guests: list[Hit], by_clan: bool) -> Hit | None:
    """Cut the guests out of a domain. Only the clan rule lets one trim an end of its host."""
    spans, at, end = [], host.start, host.end
    for guest in guests:
        if at < guest.start and guest.end < end:
            spans.append((at, guest.start - 1))
            at = guest.end + 1
        elif by_clan and guest.start <= at <= guest.end < end:
            at = guest.end + 1
        elif by_clan and at < guest.start <= end <= guest.end:
            end = guest.start - 1
    spans.append((at, end))
    if by_clan:
        spans = [span for span in spans if size(span) >= SHORTEST]
    return host.covering(spans) if spans else None
