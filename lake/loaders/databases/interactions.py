"""Load interactions from the sources that have a table format of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.loaders import texts
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.loaders.databases.mapping import STRING_ID
from omicwb.lake.loaders.loader import (
    INTEGER,
    NUMBER,
    TRUTH,
    Column,
    Kind,
    Loader,
    Options,
    all_optional,
    numbers_in,
    optional,
    shape,
)
from omicwb.lake.loaders.schemas import ID_SHAPES, INTERACTIONS

STRING_MI = 1014
_MOLECULES = {"protein": 326, "complex": 314, "small_molecule": 328, "mirna": 2204, "lncrna": 2190}


def ends(template: str, a: str = "a", b: str = "b") -> str:
    """Write SQL for both interactors: `{end}` is a or b, and `{id}` the column of its id."""
    pairs = ("a", a), ("b", b)
    return ", ".join(template.replace("{end}", end).replace("{id}", name) for end, name in pairs)


def _molecule(name: str) -> str:
    cases = " ".join(f"WHEN '{x}' THEN {number}" for x, number in _MOLECULES.items())
    return f"""replace({name}, '_', ' ') interactor_{{end}}_molecule_type_name,
        CASE {name} {cases} END interactor_{{end}}_molecule_type_mi_id"""


_PROTEIN = _molecule("'protein'")
_CHANNELS = """neighborhood neighborhood_transferred fusion cooccurence homology coexpression
    coexpression_transferred experimental experiments experiments_transferred database
    database_transferred textmining textmining_transferred""".split()  # noqa: SIM905
_SHARE = r"0(\.\d+)?|1(\.0*)?|\d(\.\d+)?[eE]-0*[1-9]\d*"
_THOUSANDTHS = replace(INTEGER, pattern=r"\d{1,3}|1000", noun="a score from 0 to 1000")


def _string_links(rows: pa.Table, options: Options) -> Iterator[Block]:
    """Convert STRING's links. A few ids make millions of rows, so each is split only once."""
    values = Block.of(rows.drop_columns(["protein1", "protein2"])).values
    for end, name in ("a", "protein1"), ("b", "protein2"):
        encoded = pc.dictionary_encode(rows[name].combine_chunks())
        halves = pc.split_pattern(encoded.dictionary, ".", max_splits=1).flatten()
        taxon, ids = (texts.take(halves, np.arange(x, len(halves), 2)) for x in (0, 1))
        is_ensembl = pc.match_substring_regex(ids, f"^{ID_SHAPES['ensembl_protein']}$")
        kinds = pc.if_else(is_ensembl, "ensembl_protein", "string_protein")
        proteins = Block.of(pa.table({"id_type": kinds, "tax_id": taxon.cast("int32")}))
        proteins = proteins[encoded.indices] | {"id": texts.coded(encoded.indices, ids)}
        proteins |= {"molecule_type_mi_id": _MOLECULES["protein"], "molecule_type_name": "protein"}
        values |= {f"interactor_{end}_{fact}": value for fact, value in proteins.values.items()}
    values["score"] = pc.coalesce(pc.divide(values["combined_score"], 1000.0), values["score"])
    same = {"directed": False, "sign": 0, "source_database_mi_id": [STRING_MI]}
    yield Block(values | same, len(rows))


def listed(column: str, separator: str = ";") -> str:
    """Write SQL for the items of a cell."""
    items = f"split(coalesce({column}, ''), '{separator}')"
    return f"list_filter({items}, lambda x: x NOT IN ('', '-', 'NA'))"


_DATASETS = "omnipath", "kinaseextra", "pathwayextra", "ligrecextra", "dorothea", "collectri"
_OMNIPATH_TYPE = shape("{id}", "if({id} SIMILAR TO '[0-9]+', 'pubchem', 'symbol')")
_OMNIPATH_END = f"""{{id}} interactor_{{end}}_id, {_OMNIPATH_TYPE} interactor_{{end}}_id_type,
    if(ncbi_tax_id_{{id}} > 0, ncbi_tax_id_{{id}}, NULL) interactor_{{end}}_tax_id,
    {{id}}_genesymbol interactor_{{end}}_symbol,
    {_molecule("coalesce(entity_type_{id}, if({id} LIKE 'COMPLEX:%', 'complex', 'protein'))")}"""
_OMNIPATH_PMIDS = numbers_in('"references"', r"(?:^|[:;])(\d{1,9})\b")
_UNIPROT_END = f"""{{id}} interactor_{{end}}_id, 'uniprot' interactor_{{end}}_id_type,
    symbol_{{end}} interactor_{{end}}_symbol, {_PROTEIN}"""
# BioPlex writes UNKNOWN for a gene with no accession.
_BIOPLEX_END = f"""if({{id}} = 'UNKNOWN', gene_{{end}}, {{id}}) interactor_{{end}}_id,
    if({{id}} = 'UNKNOWN', 'entrez', 'uniprot') interactor_{{end}}_id_type,
    symbol_{{end}} interactor_{{end}}_symbol, {_PROTEIN}"""
_SYMBOL_END = "{id} interactor_{end}_id, 'symbol' interactor_{end}_id_type"

LOADERS: Sequence[Loader] = [
    Loader(
        "omnipath",
        "OmniPath's interactions, from its web service, archive or clients",
        INTERACTIONS,
        {
            "source": Column(),
            "target": Column(),
            **{x: Column(TRUTH) for x in ("is_directed", "is_stimulation", "is_inhibition")},
            **all_optional("consensus_stimulation", "consensus_inhibition", kind=TRUTH),
            **all_optional("sources", "references", "type", "dorothea_level"),
            **all_optional("source_genesymbol", "target_genesymbol"),
            **all_optional("entity_type_source", "entity_type_target"),
            **all_optional("ncbi_tax_id_source", "ncbi_tax_id_target", kind=INTEGER),
            "curation_effort": optional(INTEGER),
            **all_optional(*_DATASETS, kind=TRUTH),
        },
        f"""SELECT {ends(_OMNIPATH_END, "source", "target")}, is_directed directed,
            if(is_stimulation AND is_inhibition,
                coalesce(consensus_stimulation::INT - consensus_inhibition::INT, 0),
                is_stimulation::INT - is_inhibition::INT) sign,
            {_OMNIPATH_PMIDS} pmids,
            {listed("sources")} evidence, is_stimulation, is_inhibition, curation_effort,
            {listed("type")} "type", {listed("dorothea_level")} dorothea_level,
            {", ".join(_DATASETS)} FROM rows""",
    ),
    Loader(
        "string-links",
        "STRING's protein.links: plain, detailed or full",
        INTERACTIONS,
        {
            "protein1": Column(STRING_ID, "proteinA|from", coded=True),
            "protein2": Column(STRING_ID, "proteinB|to", coded=True),
            "combined_score": optional(_THOUSANDTHS),
            "score": optional(replace(NUMBER, pattern=_SHARE, noun="from 0 to 1")),
            **all_optional(*_CHANNELS, kind=_THOUSANDTHS),
        },
        _string_links,
    ),
    Loader(
        "hint",
        "HINT's binary or co-complex interactions",
        INTERACTIONS,
        {
            "uniprot_a": Column(),
            "uniprot_b": Column(),
            "symbol_a": optional(aliases="gene_a"),
            "symbol_b": optional(aliases="gene_b"),
            "studies": Column(aliases="pmid:method:quality|pmid:method:quality:type"),
        },
        f"""SELECT {ends(_UNIPROT_END, "uniprot_a", "uniprot_b")}, false directed, 0 sign,
            {numbers_in("studies", "(?:^|[|])([0-9]{1,9}):")} pmids,
            {numbers_in("studies", ":(?:MI:)?([0-9]{1,4}):")} interaction_detection_methods_mi_id,
            split(studies, '|') evidence FROM rows""",
    ),
    Loader(
        "bioplex",
        "BioPlex's networks",
        INTERACTIONS,
        {
            **dict.fromkeys(["gene_a", "uniprot_a", "gene_b", "uniprot_b"], Column()),
            **all_optional("symbol_a", "symbol_b"),
            "p_wrong_score": Column(NUMBER, "p(Wrong)|pW"),
            "p_no_interaction_score": Column(NUMBER, "p(No Interaction)|pNI"),
            "p_interaction_score": Column(NUMBER, "p(Interaction)|pInt"),
        },
        f"""SELECT {ends(_BIOPLEX_END, "uniprot_a", "uniprot_b")}, false directed, 0 sign,
            [4] interaction_detection_methods_mi_id, [914] interaction_types_mi_id,
            p_interaction_score score, COLUMNS('^p_') FROM rows""",
        taxon=9606,
    ),
    Loader(
        "dorothea",
        "DoRothEA's regulons",
        INTERACTIONS,
        {
            "tf": Column(aliases="source"),
            "target": Column(),
            "confidence": Column(Kind("[A-E]", "a level from A to E")),
            "mor": Column(NUMBER, "weight"),
        },
        f"""SELECT {ends(_SYMBOL_END, "tf", "target")}, true directed, sign(mor) sign,
            [confidence] evidence, confidence confidence_score, [mor] mor FROM rows""",
    ),
]
