"""NCBIfam, and TIGRFAMs, which it took over: trusted cutoffs, and no other filter."""
# ruff: noqa: RUF012

from typing import Any

from omicwb.annotate.libraries.base import FIXED_Z, Library


class Ncbifam(Library):
    NAME = "NCBIfam"
    FILES = {"models": ("ncbifam.hmm", "hmm_PGAP.LIB", "*.hmm", "*.LIB")}
    SEARCH = {"Z": FIXED_Z, "bit_cutoffs": "trusted"}

    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        self.require_cutoff(hmm, "trusted")
        return self.SEARCH


class Tigrfam(Ncbifam):
    NAME = "TIGRFAM"
    FILES = {"models": ("TIGRFAMs_HMM.LIB", "*.LIB", "*.hmm")}
