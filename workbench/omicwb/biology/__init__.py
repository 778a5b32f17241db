"""Id mapping, tissues, networks and GO enrichment on the tables of a lake.

The result of `map_ids`, `tissue`, `network` or `enrich` has the query behind it as `sql`, which
frames derived from it lack. There is no query for a mapped table, a listing, a network's nodes, a
ranked enrichment or an Arrow result of `map_ids`.
"""

from omicwb.biology.enrichment.analysis import enrich
from omicwb.biology.graphs.components import modules
from omicwb.biology.graphs.propagation import propagate
from omicwb.biology.ids.lists import IdFile
from omicwb.biology.ids.translation import id_types, map_ids, map_table
from omicwb.biology.intervals.analysis import overlap
from omicwb.biology.networks.analysis import network
from omicwb.biology.networks.result import Network
from omicwb.biology.tissues.analysis import list_tissues, tissue
from omicwb.biology.variants import snp

__all__ = [
    "IdFile",
    "Network",
    "enrich",
    "id_types",
    "list_tissues",
    "map_ids",
    "map_table",
    "modules",
    "network",
    "overlap",
    "propagate",
    "snp",
    "tissue",
]
