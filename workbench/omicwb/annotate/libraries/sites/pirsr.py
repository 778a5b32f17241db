"""Keep those hits of the PIR site rules that have the residues which a rule asks for."""
# ruff: noqa: RUF012

import functools
import json
import operator
from typing import Any, NamedTuple

from typing_extensions import override

from omicwb.annotate.analysis import Site, format_sites
from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.libraries.base import Library
from omicwb.annotate.prosite import patterns


class Condition(NamedTuple):
    """A site without its residues, and the pattern that those must match."""

    site: Site
    pattern: patterns.Pattern


def _condition(group: str, position: dict[str, Any]) -> Condition:
    description, label = position["desc"], position["label"]
    (description + label).encode()  # which fails unless both are text
    columns = operator.index(position["hmmStart"]), operator.index(position["hmmEnd"])
    if not 0 < columns[0] <= columns[1]:
        raise ValueError("hmmStart and hmmEnd must be columns, in order")
    site = Site(description, [], label, int(group), *columns)
    return Condition(site, patterns.parse(position["condition"]))


@functools.lru_cache(4)
def rules(table: DataFile) -> dict[str, list[list[Condition]]]:
    """Read the groups of conditions of each model."""
    known, model = {}, "its content"
    try:
        for model, rule in json.loads(table.text()).items():
            groups = sorted(rule["Groups"].items(), key=lambda group: int(group[0]))
            known[model] = [[_condition(name, one) for one in group] for name, group in groups]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise table.damaged(f"{model} is not in the form of PIRSR's rules ({error})") from None
    if not known:
        raise table.damaged("it lists no models")
    return known


def _site(hit: Hit, condition: Condition, protein: str) -> Site | None:
    """Find a site's residues, if they meet its condition."""
    site = condition.site
    start, end = hit.residue_at(site.hmm_start), hit.residue_at(site.hmm_end)
    if start is None or end is None:
        return None
    letters = protein[start - 1 : end]
    if not patterns.is_whole_match(condition.pattern, letters):
        return None
    return site._replace(residues=[(start, end, letters)])


class Pirsr(Library):
    """PIRSR. A domain is kept, however weak, if it meets all the conditions of some group."""

    NAME = "PIRSR"
    FILES = {"models": ("sr_hmm_all",), "rules": ("sr_uru.json",)}
    SEARCH = {"Z": 4000, "domZ": 1, "E": 0.01}  # Z is the size of InterProScan 5's batches
    NEEDS_ALIGNMENT = True
    LAYOUT = "hmmer3-with-sites"
    HAS_DETAILS = True

    @override
    def listing(self) -> tuple[str, list[str]]:
        return "rules", list(rules(self.files["rules"]))

    @override
    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        kept = []
        for hit in hits:
            sites: list[Site] = []
            for group in rules(self.files["rules"]).get(hit.accession, ()):
                found = [site for condition in group if (site := _site(hit, condition, protein))]
                if len(found) == len(group):
                    sites += found
            if sites:
                kept.append(hit._replace(sites=format_sites(sites)))
        return kept
