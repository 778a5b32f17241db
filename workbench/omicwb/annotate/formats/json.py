"""Write JSON: each distinct protein with all its ids, or each nucleotide record with its ORFs."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

from omicwb.annotate.analysis import Analysis, Match, Site, parse_sites
from omicwb.annotate.annotations import Annotations
from omicwb.annotate.formats.common import by_model, version_of
from omicwb.annotate.inputs.proteins import Contig, Protein, md5_of
from omicwb.annotate.interpro import Entry
from omicwb.annotate.search.distinct import Result

Tree = dict[str, Any]

START = rb'\{"interproscan-version": "omicwb'
"""How a file of ours begins."""
# By whether a match reaches the first and the last column of its model.
_BOUNDS = {
    (False, False): "INCOMPLETE",
    (True, False): "N_TERMINAL_COMPLETE",
    (False, True): "C_TERMINAL_COMPLETE",
    (True, True): "COMPLETE",
}
# By whether another fragment comes before and after this one.
_DISCONTINUITIES = {
    (False, False): "CONTINUOUS",
    (True, False): "N_TERMINAL_DISC",
    (False, True): "C_TERMINAL_DISC",
    (True, True): "NC_TERMINAL_DISC",
}
_MODEL = "hmmStart", "hmmEnd", "hmmLength", "hmmBounds"
_SCORES = "evalue", "score"
_ENVELOPE = "envelopeStart", "envelopeEnd"
_LOCATION_FIELDS = {
    "hmmer2": (*_MODEL, *_SCORES),
    "hmmer3": (*_MODEL, *_SCORES, *_ENVELOPE, "postProcessed"),
    "funfamhmmer3": (*_MODEL, *_SCORES, *_ENVELOPE, "postProcessed"),
    "hmmer3-with-sites": (*_MODEL, *_SCORES, *_ENVELOPE),
    "panther": (*_MODEL, *_ENVELOPE),
    "superfamilyhmmer3": ("hmmLength", "evalue"),
}
"""What a location has in each of InterProScan's layouts. In any other, it has its scores."""
_LIBRARIES = {"PROSITEPATTERNS": "PROSITE_PATTERNS", "PROSITEPROFILES": "PROSITE_PROFILES"}


def library_name(analysis: Analysis) -> str:
    """Name an analysis as JSON and XML do."""
    name = analysis.name.upper()
    return _LIBRARIES.get(name, name)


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


def _site(site: Site) -> Tree:
    return {
        "description": site.description,
        "numLocations": len(site.residues),
        "label": site.label,
        "group": site.group,
        "hmmStart": site.hmm_start,
        "hmmEnd": site.hmm_end,
        "siteLocations": [
            {"start": start, "end": end, "residue": letters}
            for start, end, letters in site.residues
        ],
    }


def _location(match: Match, layout: str, protein: Protein, representative: bool) -> Tree:
    values = {
        "hmmStart": match.model_start,
        "hmmEnd": match.model_end,
        "hmmLength": match.model_length,
        "hmmBounds": _BOUNDS[match.model_start == 1, match.model_end == match.model_length],
        "evalue": match.evalue,
        "score": match.score,
        "envelopeStart": match.envelope_start,
        "envelopeEnd": match.envelope_end,
        "postProcessed": match.library in ("Pfam", "Gene3D", "FunFam"),
    }
    location: Tree = {"start": match.start, "end": match.end, "representative": representative}
    for field in _LOCATION_FIELDS.get(layout, _SCORES):
        if values[field] is not None:
            location[field] = values[field]
    if match.level:
        location["level"] = match.level
    if match.alignment:
        location["alignment"] = match.alignment
    if match.sites:
        location["sites"] = [_site(site) for site in parse_sites(match.sites)]
    if protein.orf:
        location["contigStart"], location["contigEnd"] = protein.orf.place(match.start, match.end)
    location["location-fragments"] = [
        {
            "start": start,
            "end": end,
            "dc-status": _DISCONTINUITIES[start > match.start, end < match.end],
        }
        for start, end in match.spans
    ]
    return location


def _signature(annotations: Annotations, match: Match, analysis: Analysis) -> Tree:
    signature = annotations.interpro.of(match)
    release = {"library": library_name(analysis), "version": analysis.version}
    return {
        "accession": match.accession,
        "name": signature.name,
        "description": signature.description,
        "signatureLibraryRelease": release,
        "entry": signature.entry and _entry(signature.entry),
    }


def protein_tree(annotations: Annotations, result: Result) -> Tree:
    """Describe a protein and its matches."""
    protein = result.protein
    analyses = {analysis.name: analysis for analysis in annotations.libraries}
    chosen = annotations.interpro.representatives(result.hits)
    trees = []
    for group in by_model(result.hits):
        first = group[0]
        analysis = analyses[first.library]
        tree: Tree = {"signature": _signature(annotations, first, analysis)}
        tree["locations"] = [
            _location(match, analysis.LAYOUT, protein, match in chosen) for match in group
        ]
        evalues = [match.sequence_evalue for match in group if match.sequence_evalue is not None]
        if evalues:
            tree["evalue"] = min(evalues)
        if first.sequence_score is not None and analysis.LAYOUT != "superfamilyhmmer3":
            tree["score"] = first.sequence_score
        tree["model-ac"] = first.model
        trees.append(tree)
    titles = [(protein.id, protein.description)] if protein.orf else result.titles
    xrefs = [_xref(*title) for title in titles]
    return {"sequence": protein.sequence, "md5": protein.md5, "matches": trees, "xref": xrefs}


def protein_trees(annotations: Annotations) -> Iterator[Tree]:
    """Describe each distinct protein, where it first occurs."""
    return (protein_tree(annotations, result) for result in annotations.proteins() if result.titles)


def contig_tree(contig: Contig) -> Tree:
    """Describe a nucleotide record, without its ORFs."""
    xrefs = [_xref(contig.id, contig.description)]
    return {"sequence": contig.sequence, "md5": md5_of(contig.sequence), "crossReferences": xrefs}


def orf_tree(annotations: Annotations, result: Result) -> Tree:
    """Describe an ORF and its protein."""
    orf = result.protein.orf
    assert orf is not None
    return {
        "start": orf.start,
        "end": orf.end,
        "strand": "SENSE" if orf.strand == "+" else "ANTISENSE",
        "protein": protein_tree(annotations, result),
    }


def _separators() -> Iterator[str]:
    """Yield what stands before each item of a list."""
    return itertools.chain(["\n"], itertools.repeat(",\n"))


def _items(trees: Iterable[Tree]) -> Iterator[str]:
    for separator, tree in zip(_separators(), trees, strict=False):
        yield separator + json.dumps(tree)


def text(annotations: Annotations) -> Iterator[str]:
    """Yield the file, a protein at a time."""
    yield f'{{"interproscan-version": "{version_of(annotations)}", "results": ['
    if annotations.summary.nucleotide:
        for separator, (contig, orfs) in zip(_separators(), annotations.contigs(), strict=False):
            head = json.dumps(contig_tree(contig)).removesuffix("}")
            yield f'{separator}{head}, "openReadingFrames": ['
            yield from _items(orf_tree(annotations, result) for result in orfs)
            yield "]}"
    else:
        yield from _items(protein_trees(annotations))
    yield "\n]}\n"
