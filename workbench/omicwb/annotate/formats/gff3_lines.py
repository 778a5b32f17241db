"""Write the lines of GFF3, in which users' text stays text."""

import re
from typing import Any
from urllib.parse import quote

from omicwb.annotate.interpro import Entry

_RESERVED = re.compile(r"[;=,&%\x00-\x1f\x7f-\x9f\u2028\u2029]")


def seqid(name: str) -> str:
    """Escape the name of a sequence."""
    return quote(name, ".:^*$@!+_?-|")


def escaped(value: str) -> str:
    """Escape the value of an attribute."""
    return _RESERVED.sub(lambda sign: quote(sign[0]), value)


def line(sequence: str, *columns: Any, phase: int | str = ".", **attributes: Any) -> str:
    """Write a feature, whose `columns` run from source to strand. Empty attributes are left out."""
    pairs = []
    for key, value in attributes.items():
        if value:
            values = value if isinstance(value, list) else [value]
            pairs.append(f"{key}={','.join(map(escaped, values))}")
    return "\t".join([seqid(sequence), *map(str, columns), str(phase), ";".join(pairs)]) + "\n"


def links(*entries: Entry | None) -> dict[str, list[str]]:
    """Give the attributes that name InterPro entries, their pathways and their GO terms."""
    references, terms = [], []
    for entry in filter(None, entries):
        references.append(f"InterPro:{entry.accession}")
        references += [pathway.reference for pathway in entry.pathways]
        terms += [term.id for term in entry.go]
    return {"Dbxref": list(dict.fromkeys(references)), "Ontology_term": list(dict.fromkeys(terms))}
