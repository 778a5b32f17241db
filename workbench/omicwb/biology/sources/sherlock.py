"""Read the tables that Sherlock wrote, once registered, as if our loaders had made them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from omicwb.biology import spelling
from omicwb.lake.engine.connections import literal

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

AS_STORED = "{}"


@dataclass(frozen=True)
class Dialect:
    """A table is of a dialect if it has the columns in `signs`."""

    role: str
    signs: str
    columns: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Our columns, each with the one that it is made from, and SQL in which that stands for {}."""
    caveat: str | None = None

    def stored(self, name: str) -> str:
        """Give the name of the stored column that one of ours is made from."""
        return self.columns.get(name, (name,))[0]

    def expression(self, name: str) -> str:
        """Give SQL for one of our columns."""
        stored, sql = self.columns.get(name, (name, AS_STORED))
        return sql.replace(AS_STORED, stored)


def _term(prefix: str) -> str:
    """A term is stored as a bare number, or as its id in lower case."""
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
            "molecule_id": ("molecule_id", "upper({})"),
            "molecule_id_type": (
                "molecule_id_type",
                f"CASE lower({{}}) {_TYPE_NAMES} ELSE lower({{}}) END",
            ),
            "tissue_id": (f"tissue_{ontology}_id", _term(ontology.upper())),
            "tissue_name": (f"tissue_{ontology}_name", AS_STORED),
            "present": ("score", "{}::DOUBLE > 0"),
        },
    )


def _ontology(signs: str, prefix: str, caveat: str | None = None) -> Dialect:
    lists = "alt_ids", "all_parents", "all_children"
    columns = {"id": ("id", _term(prefix))} | {x: (x, _terms(prefix)) for x in lists}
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
            "go_id": ("go_id", _term("GO")),
            "evidence": ("evidence", r"regexp_replace({}, '.*\((\w+)\)$', '\1')"),
        },
        "does not mark NOT annotations, which so count like the others",
    ),
    Dialect(
        "orthologs",
        "from_id to_id from_tax_id to_tax_id orthology_type",
        {
            "to_id": ("to_id", "upper({})"),
            "to_id_type": (
                "to_id",
                f"if(regexp_full_match({{}}, {_ACCESSION}, 'i'), 'uniprot', 'other')",
            ),
        },
        "has cut the species from entry names, and so only its accessions are used",
    ),
]
# Sherlock has none of these, and a copy of one of our tables has.
_OUR_SIGNS = {"tissue_name", "prefix", "negated", "to_id_type"}


def dialect_of(table: "LakeTable") -> Dialect:
    names = {column["name"] for column in table.manifest.columns}
    if table.role or names & _OUR_SIGNS:
        return OURS
    return next((x for x in _DIALECTS if names.issuperset(x.signs.split())), OURS)
