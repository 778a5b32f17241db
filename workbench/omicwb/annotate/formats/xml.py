"""Write XML, with all of the JSON that InterProScan's schema has room for."""

import itertools
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from omicwb.annotate.annotations import Annotations
from omicwb.annotate.formats.common import java, version_of
from omicwb.annotate.formats.json import Tree, contig_tree, library_name, orf_tree, protein_trees

START = rb'<\?xml.*\n.* interproscan-version="omicwb'
"""How a file of ours begins."""
NAMESPACE = "https://ftp.ebi.ac.uk/pub/software/unix/iprscan/5/schemas"
_NAMES = {"accession": "ac", "description": "desc", "databaseName": "db"}
_NOT_ATTRIBUTES = {"model-ac", "alignment", "contigStart", "contigEnd"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _value(value: Any) -> str:
    if isinstance(value, float):
        return java(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _element(tag: str, tree: Tree, *children: Element, text: str | None = None) -> Element:
    """Make an element whose attributes are the plain values of a JSON object."""
    element = Element(tag)
    for key, value in tree.items():
        if isinstance(value, str | int | float) and key not in _NOT_ATTRIBUTES:
            name = _NAMES.get(key) or re.sub("([A-Z])", r"-\1", key).lower()
            element.set(name.replace("envelope", "env"), _value(value))
    element.extend(children)
    element.text = text
    return element


def _texts(tree: Tree, *tags: str) -> list[Element]:
    """Make an element for each of these values that a JSON object has."""
    return [_element(tag, {}, text=str(tree[tag])) for tag in tags if tree.get(tag) is not None]


def _tag(layout: str, part: str) -> str:
    """Name a part of a match, as in `hmmer3-location` or `hmmer3-location-with-sites`."""
    kind, suffix, _ = layout.partition("-with-sites")
    return f"{kind}-{part}{suffix}"


def _site(site: Tree) -> Element:
    places = (_element("site-location", place) for place in site["siteLocations"])
    inside = _texts(site, "group", "hmmEnd", "hmmStart", "label")
    element = _element("hmmer3-site", {}, _element("site-locations", {}, *places), *inside)
    element.attrib = {key: str(site[key]) for key in ("description", "numLocations")}
    return element


def _location(location: Tree, layout: str) -> Element:
    fragment = _tag(layout.removeprefix("funfam"), "location-fragment")
    pieces = [_element(fragment, piece) for piece in location["location-fragments"]]
    inside = [_element("location-fragments", {}, *pieces), *_texts(location, "alignment")]
    if "sites" in location:
        inside.append(_element("sites", {}, *map(_site, location["sites"])))
    if layout == "superfamilyhmmer3":  # the schema gives the E-value to the match alone
        location = location | {"evalue": None}
    return _element(_tag(layout, "location"), location, *inside)


def _signature(signature: Tree) -> Element:
    inside = []
    if entry := signature["entry"]:
        links = [_element("go-xref", xref) for xref in entry["goXRefs"]]
        links += [_element("pathway-xref", xref) for xref in entry["pathwayXRefs"]]
        inside.append(_element("entry", entry, *links))
    release = signature["signatureLibraryRelease"]
    release = release | {"version": release["version"] or "unknown"}
    inside.append(_element("signature-library-release", release))
    return _element("signature", signature, *inside)


def _match(match: Tree, layout: str) -> Element:
    locations = _element("locations", {}, *(_location(one, layout) for one in match["locations"]))
    inside = _signature(match["signature"]), *_texts(match, "model-ac"), locations
    if layout == "panther":
        match = match | {"accession": match["model-ac"]}
    return _element(_tag(layout, "match"), match, *inside)


def _sequence(tree: Tree, xrefs: str) -> list[Element]:
    sequence = _element("sequence", {"md5": tree["md5"]}, text=tree["sequence"])
    return [sequence, *(_element("xref", xref) for xref in tree[xrefs])]


def _protein(tree: Tree, layouts: dict[str, str]) -> Element:
    matches = []
    for match in tree["matches"]:
        library = match["signature"]["signatureLibraryRelease"]["library"]
        matches.append(_match(match, layouts[library]))
    matches.sort(key=lambda match: match.tag)  # the schema's order of kinds is alphabetical
    return _element("protein", {}, *_sequence(tree, "xref"), _element("matches", {}, *matches))


def _text(element: Element, level: int) -> str:
    ElementTree.indent(element, "  ", level)
    return _NOT_XML.sub("\ufffd", f"{'  ' * level}{ElementTree.tostring(element, 'unicode')}\n")


def _contigs(annotations: Annotations, layouts: dict[str, str]) -> Iterator[str]:
    for contig, orfs in annotations.contigs():
        if (first := next(orfs, None)) is None:  # the schema wants at least one
            continue
        yield "  <nucleotide-sequence>\n"
        for element in _sequence(contig_tree(contig), "crossReferences"):
            yield _text(element, 2)
        for result in itertools.chain([first], orfs):
            tree = orf_tree(annotations, result)
            yield _text(_element("orf", tree, _protein(tree["protein"], layouts)), 2)
        yield "  </nucleotide-sequence>\n"


def text(annotations: Annotations) -> Iterator[str]:
    """Yield the file, a protein at a time."""
    layouts = {library_name(analysis): analysis.LAYOUT for analysis in annotations.libraries}
    root = "nucleotide-sequence-matches" if annotations.summary.nucleotide else "protein-matches"
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<{root} xmlns="{NAMESPACE}" interproscan-version="{version_of(annotations)}">\n'
    if annotations.summary.nucleotide:
        yield from _contigs(annotations, layouts)
    else:
        for tree in protein_trees(annotations):
            yield _text(_protein(tree, layouts), 1)
    yield f"</{root}>\n"
