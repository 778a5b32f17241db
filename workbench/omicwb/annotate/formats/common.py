"""Give what InterProScan's formats write alike."""

import functools
import time

import numpy as np

from omicwb.annotate.analysis import UNCONFIRMED, Match
from omicwb.annotate.annotations import Annotations
from omicwb.version import __version__

VERSION = f"omicwb-{__version__}"


def modes_of(annotations: Annotations) -> dict[str, str]:
    """Give each analysis's mode by its name, or nothing if all are exact."""
    modes = {one.name: "fast" if one.fast else "exact" for one in annotations.libraries}
    return modes if "fast" in modes.values() else {}


def version_of(annotations: Annotations) -> str:
    """Name the program, and its mode unless that was exact."""
    return f"{VERSION} --fast" if modes_of(annotations) else VERSION


def today() -> str:
    """Give the date as InterProScan writes it."""
    return time.strftime("%d-%m-%Y")


@functools.lru_cache(1 << 14)
def java(number: float) -> str:
    """Print a number as Java does: `3.1E-10`, `0.0025`, `46.0`."""
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    return np.format_float_scientific(number, trim="0", exp_digits=1).upper().replace("+", "")


def layouts_of(annotations: Annotations) -> dict[str, str]:
    """Give InterProScan's kind of match for each analysis, by its name."""
    return {analysis.name: analysis.LAYOUT for analysis in annotations.libraries}


def main_score(match: Match, layout: str, absent: str) -> str:
    """Print the one number that TSV and GFF3 have room for: the E-value, or else the score."""
    number = match.sequence_evalue if layout == "panther" else match.evalue
    if number is None:
        number = match.score
    return absent if number is None else java(number)


def status(match: Match) -> str:
    """Give `T` for a true match, or `?` for that of a pattern which nothing could confirm."""
    return "?" if match.level == UNCONFIRMED else "T"


def by_model(matches: list[Match]) -> list[list[Match]]:
    """Group the locations of each model, which InterProScan counts as one match."""
    groups: dict[tuple[str, str, str], list[Match]] = {}
    for match in matches:
        groups.setdefault((match.library, match.accession, match.model), []).append(match)
    return list(groups.values())
