"""A network in the formats that other tools read."""

import json
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa

from omicwb.biology.interactions.edges import A, B
from omicwb.biology.sources.options import check_choice
from omicwb.errors import UsageError
from omicwb.lake.export.outputs import open_output
from omicwb.lake.fs.files import PathLike

if TYPE_CHECKING:
    from omicwb.biology.networks.result import Network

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
_CAUSAL = {
    1: 'psi-mi:"MI:2235"(up-regulates)',
    -1: 'psi-mi:"MI:2240"(down-regulates)',
    0: 'psi-mi:"MI:2234"(causal statement)',
}


def networkx() -> Any:
    try:
        import networkx
    except ImportError:
        raise UsageError("this needs networkx; pip install networkx") from None
    return networkx


def _rows(rows: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in rows.to_batches(1 << 14):
        yield from batch.to_pylist()


def graph(edges: pa.Table, nodes: pa.Table, tables: list[Any], flat: bool = False) -> Any:
    """Missing values are left out. `flat` joins lists, which GraphML cannot hold."""

    def data(row: dict[str, Any]) -> dict[str, Any]:
        return {
            key: "|".join(map(str, value)) if flat and isinstance(value, list) else value
            for key, value in row.items()
            if value is not None and value != []
        }

    directed = True in edges["directed"].unique().to_pylist()
    found = (networkx().MultiDiGraph if directed else networkx().MultiGraph)()
    found.graph["omicwb_tables"] = json.dumps(tables)
    found.add_nodes_from((row.pop("id"), data(row)) for row in _rows(nodes))
    found.add_edges_from((x.pop(A), x.pop(B), i, data(x)) for i, x in enumerate(_rows(edges)))
    return found


def _one_line(text: str) -> str:
    return re.sub(r"[\t\r\n]", " ", text)


def _sif(network: "Network") -> Iterator[list[str]]:
    for x in _rows(network.edge_rows.select([A, B, "directed", "sign"])):
        yield [x[A], _RELATIONS[x["directed"], x["sign"]], x[B]]
    yield from ([node] for node in network.isolated)


def _field(database: str, value: object) -> str:
    """MITAB quotes any text that holds one of its own signs."""
    parts = [str(x).replace('"', '\\"') for x in (database, value)]
    return ":".join(f'"{x}"' if re.search(r'[|():"]', x) else x for x in parts)


def _mitab(network: "Network") -> Iterator[list[str]]:
    """MITAB 2.8, whose last column gives the direction and sign."""
    for x in _rows(network.edge_rows):
        cells = [""] * _MITAB_COLUMNS
        for side, end in enumerate((A, B)):
            kind, taxon = x[f"{end}_type"], x[end.replace("_id", "_tax_id")]
            cells[side] = _field(_DATABASES.get(kind, kind), x[end])
            cells[9 + side] = f"taxid:{taxon}" if taxon else ""
        for place, name in (
            (6, "interaction_detection_methods_mi_id"),
            (11, "interaction_types_mi_id"),
            (12, "source_database_mi_id"),
        ):
            cells[place] = "|".join(_field("psi-mi", f"MI:{term:04d}") for term in x[name] or ())
        cells[8] = "|".join(f"pubmed:{paper}" for paper in x["pmids"] or ())
        cells[14] = "" if x["score"] is None else f"score:{x['score']}"
        cells[45] = _CAUSAL[x["sign"]] if x["directed"] else ""
        yield [cell or "-" for cell in cells]


def _stream(network: "Network", format: str, file: BinaryIO) -> None:
    if format == "graphml":
        flat = graph(network.edge_rows, network.node_rows, network.tables, flat=True)
        networkx().write_graphml_xml(flat, file, named_key_ids=True)
        return
    for cells in {"sif": _sif, "mitab": _mitab}[format](network):
        file.write(("\t".join(map(_one_line, cells)) + "\n").encode())


def _is_ours(format: str, old: BinaryIO) -> bool:
    head = old.read(1 << 16)
    cells = head.split(b"\n")[0].decode(errors="replace").split("\t")
    if format == "sif":
        return len(cells) == 3 and cells[1] in _RELATIONS.values()
    return b"omicwb_tables" in head if format == "graphml" else len(cells) == _MITAB_COLUMNS


FORMATS = ("sif", "graphml", "mitab")


def write(network: "Network", path: PathLike | BinaryIO, format: str | None, force: bool) -> None:
    if not isinstance(path, str | os.PathLike):
        check_choice("format", format, FORMATS)
        _stream(network, str(format), path)
        return
    kind = (format or os.path.splitext(path)[1][1:]).lower()
    if kind not in FORMATS:
        from omicwb.lake.export.row_files import export

        try:
            export(network.arrow(), path, force=force, format=format)
        except UsageError as error:
            raise UsageError(f"{error}; a network also as .sif, .graphml or .mitab") from None
        return
    with open_output(path, force, lambda old: _is_ours(kind, old)) as file:
        _stream(network, kind, file)
