"""Read the edges of several interaction tables as one network, with one type of id."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import ids as spelling
from omicwb.biology.arrays import (
    Index,
    among,
    codes,
    concat,
    flattened,
    gathered,
    mask,
    ordered,
    pairs,
    replaced,
    same,
    starts,
    texts,
    whole,
)
from omicwb.biology.mapping import Mapper
from omicwb.biology.sources import check_choice
from omicwb.errors import UsageError
from omicwb.lake.lookup import AnyCase, Stems

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

A, B = ENDS = "interactor_a_id", "interactor_b_id"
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
SIGNS = {"activation": 1, "inhibition": -1, "none": 0, "1": 1, "+1": 1, "-1": -1, "0": 0}


def relabelled(edges: pa.Table, end: str, old: pa.Array, new: pa.Array, kind: Any) -> pa.Table:
    """Give each edge whose `end` is in `old` each of that id's `new` ones. Other edges stay."""
    row, place = pairs(edges[end], old)
    kinds = same(kind, len(row)) if isinstance(kind, str) else kind.take(place)
    changed = replaced(edges.take(row), **{end: new.take(place), f"{end}_type": kinds})
    return pa.concat_tables([edges.filter(np.bincount(row, minlength=len(edges)) == 0), changed])


def merge(edges: pa.Table) -> pa.Table:
    """One row for each pair, direction and sign, with the best score and all the evidence."""
    swap = mask(pc.and_not(pc.greater(edges[A], edges[B]), edges["directed"]))
    if swap.any():
        sides = [(x, x.replace("_a_", "_b_")) for x in edges.column_names if "_a_" in x]
        sides += [(b, a) for a, b in sides]
        edges = replaced(edges, **{x: pc.if_else(swap, edges[y], edges[x]) for x, y in sides})
    keys = [A, B, "directed", "sign"]
    edges = ordered(edges, *keys, "-score")
    if (first := starts(edges, keys)).all():
        return edges
    group, lists = np.cumsum(first) - 1, {}
    for field in edges.schema:
        if pa.types.is_list(field.type):
            row, values = flattened(edges[field.name])
            lists[field.name] = gathered(group[row], values, int(first.sum()))
    return replaced(edges.filter(first), **lists)


def _members(complexes: pa.Array) -> tuple[Index, pa.Array]:
    return flattened(
        pc.split_pattern(pc.replace_substring_regex(complexes, "^(?i)COMPLEX:", ""), "_")
    )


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
        if min_score is not None and not 0 <= min_score <= 1:
            raise UsageError(
                f"the least score is {min_score:g}; scores run from 0 to 1, so 700 is 0.7"
            )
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
        self._losses: Counter[str] = Counter()
        self._unmapped: dict[str, set[str]] = {}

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
        for kind in [*types, *["synonym"] * ("symbol" in types and self.id_type != "symbol")]:
            if kind != self.id_type and kind in (*_PREFERRED, "synonym"):
                found.append(self._mapper.links.follow(self.id_type, kind, nodes)["output"])
        ids = pc.ascii_upper(concat(found).drop_null()).unique()
        if self._complexes == "expand" and "complex" in types:
            rows = self._sources.read(table, [{x: "complex"} for x in TYPES], ENDS)
            complexes = concat(rows.columns).unique()
            row, members = _members(complexes)
            ids = concat([ids, complexes.take(row[among(pc.ascii_upper(members), ids)])])
        return ids

    def _filtered(self, table: "LakeTable", edges: pa.Table) -> pa.Table:
        edges = replaced(
            edges, directed=edges["directed"].fill_null(False), sign=edges["sign"].fill_null(0)
        )
        if self._sign is not None:
            edges = edges.filter(pc.equal(edges["sign"], self._sign))
        if self._min_score is not None:
            self._losses[f"edges of {table.id} have no score, and"] += edges["score"].null_count
            edges = edges.filter(pc.greater_equal(edges["score"], self._min_score))
        if self._complexes == "drop":
            has = pc.or_kleene(*(pc.equal(edges[x], "complex") for x in TYPES))
            self._losses[f"edges of {table.id} have a complex, and"] += int(mask(has).sum())
            edges = edges.filter(~mask(has))
        return edges

    def _in_one_type(self, table: "LakeTable", edges: pa.Table) -> pa.Table:
        """Expand complexes, put isoforms under their entries, and map the ids of other tables."""
        for end in ENDS:
            code, names = codes(edges[f"{end}_type"])
            kinds = [spelling.type_name(x or self.id_type) for x in names.to_pylist()]
            edges = replaced(edges, **{f"{end}_type": texts(kinds).take(code)})
            if self._complexes == "expand" and "complex" in kinds:
                old = self._ids_of(edges, end, "complex")
                row, members = _members(old)
                proteins = spelling.shaped(members, "uniprot")
                # One symbol with the shape of an accession does not make the others accessions.
                proteins = (np.bincount(row, ~proteins, len(old)) == 0)[row]
                types = texts(["symbol", "uniprot"]).take(proteins.astype(np.int8))
                edges = relabelled(edges, end, old.take(row), members, types)
                kinds = edges[f"{end}_type"].unique().to_pylist()
            if "uniprot" in kinds:
                entries = pc.ascii_upper(spelling.parents(edges[end]))
                ours = pc.equal(edges[f"{end}_type"], "uniprot")
                edges = replaced(edges, **{end: pc.if_else(ours, entries, edges[end])})
            for kind in set(kinds) & set(_PREFERRED) - {self.id_type}:
                old = self._ids_of(edges, end, kind)
                place, new = self._mapper.convert(old, self.id_type, kind)
                lost = old.filter(np.bincount(place, minlength=len(old)) == 0)
                self._unmapped.setdefault(table.id, set()).update(lost.to_pylist())
                edges = relabelled(edges, end, old.take(place), new, self.id_type)
        return edges

    @staticmethod
    def _ids_of(edges: pa.Table, end: str, kind: str) -> pa.Array:
        return edges[end].filter(pc.equal(edges[f"{end}_type"], kind)).unique()

    def touching(self, nodes: pa.Array | None, both: bool = False) -> pa.Table:
        """The edges with one end in `nodes`, or `both`; or with None, all of them."""
        found = []
        for table, types in self._tables:
            where: Any = None
            if nodes is not None:
                ids = self._native(table, types, nodes)
                keys = Stems(ids) if "uniprot" in types else AnyCase(ids)
                where = {A: keys, B: keys} if both else [{A: keys}, {B: keys}]
            edges = self._filtered(table, self._sources.read(table, where, self._columns))
            edges = self._in_one_type(table, edges)
            offsets = np.arange(len(edges) + 1, dtype=np.int32)
            names = pa.ListArray.from_arrays(offsets, same(table.id, len(edges)))
            found.append(replaced(edges, tables=names) if self._columns != _BRIEF else edges)
        edges = pa.concat_tables(found)
        if nodes is None:
            return edges
        a, b = (among(pc.ascii_upper(edges[end]), pc.ascii_upper(nodes)) for end in ENDS)
        keep = a & b if both else a | b
        return edges if keep.all() else edges.filter(keep)

    def merged(self, parts: Sequence[pa.Table]) -> pa.Table:
        """The edges of `parts` as one table. Tells of what was lost on the way."""
        for what, count in self._losses.items():
            if count:
                self._sources.note(f"{count:,} {what} are left out")
        for name, ids in self._unmapped.items():
            if ids:
                self._sources.note(
                    f"{len(ids):,} ids of {name} map to no {self.id_type} id, and stay as they are"
                )
        return merge(pa.concat_tables(parts))
