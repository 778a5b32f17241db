"""Tell the header and the titles of a list of ids from its ids, with the lake as a witness."""

import re
from collections.abc import Callable, Mapping, Sequence

from omicwb.lake.readers.tabular import evidence, headers

Known = Callable[[Sequence[str]], Mapping[str, bool]]
"""Gives those of some words that the lake has as ids, each with whether it has it as written.

A word that is only an alias, or is an id in another letter case, is not there as written.
"""

_COLUMN_WORDS = (
    "ids?|genes?|symbols?|proteins?|names?|accessions?|identifiers?|entry|uniprot(kb)?(ac)?"
    "|ensembl|entrez|hgnc|refseq|ncbi|transcript|stable|query|input|list|molecule|external"
)
_COLUMN_NAME = re.compile(f"x|v1|({_COLUMN_WORDS})+")
_LONGEST_COLUMN_NAME = 60
_SULFATASE = ("IDS", "Ids")  # a gene of humans and mice, even in a lake that lacks it
_DATABASE_ID = re.compile(r"\d+|(ENS[A-Z]*|[A-Z]{2}_|[A-Z]+:)[\d.]+|[A-Z]\d[A-Z\d]{3}\d[A-Z\d-]*")
_PLAIN_WORD = re.compile(r"\(?[^\W\d_][a-z\u00df-\u00ff\u0300-\u036f]+(-[a-z]+)?[).:]?")


def nothing_known(words: Sequence[str]) -> Mapping[str, bool]:
    """Stand in for a lake that has no ids."""
    return {}


def may_name_ids(cell: str) -> bool:
    """Tell whether a cell reads as the name of a column of ids. That alone makes no header."""
    if len(cell) > _LONGEST_COLUMN_NAME or cell in _SULFATASE:
        return False
    return _COLUMN_NAME.fullmatch(headers.plain(cell)) is not None


def _letter_case(word: str) -> tuple[bool, bool]:
    return word.isupper(), word.islower()


def heads_list(word: str, below: Sequence[str], known: Known) -> bool | None:
    """Tell whether a word is the header of the ids below it; None if it could be one of them."""
    if not below or not may_name_ids(word):
        return False
    found = known([word])
    if word not in found:
        return True
    if found[word]:
        return False
    # `ID` is an alias of ID1, and `ids` is IDS in lower case.
    names = [x for x in below if not _DATABASE_ID.fullmatch(x)]
    is_written_alike = _letter_case(word) in map(_letter_case, names)
    return None if is_written_alike else True


def heads_table(row: Sequence[str], known: Known) -> bool:
    """Tell whether a row of several cells names a column of ids, and has no id beside that."""
    if not any(map(may_name_ids, row)):
        return False
    others = [cell for cell in row if not may_name_ids(cell) and not evidence.is_number(cell)]
    return not any(known(others).values())


def phrases(lines: Sequence[str], known: Known) -> set[str]:
    """Find the lines of which half or more are plain words that the lake does not know.

    Cut into words, `MDM2 targets` would add a gene to the list, and `Table 1` an Entrez id.
    """
    worded = {
        line: [x for x in re.split(r"[\s,;]+", line) if re.search(r"[^\W\d]", x)]
        for line in lines
        if re.search(r"[^\s,;] +[^\s,;]", line)
    }
    plain = {x for words in worded.values() for x in words if _PLAIN_WORD.fullmatch(x)}
    if not plain:
        return set()
    unknown = plain - set(known(sorted(plain)))
    return {
        line
        for line, words in worded.items()
        if words and 2 * sum(x in unknown for x in words) >= len(words)
    }
