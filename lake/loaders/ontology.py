"""Ontologies in OBO format, and GO annotations."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.lake import frames
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.loaders.loader import ByPosition, Column, Kind, Loader, Opened, Options, optional
from omicwb.lake.loaders.schemas import GO_ANNOTATIONS, ONTOLOGY
from omicwb.lake.sequences.sources import Source
from omicwb.lake.tabular import text
from omicwb.lake.tabular.cells import Cells
from omicwb.lake.tabular.headers import Layout

Term = dict[str, Any]

_LISTS = {
    "is_a": "direct_parents",
    "alt_id": "alt_ids",
    "xref": "xrefs",
    "replaced_by": "replaced_by",
}
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_BEFORE_COMMENT = re.compile(r"(.*?)(\s+\{[^{}]*=[^{}]*\})?(\s+!\s.*)?")
_GO_TERM = Kind(r"GO:\d{7}", "a GO term, such as GO:0005515")


def _unescaped(value: str) -> str:
    return re.sub(r"\\(.)", lambda x: {"n": "\n", "t": "\t", "W": " "}.get(x[1], x[1]), value)


def _note(term: Term, tag: str, value: str) -> None:
    if tag == "relationship" and value.startswith(("part_of ", "BFO:0000050 ")):
        tag, value = "is_a", value.split(None, 1)[1]
    if tag in _LISTS:
        # A link with gci_ qualifiers holds only in some species or context.
        if "gci_relation=" not in value:
            term[_LISTS[tag]].append(value.split()[0])
    elif tag in ("id", "name", "namespace"):
        term[tag] = _unescaped(_BEFORE_COMMENT.fullmatch(value)[1])  # type: ignore[index]
    elif tag == "is_obsolete":
        term["obsolete"] = value.startswith("true")
    elif tag in ("def", "synonym") and (quoted := _QUOTED.match(value)):
        if tag == "def":
            term["definition"] = _unescaped(quoted[1])
        elif "EXACT" in value[quoted.end() :].split()[:1]:
            term["synonyms"].append(_unescaped(quoted[1]))


def _terms(source: Source, faults: list[text.Fault]) -> Iterator[Term]:
    term: Term | None = None
    namespace = None
    for piece in text.pieces(source.name, text.content(source), quoted=False):
        for number, line in enumerate(map(str.strip, piece.lines(faults)), piece.first):
            tag, colon, value = line.partition(":")
            if line.startswith("["):
                term = None
                if line == "[Term]":
                    term = defaultdict(list, line=number, obsolete=False, namespace=namespace)
                    yield term
            elif line and line[0] != "!" and not (colon and re.fullmatch(r"[\w-]+", tag)):
                faults.append((number, "it is not of the form `tag: value`", line))
            elif tag == "default-namespace":
                namespace = value.strip()
            elif term is not None and value.strip():
                _note(term, tag, value.strip())


def _relate(terms: dict[str, Term]) -> None:
    """Follow parents to the roots. A parent need not be in the file, and links may form cycles."""
    above: dict[str, set[str]] = {}
    for term in terms.values():
        term["direct_parents"] = sorted(set(term["direct_parents"]))
    for name, term in terms.items():
        found, pending = set[str](), list(term["direct_parents"])
        while pending:
            if (parent := pending.pop()) not in found:
                found |= {parent, *above.get(parent, ())}
                if parent in terms and parent not in above:
                    pending += terms[parent]["direct_parents"]
        above[name] = found
        term["all_parents"] = sorted(found - {name})
        for reach in "direct", "all":
            for parent in filter(terms.__contains__, term[f"{reach}_parents"]):
                terms[parent][f"{reach}_children"].append(name)


def _read_obo(loader: Loader, source: Source, options: Options) -> Opened:
    faults: list[text.Fault] = []
    terms: dict[str, Term] = {}
    for term in list(_terms(source, faults)):
        if "id" not in term:
            faults.append((term["line"], "the term has no id", "[Term]"))
        elif (first := terms.setdefault(term["id"], term)) is not term:
            for tag, value in term.items():  # OBO lets a term be told in several stanzas
                first[tag] = (
                    first[tag] + value if isinstance(value, list) else first.get(tag) or value
                )
    _relate(terms := dict(sorted(terms.items())))
    schema = pa.schema({name: frames.sql_type(kind) for name, kind in ONTOLOGY.columns.items()})
    empty: Term = {x.name: [] for x in schema if pa.types.is_list(x.type)}
    rows = [empty | term | {"prefix": name.partition(":")[0]} for name, term in terms.items()]
    lines = np.array([row["line"] for row in rows], np.int64)
    return Layout(tuple(schema.names)), iter(
        [Cells(pa.Table.from_pylist(rows, schema), lines, faults)]
    )


def _named(loader: Loader, sources: Sequence[Source], options: Options) -> Loader:
    """Each ontology gets its own name, so that none passes for a newer version of another."""
    data = b"".join(text.content(sources[0]))
    told = re.search(rb"^ontology: *([A-Za-z]\w*)", data, re.MULTILINE)
    prefixes = re.findall(rb"^id: *([A-Za-z]\w*):", data, re.MULTILINE)
    name = told[1] if told else max(sorted(set(prefixes)), key=prefixes.count, default=b"obo")
    return replace(loader, table=name.decode().lower())


def as_read(rows: pa.Table, options: Options) -> list[Block]:
    return [Block.of(rows)]


LOADERS = [
    Loader(
        "obo", "An ontology, such as GO or Uberon", ONTOLOGY, {}, as_read, _read_obo, adapt=_named
    ),
    Loader(
        "gaf",
        "GO annotations, in GAF 1 or 2",
        GO_ANNOTATIONS,
        {
            "db": Column(),
            "id": Column(),
            **{x: optional() for x in ("symbol", "qualifier")},
            "go_id": Column(_GO_TERM),
            "reference": optional(),
            "evidence": Column(),
            "with": optional(),
            "aspect": Column(Kind("[PFC]", "P, F or C")),
            **{x: optional() for x in ("name", "synonyms", "type")},
            "taxon": Column(
                Kind(r"(?i:(NCBI)?taxon):\d{1,9}(\|.*)?", "a taxon, such as taxon:9606")
            ),
            **{x: optional() for x in ("date", "assigned_by", "extension", "form")},
        },
        r"""SELECT id, if(db = 'UniProtKB', 'uniprot', lower(db)) id_type, symbol, go_id,
            nullif(regexp_replace(qualifier, '^NOT\|?|\|NOT$', ''), '') qualifier,
            list_contains(split(upper(coalesce(rows.qualifier, '')), '|'), 'NOT') negated,
            evidence, aspect, reference, regexp_replace(form, '^UniProtKB:', '') isoform,
            assigned_by, regexp_extract(taxon, '\d+')::INTEGER tax_id FROM rows""",
        ByPosition(least=15, comment="!"),
    ),
]
