"""Map ids to another species."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import distinct, join, mask, numbers, replaced, same, texts, whole
from omicwb.biology.ids.mapping import COLUMNS, Mapper, certain, only_unique
from omicwb.biology.sources.tables import CHOOSE, Sources, check_count
from omicwb.biology.spelling import parents
from omicwb.errors import InputError, UsageError, some_of
from omicwb.lake.tables.keys import Stems


def _settle_species(sources: Sources, to_taxon: int) -> None:
    """With no species given, it is the one that has orthologs in `to_taxon`."""
    check_count("to-taxon", to_taxon, 1)
    origins = {
        int(origin)
        for table in sources.need("orthologs")
        for origin, target in sources.combinations(table, "from_tax_id", "to_tax_id")
        if int(target) == to_taxon
    }
    if not origins or sources.taxon not in (None, *origins):
        origin = f" from taxon {sources.taxon}" if sources.taxon else ""
        raise InputError(
            f"the lake has no orthologs{origin} to taxon {to_taxon}; load them with"
            " `omicwb lake load oma`"
        )
    if sources.taxon is None and len(origins) > 1:
        raise UsageError(f"the ids may be of taxon {some_of(sorted(origins), 20)}; {CHOOSE}")
    sources.taxon = sources.taxon or origins.pop()


def across(
    sources: Sources, ids: pa.Array, to: str, source: str | None, to_taxon: int, keep: str
) -> pa.Table:
    """As `Mapper.map`, through UniProt and the ortholog tables, with an `orthology_type`."""
    _settle_species(sources, to_taxon)
    policy = "all" if keep == "unique" else keep
    here, there = Mapper(sources, policy), Mapper(sources.for_species(to_taxon), policy)
    to = "uniprot" if to == "uniprot" else there.checked("to", to)
    source = source if source in (None, "uniprot") else here.checked("from", source or "")
    inputs = here.map(ids, "uniprot", source, trust=True)
    proteins = certain(inputs)
    if not here.links.types and len(proteins) < len(inputs):
        sources.note(
            f"the ids are taken to be of taxon {sources.taxon}, which has no mapping table"
        )
    # OMA names a reviewed protein by its accession in some files, and by its entry name in others.
    if any("uniprot_entry" in x.properties.get("id_types", ()) for x in sources.of("orthologs")):
        place, entries = here.convert(proteins["output"], "uniprot_entry", "uniprot")
        proteins = pa.concat_tables([proteins, replaced(proteins.take(place), output=entries)])
    accessions = whole(proteins["output"])
    where = {"from_tax_id": sources.taxon, "to_tax_id": to_taxon, "from_id": Stems(accessions)}
    columns = ["from_id", "to_id", "to_id_type", "orthology_type"]
    links = pa.concat_tables(sources.read(x, where, columns) for x in sources.of("orthologs"))
    links = replaced(links, from_id=pc.ascii_upper(parents(links["from_id"])))
    found = join(proteins, "output", links, "from_id")
    names, each = [*COLUMNS, "row", "orthology_type"], []
    for kind in "uniprot", "uniprot_entry":
        usable = found.filter(pc.equal(found["to_id_type"], kind))
        place, output = there.convert(usable["to_id"], to, kind)
        usable = usable.take(place)
        each.append(replaced(usable, output=output, via=usable["to_id"]).select(names))
    hits = distinct(pa.concat_tables(each), "row", "output")
    count = np.bincount(numbers(hits["row"]), minlength=len(ids))
    several = count[numbers(hits["row"])] > 1
    hits = replaced(hits, status=texts(["mapped", "multiple"]).take(several.astype(np.int8)))

    rest = distinct(inputs.filter(count[numbers(inputs["row"])] == 0), "row")
    ended = mask(pc.is_in(rest["status"], texts(["mapped", "multiple"])))
    via = found["to_id"].take(pc.index_in(rest["row"], whole(found["row"])))
    causes = texts([f"no ortholog in taxon {to_taxon}", f"its ortholog has no {to} id"])
    rest = replaced(
        rest,
        status=pc.if_else(ended, "unmapped", rest["status"]),
        note=pc.if_else(ended, causes.take(mask(via.is_valid()).astype(np.int8)), rest["note"]),
        via=via,
        **{x: same(None, len(rest)) for x in ("output", "orthology_type")},
    )
    rows = pa.concat_tables([hits, rest.select(names)]).sort_by("row")
    return only_unique(rows) if keep == "unique" else rows
