"""The columns that hold ids, and how they spell them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine.syntax import Node, Scope
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables import key_ranges, lookup

FEW_ROWS = 1 << 18  # whose ids take no time to read

# Besides a layout's `ids`, by which rows are found fast, these hold ids in what loaders write.
_LOADED = {
    *("id", "from_id", "to_id", "interactor_a_id", "interactor_b_id", "molecule_id", "go_id"),
    *("snp_id", "entity_id"),
    *("symbol", "isoform", "molecule_name", "tissue_id", "tissue_name", "alt_ids", "replaced_by"),
    *("direct_parents", "all_parents", "direct_children", "all_children"),
}
_TISSUE = ["tissue_id", "tissue_name"]

Spellings = dict[str, list[set[str]]]
"""For each text, its other spellings in each table."""


def holds_ids(table: LakeTable, column: str) -> bool:
    if column in table.layout.ids:
        return True
    loaded = column in _LOADED and bool(table.role or table.kind == "jsonl")
    return loaded and table.schema.field(column).type in (pa.string(), pa.list_(pa.string()))


def has_ids(table: LakeTable) -> bool:
    return any(holds_ids(table, column) for column in table.schema.names)


class Stored(NamedTuple):
    """A column of a lake table, and the place in a FROM that names the table."""

    table: LakeTable
    column: str
    scope: Scope
    source: Node
    is_whole: bool = True
    """False once a function may have cut its values, or added to them."""

    @property
    def is_list(self) -> bool:
        return bool(pa.types.is_list(self.table.schema.field(self.column).type))

    @property
    def is_lower(self) -> bool:
        """Whether it is in a registered folder that has its ids in lower case, as Sherlock's do."""
        return self.column in self.table.properties.get("lower_case", ())

    def _partitions(self) -> list[dict[str, Any]]:
        """The query's filters that the manifest decides, such as those on an id's type or taxon."""
        table = self.table
        spans = [file.part.properties.get("ranges", {}) for file in table.parts()]

        def is_decided(name: str) -> bool:
            is_constant = all(len({*span.get(name, (0, 1))}) == 1 for span in spans)
            return not holds_ids(table, name) and (name in table.layout.partition or is_constant)

        choices = self.scope.needs(self.source, list(table.schema))
        return [{name: wanted for name, wanted in x if is_decided(name)} for x in choices]

    def _pieces(self, where: list[dict[str, Any]]) -> list[lookup.Piece]:
        try:
            return lookup.plan(self.table, lookup.tests_of(self.table, where, fold=True))
        except UsageError:  # a number that its column cannot hold
            return lookup.plan(self.table, [[]])

    def _alike(self, texts: Collection[str]) -> list[lookup.Piece]:
        is_searchable = texts and self.column in self.table.layout.ids
        wanted = {self.column: sorted(texts)} if is_searchable else {}
        return self._pieces([where | wanted for where in self._partitions()])

    def _read(self, pieces: list[lookup.Piece]) -> Iterator[Any]:
        table, column = self.table, self.column
        if table.kind == "jsonl":
            found = iter(table.batches([column]))
        else:
            found = lookup.read(table, pieces, table.select([column]))
        return (pc.list_flatten(rows[0]) if self.is_list else rows[0] for rows in found)

    def values(self, like: Collection[str] = ()) -> Iterator[Any]:
        """Read the ids in the partitions that the query asks for: all, or at least those `like`."""
        if self.column in _TISSUE and (tissues := self.table.properties.get("tissues")):
            names = [tissue[_TISSUE.index(self.column)] or "" for tissue in tissues]
            return iter([frames.array(names, pa.string())])
        return self._read(self._alike(like))

    def filtered(self) -> Iterator[Any]:
        """Read the column, but for rows that the query's filters drop in any letter case."""
        keys = [x for x in self.table.schema if x.name in self.table.layout.ids or x.type != "utf8"]
        return self._read(self._pieces(list(map(dict, self.scope.needs(self.source, keys)))))

    def neighbours(self, like: Collection[str]) -> list["Stored"]:
        """The table's other id columns, where a search for some texts reads little more."""
        others = [self._replace(column=x) for x in self.table.layout.ids if x != self.column]
        most = max(FEW_ROWS, 2 * lookup.size(self._alike(like)))
        return [other for other in others if lookup.size(other._alike(like)) <= most]


class Finder:
    """Looks texts up for one query. It remembers, as `a = 'x' OR b = 'x'` asks twice."""

    def __init__(self) -> None:
        self._known: dict[tuple[Any, ...], set[str]] = {}

    def _alike(self, column: Stored, texts: set[str]) -> set[str]:
        """Find the ids that equal a text in any case, stopping once all are found as typed."""
        key = id(column.source), column.table.key, column.column, frozenset(texts)
        if key not in self._known:
            wanted, found = frames.array(list(map(key_ranges.fold, texts)), pa.string()), set[str]()
            for ids in column.values(texts) if texts else ():
                found.update(ids.filter(pc.is_in(pc.ascii_upper(ids), wanted)).unique().to_pylist())
                if texts <= found:
                    break
            self._known[key] = found
        return self._known[key]

    def misspelled(self, columns: list[Stored], texts: Iterable[str]) -> Spellings:
        """Find the texts that some columns have in another letter case, and none has as typed."""
        lettered = {text for text in texts if text.lower() != text.upper()}
        found: Spellings = defaultdict(list)
        for is_lower in False, True:  # `tp53` in Sherlock's tables is the `TP53` of ours
            group, missing = [x for x in columns if x.is_lower == is_lower], set(lettered)
            stored: dict[str, dict[Any, set[str]]] = defaultdict(lambda: defaultdict(set))
            for column in group:
                alike = self._alike(column, missing)
                missing -= alike
                for spelling in alike:
                    stored[key_ranges.fold(spelling)][column.table.key].add(spelling)
            missing = {text for text in missing if key_ranges.fold(text) in stored}
            # In a network, `dl` may be only ever a source, and is no typo for the target `Dl`.
            for other in (y for x in group if missing for y in x.neighbours(missing)):
                missing -= self._alike(other, missing)
            for text in missing:
                found[text] += stored[key_ranges.fold(text)].values()
        return dict(found)
