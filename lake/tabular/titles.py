"""Tell the titles in a list of ids from its ids."""

import itertools
import re
from collections.abc import Container, Sequence

from omicwb.errors import InputError
from omicwb.lake.tabular import headers
from omicwb.lake.tabular.text import Record

# No id of any type is one of these words, or a few of them run together. `up` and `top` are genes.
_COLUMN = (
    "ids?|genes?|symbols?|proteins?|names?|accessions?|identifiers?|entry|uniprot(kb)?(ac)?"
    "|ensembl|entrez|hgnc|refseq|ncbi|transcript|stable|query|input|list|molecule|external"
)
_TITLE = (
    "(up|down)?regulated|hits|targets|candidates?|markers?|degs|significant|signature|results?"
    "|background|interactors|enriched|expressed"
)
_NUMBERED = "(cluster|module|group|sample|experiment|screen|list)"  # unlike Id1 and Degs1
_SUBJECT = re.compile(
    "liver|brain|heart|kidney|lung|colon|spleen|muscle|tumou?r|cancer|control|treated|mutant"
    "|human|mouse",
    re.IGNORECASE,
)
_HEADER = re.compile(f"x|v1|({_COLUMN})+")
_PROSE = re.compile(rf"(my|top|up|down|de)*({_COLUMN}|{_TITLE}|{_NUMBERED}\d*)+(up|down)?")
_WORD = re.compile(r"\(?[^\W\d_][a-z\u00df-\u00ff]+(-[a-z]+)?[).:]?")
_DATABASE_ID = re.compile(r"\d+|(ENS[A-Z]*|[A-Z]{2}_|[A-Z]+:)[\d.]+|[A-Z]\d[A-Z\d]{3}\d[A-Z\d-]*")
_IN_CAPITALS = re.compile(r"([A-Z\d_.:-]|orf)+")
_MOUSE_SYMBOL = re.compile(r"[A-Z][a-z]+\d[a-z\d]*")


def names_ids(cell: str) -> bool:
    return len(cell) < 60 and _HEADER.fullmatch(headers.plain(cell)) is not None


def _is_prose(word: str) -> bool:
    is_alias = word in ("ID", "DEGS")
    return len(word) < 60 and not is_alias and _PROSE.fullmatch(headers.plain(word)) is not None


def _may_head(word: str, below: Sequence[str]) -> bool:
    """Whether it is a plain word unlike the ids below it: `Ileum` is, but so is a stray `Kras`."""
    unlike = [x for x in below if not _IN_CAPITALS.fullmatch(x)]
    is_alone = 3 * len(unlike) < len(below) > 1 and not any(map(_WORD.fullmatch, unlike))
    return bool(_SUBJECT.fullmatch(word) or (is_alone and _WORD.fullmatch(word)))


def bare_list(lines: str) -> list[str] | None:
    """The ids of a text that surely has one to a line, and at most a header besides.

    A few searches of the whole text take a tenth of the time that a look at each line does.
    """
    if re.search(r"[^A-Za-z0-9_.:\n-]", lines) or ":\n" in lines + "\n":
        return None
    ids = lines.split()
    ids = ids[1:] if ids and names_ids(ids[0]) else ids
    if not ids or headers.TOTAL.fullmatch(ids[-1]):
        return None
    if ids[0].isalpha() and (_may_head(ids[0], ids[1:50]) or f"{ids[0]}\n\n" in lines):
        return None
    words = "\n".join(ids).lower().translate(dict.fromkeys(b"_.:-"))
    return None if re.search(rf"\n{_PROSE.pattern}\n", f"\n{words}\n") else ids


def _says_so(words: Sequence[str]) -> bool:
    """By a colon at its end, or by a word of titles among words that are mostly no ids."""
    named = [x for x in words if re.search(r"[^\W\d]", x)]
    prose = [x for x in named if _is_prose(x) or _WORD.fullmatch(x)]
    is_label = any(x.endswith(":") for x in words[:-1]) and named[-1:] != prose[-1:]
    is_mostly = 2 * len(prose) >= len(named) and any(map(_is_prose, prose)) and not is_label
    return is_mostly or words[-1].endswith(":")


def lines_of(
    name: str, rows: Sequence[Record], listed: Container[int], filled: Container[int]
) -> set[int]:
    """The lines of a list that are titles, of the whole or of a section.

    Each row has its words. Those of the `listed` lines are all parted by commas or the like.
    The lines that are not `filled` are empty.
    """

    def doubt(line: int, words: list[str], remedy: str = "write one id to a line") -> InputError:
        return InputError(
            f"{name}, line {line:,}: {' '.join(words)[:60]!r} could be a title or ids; begin a"
            f" title with #, and {remedy}"
        )

    found = {line for line, x in rows if x and _says_so(x)}
    # A title has ids below it. Pan-genomes call their genes group_1, group_2 and so on.
    numbered = [line in found and len(x) == 1 and x[0][-1].isdigit() for line, x in rows]
    if any(a and b for a, b in itertools.pairwise([*numbered, True])):
        found -= {line for line, _ in itertools.compress(rows, numbered)}
    rest = [(line, x) for line, x in rows if x and line not in found]
    is_worded = any(len(x) > 1 for line, x in rows if line in found)  # as ids with descriptions are
    for line, words in (x for x in rest if len(x[1]) > 1):
        if any(_is_prose(x) or (is_worded and x.isalpha() and x.islower()) for x in words):
            raise doubt(line, words)
    if len(rest) < 2:
        return found
    (line, first), below = rest[0], [x for _, x in rest[1:]]
    if len(first) == 1:
        is_unlike = _may_head(word := first[0], [y for x in below[:49] for y in x][:49])
        is_unbroken = len(below) > 2 and rest[-1][0] - rest[1][0] < len(below)
        is_apart = is_unbroken and line + 1 not in filled
        if is_unlike and (is_apart or len(word) > 6 or _SUBJECT.fullmatch(word)):
            return found | {line}
        if is_unlike or (is_apart and word.isalpha()):
            remedy = "write an id in capitals" if is_unlike else "leave no empty line below an id"
            raise doubt(line, first, remedy)
        return found
    plain, symbols = (sum(map(bool, map(x.fullmatch, first))) for x in (_WORD, _MOUSE_SYMBOL))
    if plain <= symbols or line in listed:
        return found
    is_foreign = len(below) > 1 and all(_DATABASE_ID.fullmatch(y) for x in below for y in x)
    if is_foreign and len("".join(first)) > 6 and not any(map(_DATABASE_ID.fullmatch, first)):
        return found | {line}
    if all(len(x) == 1 for x in below):
        if rest[1][0] == line + 1:
            raise doubt(line, first)
        return found | {line}
    return found
