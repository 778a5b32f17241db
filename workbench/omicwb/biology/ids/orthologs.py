"""Map ids to another species, through UniProt accessions and the ortholog tables."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import among, distinct, join, numbers, repeated, replaced, texts, whole
from omicwb.biology.ids.mapping import Mapped, Mapper, certain
from omicwb.biology.ids.mapping_sql import add_certain, key_of
from omicwb.biology.ids.search import COLUMNS
from omicwb.biology.sources.options import MOST_LISTED, check_count
from omicwb.biology.sources.sql import Query, union
from omicwb.biology.sources.tables import CHOOSE_TAXON, Sources
from omicwb.errors import InputError, UsageError, some_of
from omicwb.lake.tables.keys import Stems

_COLUMNS = [*COLUMNS, "row", "orthology_type"]
_STORED_COLUMNS = ["from_id", "to_id", "to_id_type", "orthology_type"]
# OMA names a reviewed protein by its accession in some files, and by its entry name in others.
_STORED_TYPES = "uniprot", "uniprot_entry"

_ENTRY_NAMES = """
    SELECT proteins.number, names.output
    FROM {proteins} proteins JOIN {names} names ON names.input = proteins.output COLLATE C
"""
_OUTPUTS = f"""
    SELECT proteins.number, targets.output, to_id AS via, orthology_type
    FROM proteins
    JOIN orthologs ON {key_of("from_id", "uniprot")} = proteins.output COLLATE C
    JOIN targets ON targets.input = to_id COLLATE C AND targets.id_type = to_id_type
    QUALIFY row_number() OVER (
        PARTITION BY proteins.number, targets.output ORDER BY to_id, orthology_type
    ) = 1
"""


def _infer_taxon(sources: Sources, to_taxon: int) -> int:
    """Find the species of the ids. If none is given, it is the one that has orthologs."""
    check_count("to-taxon", to_taxon, 1)
    origins = set()
    for table in sources.need("orthologs"):
        for origin, target in sources.combinations(table, "from_tax_id", "to_tax_id"):
            if int(target) == to_taxon:
                origins.add(int(origin))
    if not origins or sources.taxon not in (None, *origins):
        from_taxon = f" from taxon {sources.taxon}" if sources.taxon else ""
        raise InputError(
            f"the lake has no orthologs{from_taxon} to taxon {to_taxon}; load them with"
            " `omicwb lake load oma`"
        )
    if sources.taxon is None and len(origins) > 1:
        taxa = some_of(sorted(origins), MOST_LISTED)
        raise UsageError(f"the ids may be of taxon {taxa}; {CHOOSE_TAXON}")
    return sources.taxon or origins.pop()


def _orthologs(sources: Sources, proteins: pa.Table, to_taxon: int) -> pa.Table:
    """Join the stored orthologs to the rows whose `output` has them."""
    keys = Stems(whole(proteins["output"]))
    where = {"from_tax_id": sources.taxon, "to_tax_id": to_taxon, "from_id": keys}
    tables = sources.of("orthologs")
    stored = pa.concat_tables(sources.read(table, where, _STORED_COLUMNS) for table in tables)
    stored = replaced(stored, from_id=spelling.entries(stored["from_id"]))
    return join(proteins, "output", stored, "from_id")


def _unmapped(inputs: pa.Table, orthologs: pa.Table, to: str, to_taxon: int) -> pa.Table:
    """Give one row for each of `inputs`, with a note of where its way ended."""
    inputs = distinct(inputs, "row")
    has_protein = among(inputs["status"], texts(["mapped", "multiple"]))
    via = orthologs["to_id"].take(pc.index_in(inputs["row"], whole(orthologs["row"])))
    cause = pc.if_else(
        via.is_valid(), f"its ortholog has no {to} id", f"no ortholog in taxon {to_taxon}"
    )
    nulls = repeated(None, len(inputs))
    return replaced(
        inputs,
        status=pc.if_else(has_protein, "unmapped", inputs["status"]),
        note=pc.if_else(has_protein, cause, inputs["note"]),
        via=via,
        output=nulls,
        orthology_type=nulls,
    )


def _add_certain(query: Query, prefix: str, mapped: Mapped) -> str:
    return add_certain(query, mapped.add_outputs(query, prefix), certain(mapped.rows))


def across(here: Mapper, ids: pa.Array, to: str, source: str | None, to_taxon: int) -> Mapped:
    """Map ids to the type `to` of their orthologs. The rows gain an `orthology_type`."""
    sources = here.sources
    sources.taxon = taxon = _infer_taxon(sources, to_taxon)
    there = Mapper(sources.for_species(to_taxon), here.links.only_reviewed)
    if to != "uniprot":
        to = there.checked("to", to)
    if source is not None and source != "uniprot":
        source = here.checked("from", source)

    inputs = here.search(ids, "uniprot", source, trust=True)
    proteins = certain(inputs.rows)
    if not here.links.types and len(proteins) < len(inputs.rows):
        sources.note(f"the ids are taken to be of taxon {taxon}, which has no mapping table")
    tables = sources.of("orthologs")
    entry_names = None
    if any("uniprot_entry" in table.properties.get("id_types", ()) for table in tables):
        entry_names = here.search(proteins["output"], "uniprot_entry", "uniprot", trust=True)
        names = certain(entry_names.rows)
        named = replaced(proteins.take(names["row"]), output=names["output"])
        proteins = pa.concat_tables([proteins, named])
    orthologs = _orthologs(sources, proteins, to_taxon)

    targets, reached = {}, []
    for id_type in _STORED_TYPES:
        of_type = orthologs.filter(pc.equal(orthologs["to_id_type"], id_type))
        targets[id_type] = there.search(of_type["to_id"], to, id_type, trust=True)
        outputs = certain(targets[id_type].rows)
        of_type = of_type.take(outputs["row"])
        reached.append(replaced(of_type, output=outputs["output"], via=of_type["to_id"]))
    hits = distinct(pa.concat_tables(reached), "row", "output", then=["via", "orthology_type"])
    count = np.bincount(numbers(hits["row"]), minlength=len(ids))
    hits = replaced(hits, status=pc.if_else(count[numbers(hits["row"])] > 1, "multiple", "mapped"))
    rest = inputs.rows.filter(count[numbers(inputs.rows["row"])] == 0)
    rest = _unmapped(rest, orthologs, to, to_taxon)
    rows = pa.concat_tables([hits.select(_COLUMNS), rest.select(_COLUMNS)]).sort_by("row")

    def add_outputs(query: Query, prefix: str) -> str:
        accessions = _add_certain(query, "source_", inputs)
        selects = [f"SELECT number, output FROM {accessions}"]
        if entry_names is not None:
            step = _add_certain(query, "entry_", entry_names)
            selects.append(_ENTRY_NAMES.format(proteins=accessions, names=step))
        query.add("proteins", union(selects))
        species = {"from_tax_id": [taxon], "to_tax_id": [to_taxon]}
        selects = [query.select(sources, table, _STORED_COLUMNS, [species]) for table in tables]
        query.add("orthologs", union(selects))
        selects = []
        for id_type, mapped in targets.items():
            step = _add_certain(query, f"target_{id_type}_", mapped)
            selects.append(f"SELECT input, output, '{id_type}' AS id_type FROM {step}")
        query.add("targets", union(selects))
        return query.add(f"{prefix}outputs", _OUTPUTS)

    return Mapped(rows, add_outputs)
