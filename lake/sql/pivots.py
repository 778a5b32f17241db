"""DuckDB runs a PIVOT that has no IN list, but describes only one that has."""

import contextlib
import itertools
from typing import Any

from omicwb.lake.engine import syntax

_LIST = " IN (NULL /* values */) "
_ENDS = {b"group", b"order", b"limit", b"union", b"except", b"intersect", b";"}


def _places(query: bytes) -> list[int]:
    """Where a column after a PIVOT's ON ends without an IN."""
    tokens = [x for x in syntax.TOKEN.finditer(query) if x[0][:2] not in (b"--", b"/*")]
    words = [token[0].lower() for token in tokens]
    depths = [0, *itertools.accumulate((x in b"([{") - (x in b")]}") for x in words)]
    places = []
    for start in (at for at, word in enumerate(words) if word.startswith(b"pivot")):
        stop = start
        while stop < len(words) and depths[stop + 1] >= depths[start]:
            if depths[stop] == depths[start] and words[stop] in _ENDS:
                break
            stop += 1
        level = [at for at in range(start, stop) if depths[at] == depths[start]]
        # An ON before the last is a join's.
        first = max((at for at in level if words[at] == b"on"), default=stop)
        stop = next((at for at in level if at > first and words[at] == b"using"), stop)
        cuts = [first, *(at for at in level if first < at < stop and words[at] == b","), stop]
        for left, right in itertools.pairwise(cuts):
            if left < right and not any(words[at] == b"in" for at in level if left < at < right):
                places.append(tokens[right - 1].end())
    return sorted(set(places))


def closed(connection: Any, query: str) -> tuple[str, syntax.Node | None]:
    """A twin of the query that has a list for each PIVOT, and its tree if it then has one."""
    import duckdb

    data = query.encode()
    cuts = itertools.pairwise([0, *_places(data), len(data)])
    twin = _LIST.join(data[start:stop].decode() for start, stop in cuts)
    with contextlib.suppress(duckdb.ParserException):
        return twin, syntax.parse(connection, twin)
    return query, None


def reopened(query: str) -> str:
    return query.replace(_LIST, "")
