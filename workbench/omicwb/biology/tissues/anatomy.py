"""Find the tissues of an expression table that a name or an ontology id means."""

import difflib
import re
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import Index, among, concat, flattened, texts
from omicwb.biology.sources import sherlock
from omicwb.biology.sources.tables import Sources, the_only
from omicwb.errors import InputError, some_of
from omicwb.lake.stored import LakeTable

_WITHIN = " ∩ "  # Bgee's `CL:1 ∩ UBERON:2` is a cell type within a tissue
_LEAST_LIKENESS = 0.7  # of a name that is offered in place of a misspelled one


class Tissue(NamedTuple):
    """A tissue of an expression table."""

    term: str | None
    """Its ontology id, if the table has one."""
    name: str


class Match(NamedTuple):
    """An expression table, and its names for the tissue that was asked for."""

    table: LakeTable
    names: list[str]


def tissues_of(sources: Sources, table: LakeTable) -> list[Tissue]:
    """List the tissues of an expression table."""
    stored = table.properties.get("tissues")
    stored = stored or sources.combinations(table, "tissue_id", "tissue_name")
    tissues = [Tissue(term, name) for term, name in stored if name is not None]
    is_sherlocks_bgee = sherlock.dialect_of(table) is sherlock.BGEE
    return _with_prefixes(sources, table, tissues) if is_sherlocks_bgee else tissues


def _anatomies(sources: Sources) -> list[LakeTable]:
    """List the ontologies other than GO."""
    return [
        table
        for table in sources.of("ontology")
        if table.properties.get("prefixes") != ["GO"]
        and sherlock.dialect_of(table) is not sherlock.GO
    ]


def _with_prefixes(sources: Sources, table: LakeTable, tissues: list[Tissue]) -> list[Tissue]:
    """Tell Uberon's terms from the Cell Ontology's by name, as Sherlock keeps only the number."""
    names_of: dict[str, set[str]] = defaultdict(set)
    for ontology in _anatomies(sources):
        terms = sources.read(ontology, None, ["id", "name", "synonyms"], record=False)
        for row in terms.to_pylist():
            names_of[row["id"]].update(map(_plain, [row["name"], *(row["synonyms"] or ())]))
    names_per_term = Counter(term for term, _ in {(term, _plain(name)) for term, name in tissues})

    def true_term(tissue: Tissue) -> str | None:
        if tissue.term is None:
            return None
        for candidate in tissue.term, tissue.term.replace("UBERON", "CL"):
            if _plain(tissue.name) in names_of.get(candidate, ()):
                return candidate
        is_undisputed = tissue.term not in names_of and names_per_term[tissue.term] == 1
        return tissue.term if is_undisputed else None

    tissues = [Tissue(true_term(tissue), tissue.name) for tissue in tissues]
    if doubtful := sorted(name for term, name in tissues if term is None):
        sources.note(
            f"{len(doubtful):,} tissues of {table.id} have a number that may be another term's,"
            f" and are found only by name: {some_of(doubtful)}"
        )
    return tissues


def _plain(text: str | None) -> str:
    """Spell a name or id for comparing: UBERON_1 is uberon:1, and bone_marrow is Bone marrow."""
    text = (text or "").strip().lower()
    text = re.sub(r"^([a-z]+)_(\d+)$", r"\1:\2", text)
    return re.sub(r"[\s_]+", "", text)


def _plain_names(names: Any) -> Any:
    return pc.replace_substring_regex(pc.utf8_lower(names), r"[\s_]+", "")


def _terms_called(terms: pa.Table, wanted: str) -> Index:
    """Find the terms with this id or name; failing that, this old id, or else this synonym."""
    keys = texts([wanted])
    has_id = among(pc.utf8_lower(terms["id"]), keys)
    rows = np.flatnonzero(has_id | among(_plain_names(terms["name"]), keys))
    for column in "alt_ids", "synonyms":
        if not len(rows):
            row, values = flattened(terms[column])
            rows = row[among(_plain_names(values), keys)]
    return rows


def _meanings(sources: Sources, wanted: str, descendants: bool) -> set[str]:
    """List the ids and names of the ontology terms that `wanted` is, or is above."""
    meanings: set[str] = set()
    columns = ["id", "name", "synonyms", "alt_ids", "all_children"]
    for table in _anatomies(sources):
        terms = sources.read(table, None, columns, record=False)
        rows = _terms_called(terms, wanted)
        if not len(rows):
            continue
        sources.record(table)
        if descendants:
            below = pc.list_flatten(terms["all_children"].take(rows))
            rows = np.union1d(rows, np.flatnonzero(among(terms["id"], below)))
        chosen = terms.take(rows)
        # A synonym may be loose, so it counts only if no term has it as its name.
        synonyms = _plain_names(pc.list_flatten(chosen["synonyms"]))
        synonyms = synonyms.filter(~among(synonyms, _plain_names(terms["name"])))
        words = concat([chosen["id"], pc.list_flatten(chosen["alt_ids"]), chosen["name"], synonyms])
        meanings.update(map(_plain, words.drop_null().to_pylist()))
    return meanings


def _matches(
    tissues: dict[LakeTable, list[Tissue]], meanings: set[str], within: bool = False
) -> list[Match]:
    """Find the tissues that have one of `meanings`; with `within`, the cell types in them too."""
    meanings = meanings - {""}
    matches = []
    for table, of_table in tissues.items():
        names = set()
        for term, name in of_table:
            terms = term.split(_WITHIN) if term and within else [term]
            if meanings.intersection(map(_plain, [*terms, name])):
                names.add(name)
        if names:
            matches.append(Match(table, sorted(names)))
    return matches


def _suggestion(tissues: dict[LakeTable, list[Tissue]], wanted: str) -> str:
    known = sorted({tissue.name for of_table in tissues.values() for tissue in of_table})
    near = [name for name in known if wanted and wanted in _plain(name)]
    near = near or difflib.get_close_matches(wanted, known, cutoff=_LEAST_LIKENESS)
    see_all = "`omicwb tissue --list` shows them all"
    return f"near it: {some_of(near)}; {see_all}" if near else see_all


def find(sources: Sources, name: str | int, descendants: bool) -> Match:
    """Find the one table that has a tissue, and its names for it."""
    wanted = _plain(str(name))
    if wanted.isdecimal():
        wanted = f"uberon:{int(wanted):07d}"
    tissues = {table: tissues_of(sources, table) for table in sources.need("expression")}
    matches = [] if descendants else _matches(tissues, {wanted})
    if not matches:
        meanings = _meanings(sources, wanted, descendants)
        matches = _matches(tissues, meanings | {wanted}, within=descendants)
        if matches and descendants and not meanings:
            raise InputError(
                f"no ontology in the lake has {name!r}, so its descendants are unknown; load"
                " Uberon or BTO with `omicwb lake load obo`, or leave out --descendants"
            )
    if matches:
        the_only([match.table for match in matches], f"the tissue {name!r}")
        return matches[0]
    remedy = _suggestion(tissues, wanted)
    below = set() if descendants else _meanings(sources, wanted, descendants=True)
    if parts := _matches(tissues, below, within=True):
        remedy = f"add --descendants for its parts: {some_of(parts[0].names)}"
    table_ids = some_of([table.id for table in tissues])
    raise InputError(f"no tissue of {table_ids} is {name!r}; {remedy}")
