"""Search any file of HMMER3 protein models."""
# ruff: noqa: RUF012

from typing import Any

from typing_extensions import override

from omicwb.annotate.libraries.base import Library
from omicwb.errors import UsageError

EVALUE = 1e-5


class Own(Library):
    """A user's models. By default a gathering cutoff decides, or a trusted one, or E-values."""

    FILES = {"models": ()}
    OPTIONS = {"cutoff": ("auto", "gathering", "trusted", "noise"), "evalue": float, "z": float}

    @override
    def __post_init__(self) -> None:
        if self.options["cutoff"] != "auto" and self.options["evalue"]:
            raise UsageError(f"{self.name} takes the option cutoff or evalue, but not both")

    @override
    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        cutoff, evalue, z = self.options["cutoff"], self.options["evalue"], self.options["z"]
        if cutoff != "auto":
            self.require_cutoff(hmm, cutoff)
        elif not evalue:
            present = [kind for kind in ("gathering", "trusted") if getattr(hmm.cutoffs, kind)]
            cutoff = present[0] if present else "auto"
        if cutoff != "auto":
            return {"Z": z or models, "bit_cutoffs": cutoff}
        # With domZ equal to Z, the limit is on a domain's independent E-value.
        limits = dict.fromkeys(("E", "domE", "incE", "incdomE"), evalue or EVALUE)
        return {"Z": z or models, "domZ": z or models, **limits}
