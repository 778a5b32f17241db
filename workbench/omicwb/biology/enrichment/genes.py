"""Decide which symbols of GO annotations are names of one gene.

Symbols are of one gene if their products have one gene id, or if they name one product; but not
if they share a protein as two genes do, or the mapping has a gene for each. Names alone need two
witnesses, an alias and the products' symbol in the mapping: TRAC is an alias of NCOR2, and
NPIPA9's products were once put under NPIPA5.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import (
    Index,
    Mask,
    among,
    codes,
    mask,
    number_pairs,
    numbers,
    pairs,
    whole,
)
from omicwb.biology.enrichment.products import (
    mapped_to_one,
    only_output,
    product_codes,
    taken_or_null,
)
from omicwb.biology.ids.mapping import Mapper, certain

_LASTING_TYPES = "hgnc", "entrez", "ensembl_gene"  # which outlast a symbol; the most trusted first
_UNKNOWN = -1

Pairs = Index
"""Two columns of symbols' numbers."""
NO_PAIRS: Pairs = np.zeros((0, 2), np.int64)


class Genes(NamedTuple):
    """The genes of some products."""

    code: Index
    """Each product's place in `names`."""
    names: pa.Array
    """Each gene's current symbol."""
    doubts: Pairs
    """The pairs of genes that one witness alone would join."""


def _same_letters(names: pa.Array, others: pa.Array) -> Mask:
    return mask(pc.equal(pc.ascii_upper(names), pc.ascii_upper(others)))


def _numbered(values: pa.Array) -> Index:
    return numbers(values.dictionary_encode().indices.fill_null(_UNKNOWN)).astype(np.int64)


def _sharing(symbol: Index, key: Index) -> Pairs:
    """Pair the symbols that have one key."""
    is_known = key != _UNKNOWN
    symbol, key = symbol[is_known], key[is_known]
    left, right = number_pairs(key, key, key.max(initial=0) + 1)
    return np.compress(left < right, np.column_stack([symbol[left], symbol[right]]), axis=0)


def _differ(ours: Index, theirs: Index) -> Any:
    """Tell whether two rows of gene ids disagree on one that both have."""
    return ((ours != theirs) & (ours != _UNKNOWN) & (theirs != _UNKNOWN)).any(axis=-1)


def _leaders(gene_ids: Index, links: list[Pairs]) -> Index:
    """Join linked symbols, and give each the number of one symbol of its gene.

    The links are in order of trust. Link n, from 1, is void between symbols that differ in one of
    their first n `gene_ids`. A leader gains the gene ids that it lacked.
    """
    leader = np.arange(len(gene_ids))

    def root(symbol: int) -> int:
        while leader[symbol] != symbol:
            symbol = leader[symbol]
        return symbol

    for trusted, link in enumerate(links, 1):
        for pair in link:
            one, other = map(root, pair)
            if not _differ(gene_ids[one, :trusted], gene_ids[other, :trusted]):
                leader[other] = one
                gene_ids[one] = np.where(gene_ids[one] == _UNKNOWN, gene_ids[other], gene_ids[one])
    while (leader != leader[leader]).any():
        leader = leader[leader]
    return leader


class _Symbols:
    """The distinct symbols of some products, and what the mapping says of each."""

    def __init__(self, mapper: Mapper, products: pa.Table, id_type: str) -> None:
        self._mapper, self._id_type = mapper, id_type
        self.code, self.names = codes(products["symbol"])
        product, self._product_ids = product_codes(mapper, products["id"], id_type)
        count = max(len(self._product_ids), 1)
        # Each pair of a symbol and a product, once.
        self.owner, self.product = np.divmod(numbers(pc.unique(self.code * count + product)), count)

        mapped = certain(mapper.map(self.names, "symbol", "symbol"))
        self.official = only_output(numbers(mapped["row"]), whole(mapped["output"]), len(self))
        """The symbol that each name stands for in the mapping."""
        self.is_official = _same_letters(self.names, self.official)
        self.of_products = self._commonest("symbol")
        self.current = pc.coalesce(self.of_products, self.official, self.names)

    def __len__(self) -> int:
        return len(self.names)

    def _commonest(self, to: str) -> pa.Array:
        """Find, for each symbol, the id of the type `to` that most of its products have."""
        ids = mapped_to_one(self._mapper, self._product_ids, self._id_type, to).take(self.product)
        is_known = mask(ids.is_valid())
        code, ids = codes(ids.filter(is_known))
        votes, counts = np.unique(self.owner[is_known] * len(ids) + code, return_counts=True)
        symbol, code = np.divmod(votes[np.argsort(-counts, kind="stable")], max(len(ids), 1))
        symbols, first = np.unique(symbol, return_index=True)
        chosen = np.full(len(self), _UNKNOWN)
        chosen[symbols] = code[first]
        return taken_or_null(ids, chosen)

    def gene_ids(self, to: str) -> Index:
        """Encode each symbol's gene id: that of its products, or else of its official name."""
        ids = self._commonest(to)
        lacks_id = mask(ids.is_null()) & self.is_official
        if lacks_id.any() and ids.null_count < len(ids):
            by_name = mapped_to_one(self._mapper, self.official.filter(lacks_id), "symbol", to)
            ids = pc.replace_with_mask(ids, lacks_id, by_name)
        return _numbered(ids)

    def own_genes(self, asked: Index, sharing_proteins: pa.Array) -> Index:
        """Give each `asked` official symbol a number for its gene. Other symbols are unknown.

        HBA1 and HBA2 share a protein, which leads to both genes. Each such symbol has its own
        number, from `len(self)` up.
        """
        genes = np.full(len(self), _UNKNOWN)
        links = self._mapper.links
        if to := next((name for name in _LASTING_TYPES if links.routes("symbol", name)), None):
            rows = self._mapper.map(self.names.take(asked), to, "symbol")
            rows = rows.filter(pc.and_(pc.equal(rows["match"], "exact"), rows["output"].is_valid()))
            symbol = asked[numbers(rows["row"])]
            has_one_gene = mask(pc.equal(rows["status"], "mapped"))
            genes[symbol] = len(self) + symbol
            genes[symbol[has_one_gene]], _ = codes(rows["output"].filter(has_one_gene))
        sharing = np.flatnonzero(among(self.names, sharing_proteins))
        genes[sharing] = len(self) + sharing
        return genes

    def witnessed(self, namesakes: Pairs, own_genes: Index, is_accession: Mask) -> Pairs:
        """Keep the pairs with one current name for which there is a second witness."""
        is_vouched = _same_letters(self.names, self.current)
        is_vouched |= mask(pc.equal(self.of_products, self.official))
        is_vouched &= own_genes < len(self)
        one, other = namesakes.T
        keep = is_vouched[one] & is_vouched[other]
        keep |= (own_genes[one] == own_genes[other]) & (own_genes[one] != _UNKNOWN)
        # A product with only its accession for a symbol joins the gene that the mapping gives it.
        is_named = is_accession | is_vouched | mask(pc.equal(self.names, self.current))
        keep |= (is_accession[one] & is_named[other]) | (is_accession[other] & is_named[one])
        return np.compress(keep, namesakes, axis=0)

    def aliases(self) -> Pairs:
        """Pair each unofficial symbol with those whose current name it is an alias of."""
        asked = np.flatnonzero(~self.is_official)
        if not len(asked) or not self._mapper.links.routes("synonym", "symbol"):
            return NO_PAIRS
        hits = self._mapper.links.follow("synonym", "symbol", self.names.take(asked))
        hit, other = pairs(whole(hits["output"]), self.current)
        return np.column_stack([asked[numbers(hits["row"])[hit]], other])


def find_genes(
    mapper: Mapper, products: pa.Table, id_type: str, sharing_proteins: pa.Array
) -> Genes:
    """Group products by gene. `sharing_proteins` has the symbols of genes such as HBA1."""
    symbols = _Symbols(mapper, products, id_type)
    every_symbol = np.arange(len(symbols))
    lasting_ids = [symbols.gene_ids(to) for to in _LASTING_TYPES]
    by_gene_id = [_sharing(every_symbol, ids) for ids in lasting_ids]
    by_name = _sharing(every_symbol, _numbered(symbols.current))
    by_product = _sharing(symbols.owner, symbols.product)
    linked = np.unique(np.concatenate([*by_gene_id, by_name, by_product]))
    own_genes = symbols.own_genes(linked, sharing_proteins)
    witnessed = symbols.witnessed(by_name, own_genes, among(symbols.names, products["id"]))
    gene_ids = np.column_stack([own_genes, *lasting_ids])
    leader = _leaders(gene_ids, [*by_gene_id, witnessed, by_product])

    doubts = np.concatenate([by_name, symbols.aliases()])
    doubts = doubts[~symbols.is_official[doubts].all(axis=1)]
    doubts = np.unique(np.sort(leader[doubts], axis=1), axis=0)
    one, other = doubts.T
    doubts = doubts[(one != other) & ~_differ(gene_ids[one], gene_ids[other])]

    # A gene is named by its current symbol, or an official one, or the most annotated.
    is_outdated = mask(pc.not_equal(symbols.names, symbols.current))
    annotations = np.bincount(symbols.code, numbers(products["annotations"]))
    order = np.lexsort((-annotations, ~symbols.is_official, is_outdated, leader))
    leaders, first = np.unique(leader[order], return_index=True)
    gene = np.searchsorted(leaders, leader)
    return Genes(gene[symbols.code], symbols.names.take(order[first]), gene[doubts])
