"""Load interactions in the terms of PSI-MI: MITAB 2.5 to 2.8, and SignaLink's database."""

import contextlib
import sqlite3
from collections.abc import Iterator
from dataclasses import replace

from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.loaders.databases.interactions import ends, listed
from omicwb.lake.loaders.loader import (
    TEXT,
    ByPosition,
    Column,
    Kind,
    Loader,
    Opened,
    Options,
    numbers_in,
    optional,
    shape,
    unversioned,
)
from omicwb.lake.loaders.schemas import ID_SHAPES, INTERACTIONS
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import cells, text
from omicwb.lake.readers.tabular.headers import Layout
from omicwb.lake.scratch.temporary import scratch_folder

_REFERENCE = Kind(r"-|[^:|]+:.+", "an id with its database, such as uniprotkb:P04637")
_TAXON = Kind(r"-|(?i:taxid:.+)", "a taxon, such as taxid:9606")
_PLACES = {
    1: "a",
    2: "b",
    3: "other_a",
    4: "other_b",
    7: "methods",
    9: "papers",
    10: "taxon_a",
    11: "taxon_b",
    12: "types",
    13: "sources",
    14: "names",
    15: "scores",
    21: "molecule_a",
    22: "molecule_b",
    36: "negative",
    46: "statement",
}
_KINDS = {"a": _REFERENCE, "b": _REFERENCE, "taxon_a": _TAXON, "taxon_b": _TAXON}
_NAMES = [_PLACES.get(place, f"column{place}") for place in range(1, max(_PLACES) + 1)]
_COLUMNS = {name: optional(_KINDS.get(name, TEXT)) for name in _NAMES}
_DATABASES = {
    "uniprot(kb)?|swiss.?prot|trembl": "'uniprot'",
    "entrez.?gene(/locuslink)?|geneid|ncbigene": "'entrez'",
    "gene.?(name|symbol)|hgnc.symbol": "'symbol'",
    "ensembl|refseq": shape("bare_{end}", "base_{end}", skip="uniprot"),
}
_ACCESSION = rf"(?i:uniprot(?:kb)?):(?:{ID_SHAPES['uniprot']})\b"

# An accession among the main ids is preferred, and so is one beside a database's private id.
_CHOSEN = f"""coalesce(
    nullif(regexp_extract({{id}}, '{_ACCESSION}'), ''),
    if({{id}} SIMILAR TO '(?i)(intact|innatedb|mint|dip|i?c?rogid):.*'
            AND other_{{end}} NOT LIKE '%(%',
        nullif(regexp_extract(other_{{end}}, '{_ACCESSION}'), ''), NULL),
    nullif(split_part({{id}}, '|', 1), '-')) chosen_{{end}}"""
# Before 2.6, which has 36 columns, publishers put what they liked after the 15th.
_PARTS = r"""lower(split_part(chosen_{end}, ':', 1)) base_{end},
    trim(regexp_extract(chosen_{end}, '^[^:]*:("[^"]*"|[^(]*)', 1), '" ') bare_{end},
    if(negative IS NULL, NULL, molecule_{end}) kind_{end}"""
_TYPE = " ".join(
    f"WHEN base_{{end}} SIMILAR TO '{names}' THEN {sql}" for names, sql in _DATABASES.items()
)
_END = rf"""if(base_{{end}} LIKE 'uniprot%', upper(bare_{{end}}), {unversioned("bare_{end}")})
        interactor_{{end}}_id,
    CASE {_TYPE} ELSE regexp_replace(base_{{end}}, '\W+', '_', 'g') END interactor_{{end}}_id_type,
    try_cast(regexp_extract(taxon_{{end}}, '(?i)taxid:([1-9]\d*)', 1) AS INTEGER)
        interactor_{{end}}_tax_id,
    try_cast(regexp_extract(kind_{{end}}, 'MI:(\d{{4}})', 1) AS INTEGER)
        interactor_{{end}}_molecule_type_mi_id,
    nullif(regexp_extract(kind_{{end}}, 'MI:\d+"?\("?([^")]*)', 1), '')
        interactor_{{end}}_molecule_type_name"""
_TERMS, _PUBMED = r"MI:(\d{4})", r"(?i)pubmed:(\d{1,9})\b"
# BioGRID (MI:0463) has a `score` on each study's own scale, which is not taken.
_SCORE = (
    r"(?:^|[|])(?:(?:intact-miscore|mentha-score|mint-score|score):)?([\d.]+(?:e-\d+)?)(?:$|[|(])"
)


def _select(directed: str, sign: str) -> str:
    return rf"""SELECT {ends(_END)}, {numbers_in("papers", _PUBMED)} pmids,
        {numbers_in("methods", _TERMS)} interaction_detection_methods_mi_id,
        {numbers_in("types", _TERMS)} interaction_types_mi_id,
        {numbers_in("sources", _TERMS)} source_database_mi_id,
        coalesce({directed}, false) directed, coalesce({sign}, 0) sign,
        if(given > 1 OR (scores LIKE 'score:%' AND 'MI:0463' IN sources), NULL, given) score,
        {listed("names", "|")} evidence,
        {listed("scores", "|")} confidence,
        CASE WHEN lower(negative) = 'true' THEN 'a negative result'
            WHEN chosen_a IS NULL OR chosen_b IS NULL THEN 'of one interactor only' END left_out
        FROM (SELECT *, try_cast(regexp_extract(scores, '{_SCORE}', 1) AS DOUBLE) given,
            {ends(_PARTS)} FROM (SELECT *, {ends(_CHOSEN)} FROM rows))"""


def _signed(column: str, up: str, down: str) -> str:
    return f"regexp_matches({column}, '{up}')::INT - regexp_matches({column}, '{down}')::INT"


_MITAB = Loader(
    "mitab",
    "PSI-MITAB 2.5 to 2.8",
    INTERACTIONS,
    _COLUMNS,
    _select("'MI:' IN statement", _signed("statement", "MI:223[5-9]", "MI:224[0-4]")),
    ByPosition(preamble=r"$|(id|uid|unique)[^:\t]*\t[^:\t]*\t", least=15, comment="#"),
    checks={"it names no interactor": "coalesce(a, '-') = '-' AND coalesce(b, '-') = '-'"},
)
_PUBLISHERS = "IntAct", "BioGRID", "mentha", "iRefIndex", "InBioMap"

_EDGES = """SELECT edge.id, a.name, b.name, a.tax_id, b.tax_id, interaction_detection_method,
    publication_ids, interaction_types, source_db, confidence_scores FROM edge
    LEFT JOIN node a ON a.id = interactor_a_node_id
    LEFT JOIN node b ON b.id = interactor_b_node_id"""
_EDGES_IN_PIECE = 100_000
_EDGE_COLUMNS = "a", "b", "taxon_a", "taxon_b", "methods", "papers", "types", "names", "scores"


@contextlib.contextmanager
def _opened_copy(source: Source) -> Iterator[sqlite3.Connection]:
    """Unpack a database to a local file, since RHEL 8's SQLite cannot open one from memory."""
    with scratch_folder(None) as folder:
        path = f"{folder}/database"
        with files.open_write(path) as copy:
            for block in text.content(source):
                copy.write(block)
        with contextlib.closing(sqlite3.connect(path, check_same_thread=False)) as database:
            yield database


def _edges(source: Source, layout: Layout) -> Iterator[cells.Cells]:
    """Read the edges of SignaLink's database. An edge's id stands for its line."""
    try:
        with _opened_copy(source) as database:
            cursor = database.execute(_EDGES)
            while edges := cursor.fetchmany(_EDGES_IN_PIECE):
                rows = ((int(id), [str(cell or "").strip() for cell in row]) for id, *row in edges)
                yield cells.gather(rows, layout, [])
    except (sqlite3.Error, ValueError, TypeError) as error:
        raise InputError(f"{source.name} is not SignaLink's SQLite database: {error}") from None


def _read_signalink(loader: Loader, source: Source, options: Options) -> Opened:
    layout = Layout(_EDGE_COLUMNS)
    return layout, _edges(source, layout)


LOADERS = [
    _MITAB,
    *(replace(_MITAB, name=x.lower(), summary=f"{x}'s MITAB") for x in _PUBLISHERS),
    Loader(
        "signalink",
        "SignaLink 3's SQLite database",
        INTERACTIONS,
        _COLUMNS | {"a": Column(_REFERENCE), "b": Column(_REFERENCE)},
        _select(
            "regexp_matches(types, '(?i)is_directed:(directed|true)')",
            _signed("types", "MI:0624", "MI:0623"),
        ),
        _read_signalink,
    ),
]
