"""What an enrichment counts: the annotations' own products, or their genes."""

from collections.abc import Callable, Iterator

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
from omicwb.biology.enrichment import genes
from omicwb.biology.ids.mapping import Mapper, certain
from omicwb.biology.sources.options import check_choice
from omicwb.errors import InputError, some_of

Matches = tuple[Index, Index]
"""The place of an id, once for each unit that it leads to, and those units."""


class Units:
    """The products or genes that are annotated. `code` has each product's place in `names`."""

    def __init__(self, mapper: Mapper, products: pa.Table, by: str | None, ids: pa.Array) -> None:
        check_choice("by", by, [None, "gene", "product"])
        counts = products["id_type"].value_counts().to_pylist()
        commonest = max(counts, key=lambda x: x["counts"])["values"] if counts else None
        self._mapper, self._kind = mapper, spelling.type_name(commonest or "uniprot")
        symbols = genes.symbols(mapper, products, self._kind)
        rows = replaced(products, symbol=symbols, stored_symbol=products["symbol"])
        # One gene may have dozens of accessions, which must not count as dozens of hits.
        if by is None:
            kinds = spelling.detect(spelling.bare(ids))
            own = among(spelling.bare(ids), products["id"]).sum()
            by = "product" if 2 * max(own, len(kinds.get(self._kind, ()))) > len(ids) else "gene"
        if by == "product":
            self.code, self.names = genes.products(mapper, rows["id"], self._kind)
            self._doubts = np.zeros((0, 2), np.int64)
            self._is_twin = np.zeros(len(self.names), bool)
        else:
            rows, twins = genes.with_twins(mapper, rows, self._kind)
            self.code, self.names, self._doubts = genes.genes(mapper, rows, self._kind, twins)
            self._is_twin = among(self.names, twins)
        self.by, self._products = by, rows
        self.column = "id" if by == "product" else "symbol"
        """The column of the annotations that names most units."""

    def counted_as(self) -> pa.Table:
        """Give the `id`, `symbol` and `unit` of the products that `column` does not name."""
        ids, symbols = self._products["id"], self._products["stored_symbol"]
        rows = pa.table({"id": ids, "symbol": symbols, "unit": self.names.take(self.code)})
        is_other = ~mask(pc.equal(rows[self.column], rows["unit"]))
        return distinct(rows.filter(among(ids, ids.filter(is_other))), *rows.column_names)

    def _doubts_among(self, chosen: Mask) -> tuple[Index, list[str]]:
        doubts = self._doubts[chosen[self._doubts].all(1)]
        return doubts, [" and ".join(self.names.take(pair).to_pylist()) for pair in doubts]

    def check_distinct(self, study: Mask) -> None:
        """Two genes of the list that may be one would be a hit too many."""
        if twice := self._doubts_among(study)[1]:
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

    def _by_id(self, ids: pa.Array) -> Matches:
        place, row = pairs(pc.ascii_upper(ids), pc.ascii_upper(self._products["id"]))
        return place, self.code[row]

    def _by_symbol(self, symbols: pa.Array) -> Matches:
        place, row = pairs(symbols, self._products["symbol"])
        return place, self.code[row]

    def _in_other_case(self, names: pa.Array) -> Matches:
        """Find the names that are no gene's as they are written, and fit one symbol."""
        symbols = whole(self._products["symbol"]).unique()
        key, keys = codes(pc.ascii_upper(symbols))
        symbols = symbols.filter(np.bincount(key, minlength=len(keys))[key] == 1)
        place, match = pairs(pc.ascii_upper(names), pc.ascii_upper(symbols))
        asked = names.take(place)
        is_free = ~among(asked, self._mapper.links.spellings("symbol", asked))
        found, unit = self._by_symbol(symbols.take(match[is_free]))
        return place[is_free][found], unit

    def _by_mapped_id(self, ids: pa.Array, source: str | None, what: str) -> Matches:
        """Find the units of the ids' products; of several, the one that has the id's symbol."""
        rows = certain(self._mapper.resolve(ids, self._kind, source, what))
        found, unit = self._by_id(whole(rows["output"]))
        place = numbers(rows["row"])[found]
        if self.by == "product" or not self._is_twin[unit].any():
            return place, unit
        named, own = self._by_mapped_symbol(ids, source)
        is_own = np.isin(place * len(self.names) + unit, named * len(self.names) + own)
        keep = is_own | ~np.isin(place, place[is_own])
        return place[keep], unit[keep]

    def _by_mapped_symbol(self, ids: pa.Array, source: str | None) -> Matches:
        place, symbols = self._mapper.convert(ids, "symbol", source and spelling.type_name(source))
        found, unit = self._by_symbol(symbols)
        return place[found], unit

    def _choose(self, ids: pa.Array, matches: Matches, chosen: Mask) -> Iterator[int]:
        """Give each id one gene, the most annotated, as it may lead to a read-through too.

        Gene ids that lead only to one protein of several genes each take one of those.
        """
        each_once = np.unique(matches[0] * len(self.names) + matches[1])
        place, unit = np.divmod(each_once, len(self.names))
        size = np.bincount(self.code, numbers(self._products["annotations"]))[unit]
        candidates: dict[int, list[int]] = {}
        for at in np.lexsort((unit, -size, place)):
            candidates.setdefault(int(place[at]), []).append(int(unit[at]))
        is_gene_id = spelling.shaped(spelling.bare(ids), "entrez", "hgnc", "ensembl_gene")
        taken, doubtful = set(np.flatnonzero(chosen).tolist()), []
        for at, units in sorted(candidates.items(), key=lambda x: len(x[1])):
            twins = [x for x in units if self._is_twin[x]]
            best = units[0]
            if len(twins) > 1:
                doubtful.append(ids[at].as_py())
                free = [x for x in twins if x not in taken]
                best = free[0] if is_gene_id[at] and free else best
            taken.add(best)
            yield best
        if doubtful:
            self._mapper.sources.note(
                "the mapping links these ids only to a protein of several genes, and each counts"
                f" as one of those: {some_of(doubtful)}"
            )

    def of(self, ids: pa.Array, source: str | None, what: str) -> Mask:
        """Tell which units `ids` are. The annotations' own ids and symbols need no mapping."""
        ids = ids.filter(pc.not_equal(spelling.bare(ids), "")).unique()
        chosen, total = np.zeros(len(self.names), bool), len(ids)
        ways: list[Callable[[pa.Array], Matches]] = [
            lambda ids: self._by_id(spelling.parents(spelling.bare(ids))),
            lambda ids: self._by_symbol(spelling.bare(ids)),
        ]
        if self._mapper.sources.of("mapping"):
            ways.append(lambda ids: self._by_mapped_id(ids, source, what))
            if self.by == "gene":  # an accession with no annotation of its own still names one
                ways.append(lambda ids: self._by_mapped_symbol(ids, source))
        ways.append(lambda ids: self._in_other_case(spelling.bare(ids)))
        for way in ways:
            if not len(ids):
                break
            place, unit = way(ids)
            if self.by == "gene":
                unit = np.fromiter(self._choose(ids, (place, unit), chosen), np.int64)
            chosen[unit] = True
            ids = ids.filter(np.bincount(place, minlength=len(ids)) == 0)
        if len(ids):
            self._mapper.sources.note(
                f"{len(ids):,} of the {total:,} {what} have no annotation, and are left out:"
                f" {some_of(ids.to_pylist())}"
            )
        return chosen
