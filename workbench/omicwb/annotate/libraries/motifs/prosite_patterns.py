"""Search PROSITE's patterns, and confirm their matches with its mini-profiles."""
# ruff: noqa: RUF012

import functools
from collections.abc import Sequence

from typing_extensions import override

from omicwb.annotate.analysis import CONFIRMED, UNCONFIRMED, Match
from omicwb.annotate.cache import DataFile
from omicwb.annotate.libraries.base import MemberDatabase
from omicwb.annotate.prosite import patterns
from omicwb.annotate.prosite.aligner import align
from omicwb.annotate.prosite.entries import Entry, read_entries
from omicwb.annotate.prosite.index import ProfileIndex
from omicwb.annotate.prosite.patterns import Pattern
from omicwb.clusters.progress import advance


@functools.lru_cache(4)
def patterns_in(source: DataFile) -> list[tuple[Entry, Pattern]]:
    """Read the patterns, except those that are flagged because they match nearly everywhere."""
    found = []
    for entry in read_entries(source, "PATTERN"):
        if "/SKIP-FLAG=TRUE" not in entry.text("CC"):
            try:
                found.append((entry, patterns.parse(entry.text("PA"))))
            except ValueError as error:
                raise source.damaged(f"{entry.accession}: {error}") from None
    return found


def _is_confirmed(matches: list[Match], protein: str, evaluator: ProfileIndex) -> bool:
    """Tell whether the pattern's mini-profile has a hit around any of its matches."""
    profile = evaluator.profiles.get(matches[0].accession.replace("PS", "MP", 1))
    if profile is None:
        return False
    hits = align(profile, evaluator.scores(profile), protein, profile.weak_cutoff)
    return any(hit.start <= one.start and one.end <= hit.end for hit in hits for one in matches)


class PrositePatterns(MemberDatabase):
    """PROSITE's patterns. Without the file of mini-profiles, every match is kept, unconfirmed."""

    NAME = "ProSitePatterns"
    FILES = {"patterns": ("prosite_patterns.dat", "prosite.dat"), "evaluator": ("evaluator.dat",)}
    OPTIONAL = ("evaluator",)
    BATCH_RESIDUES = 300_000
    LAYOUT = "patternscan"
    HAS_DETAILS = True

    @override
    def annotate(self, proteins: Sequence[str]) -> list[list[Match]]:
        evaluator = ProfileIndex(self.files["evaluator"]) if "evaluator" in self.files else None
        level = CONFIRMED if evaluator else UNCONFIRMED
        text = patterns.Text(proteins)
        found: list[list[Match]] = [[] for _ in proteins]
        for entry, pattern in patterns_in(self.files["patterns"]):
            names = self.name, entry.accession, entry.accession, entry.name, entry.description
            for number in text.proteins_with(pattern):
                protein = proteins[number]
                matches = [
                    Match(*names, start, end, alignment=alignment, level=level)
                    for start, end, alignment in patterns.matches(pattern, protein)
                ]
                if matches and (not evaluator or _is_confirmed(matches, protein, evaluator)):
                    found[number] += matches
            advance(0)
        advance(sum(map(len, proteins)))
        return found
