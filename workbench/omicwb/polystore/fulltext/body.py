"""Parse the body of `bdtext`: JSON whose quotes may be single, or left off a word."""

import re
from typing import Any, NamedTuple

from omicwb.polystore.tree import Text

MOST_DEPTH = 8
_GAP = re.compile(r"(?:\s+|--[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_ATOM = re.compile(r"""'((?:[^'\\]|\\.|'')*+)'|"((?:[^"\\]|\\.|"")*+)"|[+-]?[\w.]+""", re.DOTALL)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}


class Item(NamedTuple):
    """A value and its place. Lists hold items, and objects map names to them."""

    value: Any
    at: int

    @property
    def plain(self) -> Any:
        """The value, with the items of a list as values too."""
        return [one.plain for one in self.value] if isinstance(self.value, list) else self.value


def _unescaped(inside: str, quote: str) -> str:
    def letter(found: re.Match[str]) -> str:
        if found[1]:
            return chr(int(found[1], 16))
        return _LETTERS.get(found[2], found[2]) if found[2] else quote

    text = re.sub(rf"(?s)\\u([0-9a-fA-F]{{4}})|\\([\\/'\"ntrbf])|{quote * 2}", letter, inside)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class _Parser:
    def __init__(self, text: Text) -> None:
        self.text, self.at = text, 0

    def skip_gap(self) -> None:
        if gap := _GAP.match(self.text.value, self.at):
            self.at = gap.end()

    def takes(self, sign: str) -> bool:
        self.skip_gap()
        if not self.text.value.startswith(sign, self.at):
            return False
        self.at += len(sign)
        return True

    def item(self, depth: int = 0) -> Item:
        self.skip_gap()
        start = self.at
        if depth > MOST_DEPTH:
            raise self.text.error("this is nested deeper than any operation needs", start)
        if self.takes("["):
            items: list[Item] = []
            while self.goes_on("]", bool(items)):
                items.append(self.item(depth + 1))
            return Item(items, start)
        if self.takes("{"):
            fields: dict[str, Item] = {}
            while self.goes_on("}", bool(fields)):
                name = self.item(depth + 1)
                if (word := str(name.value).lower()) in fields:
                    raise self.text.error(f"{word} is given twice", name.at)
                if not self.takes(":"):
                    raise self.text.error("expected : here", self.at)
                fields[word] = self.item(depth + 1)
            return Item(fields, start)
        if not (found := _ATOM.match(self.text.value, start)):
            raise self.text.error("expected a value here, such as 'text' or a number", start)
        self.at, word = found.end(), found[0]
        if found.lastindex:
            return Item(_unescaped(found[found.lastindex], word[0]), start)
        is_whole = re.fullmatch(r"-?[1-9][0-9]{0,19}|0", word)
        return Item(int(word) if is_whole else _CONSTANTS.get(word.lower(), word), start)

    def goes_on(self, end: str, is_later: bool) -> bool:
        is_parted = not is_later or self.takes(",")
        if self.takes(end):
            return False
        if not is_parted:
            raise self.text.error(f"expected , or {end} here", self.at)
        return True


def parse(text: Text) -> Item:
    """Parse an object, keeping the place of each value for errors."""
    parser = _Parser(text)
    item = parser.item()
    parser.skip_gap()
    if not isinstance(item.value, dict):
        raise text.error("write it like {'op': 'search', 'table': 'a.b', 'query': 'x'}", item.at)
    if parser.at < len(text.value):
        raise text.error("expected nothing after the closing }", parser.at)
    return item
