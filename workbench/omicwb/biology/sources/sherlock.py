"""Read the tables that Sherlock wrote, once registered, as if our loaders had made them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from omicwb.biology import spelling
from omicwb.lake.engine.connections import literal
from omicwb.lake.stored import LakeTable

AS_STORED = "{}"


class _Column(NamedTuple):
    """How one of our columns is made from one of Sherlock's."""

    stored: str
    sql: str = AS_STORED
    """An expression in which {} stands for the stored column."""


@dataclass(frozen=True)
class Dialect:
    """A kind of table that Sherlock writes. A table is of it if it has the columns in `signs`."""

    role: str
    signs: str
    columns: dict[str, _Column] = field(default_factory=dict)
    caveat: str | None = None

    def stored(self, name: str) -> str:
        """Give the name of the stored column that one of ours is made from."""
        return self.columns.get(name, _Column(name)).stored

    def expression(self, name: str) -> str:
        """Give SQL for one of our columns."""
        stored, sql = self.columns.get(name, _Column(name))
        return sql.replace(AS_STORED, stored)


def _term(prefix: str) -> str:
    """Write SQL for the id of a term, which is stored as a bare number or in lower case."""
    padded = f"printf('{prefix}:%07d', {{}}::BIGINT)"
    return f"CASE WHEN TRY_CAST({{}} AS BIGINT) IS NULL THEN upper({{}}::VARCHAR) ELSE {padded} END"


def _terms(prefix: str) -> str:
    return f"list_transform({{}}, lambda term: {_term(prefix).replace(AS_STORED, 'term')})"


_TYPE_NAMES = " ".join(
    f"WHEN '{name}' THEN '{spelling.type_name(name)}'"
    for name in ("ensembl", "uniprotac", "genesymbol")
)
_ACCESSION = literal(spelling.SHAPES["uniprot"])


def _expression(ontology: str) -> Dialect:
    return Dialect(
        "expression",
        f"molecule_id tissue_{ontology}_id tissue_{ontology}_name score",
        {
            "molecule_id": _Column("molecule_id", "upper({})"),
            "molecule_id_type": _Column(
                "molecule_id_type",
                f"CASE lower({{}}) {_TYPE_NAMES} ELSE lower({{}}) END",
            ),
            "tissue_id": _Column(f"tissue_{ontology}_id", _term(ontology.upper())),
            "tissue_name": _Column(f"tissue_{ontology}_name"),
            "present": _Column("score", "{}::DOUBLE > 0"),
        },
    )


def _ontology(signs: str, prefix: str, caveat: str | None = None) -> Dialect:
    lists = "alt_ids", "all_parents", "all_children"
    columns = {"id": _Column("id", _term(prefix))}
    columns |= {name: _Column(name, _terms(prefix)) for name in lists}
    return Dialect("ontology", f"{signs} name direct_parents {' '.join(columns)}", columns, caveat)


OURS = Dialect("", "")
BGEE = _expression("uberon")
GO = _ontology("id_type namespace", "GO", "has only the first word of each term's name")
_DIALECTS = [
    BGEE,
    _expression("bto"),
    GO,
    _ontology("", "UBERON"),
    Dialect(
        "go_annotations",
        "id id_type go_id evidence",
        {
            "go_id": _Column("go_id", _term("GO")),
            "evidence": _Column("evidence", r"regexp_replace({}, '.*\((\w+)\)$', '\1')"),
        },
        "does not mark NOT annotations, which so count like the others",
    ),
    Dialect(
        "orthologs",
        "from_id to_id from_tax_id to_tax_id orthology_type",
        {
            "to_id": _Column("to_id", "upper({})"),
            "to_id_type": _Column(
                "to_id",
                f"if(regexp_full_match({{}}, {_ACCESSION}, 'i'), 'uniprot', 'other')",
            ),
        },
        "has cut the species from entry names, and so only its accessions are used",
    ),
]
# Sherlock has none of these, and a copy of one of our tables has.
_OUR_SIGNS = {"tissue_name", "prefix", "negated", "to_id_type"}


def dialect_of(table: LakeTable) -> Dialect:
    """Tell by its columns which of Sherlock's tables a table is, or that it is none."""
    names = {column["name"] for column in table.manifest.columns}
    if table.role or names & _OUR_SIGNS:
        return OURS
    fitting = (dialect for dialect in _DIALECTS if names.issuperset(dialect.signs.split()))
    return next(fitting, OURS)
