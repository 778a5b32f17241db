"""JSON: each distinct protein once, with all its ids; or each nucleotide record, with its ORFs."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from omicwb.annotate.formats.common import VERSION, by_match
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.inputs.proteins import Contig, Protein, md5_of
from omicwb.annotate.interpro import Entry
from omicwb.annotate.results import Matches
from omicwb.annotate.search.distinct import Result

Tree = dict[str, Any]
# By whether the first flag is set, plus 2 if the second is.
_BOUNDS = "INCOMPLETE", "N_TERMINAL_COMPLETE", "C_TERMINAL_COMPLETE", "COMPLETE"
_CUTS = "CONTINUOUS", "N_TERMINAL_DISC", "C_TERMINAL_DISC", "NC_TERMINAL_DISC"


def _xref(name: str, description: str) -> Tree:
    return {"name": f"{name} {description}".rstrip(), "id": name}


def _entry(entry: Entry) -> Tree:
    return {
        "accession": entry.accession,
        "name": entry.name,
        "description": entry.description,
        "type": entry.type,
        "goXRefs": [
            {"name": name, "databaseName": "GO", "category": category, "id": term}
            for term, name, category in entry.go
        ],
        "pathwayXRefs": [
            {"name": name, "databaseName": database, "id": pathway}
            for database, pathway, name in entry.pathways
        ],
    }


def _location(hit: Hit, layout: str, protein: Protein, representative: bool) -> Tree:
    location: Tree = {"start": hit.start, "end": hit.end, "representative": representative}
    if layout == "superfamilyhmmer3":
        location |= {"hmmLength": hit.hmm_length, "evalue": hit.evalue}
    else:
        location |= {"hmmStart": hit.hmm_start, "hmmEnd": hit.hmm_end, "hmmLength": hit.hmm_length}
        location["hmmBounds"] = _BOUNDS[(hit.hmm_start == 1) + 2 * (hit.hmm_end == hit.hmm_length)]
    if layout in ("hmmer2", "hmmer3"):
        location |= {"evalue": hit.evalue, "score": hit.score}
    if layout in ("hmmer3", "panther"):
        location |= {"envelopeStart": hit.envelope_start, "envelopeEnd": hit.envelope_end}
    if layout == "hmmer3":
        location["postProcessed"] = hit.library in ("Pfam", "Gene3D")
    if protein.orf:
        location["contigStart"], location["contigEnd"] = protein.orf.place(hit.start, hit.end)
    location["location-fragments"] = [
        {"start": a, "end": b, "dc-status": _CUTS[(a > hit.start) + 2 * (b < hit.end)]}
        for a, b in hit.spans
    ]
    return location


def protein_tree(matches: Matches, result: Result) -> Tree:
    protein, found = result.protein, []
    libraries = {library.name: library for library in matches.libraries}
    chosen = matches.interpro.representatives(result.hits)
    for hits in by_match(result.hits):
        first, library = hits[0], libraries[hits[0].library]
        name, description, entry, *_ = matches.interpro.of(first)
        signature = {
            "accession": first.accession,
            "name": name,
            "description": description,
            "signatureLibraryRelease": {
                "library": library.name.upper(),
                "version": library.version,
            },
            "entry": entry and _entry(entry),
        }
        locations = [_location(hit, library.LAYOUT, protein, hit in chosen) for hit in hits]
        match: Tree = {"signature": signature, "locations": locations}
        match["evalue"] = min(hit.sequence_evalue for hit in hits)
        if library.LAYOUT != "superfamilyhmmer3":
            match["score"] = first.sequence_score
        found.append(match | {"model-ac": first.model})
    titles = [(protein.id, protein.description)] if protein.orf else result.titles
    xrefs = [_xref(*title) for title in titles]
    return {"sequence": protein.sequence, "md5": protein.md5, "matches": found, "xref": xrefs}


def contig_tree(contig: Contig) -> Tree:
    xrefs = [_xref(contig.id, contig.description)]
    return {"sequence": contig.sequence, "md5": md5_of(contig.sequence), "crossReferences": xrefs}


def orf_tree(matches: Matches, result: Result) -> Tree:
    orf = result.protein.orf
    assert orf is not None
    place = {"start": orf.start, "end": orf.end, "strand": "ANTI" * (orf.strand == "-") + "SENSE"}
    return place | {"protein": protein_tree(matches, result)}


def _items(trees: Iterable[Tree]) -> Iterator[str]:
    return ("," * bool(at) + "\n" + json.dumps(tree) for at, tree in enumerate(trees))


def text(matches: Matches) -> Iterator[str]:
    yield f'{{"interproscan-version": "{VERSION}", "results": ['
    if not matches.summary.nucleotide:
        yield from _items(protein_tree(matches, x) for x in matches.proteins() if x.titles)
    for at, (contig, results) in enumerate(matches.contigs() if matches.summary.nucleotide else ()):
        head = json.dumps(contig_tree(contig))[:-1]
        yield f'{"," * bool(at)}\n{head}, "openReadingFrames": ['
        yield from _items(orf_tree(matches, result) for result in results)
        yield "]}"
    yield "\n]}\n"
