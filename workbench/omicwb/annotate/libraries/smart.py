"""Search SMART with HMMER2, and apply its licensed thresholds and its rule for kinases."""
# ruff: noqa: RUF012

import functools
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from typing_extensions import override

from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm import hmmer2
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.libraries.base import Library, NotInstalledError, finite
from omicwb.errors import InputError

EVALUE = 0.01
LAX_EVALUE = 3000  # at this Z, what hmmpfam's default lets through for all of SMART
MOST_OVERLAP = 10  # residues that hits of one family may share
KINASES = {"SM00219": "HRD[LIV][AR]..N", "SM00220": "D[LIVM]K..N"}


class Threshold(NamedTuple):
    """One model's line in the file THRESHOLDS."""

    domain: str
    family: str
    size: float
    mu: float
    slope: float
    cutoff: float
    domain_cutoff: float
    repeats: float

    def evalue(self, score: float) -> float:
        """Work out SMART's own E-value for a score. The limits only prevent overflow."""
        gumbel = -math.expm1(-math.exp(min(-self.slope * (score - self.mu), 700)))
        return self.size * min(1 / (1 + 2 ** min(score, 1000)), gumbel)


@functools.lru_cache(4)
def thresholds(table: DataFile) -> dict[str, Threshold]:
    """Read the thresholds of each accession."""
    known = {}
    for line, (accession, *fields) in table.rows():
        if accession.lower() == "acc":
            continue
        try:
            domain, family, *numbers, _, in_family, repeats, repeat_cut = fields
            size, mu, slope, cutoff = map(finite, numbers)
            limits = [finite(repeat_cut)] if repeat_cut != "-" else []
            if in_family != "-":
                limits.append(cutoff)
            limit = min(limits, default=math.inf)
            least = 0 if repeats == "-" else finite(repeats)
        except ValueError:
            raise table.damaged("11 columns are needed, with `-` for none", line) from None
        known[accession] = Threshold(domain, family, size, mu, slope, cutoff, limit, least)
    return known


class Sibling(NamedTuple):
    """A domain's line in the file `overlapping`. Its rule is `merge` or `split`."""

    family: str
    rule: str
    priority: int


@functools.lru_cache(4)
def siblings(table: DataFile) -> dict[str, Sibling]:
    """Read the rule for overlaps of each domain name."""
    rules = {}
    for _, fields in table.rows("|"):
        match fields:
            case [family, domain, rule, priority] if re.fullmatch(r"\d{1,9}", priority):
                rules[domain] = Sibling(family, rule, int(priority))
    return rules


class Smart(Library):
    """SMART, whose models are HMMER2's."""

    NAME = "SMART"
    FILES = {
        "models": ("smart.HMMs", "*.HMMs", "hmmer2/*.hmm", "*.hmm"),
        "thresholds": ("THRESHOLDS", "*THRESHOLDS"),
        "overlapping": ("overlapping", "*overlapping"),
    }
    OPTIONAL = ("thresholds", "overlapping")
    SEARCH = {"Z": 350_000}
    BATCH_RESIDUES = 30_000
    LAYOUT = "hmmer2"

    @override
    def __post_init__(self) -> None:
        if ("thresholds" in self.files) != ("overlapping" in self.files):
            raise InputError(
                f"SMART needs both THRESHOLDS and overlapping beside {self.files['models']},"
                " or neither"
            )

    @override
    def in_fast_mode(self) -> "Smart":
        return self  # the prefilter is for HMMER3

    @override
    def engine(self) -> str:
        try:
            return hmmer2.version()
        except InputError as error:
            raise NotInstalledError(str(error)) from None

    @override
    def search(self, proteins: Sequence[str]) -> list[list[Hit]]:
        return hmmer2.search(self, proteins, LAX_EVALUE if "thresholds" in self.files else EVALUE)

    @override
    def listing(self) -> tuple[str, list[str]]:
        if "thresholds" not in self.files:
            return super().listing()
        return "thresholds", list(thresholds(self.files["thresholds"]))

    @override
    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        if "thresholds" in self.files:
            known = thresholds(self.files["thresholds"])
            hits = self._without_rivals(_significant(hits, known), known)
        if KINASES.keys() <= {hit.accession for hit in hits}:
            hits = [hit for hit in hits if re.search(KINASES.get(hit.accession, ""), protein)]
        return hits

    def _without_rivals(self, hits: list[Hit], known: dict[str, Threshold]) -> list[Hit]:
        """Merge, or choose among, the overlapping hits of one family's models."""
        listed = siblings(self.files["overlapping"])
        rules = {
            model: listed[threshold.domain]
            for model, threshold in known.items()
            if threshold.domain in listed
        }
        heads = {threshold.domain: accession for accession, threshold in known.items()}
        free = [hit for hit in hits if hit.model not in rules or hit.model in KINASES]
        kept: list[Hit] = []
        contested = [hit for hit in hits if hit not in free]
        for hit in sorted(contested, key=lambda hit: hit.sequence_evalue):
            family, rule, priority = rules[hit.model]
            rivals = [
                other
                for other in kept
                if rules[other.model].family == family and other.shared_with(hit) > MOST_OVERLAP
            ]
            if rivals and rule == "merge":
                head = heads.get(family, rivals[0].accession)
                if head != rivals[0].accession:
                    merged = rivals[0]._replace(accession=head, name=family, description=None)
                    kept[kept.index(rivals[0])] = merged
            elif all(priority < rules[rival.model].priority for rival in rivals):
                kept = [*(other for other in kept if other not in rivals), hit]
        return free + kept


def _significant(hits: list[Hit], known: dict[str, Threshold]) -> list[Hit]:
    """Apply the thresholds. A model with none is judged as without the licensed files."""
    kept = []
    for hit in hits:
        if (threshold := known.get(hit.model)) is None:
            if hit.sequence_evalue <= EVALUE:
                kept.append(hit)
            continue
        whole, own = threshold.evalue(hit.sequence_score), threshold.evalue(hit.score)
        if whole < threshold.cutoff and own <= threshold.domain_cutoff:
            whole, own = float(f"{whole:.2g}"), float(f"{own:.2g}")
            kept.append(hit._replace(sequence_evalue=whole, evalue=own))
    counts = Counter(hit.model for hit in kept)
    return [
        hit
        for hit in kept
        if hit.model not in known or counts[hit.model] >= known[hit.model].repeats
    ]
