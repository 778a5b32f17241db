"""Pfam: gathering cutoffs, then one domain to a residue, unless one family nests in the other."""
# ruff: noqa: RUF012

import functools
import re
from typing import Any, NamedTuple

from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.libraries.base import FIXED_Z, Library

SHORTEST = 8


class Family(NamedTuple):
    clan: str | None = None
    guests: frozenset[str] = frozenset()
    """The families that may sit inside this one."""


@functools.lru_cache(4)
def families(dat: DataFile) -> dict[str, Family]:
    records: list[dict[str, list[str]]] = [{}]
    for tag, value in re.findall(r"(?m)^(?:#=GF[ \t]+(ID|AC|CL|NE)[ \t]+(\S+)|//)", dat.text()):
        records[-1].setdefault(tag, []).append(value) if tag else records.append({})
    if records.pop() or not records or not all("ID" in x and "AC" in x for x in records):
        raise dat.damaged("it is cut short, or is not Pfam's file of `#=GF` records")
    accessions = {record["ID"][0]: record["AC"][0].split(".")[0] for record in records}
    return {
        accessions[record["ID"][0]]: Family(
            record["CL"][0] if "CL" in record else None,
            frozenset(accessions[x] for x in record.get("NE", ()) if x in accessions),
        )
        for record in records
    }


class Pfam(Library):
    NAME = "Pfam"
    FILES = {
        "models": ("pfam_a.hmm", "Pfam-A.hmm", "*.hmm"),
        "dat": ("pfam_a.dat", "Pfam-A.hmm.dat", "*.dat"),
    }
    OPTIONS = {"overlap": ("current", "clan")}
    SEARCH = {"Z": FIXED_Z, "bit_cutoffs": "gathering"}

    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        self.require_cutoff(hmm, "gathering")
        return self.SEARCH

    def listing(self) -> tuple[str, list[str]]:
        return "dat", list(families(self.files["dat"]))

    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        known, by_clan = families(self.files["dat"]), self.options["overlap"] == "clan"
        family = {hit.accession: known.get(hit.accession, Family()) for hit in hits}

        def hosts(outer: Hit, inner: Hit) -> bool:
            return inner.accession in family[outer.accession].guests

        def clash(a: Hit, b: Hit) -> bool:
            nested, clan = hosts(a, b) or hosts(b, a), family[a.accession].clan
            if not (shared := a.shared_with(b)):
                return False
            if by_clan:
                return not nested and clan is not None and clan == family[b.accession].clan
            return not (nested and shared == min(a.length, b.length))

        kept: list[Hit] = []
        for hit in sorted(hits, key=lambda x: (x.evalue, -x.score, -x.length, x.start, x.end)):
            long_enough = by_clan or hit.length >= SHORTEST
            if hit.included and long_enough and not any(clash(hit, other) for other in kept):
                kept.append(hit)
        kept.sort(key=lambda hit: (hit.start, hit.end))
        split = (_around(x, [y for y in kept if y is not x and hosts(x, y)], by_clan) for x in kept)
        return list(filter(None, split))


def _around(host: Hit, guests: list[Hit], by_clan: bool) -> Hit | None:
    """What is left of a domain. Only the clan rule lets a guest trim an end of its host."""
    spans, at, end = [], host.start, host.end
    for guest in guests:
        if at < guest.start and guest.end < end:
            spans.append((at, guest.start - 1))
            at = guest.end + 1
        elif by_clan and guest.start <= at <= guest.end < end:
            at = guest.end + 1
        elif by_clan and at < guest.start <= end <= guest.end:
            end = guest.start - 1
    spans = [(a, b) for a, b in [*spans, (at, end)] if not by_clan or b - a + 1 >= SHORTEST]
    return host.covering(spans) if spans else None
