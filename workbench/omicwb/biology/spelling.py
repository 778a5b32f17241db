"""What an id says by its own spelling: its type, its version, or that it was once a symbol."""

import datetime
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import Index, Mask, concat, mask, taken, texts, whole
from omicwb.lake.loaders.schemas import ID_SHAPES, ID_TYPES
from omicwb.lake.tables.keys import holding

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
_DRESSED = (
    r"(?i)^(?:\d+\.)?(ENS[A-Z]*[GTP]\d{11})(?:\.\d+)?(?:_PAR_Y)?$"
    r"|^([ANWXY][PMR]_\d+)\.\d+$"
    r"|^(?:uniprot(?:kb)?|ensembl|ncbigene|entrez|geneid|refseq):(\S+)$"
    r"|^(?:sp|tr)\|([^|]+)\|.*$"
    r"|^(\d+)\.0$"
)
_BLANKS = b" \t\n\v\f\r\x1c\x1d\x1e\x1f\xc2\xe1\xe2\xe3"  # or their first bytes
_ISOFORM = r"(?i)^([A-Z]\d[A-Z\d]{4}|[A-Z]\d[A-Z\d]{8})-(?:\d+|PRO_\d+)$"

# The symbols that a spreadsheet reads as a day of each month, and how it may spell that month.
_MONTHS = [
    ("JAN", "jan|januar|january|janv|ene|gen"),
    ("FEB", "feb|februar|february|févr|fev"),
    ("MAR MARC MARCH", "mar|march|mrz|mär|märz|mars|mrt"),
    ("APR APRIL", "apr|april|avr|abr"),
    ("MAY", "may|mai|mei|mag"),
    ("JUN", "jun|june|juni|juin"),
    ("JUL", "jul|july|juli|juil"),
    ("AUG", "aug|august|août|ago"),
    ("SEP SEPT", "sep|sept|september|set"),
    ("OCT", "oct|october|okt|ott"),
    ("NOV", "nov|november"),
    ("DEC", "dec|december|dez|déc|dic"),
]
_MONTH = "|".join(spellings for _, spellings in _MONTHS)
# Oct-4 is a gene's name, and Oct-04 is what a spreadsheet makes of it.
DATE = (
    rf"(?i)^(\d\d?[-./ ] ?({_MONTH})\.?([-./ ]\d\d(\d\d)?)?|({_MONTH})[-./ ]\d\d"
    r"|(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-./]\d\d?[-./]\d\d(\d\d)?)([ T][\d:.]+)?)$"
)
MAYBE_DATE = rf"(?i)^((3[6-9]|4\d)\d{{3}}|({_MONTH})[-./ ]\d)$"


def missing() -> list[str]:
    from omicwb.lake.readers.tabular import (
        headers,  # the readers are slow to load, and `tissue` needs none
    )

    return [x.upper() for x in headers.MISSING]


def type_name(name: str) -> str:
    name = name.strip().lower().replace(" ", "_")
    return _OTHER_NAMES.get(name, name.replace("-", "_"))


def _rewrite(ids: pa.Array, signs: bytes, pattern: str, replacement: str) -> pa.Array:
    """A search of all the bytes for `signs` spares most ids the pattern."""
    if not len(rows := holding(ids := whole(ids), signs)):
        return ids
    chosen = np.zeros(len(ids), bool)
    chosen[rows] = True
    changed = pc.replace_substring_regex(ids.take(rows), pattern, replacement)
    return pc.replace_with_mask(ids, chosen, changed)


def trimmed(ids: pa.Array) -> pa.Array:
    ids = whole(ids.fill_null("") if ids.null_count else ids)
    return pc.utf8_trim_whitespace(ids) if len(holding(ids, _BLANKS)) else ids


def bare(ids: pa.Array) -> pa.Array:
    """Without blanks around them, versions, or prefixes that only name the namespace."""
    ids = trimmed(ids)
    # Text that is copied from a paper has typeset hyphens, and signs of no width.
    ids = _rewrite(ids, b"\xe2", "[\u2010-\u2013\u2212]", "-")
    ids = _rewrite(ids, b"\xe2\xef", "[\u200b-\u200f\ufeff]", "")
    for signs in b":|", b"._":
        ids = _rewrite(ids, signs, _DRESSED, r"\1\2\3\4\5")
    return ids


def parents(accessions: pa.Array) -> pa.Array:
    """The entry that each isoform or chain belongs to."""
    return _rewrite(accessions, b"-", _ISOFORM, r"\1")


def shaped(ids: pa.Array, *kinds: str) -> Mask:
    pattern = "|".join((SHAPES | LOOSE_SHAPES).get(kind, "(?s:.*)") for kind in kinds)
    return mask(pc.match_substring_regex(ids, f"^(?:{pattern})$", ignore_case=True))


def detect(ids: pa.Array) -> dict[str, Index]:
    """The places of each type's ids. What has no telling shape is taken for a symbol."""
    left = np.flatnonzero(mask(pc.not_equal(ids, "")))
    first, found, names = ids.take(left[:1]), {}, left[:0]
    likely = next((x for x in SHAPES if shaped(first, x).any()), None)
    # One pass sets aside all that no shape fits, which in a list of symbols is nearly all.
    if likely is None:
        fits = shaped(taken(ids, left), *SHAPES)
        names, left = left[~fits], left[fits]
    for kind in sorted(SHAPES, key=lambda x: x != likely):
        if len(left) and (fits := shaped(taken(ids, left), kind)).any():
            found[kind], left = left[fits], left[~fits]
    if len(names) or len(left):
        found["symbol"] = np.concatenate([names, left])
    return found


def symbols_behind(date: str) -> pa.Array:
    """The symbols that a spreadsheet may have turned into `date`, or into its serial number."""
    figures = [int(x) for x in re.findall(r"\d+", date)]
    if word := re.match(r"[\d\W]*([^\W\d]+)", date):
        month = next(
            (i for i, (_, x) in enumerate(_MONTHS, 1) if re.fullmatch(x, word[1], re.I)), None
        )
    if word and month:
        days = {(month, figures[0])}
    elif len(figures) == 1:
        day = datetime.date(1899, 12, 30) + datetime.timedelta(figures[0])
        days = {(day.month, day.day), (day.month, day.year % 100 if day.day == 1 else day.day)}
    elif figures[0] > 31:
        year, number, day_number = figures[:3]
        days = {(number, day_number), (number, year % 100 if day_number == 1 else day_number)}
    else:
        days = {(figures[0], figures[1]), (figures[1], figures[0])}
    return concat(
        texts([f"{stem}{day}" for stem in _MONTHS[month - 1][0].split()])
        for month, day in sorted(days)
        if 1 <= month <= 12
    )
