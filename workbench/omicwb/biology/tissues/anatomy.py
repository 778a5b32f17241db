"""Find the tissues of an expression table that a name or an ontology id means."""

import difflib
import re
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc

from omicwb.biology.arrays import among, flattened, texts
from omicwb.biology.sources import sherlock
from omicwb.biology.sources.tables import Sources
from omicwb.errors import InputError, some_of

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

Tissue = tuple[str | None, str]
"""An ontology id, if the table has one, and a name."""


def tissues_of(sources: Sources, table: "LakeTable") -> list[Tissue]:
    found = table.properties.get("tissues") or sources.combinations(
        table, "tissue_id", "tissue_name"
    )
    tissues = [(term, name) for term, name in found if name is not None]
    is_bgee = sherlock.dialect_of(table) is sherlock.BGEE
    return _with_prefixes(sources, table, tissues) if is_bgee else tissues


def _anatomies(sources: Sources) -> list["LakeTable"]:
    return [
        x
        for x in sources.of("ontology")
        if x.properties.get("prefixes") != ["GO"] and sherlock.dialect_of(x) is not sherlock.GO
    ]


def _with_prefixes(sources: Sources, table: "LakeTable", tissues: list[Tissue]) -> list[Tissue]:
    """Sherlock keeps only a term's number, which is a cell type's as well as an organ's."""
    known: dict[str, set[str]] = {}
    for ontology in _anatomies(sources):
        for x in sources.read(ontology, None, ["id", "name", "synonyms"], False).to_pylist():
            known.setdefault(x["id"], set()).update(
                map(_plain, [x["name"], *(x["synonyms"] or ())])
            )
    bearers, found = Counter(term for term, _ in {(x, _plain(y)) for x, y in tissues}), []
    for term, name in tissues:
        either = [term, term.replace("UBERON", "CL")] if term else []
        sure = term if term not in known and bearers[term] == 1 else None
        found.append((next((x for x in either if _plain(name) in known.get(x, ())), sure), name))
    if lost := sorted(name for term, name in found if term is None):
        sources.note(
            f"{len(lost):,} tissues of {table.id} have a number that may be another term's,"
            f" and are found only by name: {some_of(lost)}"
        )
    return found


def _plain(text: str | None) -> str:
    """UBERON_0001155 is uberon:0001155, and bone_marrow is Bone marrow or Sherlock's bonemarrow."""
    text = (text or "").strip().lower()
    return re.sub(r"[\s_]+", "", re.sub(r"^([a-z]+)_(\d+)$", r"\1:\2", text))


def _squeezed(names: Any) -> Any:
    return pc.replace_substring_regex(pc.utf8_lower(names), r"[\s_]+", "")


def _meanings(sources: Sources, query: str, descendants: bool) -> set[str]:
    """The ids and names of the ontology terms that `query` is, or is above."""
    found: set[str] = set()
    columns = ["id", "name", "synonyms", "alt_ids", "all_children"]
    for table in _anatomies(sources):
        terms = sources.read(table, None, columns, record=False)
        names, wanted = _squeezed(terms["name"]), texts([query])
        chosen = np.flatnonzero(among(pc.utf8_lower(terms["id"]), wanted) | among(names, wanted))
        for other in "alt_ids", "synonyms":
            if not len(chosen):
                row, values = flattened(terms[other])
                chosen = row[among(_squeezed(values), wanted)]
        if not len(chosen):
            continue
        sources.record(table)
        if descendants:
            below = flattened(terms["all_children"].take(chosen))[1]
            chosen = np.union1d(chosen, np.flatnonzero(among(terms["id"], below)))
        # A synonym may be loose, so it counts only if no term has it as its name.
        synonyms = _squeezed(flattened(terms["synonyms"].take(chosen))[1])
        for values in (
            terms["id"].take(chosen),
            flattened(terms["alt_ids"].take(chosen))[1],
            names.take(chosen),
            synonyms.filter(~among(synonyms, names)),
        ):
            found.update(map(_plain, values.drop_null().to_pylist()))
    return found


def _matching(tissues: list[Tissue], meanings: set[str]) -> list[str]:
    """Bgee's `CL:1 ∩ UBERON:2` is a cell type within a tissue, and is not that tissue itself."""
    return sorted({name for term, name in tissues if {_plain(term), _plain(name)} & meanings})


def find(sources: Sources, name: str | int, descendants: bool) -> tuple["LakeTable", list[str]]:
    """The one table that has the tissue, and its names for it."""
    query = _plain(str(name))
    query = f"uberon:{int(query):07d}" if query.isdecimal() else query
    tables = [(x, tissues_of(sources, x)) for x in sources.need("expression")]

    def search(meanings: set[str], within: bool = False) -> list[tuple["LakeTable", list[str]]]:
        found = []
        for table, tissues in tables:
            if within:
                tissues = [(x, name) for term, name in tissues for x in (term or "").split(" ∩ ")]
            if names := _matching(tissues, meanings - {""}):
                found.append((table, names))
        return found

    found = [] if descendants else search({query})
    if not found:
        meanings = _meanings(sources, query, descendants)
        found = search(meanings | {query}, descendants)
        if found and descendants and not meanings:
            raise InputError(
                f"no ontology in the lake has {name!r}, so its descendants are unknown; load"
                " Uberon or BTO with `omicwb lake load obo`, or leave out --descendants"
            )
    if found:
        sources.one([table for table, _ in found], f"the tissue {name!r}")
        return found[0]
    if not descendants and (below := search(_meanings(sources, query, True), True)):
        remedy = f"add --descendants for its parts: {some_of(below[0][1])}"
    else:
        known = sorted({x for _, tissues in tables for _, x in tissues})
        near = [x for x in known if query and query in _plain(x)] or difflib.get_close_matches(
            query, known, cutoff=0.7
        )
        remedy = (
            f"near it: {some_of(near)}; " * bool(near) + "`omicwb tissue --list` shows them all"
        )
    raise InputError(f"no tissue of {some_of([x.id for x, _ in tables])} is {name!r}; {remedy}")
