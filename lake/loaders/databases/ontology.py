"""Load ontologies in OBO format, and GO annotations."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.loaders.loader import (
    ByPosition,
    Column,
    Kind,
    Loader,
    Opened,
    Options,
    all_optional,
    optional,
)
from omicwb.lake.loaders.schemas import GO_ANNOTATIONS, ONTOLOGY
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import text
from omicwb.lake.readers.tabular.cells import Cells
from omicwb.lake.readers.tabular.headers import Layout

Term = dict[str, Any]

_LISTS = {
    "is_a": "direct_parents",
    "alt_id": "alt_ids",
    "replaced_by": "replaced_by",
}
_PART_OF = ("part_of", "BFO:0000050")
_IN_QUOTES = r'"((?:[^"\\]|\\.)*+)"'
_QUOTED = re.compile(_IN_QUOTES)
_MODIFIERS = rf'\{{(?:[^{{}}"\\=]|\\.)++=(?:[^{{}}"\\]|\\.|{_IN_QUOTES})*+\}}'
# Escapes are matched so that the signs in them are passed over.
_END_OF_TEXT = re.compile(rf"\\.|(?P<end>(?<!\S)!|(?<!\S){_MODIFIERS}\s*+(?:!|$))")
_END_OF_XREF = re.compile(rf'\\.|(?P<end>"|(?<!\S)!|{_MODIFIERS}\s*+(?:!|$))')
_ID = re.compile(r"(?:[^\s!{\\]|\\.)*+")
_CONDITION = re.compile(r"\s*+\{(?:[^{}]*[ ,])?gci_relation\s*=")
_GO_TERM = Kind(r"GO:\d{7}", "a GO term, such as GO:0005515")


def _unescaped(value: str) -> str:
    if "\\" not in value:
        return value
    return re.sub(r"\\(.)", lambda x: {"n": "\n", "t": "\t", "W": " "}.get(x[1], x[1]), value)


def _before(end: re.Pattern[str], value: str) -> str:
    """Give a value without the description, modifiers and comment that follow it."""
    stop = next((x.start() for x in end.finditer(value) if x["end"]), len(value))
    return _unescaped(value[:stop]).strip()


def _first_id(value: str) -> tuple[str, str]:
    """Split off the id that begins a value."""
    end = found.end() if (found := _ID.match(value)) else 0
    return _unescaped(value[:end]), value[end:].lstrip()


def _text(value: str) -> tuple[str, str]:
    """Split off the text that begins a definition or a synonym."""
    if quoted := _QUOTED.match(value):
        return _unescaped(quoted[1]), value[quoted.end() :].lstrip()
    return _before(_END_OF_TEXT, value), ""


def _note(term: Term, tag: str, value: str) -> None:
    """Record one `tag: value` line of a term."""
    word, rest = _first_id(value)
    if tag == "relationship" and word in _PART_OF:
        tag = "is_a"
        word, rest = _first_id(rest)
    if tag in _LISTS:
        # A link with gci_ qualifiers holds only in some species or context.
        if word and not _CONDITION.match(rest):
            term[_LISTS[tag]].append(word)
    elif tag in ("xref", "xref_analog", "xref_unknown"):
        if xref := _before(_END_OF_XREF, value):
            term["xrefs"].append(xref)
    elif tag == "id":
        term["id"] = _before(_END_OF_TEXT, value) if rest[:1].isalnum() else word
    elif tag in ("name", "namespace"):
        term[tag] = _before(_END_OF_TEXT, value)
    elif tag == "is_obsolete":
        term["obsolete"] = word.lower() == "true"
    elif tag == "def":
        term["definition"] = _text(value)[0]
    elif tag in ("synonym", "exact_synonym"):
        synonym, scope = _text(value)
        if tag == "exact_synonym" or re.match(r"EXACT\b", scope):
            term["synonyms"].append(synonym)


def _lines(source: Source, faults: list[text.Fault]) -> Iterator[tuple[int, str]]:
    """Give each line that is no comment, with its number. A last backslash continues a line."""
    begun: list[str] = []
    number = 0
    for piece in text.pieces(source.name, text.content(source), quoted=False):
        for number, line in enumerate(piece.lines(faults), piece.first):
            if not begun and line.lstrip().startswith("!"):
                continue
            backslashes = len(line) - len(line.rstrip("\\"))
            if backslashes % 2:
                begun.append(line[:-1])
            else:
                yield number - len(begun), "".join([*begun, line]).strip()
                begun = []
    yield number, "".join(begun).strip()


def _terms(source: Source, faults: list[text.Fault]) -> Iterator[Term]:
    term: Term | None = None
    namespace = None
    for number, line in _lines(source, faults):
        tag, colon, value = map(str.strip, line.partition(":"))
        if line.startswith("["):
            term = None
            if re.match(r"\[\s*term\s*\]", line, re.IGNORECASE):
                term = defaultdict(list, line=number, obsolete=False, namespace=namespace)
                yield term
        elif line and not (colon and re.fullmatch(r"[\w-]+", tag)):
            faults.append(text.Fault(number, "it is not of the form `tag: value`", line))
        elif tag == "default-namespace":
            namespace = _before(_END_OF_TEXT, value)
        elif term is not None and value:
            _note(term, tag, value)


def _relate(terms: dict[str, Term]) -> None:
    """Follow parents to the roots. A parent need not be in the file, and links may form cycles."""
    above: dict[str, set[str]] = {}
    for term in terms.values():
        term["direct_parents"] = sorted(set(term["direct_parents"]))
    for name, term in terms.items():
        ancestors, pending = set[str](), list(term["direct_parents"])
        while pending:
            if (parent := pending.pop()) not in ancestors:
                ancestors |= {parent, *above.get(parent, ())}
                if parent in terms and parent not in above:
                    pending += terms[parent]["direct_parents"]
        above[name] = ancestors
        term["all_parents"] = sorted(ancestors - {name})
        for reach in "direct", "all":
            for parent in filter(terms.__contains__, term[f"{reach}_parents"]):
                terms[parent][f"{reach}_children"].append(name)


def _read_obo(loader: Loader, source: Source, options: Options) -> Opened:
    faults: list[text.Fault] = []
    terms: dict[str, Term] = {}
    for term in list(_terms(source, faults)):
        if not term.get("id"):
            faults.append(text.Fault(term["line"], "the term has no id", "[Term]"))
        elif (first := terms.setdefault(term["id"], term)) is not term:
            for tag, value in term.items():  # OBO lets a term be told in several stanzas
                if isinstance(value, list):
                    first[tag] += value
                elif not first.get(tag):
                    first[tag] = value
    terms = dict(sorted(terms.items()))
    _relate(terms)
    schema = pa.schema({name: frames.sql_type(kind) for name, kind in ONTOLOGY.columns.items()})
    empty: Term = {x.name: [] for x in schema if pa.types.is_list(x.type)}
    rows = [empty | term | {"prefix": name.partition(":")[0]} for name, term in terms.items()]
    lines = np.array([row["line"] for row in rows], np.int64)
    return Layout(tuple(schema.names)), iter(
        [Cells(pa.Table.from_pylist(rows, schema), lines, faults)]
    )


def _named(loader: Loader, sources: Sequence[Source], options: Options) -> Loader:
    """Name the table after its ontology, so that none passes for a newer version of another."""
    data = b"".join(text.content(sources[0]))
    stated = re.search(rb"^ontology: *([A-Za-z]\w*)", data, re.MULTILINE)
    prefixes = re.findall(rb"^id: *([A-Za-z]\w*):", data, re.MULTILINE)
    name = stated[1] if stated else max(sorted(set(prefixes)), key=prefixes.count, default=b"obo")
    return replace(loader, table=name.decode().lower())


def as_read(rows: pa.Table, options: Options) -> list[Block]:
    """Take rows that are records already."""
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
            **all_optional("symbol", "qualifier"),
            "go_id": Column(_GO_TERM),
            "reference": optional(),
            "evidence": Column(),
            "with": optional(),
            "aspect": Column(Kind("[PFC]", "P, F or C")),
            **all_optional("name", "synonyms", "type"),
            "taxon": Column(
                Kind(r"(?i:(NCBI)?taxon):\d{1,9}(\|.*)?", "a taxon, such as taxon:9606")
            ),
            **all_optional("date", "assigned_by", "extension", "form"),
        },
        r"""SELECT id, if(db = 'UniProtKB', 'uniprot', lower(db)) id_type, symbol, go_id,
            nullif(regexp_replace(qualifier, '^NOT\|?|\|NOT$', ''), '') qualifier,
            list_contains(split(upper(coalesce(rows.qualifier, '')), '|'), 'NOT') negated,
            evidence, aspect, reference, regexp_replace(form, '^UniProtKB:', '') isoform,
            assigned_by, regexp_extract(taxon, '\d+')::INTEGER tax_id FROM rows""",
        ByPosition(least=15, comment="!"),
    ),
]
