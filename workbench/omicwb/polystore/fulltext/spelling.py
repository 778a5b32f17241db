"""Spell words as people type them, where typesetters break, join or raise their letters."""

import re
import unicodedata

MOST_COMPOUNDS = 8  # of a phrase, that are also searched for as one word

_DIGITS_AND_SIGNS = "0123456789+-"
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"
_RAISE = str.maketrans(_DIGITS_AND_SIGNS + "\u2212\u2013", _RAISED + "⁻⁻")
_LOWER = str.maketrans(_RAISED, _DIGITS_AND_SIGNS)
_LIGATURES, _SUBSCRIPTS = range(0xFB00, 0xFB07), range(0x2080, 0x208A)
_PLAIN = {code: unicodedata.normalize("NFKC", chr(code)) for code in (*_LIGATURES, *_SUBSCRIPTS)}
_SOFT_HYPHEN = "\xad"

_LETTER = r"[^\W\d_]"
_LINE_END_HYPHEN = re.compile(r"[-\u2010\xad][ \t]*+[\r\n\f]\s*+")
_BROKEN_WORD = re.compile(rf"(?<!{_LETTER}){_LETTER}++(?:{_LINE_END_HYPHEN.pattern}{_LETTER}++)++")
_INNER_HYPHEN = re.compile(rf"(?<={_LETTER}{{2}})[-\u2010](?={_LETTER}{{2}})")
_WORD = rf"[^\W_{_RAISED}]"
_SUPERSCRIPT = re.compile(f"[{_RAISED}]")
_WITH_SUPERSCRIPT = re.compile(rf"(?<!{_WORD})({_WORD}*+)([{_RAISED}]++)({_WORD}*+)")
_SYMBOL = re.compile(rf"{_LETTER}{{1,2}}")  # of a unit or an element, as in m² or ¹⁴C


def superscript(text: str) -> str:
    """Write raised text so that it stays apart from its word: as ¹², or else between spaces."""
    raised = text.translate(_RAISE)
    if not re.search(_WORD, raised):
        return raised
    return f" {text} "


def _plain_letters(text: str) -> str:
    return text if text.isascii() else text.translate(_PLAIN).replace(_SOFT_HYPHEN, "")


def readings(text: str) -> tuple[str, list[str]]:
    """Give the text as it most likely reads, and the words of its other readings.

    A hyphen at a line's end may break a word or join a compound. A superscript may be a citation,
    or part of a symbol. Only a reader can tell, so the index holds both.
    """
    others: list[str] = []

    def mend(word: re.Match[str]) -> str:
        pieces = _LINE_END_HYPHEN.split(word[0])
        joined, compound = "".join(pieces), "-".join(pieces)
        if pieces[-1].istitle():  # as in Lotka-Volterra
            others.append(joined)
            return compound
        others.append(compound)
        return joined

    def part(word: re.Match[str]) -> str:
        pieces = [piece for piece in word.groups() if piece]
        if _SYMBOL.fullmatch(word[1] or word[3]):
            others.append(" ".join(pieces))
            return word[0].translate(_LOWER)
        # The last space parts it from a superscript that follows at once.
        return " ".join([*pieces, ""] if word[3] else pieces)

    if _LINE_END_HYPHEN.search(text):
        text = _BROKEN_WORD.sub(mend, text)
    text = _plain_letters(text)
    if not text.isascii() and _SUPERSCRIPT.search(text):
        text = _WITH_SUPERSCRIPT.sub(part, text)
    return text, list(map(_plain_letters, others))


def likely(text: str) -> str:
    """Give the text as it most likely reads."""
    return readings(text)[0]


def indexed(text: str) -> str:
    """Give what to index for a text: its likely reading, and then the words of the others."""
    likeliest, others = readings(text)
    return "\n".join([likeliest, *others]) if others else likeliest


def searched(phrase: str) -> list[str]:
    """List the spellings that an index may have for a phrase.

    Any one of its compounds may have been broken at its hyphen, and so joined.
    """
    likeliest = likely(phrase)
    hyphens = (hyphen.start() for hyphen in _INNER_HYPHEN.finditer(likeliest))
    joined = [likeliest[:at] + likeliest[at + 1 :] for at in hyphens]
    return list(dict.fromkeys([likeliest, _plain_letters(phrase), *joined[:MOST_COMPOUNDS]]))
