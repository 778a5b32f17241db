"""Name the products that GO annotations are of: their current ids, symbols and genes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import Index, among, codes, join, mask, numbers, texts, whole
from omicwb.biology.ids.mapping import Mapper


def taken_or_null(values: pa.Array, places: Index) -> pa.Array:
    """Take the values at some places, with null for a negative place."""
    return values.take(pa.array(places, mask=places < 0))


def only_output(place: Index, outputs: pa.Array, size: int) -> pa.Array:
    """Give each of `size` places its output if it has just one, and else null."""
    is_alone = np.bincount(place)[place] == 1
    chosen = np.full(size, -1)
    chosen[place[is_alone]] = np.flatnonzero(is_alone)
    return taken_or_null(outputs, chosen)


def mapped_to_one(mapper: Mapper, ids: pa.Array, source: str, to: str) -> pa.Array:
    """Give each id what it maps to if that is one thing, and else null."""
    if source != to and not mapper.links.routes(source, to):
        return pa.nulls(len(ids), pa.string())
    return only_output(*mapper.convert(ids, to, source), len(ids))


def product_codes(mapper: Mapper, ids: pa.ChunkedArray, id_type: str) -> tuple[Index, pa.Array]:
    """Encode the products of some ids, as `codes` does.

    An isoform is its parent, and a merged accession is the one that replaced it.
    """
    product, names = codes(ids)
    if id_type != "uniprot":
        return product, names
    current, names = codes(pc.coalesce(mapped_to_one(mapper, names, id_type, id_type), names))
    return current[product], names


def symbols_of(mapper: Mapper, products: pa.Table, id_type: str) -> pa.Array:
    """Give each product a symbol: its own, or the mapping's, or else its id."""
    symbols = whole(products["symbol"])
    if symbols.null_count:
        product, ids = codes(products["id"])
        mapped = mapped_to_one(mapper, ids, id_type, "symbol")
        symbols = pc.coalesce(symbols, mapped.take(product))
    return pc.coalesce(symbols, whole(products["id"]))


def _fullest_table(hits: pa.Table) -> Index:
    """Find, for each hit, the number of the table that has the most hits for its input."""
    row, table = numbers(hits["row"]), numbers(hits["table"])
    counts = np.zeros((row.max() + 1, table.max() + 1), np.int64)
    np.add.at(counts, (row, table), 1)
    return np.asarray(counts.argmax(axis=1)[row])


def for_each_gene(mapper: Mapper, products: pa.Table, id_type: str) -> tuple[pa.Table, pa.Array]:
    """Repeat a shared protein for each of its genes, and list the symbols of such genes.

    GO annotates P69905 once, under HBA1, and it is HBA2's protein as much.
    """
    if id_type != "uniprot":
        return products, texts([])
    ids = whole(products["id"]).unique()
    shared = ids.filter(mapper.links.shared(id_type, ids, ["symbol"]))
    if not len(shared):
        return products, texts([])
    hits = mapper.links.step(id_type, "symbol", shared)
    # A table that has one symbol for the protein may be older, and have an outdated one.
    hits = hits.filter(mask(pc.equal(hits["table"], _fullest_table(hits))))
    genes = pa.table({"product": shared.take(hits["row"]), "symbol": hits["output"]})
    others = products.filter(~among(products["id"], shared))
    products = pa.concat_tables([others, join(products, "id", genes, "product")])
    return products, whole(genes["symbol"]).unique()
