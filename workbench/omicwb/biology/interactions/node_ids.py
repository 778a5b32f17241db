"""Give the ends of stored edges the one type of id that a network's nodes have."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import (
    Index,
    Mask,
    among,
    codes,
    concat,
    flattened,
    mask,
    pairs,
    repeated,
    replaced,
    texts,
    whole,
)
from omicwb.biology.ids.links import GENE_TYPES, HUBS
from omicwb.biology.ids.mapping import Converted, Mapper
from omicwb.biology.spelling import SECONDARY

NODE_TYPES = ["uniprot", "ensembl_protein", "string_protein", "entrez", "ensembl_gene", "symbol"]
"""The types that are mapped to each other, the best for nodes first."""
_UPPER_CASE = "uniprot", "ensembl_protein", "ensembl_gene"  # which Sherlock stores in lower case
_JOINED_SYMBOLS = r"^[A-Z][^_]+(_[A-Z][^_]+)+$"


def complexes_marked(ends: pa.Table) -> pa.Table:
    """Give the `id_type` complex to symbols joined by underscores, as OmniPath writes one."""
    is_complex = mask(pc.match_substring_regex(ends["id"], _JOINED_SYMBOLS))
    is_complex &= mask(pc.equal(ends["id_type"], "symbol"))
    return replaced(ends, id_type=pc.if_else(is_complex, "complex", ends["id_type"]))


def members(complexes: pa.Array) -> tuple[Index, pa.Array]:
    """List the members of some complexes, each after the place of its complex."""
    joined = pc.replace_substring_regex(complexes, "^(?i)COMPLEX:", "")
    return flattened(pc.split_pattern(joined, "_"))


def ids_of_type(ends: pa.Table, id_type: str) -> pa.Array:
    """List the distinct ids of one type."""
    return whole(ends["id"].filter(pc.equal(ends["id_type"], id_type))).unique()


def _with_new_ids(ends: pa.Table, old: pa.Array, new: pa.Array, id_types: pa.Array) -> pa.Table:
    """Replace each row whose id is in `old` by one for each of its new ids."""
    row, place = pairs(whole(ends["id"]), old)
    changed = replaced(ends.take(row), id=new.take(place), id_type=id_types.take(place))
    return pa.concat_tables([ends.filter(~among(ends["id"], old)), changed])


class NodeIds:
    """Maps the ids of interaction tables to the type of the nodes, and back."""

    def __init__(self, mapper: Mapper, id_type: str, expands_complexes: bool) -> None:
        self._mapper = mapper
        self._id_type = id_type
        self._expands_complexes = expands_complexes
        self.remarks: dict[str, set[str]] = defaultdict(set)
        """What the user is to be told, each with the ids of which it is true."""

    def stored_as(self, nodes: pa.Array, table_types: list[str]) -> pa.Array:
        """List, in capitals, every id by which a table with these types may know some nodes."""
        types = [name for name in table_types if name in NODE_TYPES and name != self._id_type]
        if "symbol" in types:
            types.append("synonym")
        if "uniprot" in table_types:
            types.append(SECONDARY)
        links = self._mapper.links
        others = [links.follow(self._id_type, name, nodes)["output"] for name in types]
        return pc.ascii_upper(concat([nodes, *others]).drop_null()).unique()

    def renamed(self, table_id: str, ends: pa.Table) -> pa.Table:
        """Give each row of `ends` the `id` and `id_type` of a node, once for each that it is."""
        ends = self._officially_spelled(ends)
        if self._expands_complexes:
            ends = self._expanded(ends)
        types = set(ends["id_type"].unique().to_pylist())
        if "uniprot" in types and self._mapper.links.routes(SECONDARY, "uniprot"):
            ends = self._with_current_accessions(ends)
        for id_type in sorted(types.intersection(NODE_TYPES) - {self._id_type}):
            ends = self._mapped(table_id, ends, id_type)
        return ends

    def _officially_spelled(self, ends: pa.Table) -> pa.Table:
        """Use our names for types, put accessions in capitals, and make isoforms their entries."""
        code, stored_types = codes(ends["id_type"])
        types = [spelling.type_name(name) for name in stored_types.to_pylist()]
        is_upper = np.array([name in _UPPER_CASE for name in types], bool)[code]
        ids = whole(ends["id"])
        entries = spelling.parents(ids) if "uniprot" in types else ids
        ids = pc.if_else(is_upper, pc.ascii_upper(entries), ids)
        return replaced(ends, id=ids, id_type=texts(types).take(code))

    def _expanded(self, ends: pa.Table) -> pa.Table:
        complexes = ids_of_type(ends, "complex")
        place, ids = members(complexes)
        # One symbol with the shape of an accession does not make the others accessions.
        has_symbol = np.bincount(place, ~spelling.shaped(ids, "uniprot"), len(complexes)) > 0
        id_types = pc.if_else(has_symbol[place], "symbol", "uniprot")
        return _with_new_ids(ends, complexes.take(place), ids, id_types)

    def _with_current_accessions(self, ends: pa.Table) -> pa.Table:
        old = ids_of_type(ends, "uniprot")
        place, new = self._mapper.convert(old, "uniprot", "uniprot")
        # An accession that was split does not say which of its heirs was meant.
        has_one_heir = np.bincount(place)[place] == 1
        was_merged = has_one_heir & mask(pc.not_equal(old.take(place), new))
        new = new.filter(was_merged)
        return _with_new_ids(ends, old.take(place[was_merged]), new, repeated("uniprot", len(new)))

    def _mapped(self, table_id: str, ends: pa.Table, id_type: str) -> pa.Table:
        """Map the ids of one type to that of the nodes, and remark on those that do not."""
        old = ids_of_type(ends, id_type)
        place, new = self._nodes_of(old, id_type)
        is_mapped = np.bincount(place, minlength=len(old)) > 0
        is_shared = self._shares_protein(place, new, id_type)
        place, new = place[~is_shared], new.filter(~is_shared)
        count = np.bincount(place, minlength=len(old))
        outcomes = {
            f"no {self._id_type} id, and stay as they are": ~is_mapped,
            "a protein of several genes, and stay as they are": is_mapped & (count == 0),
            f"several {self._id_type} ids, and each has their edges": count > 1,
        }
        for outcome, applies in outcomes.items():
            self.remarks[f"of {table_id} map to {outcome}"].update(old.filter(applies).to_pylist())
        return _with_new_ids(ends, old.take(place), new, repeated(self._id_type, len(new)))

    def _nodes_of(self, ids: pa.Array, id_type: str) -> Converted:
        place, nodes = self._mapper.convert(ids, self._id_type, id_type)
        if self._id_type != "uniprot":
            return Converted(place, nodes)
        # A gene's dozens of unreviewed fragments would multiply each of its edges.
        keep = self._mapper.links.preferred(place, nodes)
        return Converted(place[keep], nodes.filter(keep))

    def _shares_protein(self, place: Index, proteins: pa.Array, id_type: str) -> Mask:
        """Tell whether the gene at each place has a protein that is another gene's too."""
        if id_type not in GENE_TYPES or self._id_type not in HUBS:
            return np.zeros(len(place), bool)
        telling_types = ("symbol", "entrez") if id_type == "ensembl_gene" else (id_type,)
        is_shared = self._mapper.links.shared(self._id_type, proteins, telling_types)
        return np.isin(place, place[is_shared])

    def gene_nodes(
        self, ids: pa.Array, source: str | None, table_types: Collection[str]
    ) -> pa.Table:
        """Find the nodes that keep a gene's id, as their protein is another gene's too.

        Returns the `row` of each of `ids` that stands for one, and the node's `id` and `id_type`.
        """
        nodes = [pa.table({"row": np.zeros(0, np.int64), "id": texts([]), "id_type": texts([])})]
        if self._id_type not in HUBS:
            return nodes[0]
        for id_type in sorted(set(table_types).intersection(GENE_TYPES, NODE_TYPES)):
            row, genes = self._mapper.convert(ids, id_type, source)
            place, proteins = self._nodes_of(genes, id_type)
            sharing = np.unique(place[self._shares_protein(place, proteins, id_type)])
            columns = [row[sharing], genes.take(sharing), repeated(id_type, len(sharing))]
            nodes.append(pa.table(columns, nodes[0].column_names))
        return pa.concat_tables(nodes)
