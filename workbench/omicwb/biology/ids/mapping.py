"""Map ids within one species, for a user or for another analysis."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import Index, numbers, replaced, texts, whole
from omicwb.biology.ids import lists, mapping_sql
from omicwb.biology.ids.links import Links
from omicwb.biology.ids.search import Search
from omicwb.biology.sources.sql import Query
from omicwb.biology.sources.tables import Sources
from omicwb.errors import InputError, UsageError, some_of
from omicwb.lake.stored import LakeTable

_MOST_TYPES_LISTED = 200


class Mapped(NamedTuple):
    """Ids that were mapped by key, and the means to write that as SQL."""

    rows: pa.Table
    """The columns of `map_ids` and `row`, with at least one row for each id, in their order."""
    add_outputs: Callable[[Query, str], str]
    """Adds steps, named with a prefix, for each input's `number`, `output` and `via`."""


class Converted(NamedTuple):
    """The ids that some others map to for certain."""

    place: Index
    """For each of `ids`, the place of the id that maps to it."""
    ids: pa.Array


def certain(rows: pa.Table) -> pa.Table:
    """Keep the mapped rows that have an output, and are not ambiguous."""
    is_certain = pc.and_(rows["output"].is_valid(), pc.not_equal(rows["status"], "ambiguous"))
    return rows.filter(is_certain)


def only_unique(rows: pa.Table) -> pa.Table:
    """Keep one row for each input, with no output where it has several."""
    row = numbers(rows["row"])
    has_several = np.bincount(row)[row] > 1
    blanked = {name: pc.if_else(has_several, None, rows[name]) for name in ("output", "via")}
    return replaced(rows, **blanked).filter(np.diff(row, prepend=-1) > 0)


class Mapper:
    """Maps ids within one species; with `only_reviewed`, through Swiss-Prot alone."""

    def __init__(self, sources: Sources, only_reviewed: bool = False) -> None:
        self.sources = sources
        self.links = Links(sources, only_reviewed)

    def checked(self, option: str, name: str) -> str:
        """Return the lake's own name for the id type in `--option`, or refuse it."""
        id_type = spelling.type_name(name)
        self.sources.need("mapping")
        if id_type not in self.links.types:
            raise UsageError(
                f"--{option} is {name!r}, which the lake's mapping tables do not have;"
                f" use one of {some_of(self.links.types, _MOST_TYPES_LISTED)}"
            )
        return id_type

    def search(self, ids: Any, to: str, source: str | None = None, trust: bool = False) -> Mapped:
        """Map ids. With `trust`, one that has the type `to` needs no table to vouch for it."""
        search = Search(self.links, whole(ids), to, source, trust)

        def add_outputs(query: Query, prefix: str) -> str:
            return mapping_sql.add_outputs(query, prefix, search)

        return Mapped(search.result(), add_outputs)

    def map(self, ids: Any, to: str, source: str | None = None, trust: bool = False) -> pa.Table:
        """Map ids as `search` does, and return only the rows."""
        return self.search(ids, to, source, trust).rows

    def convert(self, ids: Any, to: str, source: str | None = None) -> Converted:
        """Map ids with no guesses, and leave out those that do not map."""
        rows = certain(self.map(ids, to, source, trust=True))
        return Converted(numbers(rows["row"]), whole(rows["output"]))

    def old_names(self, symbols: pa.Array) -> Converted:
        """Find the names that an older table may have for symbols, and that mean no other gene."""
        names = self.links.follow("symbol", "synonym", symbols)
        names = names.filter(names["output"].is_valid())
        place, meant = self.convert(names["output"], "symbol", "symbol")
        names = names.take(place)
        names = names.filter(pc.equal(meant, symbols.take(names["row"])))
        return Converted(numbers(names["row"]), whole(names["output"]))

    def known(self, words: Sequence[str]) -> dict[str, bool]:
        """Find the words that the lake has as names, each with whether it has it as written."""
        names = texts(words)
        official = set(self.links.spellings("symbol", names).to_pylist())
        official.update(*self.sources.spellings(names).values())
        aliases = self.links.spellings("synonym", names).to_pylist()
        capitals = {name.upper() for name in official.union(aliases)}
        return {word: word in official for word in words if word.upper() in capitals}

    def given(self, ids: Any, column: str | None = None) -> pa.Array:
        """Read a user's ids, in any of their forms. `column` has them in a file or a table."""
        table = ids.table if isinstance(ids, lists.IdColumn) else ids
        if isinstance(table, LakeTable):
            self.sources.record(table)
        return lists.given(ids, self.known, column)

    def resolve(self, ids: pa.Array, to: str, source: str | None, what: str = "ids") -> pa.Table:
        """Map a user's list for an analysis, and tell of the ids that are left out."""
        source = source and spelling.type_name(source)
        if source and source != to:
            self.checked("from", source)
        rows = self.map(ids, to, source, trust=True)
        causes = {
            "unmapped": f"map to no {to} id",
            "ambiguous": "could be any of several genes",
            "date": "are symbols that a spreadsheet made dates of",
        }
        for status, cause in causes.items():
            if lost := rows["input"].filter(pc.equal(rows["status"], status)).unique().to_pylist():
                if status == "unmapped" and not self.links.types:
                    cause += ", as the lake has no mapping table"
                self.sources.note(f"{len(lost):,} of the {what} {cause}: {some_of(lost)}")
        return rows

    def need_route(self, source: str, to: str, why: str) -> None:
        """Refuse to go on if the lake cannot map one type to another."""
        if source != to and not self.links.routes(source, to):
            raise InputError(
                f"{why}, and the lake cannot map {source} to {to}; load a mapping table with"
                " `omicwb lake load uniprot-idmapping`"
            )
