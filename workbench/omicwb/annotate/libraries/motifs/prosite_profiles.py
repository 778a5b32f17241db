"""Search PROSITE's generalised profiles."""
# ruff: noqa: RUF012

from collections.abc import Sequence

from typing_extensions import override

from omicwb.annotate.analysis import Match
from omicwb.annotate.libraries.base import MemberDatabase
from omicwb.annotate.prosite.aligner import align
from omicwb.annotate.prosite.index import ProfileIndex
from omicwb.annotate.prosite.profiles import Profile, Scores
from omicwb.annotate.prosite.screen import LANES, Screen
from omicwb.clusters.progress import advance


def profile_matches(library: str, profile: Profile, scores: Scores, protein: str) -> list[Match]:
    """Find the matches that reach a profile's cutoff, with their normalised scores."""
    names = library, profile.accession, profile.accession, profile.name, profile.description
    return [
        Match(*names, start, end, score=profile.normalised(raw_score), alignment=text)
        for start, end, raw_score, text in align(profile, scores, protein, profile.cutoff)
    ]


class PrositeProfiles(MemberDatabase):
    """PROSITE's profiles, except those that are flagged because they match too often."""

    NAME = "ProSiteProfiles"
    FILES = {
        "profiles": ("prosite_profiles.dat", "prosite_profiles/*.prf", "prosite.dat"),
        "skipped": ("skip_flagged_profiles.txt",),
    }
    OPTIONAL = ("skipped",)
    BATCH_RESIDUES = 200_000
    LAYOUT = "profilescan"
    HAS_DETAILS = True

    @override
    def annotate(self, proteins: Sequence[str]) -> list[list[Match]]:
        index, screen = ProfileIndex(self.files["profiles"]), Screen(proteins)
        skipped = set(self.files["skipped"].text().split() if "skipped" in self.files else ())
        wanted = [one for one in index.profiles.values() if one.accession not in skipped]
        wanted.sort(key=lambda profile: -profile.length)  # so that a group's lanes end evenly
        residues = sum(map(len, proteins))
        found: list[list[Match]] = [[] for _ in proteins]
        for first in range(0, len(wanted), LANES):
            group = wanted[first : first + LANES]
            tables = [index.scores(profile) for profile in group]
            passing = screen.passing(tables, [profile.cutoff for profile in group])
            for profile, scores, numbers in zip(group, tables, passing, strict=True):
                for number in numbers:
                    found[number] += profile_matches(self.name, profile, scores, proteins[number])
            done = first + len(group)
            advance(residues * done // len(wanted) - residues * first // len(wanted))
        return found
