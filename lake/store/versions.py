"""Tell which of two versions is the newer, or that their spelling does not say."""

import functools
import itertools
import re

Word = int | str
Reading = tuple[Word, ...]

MONTHS = "january february march april may june july august september october november december"
YEARS = range(1900, 2100)
LABELS = ("v", "ver", "version", "r", "rel", "release", "build")  # which say nothing of order
ORDINALS = ("st", "nd", "rd", "th")
# Stages before a release rank below the end of a version, and patches above it.
STAGES = {"dev": -4, "snapshot": -4, "alpha": -3, "beta": -2, "pre": -1, "preview": -1, "rc": -1}
STAGES |= {"": 0, "final": 0, "p": 1, "patch": 1, "post": 1}
SHORT_STAGES = {"a": "alpha", "b": "beta"}
FIELD_ORDERS = {2: ("ym", "my", "md", "dm"), 3: ("ymd", "dmy", "mdy")}


def _month(word: str) -> int | None:
    for number, name in enumerate(MONTHS.split(), 1):
        if len(word) >= 3 and name.startswith(word):
            return number
    return None


def _is_year(word: str) -> bool:
    return len(word) == 4 and word.isdigit() and int(word) in YEARS


def _words(version: str) -> list[str]:
    """Cut a version into its runs of digits and of letters, less those that only decorate it."""
    words = re.findall(r"\d+|[a-z]+", version)
    kept = []
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if word in LABELS and not before and after:
            continue
        if word in ORDINALS and before.isdigit():
            continue
        is_stage = before.isdigit() and after.isdigit()  # as in 2.0b1, but not in 2021b
        kept.append(SHORT_STAGES.get(word, word) if is_stage else word)
    return kept


def _date(fields: list[str], order: str) -> Reading | None:
    """Read the fields as a date in that order: year, month and day, as far as it has them."""
    named = dict(zip(order, fields, strict=True))
    year, month, day = named.get("y", "00"), named["m"], named.get("d", "1")
    number = int(month) if month.isdigit() else _month(month)
    if not (_is_year(year) or (len(year) == 2 and year.isdigit())):
        return None
    if not number or number > 12 or not day.isdigit() or not 1 <= int(day) <= 31:
        return None
    full_year = int(year) if len(year) == 4 else 2000 + int(year)
    return (full_year, number, int(day)) if "d" in order else (full_year, number)


def _cuts(digits: str) -> list[list[str]]:
    """List the ways in which digits with no separators could be the fields of a date."""
    if len(digits) == 8:
        return [[digits[:4], digits[4:6], digits[6:]], [digits[:2], digits[2:4], digits[4:]]]
    if len(digits) == 6 and _is_year(digits[:4]) and int(digits[4:]) <= 12:
        return [[digits[:4], digits[4:]]]
    if len(digits) == 6:
        return [[digits[:2], digits[2:4], digits[4:]], [digits[:2], digits[2:]]]
    return []


def _dates(words: list[str]) -> dict[str, Reading]:
    """Read a version as a date, in each order of fields that fits. Words may stand around it."""
    start = next(
        (at for at, word in enumerate(words) if word.isdigit() or _month(word)), len(words)
    )
    head, words = words[:start], words[start:]
    ways = [(fields, words[1:]) for fields in _cuts("".join(words[:1]))]
    ways += [(words[:count], words[count:]) for count in (3, 2) if len(words) >= count]
    readings: dict[str, Reading] = {}
    for fields, rest in ways:
        has_name = any(map(_month, fields))
        is_short_date = [len(field) for field in fields] == [2, 2, 2]
        if not (has_name or is_short_date or any(map(_is_year, fields))):
            continue
        for order in FIELD_ORDERS[len(fields)]:
            if date := _date(fields, order):
                readings.setdefault(order, (*head, *date, *_numbers(rest)))
        if readings:
            break
    return readings


def _numbers(words: list[str]) -> Reading:
    return tuple(int(word) if word.isdigit() else word for word in words)


@functools.lru_cache(4096)
def _readings(version: str) -> dict[str, Reading]:
    """Give each thing that a version could mean, with its most significant word first."""
    words = _words(version)
    is_season = len(words) in (2, 3) and words[0].isalpha() and not any(map(_month, words))
    if is_season and _is_year(words[-1]):  # as in Q4 2023
        words = [words[-1], *words[:-1]]
    elif dates := _dates(words):
        return dates
    count = len(list(itertools.takewhile(str.isdigit, words)))
    while count > 1 and not int(words[count - 1]):  # 2.0rc1 comes before 2
        count -= 1
        del words[count]
    return {"ymd": _numbers(words)}


def _rank(word: Word) -> tuple[int, int, str]:
    if isinstance(word, int):
        return 2, word, ""
    return (0, STAGES[word], "") if word in STAGES else (1, 0, word)


def _is_dated(reading: Reading) -> bool:
    return len(reading) > 1 and reading[0] in YEARS


def _follows(new: Reading, old: Reading) -> bool | None:
    """Compare two readings. None if they are of different schemes, or differ by unknown words."""
    for one, other in (new, old), (old, new):
        if _is_dated(one) and other and other[0] not in YEARS:
            return None
    for ours, theirs in itertools.zip_longest(new, old, fillvalue=""):
        if _rank(ours) == _rank(theirs):
            continue
        are_known = all(isinstance(word, int) or word in STAGES for word in (ours, theirs))
        are_letters = all(isinstance(word, str) and len(word) == 1 for word in (ours, theirs))
        if are_letters:
            return str(ours) > str(theirs)
        return _rank(ours) > _rank(theirs) if are_known else None
    return True


def is_newer(new: str, old: str) -> bool:
    """Tell whether `new` is at least as new as `old`, however their dates are read."""
    ours, theirs = _readings(new), _readings(old)
    # One series keeps to one order of fields, if any order fits both.
    pairs = [(ours[order], theirs[order]) for order in ours if order in theirs]
    pairs = pairs or list(itertools.product(ours.values(), theirs.values()))
    return all(_follows(*pair) for pair in pairs)


def age(version: str) -> tuple[list[tuple[int, int, str]], str]:
    """Give a key that sorts versions from old to new, by their likeliest reading."""
    reading = next(iter(_readings(version).values()))
    return [_rank(word) for word in (*reading, "")], version
