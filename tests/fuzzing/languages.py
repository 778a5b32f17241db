"""The polystore's languages: parsed, and run on a few rows where they hold no SQL."""

import contextlib
import functools
import json
import re

import pyarrow as pa

import omicwb as ow
from fuzzing import outcome, target
from omicwb.polystore import language, types
from omicwb.polystore.arrays import calls, syntax  # noqa: F401
from omicwb.polystore.arrays.operators import afl  # noqa: F401
from omicwb.polystore.fulltext import body, engine  # noqa: F401
from omicwb.polystore.streams import procedures, times
from omicwb.polystore.tree import Text

ROWS = pa.table({"i": [0, 1, 3], "x": [1.5, None, -2.0], "n": [4, 5, 6], "s": ["a b", "c", None]})


def _text(data):
    return data.decode(errors="replace")


@functools.cache
def _lake(folder):
    lake = ow.Lake(folder / "lake")
    ow.polystore.text.save(lake, ROWS.select(["n", "s"]), "p.log", key="n")
    return lake


def _query(path, text):
    """A second scope could hold SQL, which may name any file."""
    if len(re.findall("(?i)bd[a-z]+", text)) == 1 + text.count("bdcast(rows"):
        ow.polystore.query(_lake(path.parent), text, tables={"rows": ROWS}).arrow()


@target(
    "bdrel(SELECT ')', \"a\"\"b\", $x$($x$, E'\\'' /* a /* b */ */ FROM bdcast(bdarray(a), t,"
    " '(a int)', relational) JOIN bdtext({'a': '\\''}) -- c\n);",
    "bdarray(filter(bdcast(p.t, \u2018[i]\u2019), s = \u2018a\u2019))",
)
def scopes(data, path):
    """Each scope's text keeps its place, so that an error can point into the query."""
    pending = [language.parse(query := _text(data))]
    while pending:
        if isinstance(scope := pending.pop(), language.Scope):
            text = scope.text
            assert query[text.start - 1] + query[text.start + len(text.value)] == "()"
            pending += [cast.source for cast in scope.casts]


@target(
    "apply(filter(a, x < 2.5 and not s is null or n in (4, -1)), y, n % 2 * -x / 3)",
    "aggregate(between(a, 0, 2), avg(x) as m, count(*), i)",
    "window(project(a, x, n), 1, 1, sum(n))",
    "sort(apply(a, t, substr(s, 0, 1), r, round(x, 1), c, iif(n = 4, 'a', s)), x desc)",
    "redimension(a, <x:double> [n=0:9,5,0])",
    "cross_join(a as l, a as r, l.i, r.i)",
)
def array_queries(data, path):
    syntax.parse(Text(text := _text(data)))
    text = re.sub(r"(?<=\()a(?=[, ])", "bdcast(rows, a, '[i]')", text, count=1)
    _query(path, f"bdarray({text})")


@target(
    "<x:double null, n:int32 not null, s:string> [i=0:9,5,0]",
    "<x:decimal(5,1), s:varchar(9)> [i=0:*:0:2; n]",
    "(i int8, x float, n numeric(9, 2), s text)",
)
def schemas(data, path):
    outcome(types.parse_type, Text(text := _text(data)))
    if text.startswith("("):
        _query(path, f"bdrel(FROM bdcast(rows, a, '{text.replace(chr(39), '')}'))")
    else:
        _query(path, f"bdarray(bdcast(rows, a, '{text}'))")


def _plain(item):
    if isinstance(item.value, dict):
        return {name: _plain(x) for name, x in item.value.items()}
    return list(map(_plain, item.value)) if isinstance(item.value, list) else item.value


@target(
    '{"op": "search", "table": "p.log", "query": "\\"a b\\" OR c* -d\\u00e9", "limit": 2}',
    "{'op': scan, 'table': p.log, 'range': {'start': ['4', '', ''], 'end': ['9']}}",
    "{op: terms, table: p.log, prefix: 'a'} -- c\n",
)
def bdtext(data, path):
    found = _plain(body.parse(Text(text := _text(data))))
    with contextlib.suppress(ValueError):
        for name, value in json.loads(text).items():
            if isinstance(value, str) and (name + value).encode():
                assert found[name.lower()] == value
    _query(path, f"bdtext({text})")


@target(
    "tumble(a.b, '1.5h', avg(x) as m, by=(s, \"t\"), where=x in (1, 2), last=>2d)",
    "slide, a.b, 1h, 10min, max([x][1]), start='2018-06-25T20:00+02:00' /* c */",
)
def bdstream(data, path):
    call = procedures.parse(Text(text := _text(data)))
    for piece in [*call.arguments, *call.options.values()]:
        assert text[piece.start :][:1] == piece.value[:1]
        outcome(procedures.split, procedures.unwrapped(piece))
        outcome(times.span, procedures.plain(piece))
        outcome(times.moment, procedures.plain(piece))
