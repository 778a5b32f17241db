"""Search CATH's functional families, within the superfamilies that Gene3D finds in a protein."""
# ruff: noqa: RUF012

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from typing_extensions import override

from omicwb.annotate.analysis import Match
from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.libraries import gene3d
from omicwb.annotate.libraries.base import Library
from omicwb.annotate.libraries.gene3d import Gene3d

_PREFIX = "G3DSA:"


@functools.lru_cache(4)
def descriptions(table: DataFile) -> dict[str, str]:
    """Read the description of each model."""
    return {model: " ".join(rest) for _, (model, *rest) in table.rows("\t")}


@functools.lru_cache(4)
def superfamilies(tree: DataFile) -> dict[str, DataFile]:
    """Give the file of each of Gene3D's accessions: `3/40/50/1170.hmm` is G3DSA:3.40.50.1170."""
    return {
        _PREFIX + ".".join(part.url.split("/")[-4:]).partition(".hmm")[0]: part
        for part in tree.parts
    }


class _Families(Library):
    """The functional families of one superfamily."""

    SEARCH = {"Z": Gene3d.SEARCH["Z"], "bit_cutoffs": "trusted"}
    NEEDS_ALIGNMENT = True

    @override
    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        self.require_cutoff(hmm, "trusted")
        return self.SEARCH


class Funfam(Gene3d):
    """FunFam. It searches Gene3D first, and so needs those files too."""

    NAME = "FunFam"
    FILES = {"families": ("[0-9]/*/*/*.hmm",), "names": ("names.tsv",), **Gene3d.FILES}
    OPTIONAL = ("names", *Gene3d.OPTIONAL)
    # The first is InterProScan 5's, the last leads from there to Gene3D, and the others are 6's.
    SUBFOLDERS = ("models", "funfam", "gene3d", "../gene3d", "../../gene3d/{release}")
    FILTER_VERSION = 1 + Gene3d.FILTER_VERSION  # so that raising either changes the key
    LAYOUT = "funfamhmmer3"

    def _named(self, hit: Hit) -> Hit:
        known = descriptions(self.files["names"]) if "names" in self.files else {}
        accession = _PREFIX + hit.model.replace("-", ":")
        return hit._replace(accession=accession, name=None, description=known.get(hit.model))

    @override
    def annotate(self, proteins: Sequence[str]) -> list[list[Match]]:
        from omicwb.annotate.hmm import hmmer3  # which loads pyhmmer

        known = superfamilies(self.files["families"])
        members: dict[str, list[int]] = defaultdict(list)
        for number, domains in enumerate(super().annotate(proteins)):
            for accession in sorted({domain.accession for domain in domains} & known.keys()):
                members[accession].append(number)
        hits: list[list[Hit]] = [[] for _ in proteins]
        for accession, numbers in sorted(members.items()):
            families = _Families(self.name, {"models": known[accession]}, {}, fast=self.fast)
            found = hmmer3.search(families, [proteins[one] for one in numbers], counted=False)
            for number, own in zip(numbers, found, strict=True):
                hits[number] += sorted(own, key=lambda hit: (hit.model, hit.start))
        return [
            [
                self._named(hit).as_match()
                for hit in gene3d.resolve(own)
                if hit.evalue <= gene3d.EVALUE
            ]
            for own in hits
        ]
