"""Search AntiFam, whose models find spurious proteins."""
# ruff: noqa: RUF012

from typing import Any

from typing_extensions import override

from omicwb.annotate.libraries.base import Library


class Antifam(Library):
    """AntiFam, which has gathering cutoffs and no other filter."""

    NAME = "AntiFam"
    FILES = {"models": ("AntiFam.hmm",)}
    SEARCH = {"bit_cutoffs": "gathering"}

    @override
    def search_options(self, hmm: Any, models: int) -> dict[str, Any]:
        self.require_cutoff(hmm, "gathering")
        return self.SEARCH | {"Z": models}
