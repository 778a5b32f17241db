"""Read a generalised profile from the `MA` lines of its entry.

A profile of length L has the insert positions 0 to L, with a match position between each two.
Row j of its scores has match position j, and the insert position after it.
"""

import math
import re
import string
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.annotate.prosite.entries import Entry

# A row, as in kernels/profiles.py.
LETTERS = 26
MATCH, INSERT, DELETE = 0, LETTERS, 2 * LETTERS
BEGIN_0, BEGIN_1, END_0, END_1, TRANSITIONS = range(DELETE + 1, DELETE + 6)
SOURCES, TARGETS = "IMDB", "MIDE"
"""The states that transitions leave, of which the last wins a tie, and those that they enter."""
WIDTH = TRANSITIONS + len(SOURCES) * len(TARGETS)
NEVER = -32768
"""The score `*`."""
LONGEST = 20_000  # positions

Scores = NDArray[np.int16]
_Block = dict[str, str]

_TRANSITIONS = [source + target for target in TARGETS for source in SOURCES]
_SINGLE = ["D", "B0", "B1", "E0", "E1", *_TRANSITIONS]
"""The keys of the scores from `DELETE` on."""
_FORBIDDEN = ["BI", "BD", "BE", "MI", "MD", "IM", "ID", "IE", "DM", "DI", "DE"]
_DEFAULTS = dict.fromkeys(["M", "M0", "I", "I0", *_SINGLE], "0") | dict.fromkeys(_FORBIDDEN, "*")
_MATCH_KEYS = {"M", "M0", "D"}
_KEYS = {"DEFAULT": {*_DEFAULTS}, "M": _MATCH_KEYS, "I": _DEFAULTS.keys() - _MATCH_KEYS}
_SYMBOLS = {"SY", "SY_M", "SY_I"}
_ITEM = re.compile(r"\s*+(?:/(\w++)\s*+:|(\w++)\s*+=\s*+(?:'([^']*+)'|([^;/=']*+))\s*+;)")


class Profile(NamedTuple):
    """All that a profile has besides its scores."""

    accession: str
    name: str
    description: str | None
    length: int
    protected: tuple[int, int]
    """The first and last position at which two matches may not share a residue."""
    is_unique: bool
    """Whether only its best match in a protein counts."""
    cutoff: int
    weak_cutoff: int
    """That of level -1."""
    intercept: float
    slope: float

    def normalised(self, raw: int) -> float:
        """Scale a raw score, in single precision and to six decimals, as pfsearch does."""
        return round(float(np.float32(self.intercept) + np.float32(self.slope) * raw), 6)


def _blocks(text: str) -> list[tuple[str, _Block]]:
    """Read text such as `/M: SY='A'; D=-20;` as the kind and the values of each block."""
    blocks: list[tuple[str, _Block]] = []
    at = 0
    while at < len(text):
        if not (item := _ITEM.match(text, at)) or not (item[1] or blocks):
            raise ValueError(f"it cannot be read from {text[at : at + 30].strip()!r} on")
        kind, key, quoted, value = item.groups()
        if kind:
            blocks.append((kind, {}))
        else:
            blocks[-1][1][key] = quoted or (value or "").strip()
        at = item.end()
    return blocks


def _positions(blocks: list[tuple[str, _Block]]) -> list[_Block]:
    """Give each row's values. Positions and values that are left out come from the defaults."""
    defaults = dict(_DEFAULTS)
    positions: list[_Block] = []  # insert and match positions in turn

    def add(kind: str, values: _Block) -> None:
        positions.append({key: defaults[key] for key in _KEYS[kind]} | values)

    for kind, values in blocks:
        if unknown := values.keys() - _KEYS[kind] - _SYMBOLS:
            raise ValueError(f"/{kind}: has no {min(unknown)}")
        if kind == "DEFAULT":
            defaults |= values
            continue
        due = "M" if len(positions) % 2 else "I"
        if kind != due:
            add(due, {})
        add(kind, values)
    if len(positions) % 2 == 0:
        add("I", {})
    matches = [dict.fromkeys(_MATCH_KEYS, "*"), *positions[1::2]]
    return [match | insert for match, insert in zip(matches, positions[::2], strict=True)]


def _numbers(texts: list[str], count: int) -> Scores:
    """Read lists of scores as rows of `count`. A single score stands for all."""
    lists = [text if "," in text else ",".join([text] * count) for text in texts]
    if any(text.count(",") != count - 1 for text in lists):
        raise ValueError("a position needs one score, or one for each letter of the ALPHABET")
    words = np.array(",".join(lists).replace("*", str(NEVER)).split(","), dtype=object)
    try:
        return words.astype(np.int16).reshape(-1, count)
    except (ValueError, OverflowError):
        raise ValueError(f"a score must be `*`, or a whole number within ±{-NEVER - 1:,}") from None


def _scores(rows: list[_Block], alphabet: str) -> Scores:
    if not re.fullmatch("[A-Z]+", alphabet) or len({*alphabet}) < len(alphabet):
        raise ValueError("its ALPHABET must be distinct capital letters")
    listed = np.array([string.ascii_uppercase.index(letter) for letter in alphabet])
    scores = np.empty((len(rows), WIDTH), np.int16)
    for key, first in ("M", MATCH), ("I", INSERT):
        scores[:, first : first + LETTERS] = _numbers([row[f"{key}0"] for row in rows], 1)
        scores[:, first + listed] = _numbers([row[key] for row in rows], len(alphabet))
    singles = [row[key] for row in rows for key in _SINGLE]
    scores[:, DELETE:] = _numbers(singles, 1).reshape(len(rows), -1)
    return scores


def _line(normalisations: list[_Block]) -> tuple[float, float]:
    """Give the intercept and slope of mode 1."""
    for block in normalisations:
        if block.get("MODE", "1") == "1" and block["FUNCTION"] == "LINEAR":
            line = float(block["R1"]), float(block["R2"])
            if all(math.fabs(number) < 1e9 for number in line):
                return line
    raise ValueError("its /NORMALIZATION: of mode 1 must be LINEAR, with two numbers")


def _profile(entry: Entry) -> tuple[Profile, Scores]:
    blocks = _blocks(entry.text("MA"))
    headers: dict[str, list[_Block]] = {}
    for kind, values in blocks:
        headers.setdefault(kind, []).append(values)
    if unknown := headers.keys() - {*_KEYS, "GENERAL_SPEC", "DISJOINT", "NORMALIZATION", "CUT_OFF"}:
        raise ValueError(f"there is no block /{min(unknown)}:")
    # TOPOLOGY is not read, since InterProScan's pfsearchV3 aligns circular profiles as linear.
    general, disjoint = headers["GENERAL_SPEC"][0], headers["DISJOINT"][0]
    rows = _positions([block for block in blocks if block[0] in _KEYS])
    length = len(rows) - 1
    if not 0 < length <= LONGEST or length != int(general.get("LENGTH", length)):
        raise ValueError(f"it has {length:,} positions; it needs its LENGTH, up to {LONGEST:,}")
    is_unique = disjoint["DEFINITION"] == "UNIQUE"
    protected = (1, length) if is_unique else (int(disjoint["N1"]), int(disjoint["N2"]))
    if not 1 <= protected[0] <= protected[1] <= length:
        raise ValueError("N1 and N2 must be positions, in order")
    levels = {int(block.get("LEVEL", 0)): int(block["SCORE"]) for block in headers["CUT_OFF"]}
    if 0 not in levels or max(map(abs, levels.values())) >= 1 << 31:
        raise ValueError("it needs a /CUT_OFF: of level 0, with a raw SCORE")
    names = entry.accession, entry.name, entry.description
    cutoffs = levels[0], levels.get(-1, levels[0])
    line = _line(headers["NORMALIZATION"])
    profile = Profile(*names, length, protected, is_unique, *cutoffs, *line)
    scores = _scores(rows, general["ALPHABET"])
    # An alignment must reach into the protected positions.
    scores[protected[1] :, [BEGIN_0, BEGIN_1]] = NEVER
    scores[: protected[0], [END_0, END_1]] = NEVER
    return profile, scores


def parse(entry: Entry) -> tuple[Profile, Scores]:
    """Read a profile and its scores, or raise ValueError."""
    try:
        return _profile(entry)
    except KeyError as error:
        raise ValueError(f"it has no {error.args[0]}") from None
