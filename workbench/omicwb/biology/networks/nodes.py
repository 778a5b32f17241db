"""Find the nodes that a user's ids stand for."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import among, codes, join, mask, numbers, replaced, same, whole
from omicwb.biology.ids.mapping import Mapper, certain
from omicwb.biology.interactions.tables import Interactions

_COLUMNS = ["input", "id", "id_type", "row", "is_exact"]


def _as_stored(mapper: Mapper, interactions: Interactions, rows: pa.Table) -> pa.Table:
    """A table may have a name in another case, or be older than the mapping and use an old one."""
    symbols = interactions.id_type == "symbol"
    names = [rows, replaced(rows, id=rows["typed"])]
    for route in (("symbol", "synonym"), ("synonym", "symbol")) if symbols else ():
        other = mapper.links.follow(*route, whole(rows["output"]).fill_null(""))
        names.append(replaced(rows.take(other["row"]), id=other["output"]))
    rows = pa.concat_tables(names)
    stored = interactions.spellings(whole(rows["id"]).drop_null())
    known = pa.table({"key": pc.ascii_upper(stored), "id": stored})
    rows = join(
        replaced(rows, key=pc.ascii_upper(rows["id"]), name=rows["id"]), "key", known, "key"
    )
    # Where the tables have both `Dl` and `dl`, only the very spelling is the node.
    key, keys = codes(known["key"])
    has_variants = among(rows["key"], keys.filter(np.bincount(key) > 1))
    rows = rows.filter(~has_variants | mask(pc.equal(rows["id"], rows["name"])))
    exact = mask(pc.equal(rows["id"], rows["typed"]))
    folded = mask(pc.equal(rows["key"], pc.ascii_upper(rows["typed"])))
    folded &= ~among(rows["row"], rows["row"].filter(exact))
    folded &= ~among(rows["id"], rows["id"].filter(exact))  # a list with both spellings
    if not symbols:
        return rows.filter(exact | folded)
    # A name counts only if the mapping does not give it to another gene.
    meant = certain(mapper.map(whole(rows["id"]), "symbol", "symbol"))
    place = numbers(meant["row"])
    agrees = mask(pc.equal(meant["output"], rows["output"].take(place)))
    ours, claimed = (np.bincount(x, minlength=len(rows)) > 0 for x in (place[agrees], place))
    keep = exact | ours | folded & ~claimed
    # Mapping tables of different ages give one protein two symbols, each of which is official.
    rest = rows.filter(
        ~among(rows["row"], rows["row"].filter(keep)) & mask(rows["output"].is_valid())
    )
    ends = [mapper.links.follow("symbol", "uniprot", whole(rest[x])) for x in ("id", "output")]
    ends = [x.filter(~mapper.links.shared("uniprot", whole(x["output"]))) for x in ends]
    a, b = (set(zip(x["row"].to_pylist(), x["output"].to_pylist(), strict=True)) for x in ends)
    renamed = np.unique(np.array([row for row, protein in a & b if protein], np.int64))
    return pa.concat_tables([rows.filter(keep), rest.take(renamed)])


def nodes_of(
    mapper: Mapper, interactions: Interactions, ids: pa.Array, source: str | None
) -> pa.Table:
    """Each `input` and its `row`, with the `id` and `id_type` of each node that it may be.

    An input that neither maps nor is in a table stands for itself.
    """
    kind = interactions.id_type
    rows = mapper.resolve(ids, kind, source)
    rows = rows.filter(pc.not_equal(rows["status"], "empty"))
    typed, ambiguous = spelling.bare(whole(rows["input"])), pc.equal(rows["status"], "ambiguous")
    output = pc.if_else(ambiguous, None, rows["output"])
    types = pc.if_else(output.is_valid(), same(kind, len(rows)), None)
    rows = replaced(rows, output=output, typed=typed, id=pc.coalesce(output, typed), id_type=types)
    rows = replaced(rows, is_exact=pc.equal(rows["match"], "exact"))
    twins = interactions.twins(ids, source and spelling.type_name(source))
    if len(twins):
        theirs = rows.take(pc.index_in(twins["row"], whole(rows["row"])))
        columns = {"id": twins["id"], "output": twins["id"], "id_type": twins["id_type"]}
        rows = pa.concat_tables([rows, replaced(theirs, **columns)])
        output = rows["output"]
    by_name = mask(output.is_null()) | mask(pc.equal(rows["match"], "secondary"))
    if not (by_name := by_name | (kind == "symbol")).any():
        return rows.select(_COLUMNS)
    stored = _as_stored(mapper, interactions, rows.filter(by_name))
    if kind != "symbol":
        # An old accession is a node of its own only if it was split, and then has several outputs.
        stored = stored.filter(pc.not_equal(stored["status"], "mapped"))
    unplaced = ~among(rows["row"], stored["row"]) | mask(output.is_valid()) & (kind != "symbol")
    return pa.concat_tables([rows.filter(unplaced).select(_COLUMNS), stored.select(_COLUMNS)])
