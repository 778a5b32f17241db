"""Read several interaction tables as one network, with one type of id.

A walk looks up the ends of edges by key, and learns which stored ids are which nodes. One query
then selects, renames and merges the edges.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import (
    among,
    concat,
    distinct,
    in_any_case,
    mask,
    repeated,
    replaced,
    texts,
    whole,
)
from omicwb.biology.ids.mapping import Mapper
from omicwb.biology.interactions import edges, numbered
from omicwb.biology.interactions.edges import ENDS, KEY, TYPES, A, B
from omicwb.biology.interactions.node_ids import (
    NODE_TYPES,
    NodeIds,
    complexes_marked,
    ids_of_type,
    members,
)
from omicwb.biology.sources.options import check_choice
from omicwb.biology.sources.sql import Choice, Query, any_of, listed, rows_of, union, where
from omicwb.errors import UsageError, some_of
from omicwb.lake.engine.connections import literal
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables.keys import AnyCase, Stems

SIGNS = {"activation": 1, "inhibition": -1, "none": 0, "1": 1, "+1": 1, "-1": -1, "0": 0}


@dataclass
class _Table:
    """An interaction table, and what the walk has learned of it."""

    stored: LakeTable
    id_types: list[str]
    new_ids: list[pa.Table] = field(default_factory=list)
    """Each `old_id` that the network spells or types otherwise, with its `id` and `id_type`."""
    inner: list[str] = field(default_factory=list)
    """The stored ids whose edges are all wanted."""
    outer: list[str] = field(default_factory=list)
    """The stored ids whose edges to each other are wanted."""

    @property
    def sole_type(self) -> str | None:
        """The type of all its ids, if they have one. The columns of types are then not read."""
        return self.id_types[0] if len(self.id_types) == 1 else None


def _best_type(id_types: Any) -> str | None:
    return next((name for name in NODE_TYPES if name in id_types), None)


class Interactions:
    """The interaction tables of a species, and the part of them that a walk has reached."""

    def __init__(
        self,
        mapper: Mapper,
        min_score: float | None = None,
        sign: int | str | None = None,
        complexes: str = "keep",
    ) -> None:
        check_choice("complexes", complexes, ["keep", "expand", "drop"])
        if sign is not None:
            check_choice("sign", str(sign).lower(), list(SIGNS))
        self._sources = mapper.sources
        self._min_score = min_score
        self._sign = None if sign is None else SIGNS[str(sign).lower()]
        self._complexes = complexes
        stored = self._sources.need("interactions")
        self._tables = [_Table(table, self._types_of(table)) for table in stored]
        self._stored_types = {name for table in self._tables for name in table.id_types}
        self.id_type = self._choose_type(mapper)
        self._node_ids = NodeIds(mapper, self.id_type, complexes == "expand")
        self._sources.spellers.append(self.spellings)
        if min_score is not None:
            self._check_scales(min_score)

        self.allowed: pa.Array | None = None
        """If it is set, only edges with both ends among these nodes count."""
        self._inner, self._outer, self._seen = texts([]), texts([]), texts([])
        self._is_whole = False
        # Merging holds every edge's evidence in memory, and one table seldom needs it.
        self._needs_merging = len(self._tables) > 1
        self._left_out: dict[str, list[pa.Table]] = defaultdict(list)

    def _types_of(self, table: LakeTable) -> list[str]:
        types = table.properties.get("id_types")
        if types is None:
            types = {name for pair in self._sources.combinations(table, *TYPES) for name in pair}
            if types == {None}:
                types = spelling.detect(whole(self._sources.read(table, None, [A])[A]).unique())
        return sorted({spelling.type_name(name) for name in types if name})

    def _choose_type(self, mapper: Mapper) -> str:
        """Choose the type of the nodes, and check that each table can be mapped to it."""
        id_type = _best_type(self._stored_types) or min(self._stored_types, default="symbol")
        is_mixed = len(self._stored_types.intersection(NODE_TYPES)) > 1
        if is_mixed and "uniprot" in mapper.links.types:
            id_type = "uniprot"
        for table in self._tables:
            if main_type := _best_type(table.id_types):
                why = f"{table.stored.id} has {main_type} ids (choose tables with --table)"
                mapper.need_route(main_type, id_type, why)
        return id_type

    def _has_own_scale(self, table: LakeTable) -> bool:
        """Tell whether scores go beyond 1, as only those of a user's edge list or table may."""
        if table.provenance.get("loader", "sif") != "sif":
            return False
        scores = self._sources.read(table, None, ["score"])["score"]
        return bool(pc.any(pc.greater(pc.abs(scores), 1)).as_py())

    def _with_own_scale(self) -> list[str]:
        return [table.stored.id for table in self._tables if self._has_own_scale(table.stored)]

    def _check_scales(self, min_score: float) -> None:
        """Refuse one threshold for a table of 0 to 1 and a table of 0 to 1,000."""
        if math.isnan(min_score) or not (-1 <= min_score <= 1 or self._with_own_scale()):
            raise UsageError(
                f"the least score is {min_score:g}; scores run from 0 to 1, so 700 is 0.7"
            )
        self.check_comparable()

    def check_comparable(self) -> None:
        """Refuse to compare the scores of several tables, unless all run from 0 to 1."""
        if len(self._tables) > 1 and (scaled := self._with_own_scale()):
            raise UsageError(
                f"the scores of {some_of(scaled)} do not run from 0 to 1, and cannot be compared"
                " with another table's; choose one table with --table"
            )

    def spellings(self, ids: pa.Array) -> pa.Array:
        """Find how the tables spell those of `ids` that they have in any case."""
        at_either_end = [{end: AnyCase(ids)} for end in ENDS]
        found = [self._sources.read(table.stored, at_either_end, ENDS) for table in self._tables]
        return in_any_case(concat(rows[end] for rows in found for end in ENDS), ids)

    def gene_nodes(self, ids: pa.Array, source: str | None = None) -> pa.Table:
        """Find the nodes that keep a gene's id, as `NodeIds.gene_nodes` does."""
        return self._node_ids.gene_nodes(ids, source, self._stored_types)

    def include_around(self, nodes: pa.Array) -> pa.Array:
        """Include the edges with an end among `nodes`, and return the nodes at their other ends."""
        if self.allowed is not None:
            nodes = nodes.filter(among(nodes, self.allowed))
        self._inner = concat([self._inner, nodes])
        neighbours = []
        for table in self._tables:
            keys = self._keys(table, nodes)
            rows, ends = self._look_up(table, [{A: keys}, {B: keys}])
            stored_ids = _stored_ids(ends, nodes, keys)
            table.inner += stored_ids.to_pylist()
            rows = rows.filter(pc.not_equal(rows[A], rows[B]))
            for near, far in ENDS, ENDS[::-1]:
                partners = rows[far].filter(among(rows[near], stored_ids))
                neighbours.append(ends["id"].filter(among(ends["old_id"], partners)))
        reached = concat(neighbours).unique()
        return reached if self.allowed is None else reached.filter(among(reached, self.allowed))

    def include_among(self, nodes: pa.Array) -> None:
        """Include the edges with both ends among `nodes`."""
        self._outer = nodes
        for table in self._tables:
            keys = self._keys(table, nodes)
            _, ends = self._look_up(table, {A: keys, B: keys})
            table.outer = _stored_ids(ends, nodes, keys).to_pylist()

    def include_all(self) -> None:
        """Include every edge."""
        self._is_whole = True
        for table in self._tables:
            self._look_up(table, None)

    def all_pairs(self) -> tuple[pa.Array, pa.Table]:
        """List the nodes in order, and every edge as its `score` and their places, `a` and `b`.

        This holds far less than `include_all`, but knows only of the least score and `allowed`.
        """
        stored, ends = [], []
        for table in self._tables:
            query = Query()
            columns = [*ENDS, *TYPES, "score"]
            query.add("stored", self._select(query, table, columns, everything=True))
            pairs = numbered.StoredPairs(query, self._min_score)
            if unscored := pairs.count_unscored():
                self._sources.note(
                    f"{unscored:,} edges of {table.stored.id} have no score, and are left out"
                )
            rows = pairs.ends()
            rows = self._node_ids.renamed(table.stored.id, replaced(rows, old_id=rows["id"]))
            if self.allowed is not None:
                rows = rows.filter(among(rows["id"], self.allowed))
            stored.append(pairs)
            ends.append(distinct(rows, "old_id", "id"))
        nodes = concat(rows["id"] for rows in ends).unique().sort()
        tables = [pairs.numbered(rows, nodes) for pairs, rows in zip(stored, ends, strict=True)]
        return nodes, pa.concat_tables(tables)

    def _keys(self, table: _Table, nodes: pa.Array) -> AnyCase:
        """Make the keys that find some nodes in a table."""
        ids = self._node_ids.stored_as(nodes, table.id_types)
        if self._complexes == "expand" and {"complex", "symbol"}.intersection(table.id_types):
            ends = complexes_marked(self._ends(table, self._read(table, None, [])))
            complexes = ids_of_type(ends, "complex")
            place, member = members(complexes)
            ids = concat([ids, complexes.take(place[among(pc.ascii_upper(member), ids)])])
        return Stems(ids) if "uniprot" in table.id_types else AnyCase(ids)

    def _read(self, table: _Table, keys: Any, columns: list[str]) -> pa.Table:
        types = () if table.sole_type else TYPES
        return self._sources.read(table.stored, keys, [*ENDS, *types, *columns])

    def _ends(self, table: _Table, rows: pa.Table) -> pa.Table:
        """List each `id` and `id_type` at an end of some stored edges."""
        if table.sole_type:
            ids = concat(rows[end].unique() for end in ENDS).unique()
            return pa.table({"id": ids, "id_type": repeated(table.sole_type, len(ids))})
        ids = concat(rows[end] for end in ENDS)
        types = concat(rows[name] for name in TYPES).fill_null(self.id_type)
        return distinct(pa.table({"id": ids, "id_type": types}), "id", "id_type")

    def _look_up(self, table: _Table, keys: Any) -> tuple[pa.Table, pa.Table]:
        """Look up the edges that count, and the node that each `old_id` at their ends is."""
        rows = self._filtered(table, self._read(table, keys, ["directed", "sign", "score"]))
        ends = self._ends(table, rows)
        ends = replaced(ends, old_id=ends["id"], old_type=ends["id_type"])
        if self._complexes != "keep":
            ends = complexes_marked(ends)
        if self._complexes == "drop":
            complexes = ids_of_type(ends, "complex")
            has_complex = among(rows[A], complexes) | among(rows[B], complexes)
            self._leave_out(rows.filter(has_complex), f"of {table.stored.id} have a complex")
            rows = rows.filter(~has_complex)
        ends = self._node_ids.renamed(table.stored.id, ends)
        edges.check_growth(rows, whole(ends["old_id"]))

        is_changed = mask(pc.not_equal(ends["id"], ends["old_id"]))
        is_changed |= mask(pc.not_equal(ends["id_type"], ends["old_type"]))
        changed = ends.filter(among(ends["old_id"], ends["old_id"].filter(is_changed)))
        if len(changed):
            table.new_ids.append(changed.select(["old_id", "id", "id_type"]))
        self._needs_merging = self._needs_merging or bool(changed) or edges.need_merging(rows)
        self._seen = concat([self._seen, ends["id"]])
        return rows, ends

    def _filtered(self, table: _Table, rows: pa.Table) -> pa.Table:
        """Keep the edges of the wanted sign and score, as `_tests` does in SQL."""
        directed, sign = rows["directed"].fill_null(False), rows["sign"].fill_null(0)
        rows = replaced(rows, directed=directed, sign=sign)
        if self._sign is not None:
            rows = rows.filter(pc.equal(rows["sign"], self._sign))
        if self._min_score is not None:
            unscored = rows.filter(rows["score"].is_null())
            self._leave_out(unscored, f"of {table.stored.id} have no score")
            rows = rows.filter(pc.greater_equal(rows["score"], self._min_score))
        return rows

    def _leave_out(self, rows: pa.Table, why: str) -> None:
        self._left_out[why].append(rows.select(KEY))

    def tell_of_losses(self) -> None:
        """Note the edges that the walk left out, and the ids that did not map one to one."""
        for why, lost in self._left_out.items():
            if count := len(distinct(pa.concat_tables(lost), *KEY)):
                self._sources.note(f"{count:,} edges {why}, and are left out")
        for remark, ids in self._node_ids.remarks.items():
            if ids:
                self._sources.note(f"{len(ids):,} ids {remark}")

    def add_edges(self, query: Query, columns: list[str]) -> str:
        """Add the steps that select and merge the included edges. Return the last one."""
        steps = []
        for number, table in enumerate(self._tables, 1):
            step = query.add(f"table_{number}", self._select(query, table, columns, self._is_whole))
            if table.new_ids:
                new_ids = distinct(pa.concat_tables(table.new_ids), "old_id", "id")
                step = edges.add_renamed(query, step, new_ids)
            steps.append(step)
        tests = self._tests(query)
        every_table = union(f"FROM {step}" for step in steps)
        step = query.add("edges", f"SELECT * FROM ({every_table}){where(tests)}")
        return edges.add_merged(query, step, columns) if self._needs_merging else step

    def _select(self, query: Query, table: _Table, columns: list[str], everything: bool) -> str:
        """Write the SELECT of one table's edges: all, or those with the walk's stored ids."""
        choices: list[Choice] | None = None
        if not everything:
            choices = [{end: table.inner} for end in ENDS if table.inner]
            if table.outer or not choices:
                choices.append(dict.fromkeys(ENDS, table.outer))
        constants = {"tables": literal([table.stored.id])}
        defaults = {"directed": "false", "sign": "0::TINYINT"}
        if table.sole_type:
            constants |= dict.fromkeys(TYPES, literal(table.sole_type))
        else:
            defaults |= dict.fromkeys(TYPES, literal(self.id_type))
        computed = {name: f"coalesce({name}, {value})" for name, value in defaults.items()}
        computed |= constants
        outputs = [f"{computed[name]} AS {name}" if name in computed else name for name in columns]
        read = [name for name in columns if name not in constants]
        stored = query.select(self._sources, table.stored, read, choices)
        return f"SELECT {', '.join(outputs)}\n    FROM ({stored})"

    def _tests(self, query: Query) -> list[str]:
        """Write the tests that an edge must pass once its ends are nodes."""
        tests = []
        if self._sign is not None:
            tests.append(f"sign = {self._sign:d}")
        if self._min_score is not None:
            tests.append(edges.reaches(self._min_score))
        if self._complexes == "drop":
            tests += [f"{name} != 'complex'" for name in TYPES]
        if self.allowed is not None:
            allowed = self._seen.filter(among(self._seen, self.allowed)).unique()
            step = query.add("expressed", rows_of(pa.table({"id": allowed})))
            tests += [f"{end} COLLATE C IN (FROM {step})" for end in ENDS]
        # A stored id may be several nodes, of which the walk has reached only some.
        if not self._is_whole and any(table.new_ids for table in self._tables):
            inner, outer = listed(self._inner.to_pylist()), listed(self._outer.to_pylist())
            reached = [f"{end} COLLATE C IN {inner}" for end in ENDS if len(self._inner)]
            if len(self._outer):
                reached.append(" AND ".join(f"{end} COLLATE C IN {outer}" for end in ENDS))
            tests.append(any_of(reached))
        return tests


def _stored_ids(ends: pa.Table, nodes: pa.Array, keys: AnyCase) -> pa.Array:
    """List the stored ids that are some of `nodes`, and whose edges `keys` have found."""
    ids = whole(ends["old_id"].filter(among(ends["id"], nodes))).unique()
    capitals, wanted = pc.ascii_upper(ids), pc.ascii_upper(keys.keys)
    is_found = among(capitals, wanted)
    if isinstance(keys, Stems):
        is_found |= among(pc.replace_substring_regex(capitals, "-.*", ""), wanted)
    return ids.filter(is_found)
