"""Find a query's scopes and casts. What lies between them is left for its island to read."""

import itertools
import re
from dataclasses import replace

from omicwb.errors import UsageError
from omicwb.polystore.islands import ENGINES, ISLANDS, TARGETS
from omicwb.polystore.tree import Cast, Scope, Stored, Text

SCOPES = {declared.scope: engine for engine, declared in ENGINES.items()}
"""The engine that each word opens a query for."""
MOST_LETTERS = 10_000_000
MOST_DEPTH = 40
MOST_CASTS = 999
_ABSENT = ("bdapi", "bdmyria", "bdkv", "bdgraph", "bddoc")
_SINGLE, _DOUBLE = "'\u2018\u2019", '"\u201c\u201d'
_BLANKS = "\xa0\u202f\u200b\ufeff"  # which come with text that is pasted from a slide
_CALL = rf"(?<![\w.])(?P<call>{'|'.join([*SCOPES, 'bdcast', *_ABSENT])})[\s{_BLANKS}]*\("
_TOKEN = re.compile(
    rf"{_CALL}|(?P<comment>--|/\*)|(?P<quote>[{_SINGLE}{_DOUBLE}])|(?P<blank>[{_BLANKS}])"
    r"|(?P<dollars>(?<![\w$])\$(?:[a-z_]\w*)?\$)|[()]",
    re.I,
)
_FORM = "a cast is written bdcast(bdrel(...), name, 'schema', target), and needs only the first"


class _Parser:
    def __init__(self, query: str) -> None:
        self.query, self.at, self.casts = query, 0, 0
        self.error = Text(query).error
        taken = set(re.findall(r"cast\d+", query.lower()))
        numbered = (f"cast{number}" for number in itertools.count(1))
        self.unused = (name for name in numbered if name not in taken)

    def match(self, pattern: str) -> re.Match[str] | None:
        """Take `pattern` if it comes next, after any blanks and comments."""
        gap = re.compile(rf"[\s{_BLANKS}]*(--|/\*)?")
        while (found := gap.match(self.query, self.at)) and found[1]:
            self.at = self.comment_end(found.start(1))
        self.at = found.end() if found else self.at
        if found := re.compile(pattern, re.I).match(self.query, self.at):
            self.at = found.end()
        return found

    def comment_end(self, start: int) -> int:
        """Find the end of the comment that begins at `start`. Block comments nest."""
        if self.query.startswith("--", start):
            return self.query.find("\n", start) + 1 or len(self.query)
        depth = 0
        for mark in re.compile(r"/\*|\*/").finditer(self.query, start):
            depth += 1 if mark[0] == "/*" else -1
            if not depth:
                return mark.end()
        raise self.error("this comment is never closed; end it with */", start)

    def quoted(self, start: int, island: str) -> str:
        """Read the quoted text at `start`, and give it with straight quotes around it."""
        marks = _SINGLE if self.query[start] in _SINGLE else _DOUBLE
        is_escaped = re.search(r"(?<!\w)[eE]$", self.query[max(start - 2, 0) : start])
        slash = r"\\" if island == "text" or (is_escaped and marks == _SINGLE) else ""
        # After a straight quote a curly one is a letter, as in 5' UTR, if a straight one follows.
        for ends in (marks[0], marks) if self.query[start] == marks[0] else (marks,):
            escape = f"|{slash}." if slash else ""
            inside = rf"(?:[^{ends}{slash}]++|{marks[0] * 2}{escape})*+"
            if found := re.compile(rf"({inside})[{ends}]", re.S).match(self.query, start + 1):
                return marks[0] + found[1] + marks[0]
        raise self.error(
            f"this quote is never closed; end it with {marks[0]}, and double one that is in a text",
            start,
        )

    def scope(self, call: re.Match[str], depth: int) -> Scope:
        """Read a scope up to its closing bracket, with each cast in it replaced by its name."""
        word = call["call"].lower()
        if word not in SCOPES:
            cause = "a cast goes inside a scope" if word == "bdcast" else f"there is no {word}"
            raise self.error(f"{cause}; begin with {', '.join(SCOPES)}", call.start())
        if depth > MOST_DEPTH:
            raise self.error(f"scopes nest at most {MOST_DEPTH} deep; save a step", call.start())
        island = ENGINES[SCOPES[word]].island
        start, opened, pieces = self.at, [self.at - 1], []
        casts: dict[str, Cast] = {}
        while opened:
            if not (token := _TOKEN.search(self.query, self.at)):
                raise self.error("this bracket is never closed; add a )", opened[-1])
            at = token.start()
            pieces.append(self.query[self.at : at])
            piece, self.at = token[0], token.end()
            if token["call"]:
                cast = self.cast(token, island, depth + 1)
                if casts.setdefault(cast.name.lower(), cast) != cast:
                    raise self.error(f"another cast here is named {cast.name}; rename one", at)
                piece = cast.name.ljust(self.at - at)
            elif token["comment"]:
                piece = " " * (self.comment_end(at) - at)
            elif token["blank"]:
                piece = " "
            elif token["quote"]:
                piece = self.quoted(at, island)
            elif token["dollars"]:
                if (end := self.query.find(piece, self.at)) < 0:
                    raise self.error(f"this quote is never closed; end it with {piece}", at)
                piece = self.query[at : end + len(piece)]
            elif piece == "(":
                opened.append(at)
            else:
                opened.pop()
            pieces.append(piece)
            self.at = at + len(piece)
        if not (text := "".join(pieces[:-1])).strip():
            raise self.error(f"{word}() is empty; put a query in it", start)
        engine = None if SCOPES[word] == ISLANDS[island] else SCOPES[word]
        return Scope(island, Text(text, self.query, start), tuple(casts.values()), engine)

    def cast(self, call: re.Match[str], island: str, depth: int) -> Cast:
        """Read a cast. A scope that stands alone inside another is one too."""
        self.casts += 1
        if self.casts > MOST_CASTS:
            raise self.error(f"a query has at most {MOST_CASTS} casts; save a step", call.start())
        place, name = Text(call[0], self.query, call.start()), next(self.unused)
        if call["call"].lower() != "bdcast":
            return Cast(self.scope(call, depth), name, place=place)
        if inner := self.match(_CALL):
            cast = Cast(self.scope(inner, depth), name, place=place)
        elif stored := self.match(r"\w+(\.\w+)?"):
            cast = Cast(Stored(stored[0].lower()), name, place=place)
        else:
            raise self.error(_FORM, self.at)
        return self.arguments(cast, island)

    def arguments(self, cast: Cast, island: str) -> Cast:
        """Read a cast's name, schema and target, each of which may be left out."""
        more, target = self.match(","), rf"(?:{'|'.join(TARGETS)})\b"
        if more and (name := self.match(rf"(?!{target}\s*\))[^\W\d]\w*")):
            cast, more = replace(cast, name=name[0]), self.match(",")
        quotes = (rf"[{marks}]([^{marks}]*)[{marks}]" for marks in (_SINGLE, _DOUBLE))
        if more and (schema := next(filter(None, map(self.match, quotes)), None)):
            text = Text(re.sub(f"[{_BLANKS}]", " ", schema[1]), self.query, schema.start(1))
            cast, more = replace(cast, schema=text if text.value.strip() else None), self.match(",")
        if more and (named := self.match(r"\w+")):
            island = island.replace("catalog", "relational")
            if named[0].lower() != island:
                raise self.error(
                    f"a cast goes to the island around it; write {island} here, or leave it out",
                    named.start(),
                )
            more = None
        if more or not self.match(r"\)"):
            raise self.error(_FORM, self.at)
        return cast


def is_query(text: str) -> bool:
    """Tell whether a text has a scope or a cast anywhere in it."""
    return bool(re.search(_CALL, text, re.I))


def begins(text: str) -> bool:
    """Tell whether a scope comes first, and is not just within SQL or one of its texts."""
    return bool(_Parser(text).match(_CALL))


def parse(query: str) -> Scope:
    """Read a whole query into its tree."""
    if not isinstance(query, str):
        raise UsageError(f"a query is text, not a {type(query).__name__}; the lake comes first")
    if len(query) > MOST_LETTERS:
        raise UsageError(f"a query has at most {MOST_LETTERS:,} letters; put long lists in a table")
    if odd := re.search("[\0\ud800-\udfff]", query):
        raise Text(query[: odd.start()]).error("this is not text in UTF-8", odd.start())
    parser = _Parser(query)
    if not (call := parser.match(_CALL)):
        cause = f"a query begins with one of {', '.join(SCOPES)}, as in bdrel(SELECT ...)"
        raise parser.error(cause, parser.at)
    scope = parser.scope(call, 1)
    parser.match(";")
    if not parser.match(r"\Z"):
        raise parser.error("the query has ended before this; check its brackets", parser.at)
    return scope
