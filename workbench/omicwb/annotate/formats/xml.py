"""Write XML, with the same content as JSON."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from omicwb.annotate.annotations import Annotations
from omicwb.annotate.formats.common import VERSION, java
from omicwb.annotate.formats.json import Tree, contig_tree, orf_tree, protein_trees

START = rb'<\?xml.*\n.* interproscan-version="omicwb'
"""How a file of ours begins."""
NAMESPACE = "https://ftp.ebi.ac.uk/pub/software/unix/iprscan/5/schemas"
_NAMES = {"accession": "ac", "description": "desc", "databaseName": "db"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _value(value: Any) -> str:
    if isinstance(value, float):
        return java(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _element(tag: str, tree: Tree, *children: Element, text: str | None = None) -> Element:
    """Make an element whose attributes are the plain values of a JSON object."""
    element = Element(tag)
    for key, value in tree.items():
        if isinstance(value, str | int | float) and key != "model-ac":
            name = _NAMES.get(key) or re.sub("([A-Z])", r"-\1", key).lower()
            element.set(name.replace("envelope", "env"), _value(value))
    element.extend(children)
    element.text = text
    return element


def _match(match: Tree, layout: str) -> Element:
    signature, inside = match["signature"], []
    if entry := signature["entry"]:
        links = [_element("go-xref", xref) for xref in entry["goXRefs"]]
        links += [_element("pathway-xref", xref) for xref in entry["pathwayXRefs"]]
        inside.append(_element("entry", entry, *links))
    inside.append(_element("signature-library-release", signature["signatureLibraryRelease"]))
    locations = Element("locations")
    for location in match["locations"]:
        pieces = [
            _element(f"{layout}-location-fragment", piece)
            for piece in location["location-fragments"]
        ]
        fragments = _element("location-fragments", {}, *pieces)
        locations.append(_element(f"{layout}-location", location, fragments))
    model = _element("model-ac", {}, text=match["model-ac"])
    signature = _element("signature", signature, *inside)
    return _element(f"{layout}-match", match, signature, model, locations)


def _sequence(tree: Tree, xrefs: str) -> list[Element]:
    sequence = _element("sequence", {"md5": tree["md5"]}, text=tree["sequence"])
    return [sequence, *(_element("xref", xref) for xref in tree[xrefs])]


def _protein(tree: Tree, layouts: dict[str, str]) -> Element:
    matches = Element("matches")
    for match in tree["matches"]:
        library = match["signature"]["signatureLibraryRelease"]["library"]
        matches.append(_match(match, layouts[library]))
    return _element("protein", {}, *_sequence(tree, "xref"), matches)


def _text(element: Element, level: int) -> str:
    ElementTree.indent(element, "  ", level)
    return _NOT_XML.sub("\ufffd", f"{'  ' * level}{ElementTree.tostring(element, 'unicode')}\n")


def _contigs(annotations: Annotations, layouts: dict[str, str]) -> Iterator[str]:
    for contig, orfs in annotations.contigs():
        yield "  <nucleotide-sequence>\n"
        for element in _sequence(contig_tree(contig), "crossReferences"):
            yield _text(element, 2)
        for result in orfs:
            tree = orf_tree(annotations, result)
            yield _text(_element("orf", tree, _protein(tree["protein"], layouts)), 2)
        yield "  </nucleotide-sequence>\n"


def text(annotations: Annotations) -> Iterator[str]:
    """Yield the file, a protein at a time."""
    layouts = {analysis.name.upper(): analysis.LAYOUT for analysis in annotations.libraries}
    root = "nucleotide-sequence-matches" if annotations.summary.nucleotide else "protein-matches"
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<{root} xmlns="{NAMESPACE}" interproscan-version="{VERSION}">\n'
    if annotations.summary.nucleotide:
        yield from _contigs(annotations, layouts)
    else:
        for tree in protein_trees(annotations):
            yield _text(_protein(tree, layouts), 1)
    yield f"</{root}>\n"
