"""Know which columns hold ids, and find how they spell them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine.syntax import Node, Scope
from omicwb.lake.sql import pruning
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables import key_ranges, lookup

FEW_ROWS = 1 << 18  # whose ids take no time to read

# Besides a layout's `ids`, by which rows are found fast, these hold ids in what loaders write.
_LOADED = {
    *("id", "from_id", "to_id", "interactor_a_id", "interactor_b_id", "molecule_id", "go_id"),
    *("snp_id", "entity_id", "symbol", "isoform", "molecule_name", "tissue_id", "tissue_name"),
    *("alt_ids", "replaced_by", "direct_parents", "all_parents", "direct_children", "all_children"),
    "member",
}
_TISSUE_FIELDS = {"tissue_id": 0, "tissue_name": 1}  # of each entry in the property `tissues`

Spellings = dict[str, list[set[str]]]
"""For each text, its other spellings in each table."""


def holds_ids(table: LakeTable, column: str) -> bool:
    """Tell whether a column holds ids, which users may type in any letter case."""
    if column in table.layout.ids:
        return True
    is_loaded = column in _LOADED and bool(table.role or table.kind == "jsonl")
    return is_loaded and table.schema.field(column).type in (pa.string(), pa.list_(pa.string()))


def has_ids(table: LakeTable) -> bool:
    """Tell whether any column of a table holds ids."""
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
    def identity(self) -> tuple[Any, ...]:
        """A hashable stand-in."""
        return id(self.source), self.table.key, self.column, self.is_whole

    @property
    def type(self) -> pa.DataType:
        """The column's Arrow type."""
        return self.table.schema.field(self.column).type

    @property
    def is_lower(self) -> bool:
        """Whether it is in a registered folder that has its ids in lower case, as Sherlock's do."""
        return self.column in self.table.properties.get("lower_case", ())

    def _is_partition(self, column: str) -> bool:
        """Tell whether the manifest alone decides a filter on a column, such as an id's type."""
        table = self.table
        if holds_ids(table, column):
            return False
        parts = (file.part for file in table.parts())
        return column in table.layout.partition or all(
            key_ranges.is_single_valued(part, column) for part in parts
        )

    def _pieces(self, where: list[dict[str, Any]]) -> list[lookup.Piece]:
        try:
            return lookup.plan(self.table, lookup.tests_of(self.table, where, fold=True))
        except UsageError:  # a number that its column cannot hold
            return lookup.plan(self.table, [[]])

    def _pieces_like(self, texts: Collection[str]) -> list[lookup.Piece]:
        """Plan to read the partitions that the query asks for, or only where they have `texts`."""
        where = []
        for choice in pruning.needed_at(self.scope, self.source, self.table.schema):
            tests = {column: wanted for column, wanted in choice if self._is_partition(column)}
            if texts and self.column in self.table.layout.ids:
                tests[self.column] = sorted(texts)
            where.append(tests)
        return self._pieces(where)

    def _read(self, pieces: list[lookup.Piece]) -> Iterator[Any]:
        if self.table.kind == "jsonl":
            batches = iter(self.table.batches([self.column]))
        else:
            batches = lookup.read(self.table, pieces, self.table.select([self.column]))
        for rows in batches:
            yield pc.list_flatten(rows[0]) if pa.types.is_list(self.type) else rows[0]

    def values(self, like: Collection[str] = ()) -> Iterator[Any]:
        """Read the ids in the partitions that the query asks for: all, or at least those `like`."""
        if self.column in _TISSUE_FIELDS and (tissues := self.table.properties.get("tissues")):
            names = [tissue[_TISSUE_FIELDS[self.column]] or "" for tissue in tissues]
            return iter([frames.array(names, pa.string())])
        return self._read(self._pieces_like(like))

    def filtered(self) -> Iterator[Any]:
        """Read the column, but for rows that the query's filters drop in any letter case."""
        ids = self.table.layout.ids
        keys = [key for key in self.table.schema if key.name in ids or key.type != pa.string()]
        choices = pruning.needed_at(self.scope, self.source, keys)
        return self._read(self._pieces([dict(choice) for choice in choices]))

    def neighbours(self, like: Collection[str]) -> list["Stored"]:
        """List the table's other id columns, where a search for some texts reads little more."""
        names = [name for name in self.table.layout.ids if name != self.column]
        others = [self._replace(column=name) for name in names]
        most = max(FEW_ROWS, 2 * lookup.size(self._pieces_like(like))) if others else 0
        return [other for other in others if lookup.size(other._pieces_like(like)) <= most]


class Finder:
    """Looks texts up for one query. It remembers, as `a = 'x' OR b = 'x'` asks twice."""

    def __init__(self) -> None:
        self._known: dict[tuple[Any, ...], set[str]] = {}

    def _spellings(self, column: Stored, texts: set[str]) -> set[str]:
        """Find the ids that equal a text in any case, stopping once all are found as typed."""
        key = column.identity, frozenset(texts)
        if texts and key not in self._known:
            wanted = frames.array(list(map(key_ranges.fold, texts)), pa.string())
            spellings: set[str] = set()
            for ids in column.values(texts):
                alike = ids.filter(pc.is_in(pc.ascii_upper(ids), wanted))
                spellings.update(alike.unique().to_pylist())
                if texts <= spellings:
                    break
            self._known[key] = spellings
        return self._known.get(key, set())

    def _misspelled_in(self, columns: list[Stored], texts: set[str]) -> Spellings:
        by_capitals: dict[str, dict[Any, set[str]]] = defaultdict(lambda: defaultdict(set))
        missing = set(texts)
        for column in columns:
            spellings = self._spellings(column, missing)
            missing -= spellings
            for spelling in spellings:
                by_capitals[key_ranges.fold(spelling)][column.table.key].add(spelling)
        missing = {text for text in missing if key_ranges.fold(text) in by_capitals}
        # In a network, `dl` may be only ever a source, and is no typo for the target `Dl`.
        for column in columns:
            for neighbour in column.neighbours(missing) if missing else ():
                missing -= self._spellings(neighbour, missing)
        return {text: list(by_capitals[key_ranges.fold(text)].values()) for text in missing}

    def misspelled(self, columns: list[Stored], texts: Iterable[str]) -> Spellings:
        """Find the texts that some columns have in another letter case, and none has as typed."""
        lettered = {text for text in texts if text.lower() != text.upper()}
        misspelled: Spellings = {}
        for is_lower in False, True:  # `tp53` in Sherlock's tables is the `TP53` of ours
            alike = [column for column in columns if column.is_lower == is_lower]
            for text, spellings in self._misspelled_in(alike, lettered).items():
                misspelled.setdefault(text, []).extend(spellings)
        return misspelled
