"""Choose the tables that an analysis reads, look up their rows, and record what was used."""

import json
import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.sources.options import MOST_LISTED, Names, Place, check_count
from omicwb.biology.sources.sherlock import dialect_of
from omicwb.biology.spelling import SECONDARY
from omicwb.errors import InputError, UsageError, as_list, some_of
from omicwb.lake.arrow import frames
from omicwb.lake.facade import Lake
from omicwb.lake.loaders.schemas import SCHEMAS
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables.keys import PLACE
from omicwb.lake.tables.row_groups import read_groups


class _Role(NamedTuple):
    """A kind of table that analyses read."""

    columns: str
    """The columns by which it is known if no loader wrote it."""
    loaders: str
    is_fetched: bool = True
    """Whether `lake fetch human` gets one."""


_ROLES = {
    "mapping": _Role("from_id_type to_id_type from_id to_id", "uniprot-idmapping"),
    "orthologs": _Role("from_id to_id from_tax_id to_tax_id", "oma", is_fetched=False),
    "interactions": _Role(
        "interactor_a_id interactor_b_id", "omnipath, string-links, mitab or sif"
    ),
    "expression": _Role("molecule_id tissue_name score", "bgee, hpa or tissues"),
    "ontology": _Role("id name all_parents all_children", "obo"),
    "go_annotations": _Role("id go_id negated", "gaf"),
    "gene_sets": _Role("term member", "gmt", is_fetched=False),
    "variants": _Role("chr location snp_id reference alt", "dbsnp", is_fetched=False),
    "genome": _Role("chr start stop sequence", "genome", is_fetched=False),
}
_TAXON_COLUMNS = "tax_id", "interactor_a_tax_id", "interactor_b_tax_id"
CHOOSE_TAXON = "choose one with --taxon"
_CHOOSE_TABLES = "choose tables with --table"


def _role(table: LakeTable) -> str | None:
    """Tell a table's role. One that was saved or registered is known by its columns."""
    if table.role or table.kind != "table":
        return table.role if table.role in _ROLES else None
    names = {column["name"] for column in table.manifest.columns}
    fitting = (name for name, role in _ROLES.items() if names.issuperset(role.columns.split()))
    return dialect_of(table).role or next(fitting, None)


def stated_taxa(table: LakeTable) -> set[int]:
    """Find the species that a table states. If it has several, only some may be found."""
    if table.taxon is not None:
        return {table.taxon}
    taxa: list[Any] = []
    for file in table.parts():
        ranges = file.part.properties.get("ranges", {})
        constants = file.part.properties.get("constants", {})
        for name in _TAXON_COLUMNS:
            taxa += ranges.get(name) or [constants.get(name)]
    return {int(taxon) for taxon in taxa if taxon is not None}


def columns_sql(table: LakeTable, columns: Sequence[str]) -> str:
    """Write SQL for columns of a table as our loaders name and type them. One it lacks is null."""
    dialect = dialect_of(table)
    types = SCHEMAS[str(_role(table))].columns
    expressions = []
    for name in columns:
        if dialect.stored(name) not in table.schema.names:
            expressions.append(f"NULL::{types[name]} AS {name}")
        elif table.role:  # which a loader wrote
            expressions.append(name)
        else:
            expressions.append(f"({dialect.expression(name)})::{types[name]} AS {name}")
    return ", ".join(expressions)


def the_only(tables: list[LakeTable], what: str) -> LakeTable:
    """Return the one table that has `what`, or ask the user to choose."""
    if len(tables) > 1:
        names = some_of([table.id for table in tables], MOST_LISTED)
        raise UsageError(f"several tables have {what} ({names}); choose one with --table")
    return tables[0]


class Sources:
    """The tables of one species. Those that are named stand in for all others of their role."""

    def __init__(self, lake: Place, taxon: int | None = None, tables: Names = None) -> None:
        check_count("taxon", taxon, 1)
        self._lake = lake if isinstance(lake, Lake) else Lake.given(lake)
        self.has_lake = self._lake is not None
        self.taxon = taxon
        self._is_taxon_given = taxon is not None
        self.used: dict[tuple[str, int | None], LakeTable] = {}
        self.notes: list[str] = []
        self.spellers: list[Callable[[pa.Array], pa.Array]] = []
        """Functions that tell how the analysis' own tables spell some names, in any case."""
        self._by_role: dict[str, list[LakeTable]] = {}
        for name in dict.fromkeys(as_list(tables)):
            table = self.lake.table(name if "." in name else f"master.{name}", taxon=taxon)
            if (role := _role(table)) is None:
                raise UsageError(f"no analysis reads a table with the columns of {table.id}")
            self._by_role.setdefault(role, []).append(table)
        self.named_roles = set(self._by_role)
        self._infer_taxon([table for named in self._by_role.values() for table in named])

    @property
    def lake(self) -> Lake:
        """The lake, which an analysis of a user's own files may do without."""
        return Lake() if self._lake is None else self._lake

    def for_species(self, taxon: int) -> Self:
        """Make the sources of another species, which share these notes and used tables."""
        other = type(self)(self.lake, taxon)
        other.used, other.notes = self.used, self.notes
        return other

    def _infer_taxon(self, tables: list[LakeTable]) -> None:
        if self.taxon is not None:
            return
        taxa: set[int] = set()
        for table in tables:
            stated = stated_taxa(table)
            # Edges may join a host to its viruses, and so such a table is of no one species.
            if len(stated) == 1 or _role(table) != "interactions":
                taxa |= stated
        if len(taxa) > 1:
            names = some_of(sorted(taxa), MOST_LISTED)
            raise UsageError(f"the lake has tables of several species ({names}); {CHOOSE_TAXON}")
        self.taxon = taxa.pop() if taxa else None

    def _of_species(self, tables: list[LakeTable]) -> list[LakeTable]:
        """Keep this species' tables, and those that state none if the lake suggests no other."""
        unstated = [
            table.id
            for table in tables
            if not stated_taxa(table) and SECONDARY not in table.properties.get("id_types", ())
        ]
        self._infer_taxon(tables)
        if unstated:
            cause = f"the species of {some_of(unstated)} is not stated"
            if len({table.taxon for table in self._newest} - {None}) > 1:
                raise UsageError(f"the lake has several species, and {cause}; {_CHOOSE_TABLES}")
            if not self._is_taxon_given and any(table.taxon for table in tables):
                raise UsageError(f"{cause}; set --taxon to it, or {_CHOOSE_TABLES}")
            if self.taxon is not None:
                self.note(f"{cause}; taken as {self.taxon}")
        return [table for table in tables if table.taxon in (None, self.taxon)]

    @cached_property
    def _newest(self) -> list[LakeTable]:
        tables = self.lake.find()
        if not tables:
            self.lake.require()
        return tables

    def of(self, role: str) -> list[LakeTable]:
        """Find the tables of a role: those that were named, or else the newest of each name."""
        if role not in self._by_role:
            tables = [table for table in self._newest if _role(table) == role]
            if role == "ontology":
                if self.taxon is not None:
                    tables = [table for table in tables if table.taxon in (None, self.taxon)]
            elif role != "orthologs":  # which serve both of their species
                tables = self._of_species(tables)
            self._by_role[role] = tables
        return self._by_role[role]

    def need(self, role: str) -> list[LakeTable]:
        """Find the tables of a role, or tell the user how to load one."""
        if tables := self.of(role):
            return tables
        species = f" for taxon {self.taxon}" if self.taxon else ""
        remedy = f"load one with `omicwb lake load` ({_ROLES[role].loaders})"
        if _ROLES[role].is_fetched:
            remedy += ", or get the human ones with `omicwb lake fetch human`"
        raise InputError(f"the lake has no {role.replace('_', ' ')} table{species}; {remedy}")

    def record(self, table: LakeTable) -> None:
        """Name a table among those that the result was made from."""
        self.used[table.id, table.taxon] = table
        if caveat := dialect_of(table).caveat:
            self.note(f"{table.id} {caveat}")

    def taxon_columns(self, table: LakeTable) -> list[str]:
        """Name the columns that SQL must test to get only this species' rows of a table.

        In SQL, a name stands for the tables of all species.
        """
        namesakes = (other for other in self._newest if other.name == table.name)
        is_mixed = table.taxon is None or any(other.taxon != table.taxon for other in namesakes)
        if self.taxon is None or not is_mixed:
            return []
        return [name for name in _TAXON_COLUMNS if name in table.schema.names]

    def read(
        self, table: LakeTable, where: Any, columns: Sequence[str], record: bool = True
    ) -> pa.Table:
        """Look up rows of this species by key. A column that the table lacks is null."""
        if record:
            self.record(table)
        dialect = dialect_of(table)
        if isinstance(where, dict):
            where = {dialect.stored(name): values for name, values in where.items()}
        taxa = self.taxon_columns(table) if table.taxon is None else []
        wanted = dict.fromkeys([*map(dialect.stored, columns), *taxa])
        rows = table.read(where, [name for name in wanted if name in table.schema.names])
        if taxa:
            ours = [pc.equal(rows[name].cast(pa.int64()), self.taxon) for name in taxa]
            rows = rows.filter(pc.or_kleene(ours[0], ours[-1]).fill_null(True))
        if dialect.columns:
            sql = f"SELECT {columns_sql(table, columns)} FROM stored"
            return self.lake.sql(sql, tables={"stored": rows}).arrow()
        types = SCHEMAS[str(_role(table))].columns | {PLACE: "INTEGER"}
        typed = {}
        for name in columns:
            values = rows[name] if name in rows.schema.names else pa.nulls(len(rows))
            typed[name] = values.cast(frames.sql_type(types[name]))
        return pa.table(typed)

    def combinations(self, table: LakeTable, *columns: str) -> list[tuple[Any, ...]]:
        """List the distinct values of small columns, from the manifest if they cut its files."""
        combinations = set()
        mixed_files = []
        for file in table.parts():
            constants = file.part.properties.get("constants", {})
            if constants.keys() >= set(columns):
                combinations.add(tuple(constants[name] for name in columns))
            else:
                mixed_files.append(file)
        if not combinations:
            rows = self.read(table, None, columns).group_by(columns).aggregate([])
            return list(zip(*(rows[name].to_pylist() for name in columns), strict=True))
        for file in mixed_files:  # which small partitions share
            rows = read_groups(file, None, table.select(columns), table.layout.format)
            combinations.update(zip(*rows.to_pydict().values(), strict=True))
        return list(combinations)

    def spellings(self, names: pa.Array) -> dict[str, set[str]]:
        """Find how the network, tissues or annotations spell some names, by their capitals."""
        spellings: dict[str, set[str]] = {}
        if len(names):
            for speller in self.spellers:
                for name in speller(names).to_pylist():
                    spellings.setdefault(name.upper(), set()).add(name)
        return spellings

    def note(self, text: str) -> None:
        """Tell the user, once, of something that was left out or lost."""
        if text not in self.notes:
            self.notes.append(text)
            logging.getLogger("omicwb").warning(text)

    def result(
        self,
        rows: pa.Table,
        arrow: bool = False,
        write_sql: Callable[[], str] | None = None,
        **facts: Any,
    ) -> Any:
        """Make a DataFrame or an Arrow table that records what it was made from."""
        facts = {"tables": self.references, "notes": self.notes, **facts}
        if arrow:
            return rows.replace_schema_metadata({"omicwb": json.dumps(facts)})
        frame = frames.to_pandas(rows)
        if write_sql is not None:
            from omicwb.biology.sources.frames import QueriedFrame  # which loads pandas

            frame = QueriedFrame.of(frame, write_sql)
        # `lake.save` takes a frame's lineage from the key "omicwb".
        frame.attrs = facts | {"omicwb": {"inputs": self.references}}
        return frame

    @property
    def references(self) -> list[dict[str, Any]]:
        """The exact versions of the tables that were used."""
        return [table.reference for table in self.used.values()]
