"""Decide what each id of a list is, and report how it was found."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import (
    BLANK,
    Index,
    Mask,
    among,
    codes,
    concat,
    distinct,
    kept,
    mask,
    numbers,
    pairs,
    replaced,
    taken,
    texts,
    whole,
)
from omicwb.biology.ids.links import HITS, Links, hits_of
from omicwb.biology.spelling import SECONDARY
from omicwb.errors import some_of
from omicwb.lake.arrow import frames
from omicwb.lake.readers.tabular.evidence import MISSING
from omicwb.lake.tables.keys import holding

COLUMNS = ["input", "output", "status", "input_type", "match", "via", "note"]
_STATUSES = ["mapped", "multiple", "ambiguous", "unmapped", "date", "empty"]
_MAPPED, _MULTIPLE, _AMBIGUOUS, _UNMAPPED, _DATE, _EMPTY = range(len(_STATUSES))
# How an input was found, best first. Only an input's best matches count.
_MATCHES = ["exact", "version", "isoform", "secondary", "synonym", "case", "synonym", None]
_EXACT, _VERSION, _ISOFORM, _SECONDARY, _SYNONYM, _CASE, _SYNONYM_CASE, _NONE = range(len(_MATCHES))
_NOT_NAMES = {*spelling.SHAPES, "symbol", "synonym", SECONDARY}
_REPORTED_TYPES = {SECONDARY: "uniprot", "synonym": "symbol"}
_DATE_SIGNS = b"-./ "  # of which every date has one
_MOST_GENES_NAMED = 10


class Attempt(NamedTuple):
    """The `HITS` of some inputs that were tried as one type, each with the `rank` of its match."""

    id_type: str
    hits: pa.Table


class Search:
    """One list of ids on its way to the type `to`.

    With `trust`, an id that has that type already needs no mapping table to vouch for it.
    """

    def __init__(
        self, links: Links, ids: pa.Array, to: str, source: str | None, trust: bool
    ) -> None:
        self.links, self.to = links, to
        self._ids = ids
        self._keys = spelling.bare(ids)
        self._is_type_stated = bool(source)
        self._attempts: list[Attempt] = []
        # For each input: its place in `_type_names`, its best match, its status and any note.
        self._type_names: list[str | None] = [None]
        self._types = np.zeros(len(ids), np.int64)
        self._best = np.full(len(ids), _NONE)
        self._status = np.where(mask(pc.equal(self._keys, BLANK)), _EMPTY, _UNMAPPED)
        self._notes: dict[int, str] = {}

        present = np.flatnonzero(self._status != _EMPTY)
        by_type = {source: present} if source else spelling.detect(self._keys)
        for id_type, rows in by_type.items():
            self._set_type(rows, id_type)
            if id_type == "symbol":
                self._find_names(rows, trust)
            elif id_type == to and (trust or not links.routes(to, to)):
                if id_type == "uniprot":
                    self._try_as(SECONDARY, rows)
                self._trust(self._unknown(rows))
            else:
                self._find_ids(rows, id_type)
        self._keep_cases_apart()

    def _find_names(self, rows: Index, trust: bool) -> None:
        """Look up ids whose shape tells nothing: as symbols, as synonyms, then as anything."""
        self._flag_dates(rows, sure=True)
        self._try_as_name(self._unknown(rows))
        self._flag_dates(self._unknown(rows), sure=False)
        rows = self._unknown(rows)
        if len(rows) and not self._is_type_stated:
            keys = taken(self._keys, rows)
            for id_type in self.links.types:
                if id_type not in _NOT_NAMES:
                    self._try_as(id_type, rows[spelling.shaped(keys, id_type)])
        if trust and self.to == "symbol":
            self._trust(self._unknown(rows))

    def _find_ids(self, rows: Index, id_type: str) -> None:
        """Look up ids of a type that is stated, or that their shape tells."""
        self._try_as(id_type, rows)
        if id_type == "uniprot":
            self._try_as(SECONDARY, self._unknown(rows))
            if not self._is_type_stated:  # symbols such as H2BC12 have the shape of an accession
                self._try_as_name(self._unknown(rows))
        elif id_type == "entrez" and not self._is_type_stated:
            self._flag_dates(self._unknown(rows), sure=False)

    def _set_type(self, rows: Index, id_type: str) -> None:
        self._types[rows] = len(self._type_names)
        self._type_names.append(_REPORTED_TYPES.get(id_type, id_type))

    def _are_symbols(self, rows: Index) -> Mask:
        return np.array([name == "symbol" for name in self._type_names])[self._types[rows]]

    def _unknown(self, rows: Index) -> Index:
        return np.compress((self._best[rows] == _NONE) & (self._status[rows] == _UNMAPPED), rows)

    def _keep(self, hits: pa.Table, id_type: str) -> None:
        """Rank some hits by how well they match, and record them."""
        if not len(hits):
            return
        row = numbers(hits["row"])
        keys, found = taken(self._keys, row), whole(hits["found"])
        if id_type == SECONDARY:
            rank = np.full(len(row), _SECONDARY)
        elif id_type == "uniprot":
            entries = spelling.parents(keys)
            rank = np.where(mask(pc.equal(entries, spelling.parents(found))), _EXACT, _CASE)
            rank[mask(pc.not_equal(entries, keys)) & mask(pc.not_equal(keys, found))] = _ISOFORM
        elif id_type == "synonym":
            rank = np.where(mask(pc.equal(keys, found)), _SYNONYM, _SYNONYM_CASE)
        else:
            rank = np.where(mask(pc.equal(keys, found)), _EXACT, _CASE)
        self._set_type(row[rank < self._best[row]], id_type)
        np.minimum.at(self._best, row, rank)
        self._attempts.append(Attempt(id_type, replaced(hits, rank=rank)))

    def _all_hits(self) -> pa.Table:
        if not self._attempts:
            return replaced(frames.empty(HITS), rank=np.zeros(0, np.int64))
        return pa.concat_tables(attempt.hits for attempt in self._attempts)

    def best_attempts(self) -> list[Attempt]:
        """List the hits that count, which are each input's best matches."""
        attempts = []
        for id_type, hits in self._attempts:
            is_best = numbers(hits["rank"]) == self._best[numbers(hits["row"])]
            if is_best.any():
                attempts.append(Attempt(id_type, kept(hits, is_best)))
        return attempts

    def _try_as(self, id_type: str, rows: Index) -> None:
        if len(rows):
            hits = self.links.follow(id_type, self.to, taken(self._keys, rows))
            self._keep(replaced(hits, row=rows[numbers(hits["row"])]), id_type)

    def _try_as_name(self, rows: Index) -> None:
        if not len(rows):
            return
        self._try_as("symbol", rows)
        searched = [route[1] for route in self.links.routes("symbol", self.to)]
        self._add_spellings(rows[self._best[rows] == _CASE], [])
        self._add_spellings(rows[self._best[rows] == _NONE], searched)
        rows = rows[self._best[rows] > _SYNONYM]
        # R's NA is also an alias of XK. Only an official symbol, such as the fly's nan, is a gene.
        is_missing = among(pc.ascii_upper(taken(self._keys, rows)), pc.ascii_upper(texts(MISSING)))
        self._best[rows[is_missing]] = _NONE
        self._status[rows[is_missing]] = _EMPTY
        self._try_as("synonym", rows[~is_missing])

    def _add_spellings(self, rows: Index, searched: list[str]) -> None:
        """Count the symbols that are in tables off the route, so that no other gene stands in."""
        if not len(rows):
            return
        keys = taken(self._keys, rows)
        stored = self.links.spellings("symbol", keys, but=searched)
        if not len(stored):
            return
        place, match = pairs(pc.ascii_upper(keys), pc.ascii_upper(stored))
        hits = hits_of(row=rows[place], found=taken(stored, match))
        # A table that has lost its case leads on from another spelling, and is not overruled.
        earlier = self._all_hits()
        leading = earlier["row"].filter(earlier["output"].is_valid())
        is_exact = mask(pc.equal(hits["found"], taken(keys, place)))
        self._keep(kept(hits, ~(is_exact & among(hits["row"], leading))), "symbol")

    def _trust(self, rows: Index) -> None:
        """Take ids that already have the wanted type as they are."""
        keys = output = taken(self._keys, rows)
        if self.to == "uniprot":
            output = spelling.entries(keys)
        elif self.to in spelling.SHAPES:
            output = pc.ascii_upper(keys)
        self._keep(hits_of(row=rows, found=keys, output=output), self.to)

    def _keep_cases_apart(self) -> None:
        """Drop a match in another case if the analysis' own tables have both `Dl` and `dl`."""
        rows = np.flatnonzero((self._best == _CASE) | (self._best == _SYNONYM_CASE))
        is_name = np.array([name not in spelling.SHAPES for name in self._type_names])
        rows = rows[is_name[self._types[rows]]]
        if not len(rows):
            return
        names = taken(self._keys, rows)
        stored = self.links.sources.spellings(names)
        for row, name in zip(rows.tolist(), names.to_pylist(), strict=True):
            spellings = stored.get(name.upper(), set())
            if len(spellings) > 1:
                self._best[row] = _NONE
                self._notes[row] = f"ids differ only by case: {some_of(sorted(spellings))}"

    def _flag_dates(self, rows: Index, sure: bool) -> None:
        """Flag dates. What may also be a gene's name or number is one only if a symbol fits."""
        if sure:
            rows = rows[holding(taken(self._keys, rows), _DATE_SIGNS)]
        if not len(rows):
            return
        pattern = spelling.DATE if sure else spelling.MAYBE_DATE
        rows = rows[mask(pc.match_substring_regex(taken(self._keys, rows), pattern))]
        if not len(rows):
            return
        candidates = list(map(spelling.symbols_behind, taken(self._keys, rows).to_pylist()))
        genes_of_each = iter(self.links.genes(concat(candidates)))
        for row, names in zip(rows.tolist(), candidates, strict=True):
            genes = sorted({gene for _ in names for gene in next(genes_of_each)})
            if genes or sure:
                self._status[row] = _DATE
                self._notes[row] = "a spreadsheet made a date of a symbol"
            if genes:
                self._notes[row] += f"; candidates: {', '.join(genes)}"

    def _flag_shared(self, hits: pa.Table, has_several: Mask) -> None:
        """Flag what is linked only by a protein of several genes, which cannot tell them apart."""
        if hits["shared"].null_count == len(hits):
            return
        for hit in hits.filter(hits["shared"].is_valid()).to_pylist():
            if has_several[hit["row"]]:
                self._status[hit["row"]] = _AMBIGUOUS
            self._notes[hit["row"]] = f"linked only by {hit['shared']}, a protein of several genes"

    def _flag_ambiguous(self, hits: pa.Table, has_several: Mask) -> None:
        """Flag an old name, or a name in another case, that is the name of several genes."""
        rows = np.flatnonzero((has_several & (self._best >= _SYNONYM)) | (self._best == _CASE))
        rows = rows[self._are_symbols(rows)]
        if not len(rows):
            return
        is_recased = self._best[rows] == _CASE
        genes: dict[int, set[str]] = defaultdict(set)
        for hit in kept(hits, np.isin(numbers(hits["row"]), rows[is_recased])).to_pylist():
            if hit["rank"] == _CASE:
                genes[hit["row"]].add(hit["found"])
        old_names = rows[~is_recased]
        for hit in self.links.follow("synonym", "symbol", taken(self._keys, old_names)).to_pylist():
            if hit["output"] is not None:
                genes[int(old_names[hit["row"]])].add(hit["output"])
        for row, symbols in genes.items():
            if len(symbols) > 1:
                self._status[row] = _AMBIGUOUS
                named = some_of(sorted(symbols), _MOST_GENES_NAMED)
                self._notes[row] = f"a name of several genes: {named}"

    def _note_collisions(self) -> Mask:
        """Tell which inputs lost a version, and note those that differed only in that."""
        typed = spelling.trimmed(self._ids)
        was_cut = mask(pc.not_equal(typed, self._keys))
        if was_cut.any():
            key, _ = codes(self._keys)
            as_typed, _ = codes(typed)
            one_spelling = np.zeros(len(key), np.int64)
            one_spelling[key] = as_typed
            rows = np.flatnonzero(np.isin(key, key[one_spelling[key] != as_typed]))
            for row, text in zip(rows.tolist(), taken(self._keys, rows).to_pylist(), strict=True):
                self._notes.setdefault(row, f"another input is also {text}")
        return was_cut

    def _note_dead_ends(self, rows: Index) -> None:
        """Note ids that lead nowhere. An unreviewed fragment named p53 hides the alias of TP53."""
        if not len(rows):
            return
        names = rows[self._are_symbols(rows) & np.isin(self._best[rows], [_EXACT, _CASE])]
        genes: dict[int, set[str]] = defaultdict(set)
        for hit in self.links.follow("synonym", "symbol", taken(self._keys, names)).to_pylist():
            if hit["output"] and hit["output"].upper() != hit["found"].upper():
                genes[int(names[hit["row"]])].add(hit["output"])
        for row in rows.tolist():
            alias = f"; also an alias of {some_of(sorted(genes[row]))}" if row in genes else ""
            self._notes.setdefault(row, f"known, but with no {self.to} id{alias}")

    def result(self) -> pa.Table:
        """Make the table of `COLUMNS` and `row`, with at least one row for each id, in order."""
        all_hits = self._all_hits()
        row = numbers(all_hits["row"])
        is_best = numbers(all_hits["rank"]) == self._best[row]
        leads_on = is_best & mask(all_hits["output"].is_valid())
        has_output = np.bincount(row[leads_on], minlength=len(self._ids)) > 0
        hits = taken(all_hits, np.flatnonzero(leads_on | (is_best & ~has_output[row])))
        unknown = hits_of(row=np.flatnonzero(self._best == _NONE))
        rows = pa.concat_tables([hits.select(HITS.names), unknown]).select(["row", "output", "via"])
        rows = distinct(rows, "row", "output", then=["via"])

        row = numbers(rows["row"])
        has_several = np.bincount(row, minlength=len(self._ids)) > 1
        self._status[has_output] = np.where(has_several[has_output], _MULTIPLE, _MAPPED)
        self._flag_shared(hits, has_several)
        self._flag_ambiguous(all_hits, has_several)
        match = np.where(self._note_collisions() & (self._best == _EXACT), _VERSION, self._best)
        self._note_dead_ends(np.flatnonzero((self._best != _NONE) & ~has_output))
        note = np.zeros(len(self._ids), np.int64)
        note[list(self._notes)] = np.arange(1, len(self._notes) + 1)
        self._types[self._status >= _DATE] = 0
        return replaced(
            rows,
            input=taken(self._ids, row),
            status=taken(texts(_STATUSES), self._status[row]),
            input_type=taken(texts(self._type_names), self._types[row]),
            match=taken(texts(_MATCHES), match[row]),
            note=taken(texts([None, *self._notes.values()]), note[row]),
        ).select([*COLUMNS, "row"])
