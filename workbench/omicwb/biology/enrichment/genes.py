"""Which rows of GO annotations are of one product, or of one gene, under whatever names."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import (
    Index,
    among,
    codes,
    join,
    mask,
    number_pairs,
    numbers,
    pairs,
    texts,
    whole,
)
from omicwb.biology.ids.mapping import Mapper, certain

# Ids that outlast a change of symbol, the most trusted first.
_GENE_TYPES = "hgnc", "entrez", "ensembl_gene"


def _sole(mapper: Mapper, ids: pa.Array, kind: str, to: str) -> pa.Array:
    """For each id, what it maps to if that is one thing, and else null."""
    if kind != to and not mapper.links.routes(kind, to):
        return pa.nulls(len(ids), pa.string())
    return _alone(*mapper.convert(ids, to, kind), len(ids))


def _alone(place: Index, output: pa.Array, size: int) -> pa.Array:
    alone, at = np.bincount(place)[place] == 1, np.full(size, -1)
    at[place[alone]] = np.flatnonzero(alone)
    return output.take(pa.array(at, mask=at < 0))


def _official(mapper: Mapper, names: pa.Array) -> tuple[pa.Array, Any]:
    """The symbol that each name stands for in the mapping, and whether that is the name itself."""
    rows = certain(mapper.map(names, "symbol", "symbol"))
    official = _alone(numbers(rows["row"]), whole(rows["output"]), len(names))
    return official, mask(pc.equal(pc.ascii_upper(names), pc.ascii_upper(official)))


def products(mapper: Mapper, ids: Any, kind: str) -> tuple[Index, pa.Array]:
    """As `codes`. An isoform is its parent, and a merged accession the one that replaced it."""
    product, names = codes(ids)
    if kind != "uniprot":
        return product, names
    current, names = codes(pc.coalesce(_sole(mapper, names, kind, kind), names))
    return current[product], names


def symbols(mapper: Mapper, rows: pa.Table, kind: str) -> pa.Array:
    """A row with no symbol takes the mapping's, or else its id."""
    found = whole(rows["symbol"])
    if found.null_count:
        product, ids = codes(rows["id"])
        found = pc.coalesce(found, _sole(mapper, ids, kind, "symbol").take(product))
    return pc.coalesce(found, whole(rows["id"]))


def with_twins(mapper: Mapper, rows: pa.Table, kind: str) -> tuple[pa.Table, pa.Array]:
    """Give a protein's annotations to each of its genes, and list the symbols of such genes.

    GO annotates P69905 once, under HBA1, and it is HBA2's protein as much.
    """
    if kind != "uniprot":
        return rows, texts([])
    ids = whole(rows["id"]).unique()
    ids = ids.filter(mapper.links.shared(kind, ids, ["symbol"]))
    if not len(ids):
        return rows, texts([])
    hits = mapper.links.step(kind, "symbol", ids)
    # A table that has one symbol for the protein may be older, and have an outdated one.
    is_twin = mask(pc.equal(hits["table"], _fullest_table(hits)))
    twins = pa.table({"product": ids.take(hits["row"]), "symbol": hits["output"]}).filter(is_twin)
    others = rows.filter(~among(rows["id"], ids))
    rows = pa.concat_tables([others, join(rows, "id", twins, "product")])
    return rows, whole(twins["symbol"]).unique()


def _fullest_table(hits: pa.Table) -> Index:
    """For each hit, the number of the table that has the most hits for its input."""
    row, table = numbers(hits["row"]), numbers(hits["table"])
    counts = np.zeros((row.max() + 1, table.max() + 1), np.int64)
    np.add.at(counts, (row, table), 1)
    return np.asarray(counts.argmax(1)[row])


def _commonest(symbol: Index, values: pa.Array, size: int) -> pa.Array:
    """For each of `size` symbols, the value that most of its products have."""
    known = mask(values.is_valid())
    value, names = codes(values.filter(known))
    votes, counts = np.unique(symbol[known] * len(names) + value, return_counts=True)
    voter, value = np.divmod(votes[np.argsort(-counts, kind="stable")], max(len(names), 1))
    voters, first = np.unique(voter, return_index=True)
    at = np.full(size, -1)
    at[voters] = value[first]
    return names.take(pa.array(at, mask=at < 0))


def _numbered(values: pa.Array) -> Index:
    return numbers(values.dictionary_encode().indices.fill_null(-1)).astype(np.int64)


def _sharing(symbol: Index, key: Index) -> Index:
    """The pairs of symbols that have one key."""
    symbol, key = symbol[key >= 0], key[key >= 0]
    left, right = number_pairs(key, key, key.max(initial=0) + 1)
    return np.compress(left < right, np.stack([symbol[left], symbol[right]], 1), 0)


def _own_genes(mapper: Mapper, names: pa.Array, asked: Index) -> Index:
    """A number for the gene that each `asked` official symbol names, and -1 for other symbols.

    HBA1 and HBA2 share a protein, which leads to both genes. Each such symbol has its own number,
    from `len(names)` up.
    """
    found = np.full(len(names), -1)
    if to := next((x for x in _GENE_TYPES if mapper.links.routes("symbol", x)), None):
        rows = mapper.map(names.take(asked), to, "symbol")
        rows = rows.filter(pc.and_(pc.equal(rows["match"], "exact"), rows["output"].is_valid()))
        row, sole = numbers(rows["row"]), mask(pc.equal(rows["status"], "mapped"))
        found[asked[row]] = len(names) + asked[row]
        found[asked[row[sole]]] = codes(rows["output"].filter(sole))[0]
    return found


def _differ(ours: Index, theirs: Index) -> Any:
    return ((ours != theirs) & (ours >= 0) & (theirs >= 0)).any(-1)


def _by_symbol(mapper: Mapper, known: pa.Array, official: pa.Array, to: str) -> pa.Array:
    """Where a symbol's products have no gene id, the one that its `official` name has, if any."""
    lacking = mask(known.is_null()) & mask(official.is_valid())
    if not lacking.any() or known.null_count == len(known):
        return known
    return pc.replace_with_mask(
        known, lacking, _sole(mapper, official.filter(lacking), "symbol", to)
    )


def _aliases(mapper: Mapper, names: pa.Array, asked: Index, current: pa.Array) -> Index:
    """Pairs of an `asked` symbol and each whose `current` name it is an alias of."""
    if not len(asked) or not mapper.links.routes("synonym", "symbol"):
        return np.zeros((0, 2), np.int64)
    rows = mapper.links.follow("synonym", "symbol", names.take(asked))
    place, other = pairs(whole(rows["output"]), current)
    return np.stack([asked[numbers(rows["row"])[place]], other], 1)


def _merged(gene_ids: Index, links: list[Index]) -> Index:
    """A leader for each symbol. The pairs in `links` are one gene each.

    Link n, from 1, is void between symbols that differ in one of their first n `gene_ids`.
    """
    leader = np.arange(len(gene_ids))

    def root(at: int) -> int:
        while leader[at] != at:
            at = leader[at]
        return at

    for trusted, link in enumerate(links, 1):
        for pair in link:
            a, b = map(root, pair)
            if not _differ(gene_ids[a, :trusted], gene_ids[b, :trusted]):
                leader[b] = a
                gene_ids[a] = np.where(gene_ids[a] < 0, gene_ids[b], gene_ids[a])
    while (leader != leader[leader]).any():
        leader = leader[leader]
    return leader


def genes(
    mapper: Mapper, rows: pa.Table, kind: str, twins: pa.Array
) -> tuple[Index, pa.Array, Index]:
    """As `codes` of the symbols, but those of one gene are one, named by its current symbol.

    Symbols are of one gene if their products have one gene id, or if they name one product; but
    not if they are `twins` or the mapping has a gene for each. Names alone need two witnesses,
    an alias and the products' symbol in the mapping: TRAC is an alias of NCOR2, and NPIPA9's
    products were once put under NPIPA5. Pairs of genes that one witness alone would join are
    returned too.
    """
    symbol, names = codes(rows["symbol"])
    product, ids = products(mapper, rows["id"], kind)
    owner, product = np.divmod(numbers(pc.unique(symbol * len(ids) + product)), max(len(ids), 1))
    *gene_ids, stated = (
        _commonest(owner, _sole(mapper, ids, kind, to).take(product), len(names))
        for to in (*_GENE_TYPES, "symbol")
    )
    official, is_official = _official(mapper, names)
    current = pc.coalesce(stated, official, names)
    itself = pc.if_else(is_official, official, pa.nulls(len(names), official.type))
    gene_ids = [
        _by_symbol(mapper, x, itself, to) for x, to in zip(gene_ids, _GENE_TYPES, strict=True)
    ]
    keys, everyone = list(map(_numbered, [*gene_ids, current])), np.arange(len(names))
    links = [*(_sharing(everyone, x) for x in keys), _sharing(owner, product)]
    own = _own_genes(mapper, names, np.unique(np.concatenate(links)))
    is_twin = among(names, twins)
    own[is_twin] = len(names) + np.flatnonzero(is_twin)
    unnamed = among(names, rows["id"])
    vouched = mask(pc.equal(pc.ascii_upper(names), pc.ascii_upper(current)))
    vouched = (vouched | mask(pc.equal(stated, official))) & (own < len(names))
    a, b = links[-2].T
    is_one = (vouched[a] & vouched[b]) | ((own[a] == own[b]) & (own[a] >= 0))
    # A product that has only its accession for a symbol joins the gene that the mapping gives it.
    is_named = unnamed | vouched | mask(pc.equal(names, current))
    doubts = np.concatenate(
        [links[-2], _aliases(mapper, names, np.flatnonzero(~is_official), current)]
    )
    doubts = doubts[~is_official[doubts].all(1)]
    links[-2] = links[-2][is_one | (unnamed[a] & is_named[b]) | (unnamed[b] & is_named[a])]
    leader = _merged(ids_of := np.stack([own, *keys[:-1]], 1), links)
    a, b = (doubts := np.unique(np.sort(leader[doubts], 1), axis=0)).T
    doubts = doubts[(a != b) & ~_differ(ids_of[a], ids_of[b])]
    outdated = mask(pc.not_equal(names, current))
    order = np.lexsort(
        (-np.bincount(symbol, numbers(rows["annotations"])), ~is_official, outdated, leader)
    )
    leaders, first = np.unique(leader[order], return_index=True)
    gene = np.searchsorted(leaders, leader)
    return gene[symbol], names.take(order[first]), gene[doubts]
