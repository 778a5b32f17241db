"""Load Cytoscape's simple interaction format, and edge lists with a header."""

import functools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError, some_of
from omicwb.lake.loaders.blocks import Block, query
from omicwb.lake.loaders.databases import edge_lists
from omicwb.lake.loaders.databases.interactions import ends
from omicwb.lake.loaders.loader import (
    NUMBER,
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
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import cells, headers, text
from omicwb.lake.readers.tabular.headers import Layout

log = logging.getLogger("omicwb")


class _Meaning(NamedTuple):
    """What a relation says of its edge. One that is not known is undirected, with no sign."""

    directed: bool
    sign: int


_ACTIVATES = r"\+?1(\.0*)?(e\+?0+)?|\+|->|-->|(activat|stimulat|induc|up.?regulat).*"
_INHIBITS = r"[-\x{2212}]1(\.0*)?(e\+?0+)?|-|--?\||(inhibit|repress|suppress|down.?regulat).*"
_REGULATES = r"pd|regulat.*|(controls|catalysis|consumption|chemical.affects|used.to).*"
_RELATIONS = {
    _ACTIVATES: _Meaning(directed=True, sign=1),
    _INHIBITS: _Meaning(directed=True, sign=-1),
    _REGULATES: _Meaning(directed=True, sign=0),
    "positive": _Meaning(directed=False, sign=1),
    "negative": _Meaning(directed=False, sign=-1),
}
_WORDS = "|".join([*_RELATIONS, "0|p[pd]i|binds?|interacts?(.with)?"])
_CODES = "p[pr]|[rcgm][clpm]"  # Cytoscape's. GC, CP and Cp are genes.
# A known relation, or a word in lower case beside a node that is not.
_IS_SIF = f"""(lower(middle) SIMILAR TO '{_WORDS}|{_CODES}'
    OR (middle SIMILAR TO '[a-z][a-z_ -]{{5,}}' AND source != lower(source)))"""
_WEIGHT = r"[-+]?(\d*[.,]\d+|\d+e-?\d+)(e[-+]?\d+)?"
_AS_WRITTEN = {"written_source": "source", "written_target": "target"}
_ADVICE = "give an edge list the header source, target, score, or say --header if it has another"


def _edges(piece: text.Text, layout: Layout) -> cells.Cells:
    faults: list[text.Fault] = []
    edges = []
    for line, row in text.records(piece, layout.separator, layout.quoted, faults):
        while row and not row[-1]:
            row.pop()
        if len(row) < 3:  # a lone node; `gather` refuses a row of two
            edges.append((line, [*row, "", ""] if len(row) == 1 else row))
        edges += [(line, [*row[:2], target]) for target in row[2:]]
    return cells.gather(edges, layout, faults)


def _read(loader: Loader, source: Source, options: Options) -> Opened:
    """Open a network. With no header, a line is a node, or a source, a relation and targets."""
    rows, separator = edge_lists.top_rows(source, options)
    if opened := edge_lists.open_edge_list(source, options, rows):
        return opened
    if separator is None:
        raise InputError(f"{source.name} is a workbook; {_ADVICE}")
    pieces = text.pieces(source.name, text.content(source), quoted=False)
    first = next(pieces, text.Text(1, b"")).from_line((options.skip or 0) + 1)
    layout = Layout(("source", "middle", "target"), separator, separator in ",;", comment="#")
    return layout, (cells.regular(x, layout) or _edges(x, layout) for x in chain([first], pieces))


def _with_own_columns(loader: Loader, sources: Sequence[Source], options: Options) -> Loader:
    """Keep an edge list's other columns as text. Rows that differ in them are not merged."""
    names = dict.fromkeys(x for source in sources for x in _read(loader, source, options)[0].names)
    own = [x for x in names if x.startswith(edge_lists.OWN)]
    if not own:
        return loader
    taken = [*INTERACTIONS.columns, *loader.columns, "left_out", *_AS_WRITTEN]
    # The columns of an interactor change places with it, and so none of these may pass for one.
    bare = [x.removeprefix(edge_lists.OWN).replace("interactor_", "interactor ") for x in own]
    stored = headers.unique([*dict.fromkeys(taken), *bare])[-len(own) :]
    # An undirected pair may be stored the other way round, and `logFC of source` must stay true.
    kept = dict(zip(stored, own, strict=True)) | _AS_WRITTEN
    return replace(
        loader,
        schema=replace(INTERACTIONS, identity=(*INTERACTIONS.identity, *stored)),
        columns={**loader.columns, **dict.fromkeys(own, optional())},
        convert=functools.partial(_convert, kept=kept),
    )


def _warn_of_similar_ids(nodes: pa.Array) -> None:
    """Warn of ids such as `ATM` and `atm.`. They stay apart, as `Dl` and `dl` must."""
    keys = pc.utf8_rtrim(pc.utf8_upper(pc.utf8_normalize(nodes, "NFKD")), ".")
    counts = keys.value_counts()
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if twins := sorted(nodes.filter(pc.is_in(keys, repeated)).to_pylist(), key=str.upper):
        message = "ids that differ only in letter case or in how they are written stay apart: %s"
        log.warning(message, some_of(twins))


def _meaning(column: str, aspect: str) -> str:
    """Write SQL for what a relation says of one field of `_Meaning`, or null."""
    cases = (
        f"WHEN lower({column}) SIMILAR TO '{pattern}' THEN {getattr(meaning, aspect)}"
        for pattern, meaning in _RELATIONS.items()
    )
    return f"CASE {' '.join(cases)} END"


def _convert(
    rows: pa.Table, options: Options, kept: Mapping[str, str] | None = None
) -> Iterator[Block]:
    """Make edges of rows. `kept` names columns to add, and the column that each copies."""
    # Symbols such as P2RY12 have the shape of an accession, so the ids vote.
    nodes = pa.chunked_array(rows["source"].chunks + rows["target"].chunks).unique()
    fits = pc.match_substring_regex(nodes, f"^{ID_SHAPES['uniprot']}$", ignore_case=True)
    spelled, skip = "{id}", "uniprot"
    if pc.mean(fits).as_py() > 0.5:
        accession = f"upper({{id}}) SIMILAR TO '{ID_SHAPES['uniprot']}'"
        spelled, skip = f"if({accession}, upper({{id}}), {{id}})", ""
    else:
        _warn_of_similar_ids(nodes.drop_null())
    kind = shape(spelled, "if({id} SIMILAR TO '[0-9]+', NULL, 'symbol')", skip)
    both = f"""{unversioned(spelled)} interactor_{{end}}_id,
        coalesce($id_type, {kind}) interactor_{{end}}_id_type"""
    sql = f"""SELECT {ends(both, "source", "target")},
        coalesce(directed, {_meaning("effect", "directed")}, {_meaning("relation", "directed")},
            false) directed,
        coalesce({_meaning("effect", "sign")}, {_meaning("relation", "sign")}, 0) sign, score,
        list_filter([relation, effect], lambda x: x NOTNULL) evidence,
        if(target IS NULL, 'a node with no edge', NULL) left_out
        FROM (SELECT * REPLACE (coalesce(relation, middle) AS relation) FROM rows)"""
    edges = query(sql, rows, id_type=options.id_type)
    for name, column in (kept or {}).items():
        edges = edges.append_column(name, rows[column])
    yield Block.of(edges)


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
            "effect": optional(),
            "score": optional(NUMBER),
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
        adapt=_with_own_columns,
        takes=["id_type", "header", "skip", "text"],
    )
]
