"""Write TSV: fifteen columns with no header, five more for nucleotides, and one if fast."""

import functools
import re
from collections.abc import Iterator

from omicwb.annotate.annotations import Annotations
from omicwb.annotate.formats.common import layouts_of, main_score, modes_of, status, today
from omicwb.annotate.interpro import Entry

START = rb"[^\t\n]+\t[0-9a-f]{32}\t\d+\t"
"""How a file of ours begins."""


def _cell(value: str | None) -> str:
    return re.sub(r"[\s\x00-\x1f]+", " ", value or "").strip() or "-"


def _interpro_cells(entry: Entry | None) -> str:
    if entry is None:
        return "-\t-\t-\t-"
    go_terms = "|".join(f"{term.id}(InterPro)" for term in entry.go)
    pathways = "|".join(pathway.reference for pathway in entry.pathways)
    return "\t".join(map(_cell, [entry.accession, entry.description, go_terms, pathways]))


def text(annotations: Annotations) -> Iterator[str]:
    """Yield a line for each id and location."""
    date, layouts = today(), layouts_of(annotations)
    modes = modes_of(annotations)

    @functools.lru_cache(1 << 14)
    def describe(accession: str, name: str | None, description: str | None) -> tuple[str, str]:
        signature = annotations.interpro.signature(accession, name, description)
        title = _cell(signature.description or signature.name)
        return f"{_cell(accession)}\t{title}", _interpro_cells(signature.entry)

    for result in annotations.proteins():
        if result.repeat:
            continue
        protein = result.protein
        for match in result.hits:
            signature, interpro = describe(match.accession, match.name, match.description)
            score = main_score(match, layouts[match.library], absent="-")
            contig = ""
            if orf := protein.orf:
                start, end = orf.place(match.start, match.end)
                contig = f"\t{orf.source_id}\t{orf.id}\t{start}\t{end}\t{orf.strand}"
            mode = f"\t{modes[match.library]}" if modes else ""
            yield (
                f"{protein.id}\t{protein.md5}\t{len(protein.sequence)}\t{match.library}"
                f"\t{signature}\t{match.start}\t{match.end}\t{score}\t{status(match)}\t{date}"
                f"\t{interpro}{contig}{mode}\n"
            )
