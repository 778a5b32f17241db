"""Fifteen columns with no header; for nucleotides, five more."""

import functools
import re
from collections.abc import Iterator

from omicwb.annotate.formats.common import java, scored_by_sequence, today
from omicwb.annotate.results import Matches


def _cell(value: str | None) -> str:
    return re.sub(r"[\s\x00-\x1f]+", " ", value or "").strip() or "-"


def text(matches: Matches) -> Iterator[str]:
    date, whole = today(), scored_by_sequence(matches)

    @functools.lru_cache(1 << 14)
    def about(*names: str | None) -> tuple[str, str]:
        name, description, entry, *_ = matches.interpro.signature(*names)
        cells: list[str | None] = [None] * 4
        if entry:
            go = "|".join(f"{term[0]}(InterPro)" for term in entry.go)
            pathways = "|".join(f"{database}:{id}" for database, id, _ in entry.pathways)
            cells = [entry.accession, entry.description, go, pathways]
        return f"{names[0]}\t{_cell(description or name)}", "\t".join(map(_cell, cells))

    for protein, hits, _, repeat, _ in matches.proteins():
        for hit in () if repeat else hits:
            signature, interpro = about(hit.accession, hit.name, hit.description)
            evalue = java(hit.sequence_evalue if hit.library in whole else hit.evalue)
            contig = ""
            if orf := protein.orf:
                start, end = orf.place(hit.start, hit.end)
                contig = f"\t{orf.source_id}\t{orf.id}\t{start}\t{end}\t{orf.strand}"
            yield (
                f"{protein.id}\t{protein.md5}\t{len(protein.sequence)}\t{hit.library}\t{signature}"
                f"\t{hit.start}\t{hit.end}\t{evalue}\tT\t{date}\t{interpro}{contig}\n"
            )
