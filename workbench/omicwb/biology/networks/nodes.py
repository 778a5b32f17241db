"""Find the nodes that a user's ids stand for, and list the nodes of a finished network."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import (
    Mask,
    among,
    codes,
    distinct,
    join,
    mask,
    numbers,
    ordered,
    repeated,
    replaced,
    texts,
    whole,
)
from omicwb.biology.ids.mapping import Mapper, certain
from omicwb.biology.interactions.edges import ENDS, TYPES
from omicwb.biology.interactions.tables import Interactions
from omicwb.errors import some_of

_COLUMNS = ["input", "id", "id_type", "row", "is_exact"]


def _stored_candidates(mapper: Mapper, interactions: Interactions, rows: pa.Table) -> pa.Table:
    """Give each row once for each stored `id` that is one of its names, in any case."""
    names = [rows, replaced(rows, id=rows["typed"])]
    if interactions.id_type == "symbol":
        symbols = whole(rows["output"]).fill_null("")
        for source, to in ("symbol", "synonym"), ("synonym", "symbol"):
            others = mapper.links.follow(source, to, symbols)
            names.append(replaced(rows.take(others["row"]), id=others["output"]))
    rows = pa.concat_tables(names)
    rows = replaced(rows, capitals=pc.ascii_upper(rows["id"]), name=rows["id"])
    ids = interactions.spellings(whole(rows["id"]).drop_null())
    stored = pa.table({"capitals": pc.ascii_upper(ids), "id": ids})
    rows = join(rows, "capitals", stored, "capitals")
    # Where the tables have both `Dl` and `dl`, only the very spelling is the node.
    code, capitals = codes(stored["capitals"])
    has_variants = among(rows["capitals"], capitals.filter(np.bincount(code) > 1))
    return rows.filter(~has_variants | mask(pc.equal(rows["id"], rows["name"])))


def _own_proteins(mapper: Mapper, symbols: pa.Array) -> set[tuple[int, str]]:
    """Pair the place of each symbol with each protein that no other gene has."""
    hits = mapper.links.follow("symbol", "uniprot", symbols)
    hits = hits.filter(hits["output"].is_valid())
    hits = hits.filter(~mapper.links.shared("uniprot", whole(hits["output"])))
    return set(zip(hits["row"].to_pylist(), hits["output"].to_pylist(), strict=True))


def _of_same_gene(mapper: Mapper, rows: pa.Table, is_exact: Mask, is_recased: Mask) -> pa.Table:
    """Keep the stored symbols that the mapping does not give to another gene."""
    meant = certain(mapper.map(whole(rows["id"]), "symbol", "symbol"))
    place = numbers(meant["row"])
    agrees = mask(pc.equal(meant["output"], rows["output"].take(place)))
    is_ours = np.bincount(place[agrees], minlength=len(rows)) > 0
    is_known = np.bincount(place, minlength=len(rows)) > 0
    keep = is_exact | is_ours | (is_recased & ~is_known)
    # Mapping tables of different ages give one protein two symbols, each of which is official.
    is_placed = among(rows["row"], rows["row"].filter(keep))
    rest = rows.filter(~is_placed & mask(rows["output"].is_valid()))
    common = _own_proteins(mapper, whole(rest["id"])) & _own_proteins(mapper, whole(rest["output"]))
    renamed = np.unique(np.array([row for row, _ in common], np.int64))
    return pa.concat_tables([rows.filter(keep), rest.take(renamed)])


def _as_stored(mapper: Mapper, interactions: Interactions, rows: pa.Table) -> pa.Table:
    """Find names that a table has in another case, or as they were before the mapping's time."""
    rows = _stored_candidates(mapper, interactions, rows)
    is_exact = mask(pc.equal(rows["id"], rows["typed"]))
    is_recased = mask(pc.equal(rows["capitals"], pc.ascii_upper(rows["typed"])))
    is_recased &= ~among(rows["row"], rows["row"].filter(is_exact))
    is_recased &= ~among(rows["id"], rows["id"].filter(is_exact))  # a list with both spellings
    if interactions.id_type == "symbol":
        return _of_same_gene(mapper, rows, is_exact, is_recased)
    # An old accession is a node of its own only if it was split, and then has several outputs.
    return rows.filter((is_exact | is_recased) & mask(pc.not_equal(rows["status"], "mapped")))


def nodes_of(
    mapper: Mapper, interactions: Interactions, ids: pa.Array, source: str | None
) -> pa.Table:
    """List each `input` and its `row`, with the `id` and `id_type` of each node that it may be.

    An input that neither maps nor is in a table stands for itself.
    """
    id_type = interactions.id_type
    rows = mapper.resolve(ids, id_type, source)
    rows = rows.filter(pc.not_equal(rows["status"], "empty"))
    typed = spelling.bare(whole(rows["input"]))
    output = pc.if_else(pc.equal(rows["status"], "ambiguous"), None, rows["output"])
    rows = replaced(
        rows,
        output=output,
        typed=typed,
        id=pc.coalesce(output, typed),
        id_type=pc.if_else(output.is_valid(), repeated(id_type, len(rows)), None),
        is_exact=pc.equal(rows["match"], "exact"),
    )
    genes = interactions.gene_nodes(ids, source and spelling.type_name(source))
    if len(genes):
        inputs = rows.take(pc.index_in(genes["row"], whole(rows["row"])))
        inputs = replaced(inputs, id=genes["id"], output=genes["id"], id_type=genes["id_type"])
        rows = pa.concat_tables([rows, inputs])

    has_symbols = id_type == "symbol"
    is_mapped = mask(rows["output"].is_valid())
    by_name = ~is_mapped | mask(pc.equal(rows["match"], "secondary")) | has_symbols
    if not by_name.any():
        return rows.select(_COLUMNS)
    stored = _as_stored(mapper, interactions, rows.filter(by_name))
    stays = ~among(rows["row"], stored["row"])
    if not has_symbols:
        stays |= is_mapped
    return pa.concat_tables([rows.filter(stays).select(_COLUMNS), stored.select(_COLUMNS)])


def _lone_nodes(mapper: Mapper, inputs: pa.Table, connected: pa.Array) -> pa.Table:
    """List the nodes of the inputs that have no edge: of several accessions, the reviewed."""
    with_edges = inputs["row"].filter(among(inputs["id"], connected))
    lone = inputs.filter(~among(inputs["row"], with_edges))
    row = numbers(lone["row"])
    has_choice = (np.bincount(row)[row] > 1) & mask(pc.equal(lone["id_type"], "uniprot"))
    choices = lone.filter(has_choice)
    best = choices.filter(mapper.links.preferred(row[has_choice], whole(choices["id"])))
    lone = pa.concat_tables([lone.filter(~has_choice), best])
    return distinct(lone.select(["id", "id_type"]), "id")


def symbols_of(mapper: Mapper, id_type: str, nodes: pa.Array) -> pa.Array:
    """Give each node's gene symbol, if the lake has it. A protein of several genes has them all."""
    if id_type == "symbol":
        return nodes
    if not mapper.links.routes(id_type, "symbol"):
        return repeated(None, len(nodes))
    symbols: list[set[str]] = [set() for _ in range(len(nodes))]
    place, found = mapper.convert(nodes, "symbol")
    for row, symbol in zip(place, found.to_pylist(), strict=True):
        symbols[row].add(symbol)
    return texts("/".join(sorted(names)) or None for names in symbols)


def node_table(
    mapper: Mapper, edges: pa.Table, inputs: pa.Table, steps: list[pa.Array]
) -> pa.Table:
    """List a network's nodes, with the `input` that named each and the `step` that reached it."""
    sides = [
        edges.select(columns).rename_columns(["id", "id_type"])
        for columns in zip(ENDS, TYPES, strict=True)
    ]
    nodes = distinct(
        pa.concat_tables(sides).group_by(["id", "id_type"]).aggregate([]), "id", then=["id_type"]
    )
    connected = whole(nodes["id"])
    nodes = pa.concat_tables([nodes, _lone_nodes(mapper, inputs, connected)])
    step = np.zeros(len(nodes), np.int64)
    for number, reached in enumerate(steps, 1):
        step[among(nodes["id"], reached)] = number
    # Of several inputs that are one node, it is named after the one that is spelled as it is.
    inputs = inputs.take(np.argsort(~mask(inputs["is_exact"]), kind="stable"))
    named_by = inputs["input"].take(pc.index_in(nodes["id"], whole(inputs["id"])))
    nodes = replaced(nodes, input=named_by, step=step)
    placed = inputs["input"].filter(among(inputs["id"], nodes["id"])).unique()
    if hidden := placed.filter(~among(placed, named_by)).to_pylist():
        mapper.sources.note(
            f"{len(hidden):,} of the ids are the same node as another of them: {some_of(hidden)}"
        )
    return ordered(nodes, "step", "id")
