"""Filter PIRSF's hits to at most one family that spans the protein, and one subfamily."""
# ruff: noqa: RUF012

import functools
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from typing_extensions import override

from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.libraries.base import Library, finite

LEAST_COVERAGE = 0.8  # of the protein, by a family's match
LEAST_COLUMNS = 0.67  # of the model, for each residue of the match
MOST_DEVIATIONS = 3.5  # of the protein's length from the family's
LEAST_TOLERANCE = 50  # residues by which those may always differ


class Family(NamedTuple):
    """What `pirsf.dat` says about a family: its members' usual length, and its least score."""

    description: str
    parent: str | None
    length: float
    deviation: float
    least_score: float


@functools.lru_cache(4)
def families(dat: DataFile) -> dict[str, Family]:
    """Read the family of each accession."""
    rows = list(dat.rows())
    lines = [words for _, words in rows]
    # A record begins with `>ACCESSION`, or with `>ACCESSION child: ACCESSION...`.
    heads = {at: words[0][1:] for at, words in enumerate(lines) if words[0].startswith(">")}
    parents = {child: accession for at, accession in heads.items() for child in lines[at][2:]}
    known = {}
    for at, end in pairwise([*heads, len(lines)]):
        accession = heads[at]
        try:
            *name, numbers = (words for words in lines[at + 1 : end] if words[0] != "BLAST:")
            length, deviation, least, _, _ = map(finite, numbers)
        except ValueError:
            raise dat.damaged(f"{accession} lacks its five numbers", rows[at][0]) from None
        description = " ".join(word for words in name for word in words)
        known[accession] = Family(description, parents.get(accession), length, deviation, least)
    if not known:
        raise dat.damaged("it lists no families")
    return known


def _merged(domains: list[Hit]) -> Hit:
    """Merge domains into one. An end moves only if it moves alike in protein and model."""
    first = last = domains[0]
    for domain in domains:
        if domain.start < first.start and domain.hmm_start < first.hmm_start:
            first = domain
        if domain.end > last.end and domain.hmm_end > last.hmm_end:
            last = domain
    return first._replace(
        end=last.end,
        hmm_end=last.hmm_end,
        envelope_end=last.envelope_end,
        score=round(sum(domain.score for domain in domains), 1),
        evalue=min(domain.evalue for domain in domains),
    )


class Pirsf(Library):
    """PIRSF, whose families describe whole proteins."""

    NAME = "PIRSF"
    FILES = {"models": ("sf_hmm_all", "*.hmm"), "dat": ("pirsf.dat", "*.dat")}
    OPTIONS = {"style": ("5", "6"), "z": float}
    SEARCH = {"E": 0.01, "domZ": 1}

    @override
    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        return self.SEARCH | {"Z": self.options["z"] or len(families(self.files["dat"]))}

    @override
    def listing(self) -> tuple[str, list[str]]:
        return "dat", list(families(self.files["dat"]))

    @override
    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        known = families(self.files["dat"])
        models = groupby(super().filter(hits, protein), lambda hit: hit.accession)
        merged = {accession: _merged(list(domains)) for accession, domains in models}
        if missing := merged.keys() - known.keys():
            raise self.files["dat"].damaged(f"it lacks the model {min(missing)}")

        def spans_protein(hit: Hit) -> bool:
            family = known[hit.accession]
            usual = abs(len(protein) - family.length) < max(
                MOST_DEVIATIONS * family.deviation, LEAST_TOLERANCE
            )
            return family.parent is None and usual and hit.length / len(protein) >= LEAST_COVERAGE

        passing = [
            hit
            for hit in sorted(merged.values(), key=lambda hit: -hit.score)
            if hit.columns / hit.length > LEAST_COLUMNS
            and hit.score >= known[hit.accession].least_score
        ]
        kept = [hit for hit in passing if spans_protein(hit)][:1]
        parents = {hit.accession for hit in kept} or merged
        for hit in passing:
            if (parent := known[hit.accession].parent) and parent in parents:
                kept = [merged[parent], hit]
                break
        if self.options["style"] == "5":  # as the releases of InterProScan 5 report a location
            kept = [hit.covering([hit.envelope]) for hit in kept]
        else:
            kept = [hit._replace(evalue=hit.sequence_evalue) for hit in kept]
        return [hit._replace(description=known[hit.accession].description) for hit in kept]
