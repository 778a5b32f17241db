"""Make a PIVOT describable. DuckDB runs one that has no IN list, but parses only one that has."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from omicwb.lake.engine import syntax

_LIST = " IN (NULL /* values */) "
_ENDS = {b"group", b"order", b"limit", b"union", b"except", b"intersect", b";"}
_DEPTH_STEPS = {b"(": 1, b"[": 1, b"{": 1, b")": -1, b"]": -1, b"}": -1}


def _statement(words: list[bytes], start: int) -> tuple[list[int], int]:
    """Find the words of the PIVOT at `start` that are outside brackets, and where it stops."""
    outermost: list[int] = []
    depth = 0
    for number in range(start, len(words)):
        step = _DEPTH_STEPS.get(words[number], 0)
        if depth + step < 0 or (depth == 0 and words[number] in _ENDS):
            return outermost, number
        if depth == 0:
            outermost.append(number)
        depth += step
    return outermost, len(words)


def _open_columns(words: list[bytes], start: int) -> Iterator[int]:
    """Find the last word of each column that follows a PIVOT's ON and has no IN."""
    outermost, stop = _statement(words, start)
    ons = [number for number in outermost if words[number] == b"on"]
    if not ons:
        return
    has_list = False
    for number in outermost[outermost.index(ons[-1]) + 1 :]:  # an earlier ON is a join's
        if words[number] == b"using":
            stop = number
            break
        if words[number] == b",":
            if not has_list:
                yield number - 1
            has_list = False
        has_list |= words[number] == b"in"
    if not has_list:
        yield stop - 1


def closed(connection: Any, query: str) -> tuple[str, syntax.Node | None]:
    """Give a twin of the query that has a list for each PIVOT, and its tree if it then has one."""
    import duckdb

    data = query.encode()
    tokens = [token for token in syntax.TOKEN.finditer(data) if token[0][:2] not in (b"--", b"/*")]
    words = [token[0].lower() for token in tokens]
    starts = [number for number, word in enumerate(words) if word.startswith(b"pivot")]
    places = {tokens[last].end() for start in starts for last in _open_columns(words, start)}
    cuts = itertools.pairwise([0, *sorted(places), len(data)])
    twin = _LIST.join(data[start:stop].decode() for start, stop in cuts)
    with contextlib.suppress(duckdb.ParserException):
        return twin, syntax.parse(connection, twin)
    return query, None


def reopened(query: str) -> str:
    """Take out the lists that `closed` put in."""
    return query.replace(_LIST, "")
