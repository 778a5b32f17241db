"""Find PROSITE's patterns, such as `N-{P}-[ST]-x(2,4)-C`.

A set of places in a text is held as the bits of an int, so each step tries all places at once.
Unlike a regular expression this never backtracks, and no pattern can make it hang.
"""

import functools
import re
import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

LONGEST = 2000  # characters in a pattern
MOST_REPEATS = 1 << 20  # which `*` stands for

_ANY = frozenset(string.ascii_uppercase)
_AMBIGUOUS = {"B": "ND", "Z": "QE"}
_ELEMENT = re.compile(
    r"(?:(?P<terminus>[<>])|(?:(?P<letter>[A-Z])|\[(?P<any>[A-Z<>.]+)\]|\{(?P<none>[A-Z]+)\})"
    r"(?:\((?P<least>[0-9]{1,6})(?:,(?P<most>[0-9]{1,6}))?\)|(?P<star>\*))?)-?"
)


class Element(NamedTuple):
    """From `least` to `most` residues among `letters` or, in their place, a terminus."""

    letters: frozenset[str]
    least: int = 1
    most: int = 1
    termini: str = ""


Pattern = tuple[Element, ...]


def _letters(listed: str, excluded: bool) -> frozenset[str]:
    """Give the residues that satisfy an element. B satisfies N or D, and Z satisfies Q or E."""
    if "X" in listed and not excluded:
        return _ANY
    letters = {*listed} & _ANY
    for ambiguous, meanings in _AMBIGUOUS.items():
        if ambiguous in letters:
            letters.update(meanings)
        elif letters.intersection(meanings) and not excluded:
            letters.add(ambiguous)
    return _ANY - letters if excluded else frozenset(letters)


def _element(parts: re.Match[str]) -> Element:
    if parts["terminus"]:
        return Element(frozenset(), termini=parts["terminus"])
    listed = parts["letter"] or parts["any"] or parts["none"]
    least, most = int(parts["least"] or 1), int(parts["most"] or parts["least"] or 1)
    if parts["star"]:
        least, most = 0, MOST_REPEATS
    termini = "".join(sign for sign in "<>" if sign in listed)
    if least > most or (termini and (least, most) != (1, 1)):
        raise ValueError(f"{parts[0].rstrip('-')} cannot be repeated so")
    return Element(_letters(listed, excluded=bool(parts["none"])), least, most, termini)


def parse(text: str) -> Pattern:
    """Read a pattern, or raise ValueError."""
    text = "".join(text.split()).removesuffix(".")
    if not text or len(text) > LONGEST or not text.isascii():
        raise ValueError(f"a pattern has from 1 to {LONGEST:,} characters of ASCII")
    elements, at, capitals = [], 0, text.upper()
    while at < len(text):
        if not (parts := _ELEMENT.match(capitals, at)):
            raise ValueError(f"the pattern cannot be read from {text[at : at + 12]!r} on")
        elements.append(_element(parts))
        at = parts.end()
    return tuple(elements)


def _runs(places: int, length: int) -> int:
    """Find where `length` of these places follow each other."""
    if length <= 1:
        return places if length else -1
    half = _runs(places, length // 2)
    runs = half & half >> length // 2
    return runs & places >> length - 1 if length % 2 else runs


def _before(element: Element, fitting: int, rest: int) -> int:
    """Find the places from which repeats of the `fitting` residues lead to one in `rest`."""
    optional, length = element.most - element.least, 1
    # Optional runs of 1, 2, 4 ... residues, and one for the remainder, add up to every length.
    while optional and (runs := _runs(fitting, length)):
        rest |= runs & rest >> length
        optional -= length
        length = min(2 * length, optional)
    return _runs(fitting, element.least) & rest >> element.least


class Text:
    """Proteins in capital letters, each followed by a blank. A place is before a character."""

    def __init__(self, proteins: Sequence[str]) -> None:
        self._codes = np.frombuffer("".join(f"{one} " for one in proteins).encode(), np.uint8)
        self._blanks = np.flatnonzero(self._codes == ord(" "))
        self._where = functools.cache(self._places_of)
        self._all = (1 << len(self._codes)) - 1

    def _places_of(self, letter: str) -> int:
        bits = np.packbits(self._codes == ord(letter), bitorder="little")
        return int.from_bytes(bits.tobytes(), "little")

    def fitting(self, letters: frozenset[str]) -> int:
        """Find the residues that are among these letters."""
        is_most = 2 * len(letters) > len(_ANY)
        places = 0
        for letter in _ANY - letters | {" "} if is_most else letters:
            places |= self._where(letter)
        return self._all ^ places if is_most else places

    def _termini(self, signs: str) -> int:
        ends = self._where(" ")
        return (ends << 1 | 1 if "<" in signs else 0) | (ends if ">" in signs else 0)

    def remainders(self, pattern: Pattern) -> list[int]:
        """For each element, find where the pattern matches from it on; last come all places.

        The list is empty if there is no match.
        """
        found = [self._all]
        for element in reversed(pattern):
            places = _before(element, self.fitting(element.letters), found[-1])
            if element.termini:
                places |= found[-1] & self._termini(element.termini)
            if not places:
                return []
            found.append(places)
        return found[::-1]

    def proteins_with(self, pattern: Pattern) -> list[int]:
        """List, by their numbers, the proteins in which a pattern matches."""
        if not (found := self.remainders(pattern)):
            return []
        packed = np.frombuffer(found[0].to_bytes(len(self._codes) // 8 + 1, "little"), np.uint8)
        starts = np.flatnonzero(np.unpackbits(packed, bitorder="little"))
        return sorted(set(self._blanks.searchsorted(starts).tolist()))


def _digits(places: int) -> str:
    """Spell places as 0 and 1, the first first, so that they can be searched from anywhere."""
    return f"{places:b}"[::-1] + "0"


def matches(pattern: Pattern, protein: str) -> Iterator[tuple[int, int, str]]:
    """Give the start, end and alignment of each match that ends after the one before it.

    Repeats are greedy. In the alignment, the residues at an `x` are in lower case.
    """
    text = Text([protein])
    if not (remainders := text.remainders(pattern)):
        return
    starts, *rests = map(_digits, remainders)
    fitting = [_digits(text.fitting(element.letters)) + "0" * len(protein) for element in pattern]
    last_end = 0
    for start in (found.start() for found in re.finditer("1", starts)):
        cuts = [start]
        for element, fits, rest in zip(pattern, fitting, rests, strict=True):
            at = cuts[-1]
            misfit = fits.find("0", at, at + element.most)
            farthest = at + element.most if misfit < 0 else misfit
            cuts.append(rest.rfind("1", at, farthest + 1))
        if cuts[-1] > max(start, last_end):
            last_end = cuts[-1]
            pieces = (
                protein[first:stop].lower() if element.letters == _ANY else protein[first:stop]
                for element, first, stop in zip(pattern, cuts, cuts[1:], strict=False)
            )
            yield start + 1, last_end, "".join(pieces)
        if last_end == len(protein):
            return


def is_whole_match(pattern: Pattern, residues: str) -> bool:
    """Tell whether a pattern matches from the first of these residues to the last."""
    return bool(Text([residues]).remainders((*parse("<"), *pattern, *parse(">"))))
