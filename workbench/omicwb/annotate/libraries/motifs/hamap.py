"""Search HAMAP: its HMMs choose the candidates, and its generalised profiles decide."""
# ruff: noqa: RUF012

from collections.abc import Sequence

from typing_extensions import override

from omicwb.annotate.analysis import Match
from omicwb.annotate.libraries.base import Library
from omicwb.annotate.libraries.motifs.prosite_profiles import profile_matches
from omicwb.annotate.prosite.index import ProfileIndex


class Hamap(Library):
    """HAMAP, whose profiles describe whole proteins."""

    NAME = "Hamap"
    FILES = {"models": ("hamap.hmm.lib",), "profiles": ("hamap.prf", "profiles/*.prf")}
    SEARCH = {"Z": 1, "domZ": 1, "E": 100, "domE": 100}  # all that passes HMMER's filters
    LAYOUT = "profilescan"
    HAS_DETAILS = True

    @override
    def annotate(self, proteins: Sequence[str]) -> list[list[Match]]:
        index = ProfileIndex(self.files["profiles"])
        found: list[list[Match]] = []
        for protein, hits in zip(proteins, self.raw_hits(proteins), strict=True):
            found.append([])
            for model in dict.fromkeys(hit.model for hit in hits):
                if (profile := index.profiles.get(model)) is None:
                    raise self.files["profiles"].damaged(f"it lacks the profile {model}")
                found[-1] += profile_matches(self.name, profile, index.scores(profile), protein)
        return found
