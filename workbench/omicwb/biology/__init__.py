"""Id mapping, tissues, networks and GO enrichment on the tables of a lake."""

from omicwb.biology.enrichment import enrich
from omicwb.biology.graphs import Network
from omicwb.biology.lists import IdFile
from omicwb.biology.networks import network
from omicwb.biology.tissues import list_tissues, tissue
from omicwb.biology.translation import id_types, map_ids, map_table
from omicwb.biology.variants import snp

__all__ = [
    "IdFile",
    "Network",
    "enrich",
    "id_types",
    "list_tissues",
    "map_ids",
    "map_table",
    "network",
    "snp",
    "tissue",
]
