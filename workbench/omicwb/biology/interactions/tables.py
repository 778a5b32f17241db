"""Read the edges of several interaction tables as one network, with one type of id."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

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
    distinct,
    flattened,
    in_any_case,
    mask,
    replaced,
    same,
    texts,
    whole,
)
from omicwb.biology.ids.links import GENE_TYPES, HUBS
from omicwb.biology.ids.mapping import Mapper
from omicwb.biology.interactions.edges import ENDS, A, B, merge, renamed
from omicwb.biology.sources.tables import SECONDARY, check_choice
from omicwb.errors import UsageError, some_of
from omicwb.lake.tables.keys import AnyCase, Stems

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

TYPES = f"{A}_type", f"{B}_type"
_BRIEF = [A, B, "directed", "sign", "score", *TYPES]
_DETAILS = [
    "interactor_a_tax_id",
    "interactor_b_tax_id",
    "evidence",
    "pmids",
    "interaction_detection_methods_mi_id",
    "interaction_types_mi_id",
    "source_database_mi_id",
]
_PREFERRED = ["uniprot", "ensembl_protein", "string_protein", "entrez", "ensembl_gene", "symbol"]
_UPPER_CASE = "uniprot", "ensembl_protein", "ensembl_gene"  # which Sherlock stores in lower case
SIGNS = {"activation": 1, "inhibition": -1, "none": 0, "1": 1, "+1": 1, "-1": -1, "0": 0}


def _members(complexes: pa.Array) -> tuple[Index, pa.Array]:
    return flattened(
        pc.split_pattern(pc.replace_substring_regex(complexes, "^(?i)COMPLEX:", ""), "_")
    )


def _ids_of(edges: pa.Table, kind: str) -> pa.Array:
    return concat(edges[x].filter(pc.equal(edges[f"{x}_type"], kind)) for x in ENDS).unique()


class Interactions:
    def __init__(
        self,
        mapper: Mapper,
        min_score: float | None = None,
        sign: int | str | None = None,
        complexes: str = "keep",
        brief: bool = False,
    ) -> None:
        check_choice("complexes", complexes, ["keep", "expand", "drop"])
        if sign is not None:
            check_choice("sign", str(sign).lower(), list(SIGNS))
        self._mapper, self._sources = mapper, mapper.sources
        self._min_score, self._complexes = min_score, complexes
        self._sign = None if sign is None else SIGNS[str(sign).lower()]
        self._columns = _BRIEF if brief else _BRIEF + _DETAILS
        self._tables = [(x, self._types_of(x)) for x in self._sources.need("interactions")]
        kinds = {kind for _, types in self._tables for kind in types}
        self.id_type = next((x for x in _PREFERRED if x in kinds), min(kinds, default="symbol"))
        if sum(x in kinds for x in _PREFERRED) > 1 and self._sources.of("mapping"):
            self.id_type = "uniprot" if "uniprot" in mapper.links.types else self.id_type
        for table, types in self._tables:
            if (main := next((x for x in _PREFERRED if x in types), None)) is not None:
                why = f"{table.id} has {main} ids (choose tables with --table)"
                mapper.need_route(main, self.id_type, why)
        self._losses: dict[str, list[pa.Table]] = {}
        self._remarks: dict[str, set[str]] = {}
        self._sources.spellers.append(self.spellings)
        if min_score is not None:
            self._check_scales(min_score)

    def _has_own_scale(self, table: "LakeTable") -> bool:
        """Scores run from 0 to 1, except in a user's own edge list or table."""
        if table.provenance.get("loader", "sif") != "sif":
            return False
        scores = self._sources.read(table, None, ["score"])["score"]
        return bool(pc.any(pc.greater(pc.abs(scores), 1)).as_py())

    def _check_scales(self, min_score: float) -> None:
        """One threshold cannot serve a table of 0 to 1 and a table of 0 to 1,000."""
        own = [table.id for table, _ in self._tables if self._has_own_scale(table)]
        if np.isnan(min_score) or (not own and not -1 <= min_score <= 1):
            raise UsageError(
                f"the least score is {min_score:g}; scores run from 0 to 1, so 700 is 0.7"
            )
        if own and len(self._tables) > 1:
            raise UsageError(
                f"the scores of {some_of(own)} do not run from 0 to 1, and cannot be compared with"
                " another table's; choose one table with --table"
            )

    def _types_of(self, table: "LakeTable") -> list[str]:
        types = table.properties.get("id_types")
        if types is None:
            types = {x for pair in self._sources.combinations(table, *TYPES) for x in pair}
            if types == {None}:
                types = spelling.detect(whole(self._sources.read(table, None, [A])[A]).unique())
        return sorted({spelling.type_name(x) for x in types if x})

    def _native(self, table: "LakeTable", types: list[str], nodes: pa.Array) -> pa.Array:
        """Every id by which `table` may know `nodes`."""
        found = [nodes]
        kinds = [x for x in types if x in _PREFERRED and x != self.id_type]
        kinds += ["synonym"] * ("symbol" in kinds) + [SECONDARY] * ("uniprot" in types)
        found += [self._mapper.links.follow(self.id_type, x, nodes)["output"] for x in kinds]
        ids = pc.ascii_upper(concat(found).drop_null()).unique()
        if self._complexes == "expand" and {"complex", "symbol"} & set(types):
            complexes = _ids_of(
                self._marked(self._sources.read(table, None, [*ENDS, *TYPES])), "complex"
            )
            row, members = _members(complexes)
            ids = concat([ids, complexes.take(row[among(pc.ascii_upper(members), ids)])])
        return ids

    def _marked(self, edges: pa.Table) -> pa.Table:
        """Among symbols, OmniPath writes a complex as its members joined by underscores."""
        for end, typed in zip(ENDS, TYPES, strict=True) if self._complexes != "keep" else ():
            joined = mask(pc.match_substring_regex(edges[end], r"^[A-Z][^_]+(_[A-Z][^_]+)+$"))
            joined &= mask(pc.equal(edges[typed], "symbol"))
            edges = replaced(edges, **{typed: pc.if_else(joined, "complex", edges[typed])})
        return edges

    def _lose(self, edges: pa.Table, why: str) -> None:
        self._losses.setdefault(why, []).append(edges.select([A, B, "directed", "sign"]))

    def _filtered(self, table: "LakeTable", edges: pa.Table) -> pa.Table:
        edges = replaced(
            edges, directed=edges["directed"].fill_null(False), sign=edges["sign"].fill_null(0)
        )
        if self._sign is not None:
            edges = edges.filter(pc.equal(edges["sign"], self._sign))
        if self._min_score is not None:
            self._lose(edges.filter(edges["score"].is_null()), f"of {table.id} have no score")
            edges = edges.filter(pc.greater_equal(edges["score"], self._min_score))
        if self._complexes == "drop":
            has = pc.or_kleene(*(pc.equal(edges[x], "complex") for x in TYPES))
            self._lose(edges.filter(has), f"of {table.id} have a complex")
            edges = edges.filter(~mask(has))
        return edges

    def _in_one_type(self, table: "LakeTable", edges: pa.Table) -> pa.Table:
        """Expand complexes, follow isoforms and merged accessions, and map other types of id."""
        kinds = set()
        for end, typed in zip(ENDS, TYPES, strict=True):
            code, stored = codes(edges[typed])
            names = [spelling.type_name(x or self.id_type) for x in stored.to_pylist()]
            ids = whole(edges[end])
            if (upper := np.array([x in _UPPER_CASE for x in names], bool)[code]).any():
                entries = spelling.parents(ids) if "uniprot" in names else ids
                ids = pc.if_else(upper, pc.ascii_upper(entries), ids)
            edges = replaced(edges, **{end: ids, typed: texts(names).take(code)})
            kinds.update(names)
        if self._complexes == "expand" and "complex" in kinds:
            old = _ids_of(edges, "complex")
            row, members = _members(old)
            # One symbol with the shape of an accession does not make the others accessions.
            proteins = np.bincount(row, ~spelling.shaped(members, "uniprot"), len(old)) == 0
            types = texts(["symbol", "uniprot"]).take(proteins[row].astype(np.int8))
            edges = renamed(edges, old.take(row), members, types)
            kinds.update(types.unique().to_pylist())
        if "uniprot" in kinds and self._mapper.links.routes(SECONDARY, "uniprot"):
            old = _ids_of(edges, "uniprot")
            place, new = self._mapper.convert(old, "uniprot", "uniprot")
            # An accession that was split does not say which of its heirs was meant.
            merged = (np.bincount(place)[place] == 1) & mask(pc.not_equal(old.take(place), new))
            edges = renamed(edges, old.take(place[merged]), new.filter(merged), "uniprot")
        for kind in sorted(kinds & set(_PREFERRED) - {self.id_type}):
            old = _ids_of(edges, kind)
            place, new = self._proteins(old, kind)
            is_mapped = np.bincount(place, minlength=len(old)) > 0
            is_twin = self._share_protein(place, new, kind)
            place, new = place[~is_twin], new.filter(~is_twin)
            count = np.bincount(place, minlength=len(old))
            for which, what in (
                (~is_mapped, f"no {self.id_type} id, and stay as they are"),
                (is_mapped & (count == 0), "a protein of several genes, and stay as they are"),
                (count > 1, f"several {self.id_type} ids, and each has their edges"),
            ):
                told = self._remarks.setdefault(f"of {table.id} map to {what}", set())
                told.update(old.filter(which).to_pylist())
            edges = renamed(edges, old.take(place), new, self.id_type)
        return edges

    def spellings(self, ids: pa.Array) -> pa.Array:
        """How the tables spell those of `ids` that they have in any case."""
        where = [{end: AnyCase(ids)} for end in ENDS]
        found = [self._sources.read(table, where, ENDS) for table, _ in self._tables]
        return in_any_case(concat(rows[end] for rows in found for end in ENDS), ids)

    def _share_protein(self, place: Index, proteins: pa.Array, kind: str) -> Mask:
        """Whether each gene, of the type `kind`, has a protein that is another gene's too."""
        if kind not in GENE_TYPES or self.id_type not in HUBS:
            return np.zeros(len(place), bool)
        kinds = (kind,) if kind != "ensembl_gene" else ("symbol", "entrez")
        return np.isin(place, place[self._mapper.links.shared(self.id_type, proteins, kinds)])

    def twins(self, ids: pa.Array, source: str | None) -> pa.Table:
        """Find the nodes that keep a gene's id, as their protein is another gene's too.

        Gives the `row` of each of `ids` that stands for one, and the node's `id` and `id_type`.
        """
        found = [pa.table({"row": np.zeros(0, np.int64), "id": texts([]), "id_type": texts([])})]
        kinds = {x for _, types in self._tables for x in types if x in GENE_TYPES}
        for kind in sorted(kinds & set(_PREFERRED)) if self.id_type in HUBS else ():
            row, genes = self._mapper.convert(ids, kind, source)
            place, proteins = self._proteins(genes, kind)
            twin = np.unique(place[self._share_protein(place, proteins, kind)])
            columns = {"row": row[twin], "id": genes.take(twin), "id_type": same(kind, len(twin))}
            found.append(pa.table(columns))
        return pa.concat_tables(found)

    def _proteins(self, ids: pa.Array, kind: str) -> tuple[Index, pa.Array]:
        """As `Mapper.convert`, to the type of the nodes."""
        place, new = self._mapper.convert(ids, self.id_type, kind)
        if self.id_type != "uniprot":
            return place, new
        # A gene's dozens of unreviewed fragments would multiply each of its edges.
        keep = self._mapper.links.preferred(place, new)
        return place[keep], new.filter(keep)

    def touching(self, nodes: pa.Array | None, both: bool = False) -> pa.Table:
        """The edges with one end in `nodes`, or `both`; or with None, all of them."""
        found = []
        for table, types in self._tables:
            where: Any = None
            if nodes is not None:
                ids = self._native(table, types, nodes)
                keys = Stems(ids) if "uniprot" in types else AnyCase(ids)
                where = {A: keys, B: keys} if both else [{A: keys}, {B: keys}]
            # Text is the slowest to read, and most tables have one type of id throughout.
            columns = [x for x in self._columns if len(types) != 1 or x not in TYPES]
            edges = self._sources.read(table, where, columns)
            known = {x: same(types[0], len(edges)) for x in TYPES if x not in columns}
            edges = self._filtered(
                table, self._marked(replaced(edges, **known).select(self._columns))
            )
            edges = self._in_one_type(table, edges)
            offsets = np.arange(len(edges) + 1, dtype=np.int32)
            names = pa.ListArray.from_arrays(offsets, same(table.id, len(edges)))
            found.append(replaced(edges, tables=names) if self._columns != _BRIEF else edges)
        edges = pa.concat_tables(found)
        if nodes is None:
            return edges
        a, b = (among(edges[end], nodes) for end in ENDS)
        keep = a & b if both else a | b
        return edges if keep.all() else edges.filter(keep)

    def merged(self, parts: Sequence[pa.Table]) -> pa.Table:
        """The edges of `parts` as one table. Tells of what was lost on the way."""
        for why, lost in self._losses.items():
            if count := len(distinct(pa.concat_tables(lost), *lost[0].column_names)):
                self._sources.note(f"{count:,} edges {why}, and are left out")
        for what, ids in self._remarks.items():
            if ids:
                self._sources.note(f"{len(ids):,} ids {what}")
        return merge(pa.concat_tables(parts))
