"""Id types as a graph whose edges are a lake's mapping tables, and look-ups along it.

`mapping_sql` writes the same routes as a query.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import (
    BLANK,
    Index,
    Mask,
    among,
    as_arrow,
    codes,
    concat,
    distinct,
    kept,
    mask,
    number_pairs,
    numbers,
    repeated,
    replaced,
    sorted_codes,
    starts,
    taken,
    whole,
)
from omicwb.biology.sources.tables import Sources
from omicwb.biology.spelling import SECONDARY
from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables.keys import PLACE, AnyCase, Stems

HUBS = ("uniprot", "ensembl_protein", "string_protein")
"""The types that a route may pass through. A shared symbol or structure would join genes."""
ONE_PER_GENE = ("symbol", "hgnc", "entrez", "flybase", "mgi", "rgd", "sgd", "zfin")
"""A gene has one id of each of these types, so a protein that has several is of several genes."""
GENE_TYPES = (*ONE_PER_GENE, "ensembl_gene", "ensemblgenome", "wormbase", "locus_name")
HITS = pa.schema(
    {
        "row": pa.int64(),  # the place of an input
        "found": pa.string(),  # how the table spells it
        "output": pa.string(),  # where it leads, if at all
        "via": pa.string(),  # the last protein on the way
        "shared": pa.string(),  # a protein on the way from gene to gene that several genes have
    }
)

Route = tuple[str, ...]
"""The id types from the first to the last."""


def hits_of(**columns: Any) -> pa.Table:
    """Make a table of `HITS`, with nulls in the columns that are not given."""
    nulls = repeated(None, len(columns["row"]))
    return pa.table([as_arrow(columns.get(name, nulls)) for name in HITS.names], schema=HITS)


def joins_genes(route: Route) -> bool:
    """Tell whether a route leads from a gene to a gene."""
    return route[0] in (*GENE_TYPES, "synonym") and route[-1] in GENE_TYPES


class Link(NamedTuple):
    """The rows of a table that link two types, and the columns to read them from and to."""

    table: LakeTable
    where: dict[str, str]
    start: str
    end: str

    def has_lost_case(self, column: str) -> bool:
        """Tell whether a column has its ids in lower case, as Sherlock stores them."""
        return column in self.table.properties.get("lower_case", ())

    def needs_capitals(self, column: str, id_type: str) -> bool:
        """Tell whether a column's ids must be put in capitals to have their official spelling."""
        return self.has_lost_case(column) and id_type in spelling.SHAPES


class Links:
    """The links of one species' mapping tables; with `only_reviewed`, through Swiss-Prot alone."""

    def __init__(self, sources: Sources, only_reviewed: bool = False) -> None:
        self.sources = sources
        self.only_reviewed = only_reviewed

    @cached_property
    def between(self) -> dict[tuple[str, str], list[Link]]:
        """The links from one type to another."""
        links = defaultdict(list)
        for table in self.sources.of("mapping"):
            stored = self.sources.combinations(table, "from_id_type", "to_id_type")
            for from_type, to_type in sorted(pair for pair in stored if None not in pair):
                source, to = spelling.type_name(from_type), spelling.type_name(to_type)
                where = {"from_id_type": from_type, "to_id_type": to_type}
                links[source, to].append(Link(table, where, "from_id", "to_id"))
                # Our loaders store both directions.
                if not table.role and (to_type, from_type) not in stored:
                    links[to, source].append(Link(table, where, "to_id", "from_id"))
        return dict(links)

    @property
    def types(self) -> list[str]:
        """The id types that have a link."""
        return sorted({id_type for pair in self.between for id_type in pair})

    def routes(self, source: str, to: str) -> list[Route]:
        """List the routes from one type to another, the shortest first."""
        if source == to:
            # Any link proves that an id exists, and gives its spelling.
            ends = dict.fromkeys([*HUBS, "uniprot_entry", "symbol", *self.types])
            ends.pop(SECONDARY, None)
            return [(source, end) for end in ends if (source, end) in self.between]
        short = self._routes_through(0, source, to) + self._routes_through(1, source, to)
        return short or self._routes_through(2, source, to)

    def _routes_through(self, hub_count: int, source: str, to: str) -> list[Route]:
        hubs = [hub for hub in HUBS if hub not in (source, to)]
        routes = ((source, *stops, to) for stops in itertools.permutations(hubs, hub_count))
        return [route for route in routes if self.between.keys() >= set(itertools.pairwise(route))]

    def _read(self, source: str, to: str, keys: pa.Array) -> pa.Table:
        """Read the rows of distinct `keys`, as `found`, `output` and `PLACE`.

        `table` numbers each row's table, and `caseless` says that it has lost the ids' case.
        """
        wanted = (Stems if source == "uniprot" else AnyCase)(keys, placed=True)
        tables = []
        for number, link in enumerate(self.between.get((source, to), ())):
            where = link.where | {link.start: wanted}
            rows = self.sources.read(link.table, where, [link.start, link.end, PLACE])
            columns = {PLACE: rows[PLACE]}
            for name, column, id_type in ("found", link.start, source), ("output", link.end, to):
                ids = rows[column]
                columns[name] = pc.ascii_upper(ids) if link.needs_capitals(column, id_type) else ids
            columns["table"] = as_arrow(np.full(len(rows), number))
            columns["caseless"] = as_arrow(np.full(len(rows), link.has_lost_case(link.start)))
            tables.append(pa.table(columns))
        return pa.concat_tables(tables)

    def spellings(self, id_type: str, ids: pa.Array, but: Sequence[str] = ()) -> pa.Array:
        """Find every spelling that any table has for some ids, unless it has lost their case.

        The links to the types in `but` are not read.
        """
        keys = pc.ascii_upper(ids).drop_null().unique()
        spellings = []
        for source, to in self.between:
            if source == id_type and to not in but and len(keys):
                rows = self._read(source, to, keys)
                spellings.append(rows["found"].filter(pc.invert(rows["caseless"])))
        return concat(spellings).unique()

    def _without_other_genes(self, id_type: str, rows: pa.Table, ids: pa.Array) -> pa.Table:
        """Drop `Dl` as a match for the fly's `dl`, if any other table has `dl`."""
        typed = ids.take(rows["row"])
        in_other_case = mask(pc.not_equal(rows["found"], typed)) & ~mask(rows["caseless"])
        if not in_other_case.any():
            return rows
        known = self.spellings(id_type, kept(typed, in_other_case))
        return kept(rows, ~(in_other_case & among(typed, known)))

    def telling_types(self, hub: str, id_types: Sequence[str]) -> list[str]:
        """Keep the types whose links can show that a protein is of several genes."""
        return [name for name in id_types if name in ONE_PER_GENE and (hub, name) in self.between]

    def shared(self, hub: str, proteins: pa.Array, id_types: Sequence[str] = ONE_PER_GENE) -> Mask:
        """Tell whether each protein is of several genes, by its ids of some types in one table.

        Tables are not compared, as those of two ages have two symbols for a renamed gene.
        """
        if not len(proteins):
            return np.zeros(0, bool)
        entries = spelling.entries(proteins) if hub == "uniprot" else pc.ascii_upper(proteins)
        key, keys = codes(entries.fill_null(BLANK))
        is_shared = np.zeros(len(keys), bool)
        for id_type in self.telling_types(hub, id_types):
            rows = distinct(self._read(hub, id_type, keys), PLACE, "table", "output")
            is_further_gene = ~starts(rows, [PLACE, "table"])
            is_shared[numbers(rows[PLACE])[is_further_gene]] = True
        return is_shared[key]

    def step(self, source: str, to: str, ids: pa.Array) -> pa.Table:
        """Follow one link. An id's own spelling or isoform hides the others, if it is there."""
        are_accessions = source in ("uniprot", SECONDARY)
        capitals = pc.ascii_upper(ids.fill_null(BLANK))
        key, keys = sorted_codes(spelling.parents(capitals) if are_accessions else capitals)
        rows = self._read(source, to, keys)
        row, place = number_pairs(key, numbers(rows[PLACE]), len(keys))
        rows = replaced(taken(rows.drop_columns(PLACE), place), row=row)
        if len(rows) and not are_accessions and source not in spelling.SHAPES:
            rows = self._without_other_genes(source, rows, ids)
            row = numbers(rows["row"])
        if (np.diff(row) > 0).all():  # no id has a choice
            return rows
        if are_accessions:
            is_exact = mask(pc.equal(pc.ascii_upper(rows["found"]), taken(capitals, row)))
            is_whole_entry = mask(pc.equal(capitals, taken(keys, key)))
            is_exact |= is_whole_entry[row]
        else:
            is_exact = mask(pc.equal(rows["found"], taken(ids, row)))
        has_exact = np.bincount(row[is_exact], minlength=len(ids)) > 0
        keep = is_exact | ~has_exact[row]
        return kept(rows, keep)

    @property
    def knows_reviewed(self) -> bool:
        """Whether the tables have entry names, which tell what is reviewed."""
        return ("uniprot", "uniprot_entry") in self.between

    def is_reviewed(self, accessions: pa.Array) -> Mask:
        """Tell which accessions are Swiss-Prot's.

        UniProt names an unreviewed entry after its accession, as in A0A024R161_HUMAN.
        """
        if not self.knows_reviewed:
            raise InputError(
                "the mapping tables have no entry names (UniProtKB-ID), which tell what is"
                " reviewed; load UniProt's whole idmapping file, or use --keep all"
            )
        entries = spelling.entries(accessions)
        names = self._read("uniprot", "uniprot_entry", entries.unique())
        named = pc.ascii_upper(names["found"])
        stems = pc.list_element(pc.split_pattern(pc.ascii_upper(names["output"]), "_"), 0)
        return among(entries, named.filter(pc.not_equal(named, stems)))

    def preferred(self, place: Index, accessions: pa.Array) -> Mask:
        """Choose, of each place's accessions, the reviewed ones if any is, and else all."""
        if not self.knows_reviewed or not len(place):
            return np.ones(len(place), bool)
        is_reviewed = self.is_reviewed(accessions)
        has_reviewed = np.bincount(place, is_reviewed) > 0
        return np.array(is_reviewed | ~has_reviewed[place])

    def _allowed(self, hits: pa.Table, column: str, id_type: str) -> pa.Table:
        """Drop the hits with an unreviewed accession in a column, if only reviewed ones count."""
        if id_type == "uniprot" and self.only_reviewed:
            return kept(hits, self.is_reviewed(whole(hits[column])))
        return hits

    def _walk(self, route: Route, first_step: pa.Table) -> pa.Table:
        """Follow the rest of a route, and return the hits that reach its end."""
        hits = hits_of(**{name: first_step[name] for name in ("row", "found", "output")})
        hits = self._allowed(hits, "found", route[0])
        hits = self._allowed(hits, "output", route[1])
        for hub, to in itertools.pairwise(route[1:]):
            if not len(hits):
                break
            proteins = whole(hits["output"])
            if joins_genes(route):
                is_shared = self.shared(hub, proteins, (route[0], route[-1]))
                hits = replaced(
                    hits, shared=pc.if_else(as_arrow(is_shared), proteins, hits["shared"])
                )
            onward = self.step(hub, to, proteins)
            hits = hits.take(onward["row"])
            hits = replaced(hits, via=hits["output"], output=onward["output"])
            hits = self._allowed(hits, "output", to)
        return hits

    def follow(self, source: str, to: str, ids: pa.Array) -> pa.Table:
        """Find the `HITS` of ids of the type `source`. Each takes its first route that leads on.

        HBA1 and HBA2 share a protein, which leads to both genes. So a gene reaches a gene through
        such a protein only if no other protein and no other route leads on.
        """
        certain, doubtful = [frames.empty(HITS)], []
        left = np.arange(len(ids))
        for route in self.routes(source, to):
            if not len(left):
                break
            begun = self.step(source, route[1], taken(ids, left))
            if not len(begun):
                continue
            begun = replaced(begun, row=left[numbers(begun["row"])])
            if source == to:
                hits = hits_of(row=begun["row"], found=begun["found"], output=begun["found"])
                hits = self._allowed(hits, "output", to)
            else:
                hits = self._walk(route, begun)
            if hits["shared"].null_count < len(hits):
                doubtful.append(hits.filter(hits["shared"].is_valid()))
                hits = hits.filter(hits["shared"].is_null())
            is_done = np.zeros(len(ids), bool)
            is_done[numbers(hits["row"])] = True
            stuck = kept(begun, ~is_done[numbers(begun["row"])])
            certain += [hits, hits_of(row=stuck["row"], found=stuck["found"], via=stuck["output"])]
            left = left[~is_done[left]]
        last_resort = [kept(hits, np.isin(numbers(hits["row"]), left)) for hits in doubtful]
        hits = pa.concat_tables(certain + last_resort)
        return replaced(hits, output=spelling.entries(hits["output"])) if to == "uniprot" else hits

    def genes(self, names: pa.Array) -> list[list[str]]:
        """List, for each symbol or synonym, the symbols of all the genes that bear it."""
        symbols: list[set[str]] = [set() for _ in names]
        for id_type in "symbol", "synonym":
            for hit in self.follow(id_type, "symbol", names).to_pylist():
                if hit["output"] is not None:
                    symbols[hit["row"]].add(hit["output"])
        return list(map(sorted, symbols))
