"""Search NCBIfam, and TIGRFAMs, which it took over."""
# ruff: noqa: RUF012

from typing import Any

from typing_extensions import override

from omicwb.annotate.libraries.base import FIXED_Z, Library


class Ncbifam(Library):
    """NCBIfam, which has trusted cutoffs and no other filter."""

    NAME = "NCBIfam"
    FILES = {"models": ("ncbifam.hmm", "hmm_PGAP.LIB", "*.hmm", "*.LIB")}
    SEARCH = {"Z": FIXED_Z, "bit_cutoffs": "trusted"}

    @override
    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        self.require_cutoff(hmm, "trusted")
        return self.SEARCH


class Tigrfam(Ncbifam):
    """The last release of TIGRFAMs, searched as NCBIfam is."""

    NAME = "TIGRFAM"
    FILES = {"models": ("TIGRFAMs_HMM.LIB", "*.LIB", "*.hmm")}
