"""Write a network in the formats that other tools read."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from omicwb.biology.interactions.edges import ENDS, KEY, TAXA, TYPES, A, B
from omicwb.biology.sources.options import check_choice
from omicwb.errors import UsageError
from omicwb.lake.export.outputs import open_output
from omicwb.lake.export.row_files import export
from omicwb.lake.fs.files import PathLike

FORMATS = ("sif", "graphml", "mitab")
_BATCH_ROWS = 1 << 14
_HEAD_BYTES = 1 << 16  # of an old file, which tell whether we wrote it
# By whether an edge is directed, and its sign.
_RELATIONS = {
    (True, 1): "activates",
    (True, -1): "inhibits",
    (True, 0): "regulates",
    (False, 1): "positive",
    (False, -1): "negative",
    (False, 0): "interacts",
}
_DATABASES = {
    "uniprot": "uniprotkb",
    "entrez": "entrez gene/locuslink",
    "ensembl_gene": "ensembl",
    "ensembl_protein": "ensembl",
    "ensembl_transcript": "ensembl",
    "refseq_protein": "refseq",
}
_MITAB_COLUMNS = 46
# The places of MITAB's columns, from 0.
_MITAB_IDS, _MITAB_TAXA = (0, 1), (9, 10)
_MITAB_PAPERS, _MITAB_SCORE, _MITAB_CAUSAL = 8, 14, 45
_MITAB_TERMS = {
    "interaction_detection_methods_mi_id": 6,
    "interaction_types_mi_id": 11,
    "source_database_mi_id": 12,
}
_CAUSAL = {
    1: 'psi-mi:"MI:2235"(up-regulates)',
    -1: 'psi-mi:"MI:2240"(down-regulates)',
    0: 'psi-mi:"MI:2234"(causal statement)',
}


class Contents(NamedTuple):
    """What is written of a network."""

    edges: pa.Table
    nodes: pa.Table
    isolated: list[str]
    tables: list[dict[str, Any]]


def networkx() -> Any:
    """Import networkx, which is optional."""
    try:
        import networkx
    except ImportError:
        raise UsageError("this needs networkx; pip install networkx") from None
    return networkx


def _rows(rows: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in rows.to_batches(_BATCH_ROWS):
        yield from batch.to_pylist()


def _attributes(row: dict[str, Any], flat: bool) -> dict[str, Any]:
    attributes = {}
    for name, value in row.items():
        if value is not None and value != []:
            is_joined = flat and isinstance(value, list)
            attributes[name] = "|".join(map(str, value)) if is_joined else value
    return attributes


def graph(network: Contents, flat: bool = False) -> Any:
    """Make a networkx graph, without missing values. `flat` joins lists, as GraphML has none."""
    is_directed = True in network.edges["directed"].unique().to_pylist()
    result = networkx().MultiDiGraph() if is_directed else networkx().MultiGraph()
    result.graph["omicwb_tables"] = json.dumps(network.tables)
    for node in _rows(network.nodes):
        result.add_node(node.pop("id"), **_attributes(node, flat))
    for number, edge in enumerate(_rows(network.edges)):
        result.add_edge(edge.pop(A), edge.pop(B), number, **_attributes(edge, flat))
    return result


def _one_line(text: str) -> str:
    return re.sub(r"[\t\r\n]", " ", text)


def _sif(network: Contents) -> Iterator[list[str]]:
    for edge in _rows(network.edges.select(KEY)):
        yield [edge[A], _RELATIONS[edge["directed"], edge["sign"]], edge[B]]
    for node in network.isolated:
        yield [node]


def _quoted(value: object) -> str:
    """Quote a text if it holds one of MITAB's own signs."""
    text = str(value).replace('"', '\\"')
    return f'"{text}"' if re.search(r'[|():"]', text) else text


def _mitab(network: Contents) -> Iterator[list[str]]:
    """Write the cells of MITAB 2.8, whose last column gives the direction and sign."""
    for edge in _rows(network.edges):
        cells = [""] * _MITAB_COLUMNS
        for place, end, type_column in zip(_MITAB_IDS, ENDS, TYPES, strict=True):
            database = _DATABASES.get(edge[type_column], edge[type_column])
            cells[place] = f"{_quoted(database)}:{_quoted(edge[end])}"
        for place, column in zip(_MITAB_TAXA, TAXA, strict=True):
            cells[place] = f"taxid:{edge[column]}" if edge[column] else ""
        for column, place in _MITAB_TERMS.items():
            cells[place] = "|".join(f'psi-mi:"MI:{term:04d}"' for term in edge[column] or ())
        cells[_MITAB_PAPERS] = "|".join(f"pubmed:{paper}" for paper in edge["pmids"] or ())
        cells[_MITAB_SCORE] = "" if edge["score"] is None else f"score:{edge['score']}"
        cells[_MITAB_CAUSAL] = _CAUSAL[edge["sign"]] if edge["directed"] else ""
        yield [cell or "-" for cell in cells]


def _stream(network: Contents, format: str, file: BinaryIO) -> None:
    if format == "graphml":
        networkx().write_graphml_xml(graph(network, flat=True), file, named_key_ids=True)
        return
    for cells in _sif(network) if format == "sif" else _mitab(network):
        file.write(("\t".join(map(_one_line, cells)) + "\n").encode())


def _is_ours(format: str, old: BinaryIO) -> bool:
    head = old.read(_HEAD_BYTES)
    cells = head.split(b"\n")[0].decode(errors="replace").split("\t")
    if format == "sif":
        return len(cells) == 3 and cells[1] in _RELATIONS.values()
    return b"omicwb_tables" in head if format == "graphml" else len(cells) == _MITAB_COLUMNS


def write(network: Contents, path: PathLike | BinaryIO, format: str | None, force: bool) -> None:
    """Write a network to a stream, or to a file in the format of its extension."""
    if not isinstance(path, str | os.PathLike):
        check_choice("format", format, FORMATS)
        _stream(network, str(format), path)
        return
    kind = (format or os.path.splitext(path)[1][1:]).lower()
    if kind not in FORMATS:
        try:
            export(network.edges, path, force=force, format=format)
        except UsageError as error:
            raise UsageError(f"{error}; a network also as .sif, .graphml or .mitab") from None
        return
    with open_output(path, force, lambda old: _is_ours(kind, old)) as file:
        _stream(network, kind, file)
