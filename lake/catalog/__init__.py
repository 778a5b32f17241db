"""Find a lake's objects by name, and commit them under the rules of their zones.

Other packages also use `writer` (one commit), `revisions` (commits in quick succession),
`pending_loads` (loads that are not finished), `lineage` (what rows were made from) and `timings`
(the polystore's measured times).
"""

from typing import TYPE_CHECKING

from omicwb.lazy import on_first_use

if TYPE_CHECKING:
    from omicwb.lake.catalog.tables import Catalog, MissingTableError, Taxon

__all__ = ["Catalog", "MissingTableError", "Taxon"]
__getattr__, __dir__ = on_first_use(__name__, __all__, dict.fromkeys(__all__, "tables"))
