"""Decide what each id is, and what it maps to."""

from collections.abc import Sequence
from typing import Any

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
    pairs,
    replaced,
    taken,
    texts,
    whole,
)
from omicwb.biology.ids import lists
from omicwb.biology.ids.links import HITS, Links, hits_of
from omicwb.biology.sources.tables import SECONDARY, Sources, check_choice
from omicwb.errors import InputError, UsageError, some_of
from omicwb.lake.tables.keys import holding

COLUMNS = ["input", "output", "status", "input_type", "match", "via", "note"]
STATUSES = ["mapped", "multiple", "ambiguous", "unmapped", "date", "empty"]
MAPPED, MULTIPLE, AMBIGUOUS, UNMAPPED, DATE, EMPTY = range(6)
# How an input was found, best first. Only an input's best matches count.
_MATCHES = ["exact", "version", "isoform", "secondary", "synonym", "case", "synonym", None]
_EXACT, _VERSION, _ISOFORM, _SECONDARY, _SYNONYM, _CASE, _SYNONYM_CASE, _NONE = range(8)
_NOT_NAMES = {*spelling.SHAPES, "symbol", "synonym", SECONDARY}


class _Search:
    """One list of ids on its way to one type."""

    def __init__(self, links: Links, ids: pa.Array, to: str, source: str | None) -> None:
        self.links, self.ids, self.to = links, ids, to
        self.keys = spelling.bare(ids)
        self.types = np.zeros(len(ids), np.int64)
        self.type_names: list[str | None] = [None]
        self.best = np.full(len(ids), _NONE)
        self.status = np.where(mask(pc.equal(self.keys, "")), EMPTY, UNMAPPED)
        self.notes: dict[int, str] = {}
        self.hits = [replaced(HITS.empty_table(), rank=np.zeros(0, np.int64))]
        present = np.flatnonzero(self.status != EMPTY)
        self.kinds = {source: present} if source else spelling.detect(self.keys)
        for kind, rows in self.kinds.items():
            self._call(rows, kind)

    def _call(self, rows: Index, kind: str) -> None:
        self.types[rows] = len(self.type_names)
        self.type_names.append({SECONDARY: "uniprot", "synonym": "symbol"}.get(kind, kind))

    def unknown(self, rows: Index) -> Index:
        return np.compress((self.best[rows] == _NONE) & (self.status[rows] == UNMAPPED), rows)

    def _keep(self, hits: pa.Table, kind: str) -> None:
        row = numbers(hits["row"])
        keys, found = self.keys.take(row), whole(hits["found"])
        if kind == SECONDARY:
            rank = np.full(len(row), _SECONDARY)
        elif kind == "uniprot":
            entries = spelling.parents(keys)
            rank = np.where(mask(pc.equal(entries, spelling.parents(found))), _EXACT, _CASE)
            rank[mask(pc.not_equal(entries, keys)) & mask(pc.not_equal(keys, found))] = _ISOFORM
        else:
            ranks = (_SYNONYM, _SYNONYM_CASE) if kind == "synonym" else (_EXACT, _CASE)
            rank = np.where(mask(pc.equal(keys, found)), *ranks)
        self._call(row[rank < self.best[row]], kind)
        np.minimum.at(self.best, row, rank)
        self.hits.append(replaced(hits, rank=rank))

    def try_as(self, kind: str, rows: Index) -> None:
        if len(rows):
            hits = self.links.follow(kind, self.to, taken(self.keys, rows))
            self._keep(replaced(hits, row=rows[numbers(hits["row"])]), kind)

    def _add_spellings(self, rows: Index, searched: list[str]) -> None:
        """Count the symbols that are in tables off the route, so that no other gene stands in."""
        keys = self.keys.take(rows)
        stored = self.links.spellings("symbol", keys, but=searched)
        if not len(stored):
            return
        place, match = pairs(pc.ascii_upper(keys), pc.ascii_upper(stored))
        found = hits_of(row=rows[place], found=stored.take(match))
        # A table that has lost its case leads on from another spelling, and is not overruled.
        hits = pa.concat_tables(self.hits)
        leading = hits["row"].filter(hits["output"].is_valid())
        is_exact = mask(pc.equal(found["found"], keys.take(place)))
        self._keep(found.filter(~(is_exact & among(found["row"], leading))), "symbol")

    def keep_cases_apart(self) -> None:
        """A network that has both `Dl` and `dl` has two genes, though the mapping has one."""
        is_name = np.array([x not in spelling.SHAPES for x in self.type_names])[self.types]
        rows = np.flatnonzero(is_name & np.isin(self.best, [_CASE, _SYNONYM_CASE]))
        stored = self.links.sources.spellings(self.keys.take(rows))
        for row, name in zip(rows.tolist(), self.keys.take(rows).to_pylist(), strict=True):
            spellings = stored.get(name.upper(), set())
            if len(spellings) > 1:
                self.best[row] = _NONE
                self.notes[row] = f"ids differ only by case: {some_of(sorted(spellings))}"

    def try_as_name(self, rows: Index) -> None:
        self.try_as("symbol", rows)
        searched = [route[1] for route in self.links.routes("symbol", self.to)]
        self._add_spellings(rows[self.best[rows] == _CASE], [])
        self._add_spellings(rows[self.best[rows] == _NONE], searched)
        if not len(rows := rows[self.best[rows] > _SYNONYM]):
            return
        # R's NA is also an alias of XK. Only an official symbol, such as the fly's nan, is a gene.
        missing = among(pc.ascii_upper(self.keys.take(rows)), texts(spelling.missing()))
        self.best[rows[missing]], self.status[rows[missing]] = _NONE, EMPTY
        self.try_as("synonym", rows[~missing])

    def trust(self, rows: Index) -> None:
        """Take ids that already have the wanted type as they are."""
        keys = self.keys.take(rows)
        output = pc.ascii_upper(keys) if self.to in spelling.SHAPES else keys
        output = spelling.parents(output) if self.to == "uniprot" else output
        self._keep(hits_of(row=rows, found=keys, output=output), self.to)

    def flag_dates(self, rows: Index, sure: bool) -> None:
        """What may also be a gene's name or number is a date only if a symbol fits."""
        if sure:
            rows = rows[holding(taken(self.keys, rows), b"-./ ")]
        if not len(rows):
            return
        pattern = spelling.DATE if sure else spelling.MAYBE_DATE
        rows = rows[mask(pc.match_substring_regex(self.keys.take(rows), pattern))]
        behind = [spelling.symbols_behind(x) for x in self.keys.take(rows).to_pylist()]
        genes = iter(self.links.genes(concat(behind)) if behind else ())
        for row, names in zip(rows.tolist(), behind, strict=True):
            found = sorted({gene for _ in names for gene in next(genes)})
            if found or sure:
                self.status[row] = DATE
                self.notes[row] = "a spreadsheet made a date of a symbol" + (
                    f"; candidates: {', '.join(found)}" if found else ""
                )

    def _flag_shared(self, hits: pa.Table, several: Mask) -> None:
        """A protein of several genes does not tell which of their ids belong together."""
        hits = hits.filter(hits["shared"].is_valid())
        for row, protein in zip(hits["row"].to_pylist(), hits["shared"].to_pylist(), strict=True):
            self.status[row] = AMBIGUOUS if several[row] else self.status[row]
            self.notes[row] = f"linked only by {protein}, a protein of several genes"

    def _flag_ambiguous(self, hits: pa.Table, several: Mask) -> None:
        """An old name, or a name in another case, may be that of several genes."""
        doubt = np.flatnonzero(several & (self.best >= _SYNONYM) | (self.best == _CASE))
        doubt = doubt[[self.type_names[x] == "symbol" for x in self.types[doubt]]]
        hits = hits.filter(np.isin(numbers(hits["row"]), doubt))
        names: dict[int, set[str]] = {row: set() for row in doubt.tolist()}
        for row, found in zip(hits["row"].to_pylist(), hits["found"].to_pylist(), strict=True):
            if self.best[row] == _CASE:
                names[row].add(found)
        old = doubt[self.best[doubt] != _CASE]
        if len(old):
            for hit in self.links.follow("synonym", "symbol", self.keys.take(old)).to_pylist():
                names[int(old[hit["row"]])] |= {hit["output"]} - {None}
        for row, genes in names.items():
            if len(genes) > 1:
                self.status[row] = AMBIGUOUS
                self.notes[row] = f"a name of several genes: {some_of(sorted(genes), 10)}"

    def _note_collisions(self) -> Mask:
        """Which inputs lost a version. Inputs that differed only in that are told of each other."""
        typed = spelling.trimmed(self.ids)
        cut = mask(pc.not_equal(typed, self.keys))
        if cut.any():
            key, spelled = codes(self.keys)[0], codes(typed)[0]
            sample = np.zeros(len(key), np.int64)
            sample[key] = spelled
            clash = np.flatnonzero(np.isin(key, key[sample[key] != spelled]))
            for row, text in zip(clash.tolist(), self.keys.take(clash).to_pylist(), strict=True):
                self.notes.setdefault(row, f"another input is also {text}")
        return cut

    def _note_dead_ends(self, rows: Index) -> None:
        """An unreviewed fragment that is named p53 hides the alias of TP53."""
        is_symbol = np.array([x == "symbol" for x in self.type_names])[self.types[rows]]
        names = rows[is_symbol & np.isin(self.best[rows], [_EXACT, _CASE])]
        genes: dict[int, set[str]] = {}
        for hit in self.links.follow("synonym", "symbol", self.keys.take(names)).to_pylist():
            if hit["output"] and hit["output"].upper() != hit["found"].upper():
                genes.setdefault(int(names[hit["row"]]), set()).add(hit["output"])
        for row in rows.tolist():
            alias = f"; also an alias of {some_of(sorted(genes[row]))}" if row in genes else ""
            self.notes.setdefault(row, f"known, but with no {self.to} id{alias}")

    def result(self, unique: bool) -> pa.Table:
        hits = pa.concat_tables(self.hits)
        row = numbers(hits["row"])
        best = numbers(hits["rank"]) == self.best[row]
        leads = best & mask(hits["output"].is_valid())
        has_output = np.bincount(row[leads], minlength=len(self.ids)) > 0
        matched = hits.filter(best)
        hits = taken(hits, np.flatnonzero(leads | best & ~has_output[row]))
        lost = np.flatnonzero(self.best == _NONE)
        blank = hits_of(row=lost)
        rows = pa.concat_tables([hits.select(HITS.names), blank]).drop_columns("found")
        rows = distinct(rows, "row", "output", then=["via"])
        row = numbers(rows["row"])
        several = np.bincount(row, minlength=len(self.ids)) > 1
        self.status[has_output] = np.where(several[has_output], MULTIPLE, MAPPED)
        self._flag_shared(hits, several)
        self._flag_ambiguous(matched, several)
        self.best[self._note_collisions() & (self.best == _EXACT)] = _VERSION
        self._note_dead_ends(np.flatnonzero((self.best != _NONE) & ~has_output))
        note = np.zeros(len(self.ids), np.int64)
        note[list(self.notes)] = np.arange(1, len(self.notes) + 1)
        self.types[self.status >= DATE] = 0
        rows = replaced(
            rows,
            input=taken(self.ids, row),
            status=texts(STATUSES).take(self.status[row]),
            input_type=texts(self.type_names).take(self.types[row]),
            match=texts(_MATCHES).take(self.best[row]),
            note=texts([None, *self.notes.values()]).take(note[row]),
        ).select([*COLUMNS, "row"])
        return only_unique(rows) if unique else rows


def only_unique(rows: pa.Table) -> pa.Table:
    """One row for each input, with no output where it has several."""
    row = numbers(rows["row"])
    several = np.bincount(row)[row] > 1
    blanked = {x: pc.if_else(several, None, rows[x]) for x in ("output", "via")}
    return replaced(rows, **blanked).filter(np.diff(row, prepend=-1) > 0)


class Mapper:
    """Maps ids within one species."""

    def __init__(self, sources: Sources, keep: str = "all") -> None:
        check_choice("keep", keep, ["all", "reviewed", "unique"])
        self.sources, self.keep = sources, keep
        self.links = Links(sources, keep == "reviewed")

    def checked(self, option: str, name: str) -> str:
        """The lake's own name for an id type."""
        kind = spelling.type_name(name)
        self.sources.need("mapping")
        if kind not in self.links.types:
            raise UsageError(
                f"--{option} is {name!r}, which the lake's mapping tables do not have;"
                f" use one of {some_of(self.links.types, 200)}"
            )
        return kind

    def map(
        self, ids: pa.Array, to: str, source: str | None = None, trust: bool = False
    ) -> pa.Table:
        """`COLUMNS` and `row`, with at least one row for each id, in their order.

        With `trust`, an id that has the type `to` already needs no mapping table to vouch for it.
        """
        search = _Search(self.links, ids, to, source)
        for kind, rows in search.kinds.items():
            if kind == to and to != "symbol" and (trust or not self.links.routes(to, to)):
                if kind == "uniprot":
                    search.try_as(SECONDARY, rows)
                search.trust(search.unknown(rows))
            elif kind == "symbol":
                search.flag_dates(rows, sure=True)
                search.try_as_name(search.unknown(rows))
                search.flag_dates(search.unknown(rows), sure=False)
                others = [x for x in self.links.types if x not in _NOT_NAMES]
                # A stated type rules out the rest. Otherwise every type that knows the id counts.
                rows = search.unknown(rows)
                left = search.keys.take(rows)
                for other in others if len(rows) and not source else ():
                    search.try_as(other, rows[spelling.shaped(left, other)])
                if trust and to == kind:
                    search.trust(search.unknown(rows))
            else:
                search.try_as(kind, rows)
                if kind == "uniprot":
                    search.try_as(SECONDARY, search.unknown(rows))
                    # Symbols such as H2BC12 have the shape of an accession.
                    search.try_as_name(search.unknown(rows[:0] if source else rows))
                elif kind == "entrez" and not source:
                    search.flag_dates(search.unknown(rows), sure=False)
        search.keep_cases_apart()
        return search.result(self.keep == "unique")

    def known(self, words: Sequence[str]) -> dict[str, bool]:
        """Give the words that the lake has as names, each with whether it has it as written."""
        names = texts(words)
        official = self.links.spellings("symbol", names).to_pylist()
        official += [x for some in self.sources.spellings(names).values() for x in some]
        aliases = self.links.spellings("synonym", names).to_pylist()
        as_written, in_any_case = set(official), {x.upper() for x in official + aliases}
        return {word: word in as_written for word in words if word.upper() in in_any_case}

    def given(self, ids: Any) -> pa.Array:
        """Read a user's ids, in any of their forms."""
        return lists.given(ids, self.known)

    def convert(self, ids: Any, to: str, source: str | None = None) -> tuple[Index, pa.Array]:
        """The place of each id that maps, once for each output, and the outputs. No guesses."""
        rows = certain(self.map(whole(ids), to, source, trust=True))
        return numbers(rows["row"]), whole(rows["output"])

    def old_names(self, symbols: pa.Array) -> tuple[Index, pa.Array]:
        """As `convert`, to the names that an older table may use, and that mean no other gene."""
        names = (
            self.links.follow("symbol", "synonym", symbols).select(["row", "output"]).drop_null()
        )
        place, meant = self.convert(names["output"], "symbol", "symbol")
        names = names.take(place).filter(pc.equal(meant, symbols.take(names["row"]).take(place)))
        return numbers(names["row"]), whole(names["output"])

    def resolve(self, ids: pa.Array, to: str, source: str | None, what: str = "ids") -> pa.Table:
        """Map a user's list for an analysis, and tell of the ids that are left out."""
        source = source and spelling.type_name(source)
        if source and source != to:
            self.checked("from", source)
        rows = self.map(ids, to, source, trust=True)
        lacking = "unmapped" in rows["status"].unique().to_pylist() and not self.links.types
        for status, cause in (
            ("unmapped", f"map to no {to} id" + ", as the lake has no mapping table" * lacking),
            ("ambiguous", "could be any of several genes"),
            ("date", "are symbols that a spreadsheet made dates of"),
        ):
            if lost := rows["input"].filter(pc.equal(rows["status"], status)).unique().to_pylist():
                self.sources.note(f"{len(lost):,} of the {what} {cause}: {some_of(lost)}")
        return rows

    def need_route(self, source: str, to: str, why: str) -> None:
        if source != to and not self.links.routes(source, to):
            raise InputError(
                f"{why}, and the lake cannot map {source} to {to}; load a mapping table with"
                " `omicwb lake load uniprot-idmapping`"
            )


def certain(rows: pa.Table) -> pa.Table:
    return rows.filter(
        pc.and_(rows["output"].is_valid(), pc.not_equal(rows["status"], "ambiguous"))
    )
