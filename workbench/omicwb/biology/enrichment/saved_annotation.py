"""Make gene sets of the rows that `omicwb annotate` saved: its GO terms, domains or pathways."""

from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import replaced, texts, whole
from omicwb.biology.enrichment import inputs
from omicwb.biology.enrichment.annotations import Annotations
from omicwb.biology.enrichment.gene_sets import GeneSets
from omicwb.biology.ids import lists
from omicwb.biology.sources.options import check_choice
from omicwb.biology.sources.sql import Query
from omicwb.biology.sources.tables import Sources
from omicwb.errors import InputError, UsageError, some_of
from omicwb.lake.arrow import frames

_TERMS = {
    "go": ("go_terms", "NULL::VARCHAR"),
    "domains": ("accession", "coalesce(description, name)"),
    "interpro": ("interpro", "interpro_description"),
    "pathways": ("pathways", "NULL::VARCHAR"),
}
"""The column of each kind of term, and SQL for its description."""
_ALWAYS = ["id", "accession", "name", "description", "interpro", "interpro_description"]
_ALWAYS += ["go_terms", "pathways"]
_OF_NUCLEOTIDES = ["source_id", "genome", "gene", "transcript", "gene_name"]
_SETS = """
SELECT DISTINCT unnest(string_split({column}, '|')) AS term, {description} AS description,
    {member} AS member
FROM saved WHERE {column} != '' ORDER BY ALL
"""
_CARRIED_UP = """
SELECT DISTINCT go_id AS term, terms.name AS description, member
FROM direct JOIN counts_for ON annotated = direct.term JOIN terms USING (go_id) ORDER BY ALL
"""


def _read(sources: Sources, given: Any) -> pa.Table:
    """Read the columns that name proteins and terms, as text."""
    table = inputs.lake_table(sources, given)
    if table is None and inputs.is_path(given):
        raise UsageError("--annotations names a lake table, which `omicwb annotate --save` makes")
    rows: Any = frames.to_table(given) if table is None else table
    if lacking := [name for name in _ALWAYS if name not in rows.schema.names]:
        raise InputError(
            f"the annotations lack the columns {some_of(lacking)}; give rows of `omicwb annotate`"
        )
    names = [name for name in _ALWAYS + _OF_NUCLEOTIDES if name in rows.schema.names]
    if table is not None:
        sources.record(table)
        rows = table.to_arrow(names)
    return pa.table({name: rows[name].cast(pa.string()) for name in names})


def _of_genome(rows: pa.Table, genome: str | None) -> pa.Table:
    """Keep the rows of one genome, since each has its own ids and its own background."""
    genomes = rows["genome"].unique().to_pylist() if "genome" in rows.schema.names else []
    if genome is None and len(genomes) > 1:
        raise UsageError(f"choose one of the genomes with --genome: {some_of(genomes)}")
    if genome is None:
        return rows
    if genome not in genomes:
        raise UsageError(f"{genome} is none of the annotated genomes ({some_of(genomes)})")
    return rows.filter(pc.field("genome") == genome)


def _naming_columns(rows: pa.Table, by: str | None) -> list[str]:
    """List the column of what is counted, and then those that give it other names."""
    if by is not None:
        check_choice("by", by, ["gene", "product"])
    if "gene" in rows.schema.names:
        order = ["gene", "id", "transcript", "gene_name"]
        return ["id", "transcript"] if by == "product" else order
    # Without gene models, a nucleotide record is a transcript, with the terms of all its ORFs.
    return ["source_id"] if "source_id" in rows.schema.names and by != "product" else ["id"]


class SavedAnnotation(GeneSets):
    """The gene sets of an organism that was annotated. No id is looked up in a mapping."""

    def __init__(
        self,
        sources: Sources,
        given: Any,
        terms: str | None,
        genome: str | None,
        by: str | None,
        namespace: str | None,
        propagate: bool,
    ) -> None:
        rows = _of_genome(_read(sources, given), genome)
        columns = _naming_columns(rows, by)
        is_for_go = namespace is not None or not propagate
        if terms is None and not is_for_go and rows["go_terms"].null_count == len(rows):
            sources.note("the annotations have no GO terms, so their domains are tested")
            terms = "domains"
        terms = (terms or "go").lower()
        check_choice("terms", terms, list(_TERMS))
        if terms != "go" and is_for_go:
            raise UsageError(f"--namespace and --no-propagate are for GO, and not for {terms}")
        column, description = _TERMS[terms]
        select = _SETS.format(column=column, description=description, member=columns[0])
        sets = Query().run(select, saved=rows)
        if not len(sets):
            raise InputError(
                f"the annotations have nothing in the column {column}; annotate with --interpro,"
                " or use --terms domains"
            )
        if terms == "go":
            annotations = Annotations(sources, namespace, [], whole(sets["term"]).unique())
            sets = annotations.with_terms(propagate).run(_CARRIED_UP, direct=sets)
        super().__init__(sources, sets)
        self.inputs = {"annotations": self.inputs["sets"] | {"terms": terms, "genome": genome}}
        self._named = self._members_by_name(rows, columns)

    @staticmethod
    def _members_by_name(rows: pa.Table, columns: list[str]) -> dict[str, list[str]]:
        """Find the members that each name may mean. An earlier column's names come first."""
        rows = rows.group_by(columns).aggregate([])
        rows = replaced(rows, **{name: spelling.bare(whole(rows[name])) for name in columns})
        members = rows[columns[0]].to_pylist()
        named: dict[str, list[str]] = {}
        for column in reversed(columns):
            own = defaultdict(set)
            for name, member in zip(rows[column].to_pylist(), members, strict=True):
                if name:
                    own[name].add(member)
            named |= {name: sorted(found) for name, found in own.items()}
        return named

    def given(self, ids: Any) -> pa.Array:
        """Read a user's list of ids, in any of its forms."""

        def known(words: Any) -> dict[str, bool]:
            bare = spelling.bare(texts(words := list(words))).to_pylist()
            return {word: True for word, x in zip(words, bare, strict=True) if x in self._named}

        return lists.given(ids, known)

    def spelled(self, ids: pa.Array, source: str | None, what: str) -> pa.Array:
        """Write each id as its gene. One that has no annotation stays as it is."""
        names = spelling.bare(ids).to_pylist()
        spellings = defaultdict(list)
        for name in self._named:
            spellings[name.upper()].append(name)
        members, shared = {}, []
        for name in dict.fromkeys(filter(None, names)):
            alike = spellings.get(name.upper(), [])
            found = self._named.get(alike[0] if len(alike) == 1 else name, [name])
            members[name] = max(found, key=self._memberships.__getitem__)
            if len(found) > 1:
                shared.append(name)
        if shared:
            self._sources.note(
                f"{len(shared):,} ids name several genes, and each counts as the one in the most"
                f" sets: {some_of(shared)}"
            )
        if not any(name.upper() in spellings for name in members):
            raise InputError(
                f"none of the {what} ({some_of(list(members))}) has an annotation; the annotated"
                f" ones are such as {some_of(list(self._memberships))}, and --by product counts"
                " proteins or ORFs"
            )
        return texts(map(members.get, names))
