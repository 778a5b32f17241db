"""Search PANTHER, to the level of the family."""
# ruff: noqa: RUF012

from typing_extensions import override

from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.libraries.base import Library


class Panther(Library):
    """PANTHER, which reports the best domain of the best family."""

    NAME = "PANTHER"
    FILES = {"models": ("binHmm", "*.hmm")}
    SUBFOLDERS = ("famhmm",)
    SEARCH = {"Z": 65_000_000, "domZ": 1, "E": 0.001, "domE": 1e-8, "incdomE": 1e-8}
    LAYOUT = "panther"

    @override
    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        if not (hits := super().filter(hits, protein)):
            return []
        best = max(hits, key=lambda hit: (hit.sequence_score, hit.score))
        family = best.model.split(".")[0]
        return [best._replace(accession=family, model=family, name=None)]
