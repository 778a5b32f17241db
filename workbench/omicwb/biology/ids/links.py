"""Id types as a graph whose edges are a lake's mapping tables, and walks along it."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import (
    Index,
    Mask,
    among,
    codes,
    concat,
    distinct,
    mask,
    numbers,
    ranks,
    replaced,
    same,
    spread,
    starts,
    taken,
    texts,
    whole,
)
from omicwb.biology.sources.tables import SECONDARY, Sources
from omicwb.errors import InputError
from omicwb.lake.tables.keys import PLACE, AnyCase, Stems

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

# A route passes only through proteins. A shared symbol or structure would join different genes.
HUBS = ("uniprot", "ensembl_protein", "string_protein")
# A gene has one id of each of these types, so a protein that has several is of several genes.
_ONE_PER_GENE = ("symbol", "hgnc", "entrez", "flybase", "mgi", "rgd", "sgd", "zfin")
GENE_TYPES = (*_ONE_PER_GENE, "ensembl_gene", "ensemblgenome", "wormbase", "locus_name")
HITS = pa.schema(
    {
        "row": pa.int64(),  # the place of an input
        "found": pa.string(),  # how the table spells it
        "output": pa.string(),  # where it leads, if at all
        "via": pa.string(),  # the last protein on the way
        "shared": pa.string(),  # a protein on the way from gene to gene that several genes have
    }
)


def hits_of(**columns: Any) -> pa.Table:
    """Make a table of `HITS`, with nulls in the columns that are not given."""
    nothing = same(None, len(columns["row"]))
    return pa.table([columns.get(name, nothing) for name in HITS.names], schema=HITS)


class _Link(NamedTuple):
    """The rows of a table that link two types, and the columns to read them from and to."""

    table: "LakeTable"
    where: dict[str, str]
    start: str
    end: str


class Links:
    def __init__(self, sources: Sources, reviewed: bool = False) -> None:
        self.sources, self._reviewed = sources, reviewed

    @cached_property
    def _tables(self) -> dict[tuple[str, str], list[_Link]]:
        found: dict[tuple[str, str], list[_Link]] = {}
        for table in self.sources.of("mapping"):
            columns = "from_id_type", "to_id_type"
            stored = self.sources.combinations(table, *columns)
            for a, b in sorted(pair for pair in stored if None not in pair):
                pair = spelling.type_name(a), spelling.type_name(b)
                where = {columns[0]: a, columns[1]: b}
                found.setdefault(pair, []).append(_Link(table, where, "from_id", "to_id"))
                if not table.role and (b, a) not in stored:  # our loaders store both directions
                    found.setdefault(pair[::-1], []).append(_Link(table, where, "to_id", "from_id"))
        return found

    @property
    def types(self) -> list[str]:
        return sorted({kind for pair in self._tables for kind in pair})

    def routes(self, source: str, to: str) -> list[tuple[str, ...]]:
        """The shortest first."""
        if source == to:
            # Any link proves that an id exists, and gives its spelling.
            first = [*HUBS, "uniprot_entry", "symbol"]
            ends = dict.fromkeys([*first, *self.types])
            return [(source, x) for x in ends if (source, x) in self._tables and x != SECONDARY]
        hubs = [x for x in HUBS if x not in (source, to)]
        found: list[tuple[str, ...]] = []
        for length in 0, 1, 2:
            if length < 2 or not found:
                tried = ((source, *x, to) for x in itertools.permutations(hubs, length))
                found += [x for x in tried if all(y in self._tables for y in itertools.pairwise(x))]
        return found

    def _read(self, a: str, b: str, keys: pa.Array) -> pa.Table:
        """Read the rows of distinct `keys`, as `found`, `output` and `PLACE`.

        `table` numbers each row's table, and `caseless` says that it has lost the ids' case.
        """
        wanted, found = (Stems if a == "uniprot" else AnyCase)(keys, placed=True), []
        for number, (table, where, start, end) in enumerate(self._tables.get((a, b), ())):
            rows = self.sources.read(table, where | {start: wanted}, [start, end, PLACE])
            lower = table.properties.get("lower_case", ())
            columns = [
                pc.ascii_upper(rows[x]) if x in lower and kind in spelling.SHAPES else rows[x]
                for x, kind in ((start, a), (end, b))
            ]
            columns += [rows[PLACE], np.full(len(rows), number), np.full(len(rows), start in lower)]
            found.append(pa.table(columns, ["found", "output", PLACE, "table", "caseless"]))
        return pa.concat_tables(found)

    def spellings(self, kind: str, ids: pa.Array, but: Sequence[str] = ()) -> pa.Array:
        """Find every spelling that any table has for some ids, unless it has lost their case.

        The links to the types in `but` are not read.
        """
        keys = pc.ascii_upper(ids).drop_null().unique()
        ends = [b for a, b in self._tables if a == kind and b not in but and len(keys)]
        found = (self._read(kind, end, keys) for end in ends)
        return concat(rows["found"].filter(pc.invert(rows["caseless"])) for rows in found).unique()

    def _without_other_genes(self, kind: str, rows: pa.Table, ids: pa.Array) -> pa.Table:
        """If any table has the fly's `dl`, then `dl` is not `Dl` in a table that has only that."""
        typed = ids.take(rows["row"])
        in_other_case = mask(pc.not_equal(rows["found"], typed)) & ~mask(rows["caseless"])
        if not in_other_case.any():
            return rows
        known = self.spellings(kind, typed.filter(in_other_case))
        return rows.filter(~(in_other_case & among(typed, known)))

    def shared(self, hub: str, proteins: pa.Array, kinds: Sequence[str] = _ONE_PER_GENE) -> Mask:
        """Whether each protein is of several genes, by its ids of `kinds` in any one table.

        Tables are not compared, as those of two ages have two symbols for a renamed gene.
        """
        entries = pc.ascii_upper(spelling.parents(proteins) if hub == "uniprot" else proteins)
        key, keys = codes(entries.fill_null(""))
        is_shared = np.zeros(len(keys), bool)
        for kind in kinds:
            if kind in _ONE_PER_GENE and (hub, kind) in self._tables and len(keys):
                rows = distinct(self._read(hub, kind, keys), PLACE, "table", "output")
                repeated = ~starts(rows, [PLACE, "table"])
                is_shared[numbers(rows[PLACE])[repeated]] = True
        return is_shared[key]

    def step(self, a: str, b: str, ids: pa.Array) -> pa.Table:
        """Follow one link. An id's own spelling or isoform hides the others, if it is there."""
        accessions = a in ("uniprot", SECONDARY)
        upper = pc.ascii_upper(ids.fill_null(""))
        key, keys = ranks(spelling.parents(upper) if accessions else upper)
        rows = self._read(a, b, keys)
        row, place = spread(key, numbers(rows[PLACE]), len(keys))
        rows = replaced(rows.drop_columns(PLACE).take(place), row=row)
        if not accessions and a not in spelling.SHAPES:
            rows = self._without_other_genes(a, rows, ids)
            row = numbers(rows["row"])
        if (np.diff(row) > 0).all():
            return rows
        if accessions:
            exact = mask(pc.equal(pc.ascii_upper(rows["found"]), upper.take(row)))
            exact |= mask(pc.equal(upper, keys.take(key)))[row]
        else:
            exact = mask(pc.equal(rows["found"], ids.take(row)))
        keep = exact | (np.bincount(row[exact], minlength=len(ids)) == 0)[row]
        return rows if keep.all() else rows.filter(keep)

    @property
    def knows_reviewed(self) -> bool:
        return ("uniprot", "uniprot_entry") in self._tables

    def is_reviewed(self, accessions: pa.Array) -> Any:
        """UniProt names an unreviewed entry after its accession, as in A0A024R161_HUMAN."""
        if not self.knows_reviewed:
            raise InputError(
                "the mapping tables have no entry names (UniProtKB-ID), which tell what is"
                " reviewed; load UniProt's whole idmapping file, or use --keep all"
            )
        entries = pc.ascii_upper(spelling.parents(accessions))
        names = self._read("uniprot", "uniprot_entry", entries.unique())
        found = pc.ascii_upper(names["found"])
        stems = pc.list_element(pc.split_pattern(pc.ascii_upper(names["output"]), "_"), 0)
        return among(entries, found.filter(pc.not_equal(found, stems)))

    def preferred(self, place: Index, accessions: pa.Array) -> Mask:
        """Of each place's accessions, the reviewed ones if any is known to be, and else all."""
        if not self.knows_reviewed or not len(place):
            return np.ones(len(place), bool)
        reviewed = self.is_reviewed(accessions)
        return np.array(reviewed | (np.bincount(place, reviewed)[place] == 0))

    def _walk(self, route: tuple[str, ...], ids: pa.Array) -> tuple[pa.Table, pa.Table]:
        """The hits that reach the end, and those that made the first step."""
        hits = begun = self.step(route[0], route[1], ids)
        hits = hits_of(row=hits["row"], found=hits["found"], output=hits["output"])
        joins_genes = route[0] in (*GENE_TYPES, "synonym") and route[-1] in GENE_TYPES
        if route[0] == "uniprot" and self._reviewed:
            hits = hits.filter(self.is_reviewed(whole(hits["found"])))
        for a, b in zip(route[1:], [*route[2:], None], strict=True):
            if a == "uniprot" and self._reviewed:
                hits = hits.filter(self.is_reviewed(whole(hits["output"])))
            if b is None or not len(hits):
                break
            proteins = whole(hits["output"])
            if joins_genes:
                is_shared = self.shared(a, proteins, (route[0], route[-1]))
                hits = replaced(hits, shared=pc.if_else(is_shared, proteins, hits["shared"]))
            onward = self.step(a, b, proteins)
            hits = hits.take(onward["row"])
            hits = replaced(hits, via=hits["output"], output=onward["output"])
        return hits, begun

    def follow(self, source: str, to: str, ids: pa.Array) -> pa.Table:
        """Give `HITS` for the `ids` known as `source`. Each takes its first route that leads on.

        HBA1 and HBA2 share a protein, which leads to both genes. So a gene reaches a gene through
        such a protein only if no other protein and no other route leads on.
        """
        found, left = [HITS.empty_table()], np.arange(len(ids))
        doubtful = [HITS.empty_table()]
        for route in self.routes(source, to):
            if not len(left):
                break
            if source == to:
                begun = self.step(source, route[1], ids.take(left))
                hits = hits_of(row=begun["row"], found=begun["found"], output=begun["found"])
                if to == "uniprot" and self._reviewed:
                    hits = hits.filter(self.is_reviewed(whole(hits["output"])))
            else:
                hits, begun = self._walk(route, taken(ids, left))
            hits = replaced(hits, row=left[numbers(hits["row"])])
            if hits["shared"].null_count < len(hits):
                doubtful.append(hits.filter(hits["shared"].is_valid()))
                hits = hits.filter(hits["shared"].is_null())
            done = np.zeros(len(ids), bool)
            done[numbers(hits["row"])] = True
            begun = replaced(begun, row=left[numbers(begun["row"])])
            stuck = begun.filter(~done[numbers(begun["row"])])
            found += [hits, hits_of(row=stuck["row"], found=stuck["found"], via=stuck["output"])]
            left = left[~done[left]]
        found += [rows.filter(np.isin(numbers(rows["row"]), left)) for rows in doubtful]
        hits = pa.concat_tables(found)
        if to == "uniprot":
            return replaced(hits, output=pc.ascii_upper(spelling.parents(hits["output"])))
        return hits

    def genes(self, names: pa.Array) -> list[list[str]]:
        """For each symbol or synonym, the symbols of all the genes that bear it."""
        found: list[set[str]] = [set() for _ in names]
        for kind in "symbol", "synonym":
            for hit in self.follow(kind, "symbol", texts(names)).to_pylist():
                found[hit["row"]] |= {hit["output"]} - {None}
        return [sorted(x) for x in found]
