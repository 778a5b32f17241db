"""Load where genes and proteins are expressed: Bgee, the Human Protein Atlas and TISSUES."""

from omicwb.lake.loaders.loader import (
    NUMBER,
    ByPosition,
    Column,
    Kind,
    Loader,
    all_optional,
    optional,
    shape,
    unversioned,
)
from omicwb.lake.loaders.schemas import EXPRESSION

_TERM = Kind(r"[A-Za-z]+:\w+.*", "an ontology's id, such as UBERON:0001155")
_MOLECULE = f"""{unversioned("gene")} molecule_id, gene_name molecule_name,
    {shape("gene", "'symbol'", skip="uniprot")} molecule_id_type"""
_SPECIES = {"": 9606, "MUS": 10090, "RNO": 10116, "SSC": 9823, "DAR": 7955}
_TAXON = "CASE {} END tax_id".format(
    " ".join(rf"WHEN gene SIMILAR TO 'ENS{x}[GP]\d.*' THEN {n}" for x, n in _SPECIES.items())
)
_UNITS = "nTPM", "NX", "TPM", "pTPM", "FPKM"
_LEVELS = ["not detected", "low", "medium", "high"]
_MEASURES = {"expression_score": "score", "tpm": "TPM", "fpkm": "FPKM", "intensity": "intensity"}
# TISSUES ends a row with its confidence or, in text mining, with that and an address.
_CONFIDENCE = "try_cast(if(seventh LIKE 'http%', sixth, coalesce(seventh, sixth, fifth)) AS DOUBLE)"


def _first_given(units: dict[str, str]) -> str:
    """Write SQL for the `score` in the first of these columns that has one, and its `unit`."""
    cases = " ".join(f"WHEN {column} NOTNULL THEN '{unit}'" for column, unit in units.items())
    return f"coalesce({', '.join(units)}) score, CASE {cases} END"


LOADERS = [
    Loader(
        "bgee",
        "Bgee's expression calls, or its processed RNA-seq and Affymetrix values",
        EXPRESSION,
        {
            "gene": Column(aliases="Gene ID"),
            "gene_name": optional(),
            "tissue_id": Column(_TERM, "Anatomical entity ID"),
            "tissue_name": Column(aliases="Anatomical entity name"),
            "call": Column(
                Kind("(?i:present|absent)", "present or absent"), "Expression|Detection flag"
            ),
            **all_optional("expression_score", "tpm", "fpkm", "fdr", kind=NUMBER),
            "intensity": optional(NUMBER, "Log of normalized signal intensity"),
            "stage": optional(aliases="Developmental stage name|Stage name"),
            **all_optional("sex", "strain", "call_quality"),
        },
        rf"""SELECT {unversioned("gene")} molecule_id, gene_name molecule_name,
            if(gene SIMILAR TO '[0-9]+', 'entrez', 'ensembl_gene') molecule_id_type,
            {_TAXON}, tissue_id, tissue_name,
            try_cast(regexp_extract(tissue_id, '^UBERON:(\d+)$', 1) AS INTEGER) tissue_uberon_id,
            if(tissue_uberon_id IS NULL, NULL, tissue_name) tissue_uberon_name,
            {_first_given(_MEASURES)} unit, lower("call") = 'present' present, 'bgee' source_db,
            stage, sex, strain, call_quality, fdr FROM rows""",
    ),
    Loader(
        "hpa",
        "The Human Protein Atlas's RNA levels, or its staining levels, by tissue",
        EXPRESSION,
        {
            "gene": Column(),
            "gene_name": optional(),
            "tissue": Column(
                aliases="Sample|Brain region|Subregion|Cell type|Immune cell|Cell line"
            ),
            **all_optional(*_UNITS, "value", kind=NUMBER),
            "given_unit": optional(aliases="Unit"),
            **all_optional("level", "cell_type", "reliability"),
        },
        f"""SELECT {_MOLECULE}, {_TAXON}, tissue tissue_name, 'hpa' source_db,
            coalesce(given_unit, measure) unit, score, score >= 1 present, level, cell_type,
            reliability FROM (SELECT *,
                {_first_given({x: x for x in _UNITS} | {"value": "value", "staining": "level"})}
                measure FROM (
                    SELECT *, list_position({_LEVELS}, lower(level)) - 1 staining FROM rows))""",
        checks={
            "it has no level": f"coalesce({', '.join(_UNITS)}, value) IS NULL AND level IS NULL",
            "its Level is a number; name that column by its unit, such as nTPM": (
                "regexp_matches(level, '^[0-9]')"
            ),
        },
        taxon=9606,
    ),
    Loader(
        "tissues",
        "TISSUES: its knowledge, experiments, text mining or integrated channel",
        EXPRESSION,
        {
            "gene": Column(),
            "gene_name": optional(),
            "tissue_id": Column(_TERM),
            "tissue_name": Column(),
            **all_optional("fifth", "sixth", "seventh"),
        },
        f"""SELECT {_MOLECULE}, {_TAXON}, tissue_id, tissue_name, 'tissues' source_db,
            {_CONFIDENCE} score,
            'confidence' unit, score > 0 present,
            if(try_cast(seventh AS DOUBLE) IS NULL, NULL, concat_ws(' ', fifth, sixth)) evidence
            FROM rows""",
        ByPosition(least=5, comment="#"),
        checks={"its confidence is not a number": f"isfinite({_CONFIDENCE}) IS NOT TRUE"},
    ),
]
