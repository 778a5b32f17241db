"""Decide what an enrichment counts: the annotations' own products, or their genes."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import (
    Index,
    Mask,
    among,
    codes,
    distinct,
    mask,
    numbers,
    pairs,
    replaced,
    whole,
)
from omicwb.biology.enrichment.genes import NO_PAIRS, find_genes
from omicwb.biology.enrichment.products import for_each_gene, product_codes, symbols_of
from omicwb.biology.ids.mapping import Mapper, certain
from omicwb.biology.sources.options import check_choice
from omicwb.errors import InputError, some_of

_UNITS = """
    -- What is counted: each annotation's {column}, unless `counted_as` says otherwise.
    SELECT DISTINCT coalesce(c.unit, a.{column}) AS unit, a.go_id AS annotated
    FROM annotations a
    LEFT JOIN counted_as c
        ON c.id = a.id COLLATE C AND c.symbol IS NOT DISTINCT FROM a.symbol COLLATE C
"""


class _Matches(NamedTuple):
    """The units that some ids lead to."""

    place: Index
    """The place of an id, once for each of its units."""
    unit: Index


def _commonest_type(products: pa.Table) -> str:
    counts = products["id_type"].value_counts().to_pylist()
    commonest = max(counts, key=lambda count: count["counts"])["values"] if counts else None
    return spelling.type_name(commonest or "uniprot")


def _are_products(ids: pa.Array, products: pa.Table, id_type: str) -> bool:
    """Tell whether most of a list are ids of the annotations' own type."""
    ids = spelling.bare(ids)
    annotated = int(among(ids, products["id"]).sum())
    of_type = len(spelling.detect(ids).get(id_type, ()))
    return max(annotated, of_type) > len(ids) / 2


class Units:
    """The products or genes that are annotated. `code` has each product's place in `names`."""

    def __init__(self, mapper: Mapper, products: pa.Table, by: str | None, ids: pa.Array) -> None:
        check_choice("by", by, [None, "gene", "product"])
        self._mapper = mapper
        self._id_type = _commonest_type(products)
        symbols = symbols_of(mapper, products, self._id_type)
        rows = replaced(products, symbol=symbols, stored_symbol=products["symbol"])
        # One gene may have dozens of accessions, which must not count as dozens of hits.
        if by is None:
            by = "product" if _are_products(ids, products, self._id_type) else "gene"
        if by == "product":
            self.code, self.names = product_codes(mapper, rows["id"], self._id_type)
            self._doubts = NO_PAIRS
            self._shares_protein = np.zeros(len(self.names), bool)
        else:
            rows, sharing = for_each_gene(mapper, rows, self._id_type)
            self.code, self.names, self._doubts = find_genes(mapper, rows, self._id_type, sharing)
            self._shares_protein = among(self.names, sharing)
        self.by, self._products = by, rows
        self.column = "id" if by == "product" else "symbol"
        """The column of the annotations that names most units."""
        self.sql = _UNITS.format(column=self.column)
        """Each `unit` and its `annotated` terms, from the steps `annotations` and `counted_as`."""

    def counted_as(self) -> pa.Table:
        """Give the `id`, `symbol` and `unit` of the products that `column` does not name."""
        ids, symbols = self._products["id"], self._products["stored_symbol"]
        rows = pa.table({"id": ids, "symbol": symbols, "unit": self.names.take(self.code)})
        is_other = ~mask(pc.equal(rows[self.column], rows["unit"]))
        return distinct(rows.filter(among(ids, ids.filter(is_other))), *rows.column_names)

    def _doubts_among(self, chosen: Mask) -> tuple[Index, list[str]]:
        doubts = self._doubts[chosen[self._doubts].all(axis=1)]
        return doubts, [" and ".join(self.names.take(pair).to_pylist()) for pair in doubts]

    def check_distinct(self, study: Mask) -> None:
        """Refuse two genes of the list that may be one, and so a hit too many."""
        _, twice = self._doubts_among(study)
        if twice:
            raise InputError(
                f"the list has {some_of(twice)}, which may be one gene under an old and a new"
                " symbol, or two: the mapping links the names, but lacks the gene ids that would"
                " tell. Keep one symbol of each pair, or load the whole mapping of the"
                " annotations' release with `omicwb lake load uniprot-idmapping`"
            )

    def in_doubt(self, chosen: Mask, study: Mask) -> pa.Table:
        """Give each `unit` of the background that counts with another, as `same_as`.

        Two symbols that may be one gene are one member, with the terms of both. A list's hits
        come from its own symbols alone, so the doubt never makes a term look more enriched.
        """
        doubts, named = self._doubts_among(chosen)
        leader, in_study = np.arange(len(chosen)), study.copy()
        for one, other in doubts:
            one, other = leader[one], leader[other]
            if not (in_study[one] and in_study[other]):
                leader[leader == other] = one
                in_study[one] |= in_study[other]
        if named:
            self._mapper.sources.note(
                "the mapping cannot tell if these are one gene or two, and the background counts"
                f" each pair once: {some_of(named)}"
            )
        led = np.flatnonzero(leader != np.arange(len(chosen)))
        return pa.table({"unit": self.names.take(led), "same_as": self.names.take(leader[led])})

    def _by_id(self, ids: pa.Array) -> _Matches:
        place, row = pairs(pc.ascii_upper(ids), pc.ascii_upper(self._products["id"]))
        return _Matches(place, self.code[row])

    def _by_symbol(self, symbols: pa.Array) -> _Matches:
        place, row = pairs(symbols, self._products["symbol"])
        return _Matches(place, self.code[row])

    def _in_other_case(self, names: pa.Array) -> _Matches:
        """Find the names that are no gene's as they are written, and fit one symbol."""
        symbols = whole(self._products["symbol"]).unique()
        key, keys = codes(pc.ascii_upper(symbols))
        symbols = symbols.filter(np.bincount(key, minlength=len(keys))[key] == 1)
        place, match = pairs(pc.ascii_upper(names), pc.ascii_upper(symbols))
        asked = names.take(place)
        is_free = ~among(asked, self._mapper.links.spellings("symbol", asked))
        found, unit = self._by_symbol(symbols.take(match[is_free]))
        return _Matches(place[is_free][found], unit)

    def _by_mapped_id(self, ids: pa.Array, source: str | None, what: str) -> _Matches:
        """Find the units of the ids' products; of several, the one that has the id's symbol."""
        rows = certain(self._mapper.resolve(ids, self._id_type, source, what))
        found, unit = self._by_id(whole(rows["output"]))
        place = numbers(rows["row"])[found]
        if self.by == "product" or not self._shares_protein[unit].any():
            return _Matches(place, unit)
        named, own = self._by_mapped_symbol(ids, source)
        is_own = np.isin(place * len(self.names) + unit, named * len(self.names) + own)
        keep = is_own | ~np.isin(place, place[is_own])
        return _Matches(place[keep], unit[keep])

    def _by_mapped_symbol(self, ids: pa.Array, source: str | None) -> _Matches:
        place, symbols = self._mapper.convert(ids, "symbol", source and spelling.type_name(source))
        found, unit = self._by_symbol(symbols)
        return _Matches(place[found], unit)

    def _choose(self, ids: pa.Array, matches: _Matches, chosen: Mask) -> _Matches:
        """Give each id one gene, the most annotated, as it may lead to a read-through too.

        Gene ids that lead only to one protein of several genes each take one of those.
        """
        each_once = np.unique(matches.place * len(self.names) + matches.unit)
        place, unit = np.divmod(each_once, len(self.names))
        size = np.bincount(self.code, numbers(self._products["annotations"]))[unit]
        candidates: dict[int, list[int]] = defaultdict(list)
        for at in np.lexsort((unit, -size, place)):
            candidates[int(place[at])].append(int(unit[at]))
        is_gene_id = spelling.shaped(spelling.bare(ids), "entrez", "hgnc", "ensembl_gene")
        taken, doubtful = set(np.flatnonzero(chosen).tolist()), []
        choices = {}
        # Ids with fewer candidates choose first.
        for at in sorted(candidates, key=lambda at: len(candidates[at])):
            units = candidates[at]
            sharing = [gene for gene in units if self._shares_protein[gene]]
            best = units[0]
            if len(sharing) > 1:
                doubtful.append(ids[at].as_py())
                free = [gene for gene in sharing if gene not in taken]
                best = free[0] if is_gene_id[at] and free else best
            taken.add(best)
            choices[at] = best
        if doubtful:
            self._mapper.sources.note(
                "the mapping links these ids only to a protein of several genes, and each counts"
                f" as one of those: {some_of(doubtful)}"
            )
        return _Matches(np.fromiter(choices, np.int64), np.fromiter(choices.values(), np.int64))

    def match(self, ids: pa.Array, source: str | None, what: str) -> _Matches:
        """Find the units of distinct ids. The annotations' own ids and symbols need no mapping."""
        ways: list[Callable[[pa.Array], _Matches]] = [
            lambda ids: self._by_id(spelling.parents(spelling.bare(ids))),
            lambda ids: self._by_symbol(spelling.bare(ids)),
        ]
        if self._mapper.sources.of("mapping"):
            ways.append(lambda ids: self._by_mapped_id(ids, source, what))
            if self.by == "gene":  # an accession with no annotation of its own still names one
                ways.append(lambda ids: self._by_mapped_symbol(ids, source))
        ways.append(lambda ids: self._in_other_case(spelling.bare(ids)))
        chosen, left = np.zeros(len(self.names), bool), np.arange(len(ids))
        places, units = [left[:0]], [left[:0]]
        for way in ways:
            if not len(left):
                break
            found = way(ids.take(left))
            if self.by == "gene":
                found = self._choose(ids.take(left), found, chosen)
            chosen[found.unit] = True
            places.append(left[found.place])
            units.append(found.unit)
            left = np.delete(left, found.place)
        return _Matches(np.concatenate(places), np.concatenate(units))

    def of(self, ids: pa.Array, source: str | None, what: str) -> Mask:
        """Tell which units `ids` are, and tell the user of those that are none."""
        ids = ids.filter(pc.not_equal(spelling.bare(ids), "")).unique()
        place, unit = self.match(ids, source, what)
        if lost := ids.filter(np.bincount(place, minlength=len(ids)) == 0).to_pylist():
            self._mapper.sources.note(
                f"{len(lost):,} of the {len(ids):,} {what} have no annotation, and are left out:"
                f" {some_of(lost)}"
            )
        return np.bincount(unit, minlength=len(self.names)) > 0
