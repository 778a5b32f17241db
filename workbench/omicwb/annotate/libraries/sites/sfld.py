"""Filter SFLD's hits by their catalytic residues, and by the hierarchy of its models."""
# ruff: noqa: RUF012

import functools
import re
from itertools import groupby
from typing import Any, NamedTuple

from typing_extensions import override

from omicwb.annotate.analysis import Site, format_sites
from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.libraries.base import Library

FAMILY = "SFLDF"  # begins the accession of a model at the foot of the hierarchy
_COUNT = "[0-9]{1,6}"


class Rule(NamedTuple):
    """A model's columns, each with its role, and the sets of letters that they may have."""

    columns: list[tuple[int, str]]
    features: list[str]


@functools.lru_cache(4)
def rules(table: DataFile) -> dict[str, Rule]:
    """Read the rule of each accession."""
    known: dict[str, Rule] = {}
    sizes = {}
    rule = None
    for line, text in enumerate(table.text().splitlines(), 1):
        text = " ".join(text.split())
        if not text or text.startswith("#"):
            continue
        if parts := re.fullmatch(rf"ACC (\S+) ({_COUNT}) ({_COUNT})", text):
            rule = known[parts[1]] = Rule([], [])
            sizes[parts[1]] = int(parts[2]), int(parts[3])
        elif rule and (parts := re.fullmatch(rf"SITE ({_COUNT})(?: (.*))?", text)):
            rule.columns.append((int(parts[1]), parts[2] or ""))
        elif rule and (parts := re.fullmatch(r"FEATURE (\S+)", text)):
            rule.features.append(parts[1].upper())
        else:
            raise table.damaged("ACC, SITE or FEATURE is needed, with its values", line)
    for accession, (columns, features) in known.items():
        is_even = all(len(feature) == len(columns) for feature in features)
        if not is_even or sizes[accession] != (len(columns), len(features)):
            raise table.damaged(f"{accession} does not have the sites and features that it counts")
    if not known:
        raise table.damaged("it lists no models")
    return known


@functools.lru_cache(4)
def ancestors(table: DataFile) -> dict[str, set[str]]:
    """Read the models above each model. Each line is a path down from a superfamily."""
    known: dict[str, set[str]] = {}
    for line, path in table.rows():
        if not all(re.fullmatch(r"SFLD[SGF][0-9]{5}", accession) for accession in path):
            raise table.damaged("only SFLD's accessions are allowed", line)
        for depth, accession in enumerate(path):
            known.setdefault(accession, set()).update(path[:depth])
    if not known:
        raise table.damaged("it lists no models")
    return known


def _with_sites(hit: Hit, rule: Rule | None, protein: str) -> Hit | None:
    """Give a hit its sites, or nothing if it lacks their residues."""
    if not rule or not rule.features:
        return hit
    residues = []
    for column, role in rule.columns:
        if (at := hit.residue_at(column)) is None:
            return None
        residues.append((role, (at, at, protein[at - 1])))
    if "".join(letter for _, (_, _, letter) in residues) not in rule.features:
        return None
    roles = groupby(residues, lambda residue: residue[0])
    sites = [Site(role, [place for _, place in same]) for role, same in roles]
    return hit._replace(sites=format_sites(sites))


def by_hierarchy(hits: list[Hit], above: dict[str, set[str]]) -> list[Hit]:
    """Keep the most specific hit at each place, and repeat it for the models above it."""
    specific = [
        hit
        for hit in hits
        if hit.accession.startswith(FAMILY)
        or not any(
            hit.accession in above.get(other.accession, ()) and hit.shared_with(other)
            for other in hits
        )
    ]
    inherited = [
        hit._replace(accession=parent, model=parent, name=None, description=None, sites=None)
        for hit in specific
        for parent in sorted(above.get(hit.accession, ()))
    ]
    kept: list[Hit] = []
    for hit in sorted(specific + inherited, key=lambda hit: (hit.start, -hit.end)):
        if not any(other.accession == hit.accession and other.end >= hit.end for other in kept):
            kept.append(hit)
    return kept


class Sfld(Library):
    """The Structure-Function Linkage Database: superfamilies, groups and families of enzymes."""

    NAME = "SFLD"
    FILES = {
        "models": ("sfld.hmm",),
        "sites": ("sfld_sites.annot",),
        "hierarchy": ("sfld_hierarchy.tsv",),
    }
    SEARCH = {"Z": 378, "bit_cutoffs": "gathering"}
    NEEDS_ALIGNMENT = True
    LAYOUT = "hmmer3-with-sites"
    HAS_DETAILS = True

    @override
    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        self.require_cutoff(hmm, "gathering")
        return self.SEARCH

    @override
    def listing(self) -> tuple[str, list[str]]:
        return "sites", list(rules(self.files["sites"]))

    @override
    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        known = rules(self.files["sites"])
        checked = (_with_sites(hit, known.get(hit.accession), protein) for hit in hits)
        return by_hierarchy([hit for hit in checked if hit], ancestors(self.files["hierarchy"]))
