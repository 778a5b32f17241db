"""Read a user's gene sets, and find the member that each of some ids is."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import in_any_case, replaced, texts, whole
from omicwb.biology.enrichment import inputs
from omicwb.biology.ids import lists
from omicwb.biology.ids.mapping import Mapper
from omicwb.biology.sources.sql import Query, rows_of
from omicwb.biology.sources.tables import Sources
from omicwb.errors import InputError, UsageError, some_of
from omicwb.lake.arrow import frames
from omicwb.lake.catalog.tables import MissingTableError
from omicwb.lake.loaders.databases.gene_sets import read_gmt
from omicwb.lake.loaders.loader import Options
from omicwb.lake.readers.tabular import locate, text

_COLUMNS = ["term", "description", "member"]
_SETS = """
    -- A member is counted without its version.
    SELECT DISTINCT term, coalesce(bare, member) AS member
    FROM as_given LEFT JOIN respelled ON written = member COLLATE C
    WHERE term NOTNULL AND coalesce(bare, member) != ''
"""
_TERMS = "SELECT term, min(description) AS description FROM as_given GROUP BY term"


def _commonest_type(ids: pa.Array) -> str:
    places = spelling.detect(ids)
    return max(places, key=lambda id_type: len(places[id_type]), default="symbol")


def _read(sets: Any) -> pa.Table:
    """Read a GMT file, a mapping of names to members, or a frame, as the `_COLUMNS`."""
    if inputs.is_path(sets):
        source, options = locate(sets)
        cells = read_gmt(source, Options(sheet=options.sheet))
        text.refuse(source.name, cells.faults)
        return cells.columns
    if isinstance(sets, Mapping):
        members = {str(term): lists.given(ids, lambda _: {}) for term, ids in sets.items()}
        terms = [term for term, ids in members.items() for _ in ids]
        flat = [member for ids in members.values() for member in ids.to_pylist()]
        sets = pa.table({"term": texts(terms), "member": texts(flat)})
    rows = frames.to_table(sets)
    if not {"term", "member"} <= set(rows.column_names):
        raise UsageError("a table of gene sets needs the columns term and member")
    if "description" not in rows.column_names:
        rows = replaced(rows, description=pa.nulls(len(rows)))
    return pa.table({name: lists.given(rows[name], lambda _: {}) for name in _COLUMNS})


class GeneSets:
    """Gene sets, whose `query` has the steps `sets` (term, member) and `terms`."""

    def __init__(self, sources: Sources, sets: Any) -> None:
        self._sources = sources
        self.query = Query()
        self.inputs: dict[str, Any] = {}
        self._given: dict[str, pa.Table] = {}
        if (table := inputs.lake_table(sources, sets)) is None:
            self._given["as_given"] = rows = _read(sets)
            self.inputs["sets"] = inputs.fingerprint(sets, rows)
        else:
            if not {"term", "member"} <= set(table.schema.names):
                raise UsageError(f"{table.id} has no gene sets, in columns term and member")
            sources.taxon = sources.taxon or table.taxon
            self.query.add("as_given", self.query.select(sources, table, _COLUMNS))
            rows = sources.read(table, None, ["member"])
        counts = whole(rows["member"]).drop_null().value_counts()
        written = counts.field("values")
        bare = spelling.bare(written)
        respelled = pa.table({"written": written, "bare": bare}).filter(pc.not_equal(written, bare))
        self.query.add("respelled", rows_of(respelled))
        self.query.add("sets", _SETS)
        self.query.add("terms", _TERMS)
        self._memberships = Counter[str]()
        for member, count in zip(bare.to_pylist(), counts.field("counts").to_pylist(), strict=True):
            self._memberships[member] += count
        del self._memberships[""]
        if not self._memberships:
            raise InputError("the gene sets have no members")
        self.members = texts(self._memberships)
        self._id_type = _commonest_type(self.members)
        sources.spellers.append(lambda names: in_any_case(self.members, names))

    def run(self, select: str) -> pa.Table:
        """Run the query that ends with `select`."""
        return self.query.run(select, **self._given)

    def text(self, select: str) -> str:
        """Write that query, with any sets that are not in the lake spelled out."""
        query = Query()
        for name, rows in self._given.items():
            query.add(name, rows_of(rows))
        query.extend(self.query)
        return query.text(select)

    def _mapper(self, is_needed: bool = False) -> Mapper | None:
        """Open the lake's mapping, if it has one. Ids of the sets' own type can do without."""
        sources = self._sources
        try:
            return Mapper(sources) if sources.has_lake and sources.of("mapping") else None
        except (MissingTableError, UsageError) as error:
            if is_needed:
                raise
            sources.note(f"no id is looked up under another name, as {error}")
            return None

    def given(self, ids: Any) -> pa.Array:
        """Read a user's list of ids, in any of its forms."""

        def known(words: Any) -> dict[str, bool]:
            mapper = self._mapper()
            members = {member.upper() for member in self._memberships}
            ours = {x: x in self._memberships for x in words if x.upper() in members}
            return (mapper.known(words) if mapper else {}) | ours

        return lists.given(ids, known)

    def _mapped(self, mapper: Mapper, ids: list[str], source: str | None) -> dict[str, str]:
        """Map ids to the sets' type. Of several outputs, the one in the most sets is taken."""
        place, found = mapper.convert(texts(ids), self._id_type, source)
        outputs = defaultdict(set)
        for at, output in zip(place.tolist(), found.to_pylist(), strict=True):
            outputs[ids[at]].add(output)
        if several := [x for x in outputs if len(outputs[x] & self._memberships.keys()) > 1]:
            self._sources.note(
                f"{len(several):,} ids map to several members, and each counts as the one in the"
                f" most sets: {some_of(several)}"
            )
        return {x: max(sorted(outputs[x]), key=self._memberships.__getitem__) for x in outputs}

    def _in_other_case(self, ids: list[str]) -> dict[str, str]:
        """Match each id to the one member, if any, that differs from it only by case."""
        spellings = defaultdict(list)
        for member in self._memberships:
            spellings[member.upper()].append(member)
        fitting = {x: spellings[x.upper()] for x in ids}
        return {x: fit[0] for x, fit in fitting.items() if len(fit) == 1}

    def spelled(self, ids: pa.Array, source: str | None, what: str) -> pa.Array:
        """Write each id as the sets would, or as null if it does not map to their type."""
        bare = spelling.bare(ids)
        names = sorted(set(bare.to_pylist()) - {""})
        source = source and spelling.type_name(source)
        id_type = source or _commonest_type(texts(names))
        mapper = self._mapper(is_needed=id_type != self._id_type)
        if mapper and source and source != self._id_type:
            mapper.checked("from", source)
        if id_type == self._id_type:
            members = {x: x for x in names}
            others = [x for x in names if x not in self._memberships]
            renamed = self._mapped(mapper, others, source) if mapper and others else {}
            renamed = {x: new for x, new in renamed.items() if new in self._memberships}
            renamed = self._in_other_case(others) | renamed
            # Two names that are both given, such as Dl and dl, are two genes.
            renamed = {x: new for x, new in renamed.items() if new not in members}
            if renamed:
                changes = [f"{old} as {new}" for old, new in sorted(renamed.items())]
                self._sources.note(
                    f"{len(renamed):,} of the {what} are in the sets under another name or letter"
                    f" case: {some_of(changes)}"
                )
            members |= renamed
        elif mapper is None:
            raise InputError(
                f"the {what} are of the type {id_type}, and the sets' members of {self._id_type};"
                " give sets of that type, or a --lake with a mapping table"
            )
        else:
            members = self._mapped(mapper, names, source)
            if lost := [x for x in names if x not in members]:
                self._sources.note(
                    f"{len(lost):,} of the {len(names):,} {what} map to no one gene's"
                    f" {self._id_type} id, and are left out: {some_of(lost)}"
                )
        return texts(map(members.get, bare.to_pylist()))
