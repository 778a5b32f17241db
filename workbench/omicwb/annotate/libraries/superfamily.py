"""Filter SUPERFAMILY's hits to the best for each region."""
# ruff: noqa: RUF012

import functools
from collections import Counter
from dataclasses import dataclass

from typing_extensions import override

from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit, aligned_spans
from omicwb.annotate.libraries.base import Library
from omicwb.annotate.spans import joined, mask, size

CUTOFF = 1e-4
MOST_OVERLAP = 0.35  # of a hit's residues, which better hits may have taken
LEAST_GAP = 25  # residues that part two fragments
SHORTEST = 6  # residues in a fragment


@functools.lru_cache(4)
def models(table: DataFile) -> tuple[dict[str, tuple[str, str]], Counter[str]]:
    """Read each model's superfamily and its name, and count each superfamily's models."""
    known = {}
    for line, fields in table.rows("\t"):
        if len(fields) < 5:
            raise table.damaged("five columns parted by tabs are needed", line)
        known[fields[0]] = f"SSF{fields[1]}", fields[4]
    return known, Counter(accession for accession, _ in known.values())


@dataclass
class _Region:
    hit: Hit
    residues: int
    support: int = 1
    contested: bool = False


class Superfamily(Library):
    """SUPERFAMILY, where other models of its superfamily make a hit surer."""

    NAME = "SUPERFAMILY"
    FILES = {"models": ("hmmlib_1.75", "hmmlib", "*.hmm"), "table": ("model.tab",)}
    SEARCH = {"Z": 15_438, "domZ": 1, "E": 10}
    NEEDS_ALIGNMENT = True
    LAYOUT = "superfamilyhmmer3"

    @override
    def listing(self) -> tuple[str, list[str]]:
        return "table", list(models(self.files["table"])[0])

    @override
    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        known, sizes = models(self.files["table"])
        regions: list[_Region] = []
        for hit in sorted(hits, key=lambda hit: (hit.evalue, -hit.score)):
            if (model := hit.name or hit.model) not in known:
                raise self.files["table"].damaged(f"it lacks the model {model}")
            accession, name = known[model]
            hit = hit._replace(accession=accession, model=model, name=name)
            residues = mask(aligned_spans(hit))
            shared = [(region.residues & residues).bit_count() for region in regions]
            if sum(shared) > MOST_OVERLAP * residues.bit_count():
                rival = regions[shared.index(max(shared))]
                rival.contested |= rival.hit.accession != hit.accession
                rival.support += not rival.contested
            elif hit.evalue <= CUTOFF * len(known) / len(sizes):
                regions.append(_Region(hit, residues))
        kept = []
        for region in regions:
            hit, support = region.hit, min(region.support, len(known))
            weight = sizes[hit.accession] * len(sizes) / (len(known) - support + 1) / support
            evalue = float(f"{hit.evalue * weight:.3g}")
            spans = [
                span for span in joined(aligned_spans(hit), LEAST_GAP) if size(span) >= SHORTEST
            ]
            if spans and evalue <= CUTOFF:
                hit = hit._replace(evalue=evalue, sequence_evalue=evalue, description=hit.name)
                kept.append(hit.covering(spans))
        return kept
