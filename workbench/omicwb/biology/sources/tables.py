"""Which tables an analysis reads, and how it says so."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.sources import sql as sqltext
from omicwb.biology.sources.sherlock import dialect_of
from omicwb.errors import InputError, UsageError, as_list, some_of, whole_number
from omicwb.lake.arrow import frames
from omicwb.lake.facade import Lake
from omicwb.lake.fs.files import PathLike
from omicwb.lake.loaders.schemas import SCHEMAS
from omicwb.lake.tables.keys import PLACE
from omicwb.lake.tables.row_groups import read_groups

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

Place = Lake | PathLike | None
Names = str | Iterable[str] | None

# For each kind of table: the columns that show it in a table of no stated kind, and its loaders.
_KINDS = {
    "mapping": ("from_id_type to_id_type from_id to_id", "uniprot-idmapping"),
    "orthologs": ("from_id to_id from_tax_id to_tax_id", "oma"),
    "interactions": ("interactor_a_id interactor_b_id", "omnipath, string-links, mitab or sif"),
    "expression": ("molecule_id tissue_name score", "bgee, hpa or tissues"),
    "ontology": ("id name all_parents all_children", "obo"),
    "go_annotations": ("id go_id negated", "gaf"),
    "variants": ("chr location snp_id reference alt", "dbsnp"),
    "genome": ("chr start stop sequence", "genome"),
}
_TAXA = "tax_id", "interactor_a_tax_id", "interactor_b_tax_id"
SECONDARY = "uniprot_secondary"
_FETCHED = "mapping", "interactions", "expression", "ontology", "go_annotations"
CHOOSE = "choose one with --taxon"
_NAME_TABLES = "choose tables with --table"


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise UsageError(f"--{name} is {value!r}; use one of {some_of(choices, 20)}")


def check_count(name: str, value: int | None, least: int = 0) -> None:
    if value is not None:
        whole_number(f"--{name}", value, least)


def _role(table: "LakeTable") -> str | None:
    """A table that was saved or registered, and not loaded, is known by its columns."""
    if table.role or table.kind != "table":
        return table.role if table.role in _KINDS else None
    names = {column["name"] for column in table.manifest.columns}
    roles = (role for role, (x, _) in _KINDS.items() if names.issuperset(x.split()))
    return dialect_of(table).role or next(roles, None)


def _taxa(table: "LakeTable") -> set[int]:
    """The species that a table states: all if it has one or none, and some if it has several."""
    if table.taxon is not None:
        return {table.taxon}
    found: list[Any] = []
    for facts in (file.part.properties for file in table.parts()):
        for name in _TAXA:
            found += facts.get("ranges", {}).get(name) or [facts.get("constants", {}).get(name)]
    return {int(x) for x in found if x is not None}


class Sources:
    """The tables of one species. Those that are named stand in for all others of their kind."""

    def __init__(self, lake: Place, taxon: int | None = None, tables: Names = None) -> None:
        check_count("taxon", taxon, 1)
        self.lake = lake if isinstance(lake, Lake) else Lake(lake)
        self.taxon, self._told = taxon, taxon is not None
        self.used: dict[tuple[str, int | None], LakeTable] = {}
        self.notes: list[str] = []
        # How the analysis' own tables spell those of some names that they have in any case.
        self.spellers: list[Callable[[pa.Array], pa.Array]] = []
        self._chosen: dict[str, list[LakeTable]] = {}
        for name in dict.fromkeys(as_list(tables)):
            table = self.lake.table(name if "." in name else f"master.{name}", taxon=taxon)
            if (role := _role(table)) is None:
                raise UsageError(f"no analysis reads a table with the columns of {table.id}")
            self._chosen.setdefault(role, []).append(table)
        self.named = set(self._chosen)
        self._settle([table for group in self._chosen.values() for table in group])

    def for_species(self, taxon: int) -> Self:
        other = type(self)(self.lake, taxon)
        other.used, other.notes = self.used, self.notes
        return other

    def _settle(self, tables: list["LakeTable"]) -> None:
        if self.taxon is not None:
            return
        # Edges may join a host to its viruses, and so such a table is of no one species.
        each = [x for t in tables if len(x := _taxa(t)) == 1 or _role(t) != "interactions"]
        if len(taxa := sorted(set().union(*each))) > 1:
            raise UsageError(
                f"the lake has tables of several species ({some_of(taxa, 20)}); {CHOOSE}"
            )
        self.taxon = taxa[0] if taxa else None

    def _of_species(self, tables: list["LakeTable"]) -> list["LakeTable"]:
        """A table that states no species is of this one only if the lake suggests no other."""
        vague = [
            x.id
            for x in tables
            if not _taxa(x) and SECONDARY not in x.properties.get("id_types", ())
        ]
        self._settle(tables)
        if names := some_of(vague):
            cause = f"the species of {names} is not stated"
            if len({x.taxon for x in self._newest} - {None}) > 1:
                raise UsageError(f"the lake has several species, and {cause}; {_NAME_TABLES}")
            if not self._told and any(x.taxon for x in tables):
                raise UsageError(f"{cause}; set --taxon to it, or {_NAME_TABLES}")
            if self.taxon is not None:
                self.note(f"{cause}; taken as {self.taxon}")
        return [x for x in tables if x.taxon in (None, self.taxon)]

    @cached_property
    def _newest(self) -> list["LakeTable"]:
        if not (found := self.lake.find()):
            self.lake.require()
        return found

    def of(self, role: str) -> list["LakeTable"]:
        if role not in self._chosen:
            found = [x for x in self._newest if _role(x) == role]
            if role == "ontology":
                found = [x for x in found if self.taxon is None or x.taxon in (None, self.taxon)]
            elif role != "orthologs":  # which serve both of their species
                found = self._of_species(found)
            self._chosen[role] = found
        return self._chosen[role]

    def need(self, role: str) -> list["LakeTable"]:
        if not (found := self.of(role)):
            species = f" for taxon {self.taxon}" if self.taxon else ""
            raise InputError(
                f"the lake has no {role.replace('_', ' ')} table{species}; load one with"
                f" `omicwb lake load` ({_KINDS[role][1]})"
                + ", or get the human ones with `omicwb lake fetch human`"
                * (role in _FETCHED)
            )
        return found

    def one(self, tables: list["LakeTable"], what: str) -> "LakeTable":
        if len(tables) > 1:
            raise UsageError(
                f"several tables have {what} ({some_of([table.id for table in tables], 20)});"
                " choose one with --table"
            )
        return tables[0]

    def record(self, table: "LakeTable") -> None:
        """Name a table among those that the result was made from."""
        self.used[table.id, table.taxon] = table
        if caveat := dialect_of(table).caveat:
            self.note(f"{table.id} {caveat}")

    def _columns(self, table: "LakeTable", columns: Sequence[str]) -> str:
        """Write SQL for our columns of a table. One that is absent is null."""
        dialect, types = dialect_of(table), SCHEMAS[str(_role(table))].columns
        found = []
        for name in columns:
            if dialect.stored(name) not in table.schema.names:
                found.append(f"NULL::{types[name]} AS {name}")
            elif table.role:  # which a loader wrote
                found.append(name)
            else:
                found.append(f"({dialect.expression(name)})::{types[name]} AS {name}")
        return ", ".join(found)

    def select(self, table: "LakeTable", columns: Sequence[str], **among: Sequence[str]) -> str:
        """Write a SELECT of this species' rows, whose keyword columns are `among` some texts."""
        self.record(table)
        stored = dialect_of(table).stored
        tests = [f"{stored(name)} IN {sqltext.listed(texts)}" for name, texts in among.items()]
        if self.taxon is not None and "tax_id" in table.schema.names:
            tests.append(f"coalesce(tax_id::BIGINT, {self.taxon}) = {self.taxon}")
        where = "\n    WHERE " + " AND ".join(tests) if tests else ""
        return f"SELECT {self._columns(table, columns)}\n    FROM {table.id}{where}"

    def query(self, sql: str) -> pa.Table:
        """Run SQL on this species' tables."""
        return self.lake.sql(sql, taxon=self.taxon).arrow().replace_schema_metadata()

    def read(
        self, table: "LakeTable", where: Any, columns: Sequence[str], record: bool = True
    ) -> pa.Table:
        """Look up rows of this species by key, which needs no engine. An absent column is null."""
        names, dialect = table.schema.names, dialect_of(table)
        if record:
            self.record(table)
        if isinstance(where, dict):
            where = {dialect.stored(x): y for x, y in where.items()}
        mixed = self.taxon is not None and table.taxon is None
        taxa = [x for x in _TAXA if x in names]
        wanted = dict.fromkeys([*map(dialect.stored, columns), *taxa * mixed])
        rows = table.read(where, [x for x in wanted if x in names])
        if mixed and taxa:
            ours = [pc.equal(rows[x].cast(pa.int64()), self.taxon).fill_null(True) for x in taxa]
            rows = rows.filter(pc.or_(ours[0], ours[-1]))
        if dialect.columns:
            sql = f"SELECT {self._columns(table, columns)} FROM stored"
            return self.lake.sql(sql, tables={"stored": rows}).arrow()
        types = SCHEMAS[str(_role(table))].columns | {PLACE: "INTEGER"}
        found = {x: rows[x] if x in rows.schema.names else pa.nulls(len(rows)) for x in columns}
        return pa.table({x: values.cast(frames.sql_type(types[x])) for x, values in found.items()})

    def combinations(self, table: "LakeTable", *columns: str) -> list[tuple[Any, ...]]:
        """The distinct values of small columns: from the manifest if they cut its files."""
        known = [file.part.properties.get("constants", {}) for file in table.parts()]
        # Small partitions share a file, which is then read.
        if any(shared := [set(columns) <= set(x) for x in known]):
            found = {
                tuple(x[y] for y in columns) for x, ok in zip(known, shared, strict=True) if ok
            }
            for file in (x for x, ok in zip(table.parts(), shared, strict=True) if not ok):
                rows = read_groups(file, None, table.select(columns), table.layout.format)
                found.update(zip(*rows.to_pydict().values(), strict=True))
            return list(found)
        rows = self.read(table, None, columns).group_by(columns).aggregate([])
        return list(zip(*(rows[x].to_pylist() for x in columns), strict=True))

    def spellings(self, names: pa.Array) -> dict[str, set[str]]:
        """For each name in capitals, its spellings in the network, tissues or annotations."""
        found: dict[str, set[str]] = {}
        for speller in self.spellers if len(names) else ():
            for name in speller(names).to_pylist():
                found.setdefault(name.upper(), set()).add(name)
        return found

    def note(self, text: str) -> None:
        """Tell of anything left out or lost."""
        if text not in self.notes:
            self.notes.append(text)
            logging.getLogger("omicwb").warning(text)

    def result(self, rows: pa.Table, arrow: bool = False, **facts: Any) -> Any:
        """A DataFrame or an Arrow table that records what it was made from."""
        facts = {"tables": self.references, "notes": self.notes, **facts}
        if arrow:
            return rows.replace_schema_metadata({"omicwb": json.dumps(facts)})
        frame = frames.to_pandas(rows)
        frame.attrs = facts
        return frame

    @property
    def references(self) -> list[dict[str, Any]]:
        return [table.reference for table in self.used.values()]
