"""Read the text of `bdstream(...)`: a procedure, its arguments, and options like `last='6h'`."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from omicwb.polystore.tree import Text


class Procedure(NamedTuple):
    """How a procedure is written, the fewest and the most arguments it takes, and its options."""

    form: str
    fewest: int
    most: int | None
    options: tuple[str, ...]


_RANGE = ("start", "end", "last", "time")
_WINDOW = ("by", "where", "late", *_RANGE)
PROCEDURES = {
    "scan": Procedure("scan(stream)", 1, 1, _RANGE),
    "late": Procedure("late(stream)", 1, 1, _RANGE),
    "latest": Procedure("latest(stream, 10)", 1, 2, ("time",)),
    "status": Procedure("status(stream)", 1, 1, ()),
    "tumble": Procedure("tumble(stream, '1h', avg(salinity), ...)", 2, None, _WINDOW),
    "slide": Procedure("slide(stream, '1h', '10min', avg(salinity), ...)", 3, None, _WINDOW),
}

_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*\""""
_COMMENT = r"--[^\n]*|/\*.*?\*/"


@dataclass(frozen=True)
class Call:
    """A call of a procedure, whose arguments know their places in the query."""

    procedure: str
    arguments: list[Text]
    options: dict[str, Text] = field(default_factory=dict)


def _trimmed(text: Text) -> Text:
    return text.piece(len(text.value) - len(text.value.lstrip()), len(text.value.rstrip()))


def split(text: Text) -> list[Text]:
    """Split text at the commas that are outside quotes and brackets."""
    pieces, start, depth = [], 0, 0
    for token in re.finditer(rf"{_QUOTED}|[][(){{}},]", text.value):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        if depth < 0:
            raise text.error(f"this {token[0]} closes nothing; write one call", token.start())
        if token[0] == "," and not depth:
            pieces.append(_trimmed(text.piece(start, token.start())))
            start = token.end()
    return [*pieces, _trimmed(text.piece(start))]


def unwrapped(text: Text) -> Text:
    """Take what is within the brackets of `(a, b)` or `[a, b]`."""
    found = re.fullmatch(rf"\[(.*)\]|\(((?:{_QUOTED}|[^()'\"]|\([^()]*\))*+)\)", text.value, re.S)
    return text.piece(*found.span(found.lastindex or 0)) if found else text


def plain(text: Text) -> str:
    """Read a name, a span or a time, with or without quotes."""
    if re.fullmatch(_QUOTED, word := text.value):
        return word[1:-1].replace(2 * word[0], word[0])
    return word


def _without_comments(text: Text) -> Text:
    """Put blanks for comments, so that the places of all else hold."""
    pattern = re.compile(rf"({_QUOTED})|{_COMMENT}", re.S)
    blanked = pattern.sub(lambda token: token[1] or " " * len(token[0]), text.value)
    return Text(blanked, text.whole or text.value, text.start)


def parse(text: Text) -> Call:
    """Parse `tumble(a, 1h)`, BigDAWG's `tumble, a, 1h`, or a stream's name alone."""
    text = _trimmed(_without_comments(text))
    if found := re.fullmatch(r"(\w+)\s*\((.*)\)", text.value, re.S):
        name, given = text.piece(*found.span(1)), split(text.piece(*found.span(2)))
    else:
        name, *given = split(text)
        is_name = name.value.lower() not in PROCEDURES and re.fullmatch(r"[\w.]+", name.value)
        if is_name and not given:
            return Call("scan", [name])
    if (procedure := name.value.lower()) not in PROCEDURES:
        raise name.error(f"begin with a procedure: {', '.join(PROCEDURES)}")
    form, fewest, most, allowed = PROCEDURES[procedure]
    call = Call(procedure, [])
    for piece in given:
        if not piece.value:
            raise piece.error(f"something is missing here; write {form}")
        if not (option := re.match(r"(\w+)\s*(?::=|=>|=)\s*", piece.value)):
            call.arguments.append(piece)
        elif (key := option[1].lower()) in call.options:
            raise piece.error(f"{key} is given twice")
        elif key not in allowed:
            raise piece.error(
                f"{procedure} has no option {key}; it has {', '.join(allowed) or 'none'}"
            )
        elif option.end() == len(piece.value):
            raise piece.error(f"{key} needs a value", option.end())
        else:
            call.options[key] = piece.piece(option.end())
    if len(call.arguments) < fewest:
        raise name.error(f"write {form}")
    if most is not None and len(call.arguments) > most:
        raise call.arguments[most].error(f"write {form}")
    return call
