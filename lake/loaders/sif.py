"""Cytoscape's simple interaction format, and edge lists with a header."""

import logging
import re
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.loaders.blocks import Block, query
from omicwb.lake.loaders.interactions import ends
from omicwb.lake.loaders.loader import (
    TRUTH,
    Column,
    Loader,
    Opened,
    Options,
    optional,
    shape,
    unversioned,
)
from omicwb.lake.loaders.schemas import ID_SHAPES, INTERACTIONS
from omicwb.lake.sequences.sources import Source
from omicwb.lake.tabular import cells, headers, text
from omicwb.lake.tabular.headers import Layout

log = logging.getLogger("omicwb")

# What a relation says: whether the edge is directed, and its sign. Any other says neither.
_RELATIONS = {
    r"\+?1(\.0*)?(e\+?0+)?|\+|->|-->|(activat|stimulat|induc|up.?regulat).*": (True, 1),
    r"[-\x{2212}]1(\.0*)?(e\+?0+)?|-|--?\||(inhibit|repress|suppress|down.?regulat).*": (True, -1),
    r"pd|regulat.*|(controls|catalysis|consumption|chemical.affects|used.to).*": (True, 0),
    "positive": (False, 1),
    "negative": (False, -1),
}
_WORDS = "|".join([*_RELATIONS, "0|p[pd]i|binds?|interacts?(.with)?"])
_CODES = "p[pr]|[rcgm][clpm]"  # Cytoscape's. GC, CP and Cp are genes.
# A known relation, or a word in lower case beside a node that is not.
_IS_SIF = f"""(lower(middle) SIMILAR TO '{_WORDS}|{_CODES}'
    OR (middle SIMILAR TO '[a-z][a-z_ -]{{5,}}' AND source != lower(source)))"""
_WEIGHT = r"[-+]?(\d*[.,]\d+|\d+e-?\d+)(e[-+]?\d+)?"
_ADVICE = "give an edge list a header, as in source, target, weight"
_END = "(node|protein|gene|participant|interactor)"
_HEADER = {
    "source": f"(source|from|bait)(node|id)?|{_END}[1a](id)?",
    "relation": "(interaction|relation|edge)(type)?|relationship|type|sign|effect",
    "target": f"(target|to|prey)(node|id)?|{_END}[2b](id)?",
    "directed": "(is)?directed",
}


def _named(row: list[str]) -> list[str]:
    """The row's cells as our names, if it is a header."""
    names = [
        next((x for x, y in _HEADER.items() if re.fullmatch(y, headers.plain(cell))), "")
        for cell in row
    ]
    unique = [x if x and names.index(x) == i else f"unread {i}" for i, x in enumerate(names)]
    return unique if {"source", "target"} <= set(names) else []


def _edges(piece: text.Text, layout: Layout) -> cells.Cells:
    faults: list[text.Fault] = []
    edges = []
    for line, row in text.records(piece, layout.separator, layout.quoted, faults):
        while row and not row[-1]:
            row.pop()
        if len(row) < 3:  # a lone node; `gather` refuses a row of two
            edges.append((line, row + ["", ""] * (len(row) == 1)))
        edges += [(line, [*row[:2], target]) for target in row[2:]]
    return cells.gather(edges, layout, faults)


def _read(loader: Loader, source: Source, options: Options) -> Opened:
    """A line is a node, or a source, a relation and targets. Tabs part them if there are any."""
    pieces = text.pieces(source.name, text.content(source), quoted=False)
    first = next(pieces, text.Text(1, b""))
    top = headers.head_of(first)
    separator = "\t" if b"\t" in first.data else headers.find_separator(top)
    separator = separator if separator in "\t,;" else " "
    rows = list(text.records(top, separator, True, []))
    for at, (line, row) in enumerate(rows):
        if line < 20 and (names := _named(row)):
            if unread := [x for x, y in zip(row, names, strict=True) if x and y not in _HEADER]:
                said = "%s: sif does not read the columns %s; `table` loads every column"
                log.warning(said, source.name, ", ".join(unread))
            layout = Layout(tuple(names), separator, heading=tuple(row))
            return headers.with_titles(layout, rows[:at]), chain(
                [first.from_line(line + 1)], pieces
            )
    layout = Layout(("source", "middle", "target"), separator, separator in ",;", comment="#")
    return layout, (cells.regular(x, layout) or _edges(x, layout) for x in chain([first], pieces))


def _convert(rows: pa.Table, options: Options) -> Iterator[Block]:
    # Symbols such as P2RY12 have the shape of an accession, so the ids vote.
    nodes = pa.chunked_array(rows["source"].chunks + rows["target"].chunks).unique()
    fits = pc.match_substring_regex(nodes, f"^{ID_SHAPES['uniprot']}$", ignore_case=True)
    spelled, skip = "{id}", "uniprot"
    if pc.mean(fits).as_py() > 0.5:
        accession = f"upper({{id}}) SIMILAR TO '{ID_SHAPES['uniprot']}'"
        spelled, skip = f"if({accession}, upper({{id}}), {{id}})", ""
    kind = shape(spelled, "if({id} SIMILAR TO '[0-9]+', NULL, 'symbol')", skip)
    both = f"""{unversioned(spelled)} interactor_{{end}}_id,
        coalesce($id_type, {kind}) interactor_{{end}}_id_type"""
    cases = {f"WHEN lower(relation) SIMILAR TO '{x}' THEN": y for x, y in _RELATIONS.items()}
    directed, sign = (" ".join(f"{x} {y[i]}" for x, y in cases.items()) for i in (0, 1))
    sql = f"""SELECT {ends(both, "source", "target")},
        coalesce(directed, CASE {directed} ELSE false END) directed,
        CASE {sign} ELSE 0 END sign, list_filter([relation], lambda x: x NOTNULL) evidence,
        if(target IS NULL, 'a node with no edge', NULL) left_out
        FROM (SELECT * REPLACE (coalesce(relation, middle) AS relation) FROM rows)"""
    yield Block.of(query(sql, rows, id_type=options.id_type))


LOADERS = [
    Loader(
        "sif",
        "Cytoscape's simple interaction format, or an edge list with a header",
        INTERACTIONS,
        {
            "source": Column(),
            "relation": optional(),
            "middle": optional(),  # with no header, it is only presumed to be the relation
            "target": optional(),
            "directed": optional(TRUTH),
        },
        _convert,
        _read,
        checks={
            f"its target is a weight or a sign; {_ADVICE}": (
                f"""lower(target) SIMILAR TO '{_WEIGHT}' OR (NOT {_IS_SIF}
                AND (lower(target) SIMILAR TO '{_WORDS}' OR target SIMILAR TO '{_CODES}'
                    OR (target SIMILAR TO '-?[0-9]+' AND (source NOT SIMILAR TO '[0-9]+'
                        OR middle SIMILAR TO '[0-9]+'))
                    OR (target SIMILAR TO '[A-Z]?[a-z]{{3,}}'
                        AND source || middle SIMILAR TO '[A-Z0-9-]+')))"""
            ),
            f"its second cell is a node; {_ADVICE}": (
                f"""lower(middle) NOT SIMILAR TO '{_WORDS}|{_CODES}'
                AND (middle IN (SELECT source FROM rows) OR {shape("middle")} NOTNULL)"""
            ),
        },
        takes=["id_type"],
    )
]
