"""What InterProScan's formats write alike."""

import functools
import time
from typing import TYPE_CHECKING

import numpy as np

import omicwb

if TYPE_CHECKING:
    from omicwb.annotate.hmm.hits import Hit
    from omicwb.annotate.results import Matches

VERSION = f"omicwb-{omicwb.__version__}"


def today() -> str:
    return time.strftime("%d-%m-%Y")


@functools.lru_cache(1 << 14)
def java(number: float) -> str:
    """A number as Java prints it: `3.1E-10`, `0.0025`, `46.0`."""
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    return np.format_float_scientific(number, trim="0", exp_digits=1).upper().replace("+", "")


def scored_by_sequence(matches: "Matches") -> set[str]:
    """The libraries whose one score in TSV and GFF3 is the whole sequence's E-value."""
    return {library.name for library in matches.libraries if library.LAYOUT == "panther"}


def by_match(hits: list["Hit"]) -> list[list["Hit"]]:
    """A match is one model, with all its locations."""
    matches: dict[tuple[str, ...], list[Hit]] = {}
    for hit in hits:
        matches.setdefault(hit[:3], []).append(hit)
    return list(matches.values())
