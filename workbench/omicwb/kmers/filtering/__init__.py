"""Keep, drop, trim or mask reads by their k-mers in a table.

`read_filter` has the filter, and `positions` prints the count at each position of a sequence.
"""

from typing import TYPE_CHECKING

from omicwb.lazy import on_first_use

if TYPE_CHECKING:
    from omicwb.kmers.filtering.read_filter import Filtered

__all__ = ["Filtered"]
__getattr__, __dir__ = on_first_use(__name__, __all__, {"Filtered": "read_filter"})
