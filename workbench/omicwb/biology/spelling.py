"""Read what an id says by its own spelling: its type, its version, or the symbol it once was."""

import datetime
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import BLANK, Index, Mask, as_arrow, mask, taken, texts, whole
from omicwb.lake.loaders.schemas import ID_SHAPES, ID_TYPES
from omicwb.lake.tables.keys import holding

SECONDARY = "uniprot_secondary"
"""The type of an accession that was merged or split."""
SHAPES = ID_SHAPES | {"entrez": r"\d+", "hgnc": r"HGNC:\d+"}
# Types too loosely shaped to be detected, and too large to search for every unknown name.
LOOSE_SHAPES = {
    "embl": r"[A-Z]{1,6}\d{5,}(\.\d+)?",
    "embl_cds": r"[A-Z]{3}\d{5,}(\.\d+)?",
    "crc64": r"[A-F\d]{16}",
    "pdb": r"\d\w{3}|pdb_\w{8}",
    "uniprot_entry": r"\w+_\w+",
}
_OTHER_NAMES = {name.lower(): ours for name, ours in ID_TYPES.items()} | {
    "uniprotac": "uniprot",
    "uniprotkb": "uniprot",
    "alias": "synonym",
    "genesymbol": "symbol",
    "gene_symbol": "symbol",
    # As BioMart and Bioconductor call them.
    "hgnc_symbol": "symbol",
    "entrezid": "entrez",
    "entrezgene_id": "entrez",
    "ensembl_gene_id": "ensembl_gene",
    "ensembl_transcript_id": "ensembl_transcript",
    "ensembl_peptide_id": "ensembl_protein",
    # The databases that GO annotations name, as a GAF and as Sherlock spell them.
    "fb": "flybase",
    "wb": "wormbase",
    "rat_genome_database": "rgd",
    "saccharomyces_genome_database": "sgd",
    "wormbase_database_of_nematode_biology": "wormbase",
}
# Only these namespaces have versions. In others, such as PomBase, a dot is part of the id.
_WITH_AFFIXES = (
    r"(?i)^(?:\d+\.)?(ENS[A-Z]*[GTP]\d{11})(?:\.\d+)?(?:_PAR_Y)?$"
    r"|^([ANWXY][PMR]_\d+)\.\d+$"
    r"|^(?:uniprot(?:kb)?|ensembl|ncbigene|entrez|geneid|refseq):(\S+)$"
    r"|^(?:sp|tr)\|([^|]+)\|.*$"
    r"|^(\d+)\.0$"
)
_BLANKS = b" \t\n\v\f\r\x1c\x1d\x1e\x1f\xc2\xe1\xe2\xe3"  # or their first bytes
_ISOFORM = r"(?i)^([A-Z]\d[A-Z\d]{4}|[A-Z]\d[A-Z\d]{8})-(?:\d+|PRO_\d+)$"


class _Month(NamedTuple):
    stems: str
    """How the symbols begin that a spreadsheet reads as a day of this month."""
    spellings: str
    """How it may then write the month."""


_SPREADSHEET_EPOCH = datetime.date(1899, 12, 30)
_MOST_DAYS_IN_MONTH = 31
_MONTHS = [
    _Month("JAN", "jan|januar|january|janv|ene|gen"),
    _Month("FEB", "feb|februar|february|févr|fev"),
    _Month("MAR MARC MARCH", "mar|march|mrz|mär|märz|mars|mrt"),
    _Month("APR APRIL", "apr|april|avr|abr"),
    _Month("MAY", "may|mai|mei|mag"),
    _Month("JUN", "jun|june|juni|juin"),
    _Month("JUL", "jul|july|juli|juil"),
    _Month("AUG", "aug|august|août|ago"),
    _Month("SEP SEPT", "sep|sept|september|set"),
    _Month("OCT", "oct|october|okt|ott"),
    _Month("NOV", "nov|november"),
    _Month("DEC", "dec|december|dez|déc|dic"),
]
_MONTH = "|".join(month.spellings for month in _MONTHS)
# Oct-4 is a gene's name, and Oct-04 is what a spreadsheet makes of it.
DATE = (
    rf"(?i)^(\d\d?[-./ ] ?({_MONTH})\.?([-./ ]\d\d(\d\d)?)?|({_MONTH})[-./ ]\d\d"
    r"|(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-./]\d\d?[-./]\d\d(\d\d)?)([ T][\d:.]+)?)$"
)
MAYBE_DATE = rf"(?i)^((3[6-9]|4\d)\d{{3}}|({_MONTH})[-./ ]\d)$"


def type_name(name: str) -> str:
    """Return our name for an id type, which other databases and tools may call otherwise."""
    name = name.strip().lower().replace(" ", "_")
    return _OTHER_NAMES.get(name, name.replace("-", "_"))


def _rewrite(ids: pa.Array, signs: bytes, pattern: str, replacement: str) -> pa.Array:
    """Replace a pattern in the ids that hold one of `signs`, which are fast to search for."""
    ids = whole(ids)
    rows = holding(ids, signs)
    if not len(rows):
        return ids
    chosen = np.zeros(len(ids), bool)
    chosen[rows] = True
    changed = pc.replace_substring_regex(taken(ids, rows), pattern, replacement)
    return pc.replace_with_mask(ids, as_arrow(chosen), changed)


def trimmed(ids: pa.Array) -> pa.Array:
    """Strip the blanks around ids. A missing id becomes empty."""
    ids = whole(ids.fill_null(BLANK) if ids.null_count else ids)
    return pc.utf8_trim_whitespace(ids) if len(holding(ids, _BLANKS)) else ids


def bare(ids: pa.Array) -> pa.Array:
    """Strip ids of blanks, versions, and prefixes that only name the namespace."""
    ids = trimmed(ids)
    # Text that is copied from a paper has typeset hyphens, and signs of no width.
    ids = _rewrite(ids, b"\xe2", "[\u2010-\u2013\u2212]", "-")
    ids = _rewrite(ids, b"\xe2\xef", "[\u200b-\u200f\ufeff]", "")
    for signs in b":|", b"._":
        ids = _rewrite(ids, signs, _WITH_AFFIXES, r"\1\2\3\4\5")
    return ids


def parents(accessions: pa.Array) -> pa.Array:
    """Find the entry that each isoform or chain belongs to."""
    return _rewrite(accessions, b"-", _ISOFORM, r"\1")


def entries(accessions: pa.Array) -> pa.Array:
    """Find the entry of each accession, in its official spelling."""
    return pc.ascii_upper(parents(accessions))


def shaped(ids: pa.Array, *id_types: str) -> Mask:
    """Tell whether each id has the shape of one of some types. Any fits a type with no shape."""
    shapes = SHAPES | LOOSE_SHAPES
    pattern = "|".join(shapes.get(id_type, "(?s:.*)") for id_type in id_types)
    return mask(pc.match_substring_regex(ids, f"^(?:{pattern})$", ignore_case=True))


def detect(ids: pa.Array) -> dict[str, Index]:
    """Find the places of each type's ids. What has no telling shape is taken for a symbol."""
    left = np.flatnonzero(mask(pc.not_equal(ids, BLANK)))
    first_id = taken(ids, left[:1])
    likely = next((id_type for id_type in SHAPES if shaped(first_id, id_type).any()), None)
    names = left[:0]
    if likely is None:
        # One pass sets aside all that no shape fits, which in a list of symbols is nearly all.
        fits = shaped(taken(ids, left), *SHAPES)
        names, left = left[~fits], left[fits]
    places = {}
    for id_type in sorted(SHAPES, key=lambda id_type: id_type != likely):
        if len(left) and (fits := shaped(taken(ids, left), id_type)).any():
            places[id_type], left = left[fits], left[~fits]
    if len(names) or len(left):
        places["symbol"] = np.concatenate([names, left])
    return places


def _named_month(date: str) -> int | None:
    if word := re.match(r"[\d\W]*([^\W\d]+)", date):
        for number, month in enumerate(_MONTHS, 1):
            if re.fullmatch(month.spellings, word[1], re.I):
                return number
    return None


def _months_and_numbers(date: str) -> set[tuple[int, int]]:
    """List each month, and the number after it, that a date may have been made of."""
    figures = [int(digits) for digits in re.findall(r"\d+", date)]
    if month := _named_month(date):
        return {(month, figures[0])}
    if len(figures) == 1:
        serial = _SPREADSHEET_EPOCH + datetime.timedelta(figures[0])
        year, month, day = serial.year, serial.month, serial.day
    elif figures[0] > _MOST_DAYS_IN_MONTH:
        year, month, day = figures[:3]
    else:
        return {(figures[0], figures[1]), (figures[1], figures[0])}
    # SEPT14 may also have been read as the first of September 2014.
    return {(month, day), (month, year % 100)} if day == 1 else {(month, day)}


def symbols_behind(date: str) -> pa.Array:
    """List the symbols that a spreadsheet may have turned into a date or its serial number."""
    symbols = []
    for month, number in sorted(_months_and_numbers(date)):
        if 1 <= month <= len(_MONTHS):
            symbols += [f"{stem}{number}" for stem in _MONTHS[month - 1].stems.split()]
    return texts(symbols)
