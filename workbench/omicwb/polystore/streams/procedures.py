"""Read the text of `bdstream(...)`: a procedure, its arguments, and options like `last='6h'`."""

import re
from dataclasses import dataclass, field

from omicwb.polystore.tree import Text

_RANGE = ("start", "end", "last", "time")
_WINDOW = ("by", "where", "late", *_RANGE)
PROCEDURES = {
    "scan": ("scan(stream)", 1, 1, _RANGE),
    "late": ("late(stream)", 1, 1, _RANGE),
    "latest": ("latest(stream, 10)", 1, 2, ("time",)),
    "status": ("status(stream)", 1, 1, ()),
    "tumble": ("tumble(stream, '1h', avg(salinity), ...)", 2, None, _WINDOW),
    "slide": ("slide(stream, '1h', '10min', avg(salinity), ...)", 3, None, _WINDOW),
}
"""How each is written, the least and most arguments that it takes, and its options."""

_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*\""""
_COMMENT = r"--[^\n]*|/\*.*?\*/"


@dataclass(frozen=True)
class Call:
    procedure: str
    arguments: list[Text]
    options: dict[str, Text] = field(default_factory=dict)


def _trimmed(text: Text) -> Text:
    return text.piece(len(text.value) - len(text.value.lstrip()), len(text.value.rstrip()))


def split(text: Text) -> list[Text]:
    """At the commas that are outside quotes and brackets."""
    pieces, start, depth = [], 0, 0
    for token in re.finditer(rf"{_QUOTED}|[][(){{}},]", text.value):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0:
            raise text.error(f"this {token[0]} closes nothing; write one call", token.start())
        if token[0] == "," and not depth:
            pieces.append(_trimmed(text.piece(start, token.start())))
            start = token.end()
    return [*pieces, _trimmed(text.piece(start))]


def unwrapped(text: Text) -> Text:
    """What is within the brackets of `(a, b)` or `[a, b]`."""
    found = re.fullmatch(rf"\[(.*)\]|\(((?:{_QUOTED}|[^()'\"]|\([^()]*\))*+)\)", text.value, re.S)
    return text.piece(*found.span(found.lastindex or 0)) if found else text


def plain(text: Text) -> str:
    """A name, a span or a time, with or without quotes."""
    if re.fullmatch(_QUOTED, word := text.value):
        return word[1:-1].replace(2 * word[0], word[0])
    return word


def parse(text: Text) -> Call:
    """Takes `tumble(a, 1h)`, BigDAWG's `tumble, a, 1h`, or a stream's name alone."""
    blanked = re.sub(
        rf"({_QUOTED})|{_COMMENT}", lambda x: x[1] or " " * len(x[0]), text.value, flags=re.S
    )
    text = _trimmed(Text(blanked, text.whole or text.value, text.start))
    if found := re.fullmatch(r"(\w+)\s*\((.*)\)", text.value, re.S):
        name, given = text.piece(*found.span(1)), split(text.piece(*found.span(2)))
    else:
        name, *given = split(text)
        if (
            not given
            and name.value.lower() not in PROCEDURES
            and re.fullmatch(r"[\w.]+", name.value)
        ):
            return Call("scan", [name])
    if (procedure := name.value.lower()) not in PROCEDURES:
        raise name.error(f"begin with a procedure: {', '.join(PROCEDURES)}")
    form, least, most, allowed = PROCEDURES[procedure]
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
    if not least <= len(call.arguments) <= (most or len(call.arguments)):
        raise (call.arguments[most] if most and call.arguments[most:] else name).error(
            f"write {form}"
        )
    return call
