"""SMART: HMMER2, the licensed thresholds if they are there, and the rule for kinases."""
# ruff: noqa: RUF012

import functools
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm import hmmer2
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.libraries.base import Library, finite
from omicwb.errors import InputError

EVALUE = 0.01
LAX_EVALUE = 3000  # at this Z, what hmmpfam's default lets through for all of SMART
KINASES = {"SM00219": "HRD[LIV][AR]..N", "SM00220": "D[LIVM]K..N"}


class Threshold(NamedTuple):
    domain: str
    family: str
    size: float
    mu: float
    slope: float
    cutoff: float
    domain_cutoff: float
    repeats: float

    def evalue(self, score: float) -> float:
        gumbel = -math.expm1(-math.exp(min(-self.slope * (score - self.mu), 700)))
        return self.size * min(1 / (1 + 2 ** min(score, 1000)), gumbel)


@functools.lru_cache(4)
def thresholds(table: DataFile) -> dict[str, Threshold]:
    found = {}
    for line, (accession, *fields) in table.rows():
        if accession.lower() == "acc":
            continue
        try:
            domain, family, *numbers, _, in_family, repeats, repeat_cut = fields
            size, mu, slope, cutoff = map(finite, numbers)
            limits = [finite(repeat_cut)] if repeat_cut != "-" else []
            limit = min(limits + [cutoff] * (in_family != "-"), default=math.inf)
            least = 0 if repeats == "-" else finite(repeats)
        except ValueError:
            raise table.damaged("11 columns are needed, with `-` for none", line) from None
        found[accession] = Threshold(domain, family, size, mu, slope, cutoff, limit, least)
    return found


@functools.lru_cache(4)
def siblings(table: DataFile) -> dict[str, tuple[str, str, int]]:
    """For each domain name: its family, `merge` or `split`, and its priority."""
    rows = (x for _, x in table.rows("|") if len(x) == 4 and re.fullmatch(r"\d{1,9}", x[3]))
    return {domain: (family, rule, int(priority)) for family, domain, rule, priority in rows}


class Smart(Library):
    NAME = "SMART"
    FILES = {
        "models": ("smart.HMMs", "*.HMMs", "*.hmm"),
        "thresholds": ("THRESHOLDS", "*THRESHOLDS"),
        "overlapping": ("overlapping", "*overlapping"),
    }
    OPTIONAL = ("thresholds", "overlapping")
    SEARCH = {"Z": 350_000}
    BATCH_RESIDUES = 30_000
    LAYOUT = "hmmer2"

    def __post_init__(self) -> None:
        if len(self.files) == 2:
            raise InputError(
                f"SMART needs both THRESHOLDS and overlapping beside {self.files['models']},"
                " or neither"
            )

    def engine(self) -> str:
        return hmmer2.version()

    def search(self, proteins: Sequence[str]) -> list[list[Hit]]:
        return hmmer2.search(self, proteins, LAX_EVALUE if "thresholds" in self.files else EVALUE)

    def listing(self) -> tuple[str, list[str]]:
        return "thresholds", list(thresholds(self.files["thresholds"])) if len(
            self.files
        ) > 1 else []

    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        if "thresholds" in self.files:
            known = thresholds(self.files["thresholds"])
            hits = self._without_rivals(_significant(hits, known), known)
        if KINASES.keys() <= {hit.accession for hit in hits}:
            hits = [hit for hit in hits if re.search(KINASES.get(hit.accession, ""), protein)]
        return hits

    def _without_rivals(self, hits: list[Hit], known: dict[str, Threshold]) -> list[Hit]:
        listed = siblings(self.files["overlapping"])
        rules = {x: listed[known[x].domain] for x in known if known[x].domain in listed}
        heads = {threshold.domain: accession for accession, threshold in known.items()}
        free = [hit for hit in hits if hit.model not in rules or hit.model in KINASES]
        kept: list[Hit] = []
        for hit in sorted((x for x in hits if x not in free), key=lambda x: x.sequence_evalue):
            family, rule, priority = rules[hit.model]
            rivals = [x for x in kept if rules[x.model][0] == family and x.shared_with(hit) > 10]
            if rivals and rule == "merge":
                head = heads.get(family, rivals[0].accession)
                if head != rivals[0].accession:
                    merged = rivals[0]._replace(accession=head, name=family, description=None)
                    kept[kept.index(rivals[0])] = merged
            elif all(priority < rules[rival.model][2] for rival in rivals):
                kept = [*(other for other in kept if other not in rivals), hit]
        return free + kept


def _significant(hits: list[Hit], known: dict[str, Threshold]) -> list[Hit]:
    """A model that has no threshold is judged as it would be without the licensed files."""
    kept = []
    for hit in hits:
        if (threshold := known.get(hit.model)) is None:
            kept += [hit] * (hit.sequence_evalue <= EVALUE)
            continue
        whole, own = threshold.evalue(hit.sequence_score), threshold.evalue(hit.score)
        if whole < threshold.cutoff and own <= threshold.domain_cutoff:
            whole, own = float(f"{whole:.2g}"), float(f"{own:.2g}")
            kept.append(hit._replace(sequence_evalue=whole, evalue=own))
    counts = Counter(hit.model for hit in kept)
    return [x for x in kept if x.model not in known or counts[x.model] >= known[x.model].repeats]
